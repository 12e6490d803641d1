"""A model's file: its state as named arrays, and a header in JSON."""

import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from brstudy.errors import UserError
from brstudy.features.pipeline import Pipeline
from brstudy.schema import Array, Schema
from brstudy.serving import format_1, format_3
from brstudy.serving.contents import Contents, Origin
from brstudy.serving.savable import require_savable
from brstudy.serving.state import arrays_of, restore
from brstudy.tabular.encoder import Encoder

# 4 knew no forgetting; 3 had a clock of one column; 2 also lacked the waiting rows and the origin.
MODEL_FORMAT = 5
MODEL_FILE = "data/model.npz"  # within its folder, where an MLflow model keeps its data
_COUNTS = ("limit", "n_asked", "n_told", "n_expired")  # of the waiting list
_ROOM = ("features", "codes", "memos")


@dataclass
class Snapshot:
    """A copy of a model, quick to take. Packing it is slow, but the model can go on meanwhile."""

    header: dict[str, Any]
    arrays: dict[str, Array]

    @classmethod
    def of(cls, contents: Contents) -> "Snapshot":
        require_savable(contents.model)
        waiting, room = contents.waiting, contents.pipeline.room
        counts = {name: getattr(waiting, name) for name in _COUNTS}
        header = {
            "format": MODEL_FORMAT,
            "config": contents.model,
            "features": contents.features,
            "schema": asdict(contents.pipeline.schema),
            "encoder": asdict(contents.encoder),
            "origin": contents.origin and asdict(contents.origin),
            "waiting": counts | {"ids": list(waiting.slot_of)},
        }
        arrays = {name: array.copy() for name, array in arrays_of(contents.pipeline).items()}
        slots = list(waiting.slot_of.values())
        arrays |= {f"waiting.{name}": getattr(room, name)[slots] for name in _ROOM}
        return cls(header, arrays)

    def packed(self) -> bytes:
        header = np.frombuffer(json.dumps(self.header).encode(), np.uint8)
        np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **self.arrays, header=header)
        return file.getvalue()


def read_model(folder: Path) -> Contents:
    path = folder / MODEL_FILE
    try:
        packed = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"There is no saved model in {folder}.") from None
    try:
        return _unpacked(packed)
    except UserError as error:
        raise UserError(f"{path} cannot be loaded: {str(error).rstrip('.')}.") from None


def _unpacked(packed: bytes) -> Contents:
    try:
        with np.load(io.BytesIO(packed), allow_pickle=False) as stored:
            arrays = dict(stored)
        header = json.loads(arrays.pop("header").tobytes())
    except Exception:  # damage surfaces as almost any error of zipfile, zlib or NumPy
        raise UserError("it is damaged, or no model of brstudy's") from None
    try:
        return _contents(header, arrays)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(str(error).partition("\n")[0]) from None


def config_and_encoder(packed: bytes) -> tuple[dict[str, Any], Encoder]:
    """Without building the learner."""
    with np.load(io.BytesIO(packed), allow_pickle=False) as stored:
        header = _current(json.loads(stored["header"].tobytes()))
    return header["config"], TypeAdapter(Encoder).validate_python(header["encoder"])


def _current(header: dict[str, Any]) -> dict[str, Any]:
    if header["format"] > MODEL_FORMAT:
        raise UserError(f"its format {header['format']} needs a newer brstudy")
    require_savable(header["config"])
    if header["format"] == 1:
        return format_1.migrated_header(header)
    return format_3.migrated_header(header) if header["format"] <= 3 else header


def _contents(stored_header: dict[str, Any], arrays: dict[str, Array]) -> Contents:
    header = _current(stored_header)
    schema = TypeAdapter(Schema).validate_python(header["schema"])
    encoder = TypeAdapter(Encoder).validate_python(header["encoder"])
    origin = Origin(**header["origin"]) if header.get("origin") else None
    pipeline = Pipeline.from_config(header["config"], header["features"], schema, seed=0)
    contents = Contents(header["config"], header["features"], encoder, pipeline, origin)
    if "waiting" in header:
        room = {name: arrays.pop(f"waiting.{name}") for name in _ROOM}
        _restore_waiting(contents, header["waiting"], room)
    if stored_header["format"] == 1:
        arrays = format_1.migrated_state(stored_header, arrays, arrays_of(pipeline))
    restore(pipeline, arrays)
    _require_fit(encoder, schema)
    return contents


def _restore_waiting(contents: Contents, stored: dict[str, Any], arrays: dict[str, Array]) -> None:
    waiting, room, ids = contents.waiting, contents.pipeline.room, stored["ids"]
    waiting.slot_of.update(zip(ids, waiting.slots.take(len(ids)).tolist(), strict=True))
    for name in _COUNTS:
        setattr(waiting, name, int(stored[name]))
    room.make_room(len(ids))
    for name, array in arrays.items():
        if array.shape != getattr(room, name).shape:
            raise ValueError(f"its 'waiting.{name}' has the wrong shape")
        getattr(room, name)[...] = array


def _require_fit(encoder: Encoder, schema: Schema) -> None:
    """Kernels check no bounds."""
    own = encoder.schema
    has_its_columns = own.n_features == schema.n_features and (
        schema.indicators in ((), own.indicators)
    )
    if not has_its_columns or own.n_classes > schema.n_classes:
        raise ValueError("its columns or classes are not those of its learner")
