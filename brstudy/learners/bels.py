"""BELS (Bakhshi et al. 2023): a changing ensemble of ridge heads on broad, sparse features."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Le
from numpy.random import Generator

from brstudy.kernels.distributions import LEAST_SQUARES
from brstudy.kernels.products import product
from brstudy.learners.templates.chunked import ChunkedLearner
from brstudy.schema import Array, Schema, State
from brstudy.support.memory import require_memory
from brstudy.support.settings import Size

MAX_ACTIVE, MAX_POOL = 75, 300
RIDGE = 2.0**-30
NodeCount = Annotated[int, Ge(1), Le(25)]


class BroadFeatures:
    """Sparse linear groups Z, and an enhancement layer E on top of them."""

    def __init__(self, n_inputs: int, shape: tuple[int, int], n_enhancements: int, rng: Generator):
        n_groups, group_size = shape
        n_mapped = n_groups * group_size
        self.projections = rng.normal(-1, 2, (n_groups, n_inputs + 1, group_size))
        random = rng.normal(-1, 2, (n_mapped + 1, n_enhancements))
        left, _, right = np.linalg.svd(random, full_matrices=False)
        self.enhancement = left @ right
        self.projected_range = np.array([[np.inf], [-np.inf]]).repeat(group_size, axis=1)
        self.gram = np.tile(np.eye(group_size), (n_groups, 1, 1))  # S + I
        self.moments = np.zeros((n_groups, group_size, n_inputs + 1))
        self.mapping = np.zeros((n_inputs + 1, n_mapped))
        self.mapped_range = np.zeros((2, n_mapped))
        self.shrinkage = 0.0

    def transform(self, X: Array) -> Array:
        Z = _unit_range(product(_with_bias(X), self.mapping), self.mapped_range)
        E = np.tanh(product(self.shrinkage * _with_bias(Z), self.enhancement))
        return np.hstack([Z, E])

    def update(self, X: Array) -> None:
        U = _with_bias(X)
        A = U @ self.projections
        _widen(self.projected_range, A.reshape(-1, A.shape[-1]))
        A = 2 * _unit_range(A, self.projected_range) - 1
        self.gram += A.mT @ A
        self.moments += A.mT @ U
        inverse = np.linalg.inv(self.gram)
        sparse = dual = np.zeros_like(self.moments)
        for _ in range(2):  # steps of ADMM on the lasso
            dense = inverse @ (self.moments + sparse - dual)
            sparse = dense + dual - np.clip(dense + dual, -1e-5, 1e-5)
            dual = dual + dense - sparse
        self.mapping = np.ascontiguousarray(sparse.reshape(-1, U.shape[1]).T)
        mapped = U @ self.mapping
        _widen(self.mapped_range, mapped)
        self.shrinkage = 0.8 / max(float(_unit_range(mapped, self.mapped_range).max()), 0.1)

    def state(self) -> State:
        return {
            "projections": self.projections,
            "enhancement": self.enhancement,
            "projected_range": self.projected_range,
            "gram": self.gram,
            "moments": self.moments,
            "mapping": self.mapping,
            "mapped_range": self.mapped_range,
            "shrinkage": self.shrinkage,
        }


class BELS(ChunkedLearner):
    """An ensemble of ridge heads that live in numbered slots.

    `active` (oldest first) and `pool`, which holds the retired heads, list the slots in use.
    """

    score_kind = LEAST_SQUARES

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        chunk_size: Size = 20,
        group_size: NodeCount = 5,
        n_groups: NodeCount = 5,
        n_enhancements: Annotated[int, Ge(1), Le(500)] = 50,
        scale_rows: bool = False,
        standardise: bool = True,
    ) -> None:
        super().__init__(schema, seed, chunk_size)
        self.standardise = standardise
        self.scale_rows = scale_rows
        rng = np.random.default_rng(seed)
        n_inputs = n_groups * group_size + n_enhancements
        n_slots = MAX_ACTIVE + MAX_POOL + 1
        n_bytes = 8 * n_slots * n_inputs * (n_inputs + 2 * schema.n_classes)
        require_memory(n_bytes, "model.n_groups, model.group_size or model.n_enhancements")
        self.broad = BroadFeatures(schema.n_features, (n_groups, group_size), n_enhancements, rng)
        self.grams = np.zeros((n_slots, n_inputs, n_inputs))
        self.moments = np.zeros((n_slots, n_inputs, schema.n_classes))
        self.weights = np.zeros((n_slots, n_inputs, schema.n_classes))
        self.active: list[int] = []
        self.pool: list[int] = []
        self.voters: list[int] = []  # the active heads that have been trained
        self.n_correct = self.n_scored = 0
        self._add_head()

    def features(self, X: Array) -> Array:
        return self.broad.transform(self._rows(X))

    def _current_scores(self, X: Array) -> Array:
        n_inputs, n_classes = self.weights.shape[1:]
        weights = self.weights[self.voters].transpose(1, 0, 2).reshape(n_inputs, -1)
        outputs = product(self.features(X), weights).reshape(len(X), len(self.voters), n_classes)
        return self._vote(np.ascontiguousarray(outputs.transpose(1, 0, 2)))

    def state(self) -> State:
        return super().state() | {
            "broad": self.broad.state(),
            "grams": self.grams,
            "moments": self.moments,
            "weights": self.weights,
            "active": np.array(self.active, np.int64),
            "pool": np.array(self.pool, np.int64),
            "voters": np.array(self.voters, np.int64),
            "n_correct": self.n_correct,
            "n_scored": self.n_scored,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self.broad.shrinkage = float(state["broad"]["shrinkage"])
        self.active = state["active"].tolist()
        self.pool = state["pool"].tolist()
        self.voters = state["voters"].tolist()
        self.n_correct = int(state["n_correct"])
        self.n_scored = int(state["n_scored"])

    def _train(self, X: Array, y: Array, last_sample: int) -> None:
        failed: list[int] = []
        promising: list[int] = []
        if self.voters:
            outputs = self.features(X) @ self.weights[self.voters + self.pool]
            n_voters = len(self.voters)
            accuracies = (outputs.argmax(axis=2) == y).mean(axis=1)
            predictions = self._vote(outputs[:n_voters]).argmax(axis=1)
            self.n_correct += int((predictions == y).sum())
            self.n_scored += len(y)
            required = 0.5 if len(y) == 2 else self.n_correct / self.n_scored
            failed = np.compress(accuracies[:n_voters] < required, self.voters).tolist()
            promising = np.compress(accuracies[n_voters:] > 0.5, self.pool).tolist()

        self.broad.update(self._rows(X))
        G = self.features(X)
        grams = self.grams[self.active] + G.T @ G
        moments = self.moments[self.active] + G.T @ np.eye(self.schema.n_classes)[y]
        self.grams[self.active] = grams
        self.moments[self.active] = moments
        self.weights[self.active] = np.linalg.solve(grams, moments)
        self._renew(failed, promising)

    def _renew(self, failed: list[int], promising: list[int]) -> None:
        """Choose the heads for the next chunk."""
        untrained = None
        if len(self.active) < MAX_ACTIVE:
            untrained = self._add_head()
        most_failed = len(failed) > len(self.active) / 2
        if most_failed or len(self.active) == MAX_ACTIVE:
            removed = [head for head in failed[:-1] if head != self.active[0]]
            self.active = [head for head in self.active if head not in removed]
            returning = promising[: MAX_ACTIVE - len(self.active)]
            self.active += returning
            self.pool = [head for head in self.pool if head not in returning]
            if most_failed:
                self.pool = (self.pool + removed)[-MAX_POOL:]
        self.voters = [head for head in self.active if head != untrained]

    def _add_head(self) -> int:
        slot = min(set(range(len(self.grams))).difference(self.active, self.pool))
        self.grams[slot] = RIDGE * np.eye(self.grams.shape[1])
        self.moments[slot] = 0
        self.active.append(slot)
        return slot

    def _vote(self, outputs: Array) -> Array:
        """Return each class's share of the heads' votes.

        The summed outputs add less than one vote, to break ties.
        """
        classes = np.arange(self.schema.n_classes)
        sums = outputs.sum(axis=0)
        votes = (outputs.argmax(axis=2)[..., None] == classes).sum(axis=0)
        tie_break = sums / (1 + np.abs(sums).max(axis=1, keepdims=True)) / 2
        return (votes + tie_break) / (len(outputs) + 1)

    def _rows(self, X: Array) -> Array:
        if not self.scale_rows:
            return X
        spread = X.std(axis=1, keepdims=True)
        return (X - X.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1)


def _with_bias(X: Array) -> Array:
    return np.hstack([X, np.full((len(X), 1), 0.1)])


def _widen(extremes: Array, rows: Array) -> None:
    """Widen `extremes`, the least and the greatest value of each column, to cover `rows`."""
    np.minimum(extremes[0], rows.min(axis=0), out=extremes[0])
    np.maximum(extremes[1], rows.max(axis=0), out=extremes[1])


def _unit_range(values: Array, extremes: Array) -> Array:
    span = extremes[1] - extremes[0]
    return (values - extremes[0]) / np.where(span > 0, span, 1)
