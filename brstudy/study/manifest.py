"""The document that says which stored runs make up a study now. Reports start from it."""

from typing import Any

from brstudy.evaluation.protocol import Protocol
from brstudy.names import TUNING
from brstudy.study.definition import Definition
from brstudy.study.trials import Trial, TrialFactory

MAX_DRIFTS_LISTED = 200  # more would only blacken a figure


def manifest(
    definition: Definition,
    factory: TrialFactory,
    trials: list[Trial],
    missing_data: dict[str, str],
    finished: bool,
) -> dict[str, Any]:
    cells = {(cell.base.dataset, cell.base.model): cell for cell in definition.cells}
    order = {names: place for place, names in enumerate(cells)}
    datasets = {}
    for cell in cells.values():
        stream, name = factory.stream(cell.base)[0], cell.base.dataset
        n_samples = Protocol(**cell.base.config["trainer"]).length(stream)
        known = stream.drift_points is not None
        drifts = [point for point in stream.drift_points or [] if point < n_samples]
        datasets[name] = {
            "n_samples": n_samples,
            "n_features": stream.schema.n_features,
            "n_classes": stream.schema.n_classes,
            "recorded": stream.recorded,
            "drift_kind": stream.drift_kind,
            "n_drifts": len(drifts) if known else None,
            "drift_points": drifts if len(drifts) <= MAX_DRIFTS_LISTED else [],
            "notes": stream.notes(),
            "missing": missing_data.get(name),
        }
    return {
        "name": definition.name,
        "finished": finished,
        "seed": definition.top.seed,
        "study": vars(definition.study) | {"objective": definition.study.objectives},
        "datasets": datasets,
        "spaces": {cell.base.model: cell.space for cell in cells.values()},
        "trials": [
            _entry(trial)
            for trial in sorted(trials, key=lambda t: order[t.point.dataset, t.point.model])
        ],
    }


def _entry(trial: Trial) -> dict[str, Any]:
    return {
        "dataset": trial.point.dataset,
        "model": trial.point.model,
        "phase": trial.phase,
        "number": trial.number,
        "state": trial.state,
        "values": trial.values,
        "params": trial.point.params,
        "config": None if trial.phase == TUNING else trial.point.config,
        "runs": {run.key: run.seed for run in trial.runs},
    }
