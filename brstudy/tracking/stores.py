"""Finds the store that commands in this directory use."""

import os
from pathlib import Path
from urllib.parse import unquote

from brstudy.errors import UserError, unknown
from brstudy.tracking.base import Experiment, Store
from brstudy.tracking.embedded import DATABASE, EmbeddedStore

_USUAL = "mlruns"
_BESIDE_FILE_STORE = "mlruns-brstudy"
_SQLITE = "sqlite:///"


def store_folder(directory: Path) -> Path:
    """Return the folder of the embedded store.

    MLflow's file store takes every folder in its `mlruns/` for an experiment. Where there is one,
    our store therefore uses another folder.
    """
    if named := _named_embedded_store(directory):
        return named
    usual = directory / _USUAL
    beside = directory / _BESIDE_FILE_STORE
    is_file_store = (usual / ".trash").is_dir() or any(usual.glob("*/meta.yaml"))
    if beside.is_dir() or (is_file_store and not (usual / DATABASE).exists()):
        return beside
    return usual


def cells_folder(directory: Path) -> Path:
    """Return the folder for the classes and frames given to `run_study`. It is always local."""
    return store_folder(directory) / "cells"


def team_uri(directory: Path) -> str | None:
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    return None if not uri or _named_embedded_store(directory) else uri


def has_store(directory: Path) -> bool:
    return bool(team_uri(directory)) or (store_folder(directory) / DATABASE).exists()


def open_store(directory: Path) -> Store:
    """Open the team's store or the embedded one.

    This creates the embedded store if there is none, so a reader asks `has_store` first.
    """
    if uri := team_uri(directory):
        from brstudy.tracking.remote import RemoteStore

        return RemoteStore(uri)
    return EmbeddedStore(store_folder(directory))


def find_study(name: str, directory: Path) -> tuple[Store, Experiment]:
    if not has_store(directory):
        raise UserError(f"There is no store in {store_folder(directory)} yet. Run a study first.")
    store = open_store(directory)
    experiment = store.find(name)
    if experiment is None:
        raise unknown("stored study", name, store.names())
    return store, experiment


def _named_embedded_store(directory: Path) -> Path | None:
    """Return the folder of the embedded store that `MLFLOW_TRACKING_URI` names, if it names one."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    path = directory / unquote(uri.removeprefix(_SQLITE))
    is_ours = path.name == DATABASE and path.parent.name in (_USUAL, _BESIDE_FILE_STORE)
    return Path(os.path.normpath(path.parent)) if uri.startswith(_SQLITE) and is_ours else None
