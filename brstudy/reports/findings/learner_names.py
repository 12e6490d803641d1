"""What each learner's name on a page stands for, in a plain sentence."""

import ast
from contextlib import suppress
from functools import lru_cache
from typing import Any

from brstudy.config.labels import settings_label
from brstudy.errors import UserError
from brstudy.learners.base import Inputs
from brstudy.reports.output.packing import stored_sources
from brstudy.reports.results import StudyResults
from brstudy.study.manifest import Phase, TrialEntry
from brstudy.support.cells import is_cell
from brstudy.support.paths import is_bundled

_BUNDLED = {
    "ABR": "Adaptive BR: boosted trees, least squares and a small network learn side by side, and "
    "their answers are weighed by their recent record.",
    "BR": "A deep network that refits its last layer by least squares after a drift, and learns "
    "by gradient descent once it is stable.",
    "RLSOnly": "BR's network with least squares alone: only its last layer learns, and is refitted "
    "after a drift.",
    "OGDOnly": "BR's network with gradient descent alone, one step for each sample.",
    "Linear": "A linear model (logistic regression, for classes) that takes one step for each "
    "sample.",
    "Refit": "LightGBM's boosted trees, fitted anew from time to time. They learn nothing in "
    "between.",
    "OSELM": "OS-ELM: a last layer that is fitted by least squares, on fixed random layers.",
    "OLRVFL": "OLRVFL: a last layer that is fitted by least squares, on fixed random layers and "
    "on the inputs themselves.",
    "OLedRVFL": "OLedRVFL: several fixed random layers, each with a least-squares model of its "
    "own. These vote.",
    "HBP": "Hedge backpropagation: a deep network whose layers each predict, and are weighed by "
    "their record.",
    "IADM": "IADM: a deep network that learns how to weigh its layers' predictions, and is held "
    "back from forgetting.",
    "ADL": "ADL: a network that grows and prunes its own layers and units.",
    "BELS": "BELS: many ridge regressions on broad random features, trained in chunks. They vote.",
}
_WRAPPED = {
    "HoeffdingTree": "a decision tree that grows as samples come",
    "HoeffdingAdaptiveTree": "a growing decision tree that replaces the branches that drift",
    "ARF": "a random forest that replaces the trees that drift",
    "AdaptiveRandomForest": "a random forest that replaces the trees that drift",
    "LeveragingBagging": "an ensemble whose members each learn a resampled stream",
    "SRP": "an ensemble whose members each see a random part of the samples and columns",
    "StreamingRandomPatches": "an ensemble whose members each see a random part of the samples "
    "and columns",
    "SAMkNN": "nearest neighbours with a short and a long memory",
    "StreamingGradientBoostedTrees": "boosted trees that learn as samples come",
    "StreamingGradientBoostedRegression": "boosted trees that learn as samples come",
    "SOKNL": "a forest that answers with its nearest leaves",
}
_LIBRARIES = {"river": "River", "capymoa": "MOA"}
# By a baseline's name and its class: what it does, and with what.
_BASELINES = {
    ("no_change", "NoChange"): ("repeats", "the last known label"),
    ("entity_no_change", "EntityNoChange"): ("repeats", "the last known label of the row's entity"),
    ("majority", "Majority"): ("answers with the most frequent of", "the labels so far"),
    ("label_history", "LabelHistory"): (
        "forecasts from",
        "the earlier labels' shares, runs and cycles",
    ),
    ("running_mean", "RunningMean"): ("answers with", "the mean of the labels so far"),
    ("last_day", "LastDay"): ("repeats", "the label from the same time of the last day"),
    ("last_week", "LastWeek"): ("repeats", "the label from the same time of the last week"),
    ("last_year", "LastYear"): ("repeats", "the label from the same time of the last year"),
}
_BASELINE_WORDS = {key: words for keys, words in _BASELINES.items() for key in keys}
_INPUTS = {
    Inputs.HISTORY: "It reads each row and its history: earlier rows and labels.",
    Inputs.ROW: "It reads each row alone, without history.",
    Inputs.LABELS: "It reads no column.",
}


@lru_cache(maxsize=1)
def learner_names(study: StudyResults) -> dict[str, str]:
    """Explain the study's models, and then the baselines that it scores beside them."""
    explained = {}
    for model in study.models:
        trials = [trial for trial in study.trials if trial.model == model and trial.config]
        if trials:
            explained[model] = _explain(study, trials)
    has_entities = any(facts.has_entities for facts in study.manifest.streams.values())
    for name in study.task.baselines:
        explained.setdefault(name, _baseline(study, name))
        if has_entities and not study.task.entity_baselines:  # then the common ones follow them
            explained[name] += " Where rows have an entity, it follows the row's own."
    return explained


def _baseline(study: StudyResults, name: str) -> str:
    action, source = _BASELINE_WORDS[name]
    if study.task.target.decision:
        return (
            f"A baseline that reads no column. It forecasts from {source}, and the stated decision "
            "turns that forecast into its answer."
        )
    return f"A baseline that reads no column, and {action} {source}."


def _explain(study: StudyResults, trials: list[TrialEntry]) -> str:
    trial = next((each for each in trials if each.phase == Phase.DEFAULT), trials[0])
    assert trial.config
    config = trial.config["model"]
    target = str(config["_target_"])
    class_name = target.rpartition(".")[2]
    if is_bundled(target) and class_name in _BASELINE_WORDS:
        return _baseline(study, class_name)
    sentences = [_bundled(config) if is_bundled(target) else _users_own(study, target)]
    if len({each.inputs for each in trials}) == 1:  # otherwise the study varies them
        sentences.append(_INPUTS[trial.inputs])
    changes = dict(study.manifest.study.variants.get(trial.model, {}))
    base = changes.pop("base", trial.model)
    if changes:
        subject = "This study runs it with" if base == trial.model else f"It is {base} with"
        settings = settings_label({f"model.{key}": value for key, value in changes.items()})
        sentences.append(f"{subject} {settings}.")
    return " ".join(sentences)


def _bundled(config: dict[str, Any]) -> str:
    wrapped = config.get("classifier") or config.get("regressor")
    if not (isinstance(wrapped, dict) and "_target_" in wrapped):
        return _BUNDLED.get(config["_target_"].rpartition(".")[2], f"{config['_target_']}.")
    target = str(wrapped["_target_"])
    class_name = target.rpartition(".")[2]
    library = _LIBRARIES.get(target.partition(".")[0])
    if library is None:
        return f"The class {target}."
    meaning = _WRAPPED.get(class_name.removesuffix("Classifier").removesuffix("Regressor"))
    return f"{library}'s {class_name}: {meaning}." if meaning else f"{library}'s {class_name}."


def _users_own(study: StudyResults, target: str) -> str:
    module, _, name = target.rpartition(".")
    if is_cell(module):
        return f"The class {name}, from a notebook or a script."
    summary = _docstring(study, module, name).partition("\n")[0].rstrip(". ")
    return f"The class {target}: {summary}." if summary else f"The class {target}."


def _docstring(study: StudyResults, module: str, name: str) -> str:
    """Read a docstring from the stored source, since a report must not run the user's code."""
    path = module.replace(".", "/")
    # The store may have lost the source, or it may be for another version of Python.
    with suppress(UserError, SyntaxError, ValueError):
        sources = stored_sources(study)
        source = sources.get(f"{path}.py") or sources.get(f"{path}/__init__.py")
        for node in ast.parse(source or "").body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
                return ast.get_docstring(node) or ""
    return ""
