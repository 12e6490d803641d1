"""The parts of a verdict that need classes: a scarce class, ranking and thresholds."""

from functools import cached_property

import numpy as np

from brstudy.evaluation.metrics import METRICS
from brstudy.reports.findings.decisions import threshold_advice
from brstudy.reports.findings.verdict import Verdict
from brstudy.schema import Array

LEAST_RANKING_LEAD = 0.02  # in AUC; it is a second test, so it must be passed with room to spare
FEWEST_OF_A_CLASS = 10  # with fewer, an interval does not show how much a score owes to each


class ClassVerdict(Verdict):
    def shortage(self) -> str | None:
        """Name the second largest class, if even that has too few of the reported samples."""
        counts = self._class_counts
        second = int(np.argsort(-counts, kind="stable")[1])
        if counts[second] >= FEWEST_OF_A_CLASS:
            return None
        how_many = f"only {counts[second]}" if counts[second] else "none"
        return f"{how_many} of '{self.board.facts.class_name(second)}'"

    def lesser_use(self) -> str | None:
        """Say that the winner can rank rows, if its AUC is clearly ahead.

        The AUC weighs all classes alike, so it is not trusted if any class has few samples.
        """
        counts = self._class_counts
        if counts[counts > 0].min() < FEWEST_OF_A_CLASS:
            return None
        if self.least_lead(METRICS["roc_auc"]) > LEAST_RANKING_LEAD:
            return f"to rank rows: an AUC of {self.mean_score('roc_auc'):.2f}"
        return None

    def advice(self) -> list[str]:
        return threshold_advice(self.board)

    def why_baselines_suffice(self) -> str:
        if self.board.facts.target.decision:  # then no_change does not answer with the last label
            return super().why_baselines_suffice()
        no_change = self.mean_score("accuracy", "no_change")
        majority = self.mean_score("accuracy", "majority")
        if 1 - no_change < (1 - majority) / 3:
            return (
                f"The label seldom changes: {no_change:.1%} of these samples have the newest "
                "known one. If labels come later in service, say so, and the columns may matter."
            )
        return super().why_baselines_suffice()

    @cached_property
    def _class_counts(self) -> Array:
        """The number of reported samples in each class, with 0 for one that never occurs."""
        labels = self.board.trace["label"][self.board.first_reported :]
        return np.bincount(labels, minlength=max(self.board.facts.n_classes, 2))
