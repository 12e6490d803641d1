"""A local worker process: pickled jobs on standard input, outcomes on standard output."""

import ctypes
import os
import pickle
import queue
import signal
import sys
import threading
from pathlib import Path

from brstudy.execution.identity import CodeIdentity
from brstudy.execution.jobs import Job, execute

_PR_SET_PDEATHSIG = 1


def serve(folder: Path) -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # a learner that prints must not write into the replies
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(requests))
        finally:  # the pipe closes however the coordinator ends, even by kill -9
            sys.stdout.flush()
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    identity = CodeIdentity()
    while True:
        outcome = execute(jobs.get(), folder, identity)
        try:
            pickle.dump(outcome, replies)
            replies.flush()
        except BrokenPipeError:
            os._exit(0)


def _die_with_parent() -> None:
    """Have Linux kill this worker with its parent, even while a learner holds the GIL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    _die_with_parent()
    serve(Path(sys.argv[1]))
