"""Figures that set learners against each other."""

import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from brstudy.analysis.statistics import ALPHA
from brstudy.reports.figures.style import WIDTH, Plot, log_x, palette, panels
from brstudy.reports.findings.comparison import marked_names, ranking, ranks_table
from brstudy.reports.findings.conditions import tuning_legend
from brstudy.reports.findings.drift_response import by_kind
from brstudy.reports.findings.pooling import pooling
from brstudy.reports.results import StudyResults
from brstudy.support.words import capital


def critical_difference_figure(study: StudyResults) -> Plot | None:
    from scikit_posthocs import critical_difference_diagram

    if (found := ranking(study)) is None:
        return None
    names = marked_names(study)
    figure = Figure((0.8 * WIDTH, 1.2 + 0.16 * len(found.ranks)), layout="constrained")
    ax = figure.add_subplot()
    critical_difference_diagram(
        found.ranks.rename(names),
        found.wilcoxon_p.rename(index=names, columns=names),
        ax=ax,
        label_fmt_left="{label} ({rank:.1f})  ",
        label_fmt_right="  ({rank:.1f}) {label}",
        color_palette=palette(list(names.values())),
    )
    # The axis has all possible ranks, so that close ones look close.
    ax.set_xlim(0.95, len(found.ranks) + 0.05)
    ax.spines["top"].set_visible(True)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    caption = (
        "Average ranks. A bar joins learners that Holm-corrected Wilcoxon tests cannot tell apart."
        + tuning_legend(study)
    )
    if found.smallest_p >= ALPHA:
        caption += " There are too few datasets for these tests to separate any pair."
    ranks = found.ranks.rename_axis("learner").reset_index(name="rank")
    return Plot("critical_difference", caption, figure, ranks)


def speed_figure(study: StudyResults) -> Plot | None:
    if (table := ranks_table(study)) is None:
        return None
    score = study.score
    pool = pooling(score.name)
    data = table.data.assign(score=score.scale * table.data[pool.column])
    is_baseline = data["learner"].isin(list(study.task.baselines))
    data = data[~is_baseline]  # baselines would squeeze the others into a corner
    if data.empty:
        return None
    figure, (ax,) = panels(1, 1, 3.6)
    colours = palette(study.compared["learner"].unique())
    sns.scatterplot(
        data,
        x="samples_per_second",
        y="score",
        hue="learner",
        palette=colours,
        s=60,
        legend=False,
        ax=ax,
    )
    for row in data.itertuples():
        place = (row.samples_per_second, row.score)
        ax.annotate(row.learner, place, (6, -3), textcoords="offset points")
    log_x(ax)
    ax.margins(0.1)
    ax.set(xlabel="samples per second, one core", ylabel=f"mean {pool.title}")
    better = "up" if score.sign > 0 else "down"
    caption = f"{capital(score.title)} against speed: {better} and right is better.{pool.legend}"
    return Plot(f"{score.name}_against_speed", caption, figure, table.data)


def kinds_figure(study: StudyResults) -> Plot:
    means = by_kind(study)
    pool = pooling(study.score.name)
    data = means.assign(score=study.score.scale * means[pool.column])
    figure, (ax,) = panels(1, 1, 3.2, legend_rows=1)
    colours = palette(study.final["learner"].unique())
    sns.barplot(data, x="drift", y="score", hue="learner", palette=colours, saturation=1, ax=ax)
    ax.set(xlabel="", ylabel=f"mean {pool.title}")
    sns.move_legend(ax, "lower center", bbox_to_anchor=(0.5, 1), ncols=7, title=None, frameon=False)
    return Plot("drift_types", f"Each learner by kind of drift.{pool.legend}", figure, means)
