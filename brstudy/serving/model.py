"""A trained learner with its preprocessing: raw rows in, the user's own labels out."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brstudy.errors import UserError
from brstudy.learners.steps import Cast
from brstudy.schema import Array, Rows
from brstudy.serving.contents import Contents
from brstudy.serving.model_file import model_bytes, model_path, read_model


class OnlineModel:
    """Rows are a DataFrame or a list of dicts, with the columns of the original file."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @property
    def classes(self) -> list[Any]:
        return list(self._contents.encoder.target.classes)

    @property
    def config(self) -> dict[str, Any]:
        """The learner's settings."""
        return self._contents.model

    def predict(self, rows: Any) -> Array:
        return self._labels(self._contents.pipeline.peek(self._encode(rows)))

    def predict_proba(self, rows: Any) -> pd.DataFrame:
        return self._frame(self._contents.pipeline.peek(self._encode(rows)))

    def learn(self, rows: Any, labels: Any) -> Array:
        """Learn the rows in order. Returns what was predicted for each just before."""
        encoded = self._encode(rows)
        classes, encoder = self._contents.encoder.encode_labels(labels)
        if len(encoded.features) != len(classes):
            raise UserError(f"{len(encoded.features)} rows came with {len(classes)} labels.")
        self._contents = self._contents.with_encoder(encoder)
        cast = self._contents.pipeline.learn(encoded, classes)
        self._contents.pipeline.take_events()
        return self._labels(cast)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model into `folder`, replacing an earlier one only once it is whole."""
        path = model_path(Path(folder))
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_bytes(model_bytes(self._contents))
        unfinished.replace(path)

    def _encode(self, rows: Any) -> Rows:
        encoded = self._contents.encoder.encode(rows)
        n_codes = len(self._contents.pipeline.schema.indicators)  # none in a model of format 1
        if encoded.codes.shape[1] == n_codes:
            return encoded
        return encoded._replace(codes=encoded.codes[:, :n_codes].copy())

    def _labels(self, cast: Cast) -> Array:
        return self._contents.encoder.target.labels[cast.predictions]

    def _frame(self, cast: Cast) -> pd.DataFrame:
        return pd.DataFrame(cast.probabilities.astype(np.float32), columns=self.classes)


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
    return OnlineModel(read_model(Path(folder)))
