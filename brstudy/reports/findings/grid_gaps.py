"""What of a grid can be tested when some of its runs have no score."""

import math
from typing import NamedTuple

import pandas as pd

from brstudy.analysis.statistics import ALPHA, effect_p_value
from brstudy.reports.findings.wording import by_seed, p_cell
from brstudy.reports.results import RunStatus

FEWEST_SEEDS = 4  # with fewer, a test that finds nothing has ruled nothing out


class EffectTest(NamedTuple):
    """The result of testing whether the values of a setting differ beyond seed noise."""

    p_value: float  # NaN if there was nothing to test
    n_seeds: int
    is_constant: bool  # every value gave the very same scores


def testable_scores(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return scores without a gap, with a row per seed and a column per setting.

    A setting that lacks most of its seeds is left out. Then the seeds that any other lacks are left
    out, unless too few would remain: in that case only the complete settings stay.
    """
    scores = by_seed(runs, "setting", metric).dropna(how="all")
    scores = scores.loc[:, scores.count() > len(scores) / 2]
    if len(scores.dropna()) < min(FEWEST_SEEDS, len(scores)):
        complete = scores.dropna(axis="columns")
        if complete.shape[1] > 1:
            return complete
    return scores.dropna()


def effect_test(scores: pd.DataFrame) -> EffectTest:
    is_constant = scores.size > 0 and bool((scores.nunique(axis="columns") == 1).all())
    return EffectTest(effect_p_value(scores), len(scores), is_constant)


def has_too_few_seeds(p_value: float, n_seeds: int, is_constant: bool) -> bool:
    """Tell whether the test leaves the question open."""
    return math.isnan(p_value) or (p_value >= ALPHA and n_seeds < FEWEST_SEEDS and not is_constant)


def verdict_cell(p_value: float, is_open: bool) -> str:
    if math.isnan(p_value):
        return "too few runs"
    if is_open:
        verdict = "too few seeds"
    elif p_value < ALPHA:
        verdict = "yes"
    else:
        verdict = "no"
    return f"{verdict}, {p_cell(p_value)}"


def gap_findings(grid_name: str, runs: pd.DataFrame, metric: str) -> list[str]:
    """Name each setting of one grid that has failed runs."""
    if not (runs["status"] == RunStatus.FAILED).any():
        return []
    in_test = testable_scores(runs, metric).columns
    lines = []
    for setting, own in runs.groupby("setting", sort=False):
        reasons = own.loc[own["status"] == RunStatus.FAILED, "reason"]
        if len(reasons):
            verb = "diverged" if reasons.str.startswith("diverged").all() else "failed"
            fate = "" if setting in in_test else ", and is left out of the test"
            lines.append(
                f"{grid_name}: {setting or 'the default'} {verb} "
                f"in {len(reasons)} of {len(own)} runs{fate}."
            )
    return lines
