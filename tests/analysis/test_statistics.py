"""Intervals and significance tests, against SciPy and statsmodels."""

import math

import numpy as np
import pandas as pd
import pytest
from scikit_posthocs import posthoc_wilcoxon
from scipy import stats
from scipy.linalg import helmert
from scipy.signal import lfilter
from statsmodels.stats.anova import AnovaRM
from statsmodels.stats.multitest import multipletests

from brstudy.analysis.statistics import effect_p_value, holm, interval, rank_learners

SCORES = pd.DataFrame(np.random.default_rng(0).normal([0, 0.3, 1, 2], size=(12, 4)))
LONG = SCORES.reset_index().melt("index")


def test_an_interval_is_students_over_the_scores_that_exist():
    expected = stats.ttest_1samp(SCORES[0], 0).confidence_interval()
    assert interval([*SCORES[0], math.nan])[1:] == pytest.approx((*expected, 12))


@pytest.mark.parametrize(("dependence", "least"), [(0.0, 0.93), (0.5, 0.91), (0.6, 0.9)])
def test_an_interval_over_dependent_stretches_covers_the_truth(dependence, least):
    noise = np.random.default_rng(0).normal(size=(3000, 120))
    stretches = lfilter([1], [1, -dependence], noise)[:, -20:]
    without = (stretches.sum(axis=1, keepdims=True) - stretches) / 19
    found = [interval([row]) for row in np.c_[stretches.mean(axis=1), without]]
    assert least <= np.mean([each.low < 0 < each.high for each in found]) < 0.97
    if dependence == 0.5:  # as on Electricity
        assert np.mean([each.low < 0 < each.high for each in map(interval, stretches)]) < 0.8


def test_the_effect_of_two_values_is_a_paired_t_test():
    expected = stats.ttest_rel(SCORES[0], SCORES[1]).pvalue
    assert effect_p_value(SCORES[[0, 1]]) == pytest.approx(expected)


def test_the_effect_of_more_values_is_an_anova_with_the_greenhouse_geisser_correction():
    ratio = AnovaRM(LONG, "value", "index", ["variable"]).fit().anova_table["F Value"].iloc[0]
    roots = np.linalg.eigvalsh(helmert(4) @ SCORES.cov().to_numpy() @ helmert(4).T)
    epsilon = roots.sum() ** 2 / (3 * (roots**2).sum())
    assert effect_p_value(SCORES) == pytest.approx(stats.f.sf(ratio, 3 * epsilon, 33 * epsilon))


def test_one_seed_gives_no_p_value():
    assert math.isnan(effect_p_value(SCORES[:1]))


def test_equal_scores_show_no_effect():
    assert effect_p_value(SCORES * 0) == 1


def test_holms_correction_counts_only_the_p_values_that_exist():
    p_values = [0.04, 0.01, 0.012, 0.6]
    expected = multipletests(p_values, method="holm")[1]
    assert holm([math.nan, *p_values])[1:] == pytest.approx(expected)


def test_the_clearly_best_learner_ranks_first():
    ranking = rank_learners(SCORES)
    assert ranking.ranks.index[0] == 3 and ranking.friedman_p < 0.01


def test_pairs_of_learners_are_compared_by_wilcoxons_test_with_holms_correction():
    ranking = rank_learners(SCORES)
    peer = posthoc_wilcoxon(LONG, "value", "variable", p_adjust="holm")
    assert ranking.wilcoxon_p.to_numpy() == pytest.approx(peer.to_numpy())
    assert ranking.smallest_p == pytest.approx(6 * stats.wilcoxon(np.arange(1, 13)).pvalue)
