"""Intervals and tests. Runs with one seed saw the same stream, so the tests pair them."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from brstudy.schema import Array

ALPHA = 0.05
DIGITS = 12  # scores that agree to so many decimals differ by rounding alone
DECISIVE = 0.5  # of the squared error; samples that make more decide the RMSE
N_COSINES = 4  # more would narrow the intervals, but miss slow dependence


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    n: int  # the number of seeds


class Estimate(NamedTuple):
    mean: float
    error: float  # its standard error; NaN if nothing shows it
    freedom: float
    n_seeds: int

    def interval(self) -> Interval:
        margin = special.stdtrit(self.freedom, 1 - ALPHA / 2) * self.error
        return Interval(self.mean, self.mean - margin, self.mean + margin, self.n_seeds)

    def p_value(self) -> float:
        """Return the two-sided p-value against a true mean of zero."""
        if self.error < 1e-12:
            return 1.0 if abs(self.mean) < 1e-12 else 0.0
        return float(2 * special.stdtr(self.freedom, -abs(self.mean) / self.error))


def estimate(scores: ArrayLike) -> Estimate:
    """Estimate the mean score and its error, from a table with a row per seed.

    A row holds the seed's score, and then any scores without each stretch of the stream. Rows whose
    score is NaN are left out. The seeds' variance and the stretches' are added, with
    Satterthwaite's degrees of freedom.
    """
    table = np.asarray(scores, float)
    table = table[:, None] if table.ndim == 1 else table
    table = table[~np.isnan(table[:, 0])]
    n_seeds = len(table)
    sources = []  # each variance, with its degrees of freedom
    if n_seeds == 0:
        return Estimate(math.nan, math.nan, 1, 0)
    if n_seeds > 1:
        sources.append((table[:, 0].var(ddof=1) / n_seeds, n_seeds - 1))
    if table.shape[1] > 2:
        sources.append(_variance_over_time(table.mean(axis=0)))
    variance = sum(part for part, _ in sources) if sources else math.nan
    freedom = variance**2 / sum(part**2 / own for part, own in sources) if variance > 1e-30 else 1
    return Estimate(float(table[:, 0].mean()), math.sqrt(variance), freedom, n_seeds)


def interval(scores: ArrayLike) -> Interval:
    """Return the mean with its 95% interval. For one score per seed, that is Student's."""
    return estimate(scores).interval()


def difference(first: pd.DataFrame, second: pd.DataFrame) -> Estimate:
    """Estimate `first - second`. The tables are paired by seed (their index) and by stretch."""
    if first.shape[1] != second.shape[1]:  # other samples were scored
        first, second = first[[0]], second[[0]]
    return estimate(first - second)


def decisive_sample(squares: Array) -> int | None:
    """Return the position of a sample that alone makes most of these squared errors, if any."""
    return int(squares.argmax()) if squares.max(initial=0) > DECISIVE * squares.sum() else None


def _variance_over_time(scores: Array) -> tuple[float, int]:
    """Return the variance of a pooled score and its degrees of freedom, for dependent stretches.

    The jackknife turns the scores without each stretch into one value per stretch. Their slowest
    cosine components then estimate the long-run variance (Lazarus, Lewis, Stock and Watson 2018).
    """
    whole = scores[0]
    without = np.where(np.isnan(scores[1:]), scores[0], scores[1:])
    n = len(without)
    values = n * whole - (n - 1) * without
    freedom = min(N_COSINES, n - 1)
    cosines = np.cos(np.pi * np.outer(np.arange(1, freedom + 1), np.arange(n) + 0.5) / n)
    return float(np.mean(2 / n * (cosines @ (values - whole)) ** 2) / n), freedom


def effect_p_value(scores: pd.DataFrame) -> float:
    """Return the p-value of a repeated-measures ANOVA of seeds (rows) by settings (columns).

    With two settings it is a paired t-test. Greenhouse and Geisser's correction allows for settings
    that differ unequally from each other.
    """
    table = scores.dropna().to_numpy(float)
    n_seeds, n_settings = table.shape
    if n_seeds < 2 or n_settings < 2:
        return math.nan
    table = table - table.mean(axis=1, keepdims=True)
    residuals = table - table.mean(axis=0)
    between = n_seeds * (table.mean(axis=0) ** 2).sum()
    noise = (residuals**2).sum()
    if between < 1e-24:
        return 1.0
    if noise < 1e-24:
        return 0.0
    freedom = noise**2 / ((residuals @ residuals.T) ** 2).sum()  # ε times (settings − 1)
    ratio = between / noise * (n_seeds - 1)
    return float(special.fdtrc(freedom, freedom * (n_seeds - 1), ratio))


def holm(p_values: ArrayLike) -> Array:
    """Apply Holm's correction to the entries that are not NaN. (statsmodels loads slowly.)"""
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    scaled = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


class Ranking(NamedTuple):
    ranks: pd.Series  # 1 is best
    friedman_p: float  # NaN with fewer than three learners or datasets
    wilcoxon_p: pd.DataFrame  # Holm-corrected over all pairs
    smallest_p: float  # the least corrected p-value that so many datasets could give

    @property
    def leaders(self) -> list[str]:
        return list(self.ranks.index[self.ranks == self.ranks.min()])


def rank_learners(scores: pd.DataFrame) -> Ranking:
    """Rank learners (columns) by their scores on datasets (rows), as in Benavoli et al. 2016."""
    from scipy import stats

    scores = scores.round(DIGITS)
    n_datasets, n_learners = scores.shape
    ranks = scores.rank(axis=1, ascending=False).mean().sort_values(kind="stable")
    friedman = math.nan
    if min(n_datasets, n_learners) >= 3 and (scores.nunique(axis=1) > 1).any():
        friedman = float(stats.friedmanchisquare(*scores.to_numpy().T).pvalue)
    first, second = np.triu_indices(n_learners, 1)
    differences = (scores.to_numpy()[:, first] - scores.to_numpy()[:, second]).T
    raw = [stats.wilcoxon(pair[pair != 0]).pvalue if pair.any() else 1.0 for pair in differences]
    matrix = np.ones((n_learners, n_learners))
    matrix[first, second] = matrix[second, first] = holm(raw)
    wilcoxon = pd.DataFrame(matrix, scores.columns, scores.columns)
    smallest_p = min(len(first) * 2.0 ** (1 - n_datasets), 1.0)
    return Ranking(ranks, friedman, wilcoxon, smallest_p)
