"""Turns the values of a Python program into those that a config can hold."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def plain(value: Any, otherwise: Callable[[Any], Any] = lambda value: value) -> Any:
    """NumPy's and pandas' values, tuples, ranges and paths. `otherwise` gets any other object."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item, otherwise) for key, item in value.items()}
    if isinstance(value, list | tuple | range) and not hasattr(value, "_fields"):
        return [plain(item, otherwise) for item in value]
    if hasattr(value, "tolist") and not isinstance(value, type):
        return plain(value.tolist(), otherwise)
    return otherwise(value)
