"""The metrics that a study can aim at."""

from collections.abc import Sequence

SHARES = ("accuracy", "kappa", "kappa_temporal", "balanced_accuracy", "macro_f1")
_COSTS = (
    "cpu_seconds",
    "detection_delay",
    "missed_drifts",
    "false_alarms",
    "dip",
    "recovery_samples",
)
DIRECTIONS = dict.fromkeys((*SHARES, "samples_per_second"), "maximize")
DIRECTIONS |= dict.fromkeys(_COSTS, "minimize")


def merit(values: Sequence[float] | None, objectives: Sequence[str]) -> list[float]:
    """Higher is better. Compared as lists, the first objective decides and the rest break ties."""
    pairs = zip(values or [], objectives, strict=True)
    return [value if DIRECTIONS[name] == "maximize" else -value for value, name in pairs]
