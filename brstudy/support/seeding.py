"""Brings a run's seed to the randomness that other libraries keep."""

import random
import sys
from typing import Any

import numpy as np

SEED_NAMES = ("seed", "random_state", "random_seed")  # in River, scikit-learn and CapyMOA


def seed_shared_generators(seed: int) -> None:
    """For a user's code that draws from those of Python, NumPy or torch."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """A fresh copy of a River estimator, in which every part without a seed has this one."""
    return estimator.clone(_missing_seeds(estimator._get_params(), seed))


def _missing_seeds(params: dict[str, Any], seed: int) -> dict[str, Any]:
    """River gives a part as its class and its parameters, and a pipeline's step as the latter."""
    changes: dict[str, Any] = {}
    for name, value in params.items():
        match value:
            case None if name == "seed":
                changes[name] = seed
            case (type() as cls, dict() as own) if inner := _missing_seeds(own, seed):
                changes[name] = cls, inner
            case dict() if inner := _missing_seeds(value, seed):
                changes[name] = inner
    return changes
