"""How a service is doing. It reads the journal, so a request never waits for it."""

import json
import threading
from dataclasses import asdict, dataclass, field

import numpy as np
from pydantic import TypeAdapter

from brstudy.evaluation.metrics import task_of
from brstudy.evaluation.task import Tally
from brstudy.learners.detectors import DRIFT, hddm_a
from brstudy.saved_models.model_file import MODEL_FILE, outline_of
from brstudy.schema import Target
from brstudy.server.journal import Answers, Journal
from brstudy.server.recent import recent_scores, series_encoder
from brstudy.server.service_forms import service_form
from brstudy.server.state_folder import StateFolder
from brstudy.support.files import write_whole

N_RECENT = 10_000  # labels
_AT_ONCE = 10_000


@dataclass
class _ScoringState:
    """What is kept beside the tally. All of it can be counted again from the journal."""

    target: Target | None = None
    latest: int = 0  # the number of the last label that is counted
    n_scored: int = 0
    n_drifts: int = 0
    detector: list[float] = field(default_factory=lambda: hddm_a().memory.tolist())
    first_errors: list[float] = field(default_factory=list)  # see `ServiceForm.detector_error`


class Scoreboard:
    """Scores the answer that each label's row was given, with the tally that a study uses."""

    def __init__(self, folder: StateFolder) -> None:
        self.file = folder.tally
        self.journal = Journal(folder.journal)
        _, schema, encoder = outline_of((folder.model / MODEL_FILE).read_bytes())
        self._form = service_form(schema.target)
        self._series = series_encoder(encoder) if self._form.follows_series else None
        self._lock = threading.Lock()
        self._progress = _ScoringState()
        self._tally: Tally | None = None
        if self.file.exists():
            self._load()

    def overall(self) -> dict[str, float]:
        """Score every answer since the first start. Drifts are HDDM-A's alarms on the errors."""
        with self._lock:
            progress = self._progress
            while answers := self.journal.answered(progress.latest, _AT_ONCE, self._form):
                self._count(answers)
            if self._tally is None or progress.target is None:
                return {}
            scores = task_of(progress.target).tally_scores(self._tally)
            return {"n_scored": progress.n_scored, **scores, "n_drifts": progress.n_drifts}

    def recent(self) -> dict[str, float]:
        """Score the latest labels, beside the baselines, which get those labels just as late."""
        with self._lock:
            answers = self.journal.answered(self._progress.latest - N_RECENT, N_RECENT, self._form)
        return recent_scores(answers, self._series) if answers else {}

    def save(self) -> None:
        """Write the counts down, so that a restart need not count from the beginning."""
        with self._lock:
            if self._tally is None:
                return
            sums = {name: np.asarray(each).tolist() for name, each in asdict(self._tally).items()}
            progress = {name: each for name, each in asdict(self._progress).items() if each != []}
            text = json.dumps({"progress": progress, "tally": sums})
        write_whole(self.file, text.encode())

    def _load(self) -> None:
        stored = json.loads(self.file.read_text())
        self._progress = TypeAdapter(_ScoringState).validate_python(stored["progress"])
        assert self._progress.target
        sums = {name: np.array(each) for name, each in stored["tally"].items()}
        self._tally = task_of(self._progress.target).tally_class(**sums)

    def _count(self, answers: Answers) -> None:
        tally = answers.tally()
        progress = self._progress
        self._tally = tally if self._tally is None else self._tally + tally
        detector = hddm_a()._replace(memory=np.array(progress.detector))
        for score in task_of(answers.target).sample_scores(answers.labels, answers.predictions):
            error = self._form.detector_error(score, progress.first_errors)
            if error is not None and detector.update(error) == DRIFT:
                progress.n_drifts += 1
                progress.first_errors.clear()
        progress.target = answers.target
        progress.latest = answers.last_number
        progress.n_scored += len(answers.labels)
        progress.detector = detector.memory.tolist()
