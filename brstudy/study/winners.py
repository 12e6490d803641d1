"""Trains each dataset's best learner through the whole stream, to be kept as a model."""

from brstudy.evaluation.objectives import merit
from brstudy.names import DEFAULT, GRID, MODEL, TUNED
from brstudy.study.coordinator import Plan
from brstudy.study.definition import Definition
from brstudy.study.ledger import Ledger
from brstudy.study.scoring import finish
from brstudy.study.trials import Trial, TrialFactory


def model_plans(definition: Definition, factory: TrialFactory, ledger: Ledger) -> list[Plan]:
    objectives = definition.study.objectives

    def plan(winner: Trial) -> Plan:
        point = winner.point.with_settings({"trainer.score_from": 0})
        trial = factory.trial(point, MODEL, range(winner.seeds[0], winner.seeds[0] + 1))
        ledger.trials.append(trial)
        yield trial.runs
        finish(trial, ledger, objectives)

    # The same trials, in the same order, as the report's standings.
    models = [cell.base.model for cell in definition.cells]
    tuned = {(t.point.dataset, t.point.model) for t in ledger.trials if t.phase == TUNED}
    finalists: dict[str, list[Trial]] = {}
    for trial in sorted(ledger.trials, key=lambda trial: models.index(trial.point.model)):
        untuned = trial.phase == DEFAULT and (trial.point.dataset, trial.point.model) not in tuned
        if trial.state == "complete" and (untuned or trial.phase in (GRID, TUNED)):
            finalists.setdefault(trial.point.dataset, []).append(trial)
    return [
        plan(max(trials, key=lambda trial: merit(trial.values, objectives)))
        for trials in finalists.values()
    ]
