"""Step 3: checks the settings that a study's sweeps share, and what the study would vary."""

from typing import NamedTuple

from brstudy.config.catalog import GROUPS
from brstudy.config.expand import Sweep
from brstudy.config.options import (
    AUTO,
    LOSS,
    MOST_AUTO_SEEDS,
    ExecutorOptions,
    StudyOptions,
    TopLevel,
)
from brstudy.config.overrides import Overrides
from brstudy.config.points import PARTS, Template
from brstudy.config.references import has_references
from brstudy.errors import UserError, unknown
from brstudy.evaluation.metrics import OBJECTIVES
from brstudy.evaluation.regression import Regression
from brstudy.evaluation.trainer import DECISION_KEYS
from brstudy.support.dotted import dotted
from brstudy.support.settings import Settings, checked, parameters

DEFAULT_TRIALS = 20
_FEWEST_SEEDS = {"median": 2, "wilcoxon": 5}  # a pruner needs these to stop a trial between seeds
_SECTIONS = (*GROUPS, "study")
_DECIDE_HELD_OUT = (
    "dataset.n_samples",
    *(f"trainer.{key}" for key in ("max_samples", "score_from", "score_pending", "check_from")),
)


class Options(NamedTuple):
    top: TopLevel
    executor: ExecutorOptions
    study: StudyOptions


def shared_options(config: Settings) -> Options:
    for key in config:
        if key not in (*_SECTIONS, *parameters(TopLevel)):
            raise unknown("key", str(key), [*_SECTIONS, *parameters(TopLevel)])
    top = TopLevel(**checked(TopLevel, {k: v for k, v in config.items() if k not in _SECTIONS}))
    executor = ExecutorOptions(**checked(ExecutorOptions, config["executor"], "executor."))
    study = StudyOptions(**checked(StudyOptions, config["study"], "study."))
    _check_name(str(top.name))
    if executor.address and executor.kind != "dask":
        raise UserError("executor.address needs executor=dask.")
    for objective in study.objectives:
        if objective not in OBJECTIVES and study.objective != LOSS:
            raise unknown("objective", objective, OBJECTIVES)
    if study.n_points and (study.n_trials or study.grid or study.points):
        raise UserError("A design has no grid or search: remove study.grid and study.n_trials.")
    if study.space and study.n_trials is None and not study.n_points:
        study.n_trials = DEFAULT_TRIALS
    if study.n_trials and (study.grid or study.points):
        raise UserError("A study is a grid or a search: remove study.grid or study.n_trials.")
    _check_search(study)
    return Options(top, executor, study)


def _check_search(study: StudyOptions) -> None:
    study.time_budget = study.budget_seconds  # parsed now, so that a mistake shows at once
    if study.shared and (study.race or not study.n_trials):
        raise UserError("study.shared needs a search that is no race: set study.n_trials.")
    if not study.n_trials or study.pruner not in _FEWEST_SEEDS:
        return
    if len(study.objectives) > 1:
        raise UserError(f"study.pruner={study.pruner} works with one objective only; use halving.")
    n_seeds = MOST_AUTO_SEEDS if study.seeds == AUTO else study.seeds
    fewest = _FEWEST_SEEDS[study.pruner]
    if n_seeds < fewest:
        raise UserError(
            f"study.pruner={study.pruner} could never stop a trial with study.seeds={study.seeds}. "
            f"Give it {fewest} seeds or more, or use study.pruner=halving."
        )


def check_sweeps(sweeps: list[Sweep], study: StudyOptions) -> None:
    _require_one_decision(sweeps)
    for sweep in sweeps:
        _require_one_level(sweep, study)
        for key in sweep.space:
            if key in _DECIDE_HELD_OUT:
                raise UserError(f"{key} cannot be searched: it decides which samples are held out.")
            _require_whole_numbers(key, sweep)
        if sweep.space:
            for change in sweep.single_changes():
                sweep.base.varied(change)  # refuses an extreme that its class does not allow
    if study.shared:
        _require_one_space(sweeps)
    if has_references(_shared(sweeps[0].base.template.config)):
        _require_agreement(sweeps)


def check_overrides(overrides: Overrides, sweeps: list[Sweep], study: StudyOptions) -> None:
    """Refuse a pruner or an incumbent on the command line that the study cannot use.

    A study's file may hold these to no effect, since the command line can narrow the study.
    """
    if overrides.pins("study.pruner") and study.pruner == "halving" and not study.n_trials:
        raise UserError("study.pruner=halving stops the trials of a search: set study.n_trials.")
    models = {sweep.base.model for sweep in sweeps}
    if overrides.pins("study.incumbent") and study.incumbent not in (*models, None):
        raise unknown("model in study.incumbent", str(study.incumbent), models)


def _require_one_decision(sweeps: list[Sweep]) -> None:
    """Refuse to choose among decisions: the lowest costs would win, or the largest share."""
    keys = tuple(f"trainer.{name}" for name in DECISION_KEYS)
    for sweep in sweeps:
        varied = [key for change in sweep.single_changes() for key in change]
        varied += [key for key in keys if sweep.base.value(key) != sweeps[0].base.value(key)]
        if found := [key for key in varied if key.startswith(keys)]:
            raise UserError(
                f"{found[0]} cannot vary within a study, since scores under different decisions "
                "are not comparable. Run a study for each value."
            )


def _require_one_level(sweep: Sweep, study: StudyOptions) -> None:
    """Refuse to choose among coverages: the lowest would win, by asking the least."""
    key = "trainer.coverage"
    if key in sweep.space:
        raise UserError(
            f"{key} cannot be searched: it says what the intervals are to hold, and scores at "
            "different levels are not comparable."
        )
    if len(sweep.grid.get(key, [])) > 1 and Regression.loss in study.objectives:
        raise UserError(
            f"A grid over {key} cannot have the objective {Regression.loss}: scores at different "
            "levels are not comparable. Use another objective, or a study for each level."
        )


def _require_whole_numbers(key: str, sweep: Sweep) -> None:
    values = sweep.space[key]
    if values.type not in ("float", "log") or type(sweep.base.default(key)) is not int:
        return
    try:
        sweep.base.varied({key: values.extremes[0]})
    except UserError as error:
        kind = "{type: int, log: true}" if values.type == "log" else "{type: int}"
        raise UserError(f"{error} For whole numbers, a range needs {kind}.") from None


def _require_one_space(sweeps: list[Sweep]) -> None:
    if len({sweep.base.dataset for sweep in sweeps}) < 2:
        raise UserError("study.shared needs two datasets or more in study.datasets.")
    firsts: dict[str, Sweep] = {}
    for sweep in sweeps:
        first = firsts.setdefault(sweep.base.model, sweep)
        if sweep.space != first.space:
            raise UserError(
                f"study.shared needs one space for all datasets, but {sweep.base.model} has "
                f"another on {sweep.base.dataset} than on {first.base.dataset}."
            )


def _require_agreement(sweeps: list[Sweep]) -> None:
    """Refuse a shared setting that refers to one which differs within the study.

    For example, `name=lr${model.lr}` has no single value in a study of several rates.
    """
    templates: list[Template] = [
        sweep.base.template.with_settings(change)
        for sweep in sweeps
        for change in sweep.single_changes() or [{}]
    ]
    first = _shared(sweeps[0].base.template.resolved())
    for template in templates:
        for key, value in _shared(template.resolved()).items():
            if value != first[key]:
                raise UserError(
                    f"{key} refers to a setting that differs within the study: "
                    f"it would be both {first[key]!r} and {value!r}."
                )


def _shared(config: Settings) -> Settings:
    own = (*(f"{part}." for part in PARTS), "study.grid", "study.space")
    return {key: value for key, value in dotted(config).items() if not key.startswith(own)}


def _check_name(name: str) -> None:
    """Refuse a study's name that could not also be the name of its report's folder."""
    if name.strip(". ") == "" or len(name.encode()) > 200 or not name.isprintable():
        raise UserError(f"name={name!r}: a study's name needs 1 to 200 bytes of printable text.")
    if set(name) & set("/\\"):
        raise UserError(f"name={name!r}: a study's name cannot hold a slash.")
