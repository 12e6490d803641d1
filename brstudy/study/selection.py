"""The one rule for who stands for a learner and who wins, in the report and in the saved model."""

from collections.abc import Sequence

from brstudy.evaluation.metrics import merit
from brstudy.study.manifest import Phase, TrialEntry

_STANDS_FOR_A_SEARCH = (Phase.SHARED, Phase.TUNED, Phase.DEFAULT)  # the first that it has


def finalists(trials: Sequence[TrialEntry]) -> list[int]:
    """The positions of a grid's trials, and of the one that stands for each search."""
    phases: dict[tuple[str, str], Phase] = {}
    for phase in _STANDS_FOR_A_SEARCH:
        phases = {trial.pair: phase for trial in trials if trial.phase == phase} | phases
    return [
        position
        for position, trial in enumerate(trials)
        if trial.phase in (Phase.GRID, phases.get(trial.pair))
    ]


def race_reference(ranked: Sequence[str], incumbent: str | None) -> str:
    """Of the models with a score in a heat, the best first: the one that the others must match.

    A lead may not last, whereas the incumbent is the one to beat in the end.
    """
    return incumbent if incumbent and incumbent in ranked else ranked[0]


def standings(trials: Sequence[TrialEntry], objectives: Sequence[str]) -> dict[str, list[int]]:
    """Per dataset, the positions of its complete trials on held-out data, the winner first.

    Tuned and default settings compete alike. Unless the study has picked one, the first objective
    decides, the others break ties, and then the earlier trial wins.
    """
    merits: dict[str, dict[int, list[float]]] = {}
    final = set(finalists(trials))
    for position, trial in enumerate(trials):
        if (position in final or trial.phase == Phase.DEFAULT) and trial.choice_values:
            found = [trial.pick is not None, *merit(trial.choice_values, objectives)]
            merits.setdefault(trial.dataset, {})[position] = found
    return {
        dataset: sorted(found, key=found.__getitem__, reverse=True)
        for dataset, found in merits.items()
    }
