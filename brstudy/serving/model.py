"""A trained learner with its preprocessing: raw rows in, the user's own labels out."""

import io
import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from brstudy.errors import UserError
from brstudy.features.scaling import Scaled
from brstudy.schema import Array, Schema
from brstudy.serving.format_1 import migrated_state
from brstudy.serving.savable import require_savable
from brstudy.serving.state import arrays_of, restore
from brstudy.support.building import build

if TYPE_CHECKING:
    import pandas as pd

MODEL_FORMAT = 2
MODEL_FILE = "model.npz"


class OnlineModel:
    """Rows are a DataFrame or a list of dicts, with the columns of the original file."""

    def __init__(self, learner: Scaled, config: Mapping[str, Any], vocabulary: dict[str, Any]):
        self.learner, self.config, self.vocabulary = learner, config, vocabulary

    @property
    def classes(self) -> list[Any]:
        return self.vocabulary["classes"]

    def predict(self, rows: Any) -> Array:
        return np.array(self.classes)[self.learner.predict(self._encode(rows))]

    def predict_proba(self, rows: Any) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.learner.predict_proba(self._encode(rows)), columns=self.classes)

    def learn(self, rows: Any, labels: Any) -> Array:
        """Learn the rows in order. Returns what was predicted for each just before."""
        from brstudy.streams.files.encoding import encode_labels

        X, y = self._encode(rows), encode_labels(labels, self.vocabulary)
        if len(X) != len(y):
            raise UserError(f"{len(X)} rows came with {len(y)} labels.")
        return np.array(self.classes)[self.learner.test_then_train(X, y)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model into `folder`, replacing an earlier one only once it is whole."""
        path = _model_file(Path(folder))
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_bytes(self.to_bytes())
        unfinished.replace(path)

    def to_bytes(self) -> bytes:
        require_savable(self.config)
        arrays = arrays_of(self.learner)
        header = {
            "format": MODEL_FORMAT,
            "config": self.config,
            "schema": asdict(self.learner.schema),
            "vocabulary": self.vocabulary,
        }
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **arrays)
        return file.getvalue()

    def _encode(self, rows: Any) -> Array:
        from brstudy.streams.files.encoding import encode_rows

        return encode_rows(rows, self.vocabulary)


def load_model(folder: str | os.PathLike[str]) -> OnlineModel:
    """Read a saved model. Only arrays and JSON are read; nothing in the folder is executed.

    Parameters
    ----------
    folder
        Where a study or `OnlineModel.save` wrote it.

    Examples
    --------
    >>> from brstudy import run_study
    >>> settings = ["model=linear", "dataset.n_samples=900", "study.save_model=true"]
    >>> _ = run_study(*settings, "report=false")
    adhoc: 2 new runs...
    >>> load_model("reports/adhoc/model").predict([{"x0": 0.9, "x1": 0.1}]).tolist()
    [1]
    """
    path = _model_file(Path(folder))
    if not path.is_file():
        raise UserError(f"There is no saved model in {folder}.")
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] > MODEL_FORMAT:
                raise UserError(f"its format {header['format']} needs a newer brstudy")
            if header["format"] == 1:
                state = migrated_state(header, arrays)
            else:
                state = {name: arrays[name] for name in arrays if name != "header"}
        require_savable(header["config"])
        learner = Scaled(build(header["config"], schema=Schema(**header["schema"]), seed=0))
        restore(learner, state)
    except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} cannot be loaded: {error}.") from None
    return OnlineModel(learner, header["config"], header["vocabulary"])


def _model_file(folder: Path) -> Path:
    return folder / "data" / MODEL_FILE  # where an MLflow model keeps its data
