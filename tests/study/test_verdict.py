"""What `choose` advises, against what is known of generated tables."""

import re

import numpy as np
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import install_faulty, shops_frame, tosses_frame
from sklearn.metrics import accuracy_score, log_loss

import brstudy
from brstudy.reports.results import load_study

CHOOSE = ["+study=choose", "dataset=file", "dataset.path=e.csv", "dataset.target=state"]
QUICK = [*CHOOSE, "study.n_trials=1", "study.seeds=1", "report=false", "workers=1"]


@pytest.fixture
def verdict(here, capsys):
    def verdict(frame, *settings):
        frame.to_csv("e.csv", index=False)
        brstudy.run_study(*QUICK, *settings)
        return capsys.readouterr().out

    return verdict


def rare_frame(n=8000):
    """The rare class is never the likelier one, but some rows are far likelier to have it."""
    frame = tosses_frame(n)
    chance = 0.4 / (1 + np.exp(3 - 2 * frame["a"]))
    is_fraud = np.random.default_rng(1).random(n) < chance
    return frame.assign(state=np.where(is_fraud, "fraud", "fine"))


def checked_trace(n_checked):
    study = load_study("choose")
    runs = study.runs.query("model == 'linear' and phase == 'default'")
    return study.trace(runs["run_id"].iloc[0])[-n_checked:]


def test_a_model_that_finds_a_rare_class_is_recommended_with_a_threshold(verdict):
    output = verdict(rare_frame(), "study.models=[linear,majority]")
    trace = checked_trace(2800)
    is_fraud, accuracy = trace["label"] == 1, accuracy_score(trace["label"], trace["prediction"])
    loss = log_loss(is_fraud, trace["p_1"])
    assert f"Use linear: {loss:.4f} log loss and {accuracy:.2%} accuracy on the last" in output

    flagged = trace["p_1"] >= float(re.search(r"probability of it is ([\d.]+) or more", output)[1])
    assert f"catches {flagged[is_fraud].mean():.0%} of 'fraud'" in output
    assert f"{is_fraud[flagged].mean():.1%} of the flags are right" in output
    assert is_fraud[flagged].mean() > 2 * is_fraud.mean()


def test_a_model_that_only_ranks_better_is_recommended_for_that(verdict):
    output = verdict(rare_frame(), "model=linear", "study.objective=accuracy")
    assert "Use linear to rank rows: an AUC of 0.8" in output


def test_beating_baselines_that_rank_worse_than_chance_is_no_skill(verdict, here):
    """A wave of frauds is over just when its labels arrive. The learner always says "fine"."""
    install_faulty(here)
    chance = np.repeat([0.02, 0.45, 0.02], [2600, 700, 700])
    is_fraud = np.random.default_rng(1).random(4000) < chance
    frame = tosses_frame(4000).assign(state=np.where(is_fraud, "fraud", "fine"))
    output = verdict(frame, "model=faulty", "trainer.label_delay=700")
    assert "Nothing clearly beats" in output


@pytest.mark.parametrize(("n_late", "words"), [(0, "none"), (2, "only 2")])
def test_a_few_samples_of_a_class_give_no_verdict(verdict, n_late, words):
    frame = tosses_frame(3000)
    is_fraud = (frame["a"] > 2) & (frame.index < 1900)
    is_fraud[frame["a"][2000:].nlargest(n_late).index] = True
    output = verdict(frame.assign(state=np.where(is_fraud, "fraud", "fine")), "model=linear")
    assert f"judge by: {words} of 'fraud' among the last" in output
    assert "Use " not in output and "catches" not in output


def test_a_poor_baseline_with_a_wide_interval_vetoes_nothing(verdict):
    """The label changes far more often towards the end, which takes no_change by surprise."""
    frame, chance_of_change = tosses_frame(4000), np.repeat([0.02, 0.1, 0.9], [2600, 1000, 400])
    is_won = np.cumsum(np.random.default_rng(3).random(4000) < chance_of_change) % 2 == 1
    output = verdict(frame.assign(a=frame["a"] + 4 * is_won, state=is_won), "model=linear")
    assert re.search(r"\(no_change\): .*within noise", output) and "Use linear:" in output


def test_labels_that_seldom_change_are_given_as_the_reason(verdict):
    runs = np.repeat(np.random.default_rng(0).choice(["on", "off"], 60), 50)
    output = verdict(tosses_frame(3000).assign(state=runs), "study.models=[linear,no_change]")
    assert "Nothing clearly beats" in output and "The label seldom changes: 9" in output


@pytest.fixture(scope="module")
def drift(tmp_path_factory):
    """The line on a drift in pressure, in a table with many columns of the calendar."""
    rng, days = np.random.default_rng(0), pd.date_range("2022-09-20", periods=3000, freq="2h")
    is_after = np.arange(3000) >= 1235  # so is New Year, nearly
    level = rng.normal(size=3000)
    frame = pd.DataFrame(
        {
            "at": days,
            "jahr": days.year,
            "monat": days.month,
            "mes": days.month_name(),
            "woche": days.isocalendar().week.to_numpy(),
            "saison": np.array(["hiver", "printemps", "été", "automne"])[days.quarter - 1],
            "sinus": np.sin(days.day_of_year / 58).round(4),
            "pressure": (level + 3 * is_after).round(3),
            "state": (level > 0) ^ (rng.random(3000) < np.where(is_after, 0.25, 0.01)),
        }
    )
    directory = tmp_path_factory.mktemp("drift")
    frame.to_csv(directory / "e.csv", index=False)
    output = finish_study(directory, *QUICK, "model=abr").output
    return re.search(r"Drift \d, near sample 1,(2\d\d) .*", output)


def test_a_drift_is_placed_where_it_began(drift):
    assert abs(int(drift[1]) - 236) <= 5


def test_a_drifts_cause_is_the_column_that_changed_and_not_the_calendar(drift):
    assert "pressure went from" in drift[0]
    assert not re.search("jahr|monat|mes|woche|saison|sinus", drift[0])


def test_a_sensor_that_goes_blank_is_named_with_all_that_it_cost(verdict):
    frame = tosses_frame(4000)
    frame = frame.assign(state=frame["a"] > 0, a=frame["a"].where(frame.index < 2500))
    output = verdict(frame, "model=linear")
    found = re.search(r"Drift 1, near sample 2,(\d+): a = blank went from.* cost (\d+) ex", output)
    assert abs(int(found[1]) - 501) <= 5 and "had not recovered by the end" in output
    assert int(found[2]) == pytest.approx(1500 / 2, rel=0.1)


def test_days_on_which_all_shops_are_wrong_together_are_no_drifts(verdict):
    assert "Drift 1" not in verdict(shops_frame(200, 20), "model=linear")


def test_history_is_judged_within_one_learner(verdict):
    output = verdict(tosses_frame(), "study.models=[linear_history,rls]")
    assert "Reading the history" not in output


def test_samples_whose_labels_never_come_do_not_shift_the_reported_part(verdict):
    frame = rare_frame(4000).assign(time=pd.date_range("2024-01-01", periods=4000, freq="h"))
    frame["known"] = frame["time"].where(np.arange(4000) % 4 > 0)
    settings = ["dataset.label_time=known", "trainer.score_pending=false"]
    output = verdict(frame, "study.models=[linear,majority]", *settings)
    n_checked = int(re.search(r"the last ([\d,]+) samples", output)[1].replace(",", ""))
    trace = checked_trace(n_checked)
    assert f"Use linear: {log_loss(trace['label'], trace['p_1']):.4f} log loss" in output
