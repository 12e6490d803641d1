"""Writes a study's folder under `reports/`."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from brstudy.errors import UserError
from brstudy.reports.findings.search import best_yaml
from brstudy.reports.output.folder import EXPORT_STAMP, RUNS, remember_outputs, set_outputs_aside
from brstudy.reports.output.notebooks import render_notebook
from brstudy.reports.output.summary import headline, summary, total_failure
from brstudy.reports.results import Status, StudyResults
from brstudy.reports.tables import write_csv
from brstudy.study.manifest import Phase

_MODEL_FILES = ("MLmodel", "conda.yaml", "python_env.yaml", "requirements.txt", "data/model.npz")


def publish_study(study: StudyResults, kernel: Any) -> Path:
    """Print the summary and write the folder, with a page if there is a `kernel` to make it.

    Returns the file to open first.
    """
    runs, written = _write_runs(study), []
    if study.is_search:
        written += [study.folder / "trials.csv", study.folder / "best.yaml"]
        write_csv(study.trials_table(), written[0])
        written[1].write_text(best_yaml(study), encoding="utf-8")
    remember_outputs(study.folder, written)
    if failure := total_failure(study):
        raise UserError(failure)

    with ThreadPoolExecutor(1) as pool:
        page = pool.submit(render_notebook, study, kernel) if kernel else None
        _export_models(study)
        table, findings = headline(study)
        print(summary(study, table, findings), flush=True)
    remember_outputs(study.folder, table.save(study.folder))
    return page.result() if page else runs


def _write_runs(study: StudyResults) -> Path:
    """A folder never mixes the outputs of two sets of runs."""
    runs, unfinished = study.folder / RUNS, study.folder / f"{RUNS}.part"
    study.folder.mkdir(parents=True, exist_ok=True)
    write_csv(study.runs_table(), unfinished)
    if runs.exists() and runs.read_bytes() != unfinished.read_bytes():
        set_outputs_aside(study.folder)
    return unfinished.replace(runs)


def _export_models(study: StudyResults) -> None:
    runs = study.runs[
        (study.runs["phase"] == Phase.MODEL) & (study.runs["status"] == Status.FINISHED)
    ]
    for run in runs.itertuples():
        folder = study.model_folder(run.dataset)
        files = {name: study.experiment.read(f"model/{name}", run.run_id) for name in _MODEL_FILES}
        _set_aside_if_changed(folder)
        (folder / "data").mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content or b"")
        (folder / EXPORT_STAMP).write_text(_stamp(folder))


def _set_aside_if_changed(folder: Path) -> None:
    """A model that went on learning in this folder exists nowhere else."""
    stamp, model = folder / EXPORT_STAMP, folder / _MODEL_FILES[-1]
    if stamp.exists() and model.exists() and stamp.read_text() != _stamp(folder):
        kept = folder.with_name(f"{folder.name}-continued-{_stamp(folder)[:8]}")
        if not kept.exists():
            folder.rename(kept)
            print(f"The model in {folder.name}/ had learnt more, so it was moved to {kept.name}/.")


def _stamp(folder: Path) -> str:
    return hashlib.sha256((folder / _MODEL_FILES[-1]).read_bytes()).hexdigest()
