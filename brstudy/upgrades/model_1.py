"""Upgrades saved models of format 1, whose arrays had the attribute names of release 0.1."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from brstudy.kernels.scaler import HORIZON, OPENING
from brstudy.schema import Array

_LAYERS = "(weights|biases)"
_RLS = "(inverse|weights|gains|negated_gains|n_learnt)"

# From a path below the old learner to today's name. What no rule matches was a setting or scratch.
_RENAMED = {
    "n_learnt|chunk_X|chunk_y|last|counts": r"\g<0>",
    # BR and its halves, HBP and IADM
    rf"core\.layers\.{_LAYERS}": r"layers.\1",
    r"detector\.state": "detector.memory",
    r"rule\.(mode|n_settling|block_errors|n_buffered|buffered_.|recent_\w+)": r"rule.\1",
    rf"core\.head\.{_RLS}": r"head.\1",
    rf"core\.heads\.{_LAYERS}": r"heads.\1",
    r"core\.(shares|weights|\w+_memory)": r"\1",
    r"core\.attention\.(first|second|last|biases)": r"attention.\1",
    # The frozen networks
    r"layers\.\d+": r"\g<0>",
    rf"heads\.\d+\.{_RLS}": r"\g<0>",
    # ADL
    r"seed|votes|momenta|last_signal|n_trained|input_sums": r"\g<0>",
    r"layers\.\d+\.(units|head_bias|monitors)": r"\g<0>",
    r"held\.0": "held.rows",
    r"held\.1": "held.labels",
    r"held\.2": "held.bits",
    # BELS
    r"broad\.\w+|grams|moments|weights|active|pool|voters|n_correct|n_scored": r"\g<0>",
    # ABR
    r"core\.panel\.scaler\.(centre|spread|previous|n_\w+|opening)": r"panel.scaler.\1",
    rf"core\.panel\.(random_units|network|head|logistic)\.{_LAYERS}": r"panel.\1.\2",
    r"core\.panel\.projection": "panel.projection",
    rf"core\.panel\.fits\.(\d)\.rls\.{_RLS}": r"panel.fits.\1.rls.\2",
    r"core\.panel\.fits\.(\d)\.detector\.state": r"panel.fits.\1.detector.memory",
    r"core\.panel\.fits\.(\d)\.(warned_rows|warned_labels|n_warned)": r"panel.fits.\1.\2",
    r"core\.panel\.neighbours\.(points|norms|labels|n_stored)": r"panel.neighbours.\1",
}
_NEW = (
    r"features\..*|learner\.(n_right|n_judged|panel\.scaler\.opening_counts)"
    r"|learner\.stack\..*"
)
_NEW_EXPERTS = ["label_history", "past_trees", "long_trees", "short_trees"]
_LISTS_OF_SLOTS = ("active", "pool", "voters")  # BELS's


def upgraded_header(header: Mapping[str, Any]) -> dict[str, Any]:
    """Return a header of format 2. Its learner reads no codes, so its schema lists no columns."""
    config = dict(header["config"])
    vocabulary = header["vocabulary"]
    if config["_target_"].endswith(".BELS"):
        config["standardise"] = False
    if config["_target_"].endswith(".ABR"):
        config["without"] = [*(config.get("without") or []), *_NEW_EXPERTS]
    gaps = vocabulary.get("gaps", [])
    numbers = []
    categories = []
    for column in vocabulary["columns"]:
        common = {"name": column["name"], "gaps": gaps, "decimal": column.get("decimal", ".")}
        if "categories" in column:
            known = {"names": column["categories"], "loose": column.get("merged", True)}
            blank_is_zero = column.get("blank_is_zero", False)
            categories.append(common | {"vocabulary": known, "blank_is_zero": blank_is_zero})
        else:
            numbers.append(common)
    classes = vocabulary["classes"]
    target = {"name": "label", "classes": classes, "vocabulary": {"names": [*map(str, classes)]}}
    return {
        "config": config,
        "features": {},
        "schema": {key: header["schema"][key] for key in ("n_features", "n_classes", "prescaled")},
        "encoder": {"numbers": numbers, "categories": categories, "clock": None, "target": target},
    }


def upgraded_state(
    header: Mapping[str, Any], arrays: Mapping[str, Array], fresh: Mapping[str, Array]
) -> dict[str, Array]:
    """Return the state under today's names. What format 1 did not have starts `fresh`."""
    old = _numbers(header["state"]["learner"], "")
    old |= _below("learner.learner.", arrays)
    state = {name: array.copy() for name, array in fresh.items() if re.fullmatch(_NEW, name)}
    state |= _scaler(_below("learner.scaler.", arrays), fresh)
    for path, array in old.items():
        for pattern, name in _RENAMED.items():
            if match := re.fullmatch(pattern, path):
                state[f"learner.{match.expand(name)}"] = array
                break
    if header["config"]["_target_"].endswith(".IADM"):  # the one rate that changes
        state["learner.rate"] = old["core.rate"]
    if header["config"]["_target_"].endswith(".ABR"):
        _upgrade_stack(old, state)
        n_changes = old["core.panel.scaler.n_changes"]
        state["learner.panel.scaler.opening_counts"][:] = np.arange(OPENING) < n_changes[:, None]
    return state


def _upgrade_stack(old: Mapping[str, Array], state: dict[str, Array]) -> None:
    """Start both of today's regressions as the old stack, which was one on the votes alone."""
    weights = state["learner.stack.weights"]
    mix = state["learner.stack.mix"]
    ring = old["core.labels"]
    weights[:] = 0
    mix[:] = 0
    weights[:, : len(old["core.weights"])] = state.pop("learner.weights")
    mix[-len(weights) :] = 1 / len(weights)
    state["learner.panel.last_label"] = ring[(old["core.n_learnt"] - 1) % len(ring)]


def _scaler(old: Mapping[str, Array], fresh: Mapping[str, Array]) -> dict[str, Array]:
    """Turn the old scaler's mean and variance into the state of one that is past its start."""
    n_seen = old["n_seen"]
    varied = old["squares"] > 0
    counts = np.where(varied, np.clip(n_seen, OPENING + 1, HORIZON), 0).astype(np.int64)
    spread = np.sqrt(old["squares"] / np.maximum(n_seen, 1))
    known = {"centre": old["mean"], "spread": spread, "n_values": counts, "n_changes": counts}
    state = {}
    for name, values in known.items():  # ABR's features of the past follow the old ones
        key = f"features.scaler.{name}"
        state[key] = np.concatenate([values, fresh[key][len(values) :]])
    return state


def _below(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _numbers(tree: Any, path: str) -> dict[str, Array]:
    """Return the header's numbers by their paths. It held None in place of each array."""
    if path in _LISTS_OF_SLOTS:
        return {path: np.array(tree, np.int64)}
    if isinstance(tree, int | float):
        return {path: np.array(tree)}
    found: dict[str, Array] = {}
    if isinstance(tree, dict):
        for name, part in tree.items():
            found |= _numbers(part, f"{path}.{name}".lstrip("."))
    return found
