"""Writes what `run_study` was given as the words of a command, which can be stored and repeated."""

import hashlib
import inspect
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from brstudy.config.references import literal
from brstudy.errors import UserError
from brstudy.support.cells import importable_name
from brstudy.support.files import write_whole
from brstudy.support.plain_values import is_container, map_items, plain
from brstudy.support.seeding import seeded_clone
from brstudy.tracking.stores import cells_folder


def _river_wrapper(model: Any) -> tuple[str, str]:
    """Return the learner that runs a River estimator or its class, and the setting for it."""
    from river.base import Regressor
    from river.compose import Pipeline

    while isinstance(model, Pipeline) and model.steps:
        *_, model = model.steps.values()
    if issubclass(model if inspect.isclass(model) else type(model), Regressor):
        return "brstudy.learners.river.RiverRegressor", "regressor"
    return "brstudy.learners.river.RiverLearner", "classifier"


class Arguments:
    """A writer of command-line words.

    A value that no command could hold goes into a file beside the store, which the command names.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.folder = cells_folder(directory)

    def words(self, overrides: Sequence[Any], datasets: Any, models: Any) -> list[str]:
        words = [self._word(override) for override in overrides]
        for key, given, entry_of in (
            ("datasets", datasets, self._dataset),
            ("models", models, self._model),
        ):
            if given is not None and not isinstance(given, Mapping):
                raise UserError(f"`{key}` must be a dict by name, not a {type(given).__name__}.")
            if given:
                entries = {str(name): entry_of(str(name), each) for name, each in given.items()}
                words.append(json.dumps({key: entries}, ensure_ascii=False))
        return words

    def _word(self, override: Any) -> str:
        if isinstance(override, Mapping):
            return json.dumps(self._config(override), ensure_ascii=False)
        if not isinstance(override, str):
            raise UserError(f"An override is a string or a dict, not a {type(override).__name__}.")
        return override

    def _model(self, name: str, model: Any) -> dict[str, Any]:
        from brstudy.learners.base import Learner

        if isinstance(model, str):
            return {"base": model}
        if isinstance(model, Mapping):  # as in study.variants
            if callable(model.get("base")):
                raise UserError(
                    f"The `base` of models['{name}'] must be a model's name. Give a class as "
                    "{'_target_': TheClass, 'lr': 0.01}."
                )
            config = self._config(model)
            return {"base": None} | config if "_target_" in model else config
        if isinstance(model, Learner):
            raise UserError(
                f"models['{name}'] is a built learner, but each run builds its own. Give its "
                "class, or a dict such as {'_target_': TheClass, 'lr': 0.01}."
            )
        is_learner = inspect.isclass(model) and issubclass(model, Learner)
        if hasattr(model, "learn_one") and hasattr(model, "clone") and not is_learner:
            wrapper, setting = _river_wrapper(model)
            return {"base": None, "_target_": wrapper, setting: self._estimator(model)}
        if not callable(model):
            raise UserError(
                f"models['{name}'] is no learner's class, but a {type(model).__name__}."
            )
        return {"base": None} | self._without_partial(model)

    def _estimator(self, model: Any) -> dict[str, Any]:
        """Return the config of a River estimator or of its class.

        Each run clones the estimator, so what it has drawn or learnt is no part of its identity.
        """
        if inspect.isclass(model):
            return self._object(model)
        identity = seeded_clone(model, 0), model._get_params()
        return {"_target_": importable_name(model, self.folder, identity)}

    def _dataset(self, name: str, dataset: Any) -> dict[str, Any]:
        import pandas as pd

        from brstudy.streams.frames import FrameStream

        if isinstance(dataset, pd.DataFrame):
            raise UserError(
                f"datasets['{name}'] needs its target: give from_frame(frame, target=…)."
            )
        if isinstance(dataset, Iterator):
            raise UserError(
                f"datasets['{name}'] can be read only once. Give the dataset itself, and shorten "
                "it with dataset.n_samples or trainer.max_samples."
            )
        if isinstance(dataset, FrameStream):
            settings = {"path": self._frame_file(name, dataset.parquet), **dataset.settings}
            return {"base": "file", **literal(settings)}
        if isinstance(dataset, str):
            return {"base": dataset}
        if isinstance(dataset, Mapping):  # as in study.datasets
            return {"base": None if "_target_" in dataset else "file"} | self._config(dataset)
        if type(dataset).__module__.startswith("river.") or hasattr(dataset, "task"):
            return {"base": "river", "source": self._config(dataset)}
        return {"base": None} | self._without_partial(dataset)

    def _frame_file(self, name: str, parquet: bytes) -> str:
        stem = re.sub(r"[^\w-]", "_", name)[:50]
        file = self.folder / hashlib.sha256(parquet).hexdigest()[:24] / f"{stem}.parquet"
        write_whole(file, parquet)
        return Path(os.path.relpath(file, self.directory)).as_posix()

    def _without_partial(self, value: Any) -> dict[str, Any]:
        return {key: item for key, item in self._object(value).items() if key != "_partial_"}

    def _config(self, value: Any) -> Any:
        """Return a value as a config holds it, with a dotted path for each callable `_target_`."""
        if isinstance(value, Mapping) and callable(value.get("_target_")):
            value = {**value, "_target_": importable_name(value["_target_"], self.folder)}
        if is_container(value):
            return map_items(self._config, value)
        return plain(value, self._object)

    def _object(self, value: Any) -> dict[str, Any]:
        """Return the config that stands for an object.

        A class is built for each run, a function is handed over, and anything else is copied.
        """
        if isinstance(value, partial) and not value.args:
            return self._config({"_target_": value.func, "_partial_": True, **value.keywords})
        config: dict[str, Any] = {"_target_": importable_name(value, self.folder)}
        return config | {"_partial_": True} if inspect.isfunction(value) else config
