"""Figures of a search's tuning trials, or of a design's points. Failed ones are left out."""

from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from brstudy.config.labels import key_label
from brstudy.config.ranges import NumberRange, Space
from brstudy.evaluation.metrics import METRICS
from brstudy.evaluation.task import Unit
from brstudy.reports.figures.settings import effects_figure
from brstudy.reports.figures.style import Plot, log_x, panels, short_ticks
from brstudy.reports.findings.importance import MAX_SEARCHES
from brstudy.reports.findings.search import complete_trials, drawn_trials, pareto_front
from brstudy.reports.findings.wording import with_unit
from brstudy.reports.results import PAIR, StudyResults

_STOPPED: dict[str, Any] = {"marker": "x", "color": "0.6", "s": 14, "linewidths": 0.8}


def history_figure(study: StudyResults) -> Plot | None:
    if not (searches := _searches(study)):
        return None
    figure, axes = panels(len(searches), 3, 2.2)
    for ax, (title, trials, _) in zip(axes, searches, strict=True):
        best = trials["value"].cummax() if study.objective.sign > 0 else trials["value"].cummin()
        sns.scatterplot(trials, x="number", y="value", ax=ax)
        ax.step(trials["number"], best.ffill(), where="post", color="C3")
        short_ticks(ax, study.objective)
        _mark_stopped(ax, trials, trials["number"])
        ax.set(title=title, xlabel="trial", ylabel=with_unit(study.objective.name))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    caption = "The tuning score of each trial, and the best so far." + _stopped_legend(study)
    return Plot("history", caption, figure, drawn_trials(study))


def importance_figure(study: StudyResults) -> Plot | None:
    return effects_figure(study)


def slices_figure(study: StudyResults) -> Plot | None:
    searches = _searches(study)
    slices = []
    for title, trials, space in searches:
        for key, spec in space.items():
            if key in trials:
                with_key = trials.dropna(subset=key) if spec.when else trials
                slices.append((title, with_key, key, spec))
    if not slices:
        return None
    most_keys = max(len(space) for _, _, space in searches)
    figure, axes = panels(len(slices), min(max(most_keys, 3), 5), 1.6)
    for ax, (title, trials, key, spec) in zip(axes, slices, strict=True):
        x = trials[key].astype(str) if spec.type == "categorical" else trials[key]
        shade = {"hue": trials["number"], "palette": "crest"} if study.is_search else {"s": 9}
        sns.scatterplot(x=x, y=trials["value"], legend=False, ax=ax, **shade)
        short_ticks(ax, study.objective)
        _mark_stopped(ax, trials, x)
        if isinstance(spec, NumberRange) and spec.is_log:
            log_x(ax, "{x:g}")
        elif spec.type == "int":
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        ax.set(title=title, xlabel=key_label(key), ylabel=with_unit(study.objective.name))
    caption = "Each point's score against each setting."
    if study.is_search:
        caption = "The tuning score against each setting. Later trials are darker."
    caption += _stopped_legend(study)
    return Plot("slices", caption, figure, drawn_trials(study), has_shades=study.is_search)


def blocks_figure(study: StudyResults) -> Plot | None:
    x, y = "model.block_size", "model.n_blocks"
    searches = [
        (title, trials)
        for title, trials, space in _searches(study)
        if all(key in space and key in trials for key in (x, y))
    ]
    if not searches:
        return None
    figure, axes = panels(len(searches), 3, 2.4)
    for ax, (title, trials) in zip(axes, searches, strict=True):
        points = ax.scatter(trials[x], trials[y], c=trials["value"], cmap="viridis", s=50)
        stopped = trials.dropna(subset="stopped_at")
        ax.scatter(stopped[x], stopped[y], **_STOPPED)
        figure.colorbar(points, ax=ax)
        ax.set(title=title, xlabel="M, samples per block", ylabel="m, blocks")
        ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    score = with_unit(study.objective.name)
    caption = f"The window of BR's stability test, coloured by {score} in tuning."
    caption += _stopped_legend(study)
    return Plot("blocks", caption, figure, drawn_trials(study), has_shades=True)


def pareto_figure(study: StudyResults) -> Plot | None:
    if len(study.objectives) < 2:
        return None
    if not (searches := _searches(study, complete_trials(study))):
        return None
    front = pareto_front(study)
    other = study.objectives[1]
    figure, axes = panels(len(searches), 3, 2.6)
    for ax, (title, trials, _) in zip(axes, searches, strict=True):
        best = trials[trials.index.isin(front.index)].sort_values(other)
        sns.scatterplot(trials, x=other, y="value", color="0.65", ax=ax)
        ax.plot(best[other], best["value"], "o-", color="C3")
        winner = best[front.loc[best.index, "winner"]]
        ax.scatter(
            winner[other], winner["value"], 220, "gold", marker="*", edgecolors="black", zorder=3
        )
        ax.set(title=title, xlabel=METRICS[other].title, ylabel=with_unit(study.objective.name))
        short_ticks(ax, study.objective)
        ax.xaxis.set_major_locator(MaxNLocator(4))
    caption = "All complete trials, with the Pareto front in red. The star is the winner."
    return Plot("pareto", caption, figure, complete_trials(study))


def _mark_stopped(ax: Axes, trials: pd.DataFrame, x: pd.Series) -> None:
    """Mark the stopped trials below the scores of the others, since they have no score."""
    stopped = x[trials["stopped_at"].notna()]
    if len(stopped):
        low, high = ax.get_ylim()
        ax.scatter(stopped, [low - (high - low) / 20] * len(stopped), **_STOPPED)


def _stopped_legend(study: StudyResults) -> str:
    if not study.is_halved:
        return ""
    return " Scores are the first seed's. A grey cross is a trial that was stopped, and has none."


def _searches(
    study: StudyResults, trials: pd.DataFrame | None = None
) -> list[tuple[str, pd.DataFrame, Space]]:
    """Return the title, the trials and the space of each search that is drawn."""
    trials = drawn_trials(study) if trials is None else trials
    if study.objective.unit == Unit.SHARE:
        trials = trials.assign(value=100 * trials["value"])
    spaces = {(search.dataset, search.model): search.space for search in study.manifest.searches}
    searches = [
        (f"{dataset} {model}", rows, spaces[dataset, model])
        for (dataset, model), rows in trials.groupby(PAIR, sort=False)
    ]
    return searches[:MAX_SEARCHES]
