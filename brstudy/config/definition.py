"""From the command line to a checked definition of the study: compose, expand, validate."""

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
from brstudy.config.validate import check_sweeps, check_typed, shared_options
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
    may_skip_data: bool  # only a bundled study's own list of datasets is a wish, not a demand
    may_skip_models: bool  # likewise its own list of models
    config: Settings  # of the first sweep, as `--cfg job` shows it
    arguments: list[str]  # that asked for it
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
        """At most: pruning and repeated points need fewer."""
        n_trials, n_seeds = self.study.n_trials or 0, self.study.seeds
        searched = (MOST_AUTO_TRIALS if n_trials == AUTO else n_trials) + 2
        searched = self.study.n_points or searched
        sizes = [searched if c.space else math.prod(map(len, c.grid.values())) for c in self.sweeps]
        return (MOST_AUTO_SEEDS if n_seeds == AUTO else n_seeds) * sum(sizes)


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
    check_typed(overrides, sweeps, options.study)

    is_bundled = is_bundled_study(overrides.choices.get("study", ""), directory)
    may_skip_data = is_bundled and not overrides.replace_members("dataset")
    may_skip_models = is_bundled and not overrides.replace_members("model")
    words = [without_passwords(argument) for argument in arguments]
    definition = Definition(
        *options, sweeps, may_skip_data, may_skip_models, config, words, composition.files
    )
    if definition.n_runs > MAX_RUNS:
        raise UserError(f"The study has {definition.n_runs:,} runs; the limit is {MAX_RUNS:,}.")
    return definition
