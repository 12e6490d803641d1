"""Step 1: lays the files and the command line over one another.

This is the one order of precedence. Each layer overrides those before it:

1. the defaults of the dataset's or model's class;
2. the bundled `conf/config.yaml`, and the chosen file of each group;
3. the model's entry in `study.variants`, or the entry in `study.points`;
4. the user's `conf/config.yaml`;
5. the study's file, after the files in its defaults list;
6. the command line.

A grid or a search then sets the keys that it varies, unless the command line has pinned them.
References are resolved last, in each run's own config.
"""

import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from brstudy.config.catalog import MEMBERS, config_files
from brstudy.config.loader import Loader
from brstudy.config.options import StudyOptions
from brstudy.config.overrides import Overrides
from brstudy.config.points import PARTS, setting_names, with_class_defaults
from brstudy.config.references import References
from brstudy.config.source import INLINE
from brstudy.errors import UserError, unknown
from brstudy.support.dotted import assign, dotted, lookup, remove
from brstudy.support.settings import Settings, checked_value

SEARCH = "search"  # in a model's file: its default space


@dataclass
class Member:
    """One dataset or one model of a study."""

    name: str
    settings: Settings
    space: Settings = field(default_factory=dict)


@dataclass
class Pair:
    dataset: Member
    model: Member
    trainer: Settings


@dataclass
class Composition:
    """Nothing in it is resolved or checked yet."""

    root: Settings  # all that the pairs share
    pairs: list[Pair]
    references: References


def compose(overrides: Overrides, directory: Path) -> Composition:
    loader = Loader(directory)
    # A model may be a study's own variant, which Hydra would not find.
    shared_choices = {g: name for g, name in overrides.choices.items() if g not in MEMBERS}
    root, chosen = loader.root(shared_choices)
    for part in MEMBERS:
        del root[part]
    inline = dotted(root.pop(INLINE, {}))
    _override_root(root, overrides)

    composition = Composition(root, [], References())
    if points := _study_option(root, "points"):
        composition.pairs = [_listed_pair(point, root["trainer"], overrides) for point in points]
        names = {(pair.dataset.name, pair.model.name) for pair in composition.pairs}
        if len(names) < len(points):
            raise UserError("Two entries of study.points have the same dataset and model names.")
        members = {
            "dataset": [pair.dataset for pair in composition.pairs],
            "model": [pair.model for pair in composition.pairs],
        }
    else:
        members = {}
        for part in MEMBERS:
            names_listed = _member_names(part, composition, overrides) or [chosen[part]]
            members[part] = [_member(part, name, root, loader) for name in names_listed]
        composition.pairs = [
            Pair(dataset, model, root["trainer"])
            for dataset in members["dataset"]
            for model in members["model"]
        ]
    for part in MEMBERS:
        _override_members(part, members[part], inline, overrides)
    return composition


def _override_root(root: Settings, overrides: Overrides) -> None:
    for key in overrides.removed:
        if _part(key) not in MEMBERS and not remove(root, key):
            raise unknown("key", key, dotted(root))
    for key, value in overrides.values.items():
        if _part(key) not in MEMBERS:
            assign(root, key, value)
    for section in ("trainer", "executor", "study"):
        if not isinstance(root[section], dict):
            raise UserError(f"`{section}` must hold `key: value` lines.")


def _study_option(root: Settings, name: str) -> Any:
    value = root["study"].get(name)
    return None if value is None else checked_value(StudyOptions, name, value, "study.")


def _member_names(part: str, composition: Composition, overrides: Overrides) -> list[str] | None:
    key = f"study.{part}s"
    listed = lookup(composition.root, key)
    if listed is not None:
        listed = composition.references.resolve(composition.root, key)
        listed = checked_value(StudyOptions, f"{part}s", listed, "study.")
    if part not in overrides.choices:
        return listed and list(dict.fromkeys(listed))
    name = overrides.choices[part]
    if key in overrides.values and listed and name not in listed:
        raise UserError(f"{part}={name} narrows the study, but {key} does not list it.")
    return [name]


def _member(part: str, name: str, root: Settings, loader: Loader) -> Member:
    variants = (_study_option(root, "variants") or {}) if part == "model" else {}
    files = config_files(part, loader.directory)
    if name not in variants and name not in files:
        raise unknown(part, name, [*files, *variants])
    changes = copy.deepcopy(variants.get(name, {}))
    settings = loader.option(part, str(changes.pop("base", name)))
    for key, value in changes.items():
        assign(settings, key, value)
    return Member(name, settings, settings.pop(SEARCH, None) or {})


def _listed_pair(point: Settings, trainer: Settings, overrides: Overrides) -> Pair:
    """An entry of `study.points`, as `best.yaml` holds them."""
    for key, value in point.items():
        if key not in (*PARTS, "score"):
            raise unknown("key in study.points", key, PARTS)
        if key != "score" and not isinstance(value, dict | None):
            raise UserError(f"`{key}` in study.points must hold `key: value` lines.")
    parts = {part: copy.deepcopy(point.get(part) or {}) for part in PARTS}
    parts["trainer"] = trainer | parts["trainer"]
    for key, value in overrides.values.items():
        if _part(key) not in MEMBERS and _part(key) in PARTS:
            assign(parts, key, value)
    dataset, model = (Member(str(parts[part].pop("name", part)), parts[part]) for part in MEMBERS)
    return Pair(dataset, model, parts["trainer"])


def _override_members(
    part: str, members: list[Member], inline: Settings, overrides: Overrides
) -> None:
    """Give each `part.key` value to those of the study's datasets or models that take the key."""
    values = {k: v for k, v in (inline | overrides.values).items() if _part(k) == part}
    if part in values:
        raise UserError(f"`{part}` must name a {part} or hold `key: value` lines.")
    if (target := values.pop(f"{part}._target_", None)) is not None:
        for member in members:
            member.settings["_target_"] = target

    for key, value in values.items():
        # A file's value for a model that the command line has replaced is no mistake.
        required = key in overrides.values or not overrides.replace_members(part)
        for member in _takers(key, members, required):
            assign(member.settings, key.partition(".")[2], copy.deepcopy(value))
    for key in overrides.removed:
        if _part(key) == part:
            for member in _takers(key, members, required=True):
                remove(member.settings, key.partition(".")[2])
    for member in members:
        member.settings = with_class_defaults(part, member.settings)


def _takers(key: str, members: list[Member], required: bool) -> list[Member]:
    part, setting, *_ = key.split(".")
    takers = [member for member in members if setting in setting_names(part, member.settings)]
    if required and not takers:
        known = {f"{part}.{name}" for m in members for name in setting_names(part, m.settings)}
        raise unknown("key", key, known)
    return takers


def _part(key: str) -> str:
    return key.partition(".")[0]
