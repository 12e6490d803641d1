"""How scores are brought together over several streams.

A score in the target's own unit may be a million times larger on one stream than on the next, so
it is pooled only as a ratio.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from brstudy.evaluation.metrics import METRICS
from brstudy.evaluation.task import Metric, Unit
from brstudy.reports.findings.wording import NONE, amount, difference_unit, number, with_unit
from brstudy.reports.results import StudyResults, finished
from brstudy.reports.scores import best_baseline_score


@dataclass(frozen=True)
class Pooling:
    """Pools a metric whose values mean the same on every stream."""

    metric: Metric

    @property
    def column(self) -> str:
        """The name of the pooled values in a table's file."""
        return self.metric.name

    @property
    def title(self) -> str:
        return with_unit(self.metric.name)

    @property
    def legend(self) -> str:
        """What a caption must say of them, with a leading space so as to follow a sentence."""
        return ""

    @property
    def change_legend(self) -> str:
        """The same for a mean of `changes`."""
        return ""

    def over_streams(
        self, study: StudyResults, runs: pd.DataFrame, scores: pd.DataFrame
    ) -> pd.Series:
        """Return each learner's mean. `scores` are those of the runs, with a row per stream."""
        return scores.mean()

    def of_runs(self, study: StudyResults, runs: pd.DataFrame) -> pd.Series:
        """Return each run's value, in the form that `means` takes."""
        return runs[self.metric.name]

    def means(self, values: pd.Series, by: Any) -> pd.Series:
        return values.groupby(by, sort=False).mean().rename(self.column)

    def merits(self, scores: pd.DataFrame) -> pd.DataFrame:
        """Return the scores so that higher is better, and differences compare between streams."""
        return self.metric.sign * scores

    def changes(self, differences: pd.Series, references: pd.Series) -> pd.Series:
        """Return the differences from some reference scores, in a form that can be averaged."""
        return differences

    def cell(self, mean: float) -> str:
        return number(mean, self.metric.name)

    def amount(self, mean: float) -> str:
        return amount(mean, self.metric)

    def reference_cell(self, mean: float) -> str:
        """Write the mean of the scores that `changes` start from."""
        return self.cell(mean)

    def change_cell(self, change: float) -> str:
        return number(change, self.metric.name, signed=True)

    def change_in_words(self, change: float) -> str:
        text = f"{self.change_cell(change)} {difference_unit(self.metric)}"
        if pd.isna(change) or self.change_cell(change) == self.change_cell(0.0):
            return text
        return f"{text} ({'better' if self.metric.sign * change > 0 else 'worse'})"


class RatioPooling(Pooling):
    """Pools ratios by their geometric mean, in which a half and a double cancel."""

    @property
    def column(self) -> str:
        return f"{self.metric.name}_ratio"

    @property
    def title(self) -> str:
        return f"{self.metric.title} ratio"

    @property
    def legend(self) -> str:
        return (
            " Each target has its own unit, so a ratio is the score over that of the stream's best "
            "baseline, and its mean is geometric. Below 1 beats the baseline."
        )

    @property
    def change_legend(self) -> str:
        return " Each target has its own unit, so the mean is that of the ratios, and is geometric."

    def over_streams(
        self, study: StudyResults, runs: pd.DataFrame, scores: pd.DataFrame
    ) -> pd.Series:
        return learner_means(study, runs, self.metric.name)

    def of_runs(self, study: StudyResults, runs: pd.DataFrame) -> pd.Series:
        name = self.metric.name
        ratios = {}
        for trial, own in finished(runs).groupby("trial"):
            baseline = best_baseline_score(study, own, name, study.task.baselines)
            ratios[trial] = own[name].mean() / baseline if baseline > 0 else np.nan
        return runs["trial"].map(ratios).astype(float)

    def means(self, values: pd.Series, by: Any) -> pd.Series:
        return super().means(_log(values), by).map(np.exp)

    def merits(self, scores: pd.DataFrame) -> pd.DataFrame:
        return super().merits(_log(scores))

    def changes(self, differences: pd.Series, references: pd.Series) -> pd.Series:
        return _log(1 + differences / references.where(references > 0))

    def cell(self, mean: float) -> str:
        return NONE if pd.isna(mean) else f"{mean:.3f}"

    def amount(self, mean: float) -> str:
        return f"{self.cell(mean)} times the best baseline's {self.metric.title}"

    def reference_cell(self, mean: float) -> str:
        return NONE

    def change_cell(self, change: float) -> str:
        return NONE if pd.isna(change) else f"{np.expm1(change):+z.2%}"


def pooling(metric: str) -> Pooling:
    found = METRICS[metric]
    return RatioPooling(found) if found.unit == Unit.TARGET else Pooling(found)


def learner_means(study: StudyResults, runs: pd.DataFrame, metric: str) -> pd.Series:
    """Return each learner's mean over these runs, whatever their streams."""
    pool = pooling(metric)
    return pool.means(pool.of_runs(study, runs), runs["learner"])


def _log(values: Any) -> Any:
    """Return logarithms that stay finite for a learner without any error."""
    return np.log(values.astype(float).clip(lower=np.finfo(float).tiny))
