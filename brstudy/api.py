"""Runs studies and loads their results, from the command line or from Python."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from brstudy.reports.output.notebooks import (
    ReportKernel,
    find_notebook,
    needs_profiles,
    report_kernel,
)
from brstudy.support.words import counted

if TYPE_CHECKING:
    import pandas as pd

    from brstudy.config.definition import Definition


def run_study(
    *overrides: str | Mapping[str, Any],
    datasets: Mapping[str, Any] | None = None,
    models: Mapping[str, Any] | None = None,
) -> "pd.DataFrame":
    """Run a study, as `python -m brstudy OVERRIDES` does, and return a DataFrame of its runs.

    Runs that are stored already are not computed again. The DataFrame is that of `load_results`.

    Parameters
    ----------
    overrides
        The command line's words, such as `"+study=br_search"`, or dicts such as
        `{"model.delta": 7}`. A dict's values may be classes, functions and other objects.
    datasets
        A dict from names of your choice to datasets. Each is a stream from `from_frame`, a `Stream`
        or its class, or a River dataset. They take the place of those that a study's file lists.
    models
        A dict from names of your choice to models. Each is a learner's class, a River classifier,
        or a dict as in `study.variants`. They are added to the study's models.

    Examples
    --------
    >>> runs = run_study("model=no_change", "dataset.n_samples=500", "report=false")
    adhoc: 1 new run...
    >>> runs[["model", "status", "n_samples"]]
           model    status  n_samples
    0  no_change  finished        500
    """
    from brstudy.api_arguments import Arguments

    directory = Path.cwd()
    words = Arguments(directory).words(overrides, datasets, models)
    return load_results(execute_study(words, directory), directory)


def load_results(name: str, directory: str | os.PathLike[str] | None = None) -> "pd.DataFrame":
    """Return a stored study's runs as a DataFrame, which holds what the report's `runs.csv` does.

    A run's row has its dataset, model, seed and status, its metrics, the settings that the study
    varies, and its `run_id`.

    Parameters
    ----------
    name
        The study's name: that of its file, the value of `name=`, or else `"adhoc"`.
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


def load_trace(
    name: str, run_id: str, directory: str | os.PathLike[str] | None = None
) -> "pd.DataFrame":
    """Return one run's `prediction`, `label`, `mode` and probabilities, with a row per sample.

    The probabilities are in the columns `p_0`, `p_1` and so on, or above ten classes only in
    `p_label` and `p_prediction`. For BR, `mode` is 1 under recursive least squares and 2 under
    gradient descent.

    A quantity has the ends of its interval, `low` and `high`, in place of probabilities. A sample
    that came before any label has NaN for these and its prediction, and is not scored.

    Parameters
    ----------
    name, directory
        They say which study is meant, as in `load_results`.
    run_id
        The run's id, from the column `run_id` of the study's runs.

    Examples
    --------
    >>> runs = run_study("model=majority", "dataset.n_samples=500", "report=false")
    adhoc: 1 new run...
    >>> load_trace("adhoc", runs["run_id"][0]).shape
    (500, 5)
    """
    from brstudy.reports.results import load_study

    return load_study(name, directory).trace(run_id)


def load_curves(
    name: str, curve: str | None = None, directory: str | os.PathLike[str] | None = None
) -> "pd.DataFrame":
    """Return the curves of a study's final runs, with a row per run, curve and window.

    The column `curve` names the curve, `sample` is where the window ends, and `value` is the
    curve's value in that window. The last window also holds the samples that are left over.

    Parameters
    ----------
    name, directory
        They say which study is meant, as in `load_results`.
    curve
        A metric, such as `"kappa"`, or a name that a learner has recorded. By default it returns
        the accuracy or the RMSE, the study's objective, and all that was recorded.

    Examples
    --------
    >>> _ = run_study("model=majority", "dataset.n_samples=300", "report=false")
    adhoc: 1 new run...
    >>> load_curves("adhoc", "log_loss")["sample"].tolist()
    [100, 200, 300]
    """
    from brstudy.reports.curves import curves_table
    from brstudy.reports.results import load_study

    return curves_table(load_study(name, directory), curve)


@contextmanager
def defined(overrides: Sequence[str], directory: Path) -> Iterator["Definition"]:
    """Yield a study's definition. Meanwhile, the user's code is what their files now hold."""
    from brstudy.config.definition import define
    from brstudy.support.session_changes import session_changes
    from brstudy.support.user_code import imported_anew
    from brstudy.tracking.stores import cells_folder

    cells = cells_folder(directory)
    if cells.is_dir() and str(cells) not in sys.path:
        sys.path.append(str(cells))
    with imported_anew():
        definition = define(overrides, directory)
        for note in session_changes():
            print(note, flush=True)
        yield definition


def execute_study(overrides: Sequence[str], directory: Path) -> str:
    """Run a study and publish its results, and return its name."""
    with defined(overrides, directory) as definition:
        notebook = definition.study.notebook
        with_profiles = needs_profiles(find_notebook(notebook, directory)) if notebook else False
        name = definition.name
        kernel_context = report_kernel(name, directory) if definition.top.report else nullcontext()
        with kernel_context as kernel:
            _run_and_publish(definition, directory, kernel, with_profiles)
    return name


def _run_and_publish(
    definition: "Definition", directory: Path, kernel: ReportKernel | None, with_profiles: bool
) -> None:
    from brstudy.kernels.machine_code import machine_folder
    from brstudy.study.runner import StudyRunner

    if not machine_folder().exists():
        print("The first start on this machine compiles kernels, and is slower.", file=sys.stderr)
    runner = StudyRunner(definition, directory)
    for line in runner.notes():
        print(line, flush=True)
    for member, reason in (*runner.missing_data.items(), *runner.missing_models.items()):
        print(f"Leaving out {member}: {reason}", file=sys.stderr)
    with runner.exclusively():
        n_computed, n_copied = runner.run(with_profiles)
        copied = f" {counted(n_copied, 'run')} copied from other studies." if n_copied else ""
        print(f"{definition.name}: {counted(n_computed, 'new run')}.{copied}")
        _publish(definition.name, directory, kernel)


def publish(name: str, directory: Path) -> None:
    """Rebuild a stored study's report and print its summary."""
    with report_kernel(name, directory) as kernel:
        _publish(name, directory, kernel)


def _publish(name: str, directory: Path, kernel: ReportKernel | None) -> None:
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
    """Return `python` if that finds this interpreter, as when it is activated, or else its path."""
    import shlex
    import shutil

    found = shutil.which("python")
    if found and Path(found).parent == Path(sys.executable).parent:
        return "python"
    return shlex.quote(min(sys.executable, os.path.relpath(sys.executable), key=len))
