"""A trained learner with its preprocessing: raw rows in, the user's own labels out."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brstudy.errors import UserError
from brstudy.learners.steps import Predictions
from brstudy.saved_models.explaining import explanation_table
from brstudy.saved_models.model import Model
from brstudy.saved_models.model_file import Snapshot, read_model
from brstudy.saved_models.model_folder import write_model
from brstudy.schema import Array


class OnlineModel:
    """A saved model that predicts raw rows and learns their labels.

    Rows are a DataFrame, a list of dicts or one dict, with the columns of the original file.
    Threads can share the model. A call that is refused changes nothing.

    Examples
    --------
    >>> from brstudy import load_model, run_study
    >>> settings = ["model=linear", "dataset.n_samples=900", "study.save_model=true"]
    >>> _ = run_study(*settings, "report=false")
    adhoc: 2 new runs...
    >>> model = load_model("reports/adhoc/model")
    >>> model.ask([{"x0": 0.9, "x1": 0.1}], ids=["a1"]).shape
    (1, 2)
    >>> model.tell(["a1"], [1])
    >>> sorted(model.explain({"x0": 0.9, "x1": 0.1})["column"])
    ['x0', 'x1']
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._lock = threading.Lock()
        self._saving = threading.Lock()  # so that an older state never replaces a newer one
        self._output_type = model.pipeline.schema.target.output_type
        # By the number of columns: a frame of one row, and the array that it shows.
        self._one_row_frames: dict[int, tuple[pd.DataFrame, Array]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return OnlineModel, (self._model,)

    @property
    def classes(self) -> list[Any]:
        """The labels that it can answer, in the order of its probabilities."""
        return list(self._model.form.classes)

    @property
    def config(self) -> dict[str, Any]:
        """The learner's settings."""
        return self._model.config

    @property
    def n_waiting(self) -> int:
        """The number of rows that were asked and wait for their labels."""
        return len(self._model.waiting.slot_of)

    @property
    def n_expired(self) -> int:
        """The number of rows that gave way to newer ones before their labels came."""
        return self._model.waiting.n_expired

    @property
    def max_waiting(self) -> int:
        """How many rows may wait. It can be set, and is saved."""
        return self._model.waiting.limit

    @max_waiting.setter
    def max_waiting(self, limit: int) -> None:
        if type(limit) is not int or limit < 1:
            raise UserError(f"max_waiting={limit!r}: it should be a whole number from 1.")
        with self._lock:
            waiting_rows = self._model.pipeline.waiting_rows
            waiting_rows.require_room(limit, f"With max_waiting={limit}", "Set a lower one.")
            self._model.limit_waiting(limit)

    def predict(self, rows: Any) -> Array:
        """Return each row's label, as if it were the next row. This changes nothing.

        If the study stated costs or a share of rows to flag, the labels follow that decision.
        """
        with self._lock:
            return self._labels(self._model.predict_rows(rows))

    def predict_proba(self, rows: Any) -> pd.DataFrame:
        """Return each row's probabilities, with a column per class. This changes nothing."""
        return self._outputs(rows, "predict_proba")

    def predict_interval(self, rows: Any) -> pd.DataFrame:
        """Return each row's interval, in the columns `low` and `high`. This changes nothing."""
        return self._outputs(rows, "predict_interval")

    def explain(self, rows: Any, label: Any = None) -> pd.DataFrame:
        """Return each column's part in each row's answer, the largest first. This changes nothing.

        The table has a line for each `row` and `column`, with the row's `value` there and its
        `part`. A row's parts lead from the `usual` answer to its own `answer`. For classes, these
        are probabilities of the class in `label`.

        Parameters
        ----------
        rows
            Each is explained as if it were the next.
        label
            The class to explain. By default, that is the positive one of two classes, and the
            predicted one of more.
        """
        with self._lock:
            return explanation_table(self._model, rows, label)

    def learn(self, rows: Any, labels: Any, *, new_classes: bool = False) -> Array:
        """Learn the rows in order, and return what was predicted for each just before.

        A label that is none of the classes is refused, unless `new_classes` makes it one.
        """
        with self._lock:
            return self._labels(self._model.learn(rows, labels, new_classes))

    def ask(self, rows: Any, ids: Any) -> pd.DataFrame:
        """Return the rows' probabilities by class, or a quantity's `prediction`, `low` and `high`.

        The rows enter the history, and wait for their labels under their ids. If the study stated
        a decision between classes, the column `prediction` comes first, with the decided labels.
        """
        with self._lock:
            predicted = self._model.ask(rows, ids)
            frame = self._frame(*self._model.form.answer_table(predicted))
            pipeline = self._model.pipeline
            if pipeline.rule and not pipeline.schema.is_quantity:
                name = "model_prediction" if "prediction" in frame else "prediction"
                frame.insert(0, name, self._labels(predicted))
            return frame

    def tell(self, ids: Any, labels: Any, *, new_classes: bool = False) -> None:
        """Learn waiting rows, in the order given. `new_classes` is as in `learn`."""
        with self._lock:
            self._model.tell(ids, labels, new_classes)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model, with its waiting rows, as an MLflow model."""
        with self._saving:
            with self._lock:
                snapshot = Snapshot.of(self._model)
            write_model(Path(folder), snapshot.packed())

    def _labels(self, predicted: Predictions) -> Array:
        return self._model.form.labels(predicted.labels)

    def _outputs(self, rows: Any, method: str) -> pd.DataFrame:
        with self._lock:
            form = self._model.form
            if method != form.method:
                noun = self._model.pipeline.schema.target.noun
                raise UserError(f"This model predicts {noun}, so call {form.method}, not {method}.")
            return self._frame(self._model.predict_rows(rows).outputs, form.output_names)

    def _frame(self, table: Array, columns: Sequence[Any]) -> pd.DataFrame:
        if len(table) != 1:
            return pd.DataFrame(table.astype(self._output_type), columns=list(columns))
        # Copying a frame is far cheaper than building one, which costs more than a prediction.
        if table.size not in self._one_row_frames:
            row: Array = np.empty(table.shape, self._output_type)
            frame = pd.DataFrame(row, columns=list(columns), copy=False)
            self._one_row_frames[table.size] = frame, row
        frame, row = self._one_row_frames[table.size]
        row[:] = table
        return frame.copy()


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
