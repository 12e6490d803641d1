"""Finds a run under another study's name, so that it need not be computed again.

The run is copied, so each study stays whole when another is deleted.
"""

import json
from functools import cached_property

from brstudy.errors import FailureKind
from brstudy.evaluation.curves import Curves
from brstudy.evaluation.trace import EVENTS, RESPONSES, TRACE
from brstudy.execution.jobs import Outcome
from brstudy.study.records import final_metrics
from brstudy.study.trials import Run
from brstudy.tracking.base import CURVES, KEY, SCORES, VERSIONS, Experiment, Store, StoredRun


class OtherStudies:
    def __init__(self, store: Store, own: Experiment) -> None:
        self.store = store
        self.own = own
        self._by_code: dict[str, dict[str, tuple[Experiment, StoredRun]]] = {}

    def outcome(self, run: Run) -> Outcome | None:
        """Return the outcome of the same run in another study, or None if there is none."""
        code = run.trial.code
        if code not in self._by_code:
            self._by_code[code] = {
                stored.tags[KEY]: (experiment, stored)
                for experiment in self._experiments
                for stored in experiment.runs(code)
                if not stored.failure or stored.failure.kind == FailureKind.DIVERGED
            }
        found = self._by_code[code].get(run.key)
        return _copy(*found) if found else None

    @cached_property
    def _experiments(self) -> list[Experiment]:
        return [each for each in self.store.own_studies() if each.number != self.own.number]


def _copy(experiment: Experiment, run: StoredRun) -> Outcome | None:
    """Return a stored run as an outcome, or None if one of its files is lost or damaged."""
    outcome = Outcome(run.start_ms, run.end_ms, run.failure, copied_from=run.run_id)
    names = [] if run.failure else [TRACE, EVENTS, RESPONSES]
    files = {name: experiment.read(name, run.run_id) for name in names}
    outcome.files = {name: content for name, content in files.items() if content}
    try:
        outcome.versions = json.loads(experiment.read(VERSIONS, run.run_id) or "")
        if not run.failure:
            outcome.curves = Curves.from_document(experiment.read_json(CURVES, run.run_id))
            outcome.scores = experiment.read_json(SCORES, run.run_id)["scores"]
    except (AttributeError, TypeError, ValueError):
        return None
    outcome.metrics = final_metrics(run.metrics)
    return outcome if run.failure or outcome.files.keys() >= {TRACE, EVENTS} else None
