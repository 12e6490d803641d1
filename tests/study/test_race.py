"""How `choose` drops learners, tunes few, and picks."""

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, results, same_state

from brstudy import from_frame, load_model, load_trace, run_study
from brstudy.errors import UserError
from brstudy.learners.base import Learner
from brstudy.learners.refit import Refit
from brstudy.schema import Schema


class Erring(Learner):
    """It knows the rule. It errs on a share of the rows, which falls as it learns if it is slow."""

    standardise = False

    def __init__(
        self, schema, seed=0, error: float = 0.2, salt: int = 1, slow: float = 0, end: int = 10**9
    ):
        super().__init__(schema, seed)
        self.error, self.salt, self.slow, self.n = error, salt, slow, 0
        self.end, self.column = end, schema.feature_names.index("x")

    def predict(self, X):
        x, seen = X[:, self.column], self.n + np.arange(len(X))
        error = np.minimum(self.error + self.slow / (seen + 1), 0.5)
        return ((x > 0) ^ (1e4 * self.salt * abs(x) % 1 < error)).astype(int)

    def test_then_train(self, X, y):
        predictions = self.predict(X)
        self.n += len(X)
        if self.n > self.end:
            raise RuntimeError("worn out")
        return predictions


class Rival(Erring):
    search = {"error": {"type": "float", "low": 0.05, "high": 0.3}}  # noqa: RUF012


def race(**models):
    x = np.random.default_rng(0).normal(size=9000)
    stream = from_frame(pd.DataFrame({"x": x, "y": (x > 0).astype(int)}), target="y")
    study = {"study.models": list(models), "study.incumbent": next(iter(models))}
    quick = ["study.objective=accuracy", "study.save_model=false", "report=false", "workers=1"]
    runs = run_study("+study=choose", study, *quick, datasets={"signs": stream}, models=models)
    return runs, pd.read_csv("reports/choose/standings.csv")


def test_a_hopeless_learner_is_dropped_and_a_slow_starter_still_wins(here, capsys):
    runs, standings = race(
        usual={"_target_": Erring},
        poor={"_target_": Rival, "error": 0.4},
        slow={"_target_": Erring, "error": 0, "slow": 500},
    )
    poor = runs[runs["model"] == "poor"]
    assert set(poor["phase"]) == {"heat"} and list(poor["status"])[-1] == "pruned"
    assert poor["n_samples"].max() == 2700 and list(standings["learner"]) == ["slow", "usual"]
    assert "clearly behind: poor." in capsys.readouterr().out


def test_a_lucky_rival_does_not_replace_the_incumbent(here, capsys):
    twins = {f"twin{salt}": {"_target_": Erring, "salt": salt} for salt in (3, 7, 11)}
    _, standings = race(usual={"_target_": Erring, "error": 0.203}, **twins)
    assert standings["learner"][0] == "usual" and standings["choice"].idxmax() > 0
    assert "not clearly better than the default usual" in capsys.readouterr().out


def test_a_learner_that_fails_later_takes_nobody_with_it(here, capsys):
    _, standings = race(
        frail={"_target_": Erring, "error": 0, "end": 5000}, steady={"_target_": Erring}
    )
    output = capsys.readouterr().out
    assert list(standings["learner"]) == ["steady"] and "Dropped" not in output
    assert "frail could not win, since it failed: RuntimeError: worn out" in output


def test_only_a_rival_that_has_led_is_tuned(here):
    runs, standings = race(
        usual={"_target_": Erring},
        ahead={"_target_": Rival, "error": 0.195},
        level={"_target_": Rival, "error": 0.201},
    )
    assert set(runs.loc[runs["phase"] == "tuning", "model"]) == {"ahead"}
    assert standings["learner"][0] == "ahead" and standings["mean"][0] > 0.9


@pytest.mark.parametrize(("error", "winner"), [(0.2005, "plain"), (0.23, "reader")])
def test_history_is_used_only_where_it_helps(here, error, winner):
    _, standings = race(
        reader={"_target_": Erring, "features": "history"},
        plain={"_target_": Erring, "error": error},
    )
    assert standings["learner"][0] == winner


def test_the_incumbents_model_is_that_of_a_run_of_its_own(here):
    events_frame(900).to_csv("e.csv")
    study = ["+study=choose", "dataset=file", "dataset.path=e.csv", "dataset.target=state"]
    study += ["model=linear", "study.seeds=1", "trainer.label_delay=5", "report=false"]
    saved = []
    for incumbent in ("linear", "null"):
        runs = run_study(*study, "study.n_trials=1", f"study.incumbent={incumbent}", "reuse=false")
        kept = runs[runs["phase"] == "model"]
        trace = load_trace("choose", kept["run_id"].iloc[0])
        saved.append((results(kept), trace, load_model("reports/choose/model")))
        (here / "mlruns").rename(here / incumbent)
    (runs, trace, model), (other_runs, other_trace, other_model) = saved
    assert runs.equals(other_runs) and trace.equals(other_trace) and same_state(model, other_model)


def test_an_unknown_incumbent_is_refused(here):
    with pytest.raises(UserError, match="abbr"):
        run_study("+study=choose", "study.incumbent=abbr")


def test_refits_are_rarer_where_each_is_slow():
    schemas = [Schema(10, 2), Schema(60, 2), Schema(10, 5), Schema(10, 100)]
    assert [Refit(each, growth="auto").growth for each in schemas] == [0.1, 0.2, 0.5, 1]
    assert [Refit.is_costly(each) for each in schemas] == [False, False, False, True]
