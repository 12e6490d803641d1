"""`study.pruner=halving`."""

import math
from types import SimpleNamespace

import numpy as np
import optuna
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import flights_frame, mlflow_client, mlflow_runs, results, write
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from brstudy import load_results, run_study
from brstudy.analysis.ranking import ranks
from brstudy.errors import UserError
from brstudy.evaluation.run import evaluate
from brstudy.evaluation.rungs import Rung, rung_samples
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.reports.findings.importance import importance_findings
from brstudy.streams.files.stream import FileStream
from brstudy.streams.generators import Sine
from brstudy.study.halving import _bar

# It knows the rule, and errs as often as its settings say. It notes how many rows it has learnt.
ERRING = """
    import numpy as np
    from brstudy.learners.base import Learner
    from brstudy.schema import Schema
    from brstudy.streams.base import Stream

    class Signs(Stream):
        n_samples, schema = 3200, Schema(1, 2)

        def blocks(self, seed):
            X = np.random.default_rng(seed).normal(size=(3200, 1))
            yield X, (X[:, 0] > 0).astype(int)

    class Erring(Learner):
        standardise = False
        search = {name: {"type": "float", "low": 0, "high": 0.4} for name in ("error", "idle")}

        def __init__(self, schema, seed=0, error: float = 0.3, idle: float = 0.1, frail: float = 0):
            super().__init__(schema, seed)
            self.error = error
            if seed == 2 and error < frail:
                raise RuntimeError("too good to last")

        def predict(self, X):
            return ((X[:, 0] > 0) ^ (1e6 * abs(X[:, 0]) % 1 < self.error)).astype(int)

        def test_then_train(self, X, y):
            with open("learnt.txt", "a") as file:
                print(len(y), file=file)
            return self.predict(X)
"""
STUDY = ["+study=br_search", "dataset=signs", "model=erring", "study.seeds=3", "report=false"]
STUDY += ["workers=1"]
RUNGS = [200, 400, 800, 1600]


def install(directory):
    write(directory / "erring.py", ERRING)
    write(directory / "conf/model/erring.yaml", "_target_: erring.Erring\n")
    write(directory / "conf/dataset/signs.yaml", "_target_: erring.Signs\n")


def trials():
    return pd.read_csv("reports/br_search/trials.csv")


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    directory = tmp_path_factory.mktemp("halving")
    install(directory)
    return finish_study(directory, *STUDY, "study.n_trials=32")


@pytest.fixture
def firsts(search):
    """Each trial's run with the first seed, by the trial's number."""
    return search.runs.query("phase == 'tuning' and seed == 0").set_index("number")


@pytest.fixture
def stopped(firsts):
    return firsts[firsts["n_samples"] < 3200]


def test_a_search_stops_the_worse_half_at_each_rung(search, firsts):
    study = search.load()
    seen = {stop: [] for stop in RUNGS}  # the rule, replayed on the traces
    for start in range(0, 32, 4):
        seen = {stop: scores[-12:] for stop, scores in seen.items()}
        bars = {s: sorted(v)[-max(len(v) // 2, 1)] if v else 0 for s, v in seen.items()}
        for run in firsts[start : start + 4].itertuples():
            trace, end = study.trace(run.run_id), 3200
            for stop in RUNGS:
                seen[stop].append((trace["prediction"] == trace["label"])[stop // 3 : stop].mean())
                if seen[stop][-1] < bars[stop]:
                    end = stop
                    break
            assert run.n_samples == len(trace) == end


def test_a_stopped_run_is_pruned_and_has_a_cost_but_no_score(stopped):
    assert len(stopped) > 5 and set(stopped["status"]) == {"pruned"}
    assert stopped["accuracy"].isna().all() and (stopped["cpu_seconds"] > 0).all()


def test_no_run_is_started_twice(search):
    assert np.loadtxt(search.directory / "learnt.txt").sum() == search.runs["n_samples"].sum()


def test_only_the_two_best_trials_get_the_other_seeds(search, firsts):
    table = search.table("trials")
    complete = table[table["state"] == "complete"]
    assert set(complete["number"]) == set(firsts["accuracy"].nlargest(2).index)
    assert len(search.runs.query("phase == 'tuning'")) == 32 + 2 * 2
    assert table["value"].count() == 2


def test_the_search_finds_a_good_setting(search):
    assert (search.runs.query("phase == 'tuned'")["model.error"] < 0.05).all()


def test_optuna_shows_where_each_trial_stopped(search, firsts):
    storage = f"sqlite:///{search.directory}/mlruns/optuna.db"
    study = optuna.load_study(study_name=optuna.get_all_study_names(storage)[0], storage=storage)
    states = [trial.state.name.lower() for trial in study.trials]
    assert states == list(search.table("trials")["state"])
    assert [trial.last_step for trial in study.trials] == list(firsts["n_samples"])


def test_mlflow_marks_the_stopped_runs_and_gives_them_no_score(search, stopped):
    runs = mlflow_runs(mlflow_client(search.directory), "br_search")
    marked = [run for run in runs if "(pruned at" in run.info.run_name]
    assert len(marked) == 2 * len(stopped)  # each run, and its parent
    assert not any("accuracy" in run.data.metrics for run in marked)


def test_the_setting_that_matters_is_found_although_trials_were_stopped(search):
    assert "error matters most" in importance_findings(search.load())[0]


def test_it_is_the_same_search_in_parts_on_two_workers_and_under_a_time_budget(here, capsys):
    install(here)
    whole, table = run_study(*STUDY, "study.n_trials=12"), trials()
    again = [*STUDY, "name=again", "reuse=false", "workers=2"]
    first = run_study(*again, "study.n_trials=6").query("phase == 'tuning' and seed == 0")
    run_study(*again, "study.n_trials=12", "study.time_budget=0.001")
    assert "The time budget ran out after 8 trials" in capsys.readouterr().out
    assert "tuned" in set(load_results("again")["phase"])
    runs = run_study(*again, "study.n_trials=12", "study.time_budget=0.001s")
    assert "time budget" not in capsys.readouterr().out
    assert results(runs).equals(results(whole)) and set(first["run_id"]) < set(runs["run_id"])
    assert pd.read_csv("reports/again/trials.csv").equals(table)


def test_a_survivor_that_fails_with_a_later_seed_gives_way_to_the_next(here):
    install(here)
    space = "study.space.model.error={type:categorical,choices:[0.01,0.02,0.1,0.2]}"
    sampler = "study.sampler={_target_:optuna.samplers.GridSampler}"
    runs = run_study(*STUDY, space, sampler, "model.frail=0.05")
    states = trials().sort_values("model.error")["state"]
    assert list(states) == ["failed", "failed", "complete", "complete"]
    assert set(runs.loc[runs["phase"] == "tuned", "model.error"]) == {0.1}


def test_pruned_trials_do_not_count_as_a_comparisons_seeds(here, capsys):
    install(here)
    study = ["dataset=signs", "study.models=[erring,majority]", "study.seeds=5", "report=false"]
    runs = run_study(*study, "study.n_trials=4", "study.pruner=halving", "workers=1")
    assert "pruned" in set(runs["status"]) and "too few seeds" not in capsys.readouterr().out


def test_a_repeated_setting_is_run_once(here):
    install(here)
    space = "study.space.model.error={type:categorical,choices:[0.1,0.2,0.3]}"
    runs = run_study(*STUDY, space, "study.n_trials=12", "study.sampler=random")
    assert runs.query("phase == 'tuning' and seed == 0")["run_id"].nunique() == 3
    assert (trials().groupby("model.error")["state"].nunique() == 1).all()


@pytest.fixture(scope="module", params=["log_loss", "kappa_temporal"])
def late_labels(request, tmp_path_factory):
    """The evaluations of one run with label times: `plain`, and `paused` at a rung."""
    path = tmp_path_factory.mktemp("late_labels") / "e.csv"
    flights_frame(2000).to_csv(path, index=False)
    stream = FileStream(str(path), "status", label_time="landed")
    model = {"_target_": "brstudy.learners.linear.Linear"}
    config = {"model": model, "features": {"kind": "history"}, "trainer": {"score_pending": False}}
    plain, _ = evaluate(config, stream, 0, rungs=[])
    paused, run = evaluate(config, stream, 0, rungs=[Rung(300, 777, [request.param, "accuracy"])])
    return SimpleNamespace(
        objective=request.param, stream=stream, plain=plain, paused=paused, run=run
    )


def test_rungs_change_no_result(late_labels):
    plain, paused = late_labels.plain, late_labels.paused
    assert plain.files == paused.files
    assert plain.metrics[late_labels.objective] == paused.metrics[late_labels.objective]


def test_a_rung_scores_only_labels_that_come_in_time(late_labels):
    known = TrainerSettings(score_pending=False).known_by_end(late_labels.stream)[300:777]
    hits = (late_labels.run.predictions == late_labels.run.labels)[300:777]
    assert not known.all()
    assert late_labels.paused.metrics["rung/777/accuracy"] == hits[known].mean()


def test_rungs_wait_for_late_and_scarce_labels():
    def stops(**trainer):
        places = rung_samples(Sine(10_000), TrainerSettings(**trainer), (1 / 16, 1 / 4))
        return [(place.start, place.stop) for place in places]

    assert stops() == [(208, 625), (833, 2500)]
    assert stops(label_delay=2000) == stops(score_from=2000) == [(2166, 2500), (2666, 4000)]
    assert stops(label_share=0.1) == [(833, 2500)]


def test_an_undefined_score_stops_nothing_and_a_tie_goes_on():
    rung = Rung(0, 10, ["log_loss"], bar=[[-0.5]])
    assert [rung.stops([loss]) for loss in (math.nan, 0.4, 0.5, 0.6)] == [False] * 3 + [True]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=20))
def test_with_two_objectives_the_front_always_goes_on(points):
    rung = Rung(0, 10, ["accuracy", "kappa"], _bar(np.array(points, float)))
    for a, b in points:
        if not any(c >= a and d >= b and (c, d) != (a, b) for c, d in points):
            assert not rung.stops([a, b])
    assert rung.stops([-1, -1])


@given(st.lists(st.integers(0, 5), min_size=1, max_size=20))
def test_whole_trials_are_ranked_as_scipy_ranks_them(scores):
    assert list(ranks([{100: score} for score in scores])) == list(rankdata(-np.array(scores)))


def test_a_trial_gains_no_rank_by_having_met_no_bar():
    poor_but_whole, slow_starter = {10: 0.1, 20: 0.1}, {10: 0.2, 20: 0.9}
    stopped, good, failed = {10: 0.4}, {10: 0.8, 20: 0.8}, {}
    assert list(ranks([poor_but_whole, slow_starter, stopped, good, failed])) == [4, 1, 3, 2, 5]


@pytest.mark.parametrize(
    ("pruner", "seeds"), [("wilcoxon", 4), ("wilcoxon", "auto"), ("median", 1)]
)
def test_a_pruner_that_could_never_act_is_refused(here, pruner, seeds):
    with pytest.raises(UserError, match="could never stop a trial"):
        run_study("+study=br_search", f"study.pruner={pruner}", f"study.seeds={seeds}")


def test_halving_without_a_search_is_refused(here):
    with pytest.raises(UserError, match=r"set study\.n_trials"):
        run_study("study.pruner=halving")


def test_a_checking_part_is_for_the_held_out_runs_alone(here):
    install(here)
    runs = run_study(*STUDY, "study.n_trials=2", "trainer.check_from=3000")
    assert set(runs["status"]) == {"finished"}


def test_the_checking_part_starts_at_its_sample_although_earlier_labels_never_come(here):
    frame = flights_frame(1000).dropna(subset="status").reset_index(drop=True)
    frame.loc[:200:2, "landed"] = frame["landed"].max() + pd.Timedelta(days=1)
    frame.to_csv("e.csv", index=False)
    stream = FileStream("e.csv", "status", time="due", label_time="landed")
    trainer = {"score_pending": False, "check_from": 500}
    config = {"model": {"_target_": "brstudy.learners.linear.Linear"}, "features": {}}
    evaluation, run = evaluate(config | {"trainer": trainer}, stream, 0)
    known = TrainerSettings(**trainer).known_by_end(stream)
    hits = (run.predictions == run.labels)[500:][known[500:]]
    assert not known[:500].all() and evaluation.metrics["check/accuracy"] == hits.mean()
