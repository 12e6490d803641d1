"""What the tables say, against the runs behind them."""

import numpy as np
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import SMALL, events_frame, write

from brstudy import run_study
from brstudy.analysis.statistics import Estimate
from brstudy.reports import curve_figures, page
from brstudy.reports.findings import comparison, sensitivity
from brstudy.reports.findings.answer import Answer
from brstudy.reports.findings.baseline_warning import baseline_warnings
from brstudy.reports.findings.pooling import pooling
from brstudy.reports.findings.search import verdict_on
from brstudy.reports.results import load_study
from brstudy.reports.web.parts import answers_html

FILE = ["dataset=file", "dataset.path=e.csv", "dataset.target=state", "report=false", "workers=1"]


@pytest.fixture(scope="module")
def two_delays(tmp_path_factory):
    study = ["study.models=[linear,majority]", "study.grid.trainer.label_delay=[0,700]"]
    directory = tmp_path_factory.mktemp("two_delays")
    return finish_study(directory, *SMALL, *study, "study.objective=log_loss")


def test_a_comparison_ranks_by_the_objective_and_within_each_condition(two_delays):
    runs = two_delays.runs
    winners = runs.loc[runs.groupby("trainer.label_delay")["log_loss"].idxmin(), "model"]
    assert list(winners) == ["linear", "majority"]
    best = comparison.objective_table(two_delays.load()).data.query("best")
    assert dict(zip(best["dataset"], best["learner"], strict=True)) == {
        "sine label_delay=0": "linear",
        "sine label_delay=700": "majority",
    }


def test_the_conditions_of_one_stream_count_as_one_stream(two_delays):
    headline = comparison.comparison_findings(two_delays.load())[0]
    assert "on sine, on average over its conditions" in headline


def test_one_warning_names_the_streams_on_which_a_baseline_does_as_well(two_delays):
    (warning,) = baseline_warnings(two_delays.load())
    late = two_delays.runs[two_delays.runs["trainer.label_delay"] == 700].set_index("model")
    assert "On sine label_delay=700, " in warning and "label_delay=0" not in warning
    assert f"against {late['log_loss']['linear']:.4f} for linear." in warning
    assert f"Warning: {warning}" in two_delays.output


def test_a_notebooks_own_findings_get_that_warning_too(two_delays, monkeypatch):
    shown = []
    monkeypatch.setattr(page, "_show", shown.append)
    monkeypatch.chdir(two_delays.directory)
    page.Page("adhoc").lead(["My headline."])
    assert "Warning</strong> A trivial baseline scores at least as well" in shown[0]


def test_one_seed_is_not_said_to_have_a_band(two_delays):
    assert curve_figures.curves_figure(two_delays.load()).caption.endswith(": one seed.")


@pytest.mark.parametrize(
    ("sizes", "last"), [([100] * 40 + [30], 130), ([100] * 202, 400), ([100] * 40, 100), ([7], 7)]
)
def test_a_curves_last_point_is_not_a_short_remainder(sizes, last):
    assert sum(sizes[curve_figures.merged_starts(np.array(sizes))[-1] :]) == last


@pytest.mark.parametrize("freedom", [2.1, 9])
@pytest.mark.parametrize(
    ("is_recorded", "verdict"), [(True, "no clear difference"), (False, "too few seeds")]
)
def test_equal_seeds_on_one_stream_give_equal_verdicts(freedom, is_recorded, verdict):
    assert verdict_on(Estimate(0.01, 0.01, freedom, 3), 1, is_recorded) == verdict


@pytest.mark.parametrize(
    ("metric", "words"),
    [("accuracy", "+1.00 points (better)"), ("log_loss", "+0.0100 in log loss (worse)")],
)
def test_a_signed_change_says_whether_it_is_better(metric, words):
    assert pooling(metric).change_in_words(0.01) == words


def test_the_sensitivity_table_shows_the_objective(two_delays):
    table = sensitivity.sensitivity_table(two_delays.load()).data
    assert list(table["mean"]) == pytest.approx(list(two_delays.runs["log_loss"]))


@pytest.fixture(scope="module")
def cycling(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cycling")
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 2)), columns=["a", "b"])
    noise.assign(state=np.arange(1500) % 5).to_csv(directory / "e.csv", index=False)
    return finish_study(directory, *FILE, "study.models=[abr,linear]")


def test_a_table_reveals_cycling_labels(cycling):
    runs = cycling.runs
    assert runs["no_change_accuracy"].max() < 0.01 < 0.98 < runs["label_history_accuracy"].min()
    assert "the earlier labels alone give 99." in cycling.output


def test_a_table_reveals_unequal_inputs(cycling):
    assert "The inputs differ: abr read earlier rows and labels" in cycling.output


def test_a_study_names_several_files_each_with_its_own_settings(here):
    events_frame(300).to_csv("north.csv", index=False)
    south = events_frame(400).rename(columns={"state": "mode"})
    south.assign(refund=20 * (south["mode"] == "fault")).to_parquet("south.parquet")
    write(
        "studies/plants.yaml",
        """
        study:
          datasets:
            - {path: north.csv, target: state}
            - {path: south.parquet, target: mode, drop: [site]}
          models: [linear]
        """,
    )
    runs = run_study("+study=plants", "report=false", "workers=1")
    assert dict(zip(runs["dataset"], runs["n_samples"], strict=True)) == {
        "north.csv": 300,
        "south.parquet": 400,
    }

    # The second file leaks, so its warning and its mark go with the second answer.
    answers = [Answer(f"Use it on {name}.", dataset=name) for name in runs["dataset"]]
    top, north, south = answers_html(load_study("plants"), answers).split("<section")
    assert "Check first" not in top + north and "doubtful" not in north
    assert "doubtful" in south and south.index("Check first") < south.index("Use it on south")
    assert "put drop: [site, refund] in that dataset" in south
