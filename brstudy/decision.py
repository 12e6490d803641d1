"""What the user does with the answers, as a part of the target. `decisions/` acts on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ClassCosts:
    """What each answer costs, for a row of each class."""

    mistakes: tuple[float, ...]  # by the row's class: the cost of any wrong answer
    exceptions: tuple[tuple[int, int, float], ...]  # the row's class, the answer, and its cost
    of_new_classes: float  # the cost of a wrong answer, for a class that first appears in service
    kind: Literal["class_costs"] = "class_costs"
    metrics: ClassVar[tuple[str, ...]] = ("cost", "constant_cost")  # the first picks a winner

    def matrix(self, n_classes: int) -> NDArray[np.float64]:
        """Return the costs with a row per true class, and a column per answer."""
        mistakes = np.full(max(n_classes, len(self.mistakes)), self.of_new_classes)
        mistakes[: len(self.mistakes)] = self.mistakes
        matrix = mistakes[:, None] * (1 - np.eye(len(mistakes)))
        for label, answer, cost in self.exceptions:
            matrix[label, answer] = cost
        return matrix[:n_classes, :n_classes]

    def renumbered(self, numbers: Sequence[int]) -> "ClassCosts":
        """Return the same costs where the classes have these other numbers."""
        mistakes = [self.of_new_classes] * (max(numbers) + 1)
        for number, cost in zip(numbers, self.mistakes, strict=False):
            mistakes[number] = cost
        exceptions = [(numbers[c], numbers[answer], cost) for c, answer, cost in self.exceptions]
        return replace(self, mistakes=tuple(mistakes), exceptions=tuple(exceptions))


@dataclass(frozen=True)
class FlagShare:
    """This share of the rows gets the positive one of two classes."""

    share: float
    positive: int
    period: int  # the share holds over any so many rows
    kind: Literal["flag_share"] = "flag_share"
    metrics: ClassVar[tuple[str, ...]] = ("recall", "flagged")

    def renumbered(self, numbers: Sequence[int]) -> "FlagShare":
        return replace(self, positive=numbers[self.positive])


@dataclass(frozen=True)
class ErrorCosts:
    """What each unit costs by which an answer lies under a quantity's label, or over it."""

    under: float
    over: float
    kind: Literal["error_costs"] = "error_costs"
    metrics: ClassVar[tuple[str, ...]] = ("cost",)

    @property
    def quantile(self) -> float:
        """The share of the labels that should lie below the cheapest answer."""
        return self.under / (self.under + self.over)

    def costs(self, labels: Any, answers: Any) -> Any:
        return np.maximum(self.under * (labels - answers), self.over * (answers - labels))


Decision = ClassCosts | FlagShare | ErrorCosts
