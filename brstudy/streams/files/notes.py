"""Tells the user what was made of a file."""

import numpy as np
import pandas as pd

from brstudy.schema import GAP_CODE, Array
from brstudy.streams.files.repeats import Repeats
from brstudy.streams.files.samples import Samples
from brstudy.support.words import counted, listed, some
from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import CategoryColumn, NumberColumn, QuantityColumn, TargetColumn
from brstudy.tabular.fitting import ReadOptions
from brstudy.tabular.numeric_times import are_whole_days
from brstudy.tabular.times import DAY, moment_of
from brstudy.tabular.units import DURATION
from brstudy.tabular.values import NUMBER_GAPS, Decimal, DeclaredGaps

_NINES = {99, 999, 9999, 99_999, 999_999, 99.9, 999.9, 9999.9}
_MANY_ZEROS = 0.1  # of the labels


def describe(samples: Samples, left_out: dict[str, str]) -> list[str]:
    encoder = samples.encoder
    target = encoder.target
    labelled = samples.is_labelled
    categories = list(zip(encoder.categories, samples.codes, strict=True))
    sizes = [f"{column.name} ({_n_categories(column, codes):,})" for column, codes in categories]
    numeric = [_with_unit(column) for column in encoder.numbers]
    texts = [column.name for column in encoder.texts]
    lines = [
        f"{labelled.sum():,} samples{time_span(samples)}",
        f"{counted(len(encoder.numbers), 'numeric feature')}: {some(numeric)}",
        f"{counted(len(categories), 'categorical feature')}: {some(sizes)}",
        *([f"free text, read word by word: {some(texts)}"] if texts else []),
        _target_line(target, samples.labels[labelled]),
        f"gaps, filled from earlier rows: {some(_gap_counts(samples))}",
    ]
    if n_unlabelled := np.count_nonzero(~labelled):
        lines.append(f"rows without a label, neither learnt nor scored: {n_unlabelled:,}")
    if samples.label_times is not None:
        n_untimed = np.isinf(samples.label_times[labelled]).sum()
        if n_untimed:
            lines.append(f"labels without a time, which are never learnt: {n_untimed:,}")
    for column in [target, *encoder.categories]:
        if isinstance(column, TargetColumn | CategoryColumn) and (
            aliases := column.vocabulary.aliases
        ):
            merged = some(f"'{alias}' as '{name}'" for alias, name in aliases.items())
            lines.append(f"spellings merged in {column.name}: {merged}")
    if left_out:
        lines.append(left_out_text(left_out))
    return lines


def _target_line(target: TargetColumn | QuantityColumn, labels: Array) -> str:
    if isinstance(target, TargetColumn):
        counts = np.bincount(labels, minlength=len(target.classes))
        classes = [f"{name} ({n:,})" for name, n in zip(target.classes, counts, strict=True)]
        return f"{len(classes)} classes in {target.name}: {some(classes)}"
    unit = " (in seconds)" if target.unit == DURATION else target.unit and f" (in {target.unit})"
    line = (
        f"a quantity in {target.name}{unit}: from {labels.min():,.7g} to {labels.max():,.7g}, "
        f"with a mean of {labels.mean():,.7g}"
    )
    zeros = np.mean(labels == 0)
    return f"{line}; {zeros:.1%} are zero" if zeros >= _MANY_ZEROS else line


def entity_note(samples: Samples, reason: str | None) -> list[str]:
    """Name the entity. `reason` says how it was recognised, unless the user has named it."""
    encoder = samples.encoder
    if not encoder.entity:
        timeline = samples.timeline()
        may_have_one = timeline and timeline.simultaneous and encoder.categories
        hint = "no entity. If the rows are about shops, machines or the like, set dataset.entity"
        return [hint] if may_have_one else []
    line = f"the entity, each with its own history: {' with '.join(encoder.entity)}"
    line += f" ({encoder.n_entities:,})"
    if reason:
        line += f". It {reason}; to name another or none, set dataset.entity=COLUMN or =[]"
    return [line]


def seasons_note(samples: Samples) -> list[str]:
    seasons = samples.encoder.seasons
    shared = listed(f"the {each.name}" for each in seasons if not each.by_entity)
    own = listed(f"the {each.name}" for each in seasons if each.by_entity)
    if not seasons:
        return []
    return [f"seasons in the history: {shared}" + (f"; for each entity, {own}" if own else "")]


def shared_times_note(samples: Samples, time_name: str) -> list[str]:
    timeline = samples.timeline()
    if timeline is None or not timeline.simultaneous:
        return []
    n_tied = np.count_nonzero(timeline.times[1:] == timeline.times[:-1])
    return [
        f"samples that share their {time_name} with the one before: {n_tied:,}. They do not see "
        "each other's labels; if they came one after another, set dataset.order=file"
    ]


def repeats_notes(repeats: Repeats) -> list[str]:
    counts = {
        "copies of earlier rows": np.count_nonzero(repeats.is_copy),
        "rows that equal an earlier one, as chance would have it": repeats.n_by_chance,
    }
    return [f"{what}: {n:,}" for what, n in counts.items() if n]


def left_out_text(left_out: dict[str, str]) -> str:
    return "left out: " + some((f"{name} ({why})" for name, why in left_out.items()), 40)


def likely_gaps(samples: Samples, reading: ReadOptions) -> list[str]:
    """Return a note on each column in which a code such as -9999 may stand for a gap."""
    if reading.gaps is not None:
        return []
    lines = []
    columns = list(zip(samples.encoder.numbers, samples.numbers, strict=True))
    if isinstance(samples.encoder.target, QuantityColumn):
        columns.append((samples.encoder.target, samples.labels))
    for column, values in columns:
        code = _code_of_nines(values)
        if code is not None:
            lines.append(
                f"{column.name} is {code:g} in {counted(np.sum(values == code), 'row')}, far from "
                f"its other values. If that means no reading, set 'dataset.gaps=[{code:g}]'"
            )
    return lines


def unmatched_gaps(columns: list[Cells], reading: ReadOptions) -> list[str]:
    # A column may have another decimal mark than the rest of its file.
    decimals: list[Decimal] = [reading.decimal] if reading.decimal else [".", ","]
    return [
        f"dataset.gaps: '{entry}' matches no cell"
        for entry in reading.gaps or []
        if not any(_holds(cells, entry, decimal) for cells in columns for decimal in decimals)
    ]


def _code_of_nines(values: Array) -> float | None:
    """Return an extreme value such as 9999 that lies far from all the others, or None."""
    for extreme in (np.fmin.reduce(values), np.fmax.reduce(values)):
        if abs(extreme) in _NINES:
            others = values[np.isfinite(values) & (values != extreme)]
            if np.abs(others - extreme).min() > np.ptp(others):
                return float(extreme)
    return None


def _with_unit(column: NumberColumn) -> str:
    return f"{column.name} ({column.unit})" if column.unit else column.name


def time_span(samples: Samples, rows: slice = slice(None)) -> str:
    """Describe the first and the last time, so that a misread clock shows at once."""
    times = None if samples.times is None else samples.times[rows]
    if times is None or not samples.encoder.schema.has_clock or np.isnan(times).all():
        return ""
    first, last = np.nanmin(times), np.nanmax(times)
    style = "%Y-%m-%d" if are_whole_days(times) else "%Y-%m-%d %H:%M"
    if 0 <= first <= last < 2 * DAY:  # times of day without a date
        style = "%H:%M"
    return f", from {moment_of(first):{style}} to {moment_of(last):{style}}"


def _holds(cells: Cells, entry: str, decimal: Decimal) -> bool:
    gaps = DeclaredGaps([entry], decimal)
    if cells.holds_numbers:  # the parser has already made nulls of the usual words
        is_usual = entry.lower() in NUMBER_GAPS and cells.array.null_count > 0
        return is_usual or bool(np.isin(cells.numbers(), list(gaps.numbers)).any())
    return cells.holds_text and any(value in gaps for value in cells.distinct)


def _n_categories(column: CategoryColumn, codes: Array) -> int:
    return column.n_indicators or int(np.count_nonzero(pd.unique(codes) != GAP_CODE))


def _gap_counts(samples: Samples) -> list[str]:
    encoder = samples.encoder
    counts = {
        column.name: np.count_nonzero(np.isnan(values))
        for column, values in zip(encoder.numbers, samples.numbers, strict=True)
    }
    for category, codes in zip(encoder.categories, samples.codes, strict=True):
        if not category.blank_is_zero:
            counts[category.name] = np.count_nonzero(codes == GAP_CODE)
    return [f"{name} ({n:,})" for name, n in counts.items() if n]
