"""Deletes a study: its runs, its searches, and the files that were made of them."""

from contextlib import suppress
from pathlib import Path

from brstudy.reports.output.folder import remove_outputs
from brstudy.study.manifest import read_manifest
from brstudy.support.cells import is_cell, pickle_of
from brstudy.support.paths import report_folder
from brstudy.tracking.base import Experiment
from brstudy.tracking.optuna_store import OptunaStore
from brstudy.tracking.sqlite_files import study_lock
from brstudy.tracking.stores import cells_folder, find_study, store_folder


def delete_study(name: str, directory: Path) -> list[str]:
    """Delete the study, and return the names of the files that remain in its report's folder."""
    root = store_folder(directory)
    store, experiment = find_study(name, directory)
    with study_lock(root, name):
        unused = _cell_files(experiment, directory)
        store.delete(experiment)
        OptunaStore(root).delete(name)
        if unused:
            for other in store.own_studies():
                unused -= _cell_files(other, directory)
        for file in unused:
            file.unlink(missing_ok=True)
            with suppress(OSError):  # the folder holds other files
                file.parent.rmdir()
        return remove_outputs(report_folder(directory, name))


def _cell_files(experiment: Experiment, directory: Path) -> set[Path]:
    """Return our copies of the classes and frames that `run_study` was given."""
    manifest = read_manifest(experiment)
    folder = cells_folder(directory)
    if manifest is None or manifest.recipe is None:
        return set()
    modules = [folder / Path(path).name for path in manifest.recipe.sources]
    modules = [path for path in modules if is_cell(path.stem)]
    data = [(directory / path).resolve() for path in manifest.recipe.data]
    frames = [path for path in data if path.is_relative_to(folder.resolve())]
    return {*modules, *map(pickle_of, modules), *frames}
