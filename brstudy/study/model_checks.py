"""Finds out, before any run, whether a study's learners can be built."""

import re
from collections.abc import Iterable
from dataclasses import replace

from brstudy.config.definition import Definition
from brstudy.config.expand import Sweep
from brstudy.errors import LibraryUnavailable, UserError
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.execution.identity import late_libraries
from brstudy.features.pipeline import Pipeline
from brstudy.learners.base import Inputs, Learner, learner_class
from brstudy.learners.overrides import refuse_patches
from brstudy.schema import Schema
from brstudy.study.trials import Trial
from brstudy.support.building import resolve
from brstudy.support.libraries import require_library
from brstudy.support.paths import is_bundled

_FEW_WAITING = 2000  # rows, which fit at any size; it spares most studies building the learners


def usable_part(
    definition: Definition, schemas: dict[str, Schema]
) -> tuple[Definition, dict[str, str]]:
    """Return the study without the learners that cannot run, and each one's reason.

    Those are the learners whose libraries do not load, or that do not take the target. Unless a
    bundled study lists them, they are refused instead. `schemas` are by the dataset's name.
    """
    missing: dict[str, str] = {}
    suited = []
    for sweep in definition.sweeps:
        model = sweep.base.config["model"]
        learner = learner_class(resolve(model["_target_"]))
        reason = None if learner is Learner else learner.refusal(schemas[sweep.base.dataset])
        if reason is None:
            suited.append(sweep)
        elif not (definition.may_skip_models and is_bundled(learner.__module__)):
            raise UserError(f"On {sweep.base.dataset}, model={sweep.base.model} {reason}")
        elif learner.inputs(model) != Inputs.LABELS:  # each task has its own baselines
            missing[sweep.base.model] = f"It {reason}"

    for name, sweep in {sweep.base.model: sweep for sweep in suited}.items():
        try:
            _check(sweep, _small(schemas[sweep.base.dataset]))
        except LibraryUnavailable as error:
            if not definition.may_skip_models:
                raise
            missing[name] = str(error)
    sweeps = [sweep for sweep in suited if sweep.base.model not in missing]
    if not sweeps:
        raise UserError(next(iter(missing.values()), "No learner of the study takes this target."))
    return replace(definition, sweeps=sweeps), missing


def require_room_to_wait(trials: Iterable[Trial]) -> None:
    """Refuse a study in which the rows that wait for their labels would take too much memory."""
    distinct = {(each.point.model, each.stream_key, each.point.trainer): each for each in trials}
    n_waiting: dict[tuple[str, TrainerSettings], int] = {}
    for (model, stream_key, trainer), trial in distinct.items():
        if (stream_key, trainer) not in n_waiting:
            n_waiting[stream_key, trainer] = trainer.most_waiting(trial.stream)
        n_rows = n_waiting[stream_key, trainer]
        if n_rows <= _FEW_WAITING:
            continue
        config = trial.point.config
        try:
            pipeline = Pipeline.from_config(
                config["model"], config["features"], trainer.schema_of(trial.stream), seed=0
            )
        except Exception:  # it is left to fail its runs
            continue
        pipeline.waiting_rows.require_room(
            n_rows,
            f"With model={model} on {trial.point.dataset}",
            "Merge rare classes, drop columns of categories, or take a learner without history.",
        )


def _small(schema: Schema) -> Schema:
    """Return a schema with the same kind of target, for which any learner is quick to build."""
    if not schema.is_quantity:
        return Schema(2, 2)
    seasons = tuple(replace(season, by_entity=False) for season in schema.series_seasons)
    return Schema(2, target=schema.target, seasons=seasons)


def _check(sweep: Sweep, schema: Schema) -> None:
    """Build the model once per varied value, for the mistakes that only a constructor sees."""
    target = resolve(sweep.base.config["model"]["_target_"])
    if isinstance(target, type) and not issubclass(target, Learner):
        raise UserError(
            f"{target.__name__} must subclass brstudy.learners.base.Learner or RowLearner. "
            "A River classifier goes under model.classifier of model=river_arf, and a regressor "
            "under model.regressor of model=river_arf_regressor."
        )
    refuse_patches(learner_class(target))
    changes = [change for change in sweep.single_changes() if len(change) == 1]
    one_of_each = {key: value for change in changes for key, value in change.items()}
    # A key that the config lacks may be one that the constructor passes on, and also sets itself.
    passed_on = {key: value for key, value in one_of_each.items() if sweep.base.value(key) is None}
    points = sweep.distinct_points()
    if passed_on:
        points.append(sweep.base.with_settings(passed_on))
    for point in points:
        model = point.config["model"]
        for library in late_libraries(model):
            require_library(library, f"model={point.model}")
        try:
            Pipeline.from_config(model, point.config["features"], schema, seed=0)
        except UserError:
            raise
        except Exception as error:  # it may depend on the stream, so it is left to fail its runs
            if twice := re.search(r"multiple values for (?:keyword )?argument '(\w+)'", str(error)):
                raise UserError(
                    f"{point.model} sets {twice[1]} itself, so a study cannot set or search it. "
                    f"For searches, give its class `search = {{'{twice[1]}': None}}`."
                ) from None
