"""The first screen of a choice: its ties, its warnings, and its paths once it has moved."""

import re
import shlex
from contextlib import chdir

import nbformat
import numpy as np
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import write
from playwright.sync_api import expect

from brstudy.analysis.statistics import Interval
from brstudy.errors import UserError
from brstudy.evaluation.metrics import METRICS
from brstudy.reports import choice_figures, recommendation, series_figures
from brstudy.reports import page as pages
from brstudy.reports.findings.drift_causes import _loss_before_alarms
from brstudy.reports.findings.leaderboards import leaderboards
from brstudy.reports.findings.learner_names import learner_names
from brstudy.reports.findings.ties import choice_merit
from brstudy.reports.findings.wording import margin_in_words
from brstudy.reports.output.earlier_page import move_page
from brstudy.reports.output.notebooks import _leave_copy, find_notebook
from brstudy.reports.web.document import page_html

NAME = "it's mine"
STUDY = ["+study=close", f'name="{NAME}"', "report=false", "workers=1"]


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    """The rule reverses on the checking part, so only there does fast learning pay."""
    directory = tmp_path_factory.mktemp("answers")
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    is_reversed = (np.arange(2000) >= 1300) & (np.arange(2000) // 50 % 2 == 0)
    state = (x > 0) ^ is_reversed ^ (rng.random(2000) < 0.1)
    pd.DataFrame({"x": x, "state": state}).to_csv(directory / "e.csv", index=False)
    write(
        directory / "studies/close.yaml",
        """
        study:
          datasets: [{path: e.csv, target: state}]
          models: [usual, twin, fast, majority]
          variants:
            usual: {base: linear, lr: 0.03}
            twin: {base: linear, lr: 0.03}
            fast: {base: linear, lr: 0.5}
          objective: loss
          n_trials: 1
          incumbent: usual
          check_fraction: 0.5
          save_model: true
          notebook: choose
        """,
    )
    done = finish_study(directory, *STUDY)
    write_page(done.load())
    return done


def write_page(study):
    """Make the top of the page in this process, which spares the start of a kernel."""
    shown = []
    with pytest.MonkeyPatch.context() as patch, chdir(study.directory):
        patch.setattr(pages, "_show", shown.append)
        page = pages.Page(study.name)
        page.answers(recommendation.answers(study))
        page.table(recommendation.standings_table(study))
    _leave_copy(find_notebook("choose", study.directory), study)
    (study.folder / "report.html").write_text(page_html(study, "".join(shown), "choose.ipynb"))
    pages.remember_outputs(study.folder, [study.folder / "report.html"])


@pytest.mark.parametrize(
    ("margin", "metric", "words"),
    [
        (
            (-0.014, -0.027, -0.001),
            "log_loss",
            "0.0140 lower log loss (95% interval: 0.0010 to 0.0270 lower)",
        ),
        (
            (0.01, -0.02, 0.04),
            "accuracy",
            "1.00 points higher accuracy (95% interval: 2.00 lower to 4.00 higher)",
        ),
        ((-2e-6, -2e-5, 2e-5), "log_loss", "almost the same log loss"),
        ((0, 0, 0), "accuracy", "the same accuracy"),
        ((2.5, np.nan, np.nan), "rmse", "2.500 higher RMSE"),
    ],
)
def test_a_margin_is_said_without_a_sign(margin, metric, words):
    assert margin_in_words(Interval(*margin, 1), METRICS[metric], 1.0) == words


def test_a_tie_is_named_with_the_reason_for_the_choice(chosen):
    assert re.search(r"A tie: these samples cannot tell usual from .*twin", chosen.output)
    assert "usual was taken because it is the default choice, and no other was" in chosen.output


def test_a_winner_that_is_clearly_behind_is_a_warning(chosen):
    standings = chosen.table("standings", index_col="learner")
    assert list(standings["standing"][["usual", "twin", "fast"]]) == [
        "chosen",
        "tie",
        "clearly ahead",
    ]
    margin = standings["mean"]["usual"] - standings["mean"]["fast"]
    assert standings["margin"]["fast"] == pytest.approx(-margin)
    assert "Warning: usual is clearly behind fast" in chosen.output
    assert f"where fast has {margin:.4f} lower log loss" in chosen.output


def test_rounding_error_is_no_lead(chosen):
    (board,) = leaderboards(chosen.load())
    first, second = board.ranked[:2]
    board.study.trials[first].choice_values = [0.2428748451053284]
    board.study.trials[second].choice_values = [0.24287484510532842]
    assert choice_merit(board, first) == choice_merit(board, second)


def test_the_log_loss_before_an_alarm_is_given(chosen):
    (board,) = leaderboards(chosen.load())
    trace = board.trace
    losses = -np.log(np.where(trace["label"], trace["p_1"], trace["p_0"]))
    said = _loss_before_alarms(board, [1349])
    assert f"was {losses[1250:1350].mean():.2f} on the 100 samples up to sample 1,350" in said
    assert f"against {losses[650:1250].mean():.2f}" in said


def test_both_figures_draw_the_winner_under_one_name_and_colour(chosen):
    study = chosen.load()
    (board,) = leaderboards(study)
    name = board.label(board.ranked[0])
    plot = series_figures.objective_figure(study)
    (curves,) = study.curves(board.runs(board.ranked[0]))
    drawn = plot.data.loc[plot.data["line"] == name, "value"]
    assert list(drawn) == pytest.approx(curves.metrics["log_loss"].values)
    (legend,) = plot.figure.legends
    colours = {
        text.get_text(): line.get_color()
        for text, line in zip(legend.texts, legend.get_lines(), strict=True)
    }
    lines = choice_figures.drifts_figure(study).figure.axes[0].lines
    shared = {line.get_label(): line.get_color() for line in lines if line.get_label() in colours}
    assert len(shared) == 2 and shared.items() <= colours.items()


def test_a_released_notebook_gets_the_same_warnings_and_steps(chosen, monkeypatch):
    shown = []
    monkeypatch.setattr(pages, "_show", shown.append)
    monkeypatch.chdir(chosen.directory)
    page = pages.Page(NAME)
    page.lead(recommendation.recommendation(page.study))
    assert "Warning</strong> usual is clearly behind" in shown[0] and "load_model(" in shown[0]


def test_a_variant_is_explained_by_its_class_and_its_settings(chosen):
    explained = learner_names(chosen.load())
    assert re.fullmatch("A linear model .* alone.* It is linear with lr=0.5.", explained["fast"])
    assert explained["majority"].startswith("A baseline")


@pytest.fixture(scope="module")
def rerun(chosen, tmp_path_factory):
    """The same study with other learners, after the user has edited its notebook."""
    directory = tmp_path_factory.mktemp("rerun")
    chosen.copy_to(directory)
    path = directory / "reports" / NAME / "choose.ipynb"
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_markdown_cell("My note"))
    nbformat.write(notebook, path)
    return finish_study(directory, *STUDY, "study.models=[fast]")


def paths_in_steps(page):
    load, serve = page.locator(".step code").all_inner_texts()
    return {eval(load.partition("load_model(")[2][:-1]), shlex.split(serve)[-1]}


class TestThePage:
    @pytest.mark.parametrize("width", [1280, 390])
    def test_the_first_screen_holds_the_answer_and_the_models_lines(self, chosen, page, width):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto((chosen.report / "report.html").as_uri())
        for part in (".lead", ".tie", ".size", ".warning", ".step:last-of-type code"):
            expect(page.locator(part)).to_be_in_viewport(ratio=1)
        expect(page.get_by_text("This assumes that each label")).to_be_hidden()
        assert paths_in_steps(page) == {f"reports/{NAME}/model"}

    def test_an_earlier_page_points_to_its_own_model_and_files(self, rerun, page):
        earlier = rerun.report / "earlier/1"
        page.goto((earlier / "report.html").as_uri())
        expect(page.get_by_text("These are earlier results")).to_be_in_viewport()
        assert paths_in_steps(page) == {f"reports/{NAME}/earlier/1/model"}
        assert f"usual is saved in reports/{NAME}/earlier/1/model." in page.inner_text(".next")
        files = page.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
        files = [file for file in files if not file.startswith(("#", "http", "../"))]
        assert "choose.ipynb" in files and all((earlier / file).exists() for file in files)


def test_an_earlier_notebook_shows_and_writes_its_own_results(rerun, monkeypatch):
    current = (rerun.report / "standings.csv").read_bytes()
    earlier = rerun.report / "earlier/1"
    (earlier / "standings.csv").unlink()
    cells = nbformat.read(earlier / "choose.ipynb", 4).cells
    monkeypatch.setattr(pages, "_show", lambda _: None)
    monkeypatch.chdir(rerun.directory)
    exec(f"{cells[1].source}\n{cells[2].source}", {})
    assert pd.read_csv(earlier / "standings.csv")["learner"][0] == "usual"
    assert (rerun.report / "standings.csv").read_bytes() == current

    monkeypatch.chdir(earlier)
    assert pages.Page(NAME).study.folder == earlier


def test_an_edited_notebook_stays_and_is_kept_with_its_results_too(rerun):
    for folder in (rerun.report, rerun.report / "earlier/1"):
        assert nbformat.read(folder / "choose.ipynb", 4).cells[-1].source == "My note"
    assert "earlier=" not in (rerun.report / "choose.ipynb").read_text()


def test_earlier_results_without_their_definition_are_refused(rerun, here):
    rerun.copy_to(here)
    (here / "reports" / NAME / "earlier/1/.study.json").unlink()
    with pytest.raises(UserError, match="kept without their definition"):
        pages.Page(NAME, earlier=1)


def test_a_page_of_an_earlier_release_is_pointed_at_its_own_model(tmp_path):
    earlier = tmp_path / "mine/earlier/2"
    earlier.mkdir(parents=True)
    old = "<h1>mine</h1>br has learnt all 9 samples, and is saved in reports/mine/model."
    (tmp_path / "mine/report.html").write_text(old)
    move_page(tmp_path / "mine/report.html", earlier)
    assert "saved in reports/mine/earlier/2/model." in (earlier / "report.html").read_text()
