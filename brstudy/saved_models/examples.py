"""Raw rows made up for a model: to show its input, to warm it up and to time it."""

import time
from contextlib import suppress
from typing import Any

from brstudy.errors import Diverged
from brstudy.saved_models.model import Model
from brstudy.streams.base import Batch
from brstudy.tabular.encoder import Encoder

_N_WARM_UP = 3
_N_TIMED = 500


def example_row(encoder: Encoder) -> dict[str, Any]:
    """Return a row that the encoder accepts. It holds none of the user's samples."""
    row: dict[str, Any] = {column.name: 0.0 for column in encoder.numbers}
    for category in encoder.categories:
        row[category.name] = next(iter(category.vocabulary.names), "example")
    row |= {column.name: "example" for column in encoder.texts}
    return row | encoder.clock.example if encoder.clock else row


def rows_per_second(model: Model, batch: Batch) -> float:
    """Time the model on dicts with the batch's numbers, each predicted and then learnt.

    This changes the model.
    """
    encoder = model.encoder
    samples = model.pipeline.schema.target.is_known(batch.labels)
    names = [column.name for column in encoder.numbers]
    example = example_row(encoder)
    time_cells = encoder.clock.example if encoder.clock else {}  # an hour may be a feature too
    rows = [
        example | dict(zip(names, features, strict=False)) | time_cells
        for features in batch.rows.features[samples][: _N_WARM_UP + _N_TIMED].tolist()
    ]
    labels = model.form.labels(batch.labels[samples]).tolist()
    ends = [time.perf_counter()]
    with suppress(Diverged):  # the saved model has not seen these rows twice
        for row, label in zip(rows, labels, strict=False):
            model.predict_rows(row)
            model.learn(row, label)
            ends.append(time.perf_counter())
    timed = ends[_N_WARM_UP:]
    return (len(timed) - 1) / (timed[-1] - timed[0]) if len(timed) > 1 else float("nan")
