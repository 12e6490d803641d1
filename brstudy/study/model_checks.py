"""Finds out, before any run, whether a study's learners can be built."""

import re
from dataclasses import replace

from brstudy.config.definition import Definition
from brstudy.config.expand import Sweep
from brstudy.errors import LibraryUnavailable, UserError
from brstudy.execution.identity import late_libraries
from brstudy.features.pipeline import Pipeline
from brstudy.learners.base import Learner, learner_class
from brstudy.learners.overrides import refuse_patches
from brstudy.schema import Schema
from brstudy.support.building import resolve
from brstudy.support.libraries import require_library


def usable_part(definition: Definition) -> tuple[Definition, dict[str, str]]:
    """Return the study without the learners whose libraries do not load, and each one's reason."""
    missing = {}
    sweep_of_model = {sweep.base.model: sweep for sweep in definition.sweeps}
    for name, sweep in sweep_of_model.items():
        try:
            _check(sweep)
        except LibraryUnavailable as error:
            if not definition.may_skip_models:
                raise
            missing[name] = str(error)
    sweeps = [sweep for sweep in definition.sweeps if sweep.base.model not in missing]
    if not sweeps:
        raise UserError(next(iter(missing.values())))
    return replace(definition, sweeps=sweeps), missing


def _check(sweep: Sweep) -> None:
    """Build the model once per varied value, for the mistakes that only a constructor sees."""
    target = resolve(sweep.base.config["model"]["_target_"])
    if isinstance(target, type) and not issubclass(target, Learner):
        raise UserError(
            f"{target.__name__} must subclass brstudy.learners.base.Learner or RowLearner. "
            "A River classifier goes under model.classifier of model=river_arf."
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
            Pipeline.from_config(model, point.config["features"], Schema(2, 2), seed=0)
        except UserError:
            raise
        except Exception as error:  # it may depend on the stream, so it is left to fail its runs
            if twice := re.search(r"multiple values for (?:keyword )?argument '(\w+)'", str(error)):
                raise UserError(
                    f"{point.model} sets {twice[1]} itself, so a study cannot set or search it. "
                    f"For searches, give its class `search = {{'{twice[1]}': None}}`."
                ) from None
