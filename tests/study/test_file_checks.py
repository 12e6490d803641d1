"""What a study of a file says and refuses, so that its scores are true."""

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, shops_frame, tosses_frame

import brstudy
from brstudy.errors import UserError

FILE = ["dataset=file", "dataset.path=e.csv", "dataset.target=state", "report=false", "workers=1"]


def accuracy(frame, *settings):
    frame.to_csv("e.csv", index=False)
    return brstudy.run_study(*FILE, *(settings or ["model=no_change"]))["accuracy"][0]


def test_shops_do_not_tell_each_other_the_days_label(here):
    frame = shops_frame()
    days = frame.groupby("day")["state"].first()
    repeats_yesterday = (days == days.shift(fill_value="busy")).mean()
    assert accuracy(frame) == pytest.approx(repeats_yesterday)
    assert accuracy(frame, "model=linear", "features=history") < 0.65
    assert accuracy(frame, "model=no_change", "dataset.order=file") > 0.9


@pytest.mark.parametrize(("delay", "age"), [("0", "7 days"), ("6d", "7 days"), ("7d", "14 days")])
def test_the_summary_says_how_old_the_newest_usable_label_is(here, capsys, delay, age):
    frame = shops_frame()
    frame["day"] += (frame["day"] - frame["day"][0]) * 6
    accuracy(frame, "model=majority", f"trainer.label_delay={delay}")
    assert f"a row can use is typically {age} old" in capsys.readouterr().out


def test_copies_that_would_flatter_stop_the_study_before_it_stores_anything(here):
    frame = tosses_frame()
    with pytest.raises(UserError, match=r"400 of the 1,400 samples.*dataset\.repeats=drop"):
        accuracy(pd.concat([frame, frame[:400]]))
    assert not (here / "mlruns").exists()


def test_copies_of_a_rare_class_stop_the_study(here):
    frame = tosses_frame(3000).assign(state=np.arange(3000) % 100 == 0)
    frame = pd.concat([frame, frame[frame["state"]]]).sample(frac=1, random_state=0)
    with pytest.raises(UserError, match="30 of the 3,030 samples"):
        accuracy(frame)


def test_a_few_copies_are_only_counted(here, capsys):
    frame = tosses_frame()
    accuracy(pd.concat([frame, frame[:5]]))
    assert "copies of earlier rows: 5" in capsys.readouterr().out


def test_copies_whose_twins_label_comes_too_late_are_only_counted(here, capsys):
    frame = tosses_frame().loc[np.repeat(np.arange(1000), 2)]
    accuracy(frame, "model=no_change", "trainer.label_delay=1")
    assert "copies of earlier rows: 1,000" in capsys.readouterr().out


def test_a_single_run_names_a_column_that_gives_the_label_away(here, capsys):
    frame = tosses_frame()
    accuracy(frame.assign(payout=(frame["state"] == "won") * frame["a"].abs()))
    output = capsys.readouterr().out
    assert "Check first" in output and "'dataset.drop=[payout]'" in output


def test_a_saved_model_learns_true_labels_although_pending_ones_are_not_scored(here):
    frame = events_frame(2000)[1000:]
    late = ["trainer.label_delay=400", "trainer.score_pending=false", "study.save_model=true"]
    accuracy(frame, "model=linear", *late)
    assert (brstudy.load_model("reports/adhoc/model").predict(frame) == frame["state"]).mean() > 0.9
