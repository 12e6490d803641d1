"""Writes settings as short labels for readers."""

from collections.abc import Mapping
from typing import Any

_SYMBOLS = {"model.delta": "δ", "model.block_size": "M", "model.n_blocks": "m"}


def key_label(key: str) -> str:
    return _SYMBOLS.get(key, key.partition(".")[2] or key)


def value_label(value: Any, digits: int = 4) -> str:
    if isinstance(value, float):
        if value.is_integer():
            return str(int(value))
        text = f"{value:.{digits}g}"
        return value_label(value, digits + 1) if text == "1" else text  # never round to 1
    if isinstance(value, Mapping) and "_target_" in value:
        own = {key: item for key, item in value.items() if key not in ("_target_", "_partial_")}
        settings = ", ".join(f"{key}={value_label(item, digits)}" for key, item in own.items())
        return str(value["_target_"]).rpartition(".")[2] + (f"({settings})" if own else "")
    return str(value)


def settings_label(params: Mapping[str, Any], digits: int = 4) -> str:
    return " ".join(
        f"{key_label(key)}={value_label(value, digits)}" for key, value in params.items()
    )
