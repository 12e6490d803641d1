"""Finds the store that commands in this directory use."""

import os
from pathlib import Path

from brstudy.tracking.base import Store
from brstudy.tracking.embedded import DATABASE, EmbeddedStore


def store_folder(directory: Path) -> Path:
    return directory / "mlruns"


def team_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def has_store(directory: Path) -> bool:
    return bool(team_uri()) or (store_folder(directory) / DATABASE).exists()


def open_store(directory: Path) -> Store:
    """Creates the embedded store if there is none: readers ask `has_store` first."""
    if uri := team_uri():
        from brstudy.tracking.remote import RemoteStore

        return RemoteStore(uri)
    return EmbeddedStore(store_folder(directory))
