"""A model's file: its state as named arrays, and a header in JSON."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from brstudy.errors import UserError
from brstudy.features.pipeline import Pipeline
from brstudy.schema import Array, Schema
from brstudy.serving import format_1
from brstudy.serving.contents import Contents
from brstudy.serving.savable import require_savable
from brstudy.serving.state import arrays_of, restore
from brstudy.tabular.encoder import Encoder

MODEL_FORMAT = 2
MODEL_FILE = "model.npz"
_DAMAGE = (ValueError, LookupError, TypeError, EOFError, OSError, zipfile.BadZipFile, zlib.error)


def model_path(folder: Path) -> Path:
    return folder / "data" / MODEL_FILE  # where an MLflow model keeps its data


def model_bytes(contents: Contents) -> bytes:
    require_savable(contents.model)
    header = {
        "format": MODEL_FORMAT,
        "config": contents.model,
        "features": contents.features,
        "schema": asdict(contents.pipeline.schema),
        "encoder": asdict(contents.encoder),
    }
    arrays = arrays_of(contents.pipeline)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **arrays)
    return file.getvalue()


def read_model(folder: Path) -> Contents:
    path = model_path(folder)
    if not path.is_file():
        raise UserError(f"There is no saved model in {folder}.")
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            arrays = dict(stored)
        return _contents(json.loads(arrays.pop("header").tobytes()), arrays)
    except _DAMAGE as error:
        raise UserError(f"{path} cannot be loaded: {str(error).splitlines()[0]}.") from None


def _contents(header: dict[str, Any], arrays: dict[str, Array]) -> Contents:
    if header["format"] > MODEL_FORMAT:
        raise UserError(f"its format {header['format']} needs a newer brstudy")
    require_savable(header["config"])
    is_old, old_header = header["format"] == 1, header
    if is_old:
        header = format_1.migrated_header(header)
    schema = TypeAdapter(Schema).validate_python(header["schema"])
    encoder = TypeAdapter(Encoder).validate_python(header["encoder"])
    pipeline = Pipeline.from_config(header["config"], header["features"], schema, seed=0)
    if is_old:
        arrays = format_1.migrated_state(old_header, arrays, arrays_of(pipeline))
    restore(pipeline, arrays)
    return Contents(header["config"], header["features"], encoder, pipeline)
