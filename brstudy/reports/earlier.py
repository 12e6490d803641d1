"""The results that a study had before its runs changed, as their notebook needs them.

The store keeps their runs, but only the study's latest manifest. So a copy of the manifest lies
among the outputs, and moves with them.
"""

import json
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter

from brstudy.errors import UserError
from brstudy.reports.output.folder import EARLIER, MANIFEST_COPY, RUNS
from brstudy.reports.results import StudyResults
from brstudy.study.manifest import Manifest
from brstudy.support.files import write_whole
from brstudy.tracking.base import MANIFEST, as_json
from brstudy.upgrades.store import upgraded_document


class EarlierResults(StudyResults):
    """They write to their own folder, and never to the study's current one."""

    def __init__(self, current: StudyResults, manifest: Manifest, folder: Path) -> None:
        super().__init__(current.experiment, current.directory, manifest)
        self._folder = folder

    @property
    def folder(self) -> Path:
        return self._folder


def keep_manifest(study: StudyResults) -> Path:
    path = study.folder / MANIFEST_COPY
    write_whole(path, as_json(asdict(study.manifest)))
    return path


def number_of_working_folder(current: StudyResults) -> int | None:
    """Return N if this process works in the study's `earlier/N`, as a notebook there does."""
    here = Path.cwd().resolve()
    is_earlier = here.parent == (current.folder / EARLIER).resolve() and here.name.isdecimal()
    return int(here.name) if is_earlier else None


def earlier_results(current: StudyResults, number: int) -> EarlierResults:
    folder = current.folder / EARLIER / str(number)
    if not (folder / RUNS).exists():
        raise UserError(f"The study '{current.name}' has no results in {EARLIER}/{number}.")
    advice = "Their page, tables and model are whole, but cannot be made anew."
    if not (folder / MANIFEST_COPY).exists():
        raise UserError(f"The results in {folder} were kept without their definition. {advice}")
    stored = json.loads((folder / MANIFEST_COPY).read_bytes())
    document = upgraded_document(MANIFEST, stored, lambda _: None)
    manifest = replace(TypeAdapter(Manifest).validate_python(document), name=current.name)
    results = EarlierResults(current, manifest, folder)
    kept = pd.read_csv(folder / RUNS, usecols=["run_id"], dtype=str)["run_id"]
    if set(results.runs["run_id"].dropna()) != set(kept.dropna()):
        raise UserError(f"The store's runs are no longer those of {folder}. {advice}")
    return results
