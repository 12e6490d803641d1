"""What the tables say, against the runs behind them."""

import numpy as np
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import SMALL, events_frame, write

from brstudy import run_study
from brstudy.reports.findings import comparison, sensitivity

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
    assert "over 1 stream," in comparison.comparison_findings(two_delays.load())[0]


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
    events_frame(400).rename(columns={"state": "mode"}).to_parquet("south.parquet")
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
