"""The names of phases and settings: finding a dotted key, and writing it for readers."""

from collections.abc import Mapping
from typing import Any

# What a trial is for.
GRID, TUNING, TUNED, DEFAULT, MODEL = "grid", "tuning", "tuned", "default", "model"

_SYMBOLS = {"model.delta": "δ", "model.block_size": "M", "model.n_blocks": "m"}


def key_label(key: str) -> str:
    return _SYMBOLS.get(key, key.partition(".")[2] or key)


def value_label(value: Any, digits: int = 4) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.{digits}g}"
    return str(value)


def settings_label(params: Mapping[str, Any], digits: int = 4) -> str:
    return " ".join(
        f"{key_label(key)}={value_label(value, digits)}" for key, value in params.items()
    )


def lookup(config: Any, key: str) -> Any:
    """The value under a dotted key, or None."""
    for name in key.split("."):
        config = config.get(name) if isinstance(config, dict) else None
    return config
