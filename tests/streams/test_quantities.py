"""A file whose target is a quantity."""

import numpy as np
import pandas as pd
import pytest
from helpers import model_config
from pydantic import TypeAdapter

from brstudy import from_frame
from brstudy.errors import UserError
from brstudy.evaluation.run import evaluate
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.schema import Classes, Quantity
from brstudy.streams.base import Leak
from brstudy.study.file_checks import refuse_flattering_copies

N = 1200
RNG = np.random.default_rng(3)
A, B, NOISE = RNG.normal(size=(3, N)).round(3)
Y = (500 + 60 * A + 40 * NOISE).round(2)
FRAME = pd.DataFrame({"a": A, "b": B, "state": Y})
HOURS = pd.date_range("2024-01-01", periods=N, freq="h")
WALK = RNG.normal(size=N).cumsum().round(3)
METER = RNG.exponential(size=N).cumsum().round(3)
COUNTS = RNG.poisson(20, N) + RNG.poisson(2, N) * 20


def labelled(labels):
    return FRAME.assign(state=labels)


def with_labels(labels=Y, **at):
    """Return the frame with other labels in a few rows, which `at` gives as r5=..., r9=..."""
    labels = np.array(labels, object)
    for name, value in at.items():
        labels[int(name[1:])] = value
    return labelled(labels)


def thrice(value, labels=Y):
    return with_labels(labels, r5=value, r50=value, r500=value)


def notes(stream):
    return "\n".join(stream.notes())


SAME_LABELS = {
    "plain": FRAME,
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "a unit": labelled([f"{y} kWh" for y in Y]),
    "money": labelled([f"${y:,.2f}" for y in Y]),
    "durations": labelled([f"0:{y // 60:02.0f}:{y % 60:05.2f}" for y in Y]),
    "no last line break": FRAME.to_csv(index=False).rstrip(),
}


@pytest.mark.parametrize("name", SAME_LABELS)
def test_a_target_with_many_numbers_is_a_quantity(read, name):
    stream = read(SAME_LABELS[name])
    assert stream.schema.target == Quantity()
    assert stream.arrays()[1] == pytest.approx(Y, rel=1e-12)
    assert "dataset.task=classification" in notes(stream)
    assert ("may be cut off" in notes(stream)) == (name == "no last line break")


def test_a_gap_or_an_infinity_is_no_label(read):
    stream = read(with_labels(r1="", r2="NA", r3="inf", r4=-999), gaps=[-999])
    assert np.isnan(next(stream.batches(0)).labels[:6]).tolist() == [0, 1, 1, 1, 1, 0]
    assert stream.head(2).arrays()[1].tolist() == [Y[0], Y[5]]


def test_labels_that_are_not_known_yet_stay_hidden(read):
    stream = read(FRAME).head(4)
    assert stream.with_known_labels(np.arange(4) < 2).arrays()[1].tolist() == [*Y[:2], Y[0], Y[0]]


def test_the_notes_describe_a_quantity(read):
    labels = np.where(np.arange(N) % 4, 0, np.arange(N) * 7 % 400)
    expected = f"a quantity in state: from 0 to 396, with a mean of {labels.mean():g}; 75.2% are"
    assert expected in notes(read(labelled(labels)))


def test_a_few_numbers_are_classes_unless_the_task_says_otherwise(read):
    frame = labelled(COUNTS % 15)
    assert read(frame).schema.target == Classes(15)
    assert "dataset.task=regression" in notes(read(frame))
    assert "dataset.task" not in notes(read(labelled(COUNTS % 3)))
    assert from_frame(frame, "state", task="regression").schema.target == Quantity()


def test_many_numbers_are_classes_on_request(read):
    stream = read(labelled(COUNTS), task="classification")
    assert stream.encoder().target.classes == sorted(set(COUNTS))
    assert read(FRAME, bands=[500]).schema.target == Classes(2)


REFUSED = {
    "dataset.bands makes classes": (FRAME, {"task": "regression", "bands": [500]}),
    "dataset.categorical makes classes": (FRAME, {"task": "regression", "categorical": ["state"]}),
    "holds text": (labelled(np.where(A > 0, "up", "down")), {"task": "regression"}),
    "'state' is a quantity": (FRAME, {"positive": 1}),
    "only the value 7": (labelled(7), {"task": "regression"}),
    "no labels": (labelled(""), {"task": "regression"}),
    "line 7.*'closed' is not a number.*dataset.gaps": (with_labels(r5="closed"), {}),
    "line 7.*beyond": (with_labels(r5=-1e120), {}),
    "line 1,201.*row of totals": (with_labels(r1199=Y[:-1].sum()), {}),
    r"gaps=\[9999\]": (thrice(9999), {}),
    r"gaps=\[-999\]": (thrice(-999, Y - 500), {}),
    r"gaps=\[-200\]": (thrice(-200), {}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_contradiction_or_a_bad_label_is_refused(read, message):
    frame, settings = REFUSED[message]
    with pytest.raises(UserError, match=message):
        read(frame, **settings)


SPIKY = np.where(np.arange(N) % 100 == 7, 6 * Y, Y)
FAR_VALUES = {
    "a cap": thrice(14_500),
    "a cap of nines above other spikes": thrice(9999, SPIKY),
    "a floor below other negative prices": thrice(-1000, Y - 500),
    "returns among counts": thrice(-1, COUNTS),
    "one wild label": with_labels(r5=1e30),
    "one wild label of nines": with_labels(r5=999_999),
}


@pytest.mark.parametrize("name", FAR_VALUES)
def test_far_values_are_labels(read, name):
    assert read(FAR_VALUES[name]).arrays()[1].tolist() == FAR_VALUES[name]["state"].tolist()


DAYS, HOUR = np.divmod(np.arange(N), 24)
IN_TIME_ORDER = {
    "a trend": labelled(np.arange(N) + NOISE),
    "a line": labelled(np.arange(N) / 2),
    "a wave": labelled(np.sin(np.arange(N) / 200)),
    "a wandering level": labelled(WALK).assign(batch=DAYS),
    "a meter": labelled(METER).assign(season=np.sin(np.arange(N) / 300) + B / 10),
    "a meter with a false reading": with_labels(METER, r900=0),
    "a level that falls at midnight": labelled(HOUR + NOISE).assign(weekday=DAYS % 7),
}


@pytest.mark.parametrize("name", IN_TIME_ORDER)
def test_a_series_without_a_clock_is_neither_sorted_nor_grouped(read, name):
    stream = read(IN_TIME_ORDER[name])
    assert stream.n_samples == N and stream.timeline() is None and stream.leaks() == []


SORTED = {
    "rising": FRAME.sort_values("state"),
    "falling, in another unit": labelled(Y / 1e6 + 50).sort_values("state", ascending=False),
    "without tails": labelled(Y.argsort().argsort() / 2).sort_values("state"),
    "with ties": labelled(COUNTS).sort_values("state"),
    "within each site": FRAME.assign(site=np.resize([*"NESW"], N)).sort_values(["site", "state"]),
}


@pytest.mark.parametrize("name", SORTED)
def test_a_table_that_is_sorted_by_its_quantity_is_refused(read, name):
    with pytest.raises(UserError, match="sorted by its label"):
        read(SORTED[name])


def test_rows_that_share_their_days_level_share_a_time(read):
    stream = read(labelled(B[DAYS] + NOISE / 3).assign(batch=DAYS))
    assert stream.timeline().times.tolist() == DAYS.tolist()


def test_a_copy_has_the_same_label_and_not_only_a_similar_one(read):
    twice = pd.concat([FRAME, FRAME[:200]])
    assert read(twice).copies().twins.tolist() == list(range(200))
    assert read(twice, repeats="drop").arrays()[1].tolist() == Y.tolist()
    assert read(pd.concat([FRAME, labelled(Y + 0.01)[:200]])).copies() is None
    with pytest.raises(UserError, match="200 of the 1,400 samples repeat"):
        refuse_flattering_copies(read(twice), TrainerSettings(), "mine")


SHOPS = np.arange(N) % 6
SIZES = np.array([1, 3, 10, 30, 100, 2])[SHOPS]
PANEL = labelled(SIZES * (100 + NOISE)).assign(when=HOURS[np.arange(N) // 6], shop_id=SHOPS)
LEAKS = {
    "another unit": (FRAME.assign(c=(Y * 1.8 + 32).round()), None),
    "tiny labels": (labelled(Y * 1e-200).assign(c=Y), None),
    "a logarithm": (FRAME.assign(c=np.log(Y)), None),
    "beside a wild label": (with_labels(r5=1e9).assign(c=Y / 7), None),
    "a wandering level": (labelled(WALK).assign(c=WALK * 3), None),
    "a running total": (FRAME.assign(c=Y.cumsum()), "its change from the previous row"),
    "a shop's total": (
        PANEL.assign(c=PANEL.groupby("shop_id")["state"].cumsum()),
        "its change from the entity's previous row",
    ),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_column_that_gives_the_quantity_is_named(read, name):
    frame, through = LEAKS[name]
    assert read(frame).leaks() == [Leak("c", through=through, r2=pytest.approx(1, abs=1e-3))]


def test_the_parts_of_a_total_are_named(read):
    leaks = read(labelled(COUNTS + Y).assign(casual=COUNTS, registered=Y)).leaks()
    assert [(each.column, each.through) for each in leaks] == [
        ("registered", "a weighted sum with 'casual'"),
        ("casual", "a weighted sum with 'registered'"),
    ]


NO_LEAKS = {
    "a good forecast": FRAME.assign(c=Y + 12 * B[::-1]),
    "the last label of a slow level": labelled(WALK).assign(c=np.r_[0, WALK[:-1]]),
    "a shop's size": PANEL.assign(c=SIZES * 1.5),
    "one shared spike": with_labels(r200=1e9).assign(c=np.where(np.arange(N) == 200, 1e9, B)),
}


@pytest.mark.parametrize("name", NO_LEAKS)
def test_a_good_predictor_is_no_leak(read, name):
    assert read(NO_LEAKS[name]).leaks() == []


def test_a_leak_of_an_older_manifest_loads():
    assert TypeAdapter(Leak).validate_python({"column": "c", "accuracy": 0.9}) == Leak("c", 0.9)


@pytest.mark.parametrize("columns", [["when", "state"], ["state"]])
def test_a_quantity_needs_no_feature(read, columns):
    stream = read(FRAME.assign(when=HOURS)[columns])
    X, y = stream.head(100).arrays()
    assert X.shape == (100, 0) and y.tolist() == Y[:100].tolist()
    assert stream.schema.has_clock == ("when" in columns)
    assert stream.leaks() == [] and stream.copies() is None


def test_a_small_count_with_nothing_but_a_clock_is_a_quantity(read):
    stream = read(pd.DataFrame({"when": HOURS, "state": COUNTS % 15}))
    assert stream.schema.is_quantity and stream.arrays()[1].tolist() == (COUNTS % 15).tolist()


def test_the_quantity_shows_whose_series_a_row_belongs_to(read):
    meters = RNG.integers(3, size=N)
    levels = RNG.normal(size=(N, 3)).cumsum(axis=0)[np.arange(N), meters]
    frame = pd.DataFrame({"when": HOURS, "place": np.array([*"ABC"])[meters], "state": levels})
    assert read(frame).encoder().entity == ["place"]


@pytest.mark.parametrize(
    ("pace", "settings", "step"),
    [("5min", {}, 300), ("30s", {}, 60), ("5min", {"bands": [500]}, 3600)],
)
def test_a_quantitys_phases_are_as_fine_as_its_pace(pace, settings, step):
    times = pd.date_range("2024-01-01", "2024-01-05", freq=pace)
    frame = pd.DataFrame({"when": times, "a": np.resize(A[:-1], len(times))})
    stream = from_frame(frame.assign(y=np.resize(Y, len(times))), "y", **settings)
    assert [(each.name, each.step) for each in stream.schema.seasons] == [("day", step)]


def test_the_year_of_a_weekly_quantity_has_52_whole_weeks(read):
    weeks = pd.date_range("2020-01-06", periods=300, freq="7D")
    (year,) = read(FRAME[:300].assign(when=weeks)).schema.seasons
    assert (year.n_phases, year.step) == (52, 7 * 86_400)


@pytest.mark.parametrize("series", [FRAME.assign(when=HOURS), PANEL], ids=["one", "panel"])
def test_overlapping_exports_of_a_bare_series_are_joined(read, series):
    series = series.drop(columns=["a", "b"])
    stream = read(pd.concat([series[:900], series[600:]]), repeats="drop")
    assert stream.arrays()[1] == pytest.approx(series["state"].to_numpy())


@pytest.mark.parametrize("name", ["last_day", "no_change"])
def test_a_naive_forecast_is_that_of_pandas_with_shops_gaps_and_late_labels(name):
    times = pd.date_range("2024-01-01", periods=N, freq="5min")
    frame = pd.DataFrame({"when": times.repeat(2), "shop": [*"AB"] * N, "y": np.r_[Y, A]})
    frame = frame[np.r_[A, B] > -1].assign(known=lambda f: f["when"] + pd.Timedelta("90min"))
    config = {"model": model_config(name), "features": {"kind": "none"}, "trainer": {}}
    _, run = evaluate(config, from_frame(frame, "y", label_time="known"), 0)
    frame["phase"] = frame["when"] - frame["when"].dt.normalize()
    by = ["shop", "phase"] if name == "last_day" else ["shop"]
    joined = {"left_on": "when", "right_on": "known", "by": by, "allow_exact_matches": False}
    expected = pd.merge_asof(frame[["when", *by]], frame[["known", "y", *by]], **joined)["y"]
    assert run.trace().predictions[expected.notna()] == pytest.approx(expected.dropna().to_numpy())
