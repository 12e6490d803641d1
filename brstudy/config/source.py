"""Shows Hydra the bundled and the user's config files as one tree.

Hydra asks only for the files that it needs, so a broken one blocks no other.
"""

from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from brstudy.config.catalog import GROUPS, MEMBERS, config_files, group_folders
from brstudy.config.overrides import unsupported
from brstudy.config.references import brief
from brstudy.errors import UserError
from brstudy.support.dotted import nested
from brstudy.support.paths import bundled

ROOT = "bundled_root"  # the bundled conf/config.yaml
USERS_ROOT = "config"  # the user's conf/config.yaml, which is laid over the bundled one
INLINE = "inline"  # holds the `model:` and `dataset:` values that a layer gives
# Hydra builds the source itself, so the loader can give it this list only through the context.
files_read: ContextVar[list[Path]] = ContextVar("files_read")


class ProjectSource(ConfigSource):
    """Hydra's source of brstudy's config files. Its `path` is the working directory."""

    @staticmethod
    def scheme() -> str:
        return "brstudy"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return any(folder.is_dir() for folder in group_folders(config_path, Path(self.path)))

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._file(config_path)
        assert path is not None
        group = config_path.rpartition("/")[0]
        content, package = read_file(path)
        files_read.get([]).append(path)
        if config_path == ROOT:
            content["defaults"].append(USERS_ROOT)
        elif config_path == USERS_ROOT and path == bundled("conf") / "config.yaml":
            content = {}  # the user has none
        elif group.partition("/")[0] in GROUPS:
            if package not in (None, "_group_", group.replace("/", ".")):
                raise unsupported(f"`# @package {package}` in {path}")
            package = None
        elif group == "study" or config_path == USERS_ROOT or package == "_global_":
            if group == "study":
                content = {"name": path.stem, **content}
            content = self._as_layer(content, path)
            package = "_global_"
        elif package is not None:
            raise unsupported(f"`# @package {package}` in {path}")
        header = {"package": package}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(content), header)

    def _file(self, config_path: str) -> Path | None:
        if config_path == ROOT:
            return bundled("conf") / "config.yaml"
        group, _, name = config_path.rpartition("/")
        if group == "study" and Path(unquote(name)).is_absolute():
            return Path(unquote(name))
        files = config_files(group, Path(self.path))
        return files.get(name) or files.get(name.removesuffix(".yaml"))

    def _as_layer(self, content: dict[str, Any], path: Path) -> dict[str, Any]:
        """Rewrite for Hydra a file that changes the whole config.

        The keys of such a file may be dotted, and may choose the options of groups.
        """
        config = nested(content)
        if "hydra" in config:
            raise unsupported(f"The `hydra` section of {path}")
        others, choices = self._split_defaults(config.pop("defaults", None) or [], path)
        for group in GROUPS:
            if isinstance(config.get(group), str):
                choices[group] = config.pop(group)
            elif group in MEMBERS and group in config:
                config.setdefault(INLINE, {})[group] = config.pop(group)
        if isinstance(config.get("study"), dict):
            study = nested(config["study"])
            config["study"] = study
            for key in ("grid", "space"):
                if isinstance(study.get(key), dict):
                    study[key] = nested(study[key])
        if "_self_" not in others:
            others.append("_self_")
        overriding = [{f"override /{group}": option} for group, option in choices.items()]
        return {"defaults": others + overriding, **config}

    def _split_defaults(self, defaults: Any, path: Path) -> tuple[list[Any], dict[str, Any]]:
        """Return the entries to leave to Hydra, and the options chosen in brstudy's groups."""
        if not isinstance(defaults, list):
            raise UserError(f"`defaults` in {path} must be a list.")
        others = []
        choices = {}
        for entry in defaults:
            key, option = next(iter(entry.items())) if isinstance(entry, dict) else (entry, None)
            *keywords, group = str(key).split()
            group = group.lstrip("/")
            if "@" in group or group.startswith(("dataset/", "model/", "hydra/")):
                raise unsupported(f"The defaults entry `{key}` in {path}")
            if group not in GROUPS:
                others.append(entry)
            elif "optional" not in keywords or self.is_config(f"{group}/{option}"):
                choices[group] = option
        return others, choices

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return [*config_files(config_path, Path(self.path))]


def study_option(choice: str, directory: Path) -> str:
    """Return the name under which the source knows `+study=choice`, which may be a file's path."""
    if choice.endswith((".yaml", ".yml")):
        return quote(str((directory / choice).absolute()), safe="")
    return choice


def read_file(path: Path) -> tuple[dict[str, Any], str | None]:
    """Return a file's content, and the package that its header names."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            package = ConfigSource._get_header_dict(file.read())["package"]
            file.seek(0)
            config = OmegaConf.load(file)
    except (OSError, ValueError, YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"Cannot read {path}: {brief(error)}") from None
    if not isinstance(config, DictConfig):
        raise UserError(f"{path} must hold `key: value` lines, not a list.")
    return OmegaConf.to_container(config), package  # type: ignore[return-value]
