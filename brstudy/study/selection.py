"""The one rule for who stands for a learner and who wins, in the report and in the saved model."""

from collections.abc import Sequence

from brstudy.evaluation.metrics import merit
from brstudy.study.manifest import Phase, TrialEntry


def finalists(trials: Sequence[TrialEntry]) -> list[int]:
    """The positions of a grid's trials, and of each search's tuned trial or else its default."""
    tuned = {trial.cell for trial in trials if trial.phase == Phase.TUNED}
    return [
        position
        for position, trial in enumerate(trials)
        if trial.phase in (Phase.GRID, Phase.TUNED)
        or (trial.phase == Phase.DEFAULT and trial.cell not in tuned)
    ]


def standings(trials: Sequence[TrialEntry], objectives: Sequence[str]) -> dict[str, list[int]]:
    """Per dataset, the positions of its complete trials on held-out data, the winner first.

    Tuned and default settings compete alike. The first objective decides, the others break ties,
    and then the earlier trial wins.
    """
    merits: dict[str, dict[int, list[float]]] = {}
    for position, trial in enumerate(trials):
        if trial.phase in (Phase.GRID, Phase.TUNED, Phase.DEFAULT) and trial.choice_values:
            found = merit(trial.choice_values, objectives)
            merits.setdefault(trial.dataset, {})[position] = found
    return {
        dataset: sorted(found, key=found.__getitem__, reverse=True)
        for dataset, found in merits.items()
    }
