"""From command-line overrides to a checked definition of the study."""

import copy
import importlib
import itertools
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from brstudy.errors import UserError, unknown
from brstudy.evaluation.objectives import DIRECTIONS
from brstudy.ranges import checked_range, extremes
from brstudy.settings import checked, parameters
from brstudy.study.catalog import GROUPS
from brstudy.study.composer import INLINE, Composer, resolved
from brstudy.study.options import ExecutorOptions, StudyOptions, TopLevel
from brstudy.study.overrides import Overrides, assign, dotted, parse_overrides
from brstudy.study.points import PARTS, Point, checked_part, setting_names

MAX_RUNS = 200_000
DEFAULT_TRIALS = 20


@dataclass
class Cell:
    """One model on one dataset, with what the study varies there."""

    base: Point
    grid: dict[str, list[Any]] = field(default_factory=dict)
    space: dict[str, dict[str, Any]] = field(default_factory=dict)

    def grid_points(self) -> Iterator[Point]:
        for values in itertools.product(*self.grid.values()):
            yield self.base.varied(dict(zip(self.grid, values, strict=True)))


@dataclass
class Definition:
    name: str
    top: TopLevel
    executor: ExecutorOptions
    study: StudyOptions
    cells: list[Cell]
    may_skip_data: bool  # only a bundled study's own list of datasets is a wish, not a demand
    config: dict[str, Any]  # as `--cfg job` shows it

    @property
    def is_search(self) -> bool:
        return self.study.n_trials is not None

    @property
    def n_runs(self) -> int:
        """At most: pruning and repeated points need fewer."""
        searched = (self.study.n_trials or 0) + 2
        sizes = [searched if c.space else math.prod(map(len, c.grid.values())) for c in self.cells]
        return self.study.seeds * sum(sizes)


def define(arguments: Sequence[str], directory: Path) -> Definition:
    if str(directory) not in sys.path:
        sys.path.append(str(directory))  # where a user's own classes are
    importlib.invalidate_caches()
    overrides, composer = parse_overrides(arguments), Composer(directory)
    # Datasets and models are composed one by one below, and a model may be a study's own variant.
    members_chosen = {k: v for k, v in overrides.choices.items() if k in ("dataset", "model")}
    config, chosen = composer.root(dict(overrides.choices.items() - members_chosen.items()))
    chosen |= members_chosen
    inline = dotted(config.pop(INLINE, {}))
    config = resolved(_overridden(config, overrides))
    top, executor, study = _options(config)

    def members(part: str) -> dict[str, dict[str, Any]]:
        listed = getattr(study, f"{part}s")
        if part in overrides.choices and f"study.{part}s" not in overrides.values:
            listed = None
        return {
            name: _member(composer, part, name, study.variants if part == "model" else {})
            for name in listed or [chosen[part]]
        }

    if study.points:
        cells = [_listed_cell(point, config["trainer"], overrides) for point in study.points]
        if len({(cell.base.dataset, cell.base.model) for cell in cells}) < len(cells):
            raise UserError("Two entries of study.points have the same dataset and model names.")
    else:
        parts = {part: members(part) for part in ("dataset", "model")}
        spaces = {name: model.pop("search", None) or {} for name, model in parts["model"].items()}
        for part, configs in parts.items():
            _apply(part, configs, inline, overrides)
            for name, member in configs.items():
                configs[name] = checked_part(part, resolved(config | {part: member})[part])
        trainer = checked_part("trainer", config["trainer"])
        cells = [
            Cell(Point(dataset, model, {"dataset": first, "model": second, "trainer": trainer}))
            for dataset, first in parts["dataset"].items()
            for model, second in parts["model"].items()
        ]
        _add_axes(cells, study, spaces, overrides)

    named = "dataset" in overrides.choices or "study.datasets" in overrides.values
    may_skip = composer.is_bundled(overrides.choices.get("study", "")) and not named
    shown = config | cells[0].base.config
    definition = Definition(_name(top.name), top, executor, study, cells, may_skip, shown)
    if definition.n_runs > MAX_RUNS:
        raise UserError(f"The study has {definition.n_runs:,} runs; the limit is {MAX_RUNS:,}.")
    return definition


def _overridden(config: dict[str, Any], overrides: Overrides) -> dict[str, Any]:
    for key in overrides.removed:
        if not any(name == key or name.startswith(f"{key}.") for name in dotted(config)):
            raise unknown("key", key, dotted(config))
        *parents, leaf = key.split(".")
        holder = config
        for parent in parents:
            holder = holder[parent]
        del holder[leaf]
    for key, value in overrides.values.items():
        assign(config, key, value)
    return config


def _options(config: dict[str, Any]) -> tuple[TopLevel, ExecutorOptions, StudyOptions]:
    sections = (*GROUPS, "study")
    for key, value in config.items():
        if key not in (*sections, *parameters(TopLevel)):
            raise unknown("key", str(key), [*sections, *parameters(TopLevel)])
        if key in sections and not isinstance(value, dict):
            raise UserError(f"`{key}` must hold `key: value` lines.")
    top = TopLevel(**checked(TopLevel, {k: v for k, v in config.items() if k not in sections}))
    executor = ExecutorOptions(**checked(ExecutorOptions, config["executor"], "executor."))
    study = StudyOptions(**checked(StudyOptions, config["study"], "study."))
    if executor.address and executor.kind != "dask":
        raise UserError("executor.address needs executor=dask.")
    for objective in study.objectives:
        if objective not in DIRECTIONS:
            raise unknown("objective", objective, DIRECTIONS)
    if study.space and study.n_trials is None:
        study.n_trials = DEFAULT_TRIALS
    if study.n_trials and (study.grid or study.points):
        raise UserError("A study is a grid or a search: remove study.grid or study.n_trials.")
    if len(study.objectives) > 1 and study.pruner not in ("none", None):
        raise UserError("study.pruner works with one objective only.")
    return top, executor, study


def _name(name: str | int) -> str:
    """A study's name is also the name of its report's folder."""
    name = str(name)
    if name.strip(". ") == "" or len(name.encode()) > 200 or not name.isprintable():
        raise UserError(f"name={name!r}: a study's name needs 1 to 200 bytes of printable text.")
    if set(name) & set("/\\"):
        raise UserError(f"name={name!r}: a study's name cannot hold a slash.")
    return name


def _member(
    composer: Composer, part: str, name: str, variants: Mapping[str, dict[str, Any]]
) -> dict[str, Any]:
    changes = dict(variants.get(name, {}))
    if name not in variants and name not in composer.files[part]:
        raise unknown(part, name, [*composer.files[part], *variants])
    return composer.option(part, str(changes.pop("base", name))) | changes


def _apply(
    part: str, configs: dict[str, dict[str, Any]], inline: dict[str, Any], overrides: Overrides
) -> None:
    """Give each `part.key` value to those of the study's datasets or models that take the key."""
    values = inline | overrides.values
    for key in sorted(values, key=lambda key: not key.endswith("._target_")):
        head, _, setting = key.partition(".")
        if head != part:
            continue
        takers = [c for c in configs.values() if setting.split(".")[0] in setting_names(c)]
        if not takers and (key in overrides.values or not _swapped(part, overrides)):
            known = {f"{part}.{name}" for c in configs.values() for name in setting_names(c)[1:]}
            raise unknown("key", key, known)
        for config in takers:
            assign(config, setting, copy.deepcopy(values[key]))


def _swapped(part: str, overrides: Overrides) -> bool:
    """Whether the command line replaced the datasets or models that the study file names."""
    return part in overrides.choices or f"study.{part}s" in overrides.values


def _add_axes(
    cells: list[Cell], study: StudyOptions, default_spaces: dict[str, Any], overrides: Overrides
) -> None:
    grid, space = dotted(study.grid), dotted(study.space, "type")
    for key, values in grid.items():
        if not (isinstance(values, list) and values):
            raise UserError(f"study.grid.{key} must be a list of values.")
    space = {key: checked_range(key, spec) for key, spec in space.items()}
    typed = " ".join(dotted(overrides.values))
    for key in (*grid, *space):
        excused = _swapped(key.partition(".")[0], overrides) and key not in typed
        if not excused and not any(cell.base.has(key) for cell in cells):
            configs = [cell.base.config for cell in cells]
            known = {
                f"{p}.{name}" for c in configs for p in PARTS for name in c[p] if name[0] != "_"
            }
            raise unknown("key", key, known)

    for cell in cells:
        base = cell.base
        # A value on the command line pins an axis.
        for key, values in grid.items():
            if base.has(key):
                values = [overrides.values[key]] if key in overrides.values else values
                cell.grid[key] = [v for i, v in enumerate(values) if v not in values[:i]]
        if study.n_trials:
            own = {key: spec for key, spec in space.items() if base.has(key)}
            if not space or (not own and _swapped("model", overrides)):
                ranges = dotted({"model": default_spaces[base.model]}, "type")
                own = {k: checked_range(k, spec) for k, spec in ranges.items() if base.has(k)}
            cell.space = {key: spec for key, spec in own.items() if key not in overrides.values}
        for key, spec in cell.space.items():
            if key in ("trainer.max_samples", "trainer.score_from", "dataset.n_samples"):
                raise UserError(f"{key} cannot be searched: it decides which samples are held out.")
            for value in extremes(spec):
                base.varied({key: value})


def _listed_cell(point: dict[str, Any], trainer: dict[str, Any], overrides: Overrides) -> Cell:
    """An entry of `study.points`, as `best.yaml` holds them."""
    for key in point.keys() - {*PARTS, "score"}:
        raise unknown("key in study.points", key, PARTS)
    config = {part: dict(point.get(part) or {}) for part in PARTS}
    names = [str(config[part].pop("name", part)) for part in ("dataset", "model")]
    config["trainer"] = trainer | config["trainer"]
    for key, value in overrides.values.items():
        if key.partition(".")[0] in PARTS:
            assign(config, key, value)
    return Cell(Point(names[0], names[1], {p: checked_part(p, config[p]) for p in PARTS}))
