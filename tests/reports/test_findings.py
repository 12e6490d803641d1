"""What the tables say, against the runs behind them."""

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, events_frame, write

from brstudy import run_study
from brstudy.reports.findings import comparison, sensitivity
from brstudy.reports.results import load_study

FILE = ["dataset=file", "dataset.path=e.csv", "dataset.target=state", "report=false", "workers=1"]


def test_a_comparison_ranks_by_the_objective_and_within_each_condition(here):
    models, delays = "study.models=[linear,majority]", "study.grid.trainer.label_delay=[0,700]"
    runs = run_study(*SMALL, models, delays, "study.objective=log_loss")
    winners = runs.loc[runs.groupby("trainer.label_delay")["log_loss"].idxmin(), "model"]
    assert list(winners) == ["linear", "majority"]
    best = comparison.objective_table(load_study("adhoc")).data.query("best")
    assert dict(zip(best["dataset"], best["learner"], strict=True)) == {
        "sine label_delay=0": "linear",
        "sine label_delay=700": "majority",
    }
    assert "over 1 stream," in comparison.comparison_findings(load_study("adhoc"))[0]
    table = sensitivity.sensitivity_table(load_study("adhoc")).data
    assert list(table["mean"]) == pytest.approx(list(runs["log_loss"]))


def test_a_table_reveals_cycling_labels_and_unequal_inputs(here, capsys):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 2)), columns=["a", "b"])
    noise.assign(state=np.arange(1500) % 5).to_csv("e.csv", index=False)
    runs = run_study(*FILE, "study.models=[abr,linear]")
    assert runs["no_change_accuracy"].max() < 0.01 < 0.98 < runs["label_history_accuracy"].min()
    output = capsys.readouterr().out
    assert "the earlier labels alone give 99." in output
    assert "The inputs differ: abr read earlier rows and labels" in output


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
