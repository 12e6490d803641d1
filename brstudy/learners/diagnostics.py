"""The values that a learner records about itself while it works."""

import math
import re
from typing import Any

from brstudy.errors import UserError

MAX_NAMES = 50
_NAME = re.compile(r"\w([\w .-]{0,98}\w)?")  # what MLflow accepts as a metric's name


class Diagnostics:
    """A learner's recorded values, by curve name.

    A new value belongs to `sample`: the row being learnt, counted as events count it.
    """

    def __init__(self) -> None:
        self.sample = 0
        self._is_pinned = False
        self._series: dict[str, tuple[list[int], list[float]]] = {}

    def pin(self, sample: int) -> None:
        """Set `sample` by the study's count, and ignore the learner's count from now on.

        The study's count holds even if a subclass learns a row twice, or not at all.
        """
        self.sample = sample
        self._is_pinned = True

    def move_to(self, sample: int) -> None:
        """Set `sample` by the learner's own count, unless the study's count is in use."""
        if not self._is_pinned:
            self.sample = sample

    def add(self, name: str, value: Any) -> None:
        if name not in self._series:
            self._check_new(name)
            self._series[name] = [], []
        try:
            number = float(value)
        except (TypeError, ValueError):
            raise UserError(f"record('{name}', …) takes one number, not {value!r}.") from None
        if math.isfinite(number):
            samples, values = self._series[name]
            samples.append(self.sample)
            values.append(number)

    def take(self) -> dict[str, tuple[list[int], list[float]]]:
        """Return the samples and the values recorded since the last call, by curve name."""
        taken = {name: series for name, series in self._series.items() if series[0]}
        for name in taken:
            self._series[name] = [], []
        return taken

    def _check_new(self, name: str) -> None:
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise UserError(
                f"record({name!r}, …): a name has up to 100 letters, digits and underscores, "
                "with spaces, dots or hyphens between them."
            )
        if len(self._series) == MAX_NAMES:
            raise UserError(f"record('{name}', …): a learner has at most {MAX_NAMES} curves.")
