"""Settles a study's objectives, which depend on what its datasets' labels are."""

from dataclasses import replace

from brstudy.config.definition import Definition
from brstudy.config.options import LOSS
from brstudy.errors import UserError
from brstudy.evaluation.metrics import metrics_of, task_of
from brstudy.evaluation.stated_decision import check_decision, require_evident_positive
from brstudy.evaluation.task import Task
from brstudy.streams.base import Stream


def with_objectives(definition: Definition, streams: dict[str, Stream]) -> Definition:
    """Return the study with objectives that its task has. `streams` are by the dataset's name."""
    schemas = {name: stream.schema for name, stream in streams.items()}
    first, target = next((name, schema.target) for name, schema in schemas.items())
    for name, schema in schemas.items():
        if schema.target.noun != target.noun:
            raise UserError(
                f"The target of {first} is {target.noun}, and that of {name} is "
                f"{schema.target.noun}. No metric scores both, so give each kind its own study."
            )
    task = _task_of(definition, streams)
    study = definition.study
    if study.objective == LOSS or (study.objective is None and task.target.decision):
        study = replace(study, objective=task.deciding_metric)
    elif study.objective is None:
        study = replace(study, objective=task.score)
    own = [name for name, metric in metrics_of(type(task)).items() if metric.direction]
    unstated = [each.name for each in task.decision_metrics if each not in task.stated_metrics]
    for name in study.objectives:
        if name in unstated:
            raise UserError(
                f"study.objective={name} scores a decision that is not stated: cost needs "
                "trainer.costs, and recall needs trainer.flag_share."
            )
        if name not in own:
            raise UserError(
                f"study.objective={name} cannot score {first}, whose target is {target.noun}. "
                f"Choose among: {', '.join(each for each in own if each not in unstated)}."
            )
    return replace(definition, study=study)


def _task_of(definition: Definition, streams: dict[str, Stream]) -> Task:
    """Check each dataset's decision, and return the first one's task."""
    tasks = []
    for name, point in {sweep.base.dataset: sweep.base for sweep in definition.sweeps}.items():
        try:
            check_decision(streams[name], point.trainer)
            if point.value("dataset.positive") is None:
                require_evident_positive(streams[name], point.trainer)
        except UserError as error:
            raise UserError(f"On {name}: {error}" if len(streams) > 1 else str(error)) from None
        tasks.append(task_of(point.trainer.schema_of(streams[name]).target))
    return tasks[0]
