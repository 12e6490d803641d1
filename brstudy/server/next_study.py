"""Writes the command that chooses anew, from a champion's own file and its service's export."""

import json
import shlex
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.dataset

from brstudy.errors import UserError
from brstudy.evaluation.metrics import task_of
from brstudy.saved_models.model import Model
from brstudy.server.service_forms import service_form
from brstudy.server.state_folder import project_of
from brstudy.streams.base import files_of
from brstudy.streams.files.header import FileLayout
from brstudy.streams.files.sources import matching_paths
from brstudy.support.command_line import setting
from brstudy.tabular.columns import TargetColumn


class ExportNames(NamedTuple):
    """The columns that a service adds to its export."""

    id: str
    asked_at: str
    told_at: str
    known_at: str | None  # if the rows have a clock of their own


def next_study(
    model: Model, source: Path, export: Path, names: ExportNames, has_amounts: bool
) -> list[str]:
    """Return the lines to print, with the command last. `source` is the model's folder."""
    lines = []
    settings = _of_export_alone(model, export, names, has_amounts)
    if model.origin and model.origin.dataset:
        own = {key: each for key, each in model.origin.dataset.items() if each is not None}
        if own.get("encoding") == FileLayout.encoding:
            del own["encoding"]
        path, *earlier = (_found(each, source) for each in files_of(own))
        if path is None:
            lines.append(f"The study's own file, {own['path']}, is not here, and is left out.")
        elif not _begins_alike(path, export):
            served = [each for each in earlier if each and not _begins_alike(each, export)]
            settings = own | {"path": path, "served": [*served, str(export)]}
            del settings["_target_"]
    words = [setting(f"dataset.{key}", value) for key, value in settings.items()]
    words += service_form(model.pipeline.schema.target).export_settings()
    stated = model.origin.decision if model.origin else None
    words += [_decision_setting(key, value) for key, value in (stated or {}).items()]
    objective = model.origin.objective if model.origin else None
    if objective and objective != task_of(model.pipeline.schema.target).deciding_metric:
        words.append(setting("study.objective", objective))
    command = " ".join(["python -m brstudy +study=choose dataset=file", *dict.fromkeys(words)])
    return [*lines, "To choose anew:\n", command]


def _decision_setting(key: str, value: Any) -> str:
    """Write costs as a JSON word, since Hydra's syntax cannot quote the name of a class."""
    if isinstance(value, dict):
        return shlex.quote(json.dumps({f"trainer.{key}": value}, ensure_ascii=False))
    return setting(f"trainer.{key}", value)


def _of_export_alone(
    model: Model, export: Path, names: ExportNames, has_amounts: bool
) -> dict[str, Any]:
    encoder = model.encoder
    settings: dict[str, Any] = {"path": str(export), "target": encoder.target.name}
    if encoder.clock and names.known_at:
        settings |= {"time": encoder.clock.names, "label_time": names.known_at}
        settings["drop"] = [names.id, names.asked_at, names.told_at]
        settings["keep"] = [each.name for each in encoder.features if each.name in settings["time"]]
        settings["date_order"] = next((each.order for each in encoder.clock.times), None)
    else:
        settings |= {"time": names.asked_at, "label_time": names.told_at}
        unread = [each.name for each in encoder.clock_columns if each.name != names.asked_at]
        settings["drop"] = [names.id, *unread]
    settings["categorical"] = [column.name for column in encoder.categories]
    settings["text"] = [column.name for column in encoder.texts]
    settings["entity"] = encoder.entity
    if has_amounts and isinstance(encoder.target, TargetColumn):
        settings["bands"] = encoder.target.bands
    return {key: value for key, value in settings.items() if value}


def _found(pattern: str, source: Path) -> str | None:
    """Return a study's path as it is reached from here, or None if nothing is there."""
    path = (project_of(source) or Path.cwd()) / Path(pattern).expanduser()
    try:
        matching_paths(str(path))
    except UserError:
        return None
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _begins_alike(path: str, export: Path) -> bool:
    """Tell whether a file is an earlier export of the same service, which the new one includes."""
    try:
        first, second = (_first_cells(Path(each)) for each in (path, export))
    except (OSError, ValueError, LookupError, pa.ArrowException):
        return False
    return first == second


def _first_cells(path: Path) -> tuple[str, Any]:
    """Return the id and the time of an export's first row."""
    first = pyarrow.dataset.dataset(path, format=path.suffix[1:]).head(1)
    return str(first[0][0]).lstrip("0"), first[1][0].cast(pa.timestamp("us")).as_py()
