"""The report of a grid: does the varied setting matter?"""

import math
from functools import lru_cache

import pandas as pd

from brstudy.config.labels import key_label
from brstudy.evaluation.statistics import ALPHA, effect_p_value, holm
from brstudy.reports.findings.wording import (
    NONE,
    by_seed,
    mean_cell,
    number,
    p_cell,
    spread,
    summarise,
)
from brstudy.reports.results import CELL, StudyResults
from brstudy.reports.tables import Table
from brstudy.support.words import listed

# Liu, Wen and Liu's accuracies at δ = 2 and δ = 10, as far as the paper's prose gives them.
PAPER = {
    "sine": "93.23 → 93.45",
    "led": "89.32 → 94.19",
    "rbf": "flat",
    "waveform": "about 84.3",
    "stagger": "above 99.5",
    "mnist": "83.39 → 89.26",
    "weather": "72.14 → 72.54",
    "electricity": "79.49 → 82.37",
}
MAX_COLUMNS = 8


@lru_cache(maxsize=1)
def sensitivity_table(study: StudyResults) -> Table:
    runs = study.final.assign(setting=study.final["setting"].replace("", "default"))
    data = summarise(runs, [*CELL, "setting"])
    firsts = runs.drop_duplicates([*CELL, "setting"])
    for place, axis in enumerate(study.axes, len(CELL)):
        data.insert(place, axis, firsts[axis].to_numpy())
    groups = runs.groupby([*CELL, "setting"], sort=False)
    data["no_change"] = groups["no_change_accuracy"].mean().to_numpy()

    cells = runs.groupby(CELL, sort=False)
    p_values = {cell: effect_p_value(by_seed(group, "setting")) for cell, group in cells}
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    data["p_value"] = [adjusted[cell] for cell in zip(data["dataset"], data["model"], strict=True)]
    data["exceeds_seed_noise"] = (data["p_value"] < ALPHA).where(data["p_value"].notna())
    if about_the_paper := study.axes == ["model.delta"] and "br" in study.models:
        data["paper"] = data["dataset"].map(PAPER).where(data["model"] == "br")

    rows = CELL if len(study.models) > 1 else CELL[:1]
    if data["setting"].nunique() <= MAX_COLUMNS:
        shown, lines = spread(data, rows, "setting", mean_cell), data.groupby(CELL, sort=False)
    else:
        shown = data[[*rows, "setting"]].assign(accuracy=[mean_cell(r) for r in data.itertuples()])
        lines = data.groupby([*CELL, "setting"], sort=False)
    if about_the_paper:
        shown["paper, δ=2 → 10"] = [
            text if pd.notna(text) else NONE for text in lines["paper"].first()
        ]
    shown["no-change"] = [_range(group["no_change"]) for _, group in lines]
    shown["beyond seed noise?"] = [_verdict(p) for p in lines["p_value"].first()]
    caption = (
        "Accuracy in percent: the mean over seeds ± its 95% interval. The last column is a "
        "repeated-measures ANOVA over the seeds, Holm-corrected across the rows."
    )
    return Table("sensitivity", caption, data, shown)


def sensitivity_findings(study: StudyResults) -> list[str]:
    data = sensitivity_table(study).data.dropna(subset="mean")
    subject = listed([key_label(axis) for axis in study.axes])
    label = data["dataset"] + (" " + data["model"] if len(study.models) > 1 else "")
    effects, flat, untested, flattered = [], [], [], []
    for name, rows in data.groupby(label, sort=False):
        worst, best = rows.loc[rows["mean"].idxmin()], rows.loc[rows["mean"].idxmax()]
        if math.isnan(best["p_value"]):
            untested.append(name)
        elif best["p_value"] < ALPHA:
            text = f"{name}: from {number(worst['mean'])}% at {worst['setting']} to "
            text += f"{number(best['mean'])}% at {best['setting']}."
            effects.append((best["mean"] - worst["mean"], text))
        else:
            flat.append(name)
        if (rows["mean"] < rows["no_change"] - 1e-12).any():
            flattered.append(name)
    unit, n_tested = "rows" if len(study.models) > 1 else "streams", len(effects) + len(flat)
    lines = [
        f"The choice of {subject} matters beyond seed noise on {len(effects)} of {n_tested} {unit}."
    ]
    if not n_tested:
        lines = [f"There are too few seeds or settings to tell the effect of {subject} from noise."]
    lines += [text for _, text in sorted(effects, reverse=True)[:5]]
    if flat:
        lines.append(f"No clear effect on {listed(flat)}.")
    if untested and n_tested:
        lines.append(f"Too few seeds or settings for a test on {listed(untested)}.")
    if flattered:
        lines.append(f"Repeating the last label beats some settings on {listed(flattered)}.")
    return lines


def switching_table(study: StudyResults) -> Table | None:
    keys, runs = [*CELL, "setting"], study.final.dropna(subset="ogd_share")
    if runs.empty:
        return None
    means = runs.groupby(keys, sort=False)[["n_drifts", "n_switches", "ogd_share"]].mean()
    data = means.reset_index().assign(rls_share=1 - means["ogd_share"].to_numpy())
    rows = CELL if len(study.models) > 1 else CELL[:1]
    if data["setting"].nunique() > MAX_COLUMNS:
        rows = keys
    cells = data.assign(column="per run" if rows is keys else data["setting"])
    shown = spread(
        cells,
        rows,
        "column",
        lambda r: f"{r.n_drifts:.1f} / {r.n_switches:.1f} / {r.ogd_share:.0%}",
    )
    true = runs.groupby(rows, sort=False)["trial"].agg(lambda trials: _true_drifts(study, trials))
    shown.insert(len(rows), "true drifts", true.to_numpy())
    caption = (
        "Drift alarms / mode switches / share of samples in OGD mode (the rest is RLS), per run."
    )
    return Table("switching", caption, data, shown)


def _true_drifts(study: StudyResults, trials: pd.Series) -> str:
    """One count, or one for each setting where they differ."""
    counts = [study.stream(trial).n_drifts for trial in trials.unique()]
    words = [NONE if count is None else str(count) for count in counts]
    return words[0] if len(set(words)) == 1 else ", ".join(words)


def _range(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys([number(values.min()), number(values.max())]))


def _verdict(p: float) -> str:
    if math.isnan(p):
        return "too few runs"
    return f"{'yes' if p < ALPHA else 'no'}, {p_cell(p)}"
