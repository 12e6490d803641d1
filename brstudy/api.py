"""Runs studies and loads their results, from the command line or from Python."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brstudy.reports.output.notebooks import find_notebook, report_kernel
from brstudy.support.words import counted

if TYPE_CHECKING:
    import pandas as pd


def run_study(*overrides: str) -> "pd.DataFrame":
    """Do what `python -m brstudy OVERRIDES` does, and return the runs.

    Parameters
    ----------
    overrides
        The command line's words, such as `"+study=br_search"` or `"model.delta=7"`.

    Examples
    --------
    >>> runs = run_study("model=no_change", "dataset.n_samples=500", "report=false")
    adhoc: 1 new run...
    >>> runs[["model", "status", "n_samples"]]
           model    status  n_samples
    0  no_change  finished        500
    """
    return load_results(execute_study(overrides, Path.cwd()))


def load_results(name: str, directory: str | os.PathLike[str] | None = None) -> "pd.DataFrame":
    """A stored study's runs, as in `runs.csv`.

    Parameters
    ----------
    name
        The study's name.
    directory
        The folder that holds `mlruns/`. By default it is sought from the working directory upwards.

    Examples
    --------
    >>> _ = run_study("model=majority", "study.seeds=2", "name=mine", "report=false")
    mine: 2 new runs...
    >>> load_results("mine")["seed"].tolist()
    [0, 1]
    """
    from brstudy.reports.results import load_study

    return load_study(name, directory).runs_table()


def execute_study(overrides: Sequence[str], directory: Path) -> str:
    """Returns the study's name."""
    from brstudy.config.definition import define

    definition = define(overrides, directory)
    if definition.study.notebook:
        find_notebook(definition.study.notebook, directory)
    name, with_page = definition.name, definition.top.report
    with report_kernel(name, directory) if with_page else nullcontext() as kernel:
        from brstudy.study.runner import StudyRunner

        runner = StudyRunner(definition, directory)
        for line in runner.notes():
            print(line, flush=True)
        for dataset, reason in runner.missing_data.items():
            print(f"Leaving out {dataset}: {reason}", file=sys.stderr)
        with runner.exclusively():
            n_computed = runner.run()
            print(f"{name}: {counted(n_computed, 'new run')}.")
            _publish(name, directory, kernel)
    return name


def publish(name: str, directory: Path) -> None:
    """Rebuild a stored study's report and print its summary."""
    with report_kernel(name, directory) as kernel:
        _publish(name, directory, kernel)


def _publish(name: str, directory: Path, kernel: Any) -> None:
    from brstudy.reports.output.publishing import publish_study
    from brstudy.reports.results import load_study
    from brstudy.tracking.stores import team_uri
    from brstudy.tracking.ui import runs_address

    study = load_study(name, directory)
    written = publish_study(study, kernel)
    print(f"\nReport: {os.path.relpath(written)}")
    if address := runs_address(study.experiment, directory):
        first = "" if team_uri(directory) else f"run `{_interpreter()} -m brstudy ui`, then open "
        print(f"MLflow UI: {first}{address}")


def _interpreter() -> str:
    """`python` if that finds this interpreter, as in an activated environment; else its path."""
    import shlex
    import shutil

    found = shutil.which("python")
    if found and Path(found).parent == Path(sys.executable).parent:
        return "python"
    return shlex.quote(min(sys.executable, os.path.relpath(sys.executable), key=len))
