"""What the common tables and findings say of each kind of target."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from brstudy.evaluation.classification import Classification
from brstudy.evaluation.task import Task
from brstudy.reports.findings.wording import percent
from brstudy.reports.results import StudyResults

# Labels are predictable if earlier labels alone leave under this share of the majority's errors.
PREDICTABLE = 0.2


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
    # It takes a stream's name and its baselines' mean scores, and returns a warning or None.
    baseline_remark: Callable[[str, "pd.Series[float]"], str | None]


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
        baseline_remark=_remark_on_predictable_labels,
    )
}


def task_wording(study: StudyResults) -> TaskWording:
    return _WORDING[type(study.task)]
