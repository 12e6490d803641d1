"""Finds the classes in a file's target column, and the type in which they are given back."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

from brstudy.errors import UserError
from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import (
    MAX_CLASSES,
    Label,
    NumberColumn,
    TargetColumn,
    require_valid_label,
)
from brstudy.tabular.fitting import (
    ReadOptions,
    filled_counts,
    fit_number,
    is_numeric,
    shown_decimal,
)
from brstudy.tabular.gap_codes import refuse_code_in_classes
from brstudy.tabular.spellings import fit_vocabulary
from brstudy.tabular.values import (
    DOUBTFUL_GAPS,
    GAPS,
    NUMBER_GAPS,
    TRUTH_VALUES,
    BadCell,
    number_key,
    text_of,
)
from brstudy.tabular.vocabulary import Vocabulary


def most_classes(cells: Cells) -> int:
    return min(MAX_CLASSES, max(20, len(cells) // 2))


def fit_bands(cells: Cells, reading: ReadOptions, edges: list[float]) -> TargetColumn:
    if any(low >= high for low, high in pairwise(edges)):
        raise UserError(f"dataset.bands={edges} must rise.")
    if not is_numeric(cells, reading):
        raise UserError(f"dataset.bands cuts numbers, but the target '{cells.name}' holds text.")
    column = fit_number(cells, reading, shown_decimal(cells))
    _refuse_code_for_gap(cells, column, reading)
    words = [text_of(edge) for edge in edges]
    between = [f"{low} to {high}" for low, high in pairwise(words)]
    names = [f"up to {words[0]}", *between, f"over {words[-1]}"]
    return TargetColumn(
        cells.name, column.gaps, column.decimal, False, [*names], Vocabulary(names), edges
    )


def fit_target(cells: Cells, reading: ReadOptions, as_text: bool) -> TargetColumn:
    """Find the classes of a target column."""
    decimal = reading.any_decimal
    if is_numeric(cells, reading) and not as_text:
        column = fit_number(cells, reading, shown_decimal(cells))
        _refuse_code_for_gap(cells, column, reading)
        decimal = column.decimal
        counts = filled_counts(cells, reading, NUMBER_GAPS)
    else:
        column = None
        counts = filled_counts(cells, reading, GAPS)
        _refuse_doubtful_gaps(counts, reading)
    limit = most_classes(cells)
    if len(counts) > limit:
        raise UserError(
            f"The target '{cells.name}' has {len(counts):,} classes; the limit here is {limit:,}."
        )

    for word in counts:
        require_valid_label(word)

    has_gaps = counts.total() < len(cells)
    vocabulary = fit_vocabulary(counts, reading.merge_spellings, decimal, has_gaps, of_labels=True)
    classes: list[Label] = [*vocabulary.names]
    if column and (values := _typed(vocabulary.names, column)):
        names = sorted(vocabulary.names, key=values.__getitem__)
        classes = [values[name] for name in names]
        vocabulary = replace(vocabulary, names=names)
    return TargetColumn(cells.name, reading.gaps or [], decimal, False, classes, vocabulary)


def _typed(names: list[str], column: NumberColumn) -> dict[str, bool | int | float] | None:
    """Return each name's value as pandas would read it, or None if two classes would merge.

    The result is also None if some name is neither a number nor a truth value.
    """
    keys = {name: number_key(name, column.decimal) or "" for name in names}
    if len(set(keys.values())) < len(names) or "" in keys.values():
        return None
    if all(name.lower() in TRUTH_VALUES for name in names):
        return {name: key == "1" for name, key in keys.items()}
    if all(key.lstrip("-").isdigit() for key in keys.values()):
        return {name: int(key) for name, key in keys.items()}
    return {name: column.read(name) for name in names}


def _refuse_doubtful_gaps(counts: Counter[str], reading: ReadOptions) -> None:
    for word in counts:
        if reading.gaps is None and word.lower() in DOUBTFUL_GAPS:
            fix = (
                "List the words that mean a gap, as in dataset.gaps=[NA], or none: dataset.gaps=[]."
            )
            raise BadCell(word, "could be a class or a missing label", fix)


def _refuse_code_for_gap(cells: Cells, column: NumberColumn, reading: ReadOptions) -> None:
    numbers = column.read_all(cells)  # which also refuses any word among them
    if reading.gaps is None:
        refuse_code_in_classes(cells.name, numbers)
