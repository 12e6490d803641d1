"""A stated decision, from `choose` to the saved model and its server."""

import shlex

import numpy as np
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import sales_frame, same_state
from scipy.special import expit
from services import client_of, enter, new_folder
from sklearn.metrics import mean_pinball_loss

import brstudy
from brstudy.config.overrides import parse_overrides
from brstudy.errors import UserError
from brstudy.reports.findings.gains import constant_rules, flags_table, gain_of
from brstudy.reports.findings.leaderboards import leaderboards
from brstudy.reports.findings.learner_names import learner_names
from brstudy.reports.findings.overview import datasets_table
from brstudy.saved_models.predicting import predict_file
from brstudy.server.export import export
from brstudy.server.service import Service

N_STUDIED = 3000
CHOOSE = ["+study=choose", "dataset=file", "dataset.path=e.csv", "study.seeds=1", "workers=1"]
QUICK = [*CHOOSE, "study.n_trials=1", "study.models=[linear,majority]", "report=false"]


def claims_frame(n=6000):
    """Generated: ten claims a day, whose risk is much higher in some months than in others."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2022-01-01", periods=n // 10).repeat(10)
    amount = (rng.normal(size=n) + np.sin(np.arange(n) / 300)).round(3) + 0.0
    is_fraud = rng.random(n) < expit(1.5 * amount - 3.5)
    frame = pd.DataFrame(
        {"day": days.astype(str), "amount": amount, "age": rng.integers(18, 80, n)}
    )
    return frame.assign(state=np.where(is_fraud, "is fraud", "ok"))


CLAIMS = claims_frame()
LATER = CLAIMS[N_STUDIED:].drop(columns="state")


def chosen(tmp_path_factory, frame, *words):
    directory = tmp_path_factory.mktemp("decided")
    frame.to_csv(directory / "e.csv", index=False)
    return finish_study(directory, *QUICK, f"dataset.target={frame.columns[-1]}", *words)


@pytest.fixture(scope="module")
def by_costs(tmp_path_factory):
    return chosen(tmp_path_factory, CLAIMS[:N_STUDIED], "trainer.costs={is fraud:900,ok:100}")


@pytest.fixture(scope="module")
def by_share(tmp_path_factory):
    return chosen(tmp_path_factory, CLAIMS[:N_STUDIED], "trainer.flag_share=0.1")


def board_of(study):
    (board,) = leaderboards(study.load())
    return board


def model_of(study):
    return brstudy.load_model(study.report / "model")


def test_costs_pick_the_winner_and_its_gain_is_what_its_probabilities_give(by_costs):
    board = board_of(by_costs)
    checked = board.trace[board.first_reported :]
    is_fraud, is_flagged = checked["label"] == 0, checked["p_0"] > 0.1
    cost = (900 * (is_fraud & ~is_flagged) + 100 * (~is_fraud & is_flagged)).mean()
    gain = gain_of(board)
    assert by_costs.table("standings")["mean"][0] == pytest.approx(cost) == gain.own
    assert cost < gain.trivial <= min(900 * is_fraud.mean(), 100 * (~is_fraud).mean())
    assert "where its probability is above 0.1." in by_costs.output
    assert f"would have cost {cost:.2f} per row" in by_costs.output


def test_a_baseline_is_not_said_to_answer_as_it_would_without_costs(by_costs):
    study = by_costs.load()
    for text in (datasets_table(study).caption, learner_names(study)["majority"]):
        assert "stated decision" in text and "most frequent" not in text
    assert "Accuracy here scores the answers that follow the stated decision" in by_costs.output
    assert "Margin over deciding by the most frequent label" in by_costs.output


def test_the_saved_model_answers_by_the_costs(by_costs):
    model = model_of(by_costs)
    chances = model.predict_proba(LATER)["is fraud"]
    assert list(model.predict(LATER) == "is fraud") == list(chances > 0.1)
    assert chances.between(0.1, 0.5).any()
    asked = model.ask(LATER, range(len(LATER)))
    assert list(asked["prediction"] == "is fraud") == list(asked["is fraud"] > 0.1)


def test_a_share_holds_in_each_month_of_the_study_where_a_fixed_threshold_would_not(by_share):
    board = board_of(by_share)
    months = CLAIMS["day"][:N_STUDIED].str[:7]
    moving = (board.trace["prediction"] == 0).groupby(months).mean()
    fixed = (board.trace["p_0"] > board.trace["p_0"].quantile(0.9)).groupby(months).mean()
    assert moving.between(0.08, 0.12).all() and fixed.min() < 0.02 < 0.2 < fixed.max()
    assert list(flags_table(board.study).data["flagged"]) == pytest.approx(list(moving))


def test_the_gain_of_a_share_is_over_flagging_as_many_at_random(by_share):
    board = board_of(by_share)
    checked = board.trace[board.first_reported :]
    is_flagged = checked["prediction"] == 0
    gain = gain_of(board)
    assert gain.own == pytest.approx(is_flagged[checked["label"] == 0].mean())
    assert gain.own > 2 * gain.trivial >= 2 * is_flagged.mean()


def test_a_share_holds_in_predict_and_in_a_file_and_neither_changes_the_model(by_share, tmp_path):
    model = model_of(by_share)
    answers = model.predict(LATER)
    by_month = pd.Series(answers == "is fraud", LATER.index).groupby(LATER["day"].str[:7]).mean()
    assert by_month[1:-1].between(0.08, 0.12).all()
    assert same_state(model, model_of(by_share))
    LATER.to_csv(tmp_path / "later.csv", index=False)
    predict_file(by_share.report / "model", str(tmp_path / "later.csv"), tmp_path / "out.csv", [])
    assert list(pd.read_csv(tmp_path / "out.csv")["prediction"]) == list(answers)


def test_a_server_flags_what_python_does_also_across_a_restart(by_share, tmp_path):
    model, n_rows = model_of(by_share), 400
    later = CLAIMS[N_STUDIED : N_STUDIED + n_rows]
    expected = list(model_of(by_share).learn(later, later["state"]))

    folder, labels = new_folder(tmp_path, model), []
    for first in (0, n_rows // 2):
        with folder.held(), client_of(service := Service(folder)) as client:
            for start in range(first, first + n_rows // 2, 10):
                day, ids = slice(start, start + 10), list(range(start, start + 10))
                rows, states = LATER[day].to_dict("records"), list(CLAIMS["state"][N_STUDIED:][day])
                labels += client.post("ask", {"rows": rows, "ids": ids}).json()["labels"]
                client.post("tell", {"ids": ids, "labels": states})
            status = client.get("status").json()
        service.close()
    assert labels == expected and status["decision"] == {"flag_share": 0.1}
    is_flagged = (np.array(labels) == "is fraud")[10:]  # the first day's rows are not scored
    recall = is_flagged[later["state"][10:] == "is fraud"].mean()
    assert (status["recent"]["flagged"], status["recent"]["recall"]) == (is_flagged.mean(), recall)


def test_a_model_that_flags_a_share_refuses_a_third_class(by_share):
    with pytest.raises(UserError, match="has only two"):
        model_of(by_share).learn(LATER[:1], ["unsure"], new_classes=True)


def test_a_new_class_costs_as_much_to_miss_as_the_cheapest_stated_mistake(by_costs):
    model = model_of(by_costs)
    model.learn(LATER[:600], ["unsure"] * 600, new_classes=True)
    weighted = model.predict_proba(LATER) * [900, 100, 100]
    assert list(model.predict(LATER)) == list(weighted.idxmax(axis=1))
    assert "unsure" in model.predict(LATER)


def test_a_service_names_a_challengers_other_decision_and_passes_its_own_on(
    by_costs, by_share, here, capsys
):
    folder = new_folder(here, model_of(by_costs))
    enter(folder, model_of(by_share))
    assert "Its answers follow trainer.flag_share=0.1" in capsys.readouterr().out
    with folder.held():
        service = Service(folder)
        service.ask(LATER[:2].to_dict("records"), [1, 2])
        service.tell([1, 2], ["ok", "is fraud"])
        service.close()
    export(folder, here / "traffic.csv")
    words = shlex.split(capsys.readouterr().out.splitlines()[-1])[3:]
    assert parse_overrides(words).values["trainer.costs"] == {"is fraud": 900, "ok": 100}


def test_a_challenger_is_judged_by_the_champions_costs(by_costs, by_share, tmp_path):
    folder = new_folder(tmp_path, model_of(by_costs))
    enter(folder, model_of(by_share))
    later = CLAIMS[N_STUDIED:]
    rows, ids = LATER.to_dict("records"), list(range(len(later)))
    with folder.held(), client_of(service := Service(folder)) as client:
        client.post("ask", {"rows": rows, "ids": ids})
        client.post("tell", {"ids": ids, "labels": list(later["state"])})
        margin = client.get("status").json()["challenger"]["margins"]["cost"]
    service.close()
    for role, study in (("champion", by_costs), ("own", by_share)):
        is_wrong = model_of(study).ask(LATER, ids)["prediction"].to_numpy() != later["state"]
        cost = (is_wrong * later["state"].map({"is fraud": 900, "ok": 100})).mean()
        assert margin[role] == pytest.approx(cost)


def test_a_quantitys_cost_is_the_pinball_loss_and_its_answers_are_raised(tmp_path_factory):
    frame = sales_frame(300).drop(columns="counted")
    words = "trainer.costs={under:3,over:1}", "study.models=[linear_history,no_change]"
    study = chosen(tmp_path_factory, frame, *words)
    board = board_of(study)
    checked = board.trace[board.first_reported :]
    loss = mean_pinball_loss(checked["label"], checked["prediction"], alpha=0.75)
    assert gain_of(board).own == pytest.approx(4 * loss)
    constant = np.quantile(checked["label"], 0.75, method="inverted_cdf")
    (scores,) = constant_rules(board, gain_of(board).metric).values()
    trivial = mean_pinball_loss(checked["label"], [constant] * len(checked), alpha=0.75)
    assert scores[0].mean() == pytest.approx(4 * trivial)
    assert 0.65 < (checked["label"] <= checked["prediction"]).mean() < 0.9
