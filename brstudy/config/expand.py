"""Step 2: makes a sweep of each dataset and model, with what the study varies there."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from brstudy.config.compose import Composition, Pair
from brstudy.config.conditions import enabling, settled
from brstudy.config.labels import value_label
from brstudy.config.overrides import Overrides
from brstudy.config.points import PARTS, Point, Template, known_keys, with_class_defaults
from brstudy.config.ranges import Space, parse_range, sobol_points
from brstudy.errors import UserError, unknown
from brstudy.support.dotted import dotted, lookup
from brstudy.support.settings import Settings

# Compose has put these into the members, where their references belong.
_SPENT = ("variants", "points")


@dataclass
class Sweep:
    """One model on one dataset. At most one of `grid` and `space` has entries."""

    base: Point
    grid: dict[str, list[Any]] = field(default_factory=dict)
    space: Space = field(default_factory=dict)

    def grid_points(self) -> Iterator[Point]:
        for values in itertools.product(*self.grid.values()):
            yield self.base.varied(dict(zip(self.grid, values, strict=True)))

    def design_points(self, n_points: int, seed: int) -> Iterator[Point]:
        return map(self.base.varied, sobol_points(self.space, n_points, seed))

    def single_changes(self) -> list[Settings]:
        """Each value of the grid, and each extreme of the space, with only what it depends on."""
        changes = [{key: value} for key, values in self.grid.items() for value in values]
        for key, values in self.space.items():
            changes += [enabling(self.space, key) | {key: value} for value in values.extremes]
        return changes

    def distinct_points(self) -> list[Point]:
        """One for each of those changes that is not just another number, or else the base."""
        changes = [c for c in self.single_changes() if {*map(type, c.values())} - {int, float}]
        return [self.base.with_settings(change) for change in changes] or [self.base]


def expand(composition: Composition, overrides: Overrides) -> list[Sweep]:
    sweeps, asked, conditional = [], set[str](), set[str]()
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
    _require_takers(asked, conditional, sweeps, overrides)
    return sweeps


def _template(composition: Composition, pair: Pair) -> Template:
    study = {key: value for key, value in composition.root["study"].items() if key not in _SPENT}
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
    """A user's file is called by its name, or by its whole path if two share a name."""
    paths = {}
    for position, (sweep, pair) in enumerate(zip(sweeps, pairs, strict=True)):
        is_varied = "dataset.path" in (*sweep.grid, *sweep.space)
        if not pair.dataset.is_named and sweep.base.value("dataset.path") and not is_varied:
            paths[position] = sweep.base.value("dataset.path")
    names = {path: Path(path).expanduser().absolute().name for path in paths.values()}
    for position, path in paths.items():
        is_shared = list(names.values()).count(names[path]) > 1
        sweeps[position].base = replace(
            sweeps[position].base, dataset=path if is_shared else names[path]
        )

    seen = set()
    for sweep in sweeps:
        if (names_of_cell := (sweep.base.dataset, sweep.base.model)) in seen:
            raise UserError(
                f"Two entries of the study are both {sweep.base.model} on {sweep.base.dataset}. "
                "Give each dataset its own `name`."
            )
        seen.add(names_of_cell)


def _own_grid(base: Point, grid: Settings, overrides: Overrides) -> dict[str, list[Any]]:
    own = {}
    for key, values in grid.items():
        if not (isinstance(values, list) and values):
            raise UserError(f"study.grid.{key} must be a list of values.")
        if not _reads(base, key, grid):
            continue
        if overrides.pin(key):
            own[key] = [lookup(base.template.resolved(), key)]
        else:
            own[key] = [value for i, value in enumerate(values) if value not in values[:i]]
        labels = [value_label(value, 10) for value in own[key]]
        if twice := [label for label, n in Counter(labels).items() if n > 1]:
            raise UserError(f"Two values of study.grid.{key} are both written {twice[0]}.")
    return own


def _reads(base: Point, key: str, axes: Settings) -> bool:
    """A key that the model's other settings make idle is not varied, unless those are too."""
    steady = {
        name: value for name, value in base.config["model"].items() if f"model.{name}" not in axes
    }
    return base.has(key) and key.removeprefix("model.") not in base.unused_settings(steady)


def _own_space(base: Point, space: Settings, models_own: Settings, overrides: Overrides) -> Space:
    ranges = _free_ranges(base, space, overrides)
    own = {key: ranges[key] for key in ranges if _reads(_enabled(base, ranges, key), key, space)}
    is_foreign = not own and not any(_reads(base, key, space) for key in space)
    if not space or (is_foreign and overrides.replace_members("model")):
        specs = {f"model.{key}": spec for key, spec in models_own.items() if spec is not None}
        ranges = _free_ranges(base, specs, overrides)
        own = {key: ranges[key] for key in ranges if _reads(_enabled(base, ranges, key), key, {})}
    return settled(own, base)


def _free_ranges(base: Point, specs: Settings, overrides: Overrides) -> Space:
    """Those that the command line has not pinned, and whose conditions can hold."""
    ranges = {key: parse_range(key, spec) for key, spec in specs.items()}
    for key, values in ranges.items():
        for name in values.when:
            if base.has(key) and name not in ranges and not base.has(name):
                known = known_keys("model", base.config["model"], name)
                raise unknown(f"key in the `when` of {key}", name, known)
    return settled({key: ranges[key] for key in ranges if not overrides.pin(key)}, base)


def _enabled(base: Point, space: Space, key: str) -> Point:
    """The base, with the choices under which the key exists. Another model may lack them."""
    for name, value in enabling(space, key).items():
        if base.has(name):
            base = base.with_settings({name: value})
    return base


def _require_takers(
    keys: set[str], conditional: set[str], sweeps: list[Sweep], overrides: Overrides
) -> None:
    """A file's key for a model that the command line has replaced is no mistake."""
    typed = " ".join(dotted(overrides.values))
    for key in sorted(keys):
        excused = overrides.replace_members(key.partition(".")[0]) and key not in typed
        is_varied = any(key in (*sweep.grid, *sweep.space) for sweep in sweeps)
        if not (excused or is_varied or any(sweep.base.has(key) for sweep in sweeps)):
            known = {
                name
                for sweep in sweeps
                for part in PARTS
                for name in known_keys(part, sweep.base.value(part), key)
            }
            raise unknown("key", key, known)
        if not (excused or is_varied or overrides.pin(key) or key in conditional):
            raise UserError(
                f"The study varies {key}, which has no effect beside its other settings."
            )
