"""Step 2: makes a sweep of each dataset and model, with what the study varies there."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from brstudy.config.compose import Composition, Pair
from brstudy.config.conditions import enabling_values, resolve_conditions
from brstudy.config.labels import value_label
from brstudy.config.overrides import Overrides
from brstudy.config.points import PARTS, Point, Template, known_keys, with_class_defaults
from brstudy.config.ranges import Space, parse_range, sobol_points
from brstudy.errors import UserError, unknown
from brstudy.support.dotted import dotted, lookup
from brstudy.support.settings import Settings

# `compose` has moved these keys of `study` into the members, where their references belong.
_ALREADY_COMPOSED = ("variants", "points")


@dataclass
class Sweep:
    """The settings that a study varies for one pair: a `grid` or a `space`, but never both."""

    base: Point
    grid: dict[str, list[Any]] = field(default_factory=dict)
    space: Space = field(default_factory=dict)

    def grid_points(self) -> Iterator[Point]:
        for values in itertools.product(*self.grid.values()):
            yield self.base.varied(dict(zip(self.grid, values, strict=True)))

    def design_points(self, n_points: int, seed: int) -> Iterator[Point]:
        return map(self.base.varied, sobol_points(self.space, n_points, seed))

    def single_changes(self) -> list[Settings]:
        """Return a change for each value of the grid and for each extreme of the space.

        A change sets its own key, and only those others that this key depends on.
        """
        changes = [{key: value} for key, values in self.grid.items() for value in values]
        for key, values in self.space.items():
            changes += [
                enabling_values(self.space, key) | {key: value} for value in values.extremes
            ]
        return changes

    def distinct_points(self) -> list[Point]:
        """Return a point for each single change that sets more than numbers, or else the base."""
        points = []
        for change in self.single_changes():
            if any(type(value) not in (int, float) for value in change.values()):
                points.append(self.base.with_settings(change))
        return points or [self.base]


def expand(composition: Composition, overrides: Overrides) -> list[Sweep]:
    sweeps = []
    asked: set[str] = set()
    conditional: set[str] = set()
    for pair in composition.pairs:
        template = _template(composition, pair)
        base = Point(pair.dataset.name, pair.model.name, template.run_config(), template)
        study = template.resolved()["study"]
        grid, space = _axes(study, "grid"), _axes(study, "space")
        asked |= {*grid, *space}
        conditional |= {key for key, spec in space.items() if parse_range(key, spec).when}
        sweep = Sweep(base, _own_grid(base, grid, overrides))
        if space or study.get("n_trials") or study.get("n_points"):
            sweep.space = _own_space(base, space, pair.model.space, overrides)
        sweeps.append(sweep)
    _name_by_files(sweeps, composition.pairs)
    _require_effect(asked, conditional, sweeps, overrides)
    return sweeps


def _template(composition: Composition, pair: Pair) -> Template:
    study = {
        key: value
        for key, value in composition.root["study"].items()
        if key not in _ALREADY_COMPOSED
    }
    parts = {
        "dataset": pair.dataset.settings,
        "model": pair.model.settings,
        "features": with_class_defaults("features", pair.features),
        "trainer": with_class_defaults("trainer", pair.trainer),
    }
    return Template(composition.root | parts | {"study": study}, composition.references)


def _axes(study: Settings, name: str) -> Settings:
    axes = study.get(name) or {}
    if not isinstance(axes, dict):
        raise UserError(f"study.{name} must hold `key: value` lines.")
    axes = dotted(axes, leaf_key="type")
    return {"features.kind" if key == "features" else key: axis for key, axis in axes.items()}


def _name_by_files(sweeps: list[Sweep], pairs: list[Pair]) -> None:
    """Name each unnamed dataset after its file, or after its whole path if two share a name."""
    paths = {}
    for position, (sweep, pair) in enumerate(zip(sweeps, pairs, strict=True)):
        is_varied = "dataset.path" in (*sweep.grid, *sweep.space)
        if not pair.dataset.is_named and sweep.base.value("dataset.path") and not is_varied:
            paths[position] = sweep.base.value("dataset.path")
    names = {path: Path(path).expanduser().absolute().name for path in paths.values()}
    for position, path in paths.items():
        is_shared = list(names.values()).count(names[path]) > 1
        name = path if is_shared else names[path]
        sweeps[position].base = replace(sweeps[position].base, dataset=name)

    seen = set()
    for sweep in sweeps:
        if sweep.base.pair in seen:
            raise UserError(
                f"Two entries of the study are both {sweep.base.model} on {sweep.base.dataset}. "
                "Give each dataset its own `name`."
            )
        seen.add(sweep.base.pair)


def _own_grid(base: Point, grid: Settings, overrides: Overrides) -> dict[str, list[Any]]:
    own = {}
    for key, values in grid.items():
        if not (isinstance(values, list) and values):
            raise UserError(f"study.grid.{key} must be a list of values.")
        if not _has_effect(base, key, grid):
            continue
        if overrides.pins(key):
            own[key] = [lookup(base.template.resolved(), key)]
        else:
            own[key] = [value for i, value in enumerate(values) if value not in values[:i]]
        labels = [value_label(value, 10) for value in own[key]]
        if twice := [label for label, n in Counter(labels).items() if n > 1]:
            raise UserError(f"Two values of study.grid.{key} are both written {twice[0]}.")
    return own


def _has_effect(base: Point, key: str, axes: Settings) -> bool:
    """Tell whether a point has this key, and its model would use it.

    The model's other settings can switch a key off, but those among the varied `axes` do not count.
    """
    fixed = {
        name: value for name, value in base.config["model"].items() if f"model.{name}" not in axes
    }
    return base.has(key) and key.removeprefix("model.") not in base.unused_settings(fixed)


def _own_space(
    base: Point, space: Settings, default_space: Settings, overrides: Overrides
) -> Space:
    ranges = _free_ranges(base, space, overrides)
    own = _effective_ranges(base, ranges, space)
    is_for_other_models = not own and not any(_has_effect(base, key, space) for key in space)
    if not space or (is_for_other_models and overrides.replaces_members("model")):
        specs = {f"model.{key}": spec for key, spec in default_space.items() if spec is not None}
        ranges = _free_ranges(base, specs, overrides)
        own = _effective_ranges(base, ranges, {})
    return resolve_conditions(own, base)


def _effective_ranges(base: Point, ranges: Space, axes: Settings) -> Space:
    """Return the ranges whose keys have an effect when their conditions hold."""
    return {
        key: values
        for key, values in ranges.items()
        if _has_effect(_enabled(base, ranges, key), key, axes)
    }


def _free_ranges(base: Point, specs: Settings, overrides: Overrides) -> Space:
    """Return the ranges that the command line has not pinned, and whose conditions can hold."""
    ranges = {key: parse_range(key, spec) for key, spec in specs.items()}
    for key, values in ranges.items():
        for name in values.when:
            if base.has(key) and name not in ranges and not base.has(name):
                known = known_keys("model", base.config["model"], name)
                raise unknown(f"key in the `when` of {key}", name, known)
    return resolve_conditions({key: ranges[key] for key in ranges if not overrides.pins(key)}, base)


def _enabled(base: Point, space: Space, key: str) -> Point:
    """Return the base with the choices under which the key exists, as far as it has those keys."""
    for name, value in enabling_values(space, key).items():
        if base.has(name):
            base = base.with_settings({name: value})
    return base


def _require_effect(
    keys: set[str], conditional: set[str], sweeps: list[Sweep], overrides: Overrides
) -> None:
    """Refuse a varied key that no sweep has, or that has no effect in any.

    A file's key for a dataset or a model that the command line has replaced is no mistake.
    """
    overridden = [f".{name}." for name in dotted(overrides.values)]
    for key in sorted(keys):
        is_typed = any(f".{key}." in name for name in overridden)
        excused = overrides.replaces_members(key.partition(".")[0]) and not is_typed
        is_varied = any(key in (*sweep.grid, *sweep.space) for sweep in sweeps)
        if not (excused or is_varied or any(sweep.base.has(key) for sweep in sweeps)):
            known = {
                name
                for sweep in sweeps
                for part in PARTS
                for name in known_keys(part, sweep.base.value(part), key)
            }
            raise unknown("key", key, known)
        if not (excused or is_varied or overrides.pins(key) or key in conditional):
            raise UserError(
                f"The study varies {key}, which has no effect beside its other settings."
            )
