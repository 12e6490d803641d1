"""Writes a study's folder under `reports/`."""

import hashlib
import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from brstudy.errors import UserError
from brstudy.reports.earlier import keep_manifest
from brstudy.reports.findings.search import best_yaml
from brstudy.reports.output.folder import (
    BEST,
    CODE,
    EXPORT_STAMP,
    RUNS,
    TRIALS,
    remember_outputs,
    set_outputs_aside,
)
from brstudy.reports.output.notebooks import ReportKernel, render_notebook
from brstudy.reports.output.packing import stored_sources, write_zip
from brstudy.reports.output.summary import answers_of, main_tables, summary, total_failure
from brstudy.reports.results import StudyResults, finished
from brstudy.reports.tables import write_csv
from brstudy.saved_models.model_file import MODEL_FILE
from brstudy.study.manifest import Phase
from brstudy.support.files import replacing, write_whole
from brstudy.tracking.base import MODEL


def publish_study(study: StudyResults, kernel: ReportKernel | None) -> Path:
    """Print the summary and write the folder, with a page if there is a `kernel` to make it.

    Return the file to open first.
    """
    models = _saved_models(study)
    runs = _write_runs(study, models)
    for folder, run_id in models.items():
        _export_model(folder, study.experiment.read(f"{MODEL}/{MODEL_FILE}", run_id))
    written = [keep_manifest(study)]
    if study.is_search or study.is_design:
        write_csv(study.trials_table(), study.folder / TRIALS)
        written.append(study.folder / TRIALS)
    if study.is_search:
        (study.folder / BEST).write_text(best_yaml(study), encoding="utf-8")
        written.append(study.folder / BEST)
    if sources := stored_sources(study):
        write_zip(study.folder / CODE, sources)
        written.append(study.folder / CODE)
    remember_outputs(study.folder, written)
    if failure := total_failure(study):
        raise UserError(failure)

    if kernel:
        study.shared_folder = kernel.shared_folder
    with ThreadPoolExecutor(1) as pool:
        page = pool.submit(render_notebook, study, kernel) if kernel else None
        tables = main_tables(study)
        print(summary(study, tables, answers_of(study)), flush=True)
    for table in tables:
        remember_outputs(study.folder, table.save(study.folder))
    return page.result() if page else runs


def _write_runs(study: StudyResults, models: Collection[Path]) -> Path:
    """Write `runs.csv`. If the runs have changed, set the earlier outputs aside first.

    A folder thus never mixes the outputs of two sets of runs.
    """
    runs = study.folder / RUNS
    with replacing(runs) as unfinished:
        write_csv(study.runs_table(), unfinished)
        if runs.exists() and runs.read_bytes() != unfinished.read_bytes():
            set_outputs_aside(study.folder, models)
    return runs


def _saved_models(study: StudyResults) -> dict[Path, str]:
    """Return the id of each run that holds a saved model, by the folder for that model."""
    runs = finished(study.runs[study.runs["phase"] == Phase.MODEL])
    return {study.model_folder(run.dataset): run.run_id for run in runs.itertuples()}


def _export_model(folder: Path, packed: bytes | None) -> None:
    from brstudy.saved_models.model_folder import write_model

    if packed is None:
        raise UserError(f"The store has lost the files of the model for {folder}.")
    _keep_if_changed(folder, packed)
    write_model(folder, packed)
    write_whole(folder / EXPORT_STAMP, _stamp(packed).encode())


def _keep_if_changed(folder: Path, packed: bytes) -> None:
    """Copy the folder aside if the user saved a model into it, which exists nowhere else."""
    stamp = folder / EXPORT_STAMP
    model = folder / MODEL_FILE
    if not model.exists():
        return
    found = _stamp(model.read_bytes())
    if found != _stamp(packed) and not (stamp.exists() and stamp.read_text() == found):
        kept = folder.with_name(f"{folder.name}-continued-{found[:8]}")
        shutil.copytree(folder, kept, dirs_exist_ok=True)
        print(f"The model in {folder.name}/ had learnt more, so it is kept as {kept.name}/.")


def _stamp(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()
