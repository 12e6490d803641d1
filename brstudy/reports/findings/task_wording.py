"""What the common tables and findings say of each kind of target."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pandas as pd

from brstudy.evaluation.classification import Classification
from brstudy.evaluation.regression import Regression
from brstudy.evaluation.task import Task
from brstudy.reports.findings import errors
from brstudy.reports.findings.wording import percent
from brstudy.reports.results import StudyResults

# Labels are predictable if earlier labels alone leave under this share of the majority's errors.
PREDICTABLE = 0.2


class Yardstick(NamedTuple):
    """What a table sets beside its scores where it has room for only one baseline."""

    name: str  # a baseline's; any other name stands for the best of them
    title: str
    subject: str  # for the start of a sentence

    def among(self, study: StudyResults) -> list[str]:
        return [self.name] if self.name in study.task.baselines else list(study.task.baselines)


@dataclass(frozen=True)
class TaskWording:
    target_columns: dict[str, str]  # in the table of streams: the title of each field of the target
    baseline_titles: dict[str, str]
    baselines_caption: str
    metric_titles: dict[str, str]  # in the table of scores
    scores_caption: str
    ranked_metrics: list[str]  # their means stand beside the learners' ranks
    run_sentence: str  # a template of `learner`, `score`, and the best `baseline` and `method`
    best_learner: str
    yardstick: Yardstick
    entities_caption: str
    dip_title: str
    dip_caption: str  # what the dip and the recovery are
    block_errors: str  # what BR's stability test compares
    entity_metrics: tuple[str, ...] = ()  # by kind of entity, beside the score and the loss
    terms: dict[str, str] = field(default_factory=dict)  # explained at the foot of each page
    # It takes a stream's name and its baselines' mean scores, and returns a warning or None.
    baseline_remark: Callable[[str, "pd.Series[float]"], str | None] = lambda *_: None
    # It takes the finished runs of one trial, and returns what follows their `run_sentence`.
    run_remarks: Callable[[StudyResults, pd.DataFrame], list[str]] = lambda *_: []
    comparison_remarks: Callable[[StudyResults], list[str]] = lambda _: []


def _remark_on_predictable_labels(dataset: str, baselines: "pd.Series[float]") -> str | None:
    by_history, by_majority = baselines["label_history"], baselines["majority"]
    if not 1 - by_history < PREDICTABLE * (1 - by_majority):
        return None
    return (
        f"On {dataset}, the earlier labels alone give {percent(by_history)}% accuracy, so a "
        "high score there says little about the features."
    )


_WORDING: dict[type[Task], TaskWording] = {
    Classification: TaskWording(
        target_columns={"n_classes": "classes"},
        baseline_titles={
            "no_change": "no-change %",
            "majority": "majority %",
            "label_history": "label history %",
            "entity_no_change": "entity's no-change %",
        },
        baselines_caption=(
            "the accuracy of the baselines, which see no feature. No-change repeats the last "
            "label, majority names the most frequent one, and label history forecasts from all "
            "earlier labels"
        ),
        metric_titles={
            "kappa": "kappa %",
            "kappa_temporal": "kappa-t %",
            "balanced_accuracy": "balanced %",
            "macro_f1": "macro F1 %",
            "log_loss": "log loss",
            "roc_auc": "ROC AUC %",
            "calibration_error": "calibration error",
        },
        scores_caption="Kappa-t compares with repeating the last label: below 0 is worse.",
        ranked_metrics=["accuracy", "kappa", "balanced_accuracy", "log_loss"],
        run_sentence=(
            "{learner} classified {score} of the samples correctly; the best baseline, {method}, "
            "gives {baseline}"
        ),
        best_learner="the most accurate",
        yardstick=Yardstick("no_change", "no-change", "Repeating the last label"),
        entities_caption="entity_no_change repeats the entity's own last label.",
        dip_title="dip, points",
        dip_caption=(
            "how far accuracy falls after one, how long it takes to return to 95% of its level"
        ),
        block_errors="error rates",
        terms={
            "Log loss": "The mean of minus the logarithm of the probability given to the true "
            "class. Lower is better, and a confident mistake costs most.",
            "Kappa": "How far the accuracy lies above that of guessing by the classes' shares. "
            "0 is chance, and 100% is perfect.",
            "Balanced": "Balanced accuracy: the mean of the classes' recalls, so that a rare class "
            "counts as much as a common one.",
            "Macro F1": "The mean over the classes of F1, which is high only if both recall and "
            "precision are.",
            "AUC": "How often a row of a class gets a higher probability of it than a row of "
            "another class. A half is chance.",
            "Calibration error": "The mean gap between the probability given to the predicted "
            "class and how often it was right.",
        },
        baseline_remark=_remark_on_predictable_labels,
    ),
    Regression: TaskWording(
        target_columns={},
        baseline_titles={
            "no_change": "no-change",
            "running_mean": "running mean",
            "last_day": "last day",
            "last_week": "last week",
            "last_year": "last year",
            "best_baseline": "best baseline",
        },
        baselines_caption=(
            "the RMSE of the baselines, which see no feature. No-change repeats the last known "
            "label, and the running mean is that of all known ones. Where the clock allows, others "
            "repeat the label at the same time of an earlier day, week or year. With entities, "
            "each follows the row's own"
        ),
        metric_titles={
            "mae": "MAE",
            "r2": "R²",
            "coverage": "coverage %",
            "interval_width": "interval width",
            "interval_score": "interval score",
        },
        scores_caption=(
            "Errors, widths and interval scores are in the target's unit, and lower is better."
        ),
        ranked_metrics=["rmse", "mae", "interval_score", "coverage"],
        run_sentence=(
            "{learner} has an RMSE of {score}; the best baseline, {method}, has {baseline}"
        ),
        best_learner="the learner with the lowest RMSE",
        yardstick=Yardstick("best_baseline", "best baseline", "The best baseline"),
        entities_caption="The baselines follow the entity's own labels once it is known.",
        entity_metrics=("coverage",),
        dip_title="rise in RMSE, %",
        dip_caption=(
            "how far the RMSE of the worst window after one lies above the earlier level, how long "
            "it takes to come back within 5% of that level"
        ),
        block_errors="mean errors, each in percent of the label's deviation and at most 100,",
        terms={
            "RMSE": "The root of the mean squared error, in the target's unit. Large errors weigh "
            "most.",
            "MAE": "The mean absolute error, in the target's unit.",
            "R²": "One less the squared error over the variance of the labels. 1 is perfect.",
            "Coverage": "The share of the labels that lay within their intervals. It should be "
            "near the stated level (trainer.coverage).",
            "Interval score": "An interval's width, plus 2 / (1 - level) times the distance by "
            "which the label lay outside it. Lower is better.",
        },
        run_remarks=errors.run_remarks,
        comparison_remarks=errors.comparison_remarks,
    ),
}


_DECIDED = "which see no feature, and whose answers follow the stated decision as the learners' do"
# Under a stated decision a baseline gives only the forecast, from which the answer is decided.
_DECIDED_WORDING: dict[type[Task], TaskWording] = {
    Classification: replace(
        _WORDING[Classification],
        baselines_caption=(
            f"the accuracy of the baselines, {_DECIDED}. It can thus be far below that of naming "
            "the likeliest class. No-change takes its probabilities from the last label, majority "
            "from the classes' shares, and label history from all earlier labels"
        ),
        scores_caption="Kappa-t compares with deciding by the last label: below 0 is worse.",
        yardstick=Yardstick("no_change", "no-change", "Deciding by the last label"),
        entities_caption="entity_no_change decides by the entity's own last label.",
        baseline_remark=lambda *_: None,  # decided answers do not show how predictable labels are
    ),
    Regression: replace(
        _WORDING[Regression],
        baselines_caption=(
            f"the RMSE of the baselines, {_DECIDED}. No-change starts from the last known label, "
            "and the running mean from that of all known ones. Where the clock allows, others "
            "start from the label at the same time of an earlier day, week or year. With entities, "
            "each follows the row's own"
        ),
    ),
}


def task_wording(study: StudyResults) -> TaskWording:
    wordings = _DECIDED_WORDING if study.task.target.decision else _WORDING
    return wordings[type(study.task)]


def baseline_methods(task: Task) -> dict[str, str]:
    """Return how each baseline comes to its answers, in words that can stand as a noun."""
    prefix = "deciding by " if task.target.decision else ""
    return {name: prefix + words for name, words in task.baselines.items()}
