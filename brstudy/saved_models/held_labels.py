"""A file's last labels, which a saved model of a quantity learns only once their time has come.

Its learner is used to a history that is as old as the labels' delay. Given a fresher one, it would
still add the whole delay's trend.
"""

import copy

import numpy as np

from brstudy.features.pipeline import Pipeline
from brstudy.features.waiting import PendingLabels, Slots
from brstudy.learners.steps import Predictions, Steps
from brstudy.schema import Array, Rows


class HeldLabels:
    """Their rows wait in the pipeline. A row without a time comes after all of them."""

    def __init__(self, pending: PendingLabels) -> None:
        self.pending = pending
        self._ahead: tuple[int, Pipeline] | None = None  # a copy that has learnt so many of them

    def __len__(self) -> int:
        return len(self.pending.due)

    def steps_asking(self, rows: Rows, ask_slots: Array) -> Steps:
        """Return the steps that ask the rows, each after the labels that are due before it."""
        n_due = np.maximum.accumulate(self._n_due(rows))
        due = self.pending.take(slice(n_due[-1]))
        after = np.searchsorted(n_due, np.arange(n_due[-1]), side="right")
        return Steps.mixed(ask_slots, due.slots.copy(), due.labels.copy(), after)

    def drop(self, n_learnt: int, slots: Slots) -> None:
        slots.free(self.pending.slots[:n_learnt].tolist())
        self.pending = self.pending.take(slice(n_learnt, None))
        self._ahead = None

    def learn_all(self, pipeline: Pipeline, slots: Slots) -> None:
        pipeline.tell(self.pending.slots.copy(), self.pending.labels.copy())
        self.drop(len(self), slots)

    def predict(self, pipeline: Pipeline, rows: Rows) -> Predictions:
        """Predict each row as it would be asked, but leave the pipeline as it is."""
        n_due = self._n_due(rows)
        order = np.argsort(n_due, kind="stable")
        counts, starts = np.unique(n_due[order], return_index=True)
        parts = [
            self._after(pipeline, n).answer_rows(rows.take(own))
            for n, own in zip(counts.tolist(), np.split(order, starts[1:]), strict=True)
        ]
        places = np.argsort(order)
        return Predictions(*(np.concatenate(each)[places] for each in zip(*parts, strict=True)))

    def pipeline_at(self, pipeline: Pipeline, row: Rows) -> Pipeline:
        """Return a pipeline that has learnt the labels that are due before this one row."""
        return self._after(pipeline, int(self._n_due(row)[0]))

    def _after(self, pipeline: Pipeline, n_labels: int) -> Pipeline:
        if n_labels == 0:
            return pipeline
        if self._ahead is None or self._ahead[0] > n_labels:
            self._ahead = 0, copy.deepcopy(pipeline)
        n_learnt, ahead = self._ahead
        if n_labels > n_learnt:
            more = self.pending.take(slice(n_learnt, n_labels))
            ahead.tell(more.slots.copy(), more.labels.copy())
        self._ahead = n_labels, ahead
        return ahead

    def _n_due(self, rows: Rows) -> Array:
        return np.searchsorted(self.pending.due, rows.times)  # NaN sorts last
