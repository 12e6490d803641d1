"""Stores the user's own code and configs with a study, as they were when it ran."""

import hashlib
import os
from pathlib import Path

from brstudy.config.definition import Definition
from brstudy.errors import without_passwords
from brstudy.evaluation.trainer import RunConfig
from brstudy.execution.identity import CodeIdentity, user_sources
from brstudy.streams.base import files_of
from brstudy.study.manifest import Recipe
from brstudy.support.building import targets_in
from brstudy.tracking.base import Experiment


def store_recipe(
    experiment: Experiment, definition: Definition, directory: Path, identity: CodeIdentity
) -> Recipe:
    """Store the user's sources and configs, and return the recipe that names them.

    A notebook's pickles may hold data, so they stay on this machine.
    """
    sources: dict[str, bytes] = {}
    versions: dict[str, str] = {}
    configs = _configs(definition)
    by_targets = {tuple(targets_in(config)): config for config in configs}
    for config in by_targets.values():
        sources |= user_sources(config)
        versions |= identity.versions(config, identity.of(config))

    def store(path: str, content: bytes) -> str:
        name = f"sources/{hashlib.sha256(content).hexdigest()[:16]}/{Path(path).name}"
        experiment.write(name, content)
        return name

    texts = {_relative(path, directory): path.read_text("utf-8-sig") for path in definition.files}
    datasets = [config["dataset"] for config in configs]
    return Recipe(
        arguments=definition.arguments,
        sources={path: store(path, text) for path, text in sources.items() if path.endswith(".py")},
        configs={
            path: store(path, without_passwords(text).encode()) for path, text in texts.items()
        },
        data=sorted({path for dataset in datasets for path in files_of(dataset)}),
        versions=versions,
    )


def _configs(definition: Definition) -> list[RunConfig]:
    """Return configs that together hold every class and file that the study uses."""
    return [point.config for sweep in definition.sweeps for point in sweep.distinct_points()]


def _relative(path: Path, directory: Path) -> str:
    path = Path(os.path.normpath(path))
    return (path.relative_to(directory) if path.is_relative_to(directory) else path).as_posix()
