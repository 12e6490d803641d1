"""The report of a grid: does the varied setting matter?"""

from functools import lru_cache

import pandas as pd

from brstudy.analysis.statistics import ALPHA, DIGITS, holm
from brstudy.config.labels import key_label, settings_label
from brstudy.reports.findings.answer import Caution
from brstudy.reports.findings.conditions import scored_rows, unequal_conditions
from brstudy.reports.findings.grid_gaps import (
    effect_test,
    gap_findings,
    has_too_few_seeds,
    testable_scores,
    verdict_cell,
)
from brstudy.reports.findings.grid_tests import key_verdicts, tests_findings
from brstudy.reports.findings.task_wording import task_wording
from brstudy.reports.findings.wording import (
    NONE,
    amount,
    cells_where,
    mean_cell,
    range_cell,
    spread,
    summarise,
    with_unit,
)
from brstudy.reports.results import PAIR, StudyResults
from brstudy.reports.scores import best_baseline_score
from brstudy.reports.tables import Table
from brstudy.support.words import capital, listed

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
MAX_GAPS_NAMED = 12


@lru_cache(maxsize=1)
def sensitivity_table(study: StudyResults) -> Table:
    metric = study.objective.name
    runs = study.final.assign(setting=study.final["setting"].replace("", "default"))
    data = summarise(runs, [*PAIR, "setting"], metric)
    firsts = runs.drop_duplicates([*PAIR, "setting"])
    for place, axis in enumerate(study.axes, len(PAIR)):
        data.insert(place, axis, firsts[axis].to_numpy())
    yardstick = task_wording(study).yardstick
    data[yardstick.name] = [
        best_baseline_score(study, own, metric, yardstick.among(study))
        for _, own in runs.groupby([*PAIR, "setting"], sort=False)
    ]

    grids = runs.groupby(PAIR, sort=False)
    tests = {
        pair: effect_test(testable_scores(group, metric) / study.size_of(metric, pair[0]))
        for pair, group in grids
    }
    adjusted = holm([test.p_value for test in tests.values()])
    tests = {pair: tests[pair]._replace(p_value=p) for pair, p in zip(tests, adjusted, strict=True)}
    own = [tests[pair] for pair in zip(data["dataset"], data["model"], strict=True)]
    data["p_value"] = [test.p_value for test in own]
    is_open = pd.Series([has_too_few_seeds(*test) for test in own])
    data["exceeds_seed_noise"] = (data["p_value"] < ALPHA).where(~is_open)
    if study.axes == ["model.delta"] and "br" in study.models and metric == "accuracy":
        data["paper"] = data["dataset"].map(PAPER).where(data["model"] == "br")
    caption = f"{capital(with_unit(metric))}: the mean over seeds ± its 95% interval. "
    if len(study.varied_axes) < 2:
        caption += (
            "The last column is a repeated-measures ANOVA over the seeds, with Greenhouse and "
            "Geisser's correction, Holm-corrected across the rows. "
        )
    caption += scored_rows(study)
    shown, winners = _shown(study, runs, data)
    title = f"{capital(study.objective.title)} by setting"
    return Table("sensitivity", caption, data, shown, winners, title=title)


def _shown(
    study: StudyResults, runs: pd.DataFrame, data: pd.DataFrame
) -> tuple[pd.DataFrame, list[tuple[int, str]]]:
    """Return the table as it is shown, and its best cells.

    The last key that varies runs across the columns, if it has few values.
    """
    metric = study.objective.name
    rows = study.row_keys
    params = [study.trials[t].params for t in runs.drop_duplicates([*PAIR, "setting"])["trial"]]
    last = study.varied_axes[-1:]
    across = [settings_label({k: v for k, v in each.items() if k in last}, 10) for each in params]
    down = [settings_label({k: v for k, v in each.items() if k not in last}, 10) for each in params]
    long = data.assign(column=[label or "default" for label in across], setting=down)
    if len(set(across)) > MAX_COLUMNS:
        long = data.assign(column=study.objective.title)
    if long["setting"].any():
        rows.append("setting")
    shown = spread(long, rows, "column", lambda row: mean_cell(study, row, metric))
    lines = long.groupby(rows, sort=False)
    if "paper" in data:
        shown["paper, δ=2 → 10"] = lines["paper"].first().fillna(NONE).to_numpy()
    yardstick = task_wording(study).yardstick
    shown[yardstick.title] = [
        range_cell(group[yardstick.name], metric, study.size_of(metric, group["dataset"].iloc[0]))
        for _, group in lines
    ]
    if len(study.varied_axes) < 2:  # with more axes, each has its own test
        tests = lines[["p_value", "exceeds_seed_noise"]].first().to_numpy()
        shown["beyond seed noise?"] = [verdict_cell(p, pd.isna(answer)) for p, answer in tests]
    sizes = long["dataset"].map(lambda dataset: study.size_of(metric, dataset))
    merits = study.objective.sign * (long["mean"] / sizes).round(DIGITS)
    is_best = merits == merits.groupby([long[key] for key in PAIR]).transform("max")
    return shown, cells_where(long, rows, "column", is_best)


def sensitivity_findings(study: StudyResults) -> list[str]:
    data = sensitivity_table(study).data.dropna(subset="mean")
    objective = study.objective
    by_key = key_verdicts(study).values()
    label = data["dataset"] + (" " + data["model"] if len(study.models) > 1 else "")
    yardstick = task_wording(study).yardstick
    gaps = _gaps(study)
    spans = []
    effects = []
    untested = []
    flat = []
    flat_but_gaps = []
    below_yardstick: dict[str, list[str]] = {"all": [], "some": []}
    for name, rows in data.groupby(label, sort=False):
        size = study.size_of(objective.name, rows["dataset"].iloc[0])
        merits = objective.sign * rows["mean"] / size
        worst, best = rows.loc[merits.idxmin()], rows.loc[merits.idxmax()]
        ends = [
            f"{amount(end['mean'], objective, size)} at {end['setting']}" for end in (worst, best)
        ]
        text = f"{name}: from {ends[0]} to {ends[1]}."
        spans.append((merits.max() - merits.min(), text))
        if best["p_value"] < ALPHA or any(passes.get(str(name)) for passes in by_key):
            if (rows["ci_high"] - rows["ci_low"]).max() < 1e-12 * size:
                text += " The seeds give the same scores, so any difference passes the test."
            effects.append((merits.max() - merits.min(), text))
        elif pd.isna(best["exceeds_seed_noise"]):
            untested.append(name)
        elif name in gaps:
            flat_but_gaps.append(name)
        else:
            flat.append(name)
        is_beaten = merits < objective.sign * rows[yardstick.name] / size - 1e-12
        # If all of a stream's settings are beaten, the warning that every page gets says so.
        if is_beaten.any() and (len(study.models) > 1 or not is_beaten.all()):
            below_yardstick["all" if is_beaten.all() else "some"].append(name)
    n_tested = len(effects) + len(flat) + len(flat_but_gaps)
    lines = [_headline(study, len(effects), n_tested)]
    named = [line for own in gaps.values() for line in own]
    if named:
        lines[0] = f"Some settings fail, and the tests cover the others. {lines[0]}"
        lines += map(Caution, named[:MAX_GAPS_NAMED])
    if len(named) > MAX_GAPS_NAMED:
        n_more = len(named) - MAX_GAPS_NAMED
        lines.append(Caution(f"{n_more:,} more settings failed; runs.csv lists them."))
    by_size = [text for _, text in sorted(effects, reverse=True)]
    lines += [*by_size[:1], *tests_findings(study), *by_size[1:]]
    if spans and not effects and max(spans)[0] > 0:
        lines.append(f"The widest gap, which may be noise, is on {max(spans)[1]}")
    if flat:
        lines.append(f"No clear effect on {listed(flat)}.")
    if flat_but_gaps:
        lines.append(f"The runs that finished do not clearly differ on {listed(flat_but_gaps)}.")
    if untested and n_tested:
        lines.append(f"Too few seeds or settings to tell on {listed(untested)}.")
    for which, names in below_yardstick.items():
        if names:
            lines.append(Caution(f"{yardstick.subject} beats {which} settings on {listed(names)}."))
    return [*lines, *unequal_conditions(study, by="model")]


def _headline(study: StudyResults, n_effects: int, n_tested: int) -> str:
    """Say on how many grids the settings matter. Of several keys, each must pass its own test."""
    keys = [key_label(axis) for axis in study.varied_axes or study.axes]
    unit = "rows" if len(study.models) > 1 else "streams"
    if not n_tested:
        return (
            f"There are too few seeds or settings to tell the effect of {listed(keys)} from noise."
        )
    counts = {
        key: f"on {sum(passes.values())} of {len(passes)} {unit}"
        for key, passes in key_verdicts(study).items()
        if any(passes.values())
    }
    if counts:
        first, *others = counts
        clauses = [f"The choice of {first} matters beyond seed noise {counts[first]}"]
        clauses += [f"that of {key} {counts[key]}" for key in others]
        return f"{listed(clauses)}."
    count = f"on {n_effects} of {n_tested} {unit}"
    if n_effects and len(study.varied_axes) > 1:
        return (
            f"Together, {listed(keys)} matter beyond seed noise {count}, but the runs cannot tell "
            "which of them does."
        )
    return f"The choice of {listed(keys)} matters beyond seed noise {count}."


def _gaps(study: StudyResults) -> dict[str, list[str]]:
    """Return the findings on failed runs, by the name of each grid that has any."""
    gaps = {}
    for (dataset, model), runs in study.final.groupby(PAIR, sort=False):
        if runs["setting"].nunique() <= 1:
            continue
        name = f"{dataset} {model}" if len(study.models) > 1 else str(dataset)
        if lines := gap_findings(name, runs, study.objective.name):
            gaps[name] = lines
    return gaps


def switching_table(study: StudyResults) -> Table | None:
    keys = [*PAIR, "setting"]
    runs = study.final.dropna(subset="ogd_share")
    if runs.empty:
        return None
    means = runs.groupby(keys, sort=False)[["n_drifts", "n_switches", "ogd_share"]].mean()
    data = means.reset_index().assign(rls_share=1 - means["ogd_share"].to_numpy())
    if data["setting"].nunique() > MAX_COLUMNS:
        rows = keys
        cells = data.assign(column="per run")
    else:
        rows = study.row_keys
        cells = data.assign(column=data["setting"])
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
    return Table("switching", caption, data, shown, title="Alarms, switches and modes")


def _true_drifts(study: StudyResults, trials: pd.Series) -> str:
    """Write the number of true drifts, or one number for each setting if they differ."""
    counts = [study.stream(trial).n_drifts for trial in trials.unique()]
    words = [NONE if count is None else str(count) for count in counts]
    return words[0] if len(set(words)) == 1 else ", ".join(words)
