"""What reasons and decisions cost, and how a stated share holds. Name the parts to run, or none.

They need the tables of BRSTUDY_DATA_DIR. `explaining` also times the package shap, if it is there.
"""

import os
import sys
import tempfile
import time
from contextlib import chdir, redirect_stdout
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from choosing import arguments_for, for_linear, many_classes, table_file

from brstudy import load_model, run_study
from brstudy.evaluation.run import evaluate
from brstudy.reports.findings import columns, gains
from brstudy.reports.findings.leaderboards import leaderboards
from brstudy.reports.results import load_study
from brstudy.study.manifest import Phase
from brstudy.support.building import build
from studies import timed

DATA = Path(os.environ["BRSTUDY_DATA_DIR"]).absolute()
LEARNERS = ["abr", "refit", "br", "linear", "rls", "hbp", "adl", "iadm", "bels", "oselm", "olrvfl"]
N_EXPLAINED = 30
LETTERS = np.array(list("abcdefgh"))


def table(name):
    path = DATA / "flights.csv.gz" if name == "flights" else DATA / "tables" / f"{name}.csv.gz"
    return arguments_for(str(path))


def quietly(*arguments):
    with redirect_stdout(StringIO()):
        run_study(*arguments, "report=false")


def seconds_of(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def probing_seconds(config):
    stream = build(config["dataset"])
    evaluate(config | {"trainer": {"max_samples": 300}}, stream, 0)  # loads the kernels
    with_probes, without = (
        seconds_of(evaluate, config, stream, 0, probes_columns=each) for each in (True, False)
    )
    return with_probes - without


def importance():
    """The probes of ABR, which may win, and of any other winner, as if no core worked beside."""
    cases = {
        name: table(name) for name in ("claims", "tweets", "storms", "rentals_hour", "flights")
    }
    cases |= {"200 columns": for_linear(), "100 classes": many_classes()}
    for stream in ("sine", "friedman"):
        timed("+study=choose", f"dataset={stream}", "trainer.max_samples=600")  # fills the caches
    for name, arguments in cases.items():
        whole = timed("+study=choose", *arguments, "reuse=false", f"name={name}")[0]
        study = load_study(name)
        (board,) = leaderboards(study)
        winner = study.trials[board.ranked[0]]
        abr = next(t for t in study.trials if (t.model, t.phase) == ("abr", Phase.DEFAULT))
        added = seconds_of(columns.columns_table, study) + seconds_of(columns.column_changes, board)
        added += sum(probing_seconds(t.config) for t in ([abr] if winner is abr else [abr, winner]))
        print(f"{name}: {whole:.0f} s, of which {added:.1f} s: {added / (whole - added):+.0%}")


def thirty_columns(target):
    """Generated: 20 numbers and 10 columns of 8 categories."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 20)).round(3)).add_prefix("x")
    frame = frame.assign(**{f"c{j}": rng.choice(LETTERS, len(frame)) for j in range(10)})
    value = frame["x0"] * frame["x1"] + frame["x2"] + (frame["c0"] == "a")
    return frame.assign(label=value if target == "a quantity" else pd.qcut(value, target, False))


def shap_seconds(model, rows):
    """Its explainer by the same method, for any model, with as many rows to answer."""
    import shap

    categories = list(rows.filter(regex="^c"))

    def answers(cells):
        frame = pd.DataFrame(cells, columns=rows.columns)
        letters = {name: LETTERS[frame[name].to_numpy(int)] for name in categories}
        return model.predict_proba(frame.assign(**letters)).to_numpy()[:, 0]

    codes = {name: LETTERS.searchsorted(rows[name].to_numpy(str)) for name in categories}
    cells = rows.assign(**codes).to_numpy(float)  # it takes only numbers
    explainer = shap.SamplingExplainer(answers, cells[:20])
    explainer.shap_values(cells[20], nsamples=600, min_samples_per_feature=20, silent=True)
    return seconds_of(
        explainer.shap_values, cells[21], nsamples=600, min_samples_per_feature=20, silent=True
    )


def explaining():
    """Milliseconds for a call with one row, by target and learner."""
    for target in (2, "a quantity", 10, 100):
        found = {}
        frame = thirty_columns(target)[: 500 if target == 100 else None]  # refit is slow there
        file = table_file(frame, "thirty.csv")
        file += [] if target == "a quantity" else ["dataset.task=classification"]
        rows = frame.drop(columns="label").tail(N_EXPLAINED)
        for learner in LEARNERS if target in (2, 10) else LEARNERS[:5]:
            quietly(*file, f"model={learner}", "features=history", "study.save_model=true")
            model = load_model("reports/adhoc/model")
            times = [seconds_of(model.explain, row) for row in rows.to_dict("records")]
            found[learner] = 1000 * np.median(times)
            if (target, learner) == (2, "abr") and find_spec("shap"):
                print(
                    f"shap takes {shap_seconds(model, rows) / np.median(times):.1f} times as long"
                )
        print(target, {name: round(each) for name, each in found.items()}, flush=True)


def shares():
    """A moving threshold against the fixed one that flags as many rows, after the first 30%."""
    for name, share in (("claims", 0.05), ("strikes", 0.05), ("swabs", 0.1), ("flights", 0.1)):
        arguments = [*table(name), *(["dataset.drop=[subject_id]"] if name == "swabs" else [])]
        quietly("+study=choose", *arguments, "model=abr", f"trainer.flag_share={share}")
        (board,) = leaderboards(study := load_study("choose"))
        periods = gains.flags_table(study).data
        periods["is_whole"] = periods["n_samples"] >= periods["n_samples"].median() / 2
        trace = board.trace.assign(period=np.repeat(periods.index, periods["n_samples"]))
        held_out = periods.index > trace["period"][int(0.3 * len(trace))]
        trace = trace[trace["period"].isin(periods.index[periods["is_whole"] & held_out])]
        positive = board.facts.positive_class
        chances, is_event = trace[f"p_{positive}"], trace["label"] == positive
        fixed = chances > chances.quantile(1 - share)
        for rule, flags in (("moving", trace["prediction"] == positive), ("fixed", fixed)):
            by_period = flags.groupby(trace["period"]).mean()
            print(
                f"{name}, {share:.0%}, {rule}: {by_period.min():.1%} to {by_period.max():.1%} in "
                f"{len(by_period)} periods; {flags[is_event].mean():.1%} caught"
            )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["importance", "explaining", "shares"]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            globals()[part]()
