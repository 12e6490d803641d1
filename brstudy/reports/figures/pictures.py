"""A figure as pictures for a page: one for each panel, and its legends as text.

A page can then stack the panels on a phone, and wrap the legends.
"""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox
from PIL import Image

DPI = 210  # a page shows an inch in 80 to 110 pixels, so this suits screens of twice the density
# The others are in inches.
PHONE_AXES = 3.7  # the widest axes whose text can still be read on a phone
PHONE_PICTURE = 4.6  # the same with the labels around them
SMALL_AXES = 2.5  # smaller ones are widened, since a page can wrap their rows
NARROWEST_AXES = 1.2  # beside long labels
PHONE_HEIGHT = 2.6
WIDE = 5.0  # wider axes get a second picture, for phones
_SIDE_ROOM, _END_ROOM = 3.0, 1.2  # left around the axes for their labels; what stays blank is cut


class Picture(NamedTuple):
    source: str  # a data URL
    width: int  # in pixels
    height: int

    @property
    def inches(self) -> float:
        return self.width / DPI


class Key(NamedTuple):
    """An entry of a legend. Its title has no symbol."""

    label: str
    symbol: Picture | None


@dataclass
class Panel:
    title: str
    share: float  # of the figure's width
    picture: Picture
    for_phone: Picture | None = None
    keys: list[Key] = field(default_factory=list)


class Pictures(NamedTuple):
    keys: list[Key]  # of the legends that all panels share
    panels: list[Panel]


def pictures_of(figure: Figure) -> Pictures:
    """Draw each panel on its own, or else the whole figure. The figure stays as it was."""
    groups = _panel_axes(figure)
    with _restored(figure):
        if not groups:
            return Pictures([], [Panel("", 1, _encoded(_drawn(figure)))])
        width, height = figure.get_size_inches()
        places = {
            ax: Bbox(ax.get_position(original=True).get_points() * (width, height))
            for ax in figure.axes
        }
        figure.set_layout_engine("none")
        for artist in _legends(figure):
            artist.set_visible(False)
        panels = [_panel(figure, {ax: places[ax] for ax in group}) for group in groups]
    return Pictures(_keys(figure.legends), panels)


def _panel_axes(figure: Figure) -> list[list[Axes]]:
    """Return the axes of each panel, with any colour bar. There are none if it cannot be cut up."""
    if figure.texts or figure.subfigs or figure.artists or figure.images or figure.lines:
        return []
    groups: dict[Any, list[Axes]] = {}
    for ax in figure.axes:
        place = ax.get_subplotspec()
        if place is None:
            return []
        groups.setdefault(place.get_topmost_subplotspec(), []).append(ax)
    for group in groups.values():
        first = group[0]
        sharing = first.get_shared_x_axes().get_siblings(first)
        sharing += first.get_shared_y_axes().get_siblings(first)
        if not set(sharing) <= set(group):  # then only the outer panels have their ticks' labels
            return []
    return [group for group in groups.values() if not _is_spare(group[0])]


def _is_spare(ax: Axes) -> bool:
    """Tell whether the axes only fill up a grid."""
    return not (ax.get_visible() and (ax.axison or ax.has_data() or ax.texts))


def _panel(figure: Figure, places: dict[Axes, Bbox]) -> Panel:
    first = next(iter(places))
    whole = Bbox.union(list(places.values()))
    if whole.width > WIDE or len(places) == len(figure.axes):
        picture = _encoded(_drawn_alone(figure, places, whole.width, whole.height))
        for_phone = _phone_picture(figure, places, min(whole.height, PHONE_HEIGHT))
    else:
        picture = _phone_picture(figure, places, whole.height)
        for_phone = None
    title = first.get_title("left") or first.get_title()
    legends = [legend for ax in places if (legend := ax.get_legend())]
    return Panel(title, _share(first), picture, for_phone, _keys(legends))


def _share(ax: Axes) -> float:
    place = ax.get_subplotspec()
    assert place
    place = place.get_topmost_subplotspec()
    widths = np.asarray(place.get_gridspec().get_width_ratios())
    return float(widths[place.colspan].sum() / widths.sum())


def _phone_picture(figure: Figure, places: dict[Axes, Bbox], height: float) -> Picture:
    """Draw a panel no wider than a phone can show. Long labels take their room from the axes."""
    width = min(max(Bbox.union(list(places.values())).width, SMALL_AXES), PHONE_AXES)
    image = _drawn_alone(figure, places, width, height)
    excess = image.width / DPI - PHONE_PICTURE
    if excess > 0 and width > NARROWEST_AXES:
        image = _drawn_alone(figure, places, max(width - excess, NARROWEST_AXES), height)
    return _encoded(image)


def _drawn_alone(
    figure: Figure, places: dict[Axes, Bbox], width: float, height: float
) -> Image.Image:
    """Draw only these axes, which are to fill a box of this size together."""
    whole = Bbox.union(list(places.values()))
    room = np.array([_SIDE_ROOM, _END_ROOM])
    size = width + 2 * _SIDE_ROOM, height + 2 * _END_ROOM
    figure.set_size_inches(size, forward=False)
    for ax in figure.axes:
        ax.set_visible(ax in places)
    for ax, place in places.items():
        corners = (place.get_points() - whole.p0) / whole.size * (width, height)
        ax.set_position(Bbox((corners + room) / size))
    figure.patch.set_visible(False)
    image = _drawn(figure)
    return image.crop(image.getbbox())


def _drawn(figure: Figure) -> Image.Image:
    figure.dpi = DPI
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())


def _encoded(image: Image.Image) -> Picture:
    """Write the image on white, with a palette, which takes a third of the bytes."""
    paper = Image.new("RGB", image.size, "white")
    paper.paste(image, mask=image)
    reduced = paper.quantize(method=Image.Quantize.FASTOCTREE)
    # The palette holds means of similar colours, which would turn the paper grey.
    colours = np.reshape(reduced.getpalette() or [], (-1, 3))
    colours[colours.min(axis=1) >= 252] = 255
    reduced.putpalette(colours.ravel().tolist())
    png = io.BytesIO()
    reduced.save(png, "png")
    return Picture(
        f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}", *image.size
    )


def _legends(figure: Figure) -> list[Legend]:
    return [*figure.legends, *(legend for ax in figure.axes if (legend := ax.get_legend()))]


def _keys(legends: Sequence[Legend]) -> list[Key]:
    keys = []
    for legend in legends:
        if title := legend.get_title().get_text():
            keys.append(Key(title, None))
        for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=True):
            keys.append(Key(text.get_text(), _symbol(handle) if handle else None))
    return keys


def _symbol(handle: Artist) -> Picture:
    figure = Figure((0.28, 0.14))
    figure.legend([handle], [""], loc="center", frameon=False, borderpad=0, handletextpad=0)
    return _encoded(_drawn(figure))


@contextmanager
def _restored(figure: Figure) -> Iterator[None]:
    width, height = figure.get_size_inches()
    dpi, canvas = figure.dpi, figure.canvas
    engine = figure.get_layout_engine()
    places = {ax: (ax.get_position(original=True), ax.get_in_layout()) for ax in figure.axes}
    artists = [figure.patch, *figure.axes, *_legends(figure)]
    visible = {artist: artist.get_visible() for artist in artists}
    try:
        yield
    finally:
        figure.set_canvas(canvas)
        figure.dpi = dpi
        figure.set_size_inches(width, height, forward=False)
        figure.set_layout_engine(engine)
        for ax, (place, is_in_layout) in places.items():
            ax.set_position(place)
            ax.set_in_layout(is_in_layout)
        for artist, is_visible in visible.items():
            artist.set_visible(is_visible)
