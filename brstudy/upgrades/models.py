"""Upgrades a saved model's header and arrays to the current format.

Format 2 renamed the arrays, 3 added the waiting rows and the origin, 4 a clock of several columns,
5 a forgetting factor, 6 the schema's target and the blocks of features, and 7 entities, seasons,
text and three of ABR's experts. An older model goes on with the features and experts that it had.
Format 8 added models of a quantity, and changed nothing for classes. Format 9 added the model's
background, its held labels, the range of ABR's labels, the visits that make a limit and the
seasons' trends, none of which an older one knows. It keeps the waiting rows of many classes in 16
bits. Format 10 added a stated decision and the usual rows of explanations; an older one has none.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from brstudy.schema import Array
from brstudy.support.dotted import prefixed, under
from brstudy.upgrades import model_1

_EPOCH_UNITS = ("s", "ms", "us", "ns")
_NOTHING_WAITING = {"limit": 100_000, "n_asked": 0, "n_told": 0, "n_expired": 0, "ids": []}
_RENAMED_IN_6 = {
    "features.history.previous": "features.changes.previous",
    "features.history.means": "features.changes.means",
    "features.history.n_rows": "features.changes.n_rows",
    "features.history.label_counts": "features.labels.sums",
    "features.history.latest_time": "features.clock.latest_time",
    "features.categories.counts": "features.categories.sums",
}
_N_VOTES_BEFORE_7 = 15
_NEW_IN_7 = ("features.held.", "features.text.", "features.entity_", "features.seasons.")
_NEW_IN_9 = ("quantity.scale.limits.n_needed", "features.seasons.trends.")


def upgraded_header(stored: Mapping[str, Any]) -> dict[str, Any]:
    header = dict(stored)
    version = stored["format"]
    if version < 2:
        header = model_1.upgraded_header(header)
    if version < 3:
        header |= {"origin": None, "waiting": _NOTHING_WAITING}
    if version < 4:
        header["encoder"] = _with_clock_of_columns(header["encoder"])
    if version < 6:
        header["schema"] = _with_target(header["schema"])
    if version < 7 and _is_abr(header):
        header["config"] = _with_the_experts_before_7(header["config"])
    if version < 9:
        header["waiting"] = header["waiting"] | {"passed_over": []}
    return header


def upgraded_arrays(
    stored_header: Mapping[str, Any],
    stored: Mapping[str, Array],
    fresh: Mapping[str, Array],
    stored_form: Callable[[Array, Array], dict[str, Array]],
) -> dict[str, Array]:
    """Return the arrays in today's format.

    What the file lacks comes from `fresh`, the arrays of a new model with the same header.
    `stored_form` is that of its waiting rows.
    """
    arrays = dict(stored)
    version = stored_header["format"]
    if version < 2:
        arrays = model_1.upgraded_state(stored_header, arrays, fresh)
    if version < 3:
        arrays |= {name: fresh[name] for name in fresh if name.startswith("waiting.")}
    if version < 6:
        arrays = {_RENAMED_IN_6.get(name, name): array for name, array in arrays.items()}
    if version < 7:
        n_waiting = len(arrays["waiting.features"])
        arrays |= {name: fresh[name] for name in fresh if name.startswith(_NEW_IN_7)}
        arrays["waiting.numbers"] = np.zeros((n_waiting, 0))
        arrays["waiting.times"] = np.full(n_waiting, np.nan)
        arrays["waiting.terms"] = np.zeros((n_waiting, 0), np.uint32)
    if version < 7 and _is_abr(stored_header):
        arrays["learner.stack.has_labels"] = np.ones(1, bool)
        if version >= 2:  # the stack of format 1 has been laid out anew already
            arrays |= _with_places_for_new_votes(arrays, fresh)
    if version < 9 and "learner.stack.label_range" in fresh:
        arrays["learner.stack.label_range"] = np.array([-np.inf, np.inf])
    if version < 9:
        arrays |= {name: fresh[name] for name in fresh if name.startswith(_NEW_IN_9)}
    if version < 9 and len(arrays["waiting.features"]):
        features, memos = arrays["waiting.features"], arrays["waiting.memos"]
        arrays |= prefixed("waiting", stored_form(features, memos))
    elif version < 9:
        arrays |= prefixed("waiting", under("waiting", fresh))
    return arrays


def _is_abr(header: Mapping[str, Any]) -> bool:
    return bool(header["config"]["_target_"].endswith(".ABR"))


def _with_the_experts_before_7(config: Mapping[str, Any]) -> dict[str, Any]:
    without = [*(config.get("without") or []), "calm_trees", "past_logistic", "pool"]
    if not config.get("history", True):
        without.append("past_trees")
    return {**config, "without": without, "last_label": True}


def _with_places_for_new_votes(
    arrays: Mapping[str, Array], fresh: Mapping[str, Array]
) -> dict[str, Array]:
    """Return ABR's stack and memos with zeros for the silent votes that follow the earlier ones."""
    n_old = _N_VOTES_BEFORE_7
    n_votes = len(fresh["learner.stack.mix"]) - len(fresh["learner.stack.weights"])
    gap = [n_old] * (n_votes - n_old)
    inputs = np.concatenate([np.arange(n_old), n_votes + np.arange(n_old)])  # votes and their logs
    weights = np.zeros_like(fresh["learner.stack.weights"])
    weights[:, inputs] = arrays["learner.stack.weights"][:, : 2 * n_old]
    covariances = fresh["learner.stack.covariances"].copy()
    covariances[:, inputs[:, None], inputs] = arrays["learner.stack.covariances"][..., : 2 * n_old]
    memos = arrays["waiting.memos"]
    return {
        "learner.stack.weights": weights,
        "learner.stack.covariances": covariances,
        "learner.stack.mix": np.insert(arrays["learner.stack.mix"], gap, 0),
        "waiting.memos": np.insert(memos, gap, 0, axis=1) if len(memos) else fresh["waiting.memos"],
    }


def _with_clock_of_columns(encoder: Mapping[str, Any]) -> dict[str, Any]:
    """Upgrade a clock of one column. It did not record its times' form, so any form is read."""
    column = encoder["clock"]
    if not column:
        return dict(encoder)
    if column["unit"] in _EPOCH_UNITS:
        column = column | {"unit": "epoch"}
    if column["unit"] == "digits":
        column = column | {"order": None}
    return {**encoder, "clock": {"times": [column], "required": False}}


def _with_target(stored: Mapping[str, Any]) -> dict[str, Any]:
    schema = dict(stored)
    n_classes = schema.pop("n_classes")
    n_added = schema.pop("n_added_classes", 0)
    return schema | {"target": {"kind": "classes", "n_classes": n_classes, "n_added": n_added}}
