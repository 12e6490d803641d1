"""Which setting matters, from the trials of a search or the points of a design."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from brstudy.analysis.effects import Effects, effects_of, near_best
from brstudy.analysis.ranking import ranks
from brstudy.analysis.surrogate import MAX_LEVELS, Axis, Surrogate
from brstudy.config.labels import key_label, settings_label, value_label
from brstudy.config.ranges import ChoiceRange, Range, Space
from brstudy.evaluation.task import Metric, Unit
from brstudy.reports.findings.conditions import scored_rows
from brstudy.reports.findings.wording import amount, numbers, spread, with_unit
from brstudy.reports.results import PAIR, StudyResults
from brstudy.reports.tables import Table
from brstudy.schema import Array
from brstudy.study.manifest import TrialEntry, TrialState
from brstudy.support.fingerprint import digest
from brstudy.support.shared_work import computed_once
from brstudy.support.words import counted, listed

FEWEST_TRIALS, MOST_TRIALS = 5, 512  # per analysis
MAX_SEARCHES = 12  # only for searches: a design has all its streams analysed
NOTABLE = 0.05  # a setting matters if it has a larger share of the variance
SURE = 0.95  # the share of the surrogate's draws in which a leader must lead
N_INTERACTIONS = 3
MATTERS, MINOR, UNKNOWN = "matters", "minor", "cannot tell"


@dataclass
class Analysis:
    """The effects of the settings of one model on one dataset. A failed trial counts as the worst.

    A stopped trial's score would tell what matters early on, which is often something else, so it
    is left out. But what made trials stop can then hide. So a second analysis of the ranks of all
    trials, `by_rank`, widens the intervals, and must agree before anything is claimed.
    """

    pair: tuple[str, str]
    name: str
    space: Space
    trials: list[TrialEntry]
    scores: Array
    objective: Metric
    by_rank: "Analysis | None" = None
    fitted: tuple[Surrogate, Effects] | None = None  # None if there is an obstacle

    @property
    def count(self) -> str:
        return counted(len(self.trials), "unstopped trial" if self.by_rank else "trial")

    @property
    def obstacle(self) -> str | None:
        """The reason why no effects can be given, or None if they can."""
        if len(self.trials) < FEWEST_TRIALS:
            return f"{self.count} cannot tell which setting matters"
        return "every trial has the same score" if np.ptp(self.scores) == 0 else None

    @property
    def surrogate(self) -> Surrogate:
        assert self.fitted
        return self.fitted[0]

    @property
    def effects(self) -> Effects:
        assert self.fitted
        return self.fitted[1]

    @property
    def key(self) -> str:
        """A digest of all that decides its fit."""
        params = [trial.params for trial in self.trials]
        return digest(repr(self.space), params, self.scores.tolist())

    def fit(self) -> tuple[Surrogate, Effects]:
        axes = [_axis(values) for values in self.space.values()]
        # Where a key does not exist, any of its values would have given the same score.
        shares = np.random.default_rng(0).random((len(self.trials), len(axes)))
        for row, trial in zip(shares, self.trials, strict=True):
            for j, (key, values) in enumerate(self.space.items()):
                if key in trial.params:
                    row[j] = values.share_of(trial.params[key])
        sizes = np.array([axis.n_levels for axis in axes])
        levels = np.minimum(shares * sizes, sizes - 1).astype(int)
        with threadpool_limits(1):  # threads only slow matrices this small
            surrogate = Surrogate(axes, levels, self.scores)
            return surrogate, effects_of(surrogate)

    def bounds(self, kind: Literal["main", "total", "noise"]) -> Array:
        """Return the median, and then the ends of the 95% interval."""
        median, low, high = _bounds(getattr(self.effects, kind))
        if self.by_rank:
            _, other_low, other_high = self.by_rank.bounds(kind)
            low, high = np.minimum(low, other_low), np.maximum(high, other_high)
        return np.array([median, low, high])

    @property
    def labels(self) -> list[str]:
        return [key_label(key) for key in self.space]


@lru_cache(maxsize=1)
def analyses(study: StudyResults) -> list[Analysis]:
    sign = study.objective.sign
    found = []
    for search in study.manifest.searches:
        pair = search.dataset, search.model
        own = [trial for trial in study.sampled_trials if trial.pair == pair][:MOST_TRIALS]
        trials = [t for t in own if t.end_score is not None or t.state == TrialState.FAILED]
        space = {key: values for key, values in search.space.items() if values.n_values > 1}
        merits = sign * np.array([trial.end_score for trial in trials], float)
        if space and not np.isnan(merits).all():
            scores = sign * np.nan_to_num(merits, nan=np.nanmin(merits))
            name = " ".join(pair) if len(study.models) > 1 else search.dataset
            analysis = Analysis(pair, name, space, trials, scores, study.objective)
            found.append(analysis)
            if any(trial.stopped_at for trial in own):
                trial_ranks = ranks([trial.steps for trial in own], sign)
                analysis.by_rank = replace(analysis, trials=own, scores=trial_ranks)
    if study.is_search:
        found = found[:MAX_SEARCHES]
    _fit_all([each for each in found if not each.obstacle], study.shared_folder)
    return found


def _fit_all(possible: list[Analysis], shared_folder: Path | None) -> None:
    """Fit the analyses. The terminal's summary and the page both need them, and share the work."""
    wanted = possible + [each.by_rank for each in possible if each.by_rank]
    fits = computed_once({each.key: each.fit for each in wanted}, shared_folder)
    for each in wanted:
        each.fitted = fits[each.key]


@lru_cache(maxsize=1)
def effects_table(study: StudyResults) -> Table | None:
    rows = []
    for each in _fitted_analyses(study):
        main, total = each.bounds("main"), each.bounds("total")
        for j, key in enumerate(each.space):
            rows.append([*each.pair, key, *main[:, j], *total[:, j], _verdict(*total[1:, j])])
        noise = each.bounds("noise")
        rows.append([*each.pair, "noise", *noise, *noise, ""])
    if not rows:
        return None
    shares = [f"{kind}{end}" for kind in ("main", "total") for end in ("", "_low", "_high")]
    data = pd.DataFrame(rows, columns=[*PAIR, "setting", *shares, "verdict"])
    labels = data["setting"].map(key_label)
    parts = []
    for kind in ("main", "total"):
        texts = [_share_cell(*row) for row in data[[kind, f"{kind}_low", f"{kind}_high"]].values]
        parts.append(data[PAIR].assign(effect=kind, setting=labels, text=texts))
    long = pd.concat(parts).sort_index(kind="stable")
    shown = spread(long, [*study.row_keys, "effect"], "setting", lambda row: row.text)
    shown["noise"] = shown.pop("noise")  # to make it the last column
    caption = (
        f"Each setting's share of the variance in {study.objective.title}, in percent, with 95% "
        "intervals. The main effect is the setting's own; the total effect adds its interactions. "
        "Noise is what no setting explains, such as a seed's luck. They are Sobol's indices over "
        "the whole space, from a Gaussian process through the trials. "
        "A failed trial counts as the worst. "
    )
    caption += "These are tuning scores." if study.is_search else scored_rows(study)
    if any(each.by_rank for each in analyses(study)):
        caption += (
            " Stopped trials have none. "
            "The order in which they were stopped only widens the intervals."
        )
    return Table("effects", caption, data, shown, title="Which setting matters")


def interactions_table(study: StudyResults) -> Table | None:
    rows = []
    for each in _fitted_analyses(study):
        keys = list(each.space)
        draws = each.effects.interactions
        strongest_first = sorted(draws, key=lambda axes: -np.median(draws[axes]))
        for i, j in strongest_first[:N_INTERACTIONS]:
            rows.append([*each.pair, keys[i], keys[j], *_bounds(draws[i, j])])
    if not rows:
        return None
    data = pd.DataFrame(rows, columns=[*PAIR, "first", "second", "share", "ci_low", "ci_high"])
    ordinals = {0: "strongest", 1: "second", 2: "third"}
    places = data.groupby(PAIR, sort=False).cumcount().map(ordinals)

    def cell(row: Any) -> str:
        share = _share_cell(row.share, row.ci_low, row.ci_high)
        return f"{key_label(row.first)} × {key_label(row.second)}: {share}"

    shown = spread(data.assign(place=places), study.row_keys, "place", cell)
    caption = (
        "The strongest interactions. Each is the share of the variance, in percent, that two "
        "settings explain together and neither does alone, with its 95% interval."
    )
    return Table("interactions", caption, data, shown, title="Interactions")


def ranges_table(study: StudyResults) -> Table | None:
    metric = study.objective
    rows = []
    for each in _fitted_analyses(study):
        expected = each.surrogate.predict(each.surrogate.levels)
        best = int(np.argmax(metric.sign * expected))
        tolerance = 0.01 * (1 if metric.unit in (Unit.SHARE, Unit.LOSS) else abs(expected[best]))
        levels = near_best(each.surrogate, best, metric.sign, tolerance)
        for (key, values), own in zip(each.space.items(), levels, strict=True):
            params = each.trials[best].params
            cells = [expected[best], settings_label(params, 3), key, params.get(key)]
            rows.append([*each.pair, *cells, *_range_of(values, own)])
    if not rows:
        return None
    columns = ["score", "settings", "setting", "best", "low", "high", "range"]
    data = pd.DataFrame(rows, columns=[*PAIR, *columns])
    long = data.assign(setting=data["setting"].map(key_label))
    shown = spread(long, study.row_keys, "setting", lambda row: row.range)
    firsts = data.drop_duplicates(PAIR)
    shown[f"expected {with_unit(metric.name)}"] = numbers(study, firsts, "score", metric.name)
    shown["best point"] = firsts["settings"].to_numpy()
    margin = {Unit.SHARE: "a point", Unit.LOSS: "0.01"}.get(metric.unit, "1%")
    caption = (
        f"The values that stay within {margin} of the best point. One setting moves at a time, and "
        "the others keep the best point's values. These are the Gaussian process's estimates: "
        "confirm an edge that you depend on with a grid."
    )
    return Table("ranges", caption, data.drop(columns="settings"), shown, title="Close to the best")


def importance_findings(study: StudyResults) -> list[str]:
    lines = [f"{each.name}: {each.obstacle or _finding(study, each)}." for each in analyses(study)]
    if any(each.by_rank and (each.obstacle or not _leader(each)) for each in analyses(study)):
        lines.append(
            "Stopped trials cannot show which setting matters over the whole stream. To find "
            "out, run a design: study.n_trials=null study.n_points=64."
        )
    return lines


def design_table(study: StudyResults) -> Table:
    """Return the table of effects or, if there are none to give, that of the design's points."""
    trials = study.trials_table()
    return effects_table(study) or Table("points", "The design's points.", trials, trials.head(20))


def design_findings(study: StudyResults) -> list[str]:
    streams_led: dict[str, list[str]] = {}
    for each in _fitted_analyses(study):
        if leader := _leader(each):
            streams_led.setdefault(leader, []).append(each.name)
    ordered = sorted(streams_led.items(), key=lambda item: -len(item[1]))
    leaders = "; ".join(f"{label} on {listed(names)}" for label, names in ordered)
    lead = f"What matters most: {leaders}." if leaders else "No one setting clearly matters most."
    lines = [lead, *importance_findings(study)]
    if len(study.objectives) > 1:
        lines.append(f"All this is about {study.objective.title}, the first objective.")
    return lines


def _finding(study: StudyResults, analysis: Analysis) -> str:
    total = analysis.bounds("total")
    leader = _leader(analysis)
    groups: dict[str, list[str]] = {MATTERS: [], MINOR: [], UNKNOWN: []}
    for j in np.argsort(-total[0]):
        verdict = _verdict(*total[1:, j])
        label = analysis.labels[j]
        groups[verdict].append(f"{label} ({total[0, j]:.0%})" if verdict == MATTERS else label)
    scores = [trial.end_score for trial in analysis.trials if trial.end_score is not None]
    size = study.size_of(analysis.objective.name, analysis.pair[0])
    low, high = (amount(end, analysis.objective, size) for end in np.percentile(scores, [5, 95]))
    whose = "unstopped trials" if analysis.by_rank else "trials"
    parts = [f"the middle 90% of the {whose} score {low} to {high}"]
    if len(analysis.labels) == 1:
        return "; ".join([*parts, _only_setting(analysis)])
    if leader:
        parts.append(f"{leader} matters most")
    elif len(groups[MATTERS]) > 1 or (groups[UNKNOWN] and not groups[MATTERS]):
        parts.append(f"{analysis.count} cannot tell which setting matters most")
    if groups[MATTERS]:
        parts.append(f"the variance depends on {listed(groups[MATTERS])}")
    if groups[MINOR]:
        parts.append(f"under {NOTABLE:.0%} of it on {listed(groups[MINOR])}")
    if groups[UNKNOWN] and (groups[MATTERS] or groups[MINOR]):
        parts.append(f"unclear for {listed(groups[UNKNOWN])}")
    if analysis.bounds("noise")[1] > 0.5:
        parts.append("most of it is noise")
    return "; ".join(parts)


def _only_setting(analysis: Analysis) -> str:
    """Say whether the only setting that varied matters. It has no rival but the noise."""
    share, low, high = analysis.bounds("total")[:, 0]
    subject = f"{analysis.labels[0]}, the only setting that varied,"
    verdict = _verdict(low, high)
    if verdict == UNKNOWN:
        return f"{analysis.count} cannot tell whether {subject} matters"
    amount_explained = f"{share:.0%}" if verdict == MATTERS else f"under {NOTABLE:.0%}"
    return f"{subject} explains {amount_explained} of the variance in their scores"


def _leader(analysis: Analysis) -> str | None:
    """Return the setting that is surely notable and surely has the largest total effect, if any."""
    total = analysis.effects.total
    leads = np.bincount(total.argmax(axis=1)) / len(total)
    first = int(leads.argmax())
    is_sure = leads[first] >= SURE and _verdict(*analysis.bounds("total")[1:, first]) == MATTERS
    if analysis.by_rank and _leader(analysis.by_rank) != analysis.labels[first]:
        return None
    return analysis.labels[first] if is_sure else None


def _fitted_analyses(study: StudyResults) -> list[Analysis]:
    return [each for each in analyses(study) if not each.obstacle]


def _axis(values: Range) -> Axis:
    if isinstance(values, ChoiceRange):
        return Axis(len(values.choices), is_ordered=False)
    return Axis(int(min(values.n_values, MAX_LEVELS)), is_ordered=True)


def _bounds(draws: Array) -> Array:
    """Return the median, and then the ends of the 95% interval."""
    return np.percentile(draws, [50, 2.5, 97.5], axis=0)


def _verdict(low: float, high: float) -> str:
    if low > NOTABLE:
        return MATTERS
    return MINOR if high < NOTABLE else UNKNOWN


def _share_cell(share: float, low: float, high: float) -> str:
    return f"{100 * share:.0f} ({100 * low:.0f}–{100 * high:.0f})"


def _range_of(values: Range, levels: list[int]) -> tuple[float | None, float | None, str]:
    """Return the ends of the range that the levels cover, if it has ends, and its text."""
    n_levels = _axis(values).n_levels
    if isinstance(values, ChoiceRange):
        low, high = None, None
        text = ", ".join(str(values.choices[level]) for level in levels)
    else:
        # The 1e-9 keeps each end just inside its level.
        low = values.at(levels[0] / n_levels + 1e-9) if levels[0] else values.low
        high = values.at((levels[-1] + 1) / n_levels - 1e-9)
        text = " to ".join(dict.fromkeys([value_label(low, 3), value_label(high, 3)]))
    return low, high, "any" if len(levels) == n_levels else text
