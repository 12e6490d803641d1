"""The classic concept generators, vectorised."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le
from numpy.random import Generator

from brstudy.schema import Array, Quantity, Schema
from brstudy.streams.drift import GeneratedStream
from brstudy.support.settings import Fraction, NonNegative, Probability, Width


class _Rules(GeneratedStream):
    """A generator whose concepts are fixed labelling rules.

    In an incremental drift, the new rule spreads across the input space from one side.
    """

    @abstractmethod
    def inputs(self, n: int, rng: Generator) -> tuple[Array, Array]:
        """Draw the features, and each row's place in [0, 1) along the way that a rule spreads."""

    @abstractmethod
    def rules(self, X: Array) -> list[Array]:
        """Return the labels under each rule."""

    def concept(self, number: int, rng: Generator) -> Any:
        return number, number, 1.0

    def between(self, old: Any, new: Any, progress: float) -> Any:
        return old[0], new[0], progress

    def sample(self, concept: Any, n: int, rng: Generator) -> tuple[Array, Array]:
        old, new, progress = concept
        X, place = self.inputs(n, rng)
        rules = self.rules(X)
        y = np.where(place < progress, rules[new % len(rules)], rules[old % len(rules)])
        return X, y.astype(np.int64)


class _Shuffled(GeneratedStream):
    """A generator whose concepts are orders of the columns.

    In an incremental drift, the columns move one after another.
    """

    @abstractmethod
    def unshuffled(self, n: int, rng: Generator) -> tuple[Array, Array]: ...

    def concept(self, number: int, rng: Generator) -> Any:
        n_features = self.schema.n_features
        return rng.permutation(n_features) if number else np.arange(n_features)

    def between(self, old: Any, new: Any, progress: float) -> Any:
        order = old.copy()
        for column in range(round(progress * len(order))):
            order[order == new[column]] = order[column]
            order[column] = new[column]
        return order

    def sample(self, concept: Any, n: int, rng: Generator) -> tuple[Array, Array]:
        X, y = self.unshuffled(n, rng)
        return X[:, concept], y


class Sine(_Rules):
    schema = Schema(2, 2)

    def inputs(self, n: int, rng: Generator) -> tuple[Array, Array]:
        X = rng.random((n, 2))
        return X, X[:, 0]

    def rules(self, X: Array) -> list[Array]:
        slow = X[:, 1] < np.sin(X[:, 0])
        fast = X[:, 1] < 0.5 + 0.3 * np.sin(3 * np.pi * X[:, 0])
        return [slow, ~slow, fast, ~fast]


class Stagger(_Rules):
    """Schlimmer and Granger 1986: size, colour and shape, each one-hot over three values."""

    schema = Schema(9, 2)

    def inputs(self, n: int, rng: Generator) -> tuple[Array, Array]:
        values = rng.integers(3, size=(n, 3))
        return np.eye(3)[values].reshape(n, 9), values @ [9, 3, 1] / 27

    def rules(self, X: Array) -> list[Array]:
        small, medium, large, red, _, green, circle, _, _ = X.T > 0
        return [small & red, green | circle, medium | large]


class Agrawal(_Rules):
    """Agrawal, Imielinski and Swami 1993: loan applicants, under the first five of their rules."""

    schema = Schema(9, 2)

    def inputs(self, n: int, rng: Generator) -> tuple[Array, Array]:
        salary = rng.uniform(20_000, 150_000, n)
        commission = np.where(salary >= 75_000, 0, rng.uniform(10_000, 75_000, n))
        age = rng.integers(20, 81, n)
        education = rng.integers(5, size=n)
        car = rng.integers(1, 21, n)
        zipcode = rng.integers(9, size=n)
        house = (9 - zipcode) * 100_000 * rng.uniform(0.5, 1.5, n)
        years = rng.integers(1, 31, n)
        loan = rng.uniform(0, 500_000, n)
        columns = [salary, commission, age, education, car, zipcode, house, years, loan]
        return np.column_stack(columns), (age - 20) / 61

    def rules(self, X: Array) -> list[Array]:
        salary = X[:, 0] / 1000
        age = X[:, 2]
        education = X[:, 3]
        loan = X[:, 8] / 1000
        group = np.digitize(age, [40, 60])

        def within(values: Array, lows: Any, span: float) -> Array:
            return (lows <= values) & (values <= lows + span)

        def by_age(*values: float) -> Array:
            return np.take(values, group)

        schooled = within(education, by_age(0, 1, 2), 2) & ((group > 0) | (education < 2))
        paid = within(salary, by_age(50, 75, 25), 50)
        rules = [
            group != 1,
            paid,
            schooled,
            within(salary, np.where(schooled, by_age(25, 50, 50), by_age(50, 75, 25)), 50),
            within(loan, np.where(paid, by_age(100, 200, 300), by_age(200, 300, 100)), 200),
        ]
        return [~rule for rule in rules]  # the authors' group A is class 0


_SEGMENTS = "1110111 0010010 1011101 1011011 0111010 1101011 1101111 1010010 1111111 1111011"
_DIGITS = np.array([[lit == "1" for lit in digit] for digit in _SEGMENTS.split()])


@dataclass
class LED(_Shuffled):
    """Breiman et al. 1984: a digit's seven segments, and 17 random bits.

    Each segment is flipped with probability `noise`.
    """

    noise: Probability = 0.02
    schema = Schema(24, 10)

    def unshuffled(self, n: int, rng: Generator) -> tuple[Array, Array]:
        y = rng.integers(10, size=n)
        segments = _DIGITS[y] ^ (rng.random((n, 7)) < self.noise)
        return np.hstack([segments, rng.random((n, 17)) < 0.5]).astype(np.float64), y


_WAVES = np.maximum(6 - np.abs(np.arange(21) - np.array([[6], [14], [10]])), 0)


class Waveform(_Shuffled):
    """Breiman et al. 1984: a random blend of two of three triangular waves, plus unit noise."""

    schema = Schema(21, 3)

    def unshuffled(self, n: int, rng: Generator) -> tuple[Array, Array]:
        y = rng.integers(3, size=n)
        first, second = _WAVES[[0, 0, 1]][y], _WAVES[[1, 2, 2]][y]
        blend = rng.random((n, 1))
        return blend * first + (1 - blend) * second + rng.standard_normal((n, 21)), y


class SEA(GeneratedStream):
    """Street and Kim 2001: a threshold on the sum of two of three features."""

    schema = Schema(3, 2)

    def concept(self, number: int, rng: Generator) -> Any:
        return (8.0, 9.0, 7.0, 9.5)[number % 4]

    def sample(self, concept: Any, n: int, rng: Generator) -> tuple[Array, Array]:
        X = rng.uniform(0, 10, (n, 3))
        return X, (X[:, 0] + X[:, 1] > concept).astype(np.int64)


@dataclass
class Hyperplane(GeneratedStream):
    """After Hulten, Spencer and Domingos 2001: a random plane through the unit cube's centre."""

    n_features: Width = 10

    @property
    def schema(self) -> Schema:
        return Schema(self.n_features, 2)

    def concept(self, number: int, rng: Generator) -> Any:
        return rng.uniform(-1, 1, self.n_features)

    def sample(self, concept: Any, n: int, rng: Generator) -> tuple[Array, Array]:
        X = rng.random((n, self.n_features))
        return X, (((X - 0.5) * concept).sum(axis=1) > 0).astype(np.int64)


@dataclass
class RBF(GeneratedStream):
    """RandomRBF: weighted, labelled centroids, drawn anew for each concept.

    A concept has a row per centroid: weight, spread, class, centre. In an incremental drift
    the centres travel and keep their classes.
    """

    n_features: Width = 10
    n_classes: Annotated[int, Ge(2), Le(1000)] = 5
    n_centroids: Width = 50

    @property
    def schema(self) -> Schema:
        return Schema(self.n_features, self.n_classes)

    def concept(self, number: int, rng: Generator) -> Any:
        centroids = rng.random((self.n_centroids, 3 + self.n_features))
        if self.drift == "incremental":
            centroids[:, 2] = np.arange(self.n_centroids) % self.n_classes
        else:
            centroids[:, 2] = rng.integers(self.n_classes, size=self.n_centroids)
        return centroids

    def sample(self, concept: Any, n: int, rng: Generator) -> tuple[Array, Array]:
        chosen = concept[rng.choice(len(concept), n, p=concept[:, 0] / concept[:, 0].sum())]
        direction = rng.uniform(-1, 1, (n, self.n_features))
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        distance = rng.standard_normal(n) * chosen[:, 1]
        return chosen[:, 3:] + distance[:, None] * direction, chosen[:, 2].astype(np.int64)


@dataclass
class Regions(GeneratedStream):
    """A chessboard of classes that never changes, seen through a window that leaves and returns.

    The window's side is the fraction `view` of the board's.
    """

    n_classes: Annotated[int, Ge(2), Le(1000)] = 4
    n_squares: Width = 8
    view: Fraction = 0.4

    @property
    def schema(self) -> Schema:
        return Schema(2, self.n_classes)

    def concept(self, number: int, rng: Generator) -> Any:
        return rng.uniform(0, 1 - self.view, 2)

    def sample(self, concept: Any, n: int, rng: Generator) -> tuple[Array, Array]:
        X = concept + rng.uniform(0, self.view, (n, 2))
        column, row = (X * self.n_squares).astype(np.int64).T
        return X, (column + row) % self.n_classes


@dataclass
class Friedman(GeneratedStream):
    """Friedman's first regression problem (1991), on five of ten uniform features.

    The label is 10 sin(π a b) + 20 (c - ½)² + 10 d + 5 e, plus normal noise of deviation `noise`.
    A concept says which features a to e are; the first takes the first five. An incremental drift
    blends the two concepts' labels.
    """

    noise: NonNegative = 1.0
    schema = Schema(10, target=Quantity())

    def concept(self, number: int, rng: Generator) -> list[tuple[float, Array]]:
        """Return the weight and the five features of each function in the blend."""
        return [(1.0, rng.permutation(10)[:5] if number else np.arange(5))]

    def between(self, old: Any, new: Any, progress: float) -> list[tuple[float, Array]]:
        return [(1 - progress, old[0][1]), (progress, new[0][1])]

    def sample(self, concept: Any, n: int, rng: Generator) -> tuple[Array, Array]:
        X = rng.random((n, 10))
        y = rng.normal(0, self.noise, n)
        for weight, features in concept:
            a, b, c, d, e = X[:, features].T
            y += weight * (10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e)
        return X, y
