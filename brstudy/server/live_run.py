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

SHORTEST_PAUSE, LONGEST_PAUSE = 2.0, 300.0  # seconds; it grows with the service's uptime
MAX_UNSENT = 100_000  # points, while MLflow is away
_LAST_WORD_SECONDS = 5.0


class LiveRun:
    """One run for the service's whole life. A metric's step is the number of labels scored."""

    def __init__(
        self, scoreboard: Scoreboard, folder: StateFolder, origin: Origin | None, directory: Path
    ) -> None:
        self.scoreboard, self.folder = scoreboard, folder
        self.origin, self.directory = origin, directory
        self._unsent: deque[MetricPoint] = deque(maxlen=MAX_UNSENT)
        self._experiment: Experiment | None = None
        self._stopping, self._has_news = threading.Event(), threading.Event()
        self._status = "RUNNING"
        # Apart, since a call to a server that is away can block for minutes.
        self._scorer = threading.Thread(target=self._keep_scoring, daemon=True)
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)

    def start(self) -> None:
        self._has_news.set()
        self._scorer.start()
        self._sender.start()

    def stop(self) -> None:
        self._stopping.set()
        self._scorer.join()
        self._status = "FINISHED"
        self._has_news.set()
        self._sender.join(_LAST_WORD_SECONDS)

    def _keep_scoring(self) -> None:
        start, n_scored, is_last = time.monotonic(), 0, False
        while not is_last:
            pause = min(SHORTEST_PAUSE + (time.monotonic() - start) / 10, LONGEST_PAUSE)
            is_last = self._stopping.wait(pause)
            scores = self.scoreboard.overall()
            if (step := int(scores.get("n_scored", 0))) == n_scored:
                continue
            n_scored, now = step, now_ms()
            scores |= {f"recent/{name}": value for name, value in self.scoreboard.recent().items()}
            scores |= self._estimates()
            self._unsent.extend([(name, value, now, step) for name, value in scores.items()])
            self._has_news.set()
            with suppress(OSError):  # it would only cost a restart some time
                self.scoreboard.save()

    def _keep_sending(self) -> None:
        status, is_away = "RUNNING", False
        while status == "RUNNING":
            self._has_news.wait(SHORTEST_PAUSE if is_away else None)
            self._has_news.clear()
            status, points = (
                self._status,
                [self._unsent.popleft() for _ in range(len(self._unsent))],
            )
            try:
                self._send(points, status)
                is_away = False
            except Exception as error:  # whatever is wrong with the store, serving goes on
                self._unsent.extendleft(reversed(points))
                if not is_away:
                    reason = without_passwords(str(error))
                    print(f"Scores wait until MLflow can be written: {reason}", file=sys.stderr)
                self._experiment, is_away = None, True

    def _send(self, points: list[MetricPoint], status: str) -> None:
        experiment = self._experiment = self._experiment or self._claim()
        file = self.folder.live_run
        if not (file.exists() and experiment.extend(file.read_text(), points, status)):
            experiment = self._experiment = self._claim()  # the study may have been deleted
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
