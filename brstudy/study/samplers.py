"""Optuna's samplers and pruners as a study configures them, and our trials as they see them."""

import math
import warnings
from contextlib import AbstractContextManager
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from brstudy.config.options import TopLevel
from brstudy.config.ranges import Space, distributions, plain_choice, suggest
from brstudy.errors import UserError
from brstudy.study.manifest import TrialState
from brstudy.study.trials import Trial
from brstudy.support.building import build, resolve
from brstudy.support.dotted import dotted
from brstudy.support.settings import Settings, checked_value
from brstudy.support.words import listed

SamplerConfig = str | Settings  # the value of `study.sampler`
MAX_GRID_POINTS = 100_000

# These keep all that they know in the trials, so a new one can propose each trial ...
_FOLLOW_THE_TRIALS = (
    "TPESampler",
    "RandomSampler",
    "GPSampler",
    "CmaEsSampler",
    "NSGAIISampler",
    "NSGAIIISampler",
)
# ... and these keep their place in a sequence, so they are run from its start.
_FOLLOW_A_SEQUENCE = ("QMCSampler", "GridSampler", "BruteForceSampler")
_STATES = {
    TrialState.WAITING: optuna.trial.TrialState.RUNNING,
    TrialState.COMPLETE: optuna.trial.TrialState.COMPLETE,
    TrialState.PRUNED: optuna.trial.TrialState.PRUNED,
    TrialState.FAILED: optuna.trial.TrialState.FAIL,
}


def frozen_trial(trial: Trial, space: Space, **extras: Any) -> FrozenTrial:
    """Return the trial in Optuna's form. `extras` go to its `create_trial`, and override ours."""
    params = {key: plain_choice(value) for key, value in trial.point.params.items()}
    arguments: dict[str, Any] = {
        "state": _STATES[trial.state],
        "values": trial.values if trial.state == TrialState.COMPLETE else None,
        "params": params,
        "distributions": distributions({key: space[key] for key in params}),
        "user_attrs": {"key": trial.key, "seeds": len(trial.seeds)},
    }
    return optuna.trial.create_trial(**arguments | extras)


def new_sampler(config: SamplerConfig, seed: int, space: Space) -> optuna.samplers.BaseSampler:
    if config == "random":
        return optuna.samplers.RandomSampler(seed)
    if isinstance(config, str):
        is_conditional = any(values.when for values in space.values())
        with _experimental():
            return optuna.samplers.TPESampler(
                seed=seed,
                n_startup_trials=8,
                multivariate=True,
                group=is_conditional,
                constant_liar=True,
            )
    settings = config | {"seed": seed}
    if _class_name(config) == "GridSampler":
        settings["search_space"] = _grid_axes(config.get("search_space"), space)
    try:
        with _experimental():
            return build(settings)
    except (TypeError, ValueError) as error:
        raise UserError(f"study.sampler cannot be built: {error}") from None


def first_seed(config: SamplerConfig, study_seed: int) -> int:
    own = None if isinstance(config, str) else config.get("seed")
    return study_seed if own is None else checked_value(TopLevel, "seed", own, "study.sampler.")


def fixed_sequence(config: SamplerConfig, seed: int, space: Space, n: int) -> list[Settings] | None:
    """Return the first `n` points, or all, of a sampler that ignores scores, and else None."""
    if isinstance(config, str) or _class_name(config) in _FOLLOW_THE_TRIALS:
        return None

    is_grid = _class_name(config) == "GridSampler"
    points: dict[str, Settings] = {}

    def suggest_all(trial: optuna.Trial) -> float:
        params = suggest(space, trial)
        # A grid repeats a point for each value of a conditional key that the point lacks.
        key = repr(params) if is_grid else str(trial.number)
        points.setdefault(key, params)
        if len(points) == n:
            trial.study.stop()
        return 0.0

    study = optuna.create_study(sampler=new_sampler(config, seed, space))
    try:
        with _experimental():
            study.optimize(suggest_all)
    except ValueError as error:
        raise UserError(f"{config['_target_']} cannot cover this space: {error}") from None
    return list(points.values())


def new_pruner(name: str | None) -> optuna.pruners.BasePruner:
    if name == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=4)
    with _experimental():
        return optuna.pruners.WilcoxonPruner()


def _experimental() -> AbstractContextManager[None]:
    return warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning)


def _class_name(config: Settings) -> str:
    if "_target_" not in config:
        raise UserError("study.sampler needs a `_target_` that names its class.")
    names = (*_FOLLOW_THE_TRIALS, *_FOLLOW_A_SEQUENCE)
    target = resolve(config["_target_"])
    for name in names:
        if target is getattr(optuna.samplers, name):
            return name
    raise UserError(
        f"The sampler {config['_target_']} is not supported, since it might not resume exactly. "
        f"These of optuna.samplers are: {listed(names)}."
    )


def _grid_axes(given: Any, space: Space) -> dict[str, list[Any]]:
    """Return the values of each key. One that `given` leaves out takes all those of its range."""
    axes = {}
    listed_values = dotted(given) if isinstance(given, dict) else {}
    for key, values in space.items():
        if key in listed_values:
            axes[key] = listed_values[key]
            if not isinstance(axes[key], list) or any(each not in values for each in axes[key]):
                raise UserError(f"GridSampler's values for {key} must be a list within its range.")
        elif values.n_values <= MAX_GRID_POINTS:
            axes[key] = values.values()
        else:
            raise UserError(f"GridSampler needs the values of {key} in its `search_space`.")
    if math.prod(map(len, axes.values())) > MAX_GRID_POINTS:
        raise UserError(f"GridSampler's grid has more than {MAX_GRID_POINTS:,} cells.")
    return axes
