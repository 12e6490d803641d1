"""Wraps a saved model as an MLflow model. Stored models name this module as their loader."""

import logging
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from brstudy.serving.model import OnlineModel, load_model
from brstudy.serving.model_file import MODEL_FILE

# brstudy itself is left out: the name on PyPI is not ours.
_REQUIREMENTS = ("numba", "numpy", "pandas", "pyarrow", "platformdirs", "annotated-types")


def mlflow_model_files(model: bytes) -> dict[str, bytes]:
    import mlflow.pyfunc

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        data, folder = Path(scratch, MODEL_FILE), Path(scratch, "model")
        data.write_bytes(model)
        requirements = [f"{name}=={version(name)}" for name in _REQUIREMENTS]
        mlflow.pyfunc.save_model(
            folder, loader_module=__name__, data_path=str(data), pip_requirements=requirements
        )
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {path.relative_to(scratch).as_posix(): path.read_bytes() for path in files}


class _Wrapper:
    def __init__(self, model: OnlineModel) -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> Any:
        return self.model.predict(model_input)

    def get_raw_model(self) -> OnlineModel:
        return self.model


def _load_pyfunc(data_path: str) -> _Wrapper:
    return _Wrapper(load_model(Path(data_path).parents[1]))
