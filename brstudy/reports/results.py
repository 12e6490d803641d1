"""A stored study as data frames."""

import io
import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from brstudy.errors import UserError, unknown
from brstudy.evaluation.objectives import DIRECTIONS
from brstudy.names import DEFAULT, GRID, TUNED, TUNING, lookup, settings_label
from brstudy.tracking.base import CURVES, MANIFEST, Experiment
from brstudy.tracking.stores import has_store, open_store, store_folder

CELL = ["dataset", "model"]  # the columns that name one search or one grid
_COUNTS = ["n_samples", "n_drifts", "n_switches", "missed_drifts", "false_alarms"]
_HEADLINE = ["n_samples", "accuracy", "kappa", "kappa_temporal", "n_drifts", "n_switches"]
_METRICS = list(
    dict.fromkeys(
        [
            *_HEADLINE,
            "samples_per_second",
            *DIRECTIONS,
            "ogd_share",
            "no_change_accuracy",
            "majority_accuracy",
        ]
    )
)


class Study:
    """`runs` has a row per run of the study's current definition, stored or not."""

    def __init__(self, experiment: Experiment, directory: Path, manifest: dict[str, Any]) -> None:
        self.experiment, self.directory, self.manifest = experiment, directory, manifest
        self.name: str = manifest["name"]
        self.datasets: dict[str, dict[str, Any]] = manifest["datasets"]
        self.trials: list[dict[str, Any]] = manifest["trials"]
        self.objectives: list[str] = manifest["study"]["objective"]
        self.is_search = manifest["study"]["n_trials"] is not None
        self.axes = list(dict.fromkeys(key for trial in self.trials for key in trial["params"]))
        self.models = list(dict.fromkeys(trial["model"] for trial in self.trials))
        self.runs = self._runs()

    @property
    def folder(self) -> Path:
        return self.directory / "reports" / self.name

    def model_folder(self, dataset: str) -> Path:
        suffix = "-" + re.sub(r"\W", "_", dataset) if len(self.datasets) > 1 else ""
        return self.folder / f"model{suffix}"

    @cached_property
    def final(self) -> pd.DataFrame:
        """The runs that stand for each learner: a grid's, or a search's on held-out data.

        `setting` labels a grid point, and `learner` a model at that point.
        """
        runs, cell = self.runs, [self.runs["dataset"], self.runs["model"]]
        was_tuned = (runs["phase"] == TUNED).groupby(cell).transform("any")
        final = runs[runs["phase"].isin([GRID, TUNED]) | (runs["phase"] == DEFAULT) & ~was_tuned]
        labels = [
            settings_label(trial["params"], digits=10) if trial["phase"] == GRID else ""
            for trial in self.trials
        ]
        setting = pd.Series([labels[trial] for trial in final["trial"]], final.index, "str")
        return final.assign(setting=setting, learner=(final["model"] + " " + setting).str.strip())

    def runs_table(self) -> pd.DataFrame:
        phase = (
            ["phase", "number"] if self.is_search or self.manifest["study"]["save_model"] else []
        )
        columns = ["dataset", "model", "seed", "status", *_METRICS[:7], *self.axes, *phase]
        return self.runs[[*columns, *_METRICS[7:], "reason", "run_id"]]

    def trials_table(self) -> pd.DataFrame:
        rows = []
        for trial in self.trials:
            if trial["phase"] == TUNING:
                values = dict(zip(self.objectives, trial["values"] or [], strict=False))
                row = {key: trial[key] for key in ("dataset", "model", "number", "state")}
                rows.append(
                    row | {"value": values.get(self.objectives[0])} | trial["params"] | values
                )
        columns = ["dataset", "model", "number", "state", "value", *self.axes]
        table = pd.DataFrame(rows, columns=columns + self.objectives * (len(self.objectives) > 1))
        return table.astype({"value": float})

    def curves(self, runs: pd.DataFrame) -> list[dict[str, Any]]:
        ids = runs.loc[runs["status"] == "finished", "run_id"]
        return list(filter(None, (self.experiment.read_json(CURVES, run_id) for run_id in ids)))

    def trace(self, run_id: str) -> pd.DataFrame:
        """A run's prediction, label and mode for every sample."""
        content = self.experiment.read("trace.parquet", run_id)
        if content is None:
            raise UserError(f"Run {run_id} has no stored trace.")
        return pd.read_parquet(io.BytesIO(content))

    def _runs(self) -> pd.DataFrame:
        stored, rows = self.experiment.runs_by_key(), []
        for index, trial in enumerate(self.trials):
            common = {key: trial[key] for key in ("dataset", "model", "phase", "number")}
            common |= {"trial": index} | _axis_values(trial, self.axes)
            no_data = self.datasets[trial["dataset"]]["missing"]
            for key, seed in trial["runs"].items():
                if (run := stored.get(key)) is None:
                    outcome = {"status": "no_data" if no_data else "pending", "reason": no_data}
                else:
                    good = "pruned" if trial["state"] == "pruned" else "finished"
                    outcome = {"status": "failed" if run.failure else good, "reason": run.failure}
                    outcome |= {"run_id": run.run_id, **run.metrics}
                rows.append(common | {"seed": seed} | outcome)
        columns = ["dataset", "model", "phase", "number", "trial", "seed", "status", "reason"]
        runs = pd.DataFrame(rows, columns=[*columns, "run_id", *self.axes, *_METRICS])
        kinds = dict.fromkeys(_METRICS, "float64") | dict.fromkeys([*_COUNTS, "number"], "Int64")
        return runs.astype(kinds | {"model": "str"})


def _axis_values(trial: dict[str, Any], axes: list[str]) -> dict[str, Any]:
    """An untuned trial shows its defaults."""
    return {key: trial["params"].get(key, lookup(trial["config"], key)) for key in axes}


def load_study(name: str, directory: str | os.PathLike[str] | None = None) -> Study:
    """Without `directory`, the store is sought from here upwards, as suits a notebook."""
    places = [Path(directory).absolute()] if directory else [Path.cwd(), *Path.cwd().parents]
    home = next((place for place in places if store_folder(place).is_dir()), places[0])
    if not has_store(home):
        raise UserError(f"There is no store in {store_folder(home)} yet. Run a study first.")
    store = open_store(home)
    if name not in (names := store.names()):
        raise unknown("stored study", name, names)
    experiment = store.experiment(name)
    manifest = experiment.read_json(MANIFEST)
    if manifest is None:
        raise UserError(f"The study '{name}' was stopped before it began. Run it again.")
    return Study(experiment, home, manifest | {"name": name})
