"""The answer of `+study=choose`: which learner, by how much, and where the stream drifted."""

from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from brstudy.config.labels import settings_label
from brstudy.evaluation.evidence import BASELINES, blind_predictions
from brstudy.evaluation.metrics import METRICS, Unit
from brstudy.evaluation.statistics import Interval, interval
from brstudy.evaluation.tally import Tally
from brstudy.reports.findings.wording import NONE, difference_cell, mean_cell, number, summarise
from brstudy.reports.results import Status, StudyResults
from brstudy.reports.tables import Table
from brstudy.schema import Array
from brstudy.study.manifest import Phase
from brstudy.study.selection import standings
from brstudy.support.words import listed

STRETCHES = 20


@lru_cache(maxsize=1)
def standings_table(study: StudyResults) -> Table:
    metric, keys = study.objectives[0], ["dataset", "learner"]
    data = summarise(study.final, keys, metric)
    groups = study.final.groupby(keys, sort=False)
    data["samples_per_second"] = groups["samples_per_second"].median().to_numpy()
    data["settings"] = [settings_label(study.trials[t].params, 3) for t in groups["trial"].first()]
    ranked = [t for trials in standings(study.trials, study.objectives).values() for t in trials]
    places = groups["trial"].first().map({trial: place for place, trial in enumerate(ranked)})
    data = data.iloc[np.argsort(places.to_numpy(float), kind="stable")]
    shown = data[keys].assign(**{metric: [mean_cell(row, metric) for row in data.itertuples()]})
    shown["samples/s"] = [
        number(speed, "samples_per_second") for speed in data["samples_per_second"]
    ]
    shown["settings"] = data["settings"].replace("", NONE)
    caption = "Scores on the part that tuning never saw: the mean over seeds ± its 95% interval."
    return Table("standings", caption, data, shown)


@lru_cache(maxsize=1)
def recommendation(study: StudyResults) -> list[str]:
    scored, lines = standings_table(study).data.dropna(subset="mean"), []
    for dataset, rows in scored.groupby("dataset", sort=False):
        lines += _recommend(study, str(dataset), rows)
    return lines


def _recommend(study: StudyResults, dataset: str, ranked: pd.DataFrame) -> list[str]:
    runs = study.final[
        (study.final["dataset"] == dataset) & (study.final["status"] == Status.FINISHED)
    ]
    objective, winner = study.objectives[0], ranked.iloc[0]
    metric = objective if study.objective.pooled else "accuracy"
    where = f" on {dataset}" if len(study.datasets) > 1 else ""

    def stretches(learner: str, baseline: str | None = None) -> Array:
        return _stretch_scores(study, runs[runs["learner"] == learner], metric, baseline)

    own = stretches(winner["learner"])
    margins = {name: interval(own - stretches(winner["learner"], name)) for name in BASELINES}
    unit = "%" if study.objective.unit == Unit.SHARE else ""
    name, score = (
        winner["learner"],
        f"{number(winner['mean'], objective)}{unit} {study.objective.title}",
    )
    if all(margin.low > 0 for margin in margins.values()):
        lines = [f"Use {name}{where}: {score} on samples that tuning never saw."]
    else:
        lines = [f"Nothing clearly beats the trivial baselines{where}. Best is {name}, at {score}."]
    if winner["settings"]:
        lines.append(f"Its settings: {winner['settings']}.")
    for runner_up in ranked["learner"].iloc[1:2]:
        lines.append(
            _margin(f"the runner-up, {runner_up}", interval(own - stretches(runner_up)), metric)
        )
    lines.append(_margin("repeating the last label (no_change)", margins["no_change"], metric))
    lines.append(_margin("the most frequent label (majority)", margins["majority"], metric))
    lines.append(f"It handles {winner['samples_per_second']:,.0f} samples per second on one core.")
    lines.append(_drifts(study, runs))

    kept = study.runs[(study.runs["phase"] == Phase.MODEL) & (study.runs["dataset"] == dataset)]
    for run in kept.itertuples():
        folder = study.model_folder(dataset).relative_to(study.directory).as_posix()
        if run.status == Status.FINISHED:
            lines.append(f"Trained through the whole stream, {run.model} is saved in {folder}.")
        else:
            lines.append(f"{run.model} was not saved: {run.reason}.")
    return lines


def _margin(rival: str, margin: Interval, metric: str) -> str:
    doubt = "" if margin.low > 0 or margin.high < 0 else ", which is within noise"
    return f"Margin over {rival}: {difference_cell(margin, metric)} points{doubt}."


def _stretch_scores(
    study: StudyResults, runs: pd.DataFrame, metric: str, baseline: str | None
) -> Array:
    """Scores on consecutive stretches. Seeds alone would not show the luck of a short recording."""
    scores = []
    for run in runs.itertuples():
        trace, trainer = study.trace(run.run_id), study.trainer(run.trial)
        labels, predictions = trace["label"].to_numpy(), trace["prediction"].to_numpy()
        n_classes = study.stream(run.trial).n_classes
        if baseline:
            predictions = blind_predictions(baseline, labels, n_classes, trainer["label_delay"])
        scored = np.arange(trainer["score_from"], len(labels))
        parts = np.array_split(scored, min(STRETCHES, len(scored)))
        tallies = [Tally.of(labels[part], predictions[part], n_classes) for part in parts]
        scores.append([METRICS[metric].compute(SimpleNamespace(tally=each)) for each in tallies])  # type: ignore[arg-type]
    return np.array(scores, float).mean(axis=0)


def _drifts(study: StudyResults, runs: pd.DataFrame) -> str:
    """From the first learner that has a detector: the alarms of its run with the median count."""
    watchers = runs[runs["model"].isin(["abr", "br", "rls"]) | (runs["n_drifts"] > 0)]
    if watchers.empty:
        return "None of these learners looks for drift."
    watcher = watchers["learner"].iloc[0]
    curves: list[Any] = study.curves(watchers[watchers["learner"] == watcher])
    alarms = sorted((each.drifts for each in curves), key=len)[len(curves) // 2]
    if not alarms:
        return f"{watcher} found no drift."
    places = [f"{alarm + 1:,}" for alarm in alarms]
    if len(alarms) <= 8:
        return f"{watcher} found drift near sample {listed(places)}."
    return (
        f"The stream drifts often: {watcher} raised {len(alarms)} alarms between samples "
        f"{places[0]} and {places[-1]}."
    )
