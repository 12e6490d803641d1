"""Says for each of a learner's features which of the user's columns it comes from.

Most features have one source. Some are a sum with several: a shop's usual sales on a Monday are
the shop's level plus what Mondays add. Such a feature is split into terms, each with one source.
"""

from typing import NamedTuple

import numpy as np

from brstudy.features.blocks import Blocks, RowFeatures
from brstudy.features.categories import CategoryHistory, TargetEncoding
from brstudy.features.entities import EntityChanges, EntityLabels
from brstudy.features.entity_models import EntityModels
from brstudy.features.history import NumberChanges, RecentLabels, TimeOfWeek
from brstudy.features.seasons import SeasonalLabels
from brstudy.features.series import SHARED_SPANS, SeriesHistory
from brstudy.features.text import N_MODELS, TextScores
from brstudy.tabular.encoder import Encoder

NO_SOURCE = -1


class Source(NamedTuple):
    name: str
    columns: tuple[str, ...]  # whose cells are its value; the earlier labels have none


class Offset(NamedTuple):
    """A feature that is another feature, its base, plus a term that comes from `source`."""

    feature: int
    base: int
    source: int


class Layout:
    """`owners` has the position of each feature's source, or of its base's if it is an offset."""

    def __init__(self, blocks: Blocks, encoder: Encoder) -> None:
        self.sources: list[Source] = []
        self.owners: list[int] = []
        self.offsets: list[Offset] = []
        self._positions: dict[Source, int] = {}
        self._blocks = blocks
        self._encoder = encoder
        self._width = blocks.labels.group_width  # the features of one forecast of the label
        self.numbers = [self._source(column.name) for column in encoder.numbers]
        self.categories = [self._source(column.name) for column in encoder.categories]
        self._texts = [self._source(column.name) for column in encoder.texts]
        self._cells = list(self.numbers)  # the source of each feature of an encoded row
        for column, source in zip(encoder.categories, self.categories, strict=True):
            self._cells += [source] * column.n_indicators

        self.starts: dict[str, int] = {}
        for name, block in blocks._asdict().items():
            self.starts[name] = len(self.owners)
            if block.width:
                getattr(self, f"_add_{name}")(block)
            assert len(self.owners) == self.starts[name] + block.width, name

    def features_of(self, block: str) -> range:
        return range(self.starts[block], self.starts[block] + getattr(self._blocks, block).width)

    def _add_row(self, block: RowFeatures) -> None:
        self.owners += [self._cells[position] for position in block.positions]

    def _add_categories(self, block: TargetEncoding) -> None:
        """The last group, for the categories that are new in any other column, has no source."""
        owners = [self.categories[column] for column in np.flatnonzero(block.n_indicators == 0)]
        owners += [NO_SOURCE] * bool(block.n_indicators.any())
        self.owners += np.repeat(owners, block.group_width).tolist()

    def _add_text(self, block: TextScores) -> None:
        self.owners += [*np.repeat(self._texts, N_MODELS * self._width).tolist(), *self._texts]

    def _add_changes(self, block: NumberChanges) -> None:
        self.owners += 2 * self._cells[: len(block.previous)]

    def _add_labels(self, block: RecentLabels) -> None:
        self.owners += [self._earlier_labels] * block.width

    def _add_category_history(self, block: CategoryHistory) -> None:
        for column, source in zip(self._encoder.categories, self.categories, strict=True):
            for memory in block.means.memories:
                n_labels = memory * (column.n_indicators or np.inf)
                self._add_forecast(self._recent_labels(n_labels), source)

    def _add_clock(self, block: TimeOfWeek) -> None:
        self.owners += [self._time] * block.width

    def _add_entity_changes(self, block: EntityChanges) -> None:
        self.owners += [self._entity] * 2 + 3 * self._cells[: block.extremes.shape[2]]

    def _add_entity_labels(self, block: EntityLabels) -> None:
        self.owners += [self._entity] * block.width

    def _add_entity_models(self, block: EntityModels) -> None:
        """The numbers' terms in these are measured row by row."""
        self.owners += [self._entity] * block.width

    def _add_seasons(self, block: SeasonalLabels | SeriesHistory) -> None:
        stop = len(self.owners) + block.width
        if isinstance(block, SeriesHistory):
            self._add_series(block)
        else:
            for by_entity, n_phases in zip(block.by_entity, block.n_phases, strict=True):
                for memory in block.means.memories:
                    base = self._recent_labels(memory * n_phases)
                    if by_entity:
                        longest_span = self._blocks.entity_labels.n_forecasts - 1
                        base = self.starts["entity_labels"] + longest_span * self._width
                    self._add_forecast(base, self._time)
        if n_circles := stop - len(self.owners):
            self.owners += [self._time] * n_circles

    def _add_series(self, block: SeriesHistory) -> None:
        series = self._entity if len(block.columns) else self._earlier_labels
        last = len(self.owners)
        level = last + block.n_lags + 1
        self.owners += [series] * (block.n_lags + 5) + self._cells[: block.n_numbers]
        shared = [self._earlier_labels] if len(block.columns) else []
        for source in [*shared, *(self.categories[column] for column in block.groups)]:
            for _ in SHARED_SPANS:
                self._add_forecast(level, source)
        for is_own in block.is_own:
            for base in [level, level, last, last, level] if is_own else [level, level]:
                self._add_forecast(base, self._time)
            self.owners += [series] * 2 * bool(is_own)

    def _add_forecast(self, base: int | None, source: int) -> None:
        for i in range(self._width):
            if base is None or self.owners[base + i] == source:
                self.owners.append(source)
            else:
                self.offsets.append(Offset(len(self.owners), base + i, source))
                self.owners.append(self.owners[base + i])

    def _recent_labels(self, n_labels: float) -> int | None:
        """Return where the mean of about so many of the latest labels starts, if there is one."""
        memories = self._blocks.labels.memories
        if not len(memories):
            return None
        span = np.abs(np.log(memories / min(n_labels, memories.max()))).argmin()
        return self.starts["labels"] + int(span) * self._width

    @property
    def _earlier_labels(self) -> int:
        return self._position(Source(f"{self._encoder.target.name} (earlier)", ()))

    @property
    def _time(self) -> int:
        return self._source(*(self._encoder.clock.names if self._encoder.clock else ["time"]))

    @property
    def _entity(self) -> int:
        return self._source(*self._encoder.entity or ["entity"])

    def _source(self, *columns: str) -> int:
        return self._position(Source(" + ".join(columns), columns))

    def _position(self, source: Source) -> int:
        if source not in self._positions:
            self._positions[source] = len(self.sources)
            self.sources.append(source)
        return self._positions[source]
