"""What halving saves, and what it costs in score. Name the parts to run, or none for both.

`whole` sets `br_search` against the same search without a pruner. `optuna` sets it against
Optuna's own TPE and Hyperband, which drive the same learner in one process. The rungs were chosen
on Sine, LED, RBF, Waveform, Weather and Electricity, so none of those is among these streams. Only
the number of rivals at a rung was also checked on Moving RBF and Insects.
"""

import io
import sys
import tempfile
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from joblib import Parallel, delayed

from brstudy import load_results, run_study
from brstudy.config.definition import define
from brstudy.config.ranges import suggest
from brstudy.evaluation.prequential import Prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.study.budget import TimeBudget
from brstudy.study.search import Search
from brstudy.study.trials import TrialFactory
from studies import timed

STREAMS = ["agrawal", "hyperplane", "moving_rbf", "insects", "nomao"]
SAMPLER_SEEDS = range(3)
N_TRIALS = (10, 20, 40, 80)
HYPERBAND_STEPS = 27  # Optuna's default factor of 3 then gives four brackets


def study_of(stream, seed):
    """The seed moves the sampler and the tuning data, and both searches share the held-out runs."""
    return ["+study=br_search", f"dataset={stream}", f"seed={seed}", "reuse=false"]


def outcome(runs):
    tuning = runs["phase"] == "tuning"
    return {
        "score": 100 * runs.loc[runs["phase"] == "tuned", "accuracy"].mean(),
        "tuning": runs.loc[tuning, "cpu_seconds"].sum(),
        "learner": runs["cpu_seconds"].sum(),
    }


def against_whole():
    rows = []
    for stream in STREAMS:
        for seed in SAMPLER_SEEDS:
            for pruner in ("none", "halving"):
                name = f"{stream}-{seed}-{pruner}"
                wall = timed(*study_of(stream, seed), f"study.pruner={pruner}", f"name={name}")[0]
                found = outcome(load_results(name)) | {"wall": wall}
                rows.append({"stream": stream, "pruner": pruner, **found})
                print(
                    name, {key: round(float(value), 2) for key, value in found.items()}, flush=True
                )
    table = pd.DataFrame(rows).groupby(["pruner", "stream"]).mean()
    whole, halved = (table.loc[pruner] for pruner in ("none", "halving"))
    whole.loc["all"], halved.loc["all"] = whole.mean(), halved.mean()
    summary = (whole / halved).drop(columns="score").add_suffix(" time saved, x")
    summary.insert(0, "halving - whole", halved["score"] - whole["score"])
    summary.insert(0, "whole", whole["score"])
    print(summary.round(2).to_string())


def search_on(stream, seed):
    definition = define(study_of(stream, seed), Path.cwd())
    return Search(definition, definition.sweeps[0], TrialFactory(), TimeBudget(None))


def new_run(search, point, seed):
    stream, config = search.factory.visible_stream(point)[0], point.config
    pipeline = Pipeline.from_config(config["model"], config["features"], stream.schema, seed)
    return Prequential(pipeline, stream, seed, TrainerSettings(**config["trainer"]))


def accuracy(trace):
    return np.mean((trace.predictions == trace.labels)[trace.first_scored :])


def hyperband(stream, seed, budgets):
    """The held-out score of Optuna's best trial as each budget of the learner's seconds ends."""
    search = search_on(stream, seed)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name=f"{stream}-{seed}",  # it decides the brackets
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(1, HYPERBAND_STEPS),
    )
    study.enqueue_trial({key: search.base.default(key) for key in search.space})
    spent, scores, held_out = 0.0, [], {}
    for budget in budgets:
        while spent < budget:
            trial = study.ask()
            run = new_run(search, search.tuning.varied(suggest(search.space, trial)), seed)
            for step in range(1, HYPERBAND_STEPS + 1):
                run.advance(run.length * step // HYPERBAND_STEPS)
                trial.report(score := accuracy(run.trace()), step)
                if step < HYPERBAND_STEPS and trial.should_prune():
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    break
            else:
                study.tell(trial, score)
            spent += run.stopwatch.cpu_seconds
        if (best := study.best_trial).number not in held_out:
            point = search.held_out.varied(best.params)
            traces = (new_run(search, point, each).finish() for each in search.fresh_seeds)
            held_out[best.number] = 100 * np.mean([accuracy(trace) for trace in traces])
        scores.append(held_out[best.number])
    return scores


def halving_curve(stream, seed):
    """More trials add to a search, so one study gives the whole curve."""
    points = []
    for n_trials in N_TRIALS:
        study = [*study_of(stream, seed), f"study.n_trials={n_trials}"]
        with redirect_stdout(None), redirect_stderr(io.StringIO()):
            points.append(outcome(run_study(*study, f"name={stream}-{seed}", "report=false")))
    return points


def against_optuna():
    cases = [(stream, seed) for stream in STREAMS for seed in SAMPLER_SEEDS]
    ours = [halving_curve(*case) for case in cases]
    theirs = Parallel(-1)(
        delayed(hyperband)(*case, [point["tuning"] for point in curve])
        for case, curve in zip(cases, ours, strict=True)
    )
    rows = [
        {"trials": n, "seconds": point["tuning"], "halving": point["score"], "optuna": score}
        for curve, scores in zip(ours, theirs, strict=True)
        for n, point, score in zip(N_TRIALS, curve, scores, strict=True)
    ]
    table = pd.DataFrame(rows).eval("difference = halving - optuna").groupby("trials")
    print(table.mean().assign(error=table["difference"].sem()).round(2).to_string())


def main():
    parts = {"whole": against_whole, "optuna": against_optuna}
    for name in sys.argv[1:] or parts:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            timed("+study=br_search", "dataset=sea", "study.n_trials=1")  # fills the caches
            start = time.perf_counter()
            parts[name]()
        print(f"({(time.perf_counter() - start) / 60:.0f} min)")


if __name__ == "__main__":
    main()
