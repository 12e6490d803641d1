"""Sends a service's scores to MLflow, from a thread of its own, so that serving never waits."""

import re
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from brstudy.errors import UserError, without_passwords
from brstudy.server.entries import FIRST_MODEL
from brstudy.server.log import log
from brstudy.server.roster import Roster
from brstudy.server.scoreboard import Scoreboard
from brstudy.support.dotted import prefixed
from brstudy.support.files import write_whole
from brstudy.support.wall_time import now_ms
from brstudy.tracking.base import KIND, Experiment, MetricPoint, Record
from brstudy.tracking.stores import open_store

SHORTEST_PAUSE, LONGEST_PAUSE = 2.0, 300.0  # seconds; the pause grows with the uptime
MAX_UNSENT = 100_000  # metric values that wait while MLflow is unreachable
_FINAL_SEND_SECONDS = 4.0
_RUN_ID = re.compile("[0-9a-f]{32}")


class LiveRun:
    """One run for the service's whole life. A metric's step is the number of labels scored."""

    def __init__(self, scoreboard: Scoreboard, roster: Roster, directory: Path) -> None:
        self.scoreboard = scoreboard
        self.roster = roster
        self.folder = roster.folder
        self.study = roster.entrants[FIRST_MODEL].study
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
        sent: dict[str, float] = {}
        is_last = False
        while not is_last:
            pause = min(SHORTEST_PAUSE + (time.monotonic() - start) / 10, LONGEST_PAUSE)
            is_last = self._stopping.wait(pause)
            scores = self._scores()
            if scores == sent:
                continue
            sent = scores
            now, step = now_ms(), int(scores.get("n_scored", 0))
            self._unsent.extend([(name, value, now, step) for name, value in scores.items()])
            self._should_send.set()
            with suppress(OSError):  # it would only cost a restart some time
                self.scoreboard.save()

    def _scores(self) -> dict[str, float]:
        standing = self.roster.standing
        scores = self.scoreboard.overall() | self._estimates()
        scores |= {"champion": standing.lineup.champion, "alarms": standing.n_alarms}
        scores |= prefixed(
            "recent", self.scoreboard.recent(standing.encoder, standing.decision), "/"
        )
        for role, comparison in self.scoreboard.comparisons(standing).items():
            own = {"number": standing.lineup.roles[role], "n_paired": comparison.n_paired}
            for name, margin in comparison.margins.items():
                ends = margin.model_dump(include={"margin", "low", "high"}, exclude_none=True)
                own |= prefixed(name, ends, "_")
            scores |= prefixed(role, own, "/")
        return scores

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
                    log(f"Scores wait until MLflow can be written: {without_passwords(str(error))}")
                self._experiment = None
                is_unreachable = True

    def _send(self, points: list[MetricPoint], status: str) -> None:
        experiment = self._experiment or self._claim()
        self._experiment = experiment
        file = self.folder.live_run
        run_id = file.read_text(errors="replace") if file.exists() else ""
        if not (_RUN_ID.fullmatch(run_id) and experiment.extend(run_id, points, status)):
            experiment = self._claim()  # the study may have been deleted
            self._experiment = experiment
            (run,) = experiment.add([self._new_record()])
            write_whole(file, run.run_id.encode())
            experiment.extend(run.run_id, points, status)

    def _claim(self) -> Experiment:
        store = open_store(self.directory)
        if self.study and store.find(self.study):
            with suppress(UserError):  # on a team's server, it may be another's
                return store.claim(self.study)
        return store.claim(f"service {self.scoreboard.journal.service_id}")

    def _estimates(self) -> dict[str, float]:
        origin = self.roster.standing.origin
        return prefixed("study", origin.scores if origin else {}, "/")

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
