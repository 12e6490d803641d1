"""Where a service keeps its state: never under `reports/`, which a study may rewrite."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from brstudy.errors import UserError
from brstudy.saved_models.model_file import MODEL_FILE
from brstudy.support.paths import REPORTS

_MOMENT = 0.1  # seconds


@dataclass(frozen=True)
class StateFolder:
    source: Path  # the model that the service starts from
    root: Path

    @classmethod
    def of(cls, source: Path, given: Path | None) -> "StateFolder":
        """Return the folder that was given, or else one that follows from the model's folder.

        A restart then finds it from any working directory.
        """
        source = source.parent.resolve() / source.name if source.name else source.resolve()
        if given is None:
            project = project_of(source)
            name = "-".join(source.relative_to(project / REPORTS).parts) if project else source.name
            return cls(source, (project or source.parent) / "services" / name)
        folder = cls(source, given.resolve())
        if source in (folder.model, folder.root, *folder.root.parents):
            raise UserError("--state must lie apart from the model's folder.")
        return folder

    @property
    def project(self) -> Path | None:
        """The directory whose study wrote the model, if it still lies in that study's report."""
        return project_of(self.source)

    @property
    def journal(self) -> Path:
        return self.root / "journal.db"

    @property
    def model(self) -> Path:
        """The champion as a saved model, as it was at the latest checkpoint."""
        return self.root / "model"

    @property
    def members(self) -> Path:
        return self.root / "models"

    def member(self, number: int) -> Path:
        return self.members / str(number)

    @property
    def tally(self) -> Path:
        return self.root / "tally.json"

    @property
    def progress(self) -> Path:
        return self.root / "progress.json"

    @property
    def live_run(self) -> Path:
        return self.root / "mlflow_run.txt"

    @property
    def lock(self) -> FileLock:
        """Whoever writes the journal holds it. It ends with the process, however that ends."""
        return FileLock(self.root / "lock")

    @property
    def command_lock(self) -> FileLock:
        """A command holds it while it changes the models or copies them."""
        return FileLock(self.root / "command.lock")

    def require_service(self) -> None:
        if not self.journal.exists():
            raise UserError(f"No service has run in {self.root}.")

    def has_command(self) -> bool:
        """Tell whether a command is at work on this state."""
        try:
            with self.command_lock.acquire(blocking=False):
                return False
        except Timeout:
            return True

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the `lock` for a server, which waits for a command that has it."""
        self.root.mkdir(parents=True, exist_ok=True)
        lock = self.lock
        while True:
            had_command = self.has_command()
            try:
                held = lock.acquire(timeout=_MOMENT)
                break
            except Timeout:
                if not (had_command or self.has_command()):
                    raise UserError(f"Another server is using {self.root}.") from None
        with held:
            yield


def digest_of(model_folder: Path) -> str | None:
    path = model_folder / MODEL_FILE
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def project_of(source: Path) -> Path | None:
    """Return the directory whose reports hold this model, or None.

    The deepest that a study's model lies is `reports/NAME/earlier/1/model`.
    """
    return next((each.parent for each in source.parents[:4] if each.name == REPORTS), None)
