"""What the winner's predictions would be worth: class by class, and threshold by threshold."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from brstudy.evaluation.classification import Classification
from brstudy.reports.findings.classes import class_counts
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.findings.only_for import only_for
from brstudy.reports.findings.wording import percent
from brstudy.reports.results import StudyResults
from brstudy.reports.tables import Table
from brstudy.schema import Array

THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MAX_CLASSES_SHOWN = 40
RARE = 1 / 3  # a class with a smaller share of the samples is rare


class Forecasts(NamedTuple):
    """The probabilities given to one event, and whether it happened.

    With two classes, the event is the positive class. With more, it is that the prediction is
    right.
    """

    event: str
    probabilities: Array
    happened: Array


def forecasts(board: Leaderboard, samples: slice | None = None) -> Forecasts | None:
    """Return the winner's forecasts, or None if its trace has no probabilities.

    They cover the reported samples, unless `samples` names others.
    """
    trace = board.trace[samples or slice(board.first_reported, None)]
    labels = trace["label"].to_numpy()
    shares = trace.filter(regex=r"^p_\d+$").to_numpy()
    if shares.shape[1] == 2:
        positive = board.facts.positive_class
        return Forecasts(
            f"'{board.facts.class_name(positive)}'", shares[:, positive], labels == positive
        )
    predictions = trace["prediction"].to_numpy()
    if shares.shape[1]:
        confidence = shares[np.arange(len(trace)), predictions]
    elif "p_prediction" in trace:
        confidence = trace["p_prediction"].to_numpy()
    else:
        return None
    return Forecasts("the predicted class", confidence, labels == predictions)


def threshold_advice(board: Leaderboard) -> list[str]:
    """Advise a threshold at which to flag a rare positive class.

    A rare class is seldom the likelier one, so it takes a threshold below a half to find it. The
    threshold is the class's share before the reported samples. For true probabilities that is best
    by balanced accuracy, and it is steadier than one that is fitted.
    """
    if board.facts.target.decision:
        return []
    later = forecasts(board)
    earlier = forecasts(board, slice(board.first_reported))
    if later is None or earlier is None or board.facts.n_classes != 2:
        return []
    n_events = np.count_nonzero(later.happened)
    if not (earlier.happened.any() and 0 < n_events < RARE * len(later.happened)):
        return []
    threshold = float(f"{earlier.happened.mean():.2g}")
    flagged = later.probabilities >= threshold
    if not flagged.any():
        return []
    n_caught = np.count_nonzero(later.happened & flagged)
    n_predicted = np.count_nonzero(later.happened & (later.probabilities > 0.5))
    return [
        f"To find {later.event}, flag the rows whose probability of it is {threshold:g} or more. "
        f"That flags {flagged.mean():.1%} of these samples and catches {n_caught / n_events:.0%} "
        f"of {later.event}; {n_caught / flagged.sum():.1%} of the flags are right, against "
        f"{later.happened.mean():.1%} at random. The predicted label alone catches "
        f"{n_predicted / n_events:.0%}.",
        "To have the saved model do the flagging, state what mistakes cost or how many rows you "
        "can act on: rerun with 'trainer.costs={miss:20,false_alarm:1}' or "
        "trainer.flag_share=0.05, with your own numbers.",
    ]


@only_for(Classification)
def classes_table(study: StudyResults) -> Table:
    frames = []
    for board in leaderboards(study):
        trace = board.trace[board.first_reported :]
        n_classes = board.facts.n_classes
        actual, predicted, hits = map(pd.Series, class_counts(trace, n_classes))
        names = [board.facts.class_name(c) for c in range(n_classes)]
        scores = {"n_samples": actual, "recall": hits / actual, "precision": hits / predicted}
        frames.append(pd.DataFrame({"dataset": board.dataset, "class": names, **scores}))
    data = pd.concat(frames, ignore_index=True)
    largest = data.sort_values("n_samples", ascending=False, kind="stable").groupby("dataset")
    shown = _shown(study, largest.head(MAX_CLASSES_SHOWN).sort_index(), ["recall", "precision"])
    caption = (
        "The winner's first seed on the samples that its score is quoted for. Recall: how many of "
        "a class it finds. Precision: how often it is right when it names the class."
    )
    shown = shown.rename(columns={"n_samples": "samples"})
    return Table("classes", caption, data, shown, title="Class by class", n_rows=len(data))


@only_for(Classification)
def thresholds_table(study: StudyResults) -> Table | None:
    rows = []
    for board in leaderboards(study):
        found = forecasts(board)
        if found is None or board.facts.n_classes != 2:
            continue
        for threshold in THRESHOLDS:
            flagged = found.probabilities >= threshold
            n_caught = np.count_nonzero(found.happened[flagged])
            rows.append(
                {
                    "dataset": board.dataset,
                    "class": found.event.strip("'"),
                    "threshold": threshold,
                    "flagged": flagged.mean(),
                    "caught": n_caught / found.happened.sum() if found.happened.any() else np.nan,
                    "precision": n_caught / flagged.sum() if flagged.any() else np.nan,
                }
            )
    if not rows:
        return None
    data = pd.DataFrame(rows)
    caption = (
        "If every row is flagged whose probability of the class reaches the threshold: the share "
        "of all rows that are flagged, of the class that is caught, "
        "and of the flags that are right."
    )
    shown = _shown(study, data, ["flagged", "caught", "precision"])
    return Table("thresholds", caption, data, shown)


def _shown(study: StudyResults, data: pd.DataFrame, shares: list[str]) -> pd.DataFrame:
    shown = data.drop(columns=shares if len(study.datasets) > 1 else [*shares, "dataset"])
    return shown.assign(**{f"{name} %": data[name].map(percent) for name in shares})
