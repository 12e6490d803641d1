"""`run_study` with what a notebook holds: classes, frames, dicts and River's objects."""

import importlib.util
import os
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest
from finished_study import finish_study
from helpers import SMALL, events_frame, mlflow_client, mlflow_runs, results, write
from river import datasets, forest, tree
from sklearn.metrics import cohen_kappa_score, log_loss

from brstudy import Switch, from_frame, load_curves, load_results, load_trace, run_study
from brstudy.api import defined
from brstudy.api_arguments import Arguments
from brstudy.errors import UserError
from brstudy.kernels.jit import compiled
from brstudy.learners.base import RowLearner
from brstudy.learners.br import BR
from brstudy.learners.br.switching import Rule
from brstudy.schema import Schema
from brstudy.streams.drift import GeneratedStream
from brstudy.support.cell_content import CellContent

QUICK = ["report=false", "workers=1"]
PAIR = """
import numpy as np
from brstudy.learners.base import RowLearner

TABLE, NAMES = np.zeros(3), {"a", "b", "c", "d"}

def guess():
    return int(TABLE[0]) + 0 * len(NAMES)

class Guesser(RowLearner):
    offset = 0

    def __init__(self, schema, seed=0, shift: int = 0):
        super().__init__(schema, seed)

    def predict_one(self, x):
        return [guess() + self.offset for _ in "x"][0]

    def learn_one(self, x, y):
        self.record("label", y)
"""


def executed(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return names


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("np.zeros(3)", "np.ones(3)"),
        ("int(TABLE[0])", "int(TABLE[1])"),
        ("offset = 0", "offset = 1"),
        ("shift: int = 0", "shift: int = 1"),
        ("+ self.offset", "- self.offset"),
        ('"d"', '"e"'),
    ],
)
def test_a_cells_class_is_another_when_anything_that_it_reads_changes(old, new):
    first, second = (executed(source)["Guesser"] for source in (PAIR, PAIR.replace(old, new)))
    assert CellContent(first).digest != CellContent(second).digest


def test_a_cells_class_is_the_same_in_another_process_and_with_other_comments():
    show = "from brstudy.support.cell_content import *; print(CellContent(Guesser).digest)"
    source = f"# a remark\nunused = 1\n{PAIR}\n{show}"
    printed = subprocess.check_output([sys.executable, "-c", source], text=True)
    assert printed.strip() == CellContent(executed(PAIR)["Guesser"]).digest


def test_a_cells_class_runs_on_workers_and_follows_its_globals(here, capsys):
    cell = executed(PAIR)
    first = run_study(*SMALL, models={"mine": cell["Guesser"]})
    run_study(*SMALL, models={"mine": cell["Guesser"]})
    assert "0 new runs" in capsys.readouterr().out
    cell["TABLE"] = np.ones(3)
    second = run_study(*SMALL, models={"mine": cell["Guesser"]})
    assert second["accuracy"][0] == pytest.approx(1 - first["accuracy"][0])
    assert cell["Guesser"](Schema(2, 2)).predict_one(None) == 1


def test_a_class_from_a_file_that_is_not_on_the_path_travels_like_a_cells(here):
    write("far/away.py", PAIR)
    spec = importlib.util.spec_from_file_location("away", here / "far/away.py")
    sys.modules["away"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    runs = run_study(*SMALL, models={"mine": module.Guesser})
    assert not load_trace("adhoc", runs["run_id"][0])["prediction"].any()


def test_a_cells_class_and_stream_run_on_dask(here):
    class Halves(GeneratedStream):
        schema = Schema(1, 2)

        def concept(self, number, rng): ...

        def sample(self, concept, n, rng):
            return rng.random((n, 1)), (np.arange(n) % 4 == 0).astype(int)

    given = {"models": {"mine": executed(PAIR)["Guesser"]}, "datasets": {"own": Halves(400)}}
    assert list(run_study(*QUICK, "executor=dask", **given)["accuracy"]) == [0.75]


def test_a_frame_gives_what_its_file_gives(here):
    frame = events_frame()
    frame.to_csv("events.csv", index=False)
    file = [
        "dataset=file",
        "dataset.path=events.csv",
        "dataset.target=state",
        "dataset.drop=[load]",
    ]
    expected = run_study(*file, "model=linear", *QUICK)
    stream = from_frame(frame, target="state", drop=("load",))
    found = run_study("model=linear", "name=other", *QUICK, datasets={"events.csv": stream})
    assert results(found).equals(results(expected))


def test_a_frame_is_identified_by_its_content(here, capsys):
    frame = events_frame()
    for name, n_new in [("a", 1), ("renamed", 0)]:
        run_study("model=linear", *QUICK, datasets={name: from_frame(frame.copy(), "state")})
        assert f"{n_new} new run" in capsys.readouterr().out
    frame.loc[399, "temp"] += 1
    run_study("model=linear", *QUICK, datasets={"a": from_frame(frame, "state")})
    assert "1 new run" in capsys.readouterr().out


def test_dicts_give_what_words_give(here):
    words = ["model=linear", "dataset.n_samples=900", "study.grid.model.lr=[0.1,0.2]", "seed=2"]
    given = {"model": "linear", "dataset": {"n_samples": np.int64(900)}, "seed": 2}
    grid = {"study": {"grid": {"model.lr": np.array([0.1, 0.2])}}}
    with defined(Arguments(here).words([given, grid], None, None), here) as found:
        (sweep,) = found.sweeps
    with defined(words, here) as expected:
        (wanted,) = expected.sweeps
        assert (sweep.base.config, sweep.grid) == (wanted.base.config, wanted.grid)
        assert found.top == expected.top


@pytest.mark.parametrize(
    ("overrides", "models", "streams"),
    [
        ([], ["mine"], ["own"]),
        (["model=br", "dataset=led"], ["br", "mine"], ["led", "own"]),
        (["+study=br_search"], ["br", "mine"], ["own"]),
        (["study.models=[mine,ogd]", "study.datasets=[own,led]"], ["mine", "ogd"], ["own", "led"]),
    ],
)
def test_what_is_given_joins_the_study(here, overrides, models, streams):
    words = Arguments(here).words(overrides, {"own": "sea"}, {"mine": "linear"})
    with defined(words, here) as definition:
        cells = [(cell.base.dataset, cell.base.model) for cell in definition.sweeps]
    assert cells == [(stream, model) for stream in streams for model in models]


def space_of(here, model, *overrides):
    words = Arguments(here).words(["study.n_trials=2", *overrides], None, {"mine": model})
    with defined(words, here) as definition:
        return {key.removeprefix("model.") for key in definition.sweeps[0].space}


def new_variant():
    class Variant(BR):
        search = {"boost": {"type": "float", "low": 0, "high": 1}, "depth": None}  # noqa: RUF012

        def __init__(self, schema, boost: float = 0.5, **settings):
            settings.setdefault("delta", 0.0)
            super().__init__(schema, **settings)

    return Variant


def test_a_subclass_keeps_its_parents_space(here):
    assert space_of(here, new_variant()) == {"boost", "delta", "lr", "block_size", "n_blocks"}


def test_a_subclass_keeps_its_parents_keys_and_their_ranges(here):
    with pytest.raises(UserError, match=r"model\.width=0"):
        space_of(here, new_variant(), "model.width=0")
    with pytest.raises(UserError, match=r"Did you mean 'model\.width'"):
        space_of(here, new_variant(), "model.widht=9")


def test_a_subclass_keeps_its_own_default_for_a_parents_key_and_gets_the_seed(here):
    models = {"mine": new_variant(), "same": {"base": "br", "delta": 0}}
    runs = run_study(*SMALL, "seed=4", "model.width=16", "model.block_size=20", models=models)
    assert runs["log_loss"].nunique() == 1


def test_searching_a_key_that_a_subclass_fixes_is_refused(here):
    class Fixed(BR):
        def __init__(self, schema, **settings):
            super().__init__(schema, delta=7, **settings)

    with pytest.raises(UserError, match="mine sets delta itself"):
        run_study(*SMALL, "study.n_trials=2", models={"mine": Fixed})


def test_a_switch_takes_delta_out_of_the_default_space(here):
    class Never(Switch):
        def is_stable(self, errors):
            return False

    assert "delta" not in space_of(here, {"base": "br", "switch": Never})


def test_rivers_objects_need_no_glue(here):
    given = {"models": {"tree": tree.HoeffdingTreeClassifier(grace_period=50)}}
    runs = run_study(*QUICK, datasets={"phishing": datasets.Phishing()}, **given)
    model, n_right = given["models"]["tree"].clone(), 0
    for x, label in datasets.Phishing():
        n_right += bool(model.predict_one(x)) == label
        model.learn_one(x, label)
    assert runs["accuracy"][0] == n_right / 1250


@pytest.mark.parametrize("compile", [lambda function: function, numba.njit])
def test_a_learner_that_draws_from_numpys_global_generator_is_seeded(here, compile):
    toss = compile(lambda: int(np.random.random() < 0.5))  # noqa: NPY002

    class Coin(RowLearner):
        def predict_one(self, x):
            return toss()

        def learn_one(self, x, y): ...

    run_id = run_study(*SMALL, "seed=5", models={"coin": Coin})["run_id"][0]
    expected = np.random.RandomState(5).random(1500) < 0.5
    assert list(load_trace("adhoc", run_id)["prediction"]) == list(expected)


def test_a_class_that_cannot_be_pickled_is_refused_by_name(here):
    lock = threading.Lock()

    class Locked(BR):
        def held(self):
            return lock

    with pytest.raises(UserError, match="Locked cannot be sent to the workers"):
        run_study(models={"mine": Locked})


def test_a_class_given_as_a_base_is_pointed_to_its_place(here):
    with pytest.raises(UserError, match="Give a class as"):
        run_study(models={"mine": {"base": BR, "lr": 0.01}})


MODULE = """
    from brstudy.learners.base import RowLearner

    class Guesser(RowLearner):
        def __init__(self, schema, guess: int = {}):
            super().__init__(schema)
            self.guess = guess

        def predict_one(self, x):
            return self.guess

        def learn_one(self, x, y): ...
"""


def test_an_edited_module_runs_with_its_new_defaults_and_the_callers_copy_stays(here):
    sys.path.insert(0, str(here))
    write("conf/model/guesser.yaml", "_target_: guesser.Guesser\n")
    write("guesser.py", MODULE.format(0))
    imported = importlib.import_module("guesser")
    first = run_study("model=guesser", *SMALL)["accuracy"][0]
    write("guesser.py", MODULE.format(1))
    assert run_study("model=guesser", *SMALL)["accuracy"][0] == pytest.approx(1 - first)
    assert sys.modules["guesser"] is imported


@pytest.fixture(scope="module")
def curved(tmp_path_factory):
    models = {"mine": executed(PAIR)["Guesser"], "linear": "linear"}
    directory = tmp_path_factory.mktemp("curved")
    return finish_study(directory, *SMALL, "study.objective=log_loss", models=models)


@pytest.fixture(scope="module")
def windows(curved):
    """The trace of `linear`, in the windows of its curves."""
    (run_id,) = curved.runs.query("model == 'linear'")["run_id"]
    trace = load_trace("adhoc", run_id, curved.directory)
    return [trace[start : start + 100] for start in range(0, 1500, 100)]


@pytest.fixture(scope="module")
def curves(curved):
    """The values of each stored curve, by model and curve."""
    table = load_curves("adhoc", directory=curved.directory)
    return table.groupby(["model", "curve"])["value"].agg(list)


def test_the_objective_has_a_curve(curves, windows):
    losses = [log_loss(window["label"], window["p_1"]) for window in windows]
    assert curves["linear", "log_loss"] == pytest.approx(losses, abs=1e-4)


def test_a_recorded_value_has_a_curve(curves, windows):
    assert curves["mine", "label"] == pytest.approx([window["label"].mean() for window in windows])


def test_the_curve_of_another_metric_comes_from_the_traces(curved, windows):
    kappas = [cohen_kappa_score(window["label"], window["prediction"]) for window in windows]
    from_traces = load_curves("adhoc", "kappa", curved.directory).query("model == 'linear'")
    assert list(from_traces["value"]) == pytest.approx(kappas)


def test_mlflow_has_the_curves_of_the_objective_and_of_records(curved, curves):
    names = {"mine": ("recorded/label", "label"), "linear": ("window_log_loss", "log_loss")}
    client = mlflow_client(curved.directory)
    for run in mlflow_runs(client, "adhoc"):
        model = run.data.params["model"]
        key, curve = names[model]
        history = client.get_metric_history(run.info.run_id, f"curve/{key}")
        assert [point.value for point in history] == pytest.approx(curves[model, curve])


STATEFUL = """
from functools import cache, cached_property
from brstudy.learners.base import RowLearner

SEEN = []

@cache
def shared():
    return []

class Stateful(RowLearner):
    seen = []

    @cached_property
    def guess(self):
        memory = {}
        memory.append(1)
        return min(len(memory) - 1, 1)

    def predict_one(self, x):
        return self.guess

    def learn_one(self, x, y): ...
"""


@pytest.mark.parametrize("memory", ["SEEN", "self.seen", "shared()"])
def test_no_run_inherits_the_state_that_an_earlier_one_left(here, memory):
    write("stateful.py", source := STATEFUL.format(memory))
    models = {"cell": executed(source)["Stateful"], "module": {"_target_": "stateful.Stateful"}}
    runs = run_study(*SMALL, "study.seeds=2", models=models)
    assert not any(load_trace("adhoc", run_id)["prediction"].any() for run_id in runs["run_id"])


def test_a_module_without_such_state_is_imported_once_by_a_worker(here):
    write("guesser.py", MODULE.format(0) + "\n    print(1, file=open('imports', 'a'))\n")
    run_study(*SMALL, "study.seeds=4", models={"mine": {"_target_": "guesser.Guesser"}})
    assert len((here / "imports").read_text().split()) == 2  # and once by the coordinator


@pytest.fixture
def session(here):
    """A module that the session has imported, from files older than this process."""
    sys.path.insert(0, str(here))
    write("consts.py", "import time\nRATE, NOW, CALLS, LOG = 0.1, time.time(), 0, []\n")
    uses = """
    from consts import *

    def step():
        global CALLS
        CALLS += 1
        LOG.append(RATE * NOW)
    """
    write("guesser.py", MODULE.format(0) + uses)
    for file in ("consts.py", "guesser.py"):
        os.utime(file, (0, 0))
    return importlib.import_module("guesser")


def define_guesser(here):
    with defined(["model._target_=guesser.Guesser"], here) as definition:
        return definition


def test_a_value_that_the_session_set_on_a_module_is_refused(session, here):
    session.RATE = 0.9
    with pytest.raises(UserError, match=r"guesser\.RATE was changed"):
        define_guesser(here)


def test_what_a_modules_own_function_changed_is_only_named(session, here, capsys):
    session.step()
    define_guesser(here)
    printed = capsys.readouterr().out
    assert "guesser.LOG was changed" in printed and "NOW" not in printed


def test_a_constant_that_was_edited_in_another_file_is_no_change_of_the_sessions(
    session, here, capsys
):
    write("consts.py", "RATE, NOW, CALLS, LOG = 0.5, 0, 0, []\n")
    define_guesser(here)
    assert capsys.readouterr().out == ""


DRAWS = """
    from space.common import RNG
    from brstudy.learners.base import RowLearner

    class Drawing(RowLearner):
        def predict_one(self, x):
            return RNG.integers(2)

        def learn_one(self, x, y): ...
"""


def test_learners_that_share_a_modules_generator_each_get_it_fresh(here):
    write("space/common.py", "import numpy\nRNG = numpy.random.default_rng(7)\n")
    models = {name: {"_target_": f"space.{name}.Drawing"} for name in ("first", "second")}
    for name in models:
        write(f"space/{name}.py", DRAWS)
    runs = run_study(*SMALL, "study.seeds=2", "study.datasets=[sine,sea]", models=models)
    traces = {tuple(load_trace("adhoc", run_id)["prediction"]) for run_id in runs["run_id"]}
    assert len(traces) == 1


def test_modules_that_a_dask_worker_imported_with_the_script_are_fresh_too(here):
    write("space/common.py", "import numpy\nRNG = numpy.random.default_rng(7)\n")
    for name in ("first", "second"):
        write(f"space/{name}.py", DRAWS)
    script = f"""
        from brstudy import run_study
        from space import first, second

        if __name__ == "__main__":
            run_study(*{SMALL}, "executor=dask", models={{"a": first.Drawing, "b": second.Drawing}})
    """
    write("script.py", script)
    subprocess.run([sys.executable, "script.py"], check=True)
    assert load_results("adhoc")["accuracy"].nunique() == 1


def test_torchs_default_type_stays_with_the_learner_that_sets_it(here):
    source = """
        import torch
        from brstudy.learners.base import RowLearner

        class Double(RowLearner):
            def predict_one(self, x):
                return int(torch.get_default_dtype() == torch.float64)

            def learn_one(self, x, y):
                torch.set_default_dtype(torch.float64)
    """
    write("double.py", source)
    runs = run_study(*SMALL, "study.seeds=2", models={"own": {"_target_": "double.Double"}})
    assert list(load_trace("adhoc", runs["run_id"][1])["prediction"][:2]) == [0, 1]


def test_a_patch_on_a_bundled_class_is_refused(here, monkeypatch):
    monkeypatch.setattr(BR, "predict", lambda self, X: X, raising=False)
    with pytest.raises(UserError, match=r"BR\.predict was replaced in this session"):
        run_study(*SMALL)


def test_a_grid_over_lambdas_tells_them_apart(here):
    switches = [lambda errors, answer=answer: answer for answer in (False, True)]
    runs = run_study(
        *SMALL, "model.width=16", {"model.block_size": 9, "study.grid.model.switch": switches}
    )
    assert list(runs["ogd_share"] > 0) == [False, True]


def test_varying_delta_beside_a_switch_is_refused(here):
    with pytest.raises(UserError, match=r"varies model\.delta, which has no effect"):
        run_study({"model.switch": lambda errors: True, "study.grid.model.delta": [2, 5]})


def test_a_river_classifier_without_a_seed_is_the_same_each_time(here):
    models = [{"forest": forest.ARFClassifier(n_models=2, seed=seed)} for seed in (None, None, 0)]
    first, second, seeded = (Arguments(here).words([], None, each) for each in models)
    assert first == second != seeded


def test_a_compiled_class_from_a_cell_is_refused(here):
    @compiled
    class Eager(Rule):
        def stability(self, scores, label, error):
            return 0.0

    with pytest.raises(UserError, match="Eager is @compiled, so define it in a module"):
        run_study(models={"mine": type("Variant", (BR,), {"rule_class": Eager})})
