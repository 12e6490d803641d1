"""Space-filling designs, and what a search says of its settings."""

import os

import pytest
from finished_study import finish_study
from helpers import SMALL, write

from brstudy import run_study
from brstudy.errors import UserError

# Its accuracy is 0.5 + 0.4 × skill, a tenth less if it is clumsy; `idle` changes nothing.
KNOWN = """
    import numpy as np
    from brstudy.learners.base import Learner

    class Known(Learner):
        def __init__(self, schema, seed=0, skill: float = 0.5, idle: int = 1, manner: str = "deft"):
            super().__init__(schema, seed)
            self.accuracy = 0.5 + 0.4 * skill - 0.1 * (manner == "clumsy")

        def predict(self, X):
            return np.zeros(len(X), int)

        def test_then_train(self, X, y):
            return np.where(np.arange(len(y)) < self.accuracy * len(y), y, 1 - y)
"""


@pytest.fixture(scope="module")
def first_points(tmp_path_factory):
    directory = tmp_path_factory.mktemp("first_points")
    write(directory / "known.py", KNOWN)
    write(
        directory / "conf/model/known.yaml",
        """
        _target_: known.Known
        search:
          skill: {type: float, low: 0, high: 1}
          idle: {type: int, low: 1, high: 9}
          manner: {type: categorical, choices: [deft, clumsy]}
        """,
    )
    return finish_study(directory, "model=known", *SMALL, "study.n_points=20")


@pytest.fixture(scope="module")
def design(first_points, tmp_path_factory):
    """The same design, raised to 48 points."""
    directory = tmp_path_factory.mktemp("design")
    first_points.copy_to(directory)
    return finish_study(directory, "model=known", *SMALL, "study.n_points=48", "report=true")


def test_more_points_add_to_the_same_design(first_points, design):
    assert list(design.runs["run_id"][:20]) == list(first_points.runs["run_id"])


def test_each_point_has_its_own_seed(design):
    assert design.runs["seed"].is_unique


def test_a_design_over_a_users_space_gives_its_true_effects(design):
    effects = design.table("effects", index_col="setting")
    of_skill = (0.4**2 / 12) / (0.4**2 / 12 + 0.1**2 / 4)
    assert list(effects["total"]) == pytest.approx([of_skill, 0, 1 - of_skill, 0], abs=0.02)
    assert list(effects["verdict"][:3]) == ["matters", "minor", "matters"]
    assert "What matters most: skill on sine." in design.output


def test_a_design_gives_the_true_ranges_near_the_best(design):
    ranges = design.table("ranges", index_col="setting")
    skill = ranges.loc["model.skill"]
    assert skill["low"] == pytest.approx(float(skill["best"]) - 0.01 / 0.4, abs=0.025)
    assert list(ranges["range"][1:]) == ["any", "deft"]


def test_a_designs_report_has_its_tables_and_figures(design):
    assert {"interactions.tex", "importance.pdf", "trials.csv"} < set(os.listdir(design.report))


def test_a_search_says_when_its_trials_or_seeds_cannot_tell(here, capsys):
    space = ["study.space.model.delta={type:float,low:1,high:15}"]
    space += ["study.space.model.lr={type:log,low:0.001,high:0.002}"]
    run_study(*space, "study.n_trials=5", "study.seeds=2", "model.width=8", *SMALL)
    output = capsys.readouterr().out
    assert "5 trials cannot tell which setting matters most" in output
    assert "2 seeds are too few to tell whether tuning beat the defaults" in output


def test_a_design_is_no_grid_or_search(here):
    with pytest.raises(UserError, match="A design has no grid or search"):
        run_study("+study=br_sensitivity", "study.n_trials=5")
