"""Which configs a model's file may hold. Loading calls their targets, and no other code."""

from collections.abc import Mapping
from typing import Any

from brstudy.errors import UserError
from brstudy.learners import detectors
from brstudy.learners.base import Learner
from brstudy.support.building import resolve, settings_of, targets_in

_BUNDLED = "brstudy.learners."


def is_savable(config: Mapping[str, Any]) -> bool:
    return _foreign_part(config) is None


def require_savable(config: Mapping[str, Any]) -> None:
    if foreign := _foreign_part(config):
        raise UserError(f"it uses {foreign}, and only compiled, bundled learners are saved")


def _foreign_part(config: Mapping[str, Any]) -> str | None:
    settings = settings_of(config)
    for target in targets_in(settings):
        if _bundled(target) not in detectors.NAMED.values():
            return target
    learner = _bundled(config["_target_"])
    if not (isinstance(learner, type) and issubclass(learner, Learner) and learner.savable):
        return config["_target_"]
    return learner.needs_code(settings)


def _bundled(target: str) -> Any:
    """Return a bundled target, or None for any other. Even importing that would run its code."""
    return resolve(target) if target.startswith(_BUNDLED) else None
