"""Scores of a trace. Every sample from `score_from` on counts, the first included."""

import math

import numpy as np

from brstudy.evaluation.prequential import Trace
from brstudy.evaluation.protocol import Protocol
from brstudy.learners.base import Learner, Mode
from brstudy.learners.trivial import Majority, NoChange
from brstudy.schema import Array, Schema

_CHUNK = 2**14  # keeps temporaries small on long streams


def trace_metrics(trace: Trace, schema: Schema, protocol: Protocol) -> dict[str, float]:
    scored = slice(protocol.score_from, None)
    labels, modes = trace.labels[scored], trace.modes[scored]
    metrics = classification_metrics(labels, trace.predictions[scored], schema.n_classes)
    for name, baseline in (("no_change", NoChange(schema)), ("majority", Majority(schema))):
        predicted = blind_predictions(baseline, trace.labels, protocol.label_delay)
        metrics[f"{name}_accuracy"] = np.count_nonzero(predicted[scored] == labels) / len(labels)
    kinds = [event.kind for event in trace.events if event.sample >= protocol.score_from]
    metrics |= {
        "kappa_temporal": _kappa(metrics["accuracy"], metrics["no_change_accuracy"]),
        "n_samples": len(labels),
        "n_drifts": kinds.count("drift"),
        "n_switches": kinds.count("switch_to_ogd") + kinds.count("switch_to_rls"),
        "samples_per_second": len(trace.labels) / trace.seconds,
        "cpu_seconds": trace.cpu_seconds,
    }
    if modes[0] != Mode.NONE:
        metrics["ogd_share"] = np.count_nonzero(modes == Mode.OGD.value) / len(modes)
    return metrics


def classification_metrics(labels: Array, predictions: Array, n_classes: int) -> dict[str, float]:
    actual, predicted, hits = np.zeros((3, n_classes))
    for start in range(0, len(labels), _CHUNK):
        y, guess = labels[start : start + _CHUNK], predictions[start : start + _CHUNK]
        actual += np.bincount(y, minlength=n_classes)
        predicted += np.bincount(guess, minlength=n_classes)
        hits += np.bincount(y[y == guess], minlength=n_classes)
    accuracy, present, named = hits.sum() / len(labels), actual > 0, actual + predicted > 0
    return {
        "accuracy": accuracy,
        "kappa": _kappa(accuracy, float(actual @ predicted) / len(labels) ** 2),
        "balanced_accuracy": (hits[present] / actual[present]).mean(),
        "macro_f1": (2 * hits[named] / (actual + predicted)[named]).mean(),
    }


def _kappa(accuracy: float, baseline: float) -> float:
    return (accuracy - baseline) / (1 - baseline) if baseline < 1 else math.nan


def blind_predictions(baseline: Learner, labels: Array, delay: int) -> Array:
    """A baseline reads no features, so late labels only shift its predictions."""
    predictions = np.zeros(len(labels) + delay, labels.dtype)
    for start in range(0, len(labels), _CHUNK):
        y = labels[start : start + _CHUNK]
        predictions[start + delay :][: len(y)] = baseline.test_then_train(np.zeros((len(y), 0)), y)
    return predictions[: len(labels)]
