"""Reads and writes nested mappings by dotted keys, such as `model.lr`."""

from collections.abc import Mapping
from typing import Any


def lookup(config: Any, key: str) -> Any:
    """Return the value under a dotted key, or None."""
    for name in key.split("."):
        config = config.get(name) if isinstance(config, dict) else None
    return config


def assign(config: dict[str, Any], key: str, value: Any) -> None:
    *parents, leaf = key.split(".")
    for parent in parents:
        if not isinstance(config.get(parent), dict):
            config[parent] = {}
        config = config[parent]
    config[leaf] = value


def remove(config: dict[str, Any], key: str) -> bool:
    """Remove a dotted key, and tell whether it was there."""
    parents, _, leaf = key.rpartition(".")
    holder = lookup(config, parents) if parents else config
    if not isinstance(holder, dict) or leaf not in holder:
        return False
    del holder[leaf]
    return True


def nested(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Nest the dotted keys, so that {"a.b": 1} becomes {"a": {"b": 1}}."""
    result: dict[str, Any] = {}
    for key, value in mapping.items():
        assign(result, str(key), value)
    return result


def dotted(mapping: Mapping[str, Any], leaf_key: str = "") -> dict[str, Any]:
    """Flatten a mapping into dotted keys. An inner mapping that has `leaf_key` is kept whole."""
    result: dict[str, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, Mapping) and value and leaf_key not in value:
            result |= {f"{key}.{rest}": item for rest, item in dotted(value, leaf_key).items()}
        else:
            result[str(key)] = value
    return result


def prefixed(prefix: str, values: Mapping[str, Any], mark: str = ".") -> dict[str, Any]:
    return {f"{prefix}{mark}{key}": value for key, value in values.items()}


def under(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values whose dotted keys start with the prefix, by the rest of their keys."""
    start = f"{prefix}."
    return {key.removeprefix(start): each for key, each in values.items() if key.startswith(start)}
