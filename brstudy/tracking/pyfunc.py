"""A saved model behind MLflow's `predict`. Stored models name this module as their loader."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from brstudy.errors import UserError
from brstudy.saved_models.model import Model
from brstudy.saved_models.model_file import read_model
from brstudy.saved_models.online_model import OnlineModel


class _Wrapper:
    def __init__(self, model: Model) -> None:
        self.model = OnlineModel(model)
        self.parameter, self.method = model.form.parameter, model.form.method

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Any:
        rows = _as_sent(model_input)
        try:
            if params and params.get(self.parameter):
                return getattr(self.model, self.method)(rows)
            return self.model.predict(rows)
        except UserError as error:  # MLflow's server hides the message of any other
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def get_raw_model(self) -> OnlineModel:
        return self.model


def _as_sent(rows: Any) -> Any:
    """Restore a dict of text columns, which MLflow mistakes for one row of lists."""
    if isinstance(rows, pd.DataFrame) and len(rows) == 1:
        cells = rows.iloc[0].to_dict()
        if all(isinstance(cell, list) for cell in cells.values()):
            return cells
    return rows


def _load_pyfunc(data_path: str) -> _Wrapper:
    return _Wrapper(read_model(Path(data_path).parents[1]))
