"""Upgrades the documents of a stored study to the current format.

Format 2 added probabilities, stored scores and a stream per trial, 3 the learners' own curves and
the recipe, 4 stopped runs and races, 5 the streams' target and what reports ask of a learner, 6
quantities, and 7 stated decisions and the columns' importance.
"""

import io
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from brstudy.errors import FailureKind

if TYPE_CHECKING:
    from brstudy.evaluation.metrics import PartScores
    from brstudy.evaluation.trace import Trace
    from brstudy.schema import Target

Document = dict[str, Any]
TraceReader = Callable[[str], bytes | None]  # gives the trace's file of the run with this key
_TRAINER_DEFAULTS = {"check_from": None, "label_share": 1.0, "score_pending": True}
_WITH_DETECTOR = (".ABR", ".BR", ".RLSOnly")


def upgraded_document(name: str, document: Document, read_trace: TraceReader) -> Document:
    if name == "study.json":
        return _manifest(document, read_trace)
    return _curves(document) if name == "curves.json" else document


def failure_kind(reason: str) -> FailureKind:
    """Tell the kind of a failure of format 1, which had no tag for it."""
    return FailureKind.DIVERGED if reason.startswith("diverged") else FailureKind.ERROR


def scores_from_trace(
    trace: "Trace", target: "Target", recorded: bool, trainer: Mapping[str, Any]
) -> dict[str, "PartScores"]:
    """Compute the scores of a run of format 1. It stored none, but its trace gives most."""
    from brstudy.evaluation.metrics import LEARNER
    from brstudy.evaluation.scoring import LabelStream, scorer_for
    from brstudy.evaluation.trainer import TrainerSettings

    scorer = scorer_for(LabelStream(trace.labels, target, recorded), TrainerSettings(**trainer))
    return {LEARNER: scorer.scores(trace), **scorer.baselines}


def _curves(stored: Document) -> Document:
    curves = dict(stored)
    if curves["format"] < 2:  # only BR had modes
        ogd = curves.pop("ogd_share")
        curves["mode_shares"] = {"rls": [1 - share for share in ogd], "ogd": ogd} if ogd else {}
    if curves["format"] < 3:
        curves |= {"metrics": {}, "recorded": {}}
    if curves["format"] < 5:
        curves["mean_scores"] = curves.pop("accuracy")
    return curves


def _manifest(manifest: Document, read_trace: TraceReader) -> Document:
    """Upgrade a manifest. A new field that has a default can simply stay absent."""
    if manifest["format"] < 2:
        manifest = _manifest_from_1(manifest)
    if manifest["format"] < 5:
        manifest = manifest | {
            "datasets": {name: _dataset(each) for name, each in manifest["datasets"].items()},
            "streams": {key: _stream(manifest, key, read_trace) for key in manifest["streams"]},
            "trials": [_trial(each) for each in manifest["trials"]],
        }
    return manifest


def _manifest_from_1(document: Document) -> Document:
    """Upgrade a manifest of format 1, which had one stream per dataset and one space per model.

    Where there was a tuned setting, the default did not compete with it.
    """
    tuned = {
        (each["dataset"], each["model"]) for each in document["trials"] if each["phase"] == "tuned"
    }
    trials = []
    for old in document["trials"]:
        trial = old | {"stream": old["dataset"]}
        if old["phase"] != "default" or (old["dataset"], old["model"]) not in tuned:
            trial["choice_values"] = old["values"]
        if old["config"]:
            trial["config"] = old["config"] | {"features": {"kind": "none"}}
            if ".trivial." in old["config"]["model"]["_target_"]:
                trial["inputs"] = "earlier labels only"
        trials.append(trial)
    searches = {}
    for trial in trials:
        if trial["phase"] == "tuning":
            dataset, model = trial["dataset"], trial["model"]
            ranges = document["spaces"][model]
            space = {key: spec for key, spec in ranges.items() if key in trial["params"]}
            searches[dataset, model] = {"dataset": dataset, "model": model, "space": space}
    return document | {
        "streams": document["datasets"],
        "searches": list(searches.values()),
        "trials": trials,
    }


def _dataset(stored: Document) -> Document:
    return stored | {"leaks": stored.get("giveaways", [])}


def _trial(stored: Document) -> Document:
    config = stored["config"]
    if not config:
        return stored
    learner = config["model"]["_target_"]
    trainer = dict(config["trainer"])
    for key, value in _TRAINER_DEFAULTS.items():
        trainer.setdefault(key, value)
    return stored | {
        "config": config | {"trainer": trainer},
        "is_online": not learner.endswith(".refit.Refit"),
        "looks_for_drift": learner.endswith(_WITH_DETECTOR),
    }


def _stream(manifest: Document, key: str, read_trace: TraceReader) -> Document:
    stored = manifest["streams"][key]
    stream = stored | {"target": {"kind": "classes", "n_classes": stored["n_classes"]}}
    if stream.get("positive_class", 1) is None:  # that stood for the rarer of two
        is_binary = stored["n_classes"] == 2
        stream["positive_class"] = _rarer_class(manifest, key, read_trace) if is_binary else 1
    return stream


def _rarer_class(manifest: Document, stream_key: str, read_trace: TraceReader) -> int:
    import pyarrow.parquet as pq

    for trial in manifest["trials"]:
        if trial["stream"] == stream_key and trial["config"]:
            content = read_trace(next(iter(trial["runs"])))
            if content:
                labels = pq.read_table(io.BytesIO(content))["label"].to_numpy()
                scored = labels[trial["config"]["trainer"]["score_from"] :]
                return int(np.bincount(scored, minlength=2).argmin())
    return 1
