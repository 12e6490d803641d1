"""Which settings a search tries.

Trials are proposed in batches, each from the finished batches alone and by a sampler seeded with
the trial's number. So the trials do not depend on the workers or on interruptions. Proposals are
stored, so that more seeds or more trials add to a search and do not redirect it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import optuna

from brstudy.config.expand import Sweep
from brstudy.config.options import StudyOptions
from brstudy.config.ranges import draw, sobol_points, suggest
from brstudy.errors import UserError
from brstudy.study.samplers import first_seed, fixed_sequence, new_sampler
from brstudy.support.settings import Settings
from brstudy.tracking.base import Experiment


class Proposals:
    def __init__(self, study: StudyOptions, sweep: Sweep, seed: int, n_trials: int) -> None:
        self.study = study
        self.space = sweep.space
        self.base = sweep.base
        self.seed = first_seed(study.sampler, seed)
        self.made: list[dict[str, Any]] = []  # each with its `params`, and what its sampler `kept`
        self.n_trials = n_trials
        self.is_fixed = False
        if n_trials:
            new_sampler(study.sampler, 0, self.space)  # so that a bad one is refused before any run
            if sequence := self._sequence():
                self.made = [{"params": params, "kept": {}} for params in sequence]
                self.n_trials = len(sequence)
                self.is_fixed = True

    def open(self, experiment: Experiment, search_key: str) -> None:
        """Load the proposals that earlier starts of this search have stored."""
        self.experiment = experiment
        self.document = f"search-{search_key}.json"
        if not self.is_fixed and (stored := experiment.read_json(self.document)):
            self.made = stored["proposals"]

    def batch(self, start: int, past: Callable[[], optuna.Study]) -> list[Settings]:
        """Return the settings of the batch that begins with trial number `start`.

        `past` gives the earlier trials, as the sampler is to see them.
        """
        if start >= len(self.made):
            self.made += self._propose(start, past())
            self.experiment.write_json(self.document, {"proposals": self.made})
        stop = min(start + self.study.batch_size, self.n_trials)
        return [each["params"] for each in self.made[start:stop]]

    def _sequence(self) -> list[Settings] | None:
        """Return all the settings at once, or None if they depend on the scores.

        With `study.shared` they never do, since no dataset's scores may steer what the others try.
        """
        sampler = self.study.sampler
        sequence = fixed_sequence(sampler, self.seed, self.space, self.n_trials)
        if sequence or not self.study.shared:
            return sequence
        if not isinstance(sampler, str):
            raise UserError(
                f"study.shared cannot use {sampler['_target_']}: a dataset that is left out of "
                "the choice must not steer the trials. Remove study.sampler, or take QMCSampler, "
                "GridSampler or BruteForceSampler."
            )
        defaults = self._defaults()
        points = sobol_points(self.space, self.n_trials, self.seed)
        if defaults:
            points = [defaults, *points]
        return points[: self.n_trials]

    def _defaults(self) -> Settings | None:
        """Return the default settings if the space holds them, and else None.

        They are tried first, so that tuning never ends worse than it began.
        """
        defaults = draw(self.space, lambda key, _: self.base.default(key))
        return defaults if all(defaults[key] in self.space[key] for key in defaults) else None

    def _propose(self, start: int, study: optuna.Study) -> list[dict[str, Any]]:
        proposals = []
        if start == 0 and (defaults := self._defaults()):
            study.enqueue_trial(defaults)
        for number in range(start, start + self.study.batch_size):
            seed = int(np.random.SeedSequence([self.seed, number]).generate_state(1)[0])
            study.sampler = new_sampler(self.study.sampler, seed, self.space)
            try:
                params = suggest(self.space, study.ask())
            except (ImportError, ValueError) as error:
                raise UserError(f"study.sampler cannot propose a trial: {error}") from None
            # Some samplers keep their state in their trials' attributes.
            attributes = study.get_trials(deepcopy=False)[-1].system_attrs
            proposals.append({"params": params, "kept": {"system_attrs": attributes}})
        return proposals
