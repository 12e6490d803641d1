"""Lets Hydra follow the defaults lists. Its global instance is left to a calling program."""

from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from hydra.version import setbase
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from brstudy.config.catalog import GROUPS, config_files
from brstudy.config.overrides import unsupported
from brstudy.config.references import brief
from brstudy.config.source import ROOT, ProjectSource, files_read, read_file, study_option
from brstudy.errors import UserError, unknown
from brstudy.support.paths import bundled
from brstudy.support.settings import Settings


class Loader:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._files: list[Path] = []
        files_read.set(self._files)
        setbase("1.3")
        setup_globals()  # registers the resolvers, such as ${now:...}
        Plugins.instance()  # registers Hydra's own sources
        SourcesRegistry.instance().register(ProjectSource)
        search_path = ConfigSearchPathImpl()
        search_path.append("hydra", "pkg://hydra.conf")
        search_path.append("main", f"{ProjectSource.scheme()}://{directory}")
        search_path.append("schema", "structured://")
        self._hydra = ConfigLoaderImpl(search_path)

    @property
    def users_files(self) -> list[Path]:
        """The files read so far that are not bundled."""
        folders = bundled("conf"), bundled("studies")
        return sorted({path for path in self._files if not any(map(path.is_relative_to, folders))})

    def root(self, choices: dict[str, str]) -> tuple[Settings, dict[str, str]]:
        """Return the top-level config, and the option that was chosen in each group."""
        overrides = []
        for group, name in choices.items():
            if group == "study":
                overrides.append(f"+study={_quoted(study_option(name, self.directory))}")
            else:
                overrides.append(f"{group}={_quoted(name)}")
        config = self._compose(ROOT, overrides)
        chosen = config.pop("hydra")["runtime"]["choices"]
        for group in GROUPS:
            if not isinstance(chosen[group], str):
                raise unsupported(f"Choosing no {group}, or several, in a defaults list")
        return config, {group: chosen[group] for group in GROUPS}

    def option(self, group: str, name: str) -> Settings:
        files = config_files(group, self.directory)
        if name not in files:
            raise unknown(group, name, files)
        content, package = read_file(files[name])
        self._files.append(files[name])
        if "defaults" not in content and package is None:
            return content  # composing takes a tenth of a second, and studies list many files
        config = self._compose(f"{group}/{name}", [])
        if config.keys() - {group, "hydra"}:
            raise unsupported(f"Setting keys outside `{group}`, as {files[name]} does,")
        return config[group]

    def _compose(self, name: str, overrides: list[str]) -> dict[str, Any]:
        try:
            config = self._hydra.load_configuration(name, overrides, RunMode.RUN)
        except UserError:
            raise
        except MissingConfigException as error:
            group, _, option = str(error.missing_cfg_file).rpartition("/")
            raise unknown(group or "config", option, config_files(group, self.directory)) from None
        except (HydraException, OmegaConfBaseException, ValueError, RecursionError) as error:
            reason = brief(error.__cause__ or error)
            raise UserError(f"Cannot compose the config: {reason}") from None
        return OmegaConf.to_container(config)  # type: ignore[return-value]


def _quoted(name: str) -> str:
    return "'" + name.replace("'", "\\'") + "'"
