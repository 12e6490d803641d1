"""How a service is doing. It reads the journal, so a request never waits for it."""

import json
import math
import threading
from dataclasses import asdict, dataclass, field

import numpy as np

from brstudy.evaluation.baselines import Labels, yardstick
from brstudy.evaluation.metrics import Part
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.learners.detectors import DRIFT, hddm_a
from brstudy.schema import LEAST_PROBABILITY
from brstudy.server.journal import Ask, Journal, Tell
from brstudy.server.state_folder import StateFolder
from brstudy.streams.base import Timeline
from brstudy.support.files import write_whole

N_RECENT = 10_000  # labels
_AT_ONCE = 10_000


@dataclass
class _Totals:
    latest: int = 0  # the number of the last label that is counted
    n_scored: int = 0
    n_right: int = 0
    log_losses: float = 0.0
    n_drifts: int = 0
    detector: list[float] = field(default_factory=lambda: hddm_a().memory.tolist())


class Scoreboard:
    """Each label scores the answer that its row was given."""

    def __init__(self, folder: StateFolder) -> None:
        self.file, self.journal = folder.scores, Journal(folder.journal)
        self._totals = _Totals(**json.loads(self.file.read_text()) if self.file.exists() else {})
        self._lock = threading.Lock()

    def overall(self) -> dict[str, float]:
        """Since the service first started. Drifts are the alarms of HDDM-A on its errors."""
        with self._lock:
            while answered := self.journal.answered(self._totals.latest, _AT_ONCE):
                self._count(answered)
            totals = self._totals
            if totals.n_scored == 0:
                return {}
            return {
                "n_scored": totals.n_scored,
                "accuracy": totals.n_right / totals.n_scored,
                "log_loss": totals.log_losses / totals.n_scored,
                "n_drifts": totals.n_drifts,
            }

    def recent(self) -> dict[str, float]:
        """Over the latest labels, beside the baselines, which get those labels just as late."""
        with self._lock:
            answered = self.journal.answered(self._totals.latest - N_RECENT, N_RECENT)
        if not answered:
            return {}
        answered.sort(key=lambda both: both[0].time)
        asked, told, classes, predictions = np.array(
            [(ask.time, tell.time, tell.position, ask.prediction) for ask, tell in answered]
        ).T
        timeline = Timeline((asked - asked[0]).astype(float), (told - asked[0]).astype(float))
        n_classes = max(int(classes.max()) + 1, len(answered[-1][0].shares), 2)
        labels = Labels(classes.copy(), n_classes, recorded=False, timeline=timeline)
        scores = {
            "accuracy": float(np.mean(classes == predictions)),
            "log_loss": float(np.mean([_log_loss(*both) for both in answered])),
        }
        for name, own in yardstick(labels, TrainerSettings()).baselines.items():
            scores[f"{name}_accuracy"] = own[Part.ALL]["accuracy"][0]
        return scores

    def save(self) -> None:
        """So that a restart need not count from the beginning."""
        with self._lock:
            text = json.dumps(asdict(self._totals))
        write_whole(self.file, text.encode())

    def _count(self, answered: list[tuple[Ask, Tell]]) -> None:
        totals = self._totals
        detector = hddm_a()._replace(memory=np.array(totals.detector))
        for ask, tell in answered:
            is_right = ask.prediction == tell.position
            totals.n_right += is_right
            totals.log_losses += _log_loss(ask, tell)
            totals.n_drifts += detector.update(not is_right) == DRIFT
        totals.n_scored += len(answered)
        totals.latest, totals.detector = answered[-1][1].number, detector.memory.tolist()


def _log_loss(ask: Ask, tell: Tell) -> float:
    """A class that was new to the model had no probability."""
    shares = ask.shares
    return -math.log(
        max(shares[tell.position] if tell.position < len(shares) else 0, LEAST_PROBABILITY)
    )
