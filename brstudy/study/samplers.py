"""Optuna's samplers and pruners as a study configures them, and our trials as they see them."""

import warnings
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from brstudy.config.ranges import Space, distributions, plain_choice
from brstudy.errors import UserError
from brstudy.study.manifest import TrialState
from brstudy.study.trials import Trial
from brstudy.support.building import build
from brstudy.support.settings import Settings

_STATES = {
    TrialState.COMPLETE: optuna.trial.TrialState.COMPLETE,
    TrialState.PRUNED: optuna.trial.TrialState.PRUNED,
    TrialState.FAILED: optuna.trial.TrialState.FAIL,
}


def frozen(trial: Trial, space: Space, **extras: Any) -> FrozenTrial:
    return optuna.trial.create_trial(
        state=_STATES[trial.state],
        values=trial.values if trial.state == TrialState.COMPLETE else None,
        params={key: plain_choice(value) for key, value in trial.point.params.items()},
        distributions=distributions(space),
        user_attrs={"key": trial.key, "seeds": len(trial.seeds)},
        **extras,
    )


def new_sampler(choice: str | Settings, seed: int) -> optuna.samplers.BaseSampler:
    if choice == "random":
        return optuna.samplers.RandomSampler(seed)
    if isinstance(choice, str):
        return optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=8, multivariate=True, constant_liar=True
        )
    try:
        sampler = build({key: value for key, value in choice.items() if key != "seed"}, seed=seed)
    except (KeyError, TypeError) as error:
        raise UserError(f"study.sampler needs a `_target_` and its settings: {error}") from None
    if not isinstance(sampler, optuna.samplers.BaseSampler):
        raise UserError(f"{choice['_target_']} is not an Optuna sampler.")
    return sampler


def new_pruner(name: str | None) -> optuna.pruners.BasePruner:
    if name == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=4)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return optuna.pruners.WilcoxonPruner()
