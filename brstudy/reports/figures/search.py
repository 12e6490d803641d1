"""Figures of a search's tuning trials, or of a design's points. They show complete ones only."""

import pandas as pd
import seaborn as sns
from matplotlib.ticker import MaxNLocator

from brstudy.config.labels import key_label
from brstudy.config.ranges import Space
from brstudy.evaluation.metrics import Unit
from brstudy.reports.figures.settings import effects_figure
from brstudy.reports.figures.style import Plot, log_x, panels
from brstudy.reports.findings.importance import MAX_SEARCHES
from brstudy.reports.findings.search import complete_trials, pareto_front
from brstudy.reports.findings.wording import with_unit
from brstudy.reports.results import CELL, StudyResults


def history_figure(study: StudyResults) -> Plot | None:
    if not (searches := _searches(study)):
        return None
    figure, axes = panels(len(searches), 3, 2.2)
    for ax, (title, trials, _) in zip(axes, searches, strict=True):
        best = trials["value"].cummax() if study.objective.sign > 0 else trials["value"].cummin()
        sns.scatterplot(trials, x="number", y="value", ax=ax)
        ax.step(trials["number"], best, where="post", color="C3")
        ax.set(title=title, xlabel="trial", ylabel=with_unit(study.objective.name))
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    caption = "The tuning score of each complete trial, and the best so far."
    return Plot("history", caption, figure, complete_trials(study))


def importance_figure(study: StudyResults) -> Plot | None:
    return effects_figure(study)


def slices_figure(study: StudyResults) -> Plot | None:
    searches = _searches(study)
    slices = [(title, trials, *axis) for title, trials, space in searches for axis in space.items()]
    if not slices:
        return None
    figure, axes = panels(len(slices), min(max(max(len(s[2]) for s in searches), 3), 5), 1.6)
    for ax, (title, trials, key, spec) in zip(axes, slices, strict=True):
        x = trials[key].astype(str) if spec.type == "categorical" else trials[key]
        shade = {"hue": trials["number"], "palette": "crest"} if study.is_search else {"s": 9}
        sns.scatterplot(x=x, y=trials["value"], legend=False, ax=ax, **shade)
        if spec.type == "log":
            log_x(ax, "{x:g}")
        elif spec.type == "int":
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        first = ax.get_subplotspec().is_first_col()  # type: ignore[union-attr]
        ax.set(
            title=title,
            xlabel=key_label(key),
            ylabel=with_unit(study.objective.name) if first else "",
        )
    caption = "Each point's score against each setting."
    if study.is_search:
        caption = "The tuning score against each setting. Later trials are darker."
    return Plot("slices", caption, figure, complete_trials(study))


def blocks_figure(study: StudyResults) -> Plot | None:
    x, y = "model.block_size", "model.n_blocks"
    if not (searches := [each for each in _searches(study) if x in each[2] and y in each[2]]):
        return None
    figure, axes = panels(len(searches), 3, 2.4)
    for ax, (title, trials, _) in zip(axes, searches, strict=True):
        points = ax.scatter(trials[x], trials[y], c=trials["value"], cmap="viridis", s=50)
        figure.colorbar(points, ax=ax)
        ax.set(title=title, xlabel="M, samples per block", ylabel="m, blocks")
        ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    score = with_unit(study.objective.name)
    caption = f"The window of BR's stability test, coloured by {score} in tuning."
    return Plot("blocks", caption, figure, complete_trials(study))


def pareto_figure(study: StudyResults) -> Plot | None:
    if len(study.objectives) < 2 or not (searches := _searches(study)):
        return None
    front, other = pareto_front(study).index, study.objectives[1]
    figure, axes = panels(len(searches), 3, 2.6)
    for ax, (title, trials, _) in zip(axes, searches, strict=True):
        best = trials[trials.index.isin(front)].sort_values(other)
        sns.scatterplot(trials, x=other, y="value", color="0.65", ax=ax)
        ax.plot(best[other], best["value"], "o-", color="C3")
        ax.set(title=title, xlabel=other.replace("_", " "), ylabel=with_unit(study.objective.name))
        ax.xaxis.set_major_locator(MaxNLocator(4))
    caption = "All complete trials, with the Pareto front in red."
    return Plot("pareto", caption, figure, complete_trials(study))


def _searches(study: StudyResults) -> list[tuple[str, pd.DataFrame, Space]]:
    trials = complete_trials(study)
    if study.objective.unit == Unit.SHARE:
        trials = trials.assign(value=100 * trials["value"])
    spaces = {(search.dataset, search.model): search.space for search in study.manifest.searches}
    return [
        (f"{dataset} {model}", rows, spaces[dataset, model])
        for (dataset, model), rows in trials.groupby(CELL, sort=False)
    ][:MAX_SEARCHES]
