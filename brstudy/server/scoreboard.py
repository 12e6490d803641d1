"""How a service is doing. It reads the journal, so a request never waits for it."""

import json
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from brstudy.decision import Decision
from brstudy.evaluation.metrics import task_of
from brstudy.learners.detectors import DRIFT, hddm_a
from brstudy.schema import Target
from brstudy.server.answers import corrected_since, first_told, served_answers, traffic_of
from brstudy.server.entries import Role
from brstudy.server.journal import JOURNAL_FORMAT, Journal
from brstudy.server.margins import Comparison, PairedScores
from brstudy.server.recent import recent_scores
from brstudy.server.roster import Standing
from brstudy.server.service_forms import service_form
from brstudy.server.state_folder import StateFolder
from brstudy.server.stretches import Stretch, Stretches, in_chunks
from brstudy.support.files import write_whole
from brstudy.support.fingerprint import digest
from brstudy.tabular.encoder import Encoder

N_RECENT = 10_000  # labels


@dataclass
class _Drifts:
    """HDDM-A's alarms on the errors, as the labels were first told."""

    n_drifts: int = 0
    detector: list[float] = field(default_factory=lambda: hddm_a().memory.tolist())
    first_errors: list[float] = field(default_factory=list)  # see `ServiceForm.detector_error`


class Scoreboard:
    """Scores the answer that each label's row was given, with the tally that a study uses."""

    def __init__(self, folder: StateFolder, target: Target) -> None:
        self.file = folder.tally
        self.journal = Journal(folder.journal)
        self._form = service_form(target)
        self._task = task_of(target)
        self._lock = threading.Lock()
        first = self.journal.start().n_tells + 1
        self._stretches = Stretches(first, first)
        self._drifts = _Drifts()
        self._pairs: dict[tuple[int, int], PairedScores] = {}
        self._recent: tuple[Any, dict[str, float]] = None, {}  # and what it was computed from
        with suppress(OSError, ValueError, LookupError, TypeError):  # all can be counted again
            self._load()

    def overall(self) -> dict[str, float]:
        """Score every answer since the first start."""
        with self._lock:
            stretches = self._stretches
            numbers = range(stretches.stop, self.journal.end().n_tells + 1)
            read = partial(served_answers, self.journal, self._form)
            stretches.update(self.journal, read, numbers.stop)
            for chunk in in_chunks(numbers):
                self._look_for_drifts(chunk)
            whole = stretches.whole
            if not whole.tallies:
                return {}
            counts = {"n_drifts": self._drifts.n_drifts, "n_corrected": stretches.n_corrections}
            return {"n_scored": whole.n_answers} | self._task.tally_scores(*whole.tallies) | counts

    def recent(self, encoder: Encoder, decision: Decision | None = None) -> dict[str, float]:
        """Score the latest labels, beside the baselines, which get those labels just as late."""
        with self._lock:
            stop = self.journal.end().n_tells + 1
            basis = stop, len(corrected_since(self.journal, 0)), encoder, decision
            if basis != self._recent[0]:
                numbers = range(stop - N_RECENT, stop)
                self._recent = basis, self._recent_scores(numbers, encoder, decision)
            return self._recent[1]

    def comparisons(self, standing: Standing) -> dict[Role, Comparison]:
        """Compare each follower with the champion."""
        champion = standing.lineup.champion
        pairs = {role: (number, champion) for role, number in standing.lineup.followers.items()}
        with self._lock:
            self._pairs = {
                pair: self._pairs.get(pair)
                or PairedScores(self._form, *pair, standing.entrants[max(pair)].n_tells)
                for pair in pairs.values()
            }
            return {
                role: self._pairs[pair].comparison(
                    self.journal, standing.n_tells, standing.decision
                )
                for role, pair in pairs.items()
            }

    def save(self) -> None:
        """Write the counts down, so that a restart need not count from the beginning."""
        with self._lock:
            counts = {"stretches": asdict(self._stretches), "drifts": asdict(self._drifts)}
            text = json.dumps(counts, default=lambda array: array.tolist())
        document = {"format": JOURNAL_FORMAT, "digest": self._digest(text), "counts": text}
        write_whole(self.file, json.dumps(document).encode())

    def close(self) -> None:
        with self._lock:
            self.journal.close()

    def _load(self) -> None:
        """Take the saved counts, unless they are of another format, or not this journal's."""
        document = json.loads(self.file.read_bytes())
        if document["digest"] != self._digest(document["counts"]):
            return
        counts = json.loads(document["counts"])
        parts = [self._stretch(**part) for part in counts["stretches"].pop("parts")]
        stretches = Stretches(**counts["stretches"], parts=parts)
        has_labels = stretches.stop <= self.journal.end().n_tells + 1
        if has_labels and stretches.n_corrections <= len(corrected_since(self.journal, 0)):
            self._stretches, self._drifts = stretches, _Drifts(**counts["drifts"])

    def _digest(self, text: str) -> str:
        return digest(self.journal.service_id, text)

    def _stretch(self, n_answers: int, tallies: list[dict[str, Any]]) -> Stretch:
        sums = [{name: np.array(each) for name, each in tally.items()} for tally in tallies]
        return Stretch(n_answers, [self._task.tally_class(**each) for each in sums])

    def _recent_scores(
        self, numbers: range, encoder: Encoder, decision: Decision | None
    ) -> dict[str, float]:
        answers = served_answers(self.journal, self._form, numbers)
        if not answers:
            return {}
        return recent_scores(answers[0].under(decision), traffic_of(self.journal, numbers), encoder)

    def _look_for_drifts(self, numbers: range) -> None:
        drifts = self._drifts
        told = first_told(self.journal, numbers)
        detector = hddm_a()._replace(memory=np.array(drifts.detector))
        for score in self._task.sample_scores(*np.array(told, float)) if told else []:
            error = self._form.detector_error(score, drifts.first_errors)
            if error is not None and detector.update(error) == DRIFT:
                drifts.n_drifts += 1
                drifts.first_errors.clear()
        drifts.detector = detector.memory.tolist()
