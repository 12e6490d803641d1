"""What the terminal says while a study runs."""

import math
from types import SimpleNamespace

from helpers import SMALL

from brstudy import run_study
from brstudy.execution import compiling
from brstudy.execution.jobs import Outcome
from brstudy.study.budget import TimeBudget
from brstudy.study.progress import Progress, UpcomingRuns


def run_of(model, n_samples):
    point = SimpleNamespace(pair=("stream", model), model=model)
    return SimpleNamespace(trial=SimpleNamespace(point=point, n_samples=n_samples))


def test_the_estimate_counts_samples_and_not_the_time_of_a_first_run():
    upcoming = [UpcomingRuns(run_of("fast", 60_000).trial, 20)]
    progress = Progress(lambda: upcoming, TimeBudget(math.inf))
    progress.start(count_workers=lambda: 2)
    for seconds in (50, 1, 1, 1, 1):  # the first one also compiled
        assert progress.estimate() == ""
        progress.add(run := run_of("fast", 1000))
        progress.finish(run, Outcome(0, 1000 * seconds, metrics={"samples_per_second": 1000}))
    assert progress.estimate() == "; about 10 min to go"
    progress.add(run_of("untimed", 1000))
    assert progress.estimate() == "; at least 10 min to go"
    progress.close()


def test_compiling_is_announced_once_for_each_kind_of_target(here, capsys, monkeypatch):
    monkeypatch.setattr(compiling, "machine_folder", lambda: here / "marks")
    cases = [("sine", True), ("led", False), ("friedman", True), ("friedman", False)]
    for seed, (dataset, is_announced) in enumerate(cases):
        run_study("model=linear", f"dataset={dataset}", f"seed={seed}", *SMALL)
        assert ("Compiling kernels for linear." in capsys.readouterr().err) == is_announced
