"""Step 1: lays the files and the command line over one another.

This is the one order of precedence. Each layer overrides those before it:

1. the defaults of the dataset's or model's class;
2. the bundled `conf/config.yaml`, and the chosen file of each group;
3. the user's `conf/config.yaml`;
4. the study's file, after the files in its defaults list;
5. a dataset's or model's own entry in `study.datasets`, `study.variants` or `study.points`;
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
from brstudy.config.points import PARTS, known_keys, takes, with_class_defaults
from brstudy.config.references import References, literal
from brstudy.config.source import INLINE
from brstudy.config.spaces import SEARCH, inherited_space, ranges_by_key
from brstudy.errors import UserError, unknown
from brstudy.support.building import resolve
from brstudy.support.dotted import assign, dotted, lookup, remove
from brstudy.support.settings import Settings, checked_value, parameters

FILE = "file"  # the name of the dataset that reads the user's own file
_RIVER_DATASETS = "river.datasets."
_RIVER_STREAM = "brstudy.streams.river.river_stream"


@dataclass
class Member:
    """One dataset or one model of a study."""

    name: str
    settings: Settings  # from its config file
    own: Settings = field(default_factory=dict)  # from its entry in the study, by dotted key
    space: Settings = field(default_factory=dict)  # by dotted key; None takes a range away
    is_named: bool = True  # if not, a dataset takes the name of its file


@dataclass
class Pair:
    dataset: Member
    model: Member
    features: Settings
    trainer: Settings


@dataclass
class Composition:
    """The merged layers of a study's config. Nothing in it is resolved or checked yet."""

    root: Settings  # the settings that all pairs share
    pairs: list[Pair]
    references: References
    files: list[Path] = field(default_factory=list)  # the user's configs that went into it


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
    points = _study_option(root, "points")
    if points:
        composition.pairs = [_listed_pair(point, root, overrides) for point in points]
        datasets = [pair.dataset for pair in composition.pairs]
        models = [pair.model for pair in composition.pairs]
    else:
        members = {}
        for part in MEMBERS:
            entries = _entries(part, composition, overrides) or [chosen[part]]
            members[part] = [_member(part, entry, root, overrides, loader) for entry in entries]
        datasets, models = members["dataset"], members["model"]
        features = [_features(model, root, overrides, loader) for model in models]
        composition.pairs = [
            Pair(dataset, model, own_features, root["trainer"])
            for dataset in datasets
            for model, own_features in zip(models, features, strict=True)
        ]
    _override_members("dataset", datasets, inline, overrides)
    _override_members("model", models, inline, overrides)
    for model in models:
        model.space = inherited_space(model.settings) | model.space
    composition.files = loader.users_files
    return composition


def _override_root(root: Settings, overrides: Overrides) -> None:
    for key in overrides.removed:
        if _part(key) not in MEMBERS:
            was_there = remove(root, key)
            if not was_there:
                raise unknown("key", key, dotted(root))
    for key, value in overrides.values.items():
        if _part(key) not in MEMBERS:
            assign(root, key, value)
    for section in ("features", "trainer", "executor", "study"):
        if not isinstance(root[section], dict):
            raise UserError(f"`{section}` must hold `key: value` lines.")


def _study_option(root: Settings, name: str) -> Any:
    value = root["study"].get(name)
    return None if value is None else checked_value(StudyOptions, name, value, "study.")


def _entries(part: str, composition: Composition, overrides: Overrides) -> list[Any] | None:
    """Return the study's datasets or models by name. A dataset may also be given by settings."""
    key = f"study.{part}s"
    listed = None
    if lookup(composition.root, key) is not None:
        listed = composition.references.resolve(composition.root, key)
        listed = checked_value(StudyOptions, f"{part}s", listed, "study.")
        listed = [entry for i, entry in enumerate(listed) if entry not in listed[:i]]
    if part in overrides.choices:
        listed = _narrowed(part, listed, overrides)
    return _with_given(part, listed, overrides)


def _with_given(part: str, listed: list[Any] | None, overrides: Overrides) -> list[Any] | None:
    """Add the datasets or models given to `run_study`, unless the overrides pick among them.

    Given datasets replace those that only a file lists.
    """
    given = list(overrides.given.get(part, {}))
    is_overridden = part in overrides.choices or f"study.{part}s" in overrides.values
    if not given or (is_overridden and any(entry in given for entry in listed or [])):
        return listed
    kept = (listed or []) if is_overridden or part == "model" else []
    return [*kept, *(name for name in given if name not in kept)]


def _narrowed(part: str, listed: list[Any] | None, overrides: Overrides) -> list[Any]:
    key = f"study.{part}s"
    name = overrides.choices[part]
    matching = [entry for entry in listed or [] if name in _names_of(entry)]
    if key in overrides.values and listed and not matching:
        raise UserError(f"{part}={name} narrows the study, but {key} does not list it.")
    return matching or [name]


def _names_of(entry: str | Settings) -> list[str]:
    if isinstance(entry, str):
        return [entry]
    return [str(entry.get("name")), Path(str(entry.get("path"))).name]


def _member(
    part: str, entry: str | Settings, root: Settings, overrides: Overrides, loader: Loader
) -> Member:
    variants = (_study_option(root, "variants") or {}) if part == "model" else {}
    variants = variants | overrides.given.get(part, {})
    files = config_files(part, loader.directory)
    if isinstance(entry, str) and (entry in variants or entry in files):
        own = {"base": entry, **copy.deepcopy(variants.get(entry, {}))}
        name = entry
        is_named = entry != FILE
        if "_target_" in own and own["base"] == entry and entry not in files:
            own["base"] = None
    elif isinstance(entry, str) and part == "dataset" and entry.startswith(_RIVER_DATASETS):
        own = {"base": None, "_target_": entry}
        name = entry.rpartition(".")[2]
        is_named = True
    elif isinstance(entry, str) and not (part == "dataset" and set(entry) & set("./*")):
        raise unknown(part, entry, [*files, *variants])
    else:
        given = {"path": entry} if isinstance(entry, str) else entry
        own = {"base": None if "_target_" in given else FILE, **literal(given)}
        is_named = "name" in own or own["base"] != FILE
        default_name = own["base"] or own.get("_target_", "").rpartition(".")[2]
        name = str(own.pop("name", default_name))
    base = own.pop("base")
    settings = {} if base is None else loader.option(part, str(base))
    space = ranges_by_key(settings.pop(SEARCH, None)) | ranges_by_key(own.pop(SEARCH, None))
    return Member(name, settings, own, space, is_named)


def _features(model: Member, root: Settings, overrides: Overrides, loader: Loader) -> Settings:
    """Return the settings of a model's features.

    A variant may choose its own, as in `{base: refit, features: history}`.
    """
    own = {key: model.own.pop(key) for key in list(model.own) if _part(key) == "features"}
    parts = {"features": copy.deepcopy(root["features"])}
    if isinstance(own.get("features"), str):
        option = own.pop("features")
        if "features" not in overrides.choices:
            parts["features"] |= loader.option("features", option)
    _assign_parts(parts, dotted(own) | overrides.values)
    return parts["features"]


def _listed_pair(point: Settings, root: Settings, overrides: Overrides) -> Pair:
    """Return the pair for an entry of `study.points`, such as `best.yaml` holds."""
    for key, value in point.items():
        if key not in (*PARTS, "score"):
            raise unknown("key in study.points", key, PARTS)
        if key != "score" and not isinstance(value, dict | None):
            raise UserError(f"`{key}` in study.points must hold `key: value` lines.")
    parts = {part: copy.deepcopy(point.get(part) or {}) for part in PARTS}
    dataset, model = (_listed_member(part, parts.pop(part)) for part in MEMBERS)
    for part in parts:
        own = {} if part in overrides.choices else parts[part]
        parts[part] = copy.deepcopy(root[part]) | own
    _assign_parts(parts, overrides.values)
    return Pair(dataset, model, **parts)


def _listed_member(part: str, entry: Settings) -> Member:
    name = str(entry.pop("name", part))
    return Member(name, {key: entry[key] for key in entry if key == "_target_"}, entry)


def _assign_parts(parts: dict[str, Settings], values: Settings) -> None:
    for key, value in values.items():
        if _part(key) in parts:
            assign(parts, key, value)


def _override_members(
    part: str, members: list[Member], inline: Settings, overrides: Overrides
) -> None:
    """Give each `part.key` value to those of the study's datasets or models that take the key."""
    if part in inline:
        raise UserError(f"`{part}` must name a {part} or hold `key: value` lines.")
    target = f"{part}._target_"  # it is set first, since it decides which keys there are
    for member in members:
        given = (
            overrides.values.get(target) or member.own.pop("_target_", None) or inline.get(target)
        )
        if given:
            member.settings["_target_"] = given
        if part == "dataset" and str(member.settings.get("_target_")).startswith(_RIVER_DATASETS):
            _wrap_river_dataset(member)

    def distribute(values: Settings, required: bool) -> None:
        for key, value in values.items():
            if _part(key) == part and key != target:
                for member in _members_with_key(key, members, required):
                    _set(member.settings, key.partition(".")[2], copy.deepcopy(value))

    # A file's value for a model that the command line has replaced is no mistake.
    distribute(inline, required=not overrides.replaces_members(part))
    for member in members:
        for key, value in member.own.items():
            if key != "_target_":
                _set(member.settings, key, value)
    distribute(overrides.values, required=True)
    for key in overrides.removed:
        if _part(key) == part:
            for member in _members_with_key(key, members, required=True):
                remove(member.settings, key.partition(".")[2])
    for member in members:
        member.settings = with_class_defaults(part, member.settings)


def _set(settings: Settings, key: str, value: Any) -> None:
    """Set a dotted key. A dict without a `_target_` is merged into a present one that has it."""
    present = lookup(settings, key)
    is_for_a_class = isinstance(present, dict) and "_target_" in present
    if is_for_a_class and isinstance(value, dict) and "_target_" not in value:
        for name, item in value.items():
            _set(present, str(name), item)
    else:
        assign(settings, key, value)


def _wrap_river_dataset(member: Member) -> None:
    """Wrap a River dataset in a stream, moving its class and that class's keys under `source`."""
    river_keys = ["_target_", *parameters(resolve(member.settings["_target_"]))]
    given = member.settings | member.own
    source = {key: given.pop(key) for key in river_keys if key in given}
    member.settings = {"_target_": _RIVER_STREAM, "source": source}
    member.own = given


def _members_with_key(key: str, members: list[Member], required: bool) -> list[Member]:
    part, _, setting = key.partition(".")
    found = [member for member in members if takes(part, member.settings, setting)]
    if required and not found:
        known = {name for member in members for name in known_keys(part, member.settings, key)}
        raise unknown("key", key, known)
    return found


def _part(key: str) -> str:
    return key.partition(".")[0]
