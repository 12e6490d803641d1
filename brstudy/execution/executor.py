"""What a coordinator needs of its workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from brstudy.execution.jobs import Job, Outcome

Callback = Callable[[Outcome], None]


class Executor(ABC):
    most_workers: int  # this includes those that may still join

    def n_workers(self) -> int:
        """Count the workers that are there now."""
        return self.most_workers

    def share(self, stream_file: Path) -> None:  # noqa: B027
        """Make a file of the study's scratch folder reach the workers."""

    @abstractmethod
    def submit(self, job: Job, done: Callback) -> None:
        """Start the job. `done` is called once with its outcome, from another thread."""

    @abstractmethod
    def close(self) -> None: ...
