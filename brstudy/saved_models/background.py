"""What a model has known of its stream: which rows it was taught, and what is usual in them."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from brstudy.learners.steps import Predictions
from brstudy.saved_models.taught_rows import TaughtRows
from brstudy.saved_models.usual_ranges import WINDOW, Kind, UsualRanges
from brstudy.schema import GAP_CODE, MAX_TERMS, Array, Rows
from brstudy.support.dotted import prefixed, under
from brstudy.tabular.columns import QuantityColumn
from brstudy.tabular.encoder import Encoder

if TYPE_CHECKING:
    from brstudy.evaluation.prequential import Prequential

MOST_ROWS, MOST_CELLS = 200_000, 10_000_000  # the latest of a stream, which show what is usual
_WARM_UP = 0.2  # of a stream; a learner's first answers are not its usual ones
_LARGEST = 1e100  # so that a column's deviation stays finite
_FOR_EXPLANATIONS = ("usual_rows", "positive_class")


@dataclass(frozen=True)
class Background:
    taught: TaughtRows
    columns: UsualRanges | None  # None after too few rows
    answers: UsualRanges | None
    usual_rows: Array | None = None  # what an explanation compares with
    positive_class: int | None = None

    @classmethod
    def of(cls, run: "Prequential") -> "Background":
        """Read a finished run's stream once more."""
        encoder = run.stream.encoder()
        kinds = column_kinds(encoder)
        n_kept = min(MOST_ROWS, MOST_CELLS // max(len(kinds), 1))
        latest: deque[Array] = deque()

        def taught_parts() -> Iterator[tuple[Rows, Sequence[str | None]]]:
            n_held = 0
            for rows, ids, is_taught in _rows_of(run):
                latest.append(column_values(encoder, rows))
                n_held += len(ids)
                while n_held - len(latest[0]) >= n_kept:
                    n_held -= len(latest.popleft())
                yield rows.take(is_taught), ids[is_taught].tolist()

        taught = TaughtRows.of(encoder, taught_parts(), run.n_learnt)
        columns = usual_of(np.concatenate(latest), kinds)
        answers = usual_of(_answers_of(run), answer_kinds(encoder))
        usual_rows = run.probes.usual_rows() if run.probes else None
        return cls(taught, columns, answers, usual_rows, run.stream.positive_class)

    def arrays(self) -> dict[str, Array]:
        taught = {name: np.asarray(each) for name, each in asdict(self.taught).items()}
        arrays = prefixed("taught", taught)
        for name, usual in (("columns", self.columns), ("answers", self.answers)):
            arrays |= prefixed(name, usual.arrays() if usual else {})
        for name in _FOR_EXPLANATIONS:
            if getattr(self, name) is not None:
                arrays[name] = np.asarray(getattr(self, name))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Background":
        own = under("taught", arrays)
        taught = TaughtRows(
            own["keys"], own["span"], int(own["n_learnt"]), bool(own["is_complete"])
        )
        parts = (under(name, arrays) for name in ("columns", "answers"))
        columns, answers = (UsualRanges.from_arrays(each) if each else None for each in parts)
        usual_rows, positive = map(arrays.get, _FOR_EXPLANATIONS)
        positive_class = None if positive is None else int(positive)
        return cls(taught, columns, answers, usual_rows, positive_class)


def column_kinds(encoder: Encoder) -> dict[str, Kind]:
    """Return the kind of each column of `column_values`, by its name."""
    kinds = {column.name: Kind.NUMBER for column in encoder.numbers}
    kinds |= {column.name: Kind.CATEGORY for column in encoder.categories}
    kinds |= {column.name: Kind.OTHER for column in encoder.texts}
    if encoder.clock_columns:
        kinds[", ".join(column.name for column in encoder.clock_columns)] = Kind.OTHER
    return kinds


def column_values(encoder: Encoder, rows: Rows) -> Array:
    """Return a float for each cell, which is NaN for a gap."""
    numbers = np.clip(rows.features[:, : len(encoder.numbers)], -_LARGEST, _LARGEST)
    codes = np.where(rows.codes == GAP_CODE, np.nan, rows.codes)
    texts = rows.terms.reshape(len(codes), len(encoder.texts), MAX_TERMS).sum(axis=2)
    times = [rows.times] if encoder.clock_columns else []
    return np.column_stack([numbers, codes, np.where(texts == 0, np.nan, texts), *times])


def answer_kinds(encoder: Encoder) -> dict[str, Kind]:
    """Return the kind of each column of `answer_values`, by its name."""
    if isinstance(encoder.target, QuantityColumn):
        return {"prediction": Kind.NUMBER}
    return {"prediction": Kind.CATEGORY, "confidence": Kind.NUMBER}


def answer_values(encoder: Encoder, predicted: Predictions) -> Array:
    if isinstance(encoder.target, QuantityColumn):
        return predicted.labels[:, None]
    return np.column_stack([predicted.labels, predicted.outputs.max(axis=1)]).astype(float)


def usual_of(table: Array, kinds: Mapping[str, Kind]) -> UsualRanges | None:
    if len(table) < WINDOW or not kinds:
        return None
    return UsualRanges.of(table, np.array(list(kinds.values())))


def _rows_of(run: "Prequential") -> Iterator[tuple[Rows, Array, Array]]:
    """Yield the run's rows, with their ids in a service and whether their labels were taught."""
    ids = run.stream.served_ids()
    n_rows = n_samples = 0
    for batch in run.stream.batches(run.seed):
        counts = n_samples + np.cumsum(run.target.is_known(batch.labels))
        batch = batch.take(slice(int(np.searchsorted(counts, run.n_samples, "right"))))
        if len(counts) and not len(batch.labels):
            return
        is_taught = run.target.is_known(batch.labels)
        n_samples += int(is_taught.sum())
        if batch.label_times is not None:
            is_taught &= np.isfinite(batch.label_times)
        stop = n_rows + len(is_taught)
        own_ids = np.full(len(is_taught), None) if ids is None else ids[n_rows:stop]
        yield run.pipeline.checked(batch.rows), own_ids, is_taught
        n_rows = stop


def _answers_of(run: "Prequential") -> Array:
    n_kept = min(MOST_ROWS, MOST_CELLS // run.target.n_outputs)
    first = max(run.n_samples - n_kept, round(_WARM_UP * run.n_samples), run.n_blind)
    outputs = run.outputs.read(range(first, run.n_samples)).T
    predicted = Predictions(run.predictions[first : run.n_samples], outputs)
    return answer_values(run.stream.encoder(), predicted)
