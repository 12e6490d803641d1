"""What of a grid can be tested when some of its runs have no score."""

import math
from typing import NamedTuple

import pandas as pd

from brstudy.analysis.statistics import ALPHA, effect_p_value
from brstudy.reports.findings.wording import by_seed, p_cell
from brstudy.reports.results import RunStatus

FEWEST_SEEDS = 4  # with fewer, a test that finds nothing has ruled nothing out


class Test(NamedTuple):
    p_value: float  # NaN if there was nothing to test
    n_seeds: int
    is_constant: bool  # every value gave the very same scores


def testable_scores(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A row per seed and a column per setting, without a gap.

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


def tested(scores: pd.DataFrame) -> Test:
    is_constant = scores.size > 0 and bool((scores.nunique(axis="columns") == 1).all())
    return Test(effect_p_value(scores), len(scores), is_constant)


def has_too_few_seeds(p_value: float, n_seeds: int, is_constant: bool) -> bool:
    """Whether the test leaves the question open."""
    return math.isnan(p_value) or (p_value >= ALPHA and n_seeds < FEWEST_SEEDS and not is_constant)


def verdict_cell(p_value: float, is_open: bool) -> str:
    if math.isnan(p_value):
        return "too few runs"
    verdict = "too few seeds" if is_open else "yes" if p_value < ALPHA else "no"
    return f"{verdict}, {p_cell(p_value)}"


def gap_findings(place: str, runs: pd.DataFrame, metric: str) -> list[str]:
    """Names each setting of one grid that failed."""
    if not (runs["status"] == RunStatus.FAILED).any():
        return []
    lines, in_test = [], testable_scores(runs, metric).columns
    for setting, own in runs.groupby("setting", sort=False):
        reasons = own.loc[own["status"] == RunStatus.FAILED, "reason"]
        if len(reasons):
            verb = "diverged" if reasons.str.startswith("diverged").all() else "failed"
            fate = "" if setting in in_test else ", and is left out of the test"
            lines.append(
                f"{place}: {setting or 'the default'} {verb} in {len(reasons)} of {len(own)} "
                f"runs{fate}."
            )
    return lines
