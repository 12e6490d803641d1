"""Copies a learner's state to and from plain arrays and JSON values.

Restoring fills a freshly built learner, so a file never says which objects to create.
"""

import copy
from typing import Any

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array, Schema

_PLAIN = (bool, int, float, str, type(None))


def extract(value: Any, arrays: dict[str, Array], path: str = "learner") -> Any:
    """A JSON tree for `value`; its arrays go into `arrays`, keyed by their path."""
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return None
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, _PLAIN):
        return value
    parts = {name: extract(part, arrays, f"{path}.{name}") for name, part in _parts(value).items()}
    return list(parts.values()) if type(value) in (list, tuple) else parts


def restore(fresh: Any, tree: Any, arrays: Any, resizable: bool, path: str = "learner") -> Any:
    """`fresh` with the state that `extract` took from an object built the same way."""
    if isinstance(fresh, np.ndarray):
        stored = arrays[path]
        if stored.dtype != fresh.dtype or (stored.shape != fresh.shape and not resizable):
            raise ValueError(f"{path} has the wrong shape or type")
        if stored.shape != fresh.shape:
            return stored
        fresh[...] = stored  # in place, to keep the alignment
        return fresh
    if isinstance(fresh, (*_PLAIN, np.generic)):
        return tree
    if isinstance(fresh, list):  # its length may have changed
        template = fresh[0] if fresh else None
        fresh = fresh[: len(tree)] + [copy.deepcopy(template) for _ in tree[len(fresh) :]]
    parts = {
        name: restore(part, tree[name], arrays, resizable, f"{path}.{name}")
        for name, part in _parts(fresh).items()
    }
    if type(fresh) in (list, tuple):
        return type(fresh)(parts.values())
    if isinstance(fresh, tuple):
        return type(fresh)(*parts.values())
    vars(fresh).update(parts)
    return fresh


def _parts(value: Any) -> dict[Any, Any]:
    if type(value) in (list, tuple):
        return dict(enumerate(value))
    if not type(value).__module__.startswith("brstudy."):
        kind = f"{type(value).__module__}.{type(value).__name__}"
        raise UserError(f"it holds a {kind}, which cannot be saved without code")
    parts = value._asdict() if hasattr(value, "_asdict") else vars(value)
    return {
        name: part
        for name, part in parts.items()
        if name != "events" and not isinstance(part, Schema)
    }
