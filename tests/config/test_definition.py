"""How files and the command line become a study's definition, and how mistakes are refused."""

import subprocess
import sys

import pytest
import yaml
from helpers import ROOT, cli, write

from brstudy.api import execute_study
from brstudy.config.catalog import config_files
from brstudy.config.definition import define
from brstudy.errors import UserError, without_passwords

MISTAKES = {
    "model.detla=1": "Did you mean 'model.delta'",
    "+model.detla=1": "Did you mean 'model.delta'",
    "+studdy=foo": "Did you mean 'study'",
    "study.seed=3": "Did you mean 'study.seeds'",
    "trainer.windw=3": "Did you mean 'trainer.window'",
    "+study=delta_sensitivty": "Did you mean 'delta_sensitivity'",
    "dataset=sin": "Did you mean 'sine'",
    "study.models=[br,hpb]": "Did you mean 'hbp'",
    "model=ogd model.delta=3": "Unknown key 'model.delta'",
    "model.seed=3": "Unknown key 'model.seed'",
    "model.delta=abc": "should be a valid number",
    "model.delta=-1": "greater than or equal to 0",
    "model.lr=nan": "finite number",
    "model.depth=2.5": "valid integer",
    "model.width=99999999": "less than or equal to 4096",
    "model.stability=sd": "'std' or 'variance'",
    "model.detector=hddm": "Did you mean 'hddm_",
    "model.detector={_target_:river.drift.ADWIN,dleta:1}": "Cannot build river.drift.ADWIN",
    "model.device=cuda": "need model.engine=torch",
    "model._target_=nowhere.Thing": "Cannot import",
    "model.delta=2,5": "study.grid.model.delta=",
    "study.grid.model.detla=[1]": "Did you mean 'model.delta'",
    "study.grid.model.delta=[1,x]": "should be a valid number",
    "study.grid.model.delta=3": "must be a list",
    "study.space.model.lr={type:log,low:0,high:1}": "positive numbers",
    "study.space.model.depth={type:float,low:1,high:3}": "valid integer",
    "study.objective=acuracy": "Did you mean 'accuracy'",
    "+study=delta_sensitivity study.n_trials=3": "a grid or a search",
    "+study=paper_comparison study.seeds=9999": "the limit is 200,000",
    "study.notebook=serch": "Did you mean 'search'",
    "seed=-1": "greater than or equal to 0",
    "workers=0": "greater than or equal to 1",
    "name=../out": "cannot hold a slash",
    "name=..": "printable text",
    "repot": "not a command",
    "dataset=file": "needs dataset.path",
    "dataset=file dataset.path=none.csv": "There is no file",
    "dataset=electricity": "set BRSTUDY_DATA_DIR",
    "+study=delta_sensitivity study.datasets=[sine,mnist]": "set BRSTUDY_DATA_DIR",
    "dataset.drift=gradual dataset.drift_width=99999": "longer than",
    "trainer.score_from=40000": "leaves none",
    "study.models=[br,ogd] model=abr": "study.models does not list it",
    "study.models=[br,abr] name=lr${model.lr}": "both 'lr0.001' and 'lr0.01'",
    "study.grid.model.lr=[0.1,1] name=lr${model.lr}": "differs within the study",
    "name=${model.nothing}": "Cannot resolve name",
    "model.lr=???": "Cannot resolve model.lr",
    "~model.stack_lr": "Unknown key 'model.stack_lr'",
    "~model": "Removing a config group",
    "hydra.run.dir=out": "Hydra's own config",
    "name=${hydra:job.name}": "${hydra:...} resolver",
    "model@other=br": "another package",
    "model/detector=adwin": "nested group",
}


@pytest.mark.parametrize("arguments", MISTAKES)
def test_a_mistake_gets_a_plain_message_and_writes_nothing(here, arguments):
    with pytest.raises(UserError) as caught:
        execute_study(arguments.split(), here)
    assert MISTAKES[arguments] in str(caught.value)
    assert "\n" not in str(caught.value)
    assert not list(here.iterdir())


@pytest.mark.parametrize("study", config_files("study", ROOT))
def test_every_bundled_study_is_valid(here, study):
    definition = define([f"+study={study}"], here)
    assert definition.name == study
    assert all(list(sweep.grid_points()) for sweep in definition.sweeps)


def test_every_learner_has_a_search_space(here):
    models = ",".join(config_files("model", ROOT))
    sweeps = define([f"study.models=[{models}]", "study.n_trials=5"], here).sweeps
    without_space = {sweep.base.model for sweep in sweeps if not sweep.space}
    naive = {"running_mean", "last_day", "last_week", "last_year"}
    assert without_space == {"no_change", "majority", "label_history", *naive}


def test_the_command_line_narrows_and_pins_a_grid(here):
    (sweep,) = define(["+study=delta_sensitivity", "dataset=led", "model.delta=3"], here).sweeps
    assert sweep.base.dataset == "led"
    assert sweep.grid == {"model.delta": [3]}


def test_the_command_line_can_choose_a_studys_own_variant(here):
    sweeps = define(["+study=ablation", "model=calibrated"], here).sweeps
    assert {sweep.base.value("model.calibrate") for sweep in sweeps} == {True}


def test_an_override_reaches_only_the_models_and_datasets_that_take_its_key(here):
    arguments = ["+study=paper_comparison", "model.width=8", "dataset.n_samples=9"]
    sweeps = define(arguments, here).sweeps
    assert {sweep.base.value("model.width") for sweep in sweeps} == {8, None}
    assert {sweep.base.value("dataset.n_samples") for sweep in sweeps} == {9, None}


@pytest.fixture
def project(here):
    """A working directory with the user's own configs. Two are faulty, and must block no other."""
    write("conf/model/tiny.yaml", "defaults: [br, _self_]\nwidth: 8\n")
    write("studies/broken.yaml", "study: [unclosed\n")
    write("studies/typo.yaml", "model: {detla: 3}\n")
    write("studies/plain.yaml", "dataset: led\nmodel: {delta: 3, lr: 1e-5}\n")
    write("studies/mine.yaml", "defaults: [delta_sensitivity]\nstudy: {models: [tiny], seeds: 2}\n")
    return here


def test_a_users_own_files_are_found_and_a_broken_one_blocks_no_other(project):
    mine = define(["+study=mine"], project)
    assert mine.name == "mine"
    assert mine.n_runs == 64
    assert mine.sweeps[0].base.value("model.width") == 8


def test_a_model_on_the_command_line_gets_only_those_of_a_files_keys_that_it_takes(project):
    base = define(["+study=plain", "model=ogd"], project).sweeps[0].base
    assert base.dataset == "led"
    assert base.value("model.lr") == 1e-5
    assert not base.has("model.delta")


def test_a_broken_file_is_refused_by_name(project):
    with pytest.raises(UserError, match=r"Cannot read .*broken\.yaml"):
        define(["+study=broken"], project)


def test_a_misspelt_key_in_a_file_gets_a_suggestion(project):
    with pytest.raises(UserError, match=r"Did you mean 'model\.delta'"):
        define(["+study=typo"], project)


def test_a_reference_follows_the_chosen_model(here):
    assert define(["model=abr", "name=lr${model.lr}"], here).name == "lr0.01"


def test_a_reference_follows_each_dataset(here):
    arguments = ["study.datasets=[led,rbf]", "trainer.max_samples=${dataset.n_samples}"]
    sweeps = define(arguments, here).sweeps
    assert [sweep.base.value("trainer.max_samples") for sweep in sweeps] == [20_000, 40_000]


def test_the_current_time_is_the_same_throughout_a_study(here):
    definition = define(["study.datasets=[led,rbf]", "name=${now:%f}"], here)
    names = {sweep.base.template.resolved()["name"] for sweep in definition.sweeps}
    assert names == {definition.name}


def test_a_reference_follows_a_key_that_the_study_varies(here):
    arguments = ["study.grid.model.width=[8,16]", "model.block_size=${model.width}"]
    (sweep,) = define(arguments, here).sweeps
    assert [point.value("model.block_size") for point in sweep.grid_points()] == [8, 16]


def test_a_model_narrows_a_list_on_the_command_line(here):
    (sweep,) = define(["study.models=[br,abr]", "model=abr"], here).sweeps
    assert sweep.base.model == "abr"


def test_a_removed_key_takes_its_classs_default(here):
    write("conf/model/eager.yaml", "defaults: [abr, _self_]\nlr: 0.5\n")
    for arguments in (["model=abr", "~model.lr"], ["model=eager", "~model.lr"]):
        assert define(arguments, here).sweeps[0].base.value("model.lr") == 0.01


@pytest.mark.parametrize("choice", ["defaults: [{model: ogd}, _self_]", "model: ogd"])
def test_each_layer_overrides_those_before_it(here, choice):
    def found(*arguments):
        definition = define(arguments, here)
        base = definition.sweeps[0].base
        return base.model, base.value("trainer.window"), definition.top.seed

    write("conf/config.yaml", f"{choice}\nseed: 3\ntrainer.window: 10\n")
    write("studies/mine.yaml", "model: rls\ntrainer: {window: 20}\n")
    assert found() == ("ogd", 10, 3)
    assert found("+study=mine") == ("rls", 20, 3)
    assert found("+study=mine", "model=br", "trainer.window=30") == ("br", 30, 3)


def test_hydra_follows_optional_and_nested_defaults(here):
    write("conf/model/detector/eager.yaml", "_target_: brstudy.learners.detectors.hddm_w\n")
    write(
        "conf/model/mine.yaml",
        "defaults: [br, {detector: eager}, {optional local: none}, _self_]\n",
    )
    write("conf/local/here.yaml", "# @package _global_\nmodel: {width: 8}\n")
    write(
        "studies/mine.yaml",
        """
        defaults:
          - optional /local: here
          - optional /site: absent
          - optional /dataset: absent
          - override /model: mine
        """,
    )
    base = define(["+study=mine"], here).sweeps[0].base
    assert (base.dataset, base.value("model.width")) == ("sine", 8)
    assert base.value("model.detector._target_").endswith("hddm_w")


@pytest.mark.parametrize(
    ("file", "text", "feature"),
    [
        ("conf/config.yaml", "hydra: {verbose: true}", "`hydra` section"),
        ("conf/config.yaml", "defaults: [{/model@other: br}]", "defaults entry"),
        ("conf/model/br.yaml", "# @package _global_\nseed: 1", "@package _global_"),
    ],
)
def test_what_hydra_could_do_and_we_do_not_is_refused_by_name(here, file, text, feature):
    write(file, text)
    with pytest.raises(UserError, match=f"{feature}.* does not support"):
        define([], here)


@pytest.fixture
def stays_empty(here):
    """An empty working directory, into which the test must write nothing."""
    yield
    assert not list(here.iterdir())


def test_help_names_the_bundled_studies(stays_empty):
    assert "delta_sensitivity" in cli("--help").stdout


def test_list_says_that_nothing_is_stored_yet(stays_empty):
    assert "Stored: nothing yet" in cli("list").stdout


def test_cfg_prints_the_composed_config(stays_empty):
    config = yaml.safe_load(cli("dataset=led", "model.delta=7", "--cfg", "job").stdout)
    assert config["model"]["delta"] == 7
    assert config["dataset"]["noise"] == 0.02


def test_a_mistake_is_one_line_in_the_shell(stays_empty):
    assert cli("model.detla=1", ok=False).stderr.count("\n") == 1


@pytest.mark.parametrize("command", [["report", "x"], ["ui"]])
def test_report_and_ui_fail_without_a_store(stays_empty, command):
    assert "no store" in cli(*command, ok=False).stderr


def test_learners_and_streams_are_a_plain_library():
    code = (
        "import sys, brstudy.learners.br, brstudy.learners.abr, brstudy.streams.generators;"
        "print({'hydra', 'optuna', 'mlflow', 'torch', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_passwords_are_removed_from_messages():
    message = without_passwords("at postgresql://me:p@ss/w@db/x?password=hush failed")
    assert message == "at postgresql://me:***@db/x?password=*** failed"


def test_a_files_key_for_a_replaced_model_is_excused_beside_a_longer_key(here):
    write("studies/own.yaml", "study:\n  models: [linear]\n  grid: {model.lr: [0.1, 0.2]}\n")
    write("rated.py", RATED)
    write("conf/model/rated.yaml", "_target_: rated.Rated\n")
    (sweep,) = define(["+study=own", "model=rated", "model.lr_decay=0.5"], here).sweeps
    assert sweep.grid == {}


RATED = """
    from brstudy.learners.trivial import Majority

    class Rated(Majority):
        def __init__(self, schema, seed=0, lr_decay: float = 1):
            super().__init__(schema, seed)
"""
