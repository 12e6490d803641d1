"""ADL (Ashfahani and Pratama 2019): a network that adds layers on drift and units on bias."""

import math
from collections.abc import Mapping
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np

from brstudy.kernels.distributions import LOGITS
from brstudy.kernels.jit import kernel
from brstudy.kernels.products import product
from brstudy.learners.adl.layer import (
    GROW,
    KEEP,
    GrowingLayer,
    new_layer,
    random_layer,
    random_units,
)
from brstudy.learners.base import Event, EventKind
from brstudy.learners.detectors import DRIFT, STABLE, WARNING
from brstudy.learners.templates.chunked import ChunkedLearner
from brstudy.schema import Array, Schema, State
from brstudy.support.settings import Positive, Size

VOTE_STEP = 0.001  # the paper's ζ
DRIFT_CONFIDENCE, WARNING_CONFIDENCE = 0.0001, 0.0005
MERGE_THRESHOLD = 0.05
MAX_LAYERS = 64
_HELD = ("rows", "labels", "bits")


class ADL(ChunkedLearner):
    """A network that learns in chunks, and whose layers each vote through a head of their own.

    `alarm_on_falling_error` restores the authors' code, whose drift test fires on improvement.
    """

    score_kind = LOGITS

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        lr: Positive = 0.02,
        chunk_size: Size = 500,
        alarm_on_falling_error: bool = False,
    ) -> None:
        super().__init__(schema, seed, chunk_size)
        self.seed = seed
        self.rate = float(lr)
        self.watch_errors = alarm_on_falling_error
        rng = np.random.default_rng(seed)
        self.layers = [random_layer(schema.n_features, schema.n_classes, rng)]
        self.votes, self.momenta = np.ones(1), np.ones(1)  # the paper's v and p
        self.last_signal = STABLE
        # A chunk that raised a warning waits here, with its bits, for the next one.
        self.held = [np.zeros((0, schema.n_features)), np.zeros(0, np.int64), np.zeros(0, bool)]
        self.n_trained = 0
        self.input_sums = np.zeros((2, schema.n_features))  # of the values and of their squares

    def _current_scores(self, X: Array) -> Array:
        return self._combined(self._logits(X))

    def _combined(self, logits: Array) -> Array:
        return reduce(np.add, self.votes[:, None, None] * logits)

    @classmethod
    def looks_for_drift(cls, settings: Mapping[str, Any]) -> bool:
        return True

    def state(self) -> State:
        return super().state() | {
            "seed": self.seed,
            "layers": {str(i): layer.state() for i, layer in enumerate(self.layers)},
            "votes": self.votes,
            "momenta": self.momenta,
            "last_signal": self.last_signal,
            "held": dict(zip(_HELD, self.held, strict=True)),
            "n_trained": self.n_trained,
            "input_sums": self.input_sums,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self.seed = int(state["seed"])
        self.n_trained = int(state["n_trained"])
        self.last_signal = int(state["last_signal"])
        self.held = [state["held"][name] for name in _HELD]
        self.layers = []
        n_inputs, n_classes = self.schema.n_features, self.schema.n_classes
        for i in range(len(state["layers"])):
            n_units = len(state["layers"][str(i)]["units"])
            self.layers.append(new_layer(np.zeros((n_units, n_inputs + 1 + n_classes)), n_classes))
            n_inputs = n_units
        self.votes, self.momenta = np.zeros((2, len(self.layers)))

    def _logits(self, X: Array) -> Array:
        logits = []
        for layer in self.layers:
            X = _activations(layer, X)
            logits.append(product(X, layer.units[:, -self.schema.n_classes :]) + layer.head_bias)
        return np.array(logits)

    def _train(self, X: Array, y: Array, last_sample: int) -> None:
        rng = np.random.default_rng([self.seed, last_sample])
        logits = self._logits(X)
        correct = self._combined(logits).argmax(axis=1) == y
        if np.count_nonzero(self.votes) > 1:
            _update_votes(self.votes, self.momenta, logits.argmax(axis=2) == y)
            self.votes /= self.votes.sum()

        new_bits = ~correct if self.watch_errors else correct
        held_X, held_y, held_bits = self.held
        X = np.concatenate([held_X, X])
        y = np.concatenate([held_y, y])
        bits = np.concatenate([held_bits, new_bits])
        signal = chunk_signal(bits) if self.n_trained else STABLE
        if signal == WARNING and self.last_signal == WARNING:
            signal = STABLE
        n_held = len(y) if signal == WARNING else 0
        self.held = [X[:n_held], y[:n_held], bits[:n_held]]
        if signal == DRIFT:
            self.events.append(Event(last_sample, EventKind.DRIFT, len(y)))
            self._add_layer(rng)
        elif signal == WARNING:
            self.events.append(Event(last_sample, EventKind.WARNING, 0.0))
        elif self.last_signal != DRIFT:
            self._merge(logits)
        self.last_signal = signal
        if signal != WARNING:
            winner = len(self.layers) - 1 if signal == DRIFT else int(self.votes.argmax())
            order = rng.permutation(len(y))
            self._train_layer(winner, X[order], y[order], rng)

    def _add_layer(self, rng: np.random.Generator) -> None:
        if len(self.layers) < MAX_LAYERS:
            self.layers.append(random_layer(len(self.layers[-1].units), self.schema.n_classes, rng))
            self.votes = np.append(self.votes, 1) / 2
            self.momenta = np.append(self.momenta, 1)

    def _merge(self, logits: Array) -> None:
        """Merge each two layers whose logits are nearly collinear, by zeroing the smaller vote."""
        for lower, upper in combinations(np.flatnonzero(self.votes), 2):
            if self.votes[lower] == 0 or self.votes[upper] == 0:  # merged earlier in this loop
                continue
            if least_eigenvalues(logits[lower], logits[upper]).max() < MERGE_THRESHOLD:
                weaker = upper if self.votes[upper] < self.votes[lower] else lower
                self.votes[weaker] = 0
        depth = np.flatnonzero(self.votes)[-1] + 1
        self.layers = self.layers[:depth]
        self.momenta = self.momenta[:depth]
        self.votes = self.votes[:depth] / self.votes.sum()

    def _train_layer(self, index: int, X: Array, y: Array, rng: np.random.Generator) -> None:
        # The layers below are frozen, so all that the winner reads can be computed beforehand.
        sums = self.input_sums[:, None] + np.cumsum([X, X**2], axis=1)
        mean, mean_square = sums / (self.n_trained + np.arange(1, len(y) + 1))[:, None]
        self.n_trained += len(y)
        self.input_sums = sums[:, -1].copy()
        expected = mean / np.sqrt(1 + np.pi * (mean_square - mean**2) / 8)
        second = np.zeros((len(y), 0))
        for depth, layer in enumerate(self.layers[:index]):
            X = _activations(layer, X)
            expected = _activations(layer, expected)
            second = _activations(layer, second) if depth else expected**2

        row = 0
        while True:
            done, change = self.layers[index].train_until_resize(
                X[row:], y[row:], expected[row:], second[row:], self.rate
            )
            if change == KEEP:
                return
            row += done
            self._resize(index, change, expected[row], rng)
            self.layers[index].sgd_step(X[row], y[row], self.rate)
            row += 1

    def _resize(self, index: int, change: int, expected: Array, rng: np.random.Generator) -> None:
        layer = self.layers[index]
        n_units = len(layer.units)
        weakest = int(_activations(layer, expected[None]).argmin())
        if change == GROW:
            unit = random_units(1, len(expected), n_units + 1, self.schema.n_classes, rng)
            self.layers[index] = layer._replace(units=np.vstack([layer.units, unit]))
        else:
            self.layers[index] = layer._replace(units=np.delete(layer.units, weakest, axis=0))
        if index + 1 < len(self.layers):
            above = self.layers[index + 1]
            if change == GROW:  # zero weights leave the layers above as they were
                units = np.insert(above.units, n_units, 0, axis=1)
            else:
                units = np.delete(above.units, weakest, axis=1)
            self.layers[index + 1] = above._replace(units=np.ascontiguousarray(units))


def chunk_signal(bits: Array) -> int:
    """Return STABLE, WARNING or DRIFT, by Hoeffding's test for a fall in the mean of `bits`.

    The fall may come after a quarter, half or three quarters of them.
    """
    n, mean = len(bits), bits.mean()

    def margin(k: int) -> float:
        return math.sqrt(math.log(1 / DRIFT_CONFIDENCE) / (2 * k))

    for k in (n // 4, n // 2, 3 * n // 4):
        if k and mean + margin(n) <= bits[:k].mean() + margin(k):
            for signal, confidence in ((DRIFT, DRIFT_CONFIDENCE), (WARNING, WARNING_CONFIDENCE)):
                bound = math.sqrt((n - k) * math.log(1 / confidence) / (2 * k * n))
                if bits[:k].mean() - mean >= bound:
                    return signal
            break
    return STABLE


def least_eigenvalues(a: Array, b: Array) -> Array:
    """Return for each column the smaller eigenvalue of the 2×2 covariance of `a` and `b`."""
    covariance = ((a - a.mean(axis=0)) * (b - b.mean(axis=0))).mean(axis=0)
    middle = (a.var(axis=0) + b.var(axis=0)) / 2
    gap = (a.var(axis=0) - b.var(axis=0)) / 2
    return middle - np.hypot(gap, covariance)


def _activations(layer: GrowingLayer, X: Array) -> Array:
    n_inputs = X.shape[1]
    sums = product(X, layer.units[:, :n_inputs].T) + layer.units[:, n_inputs]
    return 0.5 + 0.5 * np.tanh(0.5 * sums)


@kernel
def _update_votes(votes: Array, momenta: Array, correct: Array) -> None:
    for layer in range(len(votes)):
        if votes[layer] == 0:  # merged for good
            continue
        for right in correct[layer]:
            if right:
                momenta[layer] = min(momenta[layer] + VOTE_STEP, 1)
                votes[layer] = min(votes[layer] * (1 + momenta[layer]), 1)
            else:
                momenta[layer] = max(momenta[layer] - VOTE_STEP, VOTE_STEP)
                votes[layer] = max(votes[layer] * momenta[layer], VOTE_STEP)
