"""Fills in `${...}` references, with OmegaConf."""

import re
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from brstudy.config.overrides import unsupported
from brstudy.errors import UserError
from brstudy.support.settings import Settings


class References:
    """A resolver of references. A study has one, so `${now:...}` is the same in all its runs."""

    def __init__(self) -> None:
        self._cache: Any = OmegaConf.get_cache(OmegaConf.create())

    def resolve(self, config: Settings, key: str = "") -> Any:
        """Return all of `config`, or what is under `key`, with the references filled in."""
        if "${hydra:" in repr(config):
            raise unsupported("The ${hydra:...} resolver")
        try:
            node = OmegaConf.create(config)
            OmegaConf.set_cache(node, self._cache)
            value = OmegaConf.select(node, key, throw_on_missing=True)
            if OmegaConf.is_config(value):
                value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise UserError(f"Cannot resolve {error.full_key or key}: {brief(error)}") from None
        self._cache = OmegaConf.get_cache(node)
        return value


def has_references(config: Any) -> bool:
    """Tell whether a config holds a reference, or OmegaConf's `???` for a required value."""
    text = repr(config)
    return "${" in text or "'???'" in text


def literal(value: Any) -> Any:
    """Escape a value, so that OmegaConf takes none of its text for a reference."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return value.replace("${", "\\${") if isinstance(value, str) else value


def brief(error: BaseException) -> str:
    """Return the message of an error from Hydra or OmegaConf on one line."""
    return re.sub(r"\s+", " ", str(error).split("full_key")[0]).strip()
