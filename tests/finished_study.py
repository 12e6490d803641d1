"""Runs a study once for several tests, in a fixture that cannot use `here` or `capsys`."""

import io
import shutil
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from user_imports import forgetting_imports

from brstudy import run_study
from brstudy.reports.results import load_study


@dataclass(frozen=True)
class FinishedStudy:
    """A study's directory, runs and printed text. A test that would change it uses a copy."""

    directory: Path
    runs: pd.DataFrame
    output: str

    @property
    def report(self):
        """The folder of its report, which must be the only one in the directory."""
        (folder,) = self.directory.glob("reports/[!.]*")
        return folder

    def table(self, name, **options):
        return pd.read_csv(self.report / f"{name}.csv", **options)

    def load(self):
        return load_study(self.report.name, self.directory)

    def copy_to(self, directory):
        shutil.copytree(self.directory, directory, dirs_exist_ok=True)


def finish_study(directory, *overrides, **given):
    """Call `run_study` in the directory, and keep what it prints."""
    with chdir(directory), forgetting_imports(directory), redirect_stdout(io.StringIO()) as output:
        runs = run_study(*overrides, **given)
    return FinishedStudy(directory, runs, output.getvalue())
