"""Turns the values of a Python program into those that a config can hold."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def plain(value: Any, otherwise: Callable[[Any], Any] = lambda value: value) -> Any:
    """Convert NumPy's and pandas' values, tuples, ranges and paths to plain Python values.

    Any other object is passed to `otherwise`.
    """
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if is_container(value):
        return map_items(lambda item: plain(item, otherwise), value)
    if hasattr(value, "tolist") and not isinstance(value, type):
        return plain(value.tolist(), otherwise)
    return otherwise(value)


def is_container(value: Any) -> bool:
    """Tell whether a config holds the value as a dict or a list. A named tuple is an object."""
    if isinstance(value, Mapping):
        return True
    return isinstance(value, list | tuple | range) and not hasattr(value, "_fields")


def map_items(convert: Callable[[Any], Any], container: Any) -> dict[str, Any] | list[Any]:
    """Convert each item of a container, giving a dict with text keys or a list."""
    if isinstance(container, Mapping):
        return {str(key): convert(item) for key, item in container.items()}
    return [convert(item) for item in container]
