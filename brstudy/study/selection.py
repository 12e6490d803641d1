"""The one rule for who stands for a learner and who wins, in the report and in the saved model."""

from collections.abc import Sequence

from brstudy.evaluation.metrics import merit
from brstudy.study.manifest import Phase, TrialEntry

# A search is represented by its trial of the first of these phases that it has.
_STANDS_FOR_A_SEARCH = (Phase.SHARED, Phase.TUNED, Phase.DEFAULT)


def finalists(trials: Sequence[TrialEntry]) -> list[int]:
    """Return the positions of a grid's trials, and of the one that stands for each search."""
    phases: dict[tuple[str, str], Phase] = {}
    for phase in _STANDS_FOR_A_SEARCH:
        for trial in trials:
            if trial.phase == phase:
                phases.setdefault(trial.pair, phase)
    return [
        position
        for position, trial in enumerate(trials)
        if trial.phase in (Phase.GRID, phases.get(trial.pair))
    ]


def race_reference(ranked: Sequence[str], incumbent: str | None) -> str:
    """Return the model that the others must match. `ranked` have a heat's score, the best first.

    That is the incumbent, if it has a score. Another's lead may not last, whereas the incumbent is
    the one to beat in the end.
    """
    return incumbent if incumbent and incumbent in ranked else ranked[0]


def standings(trials: Sequence[TrialEntry], objectives: Sequence[str]) -> dict[str, list[int]]:
    """Return for each dataset the positions of its complete held-out trials, the winner first.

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
