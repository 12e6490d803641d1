"""River's and MOA's learners score in a study what they score in their library's own loop."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, cli, events_frame, make_learner, model_config, write
from river import compose, datasets, ensemble, evaluate, forest, metrics, naive_bayes, tree

from brstudy import from_frame, load_results, load_trace, run_study
from brstudy.config.definition import define
from brstudy.errors import UserError
from brstudy.learners.moa import MoaLearner, MoaRegressor
from brstudy.learners.river import RiverLearner, RiverRegressor
from brstudy.streams.generators import RBF, Friedman

STREAM = {"n_samples": 500, "concept_length": 250, "n_features": 4, "n_classes": 3}
STUDY = ["dataset=rbf", *(f"dataset.{key}={value}" for key, value in STREAM.items()), "seed=3"]
STUDY += ["dataset.n_centroids=50", "report=false", "workers=1"]
RIVER = {
    "river_ht": tree.HoeffdingTreeClassifier(),
    "river_hat": tree.HoeffdingAdaptiveTreeClassifier(seed=3),
    "river_srp": ensemble.SRPClassifier(seed=3),
    "river_lb": ensemble.LeveragingBaggingClassifier(tree.HoeffdingTreeClassifier(), seed=3),
}
MOA = ["moa_arf", "moa_srp", "moa_samknn", "moa_sgbt"]
RIVER_REGRESSORS = ["river_arf_regressor", "river_ht_regressor", "river_hat_regressor"]
MOA_REGRESSORS = ["moa_arf_regressor", "moa_sgbr", "moa_soknl"]
MOA_STUDIES = {
    "all": [
        *(f"study.models=[{','.join(MOA)}]", "model.standardise=false"),
        *("model.classifier.ensemble_size=10", "model.classifier.boosting_iterations=10"),
    ],
    "repeated": [
        *("model=moa_samknn", "dataset.n_samples=3000", "model.classifier.limit=200"),
        "study.grid.trainer.window=[100,101]",  # two runs that differ in nothing that matters
    ],
    "tuned": [
        *("model=moa_arf", "study.n_trials=3", "trainer.label_delay=9"),
        "model.classifier.ensemble_size=3",
    ],
}
MOA_SCRIPT = f"""
    from brstudy import run_study

    for name, words in {MOA_STUDIES}.items():
        run_study(*{STUDY}, *words, "name=" + name)

    from capymoa import classifier
    from capymoa.evaluation import prequential_evaluation
    from capymoa.stream import NumpyStream
    from brstudy.streams.generators import RBF

    for name, size in [("AdaptiveRandomForestClassifier", dict(ensemble_size=10)),
                       ("StreamingRandomPatches", dict(ensemble_size=10)), ("SAMkNN", dict()),
                       ("StreamingGradientBoostedTrees", dict(boosting_iterations=10))]:
        stream = NumpyStream(*RBF(**{STREAM}).arrays(3), target_type="categorical")
        learner = getattr(classifier, name)(schema=stream.get_schema(), random_seed=3, **size)
        with open("loop.txt", "a") as file:
            print(prequential_evaluation(stream, learner).cumulative.accuracy() / 100, file=file)
"""
# It writes errors: of MOA's own loop, of a user's config, and of the bundled one in two units.
REGRESSORS_LOOP = f"""
    import sys
    sys.path.append({str(ROOT / "tests")!r})
    import numpy as np
    from capymoa import regressor
    from capymoa.stream import NumpyStream
    from helpers import make_learner, model_config
    from brstudy.streams.generators import Friedman

    X, y = Friedman(n_samples=200).arrays(0)
    for name in ["moa_arf_regressor", "moa_sgbr", "moa_soknl"]:
        size = {{"boosting_iterations" if name == "moa_sgbr" else "ensemble_size": 2}}
        bundled = model_config(name)
        bundled["regressor"] |= size
        stream = NumpyStream(X, y, target_type="numeric")
        kind = getattr(regressor, bundled["regressor"]["_target_"].rpartition(".")[2])
        java = kind(schema=stream.get_schema(), random_seed=3, **size).moa_learner
        theirs = []
        for instance in stream:
            row = instance.java_instance.getData()
            row.setWeight(float(name != "moa_soknl"))  # or it would read the label that it predicts
            theirs.append([*java.getVotesForInstance(row), 0][0])
            row.setWeight(1.0)
            java.trainOnInstance(row)
        own = {{key: bundled[key] for key in ("_target_", "regressor")}}
        raw, scaled, moved = (
            make_learner(config, Friedman.schema, seed=3).test_then_train(X, labels)
            for config, labels in [(own, y), (bundled, y), (bundled, 1024 * y + 1e6)]
        )
        errors = [theirs - y, raw - y, scaled - y, (moved - 1e6) / 1024 - y]
        with open("errors.txt", "a") as file:
            print(*(np.sqrt(np.mean(each[100:] ** 2)) for each in errors), file=file)
"""


def test_rivers_classifiers_equal_rivers_loop(here):
    runs = run_study(*STUDY, {"study.models": list(RIVER)}).set_index("model")
    X, y = RBF(**STREAM).arrays(3)
    samples = [(dict(enumerate(x)), label) for x, label in zip(X.tolist(), y.tolist(), strict=True)]
    for name, model in RIVER.items():
        score = evaluate.progressive_val_score(samples, model, metrics.Accuracy())
        n_right = score.cm.total_true_positives + (y[0] == 0)  # River leaves its abstention out
        assert runs.loc[name, "accuracy"] == n_right / len(y), name


@pytest.fixture(scope="module")
def moa(tmp_path_factory):
    """A directory with the MOA studies and `loop.txt`.

    One process makes them all, since loading CapyMOA takes longer than a study.
    """
    directory = tmp_path_factory.mktemp("moa")
    write(directory / "script.py", MOA_SCRIPT + REGRESSORS_LOOP)
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return directory


def test_moas_regressors_equal_moas_loop_and_the_bundled_ones_ignore_the_unit(moa):
    theirs, ours, bundled, in_another_unit = np.loadtxt(moa / "errors.txt").T
    assert list(ours) == list(theirs)
    assert list(in_another_unit) == pytest.approx(list(bundled))
    assert bundled.max() < 6  # as the labels' deviation is 5, and their mean 14


def test_a_river_regressor_equals_rivers_loop():
    X, y = Friedman(n_samples=300).arrays(0)
    own = {"_target_": "river.tree.HoeffdingAdaptiveTreeRegressor"}
    config = {"_target_": "brstudy.learners.river.RiverRegressor", "regressor": own}
    predictions = make_learner(config, Friedman.schema, seed=3).test_then_train(X, y)
    samples = [(dict(enumerate(x)), label) for x, label in zip(X.tolist(), y.tolist(), strict=True)]
    model = tree.HoeffdingAdaptiveTreeRegressor(seed=3)
    score = evaluate.progressive_val_score(samples, model, metrics.MAE())
    assert np.abs(predictions - y).mean() == pytest.approx(score.get(), rel=1e-12)


@pytest.mark.parametrize("name", RIVER_REGRESSORS)
def test_rivers_bundled_regressors_ignore_the_units_of_labels_and_features(name):
    X, y = Friedman(n_samples=250).arrays(0)
    config = model_config(name, *(["regressor.n_models=2"] if "arf" in name else []))
    plain = make_learner(config, Friedman.schema).test_then_train(X, y)
    moved = make_learner(config, Friedman.schema).test_then_train(1024 * X, 1024 * y + 1e6)
    assert list((moved[2:] - 1e6) / 1024) == pytest.approx(list(plain[2:]))
    assert np.abs(plain - y)[100:].mean() < np.abs(y - y.mean()).mean()


@pytest.mark.parametrize(
    ("learner", "schema", "configs"),
    [
        (RiverLearner, Friedman.schema, RIVER_REGRESSORS),
        (MoaLearner, Friedman.schema, MOA_REGRESSORS),
        (RiverRegressor, RBF().schema, list(RIVER)),
        (MoaRegressor, RBF().schema, MOA),
    ],
)
def test_a_rival_for_the_other_target_names_the_right_configs(learner, schema, configs):
    assert set(configs) <= set(re.findall(r"\w+", learner.refusal(schema)))


def test_moas_classifiers_equal_capymoas_loop(moa):
    expected = list(map(float, (moa / "loop.txt").read_text().split()))
    assert list(load_results("all", moa)["accuracy"]) == pytest.approx(expected)


def test_sam_knn_repeats_itself_once_it_clusters_its_memory(moa):
    assert load_results("repeated", moa)["log_loss"].nunique() == 1


def test_a_moa_learner_is_tuned_under_late_labels(moa):
    runs = load_results("tuned", moa)
    assert set(runs["status"]) == {"finished"}
    assert runs.query("phase == 'tuning'")["log_loss"].nunique() == 3


@pytest.mark.parametrize("name", [*RIVER, *MOA, *RIVER_REGRESSORS, *MOA_REGRESSORS])
def test_a_rivals_space_holds_its_defaults(name):
    (sweep,) = define([f"model={name}", "study.n_trials=1"], ROOT).sweeps
    assert sweep.space and all(sweep.base.value(key) in sweep.space[key] for key in sweep.space)


def test_without_java_a_moa_learner_says_so(here):
    environment = {key: value for key, value in os.environ.items() if key != "JAVA_HOME"}
    done = cli("model=moa_arf", "report=false", env=environment | {"PATH": str(here)}, ok=False)
    assert "model=moa_arf needs capymoa, which cannot load without Java" in done.stderr


@pytest.fixture
def without_openmp(here):
    """What importing LightGBM does on such a machine."""
    error = "libgomp.so.1: cannot open shared object file: No such file or directory"
    write("broken/lightgbm.py", f"raise OSError({error!r})")
    return os.environ | {"PYTHONPATH": str(here / "broken")}


def test_without_openmp_choose_goes_on_without_lightgbm(without_openmp):
    small = ["dataset.n_samples=600", "study.n_trials=1", "study.seeds=1", "model.width=16"]
    done = cli("+study=choose", *small, "report=false", env=without_openmp)
    assert "refit was left out: model=refit needs lightgbm" in done.stdout
    assert "without OpenMP" in done.stdout and "Use " in done.stdout
    assert not {"refit", "refit_history"} & set(load_results("choose")["model"])


def test_without_openmp_asking_for_refit_by_name_is_an_error(without_openmp):
    assert "libgomp.so.1" in cli("model=refit", env=without_openmp, ok=False).stderr


@pytest.mark.parametrize(
    "model",
    [
        forest.ARFClassifier(n_models=3, seed=3),
        compose.Discard("popup_window", "https") | naive_bayes.GaussianNB(),
    ],
)
def test_a_river_classifier_gets_a_tables_names_and_order(here, model):
    runs = run_study("dataset=river.datasets.Phishing", "report=false", models={"own": model})
    own, n_right = model.clone(), 0
    for x, label in datasets.Phishing():
        n_right += bool(own.predict_one(x)) == label
        own.learn_one(x, label)
    assert runs["accuracy"][0] == n_right / 1250


def test_a_river_classifier_that_names_a_categorical_column_is_refused(here):
    models = {"own": compose.Discard("site") | naive_bayes.GaussianNB()}
    streams = {"events": from_frame(events_frame(), "state")}
    with pytest.raises(UserError, match="names the column 'site', which it gets as indicators"):
        run_study("report=false", models=models, datasets=streams)


def test_the_alarms_of_a_river_classifier_are_undefined_and_not_missed(here, capsys):
    models = "study.models=[br,rls,river_hat]"
    runs = run_study(*STUDY, models, "model.width=16", "study.objective=detection_delay")
    assert runs.iloc[2][["detection_delay", "missed_drifts", "n_drifts"]].isna().all()
    assert "the ranks leave out this learner" in capsys.readouterr().out


def test_a_classifiers_key_goes_to_those_that_have_it():
    variants = {"study.variants": {"small": {"base": "river_srp", "classifier": {"lam": 2}}}}
    words = ["study.models=[river_ht,small]", "model.classifier.n_models=3", json.dumps(variants)]
    tree, patches = (sweep.base.value("model.classifier") for sweep in define(words, ROOT).sweeps)
    assert "n_models" not in tree and (patches["n_models"], patches["lam"]) == (3, 2)


def test_a_misspelt_key_of_a_classifier_gets_a_suggestion():
    with pytest.raises(UserError, match=r"Did you mean 'model\.classifier\.tau'"):
        define(["model=river_ht", "model.classifier.tua=3"], ROOT)


def test_a_river_classifier_gets_a_category_as_its_indicators_and_nothing_more(here):
    frame, model = events_frame(), forest.ARFClassifier(n_models=3, seed=0)
    streams = {"events": from_frame(frame, "state")}
    runs = run_study("report=false", models={"own": model}, datasets=streams)
    rows = pd.get_dummies(frame.drop(columns="state"), prefix_sep="=", dtype=float)
    expected = []
    for x, label in zip(rows.to_dict("records"), frame["state"] == "ok", strict=True):
        expected.append(model.predict_one(x) or 0)
        model.learn_one(x, int(label))
    assert list(load_trace("adhoc", runs["run_id"][0])["prediction"]) == expected
