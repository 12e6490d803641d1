"""Settles a study's objectives, which depend on what its datasets' labels are."""

from dataclasses import replace

from brstudy.config.definition import Definition
from brstudy.config.options import LOSS
from brstudy.errors import UserError
from brstudy.evaluation.metrics import metrics_of, task_of
from brstudy.schema import Schema


def with_objectives(definition: Definition, schemas: dict[str, Schema]) -> Definition:
    """Return the study with objectives that its task has. `schemas` are by the dataset's name."""
    first, target = next((name, schema.target) for name, schema in schemas.items())
    for name, schema in schemas.items():
        if schema.target.noun != target.noun:
            raise UserError(
                f"The target of {first} is {target.noun}, and that of {name} is "
                f"{schema.target.noun}. No metric scores both, so give each kind its own study."
            )
    task = task_of(target)
    study = definition.study
    if study.objective in (None, LOSS):
        study = replace(study, objective=task.choice_metric if study.objective else task.score)
    own = [name for name, metric in metrics_of(type(task)).items() if metric.direction]
    for name in study.objectives:
        if name not in own:
            raise UserError(
                f"study.objective={name} cannot score {first}, whose target is {target.noun}. "
                f"Choose among: {', '.join(own)}."
            )
    return replace(definition, study=study)
