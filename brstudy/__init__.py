"""Tracked hyperparameter studies of learners on drifting data streams."""

from importlib import import_module
from typing import Any

__version__ = "0.11.0"

# Loaded on first use, so that the command line starts quickly.
_EXPORTS = {
    "BRClassifier": "brstudy.adapters.sklearn",
    "ABRClassifier": "brstudy.adapters.sklearn",
    "BRRegressor": "brstudy.adapters.sklearn",
    "ABRRegressor": "brstudy.adapters.sklearn",
    "RiverBRClassifier": "brstudy.adapters.river",
    "RiverABRClassifier": "brstudy.adapters.river",
    "RiverBRRegressor": "brstudy.adapters.river",
    "RiverABRRegressor": "brstudy.adapters.river",
    "load_model": "brstudy.saved_models.online_model",
    "run_study": "brstudy.api",
    "load_results": "brstudy.api",
    "load_trace": "brstudy.api",
    "load_curves": "brstudy.api",
    "from_frame": "brstudy.streams.frames",
    "Classes": "brstudy.schema",
    "Quantity": "brstudy.schema",
    "Switch": "brstudy.learners.br.switch",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'brstudy' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
