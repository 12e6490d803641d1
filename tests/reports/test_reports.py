import json
import math
import os
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from helpers import BRSTUDY, ROOT, SMALL, cli, events_frame, free_port, running
from nbclient import NotebookClient
from playwright.sync_api import expect, sync_playwright
from scipy import stats

from brstudy import load_results, run_study
from brstudy.reports.tables import Table

GRID = ["+study=delta_sensitivity", "study.datasets=[led,sine]", "study.seeds=3", "model.width=32"]
WITH_REPORT = [*SMALL, "report=true"]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    cli(*GRID, "model.block_size=30", *WITH_REPORT, cwd=directory)
    return directory


@pytest.fixture
def page():
    """Requests to anything but this machine are refused and listed in `page.outside`."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.outside = []
        page.route(
            lambda url: not url.startswith(("file:", "http://127.0.0.1")),
            lambda route: (page.outside.append(route.request.url), route.abort()),
        )
        yield page


def test_the_sensitivity_table_is_what_the_runs_give(grid):
    folder = grid / "reports/delta_sensitivity"
    runs, table = pd.read_csv(folder / "runs.csv"), pd.read_csv(folder / "sensitivity.csv")
    assert len(table) == 8 and set(table["paper"]) == {"89.32 → 94.19", "93.23 → 93.45"}
    for row in table.to_dict("records"):
        own = runs[
            (runs["dataset"] == row["dataset"]) & (runs["model.delta"] == row["model.delta"])
        ]
        bounds = stats.ttest_1samp(own["accuracy"], 0).confidence_interval()
        assert (row["mean"], row["ci_low"], row["ci_high"]) == pytest.approx(
            (own["accuracy"].mean(), *bounds)
        )
    for name in (
        "sensitivity.md",
        "sensitivity.tex",
        "switching.csv",
        "datasets.csv",
        "curves.pdf",
    ):
        assert (folder / name).stat().st_size > 100


def test_the_report_opens_offline_with_its_finding_first(grid, page):
    page.goto((grid / "reports/delta_sensitivity/report.html").as_uri())
    expect(page.locator(".lead")).to_contain_text("The choice of δ matters")
    expect(page.locator("table").first).to_be_in_viewport()
    assert page.locator("img").first.evaluate("image => image.naturalWidth") > 1000
    assert "import" not in page.inner_text("body") and page.outside == []


def test_the_mlflow_ui_lists_the_runs_and_compares_two_curves(grid, page):
    url = f"http://127.0.0.1:{(port := free_port())}"
    runs = load_results("delta_sensitivity", grid).query("dataset == 'led' and seed == 0")
    with running([*BRSTUDY, "ui", "--port", port], f"{url}/health", cwd=grid):
        page.goto(f"{url}/#/experiments/1/runs")
        expect(page.get_by_text("sine br δ=10").first).to_be_visible(timeout=60_000)
        ids = json.dumps(list(runs["run_id"].iloc[[0, -1]]))
        metric = '"curve/window_accuracy"'
        page.goto(
            f'{url}/#/metric?runs={ids}&metric={metric}&experiments=["1"]&plot_metric_keys=[{metric}]'
        )
        # Each curve is drawn raw and smoothed.
        expect(page.locator(".scatterlayer .trace")).to_have_count(2 * 2, timeout=60_000)
        assert page.locator(".scatterlayer .trace").last.bounding_box()["width"] > 100
        expect(page.get_by_text("led br δ=2 seed 0").first).to_be_visible()
    assert {path.name for path in grid.iterdir()} == {"mlruns", "reports"}


def test_the_notebook_beside_a_report_runs_by_hand(grid):
    folder = grid / "reports/delta_sensitivity"
    (folder / "switching.csv").unlink()
    notebook = nbformat.read(folder / "sensitivity.ipynb", as_version=4)
    NotebookClient(notebook).execute(cwd=folder)
    assert (folder / "switching.csv").exists()


def test_bundled_notebooks_hold_no_outputs():
    notebooks = [nbformat.read(path, as_version=4) for path in ROOT.glob("notebooks/*.ipynb")]
    assert notebooks and not any(cell.get("outputs") for each in notebooks for cell in each.cells)


def test_the_comparison_marks_ties_losers_and_thin_evidence(here, capsys):
    datasets = "study.datasets=[sine,stagger,waveform_runs]"
    models = "study.models=[br,oselm,linear,no_change]"
    runs = run_study(
        "+study=paper_comparison", datasets, models, "study.seeds=3", "model.width=32", *WITH_REPORT
    )
    output, folder = capsys.readouterr().out, here / "reports/paper_comparison"
    assert "too few datasets" in output and "too few seeds" in output
    assert "On waveform_runs, no_change beats br, oselm and linear." in output
    means = runs.pivot_table("accuracy", "dataset", "model")
    table = pd.read_csv(folder / "accuracy.csv")
    assert dict(table[table["best"]][["dataset", "learner"]].values) == dict(means.idxmax(axis=1))
    ranks = pd.read_csv(folder / "ranks.csv", index_col="learner")["rank"]
    assert dict(ranks) == pytest.approx(dict(means.rank(axis=1, ascending=False).mean()))
    assert f"p = {stats.friedmanchisquare(*means.T.to_numpy()).pvalue:.3f}" in output
    assert {"critical_difference.pdf", "accuracy_against_speed.pdf"} < set(os.listdir(folder))


@pytest.mark.parametrize(
    ("study", "narrowing", "files"),
    [
        ("ablation", ["dataset=sine"], ["ablation.csv", "drift_response.csv"]),
        ("drift_types", ["study.datasets=[sea,regions]"], ["drift_types.csv", "drift_types.pdf"]),
        (
            "real_streams",
            ["dataset=rbf", "study.models=[br,refit,label_history]"],
            ["accuracy.csv", "log_loss.csv"],
        ),
        ("label_delay", ["dataset=rbf"], ["sensitivity.csv", "curves.pdf"]),
        (
            "br_search",
            ["dataset=led", "study.n_trials=6"],
            ["importance.pdf", "slices.pdf", "blocks.pdf", "winner.pdf"],
        ),
        (
            "paper_comparison",
            ["dataset=sine", "study.models=[linear,ogd]", "study.n_trials=2"],
            ["accuracy.csv", "trials.csv"],
        ),
    ],
)
def test_each_bundled_study_makes_its_report(here, study, narrowing, files):
    runs = run_study(f"+study={study}", *narrowing, "study.seeds=1", "model.width=16", *WITH_REPORT)
    assert set(runs["status"]) == {"finished"}
    assert {*files, "report.html"} < set(os.listdir(here / "reports" / study))


def test_names_stay_text(here, page):
    name, markup = '=it\'s <b>$x_{$ 100% & "more"', "<img src=x onerror=alert(1)>"
    frame = events_frame().rename(columns={"temp": markup, "state": "../state"})
    frame.replace({"fault": "=cmd()", "ok": "</pre>$\\x$"}).to_csv("e.csv", index=False)
    file = ["dataset=file", "dataset.path=e.csv", "dataset.target=../state"]
    cli(*file, "model=linear", f"name={name}")
    assert len(load_results(name)) == 1 and os.listdir("reports") == [name]
    page.goto((here / "reports" / name / "report.html").as_uri())
    assert page.inner_text("h1") == name
    assert markup in page.inner_text("pre") and "</pre>$\\x$" in page.inner_text("pre")
    assert page.locator("img").count() == 1
    compile(nbformat.read(here / "reports" / name / "run.ipynb", 4).cells[1].source, "cell", "exec")


def test_exported_tables_escape_their_cells(tmp_path):
    frame = pd.DataFrame({"=a": ["[x] \\input{y} 5% δ", "-1+cmd|<b>"], "n": [-1.5, math.nan]})
    csv, markdown, latex = (
        path.read_text() for path in Table("t", "", frame, frame).save(tmp_path)
    )
    assert csv.splitlines() == ["'=a,n", "[x] \\input{y} 5% δ,-1.5", "'-1+cmd|<b>,"]
    assert r"-1+cmd\|\<b\>" in markdown
    assert r"{}[x] \textbackslash{}input\{y\} 5\% $\delta$" in latex


def test_telemetry_is_off():
    code = "import brstudy.tracking, mlflow.telemetry as t; print(t.get_telemetry_client())"
    environment = {"PATH": os.environ["PATH"]}  # MLflow also stays quiet under pytest or CI
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        == "None\n"
    )
