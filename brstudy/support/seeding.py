"""Passes a run's seed to the random generators of other libraries."""

import random
import sys
from typing import Any

import numpy as np

SEED_NAMES = ("seed", "random_state", "random_seed")  # in River, scikit-learn and CapyMOA


def seed_shared_generators(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch, which a user's code may draw from."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return a fresh copy of a River estimator, in which each part without a seed has this one."""
    return estimator.clone(_missing_seeds(estimator._get_params(), seed))


def _missing_seeds(params: dict[str, Any], seed: int) -> dict[str, Any]:
    """Return the changes to an estimator's parameters that fill in its missing seeds.

    River gives a nested estimator as its class and its parameters, and a step of a pipeline as its
    parameters alone.
    """
    changes: dict[str, Any] = {}
    for name, value in params.items():
        match value:
            case None if name == "seed":
                changes[name] = seed
            case (type() as cls, dict() as own):
                if inner := _missing_seeds(own, seed):
                    changes[name] = cls, inner
            case dict():
                if inner := _missing_seeds(value, seed):
                    changes[name] = inner
    return changes
