"""Sends a service's scores to MLflow, from a thread of its own, so that serving never waits."""

import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from brstudy.errors import UserError, without_passwords
from brstudy.saved_models.model import Origin
from brstudy.server.scoreboard import Scoreboard
from brstudy.server.state_folder import StateFolder
from brstudy.support.files import write_whole
from brstudy.support.wall_time import now_ms
from brstudy.tracking.base import KIND, Experiment, MetricPoint, Record
from brstudy.tracking.stores import open_store

SHORTEST_PAUSE, LONGEST_PAUSE = 2.0, 300.0  # seconds; the pause grows with the uptime
MAX_UNSENT = 100_000  # metric values that wait while MLflow is unreachable
_FINAL_SEND_SECONDS = 5.0


class LiveRun:
    """One run for the service's whole life. A metric's step is the number of labels scored."""

    def __init__(
        self, scoreboard: Scoreboard, folder: StateFolder, origin: Origin | None, directory: Path
    ) -> None:
        self.scoreboard = scoreboard
        self.folder = folder
        self.origin = origin
        self.directory = directory
        self._unsent: deque[MetricPoint] = deque(maxlen=MAX_UNSENT)
        self._experiment: Experiment | None = None
        self._stopping = threading.Event()
        self._should_send = threading.Event()
        self._status = "RUNNING"
        # These are two threads, since a call to an unreachable server can block for minutes.
        self._scorer = threading.Thread(target=self._keep_scoring, daemon=True)
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)

    def start(self) -> None:
        self._should_send.set()
        self._scorer.start()
        self._sender.start()

    def stop(self) -> None:
        self._stopping.set()
        self._scorer.join()
        self._status = "FINISHED"
        self._should_send.set()
        self._sender.join(_FINAL_SEND_SECONDS)

    def _keep_scoring(self) -> None:
        start = time.monotonic()
        n_scored = 0
        is_last = False
        while not is_last:
            pause = min(SHORTEST_PAUSE + (time.monotonic() - start) / 10, LONGEST_PAUSE)
            is_last = self._stopping.wait(pause)
            scores = self.scoreboard.overall()
            step = int(scores.get("n_scored", 0))
            if step == n_scored:
                continue
            n_scored = step
            now = now_ms()
            scores |= {f"recent/{name}": value for name, value in self.scoreboard.recent().items()}
            scores |= self._estimates()
            self._unsent.extend([(name, value, now, step) for name, value in scores.items()])
            self._should_send.set()
            with suppress(OSError):  # it would only cost a restart some time
                self.scoreboard.save()

    def _keep_sending(self) -> None:
        status = "RUNNING"
        is_unreachable = False
        while status == "RUNNING":
            self._should_send.wait(SHORTEST_PAUSE if is_unreachable else None)
            self._should_send.clear()
            status = self._status
            points = [self._unsent.popleft() for _ in range(len(self._unsent))]
            try:
                self._send(points, status)
                is_unreachable = False
            except Exception as error:  # whatever is wrong with the store, serving goes on
                self._unsent.extendleft(reversed(points))
                if not is_unreachable:
                    reason = without_passwords(str(error))
                    print(f"Scores wait until MLflow can be written: {reason}", file=sys.stderr)
                self._experiment = None
                is_unreachable = True

    def _send(self, points: list[MetricPoint], status: str) -> None:
        experiment = self._experiment or self._claim()
        self._experiment = experiment
        file = self.folder.live_run
        if not (file.exists() and experiment.extend(file.read_text(), points, status)):
            experiment = self._claim()  # the study may have been deleted
            self._experiment = experiment
            (run,) = experiment.add([self._new_record()])
            write_whole(file, run.run_id.encode())
            experiment.extend(run.run_id, points, status)

    def _claim(self) -> Experiment:
        store = open_store(self.directory)
        if self.origin and store.find(self.origin.study):
            with suppress(UserError):  # on a team's server, it may be another's
                return store.claim(self.origin.study)
        return store.claim(f"service {self.scoreboard.journal.service_id}")

    def _estimates(self) -> dict[str, float]:
        scores = self.origin.scores if self.origin else {}
        return {f"study/{name}": value for name, value in scores.items()}

    def _new_record(self) -> Record:
        return Record(
            name=f"service {self.folder.root.name}",
            tags={KIND: "service"},
            params={"model": str(self.folder.source), "state": str(self.folder.root)},
            metrics=self._estimates(),
            curves={},
            files={},
            start_ms=now_ms(),
            end_ms=now_ms(),
        )
