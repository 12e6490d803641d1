"""A model's file: its state as named arrays, and a header in JSON."""

import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from brstudy.errors import UserError
from brstudy.features.pipeline import Pipeline
from brstudy.features.waiting import PendingLabels
from brstudy.saved_models.background import Background
from brstudy.saved_models.held_labels import HeldLabels
from brstudy.saved_models.model import Model, Origin
from brstudy.saved_models.savable import require_savable
from brstudy.saved_models.state import arrays_of, restore
from brstudy.saved_models.waiting_list import NO_SLOT
from brstudy.schema import Array, Schema
from brstudy.support.dotted import prefixed, under
from brstudy.tabular.encoder import Encoder
from brstudy.upgrades.models import upgraded_arrays, upgraded_header

MODEL_FORMAT = 10
MODEL_FILE = "data/model.npz"  # within its folder, where an MLflow model keeps its data
_BACKGROUND = "background"
_COUNTS = ("limit", "n_asked", "n_told", "n_expired")  # of the waiting list


@dataclass
class Snapshot:
    """A copy of a model, quick to take. Packing it is slow, but the model can go on meanwhile."""

    header: dict[str, Any]
    arrays: dict[str, Array]

    @classmethod
    def of(cls, model: Model) -> "Snapshot":
        require_savable(model.config)
        waiting = model.waiting
        counts = {name: getattr(waiting, name) for name in _COUNTS}
        passed_over = [each for each, slot in waiting.slot_of.items() if slot == NO_SLOT]
        header = {
            "format": MODEL_FORMAT,
            "config": model.config,
            "features": model.features,
            "schema": asdict(model.pipeline.schema),
            "encoder": asdict(model.encoder),
            "origin": model.origin and asdict(model.origin),
            "waiting": counts | {"ids": list(waiting.slot_of), "passed_over": passed_over},
        }
        arrays = {name: array.copy() for name, array in arrays_of(model.pipeline).items()}
        if model.background:
            arrays |= prefixed(_BACKGROUND, model.background.arrays())
        if model.held:
            due, _, labels = model.held.pending
            arrays |= {"held.due": due.copy(), "held.labels": labels.copy()}
        return cls(header, arrays | _waiting_arrays(model))

    def packed(self) -> bytes:
        header = np.frombuffer(json.dumps(self.header).encode(), np.uint8)
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, **self.arrays, header=header)
        return file.getvalue()


def _waiting_arrays(model: Model) -> dict[str, Array]:
    """Return copies of the waiting rows, the oldest first. Those of held labels are the last."""
    arrays = model.pipeline.waiting_rows.arrays()
    slots = [slot for slot in model.waiting.slot_of.values() if slot != NO_SLOT]
    slots += model.held.pending.slots.tolist() if model.held else []
    return {f"waiting.{name}": array[slots] for name, array in arrays.items()}


def read_model(folder: Path) -> Model:
    path = folder / MODEL_FILE
    try:
        packed = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"There is no saved model in {folder}.") from None
    try:
        return unpacked(packed)
    except UserError as error:
        raise UserError(f"{path} cannot be loaded: {str(error).rstrip('.')}.") from None


def unpacked(packed: bytes) -> Model:
    try:
        with np.load(io.BytesIO(packed), allow_pickle=False) as stored:
            arrays = dict(stored)
        header = json.loads(arrays.pop("header").tobytes())
    except Exception:  # damage surfaces as almost any error of zipfile, zlib or NumPy
        raise UserError("it is damaged, or no model of brstudy's") from None
    try:
        return _model_of(header, arrays)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(str(error).partition("\n")[0]) from None


class Outline(NamedTuple):
    config: dict[str, Any]
    schema: Schema
    encoder: Encoder

    @classmethod
    def of(cls, header: dict[str, Any]) -> "Outline":
        schema = TypeAdapter(Schema).validate_python(header["schema"])
        encoder = TypeAdapter(Encoder).validate_python(header["encoder"])
        return cls(header["config"], schema, encoder)


def outline_of(packed: bytes) -> Outline:
    """Read what a packed model is, without building its learner."""
    with np.load(io.BytesIO(packed), allow_pickle=False) as stored:
        return Outline.of(_current(json.loads(stored["header"].tobytes())))


def _current(header: dict[str, Any]) -> dict[str, Any]:
    if header["format"] > MODEL_FORMAT:
        raise UserError(f"its format {header['format']} needs a newer brstudy")
    require_savable(header["config"])
    return upgraded_header(header)


def _model_of(stored_header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    header = _current(stored_header)
    config, schema, encoder = Outline.of(header)
    origin = Origin(**header["origin"]) if header["origin"] else None
    pipeline = Pipeline.from_config(config, header["features"], schema, seed=0)
    if pipeline.quantity and under("quantity.widening", arrays):
        pipeline.start_widening()
    known = {name: arrays.pop(f"{_BACKGROUND}.{name}") for name in under(_BACKGROUND, arrays)}
    background = Background.from_arrays(known) if known else None
    model = Model(config, header["features"], encoder, pipeline, origin, background)
    fresh = arrays_of(pipeline) | _waiting_arrays(model)
    arrays = upgraded_arrays(stored_header, arrays, fresh, pipeline.waiting_rows.stored_form)
    waiting_rows = {name: arrays.pop(f"waiting.{name}") for name in pipeline.waiting_rows.arrays()}
    held = [arrays.pop(name, np.zeros(0)) for name in ("held.due", "held.labels")]
    _restore_waiting(model, header["waiting"], waiting_rows, *held)
    restore(pipeline, arrays)
    _require_match(encoder, schema)
    return model


def _restore_waiting(
    model: Model, stored: dict[str, Any], arrays: dict[str, Array], due: Array, labels: Array
) -> None:
    waiting = model.waiting
    waiting_rows = model.pipeline.waiting_rows
    passed_over = set(stored["passed_over"])
    ids = [each for each in stored["ids"] if each not in passed_over]
    waiting.slot_of.update(dict.fromkeys(stored["ids"], NO_SLOT))
    waiting.slot_of.update(zip(ids, waiting.slots.take(len(ids)).tolist(), strict=True))
    for name in _COUNTS:
        setattr(waiting, name, int(stored[name]))
    # Rows that an earlier release let wait beyond what fits today are not pushed out.
    waiting.limit = min(waiting.limit, max(waiting_rows.capacity, len(waiting.slot_of)))
    if len(due):
        if due.shape != labels.shape:
            raise ValueError("its 'held.labels' have the wrong shape")
        checked = model.pipeline.schema.target.checked(labels)
        model.held = HeldLabels(PendingLabels(due, waiting.slots.take(len(due)), checked))
    waiting_rows.reserve(len(ids) + len(due))
    for name, own in waiting_rows.arrays().items():
        if arrays[name].shape != own.shape:
            raise ValueError(f"its 'waiting.{name}' has the wrong shape")
        own[...] = arrays[name]


def _require_match(encoder: Encoder, schema: Schema) -> None:
    """Refuse an encoder that does not match the learner, since kernels check no bounds."""
    own = encoder.schema
    has_its_columns = (
        own.n_features == schema.n_features
        and schema.indicators in ((), own.indicators)
        and (own.n_texts, own.entity) == (schema.n_texts, schema.entity)
        and own.target.noun == schema.target.noun
        and len(schema.entity) <= len(schema.indicators)
    )
    if not has_its_columns or own.target.n_outputs > schema.target.n_outputs:
        raise ValueError("its columns or classes are not those of its learner")
