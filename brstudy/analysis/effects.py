"""How much of a score's variance each setting explains (Sobol 2001), and which values are safe."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from brstudy.analysis.surrogate import PosteriorFunctions, Surrogate
from brstudy.schema import Array


@dataclass
class Effects:
    """Shares of the variance of one trial's score, with a row per draw from the posterior."""

    main: Array  # per setting: the share that it explains alone
    total: Array  # per setting: the share with all its interactions
    interactions: dict[tuple[int, int], Array]  # the share that is neither setting's alone
    noise: Array


def effects_of(surrogate: Surrogate) -> Effects:
    parts = [_effects(functions) for functions in surrogate.draws()]
    return Effects(
        main=np.vstack([part.main for part in parts]),
        total=np.vstack([part.total for part in parts]),
        interactions={
            key: np.concatenate([part.interactions[key] for part in parts])
            for key in parts[0].interactions
        },
        noise=np.concatenate([part.noise for part in parts]),
    )


def near_best(surrogate: Surrogate, best: int, sign: int, tolerance: float) -> list[list[int]]:
    """Return for each setting the levels that score within `tolerance` of the trial `best`.

    The other settings keep that trial's levels meanwhile.
    """
    anchor = surrogate.levels[best]
    found = []
    for j, axis in enumerate(surrogate.axes):
        points = np.tile(anchor, (axis.n_levels, 1))
        points[:, j] = np.arange(axis.n_levels)
        merits = sign * surrogate.predict(points)
        is_near = merits >= merits[anchor[j]] - tolerance
        if axis.is_ordered:  # keep only the unbroken run of levels around the best one
            n_breaks = np.cumsum(~is_near)
            is_near &= n_breaks == n_breaks[anchor[j]]
        found.append(np.flatnonzero(is_near).tolist())
    return found


def _effects(functions: PosteriorFunctions) -> Effects:
    settings = range(len(functions.factors))
    means = [factor.mean(axis=0) for factor in functions.factors]
    products = [factor.T @ factor / len(factor) for factor in functions.factors]

    def explained(known: tuple[int, ...]) -> Array:
        """Return for each function the mean square of its average over the other settings."""
        weights = functions.weights.copy()
        moments = np.ones_like(products[0])
        for j in settings:
            if j in known:
                moments *= products[j]
            else:
                weights *= means[j][:, None]
        return np.einsum("ts,ts->s", weights, moments @ weights)

    nothing = explained(())
    everything = explained(tuple(settings))
    whole = everything - nothing + functions.noise
    main = [explained((j,)) - nothing for j in settings]
    total = []
    for j in settings:
        others = tuple(k for k in settings if k != j)
        total.append(everything - explained(others))
    pairs = {
        (i, j): explained((i, j)) - nothing - main[i] - main[j]
        for i, j in combinations(settings, 2)
    }
    return Effects(
        main=np.clip(main / whole, 0, 1).T,
        total=np.clip(total / whole, 0, 1).T,
        interactions={key: np.clip(part / whole, 0, 1) for key, part in pairs.items()},
        noise=functions.noise / whole,
    )
