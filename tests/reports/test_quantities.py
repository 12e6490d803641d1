"""The reports of a quantity, against the traces behind them."""

import re
from contextlib import chdir

import nbformat
import numpy as np
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import ROOT, sorted_panel_frame, write
from scipy import stats
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from brstudy import from_frame, load_curves, load_trace
from brstudy.analysis.statistics import Interval
from brstudy.errors import UserError
from brstudy.reports import (
    comparison,
    curve_figures,
    drift_response,
    error_figures,
    errors,
    overview,
    page,
    recommendation,
    sensitivity,
)
from brstudy.reports.figures import pictures
from brstudy.reports.findings.drift_readings import Drift, reading_of
from brstudy.reports.findings.leaderboards import leaderboards
from brstudy.reports.findings.wording import in_unit, level_in_unit

QUIET = ["report=false", "workers=1"]
N_BLIND = 6  # the first label comes after three hours, each with a row of both meters
COLUMNS = "target: load, time: time, label_time: known, entity: meter"


def meters_frame(scale=1.0, n_hours=800):
    """Generated: two meters, whose load rises with the temperature, and from row 1,000 falls."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-03-04", periods=n_hours, freq="h").repeat(2)
    temp = rng.normal(size=len(times))
    is_late = np.arange(len(times)) >= 1000
    load = np.where(is_late, 30 - 5 * temp, 20 + 5 * temp) + rng.normal(size=len(times))
    frame = pd.DataFrame({"time": times, "known": times + pd.Timedelta("150min"), "temp": temp})
    return frame.assign(meter=np.tile(["a", "b"], n_hours), load=scale * load)


def page_of(study, notebook, monkeypatch):
    """Execute a notebook's cells in this process, and return its page without the pictures."""
    shown = []
    monkeypatch.setattr(page, "_show", shown.append)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr(pictures, "pictures_of", lambda _: pictures.Pictures([], []))
    monkeypatch.setenv("BRSTUDY_REPORT_STUDY", study.report.name)
    cells = nbformat.read(ROOT / f"notebooks/{notebook}.ipynb", as_version=4).cells
    with chdir(study.directory):
        exec("\n".join(cell.source for cell in cells if cell.cell_type == "code"), {})
    return "\n".join(shown)


def trace_of(study, **chosen):
    runs = study.runs
    run = runs.loc[(runs[list(chosen)] == pd.Series(chosen)).all(axis=1)].iloc[0]
    return load_trace(study.report.name, run["run_id"], study.directory)


def rmse(trace):
    return root_mean_squared_error(trace["label"], trace["prediction"])


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    directory = tmp_path_factory.mktemp("chosen")
    meters_frame().to_csv(directory / "m.csv", index=False)
    file = ["dataset=file", "dataset.path=m.csv", "dataset.target=load", "dataset.time=time"]
    file += ["dataset.label_time=known", "dataset.entity=meter", "trainer.coverage=0.8"]
    models = ["study.models=[linear,no_change,running_mean,last_day]", "study.incumbent=linear"]
    return finish_study(directory, "+study=choose", *file, *models, "model.lr=0.1", *QUIET)


@pytest.fixture(scope="module")
def checked(chosen):
    """The winner's samples of the checking part, with their times."""
    trace = trace_of(chosen, model="linear", phase="default")
    return trace.assign(time=meters_frame()["time"]).tail(560)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Two streams that differ only in their unit, and one without a clock and with a wild label."""
    directory = tmp_path_factory.mktemp("compared")
    meters_frame(1e-14).to_csv(directory / "tiny.csv", index=False)
    meters_frame(1e9).to_csv(directory / "huge.csv", index=False)
    wild = meters_frame()[["temp", "load"]]
    wild.loc[700, "load"] = 900
    wild.to_csv(directory / "wild.csv", index=False)
    write(
        directory / "studies/units.yaml",
        f"""
        study:
          datasets:
            - {{path: tiny.csv, {COLUMNS}}}
            - {{path: huge.csv, {COLUMNS}}}
            - {{path: wild.csv, target: load}}
          models: [no_change, fast]
          variants:
            fast: {{base: linear, lr: 0.1}}
        """,
    )
    return finish_study(directory, "+study=units", *QUIET)


@pytest.fixture(scope="module")
def levels(tmp_path_factory):
    stream = ["dataset=friedman", "dataset.n_samples=1500", "dataset.concept_length=900"]
    grid = ["study.grid.trainer.coverage=[0.5,0.9]"]
    directory = tmp_path_factory.mktemp("levels")
    return finish_study(
        directory, *stream, *grid, "model=linear", "trainer.label_delay=149", *QUIET
    )


@pytest.mark.parametrize(
    ("value", "size", "text"),
    [
        (12.34567, 2.5, "12.346"),
        (0.01234, 2.5, "0.012"),
        (12345.6, 5000, "12,346"),
        (0.00002, 0.00002, "20.00e-6"),
        (4.5e10, 3e9, "45.000e9"),
        (3e30, 2.5, "3.000e30"),
        (0, 0, "0.000"),
        (np.inf, 2.5, "inf"),
    ],
)
def test_numbers_that_are_compared_share_their_digits(value, size, text):
    assert in_unit(value, size) == text


def test_levels_far_from_zero_can_be_told_apart():
    assert level_in_unit(5e6 + 3, 1.5) == "5,000,003.00"


@pytest.mark.parametrize(
    ("coverage", "level", "verdict"),
    [
        ((0.88, 0.875, 0.885), 0.9, "held"),
        ((0.85, 0.79, 0.91), 0.9, "within noise"),
        ((0.85, 0.84, 0.86), 0.9, "too narrow"),
        ((0.98, np.nan, np.nan), 0.99, "too narrow"),
        ((0.95, 0.94, 0.96), 0.9, "too wide"),
    ],
)
def test_whether_intervals_held(coverage, level, verdict):
    assert errors.coverage_verdict(Interval(*coverage, 1), level) == verdict


def test_the_verdict_gives_the_errors_the_margin_and_the_intervals(chosen, checked):
    labels = checked["label"]
    baselines = ["no_change", "running_mean", "last_day"]
    scores = {name: rmse(trace_of(chosen, model=name).tail(560)) for name in baselines}
    best = min(scores, key=scores.get)
    own = rmse(checked)
    covered = labels.between(checked["low"], checked["high"]).mean()
    for text in [
        f"Use linear: {own:.3f} RMSE on the last 560 samples",
        f"The best baseline there is {best}, at {scores[best]:.3f} RMSE.",
        f"by entity: {scores[best] - own:.3f} lower RMSE (",
        f"The winner's RMSE is {1 - own / scores[best]:.1%} lower.",
        f"off by {mean_absolute_error(labels, checked['prediction']):.3f} on average",
        f"a mean of {labels.mean():.3f} and a standard deviation of {labels.std(ddof=0):.3f}.",
        f"they covered {covered:.1%} of the labels",
        "Its 80% intervals",
        "linear has learnt all 1,600 samples",
    ]:
        assert text in chosen.output


def test_a_drift_is_told_by_the_labels_mean_and_the_rmse(chosen):
    told = r"near sample ([\d,]+) .*label's mean went from (\S+) to (\S+)\. The RMSE of linear rose"
    onset, old, new = (float(x.replace(",", "")) for x in re.search(told, chosen.output).groups())
    assert (onset, old, new) == pytest.approx((1000, 20, 30), rel=0.05)


def test_errors_by_size_hour_and_weekday(chosen, checked):
    groups = error_figures.errors_figure(chosen.load()).data.set_index(["line", "group"])
    for key, rows in {
        ("prediction", 10): checked.nlargest(56, "prediction"),
        ("hour of the day", 7): checked[checked["time"].dt.hour == 7],
        ("weekday", "Sat"): checked[checked["time"].dt.day_name() == "Saturday"],
    }.items():
        expected = [len(rows), (rows["prediction"] - rows["label"]).mean(), rmse(rows)]
        assert list(groups.loc[key, ["n_samples", "bias", "rmse"]]) == pytest.approx(expected)


def test_the_stretch_of_predictions_follows_one_entity(chosen):
    drawn = error_figures.predictions_figure(chosen.load()).data.query("line == 'stretch'")
    rows = meters_frame().iloc[drawn["sample"] - 1]
    assert len(rows) == 200 and rows["meter"].nunique() == 1
    assert list(drawn["label"]) == pytest.approx(list(rows["load"]))


def test_the_page_of_a_choice_has_the_sections_of_a_quantity(chosen, monkeypatch):
    assert re.findall("<h2>(.*?)(?: <small>|</h2>)", page_of(chosen, "choose", monkeypatch)) == [
        "Standings",
        "Which columns matter",
        "RMSE and drifts",
        "Predictions against the truth",
        "Coverage along the stream",
        "Where the errors lie",
        "Errors by the size of the prediction",
        "Errors and intervals",
        "Other scores",
        "New and known entities",
        "Streams",
        "How the data was read",
    ]


def test_a_choice_gives_each_score_on_the_checking_part(chosen, checked):
    study = chosen.load()
    for table in (recommendation.reported_scores_table(study), errors.reported_errors_table(study)):
        assert table.data["rmse"][0] == pytest.approx(rmse(checked))
        assert table.scope == "on the checking part"
    assert "choosing and checking parts together" in overview.scores_table(study).scope


def test_an_axis_of_dates_names_the_days_that_it_shows(chosen):
    axes = error_figures.predictions_figure(chosen.load()).figure.axes[0]
    axes.get_xticklabels()
    assert axes.get_xlabel() == "2024-03-29 to 2024-04-06"
    assert axes.xaxis.get_major_formatter().get_offset() == ""


@pytest.mark.parametrize(
    ("name", "notebook"),
    [
        ("compared", "comparison"),
        ("levels", "run"),
        ("levels", "sensitivity"),
        ("levels", "drift_types"),
    ],
)
def test_no_page_speaks_of_classes(name, notebook, request, monkeypatch):
    html = page_of(request.getfixturevalue(name), notebook, monkeypatch)
    assert "RMSE along the stream" in html
    assert not re.findall(r"[Aa]ccura|Class by|\bnan\b|, points|Rmse", html)


def test_the_unit_changes_neither_the_marks_nor_the_digits(compared):
    table = comparison.objective_table(compared.load())
    tiny, huge = (table.data[table.data["dataset"] == name] for name in ("tiny.csv", "huge.csv"))
    assert list(tiny["best"]) == list(huge["best"]) == [False, True]
    assert tiny["p_against_best"].iloc[0] == pytest.approx(huge["p_against_best"].iloc[0], 1e-3)
    shown = table.shown.set_index("learner")
    assert shown.loc["fast", "tiny.csv"].startswith(f"{tiny['mean'].iloc[1] * 1e15:.2f}e-15 ±")
    assert shown.loc["fast", "huge.csv"].startswith(f"{huge['mean'].iloc[1] / 1e9:.3f}e9 ±")
    assert shown.loc["last_day", "wild.csv"] == "–"


def test_streams_are_pooled_by_their_ratios(compared):
    study = compared.load()
    runs = compared.runs.set_index(["model", "dataset"])
    best_baselines = runs.filter(regex="._rmse").min(axis=1)
    expected = stats.gmean((runs["rmse"] / best_baselines)["fast"])
    for table in (comparison.ranks_table(study), drift_response.kinds_table(study)):
        assert "rmse" not in table.data
        assert table.data.set_index("learner").loc["fast", "rmse_ratio"] == pytest.approx(expected)
    change = stats.gmean(runs["rmse"]["fast"] / runs["rmse"]["no_change"]) - 1
    assert comparison.ablation_findings(study)[1].startswith(
        f"fast: {change:+.2%} in RMSE (better);"
    )


def test_a_few_samples_that_decide_the_rmse_are_named(compared):
    trace = trace_of(compared, dataset="wild.csv", model="fast").dropna()
    squares = (trace["prediction"] - trace["label"]) ** 2
    share = squares.nlargest(16).sum() / squares.sum()
    assert "A few samples decide the RMSE on wild.csv:" in compared.output
    assert overview.run_findings(compared.load())[-1] == (
        f"A few samples decide the RMSE: {share:.0%} of the squared error comes from the worst 1%, "
        "which is 16 samples. Unless those are what matters, judge by study.objective=mae."
    )


def test_the_bias_leaves_out_the_samples_without_a_prediction(compared):
    trace = trace_of(compared, dataset="huge.csv", model="fast")
    assert trace["prediction"].isna().sum() == N_BLIND
    table = errors.errors_table(compared.load()).data.set_index(["dataset", "learner"])
    bias = (trace["prediction"] - trace["label"]).mean()
    assert table.loc[("huge.csv", "fast"), "bias"] == pytest.approx(bias)


def test_curves_are_roots_and_start_at_the_first_prediction(levels):
    trace = trace_of(levels, model="linear").dropna()
    expected = [rmse(rows) for _, rows in trace.groupby(trace.index // 100)]
    stored = load_curves("adhoc", "rmse", levels.directory).head(14)
    drawn = curve_figures.curves_figure(levels.load()).data.head(14)
    assert list(stored["value"]) == pytest.approx(expected) == list(drawn["rmse"])
    assert list(stored["sample"][:2]) == [200, 300] and list(drawn["sample"][:2]) == [175, 250]
    assert "except the 150 samples predicted before any label had come." in levels.output


def test_each_trial_is_judged_at_its_own_level(levels):
    study = levels.load()
    assert list(errors.errors_table(study).data["level"]) == [0.5, 0.9]
    assert [study.task_of(trial).target.coverage for trial in (0, 1)] == [0.5, 0.9]


def test_a_grid_stands_beside_the_best_baseline(levels):
    table = overview.scores_table(levels.load()).data
    assert list(table["best_baseline_rmse"]) == list(levels.runs["running_mean_rmse"])
    assert "best baseline" in sensitivity.sensitivity_table(levels.load()).shown


def test_a_trace_without_intervals_leaves_out_only_their_figures(tmp_path):
    stream = ["dataset=friedman", "dataset.n_samples=600", "trainer.keep_probabilities=false"]
    done = finish_study(tmp_path, *stream, "model=linear", *QUIET)
    assert "Its 90% intervals" in done.output
    assert error_figures.coverage_figure(done.load()) is None
    assert "low" not in error_figures.predictions_figure(done.load()).data
    with pytest.raises(UserError, match=r"trainer\.keep_probabilities=true"):
        load_curves("adhoc", "coverage", tmp_path)


def test_a_wild_label_is_not_passed_off_as_a_drift(compared):
    board = leaderboards(compared.load())[-1]
    drift = Drift(703, slice(500, 703), slice(703, 783), slice(703, 760), extra_errors=10)
    assert (
        reading_of(board)
        .cost(drift, "fast")
        .endswith("It may be no drift: sample 701 alone makes most of the squared error there.")
    )


QUICK_CHOICE = ["+study=choose", "study.models=[linear_history,linear,running_mean]"]
QUICK_CHOICE += ["study.seeds=1", "study.save_model=false", "report=false", "workers=1"]


@pytest.mark.parametrize(("n_shops", "n_weeks"), [(200, 15), (300, 3)])
def test_a_short_panel_in_the_order_of_size_gets_a_verdict_and_no_drift(tmp_path, n_shops, n_weeks):
    stream = from_frame(sorted_panel_frame(n_shops, n_weeks), "label", entity="shop")
    output = finish_study(tmp_path, *QUICK_CHOICE, datasets={"panel": stream}).output
    assert "Nothing clearly beats" in output and "Drift 1" not in output


def test_labels_that_come_too_late_to_choose_by_are_refused(tmp_path):
    stream = from_frame(sorted_panel_frame(50, 10), "label", entity="shop")
    with pytest.raises(UserError, match="first label comes only after 350 of the 500 samples"):
        finish_study(tmp_path, *QUICK_CHOICE, "trainer.label_delay=42d", datasets={"panel": stream})


def test_a_wild_label_among_the_last_samples_is_named_in_place_of_a_verdict(tmp_path):
    load = np.random.default_rng(0).normal(size=600)
    frame = pd.DataFrame({"load": load, "label": np.where(np.arange(600) == 500, 1e6, 3 * load)})
    output = finish_study(
        tmp_path, *QUICK_CHOICE, datasets={"w": from_frame(frame, "label")}
    ).output
    assert "One label leaves no verdict: sample 501, whose label is 1,000,000" in output
    assert "Nothing clearly beats" not in output
