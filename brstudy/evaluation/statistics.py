"""Intervals and tests. Runs with one seed saw the same stream, so the tests pair them."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from brstudy.schema import Array

ALPHA = 0.05


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    n: int


def interval(values: ArrayLike) -> Interval:
    """The mean with its 95% Student interval. NaN entries are left out."""
    kept = np.asarray(values, float)
    kept = kept[~np.isnan(kept)]
    n, mean = len(kept), float(kept.mean()) if len(kept) else math.nan
    if n < 2:
        return Interval(mean, math.nan, math.nan, n)
    margin = special.stdtrit(n - 1, 1 - ALPHA / 2) * kept.std(ddof=1) / math.sqrt(n)
    return Interval(mean, mean - margin, mean + margin, n)


def effect_p_value(scores: pd.DataFrame) -> float:
    """Repeated-measures ANOVA of seeds (rows) by settings (columns); with two, a paired t-test."""
    table = scores.dropna().to_numpy(float)
    n_seeds, n_settings = table.shape
    if n_seeds < 2 or n_settings < 2:
        return math.nan
    table = table - table.mean(axis=1, keepdims=True)
    between, noise = n_seeds * (table.mean(axis=0) ** 2).sum(), table.var(axis=0).sum() * n_seeds
    if between < 1e-24:
        return 1.0
    if noise < 1e-24:
        return 0.0
    ratio = between / noise * (n_seeds - 1)
    return float(special.fdtrc(n_settings - 1, (n_settings - 1) * (n_seeds - 1), ratio))


def holm(p_values: ArrayLike) -> Array:
    """Holm's correction over the entries that are not NaN. (statsmodels takes a second to load.)"""
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    scaled = adjusted[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


class Ranking(NamedTuple):
    ranks: pd.Series  # 1 is best
    friedman_p: float  # NaN with fewer than three learners or datasets
    wilcoxon_p: pd.DataFrame  # Holm-corrected over all pairs
    smallest_p: float  # that so many datasets could give after correction


def rank_learners(scores: pd.DataFrame) -> Ranking:
    """From one score per dataset (row) and learner (column), as in Benavoli et al. 2016."""
    from scipy import stats
    from statsmodels.stats.multitest import multipletests

    n_datasets, n_learners = scores.shape
    ranks = scores.rank(axis=1, ascending=False).mean().sort_values(kind="stable")
    friedman = math.nan
    if min(n_datasets, n_learners) >= 3 and (scores.nunique(axis=1) > 1).any():
        friedman = float(stats.friedmanchisquare(*scores.to_numpy().T).pvalue)
    first, second = np.triu_indices(n_learners, 1)
    differences = (scores.to_numpy()[:, first] - scores.to_numpy()[:, second]).T
    raw = [stats.wilcoxon(pair[pair != 0]).pvalue if pair.any() else 1.0 for pair in differences]
    matrix = np.ones((n_learners, n_learners))
    matrix[first, second] = matrix[second, first] = multipletests(raw, method="holm")[1]
    wilcoxon = pd.DataFrame(matrix, scores.columns, scores.columns)
    return Ranking(ranks, friedman, wilcoxon, min(len(first) * 2.0 ** (1 - n_datasets), 1.0))
