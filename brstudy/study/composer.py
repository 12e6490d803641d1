"""Composes config files with Hydra."""

import re
from pathlib import Path
from typing import Any

from hydra import compose, initialize
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from brstudy.errors import UserError, unknown
from brstudy.paths import bundled
from brstudy.study.catalog import GROUPS, config_files
from brstudy.study.overrides import nested

INLINE = "inline"  # holds a study file's own `model:` and `dataset:` values
_FROM_PATH = "from_path"


class Composer:
    """Files are read only when they are needed, so a broken one blocks no other."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.files = {group: config_files(group, directory) for group in (*GROUPS, "study")}

    def root(self, choices: dict[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
        """The top-level config, and the option that was chosen in each group."""
        choices = dict(choices)
        if choices.get("study", "").endswith((".yaml", ".yml")):
            self.files["study"][_FROM_PATH] = self.directory / choices["study"]
            choices["study"] = _FROM_PATH
        nodes = {("", "config"): _read(bundled("conf") / "config.yaml")}
        self._gather_defaults(nodes, "", "config")
        for group, name in choices.items():
            self._gather(nodes, group, name)
        overrides = [
            f"{'+' * (group == 'study')}{group}='{name}'" for group, name in choices.items()
        ]
        config = _compose(nodes, "config", overrides)
        chosen = config.pop("hydra")["runtime"]["choices"]
        return config, {group: chosen[group] for group in GROUPS}

    def option(self, group: str, name: str) -> dict[str, Any]:
        nodes: dict[tuple[str, str], Any] = {}
        self._gather(nodes, group, name)
        if "defaults" not in nodes[group, name]:
            return nodes[group, name]
        return _compose(nodes, f"{group}/{name}", [])[group]

    def is_bundled(self, study: str) -> bool:
        return self.files["study"].get(study) == bundled("studies") / f"{study}.yaml"

    def _gather(self, nodes: dict[tuple[str, str], Any], group: str, name: str) -> None:
        """Read a file, and those that its defaults list names."""
        if (group, name) in nodes:
            return
        if group not in self.files:
            raise unknown("config group", group, GROUPS)
        if name not in self.files[group]:
            raise unknown(group, name, self.files[group])
        path = self.files[group][name]
        nodes[group, name] = _as_study(_read(path), path) if group == "study" else _read(path)
        self._gather_defaults(nodes, group, name)

    def _gather_defaults(self, nodes: dict[tuple[str, str], Any], group: str, name: str) -> None:
        for entry in nodes[group, name].get("defaults", []):
            if isinstance(entry, dict):
                for key, option in entry.items():
                    self._gather(nodes, key.split()[-1].lstrip("/"), str(option))
            elif entry != "_self_":
                other_group, _, option = str(entry).lstrip("/").rpartition("/")
                self._gather(nodes, other_group or group, option)


def resolved(config: dict[str, Any]) -> dict[str, Any]:
    """With `${...}` references filled in."""
    if "${" not in repr(config):
        return config
    try:
        return OmegaConf.to_container(OmegaConf.create(config), resolve=True)  # type: ignore[return-value]
    except OmegaConfBaseException as error:
        raise UserError(f"Cannot resolve a ${{...}} reference: {_brief(error)}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            config = OmegaConf.load(file)
    except (OSError, UnicodeError, YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"Cannot read {path}: {_brief(error)}") from None
    if not isinstance(config, DictConfig):
        raise UserError(f"{path} must hold `key: value` lines, not a list.")
    return OmegaConf.to_container(config)  # type: ignore[return-value]


def _as_study(content: dict[str, Any], path: Path) -> dict[str, Any]:
    config = {"name": path.stem, **nested(content)}
    defaults = config.pop("defaults", [])
    plain = [entry for entry in defaults if "override" not in str(entry)]
    overriding = [entry for entry in defaults if entry not in plain]
    for group in GROUPS:
        if isinstance(config.get(group), str):
            overriding.append({f"override /{group}": config.pop(group)})
        elif group in ("dataset", "model") and group in config:
            config.setdefault(INLINE, {})[group] = config.pop(group)
    if isinstance(config.get("study"), dict):
        study = config["study"] = nested(config["study"])
        for key in ("grid", "space"):
            if isinstance(study.get(key), dict):
                study[key] = nested(study[key])
    return {"defaults": [*plain, *["_self_"] * ("_self_" not in plain), *overriding], **config}


def _compose(nodes: dict[tuple[str, str], Any], name: str, overrides: list[str]) -> dict[str, Any]:
    # Hydra's state is global, and a program that calls us may be using it too.
    store, hydra = ConfigStore.instance(), GlobalHydra.instance()
    outer_hydra, hydra.hydra = hydra.hydra, None
    outer_repo, store.repo = (
        store.repo,
        {key: store.repo[key] for key in store.repo if _is_hydras(key)},
    )
    try:
        for (group, option), node in nodes.items():
            package = "_global_" if group == "study" else None
            store.store(f"{option}.yaml", node, group or None, package)
        with initialize(version_base="1.3", config_path=None):
            config = compose(name, overrides, return_hydra_config=True)
        return OmegaConf.to_container(config)  # type: ignore[return-value]
    except (HydraException, OmegaConfBaseException, ValueError, RecursionError) as error:
        raise UserError(f"Cannot compose the config: {_brief(error.__cause__ or error)}") from None
    finally:
        store.repo, hydra.hydra = outer_repo, outer_hydra


def _is_hydras(key: str) -> bool:
    return key == "hydra" or key.startswith("_")


def _brief(error: BaseException) -> str:
    return re.sub(r"\s+", " ", str(error).split("full_key")[0]).strip()
