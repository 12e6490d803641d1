"""Where a service keeps its state: never under `reports/`, which a study may rewrite."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from brstudy.errors import UserError
from brstudy.saved_models.model_file import MODEL_FILE, Snapshot, read_model
from brstudy.saved_models.model_folder import write_model
from brstudy.server.journal import Journal
from brstudy.support.paths import REPORTS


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
            project = _project_of(source)
            name = "-".join(source.relative_to(project / REPORTS).parts) if project else source.name
            return cls(source, (project or source.parent) / "services" / name)
        folder = cls(source, given.resolve())
        if source in (folder.model, folder.root, *folder.root.parents):
            raise UserError("--state must lie apart from the model's folder.")
        return folder

    @property
    def project(self) -> Path | None:
        """The directory whose study wrote the model, if it still lies in that study's report."""
        return _project_of(self.source)

    @property
    def journal(self) -> Path:
        return self.root / "journal.db"

    @property
    def model(self) -> Path:
        """The folder of the model as it was at the latest checkpoint."""
        return self.root / "model"

    @property
    def tally(self) -> Path:
        return self.root / "tally.json"

    @property
    def live_run(self) -> Path:
        return self.root / "mlflow_run.txt"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Lock the folder, and create the state if there is none.

        The lock ends with the process, however that ends.
        """
        first_model = None if self.journal.exists() else read_model(self.source)
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.root / "lock").acquire(blocking=False)
        except Timeout:
            raise UserError(f"Another server is using {self.root}.") from None
        with lock:
            if first_model and not self.journal.exists():
                packed = Snapshot.of(first_model).packed()
                self._require_unused(packed)
                write_model(self.model, packed)
                Journal.create(self.journal, self.source_digest() or "")
            yield

    def source_digest(self) -> str | None:
        path = self.source / MODEL_FILE
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None

    def _require_unused(self, packed: bytes) -> None:
        earlier = self.model / MODEL_FILE
        if earlier.exists() and Snapshot.of(read_model(self.model)).packed() != packed:
            raise UserError(
                f"{self.root} holds another model, and no journal. Set another --state."
            )


def _project_of(source: Path) -> Path | None:
    """Return the directory whose reports hold this model, or None.

    The deepest that a study's model lies is `reports/NAME/earlier/1/model`.
    """
    return next((each.parent for each in source.parents[:4] if each.name == REPORTS), None)
