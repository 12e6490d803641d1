"""Findings say what is missing or level, and never turn it into a result."""

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, install_faulty, write
from scipy.stats import ttest_rel
from sklearn.metrics import precision_recall_fscore_support

from brstudy import load_trace, run_study
from brstudy.reports import comparison_figures
from brstudy.reports.findings import classes, comparison, grid_tests
from brstudy.reports.results import load_study

OGD = ["model=ogd", "model.width=16", "model.depth=2", *SMALL]


def test_a_diverging_value_is_named_and_the_others_are_tested(here, capsys):
    runs = run_study(*OGD, "study.grid.model.lr=[0.0001,0.01,1e6]", "study.seeds=4")
    printed = capsys.readouterr().out
    assert "sine: lr=1000000 diverged in 4 of 4 runs, and is left out of the test." in printed
    assert "matters beyond seed noise on 1 of 1" in printed
    scores = runs.pivot(index="seed", columns="model.lr", values="accuracy")
    expected = ttest_rel(scores[0.0001], scores[0.01]).pvalue
    assert pd.read_csv("reports/adhoc/sensitivity.csv")["p_value"][0] == pytest.approx(expected)


def test_each_of_two_settings_is_tested_beside_a_diverging_value(here, capsys):
    grid = ["study.grid.model.lr=[0.0001,0.01,1e6]", "study.grid.trainer.window=[50,100]"]
    run_study(*OGD, *grid, "study.seeds=4")
    printed = capsys.readouterr().out
    assert "lr matters on sine." in printed and "no clear effect" not in printed.lower()
    assert "The choice of lr matters beyond seed noise on 1 of 1 streams." in printed
    assert grid_tests.tests_table(load_study("adhoc")).data["p_value"].notna().all()


@pytest.mark.parametrize("axes", [[], ["study.grid.model.width=[15,16]"]])
@pytest.mark.parametrize("n_seeds", [1, 2])
def test_too_few_seeds_are_not_reported_as_no_effect(here, capsys, axes, n_seeds):
    run_study(
        OGD[0], *OGD[2:], "study.grid.model.lr=[0.01,0.0101]", *axes, f"study.seeds={n_seeds}"
    )
    printed = capsys.readouterr().out.lower()
    assert "too few" in printed and "no clear effect" not in printed and "no, p" not in printed


def test_a_tie_in_ranks_is_called_a_tie(here, capsys):
    run_study(*SMALL, "study.datasets=[sine,sea]", models={"a": "linear", "b": "linear"})
    printed = capsys.readouterr().out
    assert "a and b are tied in accuracy" in printed and "ranks first" not in printed
    assert "Best: a and b (tied) on sine and sea." in printed
    assert len(comparison.ranks_table(load_study("adhoc")).winners) == 2
    (axes,) = comparison_figures.critical_difference_figure(load_study("adhoc")).figure.axes
    assert axes.get_xlim() == pytest.approx((1, 2), abs=0.1)


def test_a_saved_winner_is_named_with_its_setting_and_its_tie(here, capsys):
    grid = ["study.grid.model.lr=[0.01,0.0101]", "study.seeds=2", "study.save_model=true"]
    runs = run_study(*SMALL, "model=linear", *grid)
    saved = runs.query("phase == 'grid'").groupby("model.lr")["accuracy"].mean().idxmax()
    (other,) = {0.01, 0.0101} - {saved}
    printed = capsys.readouterr().out
    assert f"linear with lr={saved} is saved in" in printed and "\\input{" in printed
    assert f"On sine, it ties with linear lr={other}." in printed
    best = f"Best: linear lr={saved} (tied with linear lr={other}) on sine."
    assert best in comparison.comparison_findings(load_study("adhoc"))


def test_a_search_over_learners_gives_a_comparison_that_marks_the_untuned(here):
    write("conf/model/fixed.yaml", "_target_: brstudy.learners.linear.Linear\n")
    models = "study.models=[linear,fixed,majority]"
    run_study(*SMALL, "dataset=led", models, "study.n_trials=2", "study.seeds=2", "report=true")
    folder = here / "reports/adhoc"
    for name in ("accuracy", "ranks", "by_class"):
        assert r"$^\circ$ was not tuned" in (folder / f"{name}.tex").read_text()
    assert list(pd.read_csv(folder / "accuracy.csv")["untuned"]) == [False, True, False]
    assert (folder / "critical_difference.pdf").exists() and (folder / "held_out.csv").exists()


def test_the_table_by_class_equals_scikit_learns(here):
    study = ["dataset=waveform", "study.models=[linear,majority]", "trainer.score_from=200"]
    runs = run_study(*study, "study.seeds=2", *SMALL)
    table = classes.by_class_table(load_study("adhoc")).data
    for model, own in runs.groupby("model"):
        traces = [load_trace("adhoc", run_id)[200:] for run_id in own["run_id"]]
        expected = [
            precision_recall_fscore_support(each["label"], each["prediction"], zero_division=0)[:3]
            for each in traces
        ]
        found = table.loc[table["learner"] == model, ["precision", "recall", "f1"]]
        assert pytest.approx(np.mean(expected, axis=0)) == found.to_numpy().T


def test_a_learner_that_fails_in_half_of_its_runs_does_not_win(here, capsys):
    install_faulty(here)
    models = {"flaky": {"base": "faulty", "fault": "raise", "guess": 0}, "a": "no_change"}
    run_study("dataset=sea_imbalanced", "study.seeds=2", *SMALL, models=models)
    table, printed = pd.read_csv("reports/adhoc/accuracy.csv"), capsys.readouterr().out
    assert table["mean"].idxmax() == 0 and list(table["best"]) == [False, True]
    assert "flaky has no score in half of its runs or more" in printed
