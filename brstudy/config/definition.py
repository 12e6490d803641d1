"""Turns the command line into a checked definition of the study: compose, expand, validate."""

import importlib
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from brstudy.config.catalog import is_bundled_study
from brstudy.config.compose import compose
from brstudy.config.expand import Sweep, expand
from brstudy.config.options import (
    AUTO,
    MOST_AUTO_SEEDS,
    MOST_AUTO_TRIALS,
    ExecutorOptions,
    StudyOptions,
    TopLevel,
)
from brstudy.config.overrides import parse_overrides
from brstudy.config.validate import check_overrides, check_sweeps, shared_options
from brstudy.errors import UserError, without_passwords
from brstudy.support.command_line import shell_command
from brstudy.support.settings import Settings

MAX_RUNS = 200_000


@dataclass
class Definition:
    top: TopLevel
    executor: ExecutorOptions
    study: StudyOptions
    sweeps: list[Sweep]
    # Unavailable datasets or models are skipped only if a bundled study's own file lists them.
    may_skip_data: bool
    may_skip_models: bool
    config: Settings  # the first sweep's, as `--cfg job` shows it
    arguments: list[str]  # the command line that asked for the study
    files: list[Path]  # the user's configs that went into it

    @property
    def name(self) -> str:
        return str(self.top.name)

    @property
    def command(self) -> str:
        return shell_command(self.arguments)

    @property
    def is_search(self) -> bool:
        return self.study.n_trials is not None

    @property
    def n_runs(self) -> int:
        """An upper bound on the number of runs. Pruning and repeated points need fewer."""
        study = self.study
        n_seeds = MOST_AUTO_SEEDS if study.seeds == AUTO else study.seeds
        n_trials = MOST_AUTO_TRIALS if study.n_trials == AUTO else study.n_trials or 0
        n_searched = study.n_points or n_trials + 2
        n_points = sum(
            n_searched if sweep.space else math.prod(map(len, sweep.grid.values()))
            for sweep in self.sweeps
        )
        return n_seeds * n_points


def define(arguments: Sequence[str], directory: Path) -> Definition:
    if str(directory) not in sys.path:
        sys.path.append(str(directory))  # where a user's own classes are
    importlib.invalidate_caches()

    overrides = parse_overrides(arguments)
    composition = compose(overrides, directory)
    sweeps = expand(composition, overrides)

    first = sweeps[0].base
    config = first.template.resolved() | dict(first.config)
    config["study"] = composition.root["study"] | config["study"]
    options = shared_options(config)
    check_sweeps(sweeps, options.study)
    check_overrides(overrides, sweeps, options.study)

    is_bundled = is_bundled_study(overrides.choices.get("study", ""), directory)
    may_skip_data = is_bundled and not overrides.replaces_members("dataset")
    may_skip_models = is_bundled and not overrides.replaces_members("model")
    words = [without_passwords(argument) for argument in arguments]
    definition = Definition(
        *options, sweeps, may_skip_data, may_skip_models, config, words, composition.files
    )
    if definition.n_runs > MAX_RUNS:
        raise UserError(f"The study has {definition.n_runs:,} runs; the limit is {MAX_RUNS:,}.")
    return definition
