"""Explains a saved model's answers, in the user's own names and values."""

import math
from typing import Any, NamedTuple

import pandas as pd

from brstudy.errors import UserError
from brstudy.reasons.layout import Source
from brstudy.reasons.mixing import Mixer
from brstudy.reasons.shapley import parts_of
from brstudy.saved_models.model import Model
from brstudy.schema import Rows
from brstudy.support.words import some
from brstudy.tabular.columns import Label
from brstudy.tabular.encoder import raw_columns

STATED_COSTS = "(stated costs)"  # the part by which an answer departs from the forecast


class Part(NamedTuple):
    column: str
    value: Any
    part: float


class Explanation(NamedTuple):
    """`usual` and the parts add up to `answer`, which for classes is the probability of `label`."""

    label: Label | None
    usual: float
    answer: float
    parts: list[Part]  # the largest first


def explanations(model: Model, rows: Any, label: Any = None) -> list[Explanation]:
    """Explain each row as if it were the next, and change nothing."""
    encoded = model.encoder.encode(rows)
    explained = _explained_class(model, label)
    if not len(encoded.times):
        return []
    mixer = Mixer(model.pipeline, model.encoder)
    cells = raw_columns(rows, {name for source in mixer.sources for name in source.columns})
    found = []
    for place in range(len(encoded.times)):
        values = [_value(source, cells, place) for source in mixer.sources]
        row = encoded.take(slice(place, place + 1))
        found.append(_explanation(model, mixer, row, values, explained))
    return found


def explanation_table(model: Model, rows: Any, label: Any = None) -> pd.DataFrame:
    """Return the explanations with a line for each row and column."""
    found = explanations(model, rows, label)
    names = rows.index if isinstance(rows, pd.DataFrame) else range(len(found))
    lines = [
        (name, *part, each.label, each.usual, each.answer)
        for name, each in zip(names, found, strict=True)
        for part in each.parts
    ]
    table = pd.DataFrame(lines, columns=["row", *Part._fields, "label", "usual", "answer"])
    table["value"] = pd.Series([line[2] for line in lines], dtype=object)  # or 3 would become 3.0
    return table.drop(columns="label") if model.pipeline.schema.is_quantity else table


def _explained_class(model: Model, label: Any) -> int | None:
    """Return the class to explain in all rows, or None for each row's own answer."""
    schema = model.pipeline.schema
    if label is None:
        is_binary = schema.n_scores == 2
        return model.background.positive_class if is_binary and model.background else None
    if schema.is_quantity:
        raise UserError("This model predicts a quantity, so there is no label to explain.")
    if label not in (classes := model.form.classes):
        raise UserError(f"The label {label!r} is none of the classes: {some(map(repr, classes))}.")
    return classes.index(label)


def _explanation(
    model: Model, mixer: Mixer, row: Rows, values: list[Any], explained: int | None
) -> Explanation:
    predicted = model.predict_encoded(row)
    row = model.as_read(row)
    pipeline = model.held.pipeline_at(model.pipeline, row) if model.held else model.pipeline
    if pipeline is not mixer.pipeline:
        mixer = Mixer(pipeline, model.encoder)
    usual_rows = model.background.usual_rows if model.background else None
    by_source, usual = parts_of(mixer, row, usual_rows)

    label = None
    if pipeline.schema.is_quantity:
        column = 0
        answer = float(predicted.labels[0])
    else:
        column = int(predicted.labels[0]) if explained is None else explained
        label = model.form.label(column)
        answer = float(predicted.outputs[0, column])
    names = [source.name for source in mixer.sources]
    parts = list(map(Part, names, values, by_source[:, column].tolist()))
    if pipeline.schema.is_quantity and pipeline.rule:
        forecast = usual[column] + by_source[:, column].sum()
        parts.append(Part(STATED_COSTS, None, float(answer - forecast)))
    parts.sort(key=lambda part: -abs(part.part))
    return Explanation(label, float(usual[column]), answer, parts)


def _value(source: Source, cells: dict[str, list[Any]], place: int) -> Any:
    own = [cells[name][place] for name in source.columns]
    if len(own) > 1:
        return ", ".join(map(str, own))
    is_gap = not own or (isinstance(own[0], float) and math.isnan(own[0]))
    return None if is_gap else own[0]
