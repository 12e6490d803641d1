"""The parts of a verdict that need a quantity: the size of the errors, and the intervals."""

import numpy as np

from brstudy.analysis.statistics import decisive_sample
from brstudy.evaluation.metrics import Part
from brstudy.evaluation.task import Unit
from brstudy.reports.findings.answer import Caution
from brstudy.reports.findings.errors import coverage_remark, error_remarks, reported
from brstudy.reports.findings.verdict import Verdict
from brstudy.reports.findings.wording import error_in_unit, level_in_unit
from brstudy.study.manifest import Pick

FEWEST_FOR_WILD = 50  # samples; among fewer, an ordinary one can make most of the error


class QuantityVerdict(Verdict):
    def shortage(self) -> str | None:
        labels = reported(self.board)["label"]
        return "the label never varies" if labels.min() == labels.max() else None

    def obstacle(self) -> list[str]:
        samples = reported(self.board)
        squares = np.square(samples["prediction"] - samples["label"]).to_numpy()
        wild = decisive_sample(np.nan_to_num(squares))
        if wild is None or len(squares) < FEWEST_FOR_WILD:
            return []
        name = self.board.name(self.winner)
        without = np.sqrt(np.nanmean(np.delete(squares, wild)))
        size = self.study.size_of("rmse", self.board.dataset)
        return [
            f"One label leaves no verdict{self.where}: sample {samples.index[wild] + 1:,}, whose "
            f"label is {samples['label'].iloc[wild]:z,.7g}, alone makes most of the squared error "
            "on the samples that score the winner. If it is wrong, correct it or list it in "
            "dataset.gaps, and run the study again.",
            f"The best learner is {name}, at {self.reported_scores()}. Without that sample, its "
            f"RMSE is {error_in_unit(without, size)}.",
        ]

    def details(self) -> list[str]:
        board = self.board
        return [
            self._size_of_errors(),
            *coverage_remark(self.study, board.runs(self.winner), board.reported_part),
            *error_remarks(self.study, board.runs(self.winner), board.reported_part),
        ]

    def why_this_one(self) -> list[str]:
        """Name a sample that swamps the scores of the choosing part."""
        board, lines = self.board, super().why_this_one()
        if board.reported_part != Part.CHECK:
            return lines
        first = self.study.first_scored(next(board.runs(self.winner).itertuples()))
        choosing = board.trace[first : board.first_reported]
        wild = decisive_sample(np.square(choosing["prediction"] - choosing["label"]).to_numpy())
        if wild is None:
            return lines
        text = (
            f"Sample {first + wild + 1:,}, whose label is {choosing['label'].iloc[wild]:z,.7g}, "
            "alone makes most of the choosing part's squared error. Check that label."
        )
        pick = self.study.trials[self.winner].pick
        if pick is None or not self.study.objective.pooled:
            return [Caution(text)]
        text += " Learners that both missed it were compared without it."
        return [Caution(text), *lines] if pick == Pick.SIMPLER else [Caution(text)]

    def baseline_margins(self) -> list[str]:
        """Give none here: only the best baseline matters, and the verdict has its margin."""
        return []

    def lead_over_baseline(self) -> list[str]:
        lines = super().lead_over_baseline()
        name = self.metric.name
        own, its = self.mean_score(name), self.mean_score(name, self.best_baseline(self.metric))
        if lines and self.metric.unit == Unit.TARGET and its > 0:
            direction = "lower" if own <= its else "higher"
            lines[0] += (
                f" The winner's {self.metric.title} is {abs(own / its - 1):.1%} {direction}."
            )
        return lines

    def _size_of_errors(self) -> str:
        labels = reported(self.board)["label"]
        size = self.study.size_of("mae", self.board.dataset)
        mae = error_in_unit(self.mean_score("mae"), size)
        return (
            f"In the target's unit, a prediction is off by {mae} "
            f"on average (MAE). These labels have a mean of {level_in_unit(labels.mean(), size)} "
            f"and a standard deviation of {error_in_unit(labels.std(ddof=0), size)}."
        )
