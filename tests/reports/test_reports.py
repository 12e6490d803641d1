import json
import math
import os
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import BRSTUDY, ROOT, SMALL, cli, events_frame, free_port, running
from nbclient import NotebookClient
from playwright.sync_api import expect
from scipy import stats
from statsmodels.stats.anova import AnovaRM
from statsmodels.stats.multitest import multipletests

from brstudy import __version__, load_results, run_study
from brstudy.reports.figures.pictures import PHONE_PICTURE, pictures_of
from brstudy.reports.figures.style import panels
from brstudy.reports.results import load_study
from brstudy.reports.tables import Table
from brstudy.reports.web import parts
from brstudy.reports.web.document import page_html

GRID = ["+study=delta_sensitivity", "study.datasets=[led,sine]", "study.seeds=3", "model.width=32"]
PHONE = {"width": 390, "height": 800}
WITH_REPORT = [*SMALL, "report=true"]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    cli(*GRID, "model.block_size=30", *WITH_REPORT, cwd=directory)
    return directory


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


@pytest.mark.parametrize(
    "name", ["sensitivity.md", "sensitivity.tex", "switching.csv", "datasets.csv", "curves.pdf"]
)
def test_the_tables_and_figures_are_also_files(grid, name):
    assert (grid / "reports/delta_sensitivity" / name).stat().st_size > 100


@pytest.fixture
def report(grid, page):
    page.goto((grid / "reports/delta_sensitivity/report.html").as_uri())
    return page


class TestThePage:
    def test_it_opens_offline_with_figures_of_twice_the_density(self, report):
        densities = "all => all.map(image => image.naturalWidth / image.width)"
        assert min(report.locator("img").evaluate_all(densities)) >= 2
        assert report.outside == []

    def test_its_finding_its_next_step_and_its_table_come_first(self, report):
        expect(report.locator(".lead")).to_contain_text("the effect of δ")
        step = report.get_by_text(r"\input{reports/delta_sensitivity/sensitivity.tex}")
        expect(step).to_be_in_viewport()
        expect(report.locator("table").first).to_be_in_viewport()

    def test_it_shows_no_code(self, report):
        assert "import" not in report.inner_text("body")

    def test_it_links_its_files_and_its_runs(self, grid, report):
        links = set(report.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))"))
        files = {path.name for path in grid.glob("reports/delta_sensitivity/[!.]*")}
        runs = "http://127.0.0.1:5000/#/experiments/1/runs?workflowType=machine_learning"
        assert {link for link in links if link[0] != "#"} == files - {"report.html"} | {runs}
        assert "python -m brstudy ui" in report.inner_text("nav")

    def test_its_contents_lead_to_every_title_and_each_table_has_one(self, report):
        titles = report.locator("h2").all_inner_texts()
        assert report.locator("nav ol a").all_inner_texts() == ["The answer", *titles]
        assert report.locator("section:has(> h2) table").count() == report.locator("table").count()
        report.get_by_role("link", name="Streams").click()
        expect(report.locator("table").last).to_be_in_viewport()

    def test_it_says_how_it_was_made(self, report):
        text = report.inner_text("body")
        for words in ("+study=delta_sensitivity", f"brstudy {__version__}", "0 to 2", "UTC", "OGD"):
            assert words in text

    def test_it_explains_the_names_and_terms_that_it_uses(self, report):
        assert report.locator(".learners dt").all_inner_texts()[:2] == ["br", "no_change"]
        terms = report.locator(".terms dt").all_inner_texts()
        assert "δ" in terms and not {"m", "RMSE", "Checking part"} & set(terms)

    def test_fine_print_is_folded(self, report):
        method = report.get_by_text("repeated-measures ANOVA")
        expect(method).to_be_hidden()
        report.get_by_text("How to read this").first.click()
        expect(method).to_be_visible()

    def test_it_is_dark_on_request_or_if_the_system_is(self, report):
        report.get_by_role("button", name="Dark mode").click()
        expect(report.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
        report.emulate_media(color_scheme="dark")
        report.reload()
        expect(report.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
        expect(report.locator("img").first).not_to_have_css("filter", "none")

    def test_on_a_phone_panels_stack_and_a_wide_table_says_so(self, report):
        sign = report.get_by_text("Scroll for more columns").first
        expect(sign).to_be_hidden()
        first, second = (image.bounding_box() for image in report.locator("img").all())
        assert first["y"] == pytest.approx(second["y"], abs=10)

        report.set_viewport_size(PHONE)
        expect(sign).to_be_visible()
        assert report.evaluate("document.documentElement.scrollWidth") == 390
        first, second = (image.bounding_box() for image in report.locator("img").all())
        assert second["y"] >= first["y"] + first["height"] and 330 < first["width"] <= 390

    def test_a_table_sorts_by_number_from_the_keyboard(self, grid, page):
        cells = ["1,234", "–", "0.2175 ±0.1", "failed", "9", "0.3 ±0.1 lower", "20.00e-6"]
        names = ["lr=0.01", "lr=0.005", "b", "a", "lr=0.1", "c", "d"]
        frame = pd.DataFrame({"name": names, "score": cells})
        outputs = Table("t", "", frame, frame).html()
        page.set_content(page_html(load_study("delta_sensitivity", grid), outputs, "x.ipynb"))

        def after_sorting(name, column):
            page.get_by_role("button", name=name).press("Enter")
            return page.locator(f"td:nth-child({column})").all_inner_texts()

        rising = ["0.3 ±0.1 lower", "20.00e-6", "0.2175 ±0.1", "9", "1,234"]
        assert after_sorting("score", 2) == [*rising, "failed", "–"]
        assert after_sorting("score", 2) == [*reversed(rising), "failed", "–"]
        assert after_sorting("score", 2) == cells
        assert after_sorting("name", 1)[-3:] == ["lr=0.005", "lr=0.01", "lr=0.1"]


def test_a_table_without_a_title_gets_one_and_says_which_rows_it_lacks():
    frame = pd.DataFrame({"n": range(30)})
    html = parts.table_html(Table("mine", "My rows. More words.", frame, frame.head(5)), {})
    assert "<h2>My rows</h2>" in html and "Only 5 of 30 rows are shown." in html


def test_a_figure_is_cut_into_panels_and_stays_as_it_was():
    figure, axes = panels(2, 1, 2.0)
    axes[0].plot([0, 1], label="a $line$")
    axes[0].legend()
    axes[1].set_yticks([0], ["a name that is rather too long"])
    before = [list(figure.get_size_inches()), *(ax.get_position().bounds for ax in axes)]
    found = pictures_of(figure).panels
    assert [key.label for key in found[0].keys] == ["a $line$"]
    assert all(panel.for_phone.inches <= PHONE_PICTURE + 0.05 for panel in found)
    assert [list(figure.get_size_inches()), *(ax.get_position().bounds for ax in axes)] == before
    assert axes[0].get_legend().get_visible() and axes[0].get_visible()


def test_no_pdf_has_a_type_3_font(grid):
    content = (grid / "reports/delta_sensitivity/curves.pdf").read_bytes()
    assert b"/CIDFontType2" in content and b"/Type3" not in content


def test_latex_tables_compile(grid, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on the PATH")
    odd = pd.DataFrame({"a_b & c": ["[x] \\input{y} 5% δ ★≈†", "*$^~#<>| ± → × –"]})
    tables = [Table("odd", "50% of é. A legend", odd, odd, [(0, "a_b & c")]).latex()]
    tables += [path.read_text() for path in grid.glob("reports/*/*.tex")]
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]))
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "all.tex"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout[-1500:]


def test_a_latex_table_has_a_caption_a_legend_and_its_winners_in_bold(grid):
    folder = grid / "reports/delta_sensitivity"
    means = pd.read_csv(folder / "sensitivity.csv").groupby("dataset")["mean"]
    table = (folder / "sensitivity.tex").read_text()
    assert all(rf"\textbf{{{100 * best:.2f}" in table for best in means.max())
    assert r"\caption{Accuracy \%" in table and "The best is in bold." in table


@pytest.fixture(scope="module")
def two_settings(tmp_path_factory):
    grid = ["study.grid.model.lr=[0.001,0.1]", "study.grid.trainer.label_delay=[0,200]"]
    directory = tmp_path_factory.mktemp("two_settings")
    return finish_study(directory, "model=linear", *grid, "study.seeds=4", *WITH_REPORT)


def test_a_grid_over_two_settings_tests_each_and_their_interaction(two_settings):
    runs = two_settings.runs.rename(columns={"model.lr": "lr", "trainer.label_delay": "delay"})
    peer = AnovaRM(runs, "accuracy", "seed", ["lr", "delay"]).fit().anova_table["Pr > F"]
    tests = two_settings.table("setting_tests")
    assert list(tests["setting"]) == ["lr", "label_delay", "lr × label_delay"]
    assert list(tests["p_value"]) == pytest.approx(list(multipletests(peer, method="holm")[1]))


def test_a_grid_over_two_settings_gets_a_heat_map_of_its_means(two_settings):
    means = two_settings.runs.groupby(["model.lr", "trainer.label_delay"])["accuracy"].mean()
    assert list(two_settings.table("heat_map_figure")["accuracy"]) == pytest.approx(list(means))


def test_a_grid_over_two_settings_has_a_row_for_each_value_of_one(two_settings):
    assert len((two_settings.report / "sensitivity.md").read_text().splitlines()) == 2 + 2


def test_the_mlflow_ui_lists_the_runs_and_compares_two_curves(grid, page):
    url = f"http://127.0.0.1:{(port := free_port())}"
    runs = load_results("delta_sensitivity", grid).query("dataset == 'led' and seed == 0")
    command, options = [*BRSTUDY, "ui", "--port", port], {"stdout": subprocess.PIPE, "text": True}
    with running(command, f"{url}/health", cwd=grid, **options) as ui:
        ui.stdout.readline()
        page.goto(ui.stdout.readline().split()[-1])
        expect(page.get_by_text("δ=10 br sine").first).to_be_visible(timeout=60_000)
        expect(page.get_by_text("reports/delta_sensitivity/report.html").first).to_be_visible()
        ids = json.dumps(list(runs["run_id"].iloc[[0, -1]]))
        metric = '"curve/window_accuracy"'
        page.goto(
            f'{url}/#/metric?runs={ids}&metric={metric}&experiments=["1"]&plot_metric_keys=[{metric}]'
        )
        # Each curve is drawn raw and smoothed.
        expect(page.locator(".scatterlayer .trace")).to_have_count(2 * 2, timeout=60_000)
        assert page.locator(".scatterlayer .trace").last.bounding_box()["width"] > 100
        expect(page.get_by_text("seed 0 δ=2 br led").first).to_be_visible()
    assert {path.name for path in grid.iterdir()} == {"mlruns", "reports"}


def test_the_notebook_beside_a_report_runs_by_hand(grid):
    folder = grid / "reports/delta_sensitivity"
    (folder / "switching.csv").unlink()
    notebook = nbformat.read(folder / "sensitivity.ipynb", as_version=4)
    NotebookClient(notebook).execute(cwd=folder)
    assert (folder / "switching.csv").exists()
    assert "<style>" in notebook.cells[2].outputs[0]["data"]["text/html"]


def test_bundled_notebooks_hold_no_outputs():
    notebooks = [nbformat.read(path, as_version=4) for path in ROOT.glob("notebooks/*.ipynb")]
    assert notebooks and not any(cell.get("outputs") for each in notebooks for cell in each.cells)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    study = ["+study=paper_comparison", "study.seeds=3", "model.width=32", *WITH_REPORT]
    datasets = "study.datasets=[sine,stagger,waveform_runs]"
    models = "study.models=[br,oselm,linear,no_change]"
    return finish_study(tmp_path_factory.mktemp("compared"), *study, datasets, models)


def test_a_comparison_says_when_its_evidence_is_thin(compared):
    assert "too few datasets" in compared.output and "too few seeds" in compared.output


def test_a_comparison_names_the_learners_that_lose_to_a_trivial_one(compared):
    assert "On waveform_runs, no_change beats br, oselm and linear." in compared.output


def test_a_comparison_marks_the_best_learner_on_each_dataset(compared):
    means = compared.runs.pivot_table("accuracy", "dataset", "model")
    table = compared.table("accuracy")
    assert dict(table[table["best"]][["dataset", "learner"]].values) == dict(means.idxmax(axis=1))


def test_a_comparison_gives_the_mean_ranks_and_friedmans_test_of_them(compared):
    means = compared.runs.pivot_table("accuracy", "dataset", "model")
    ranks = compared.table("ranks", index_col="learner")["rank"]
    assert dict(ranks) == pytest.approx(dict(means.rank(axis=1, ascending=False).mean()))
    assert f"p = {stats.friedmanchisquare(*means.T.to_numpy()).pvalue:.3f}" in compared.output


def test_a_comparison_draws_its_figures(compared):
    figures = {"critical_difference.pdf", "accuracy_against_speed.pdf"}
    assert figures < set(os.listdir(compared.report))


@pytest.mark.parametrize(
    ("study", "narrowing", "files"),
    [
        ("ablation", ["dataset=sine"], ["ablation.csv", "drift_response.csv"]),
        ("drift_types", ["study.datasets=[sea,regions]"], ["drift_types.csv", "drift_types.pdf"]),
        (
            "real_streams",
            ["dataset=rbf", "study.models=[br,refit,label_history]", "model.n_trees=3"],
            ["accuracy.csv", "log_loss.csv"],
        ),
        ("label_delay", ["dataset=rbf"], ["sensitivity.csv", "curves.pdf"]),
        (
            "br_search",
            ["dataset=led", "study.n_trials=12"],
            ["importance.pdf", "slices.pdf", "blocks.pdf", "winner.pdf", "stopped.csv"],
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
    assert set(runs["status"]) - {"pruned"} == {"finished"}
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
    assert page.inner_text(".step code") == f"\\input{{reports/{name}/scores.tex}}"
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
