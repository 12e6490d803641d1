"""What a study's trials say of the score everywhere else in its space, and how surely.

It is a Gaussian process on a lattice: each setting is cut into equally likely levels. Its kernel is

    Π_j (1 + v_j k_j)

where k_j is a Matérn kernel on setting j, centred so that it has no constant part, and v_j says how
much that setting counts. The v_j, the length scales and the share of noise are sampled, not fitted:
a fit to a dozen trials would be far too sure of itself. A function drawn from the posterior is a
sum of products with one factor per setting, so its variances can be computed exactly.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from brstudy.schema import Array

MAX_LEVELS = 48
N_CHAINS = 5
N_ITERATIONS = 48  # of each chain; an iteration moves every hyperparameter once
N_WARM_UP = 24
THINNING = 4
N_PRIOR_TERMS = 200
N_DRAWS_EACH = 10
_STEP_SIZES = (0.15, 0.5, 1.5)
_LEAST_NOISE = 1e-5


class Axis(NamedTuple):
    n_levels: int
    is_ordered: bool


class PosteriorFunctions(NamedTuple):
    """Function s is Σ_t weights[t, s] Π_j factors[j][level of setting j, t]."""

    factors: list[Array]
    weights: Array
    noise: Array  # per function: the variance of a trial around it


@dataclass
class _Fit:
    """The fit to the standardised scores under one set of hyperparameters."""

    relevances: Array  # per setting: v
    signal: float  # the factor on the kernels' product
    noise: float
    cholesky: Array
    misfit: float  # yᵀ C⁻¹ y
    log_likelihood: float
    kernels: list[Array] = field(default_factory=list)  # per setting, once it is kept: 1 + v k


class Surrogate:
    """A Gaussian process through the trials' scores, which must not all be equal.

    `levels` has a row per trial and a column per axis.
    """

    def __init__(self, axes: Sequence[Axis], levels: Array, scores: Array) -> None:
        self.axes = axes
        self.levels = levels
        self.rng = np.random.default_rng(0)
        self.centre = float(scores.mean())
        self.spread = float(scores.std())
        self.scores = (scores - self.centre) / self.spread
        self.fits = [fit for _ in range(N_CHAINS) for fit in self._chain()]

    def predict(self, levels: Array) -> Array:
        """Return the posterior mean at each row of levels."""
        total = np.zeros(len(levels))
        for fit in self.fits:
            between = fit.signal * _product(fit.kernels, levels, self.levels) + 1
            total += between @ linalg.cho_solve((fit.cholesky, True), self.scores)
        return self.centre + self.spread * total / len(self.fits)

    def draws(self) -> Iterator[PosteriorFunctions]:
        """Yield draws from the posterior, by Matheron's rule.

        Each is a draw from the prior, corrected by what it misses at the trials.
        """
        rng = self.rng
        n = len(self.scores)
        for fit in self.fits:
            scales = np.sqrt((1 + fit.misfit / 2) / rng.gamma(2 + n / 2, size=N_DRAWS_EACH))
            priors = [1 + _draw_curves(kernel - 1, rng) for kernel in fit.kernels]
            weights = rng.normal(size=(N_PRIOR_TERMS, N_DRAWS_EACH))
            weights *= scales * np.sqrt(fit.signal / N_PRIOR_TERMS)
            terms = np.prod([each[at] for each, at in zip(priors, self.levels.T, strict=True)], 0)
            offsets = rng.normal(size=N_DRAWS_EACH)
            errors = rng.normal(0, np.sqrt(fit.noise), (n, N_DRAWS_EACH))
            missed = self.scores[:, None] - terms @ weights - scales * (offsets + errors)
            corrections = fit.signal * linalg.cho_solve((fit.cholesky, True), missed)
            factors = [
                np.hstack([prior, kernel[:, at]])
                for prior, kernel, at in zip(priors, fit.kernels, self.levels.T, strict=True)
            ]
            yield PosteriorFunctions(
                factors, np.vstack([weights, corrections]), fit.noise * scales**2
            )

    def _chain(self) -> Iterator[_Fit]:
        """Yield the fits of one Metropolis chain, which moves one hyperparameter at a time.

        Each hyperparameter has a standard normal prior.
        """
        n_axes = len(self.axes)
        position = self.rng.normal(0, 0.5, 2 * n_axes + 2)
        grams = np.array([self._gram_matrix(j, position) for j in range(n_axes)])
        fit = self._fit(position, grams)
        for iteration in range(N_ITERATIONS):
            for i in range(len(position)):
                moved = position.copy()
                moved_grams = grams
                moved[i] += self.rng.normal(0, _STEP_SIZES[self.rng.integers(len(_STEP_SIZES))])
                if n_axes <= i < 2 * n_axes:
                    moved_grams = grams.copy()
                    moved_grams[i - n_axes] = self._gram_matrix(i - n_axes, moved)
                other = self._fit(moved, moved_grams)
                gain = other.log_likelihood - fit.log_likelihood
                prior_gain = (position[i] ** 2 - moved[i] ** 2) / 2
                if math.log(self.rng.random()) < gain + prior_gain:
                    position = moved
                    grams = moved_grams
                    fit = other
            if iteration >= N_WARM_UP and iteration % THINNING == 0:
                fit.kernels = [
                    1 + relevance * self._kernel(j, position)
                    for j, relevance in enumerate(fit.relevances)
                ]
                yield fit

    def _kernel(self, j: int, position: Array) -> Array:
        """Return setting j's kernel k between its levels."""
        return _centred_kernel(self.axes[j], 0.4 * math.exp(position[len(self.axes) + j]))

    def _gram_matrix(self, j: int, position: Array) -> Array:
        """Return setting j's kernel k between the trials."""
        levels = self.levels[:, j]
        return self._kernel(j, position)[:, levels][levels]

    def _fit(self, position: Array, grams: Array) -> _Fit:
        """Fit the scores. Their own variance has an inverse gamma prior, and is integrated out.

        It runs thousands of times on small matrices, where SciPy's checks would take longest.
        """
        own = position[: len(self.axes)]
        shared = position[-2]
        noisiness = position[-1]
        relevances = np.exp(2.5 * own + 1.5 * shared - 1.5)  # large ones mean interactions
        noise = max(special.expit(3 * noisiness - 1), _LEAST_NOISE)
        signal = (1 - noise) / max((1 + relevances).prod() - 1, 1e-6)
        covariance = np.full(grams.shape[1:], signal)
        for relevance, each in zip(relevances.tolist(), grams, strict=True):
            covariance *= 1 + relevance * each
        covariance += 1
        covariance.flat[:: len(covariance) + 1] += noise
        cholesky, failed = linalg.lapack.dpotrf(covariance, lower=True)
        if failed:
            return _Fit(relevances, signal, noise, cholesky, math.inf, -math.inf)
        whitened = linalg.blas.dtrsv(cholesky, self.scores, lower=True)
        misfit = float(whitened @ whitened)
        size = np.log(cholesky.diagonal()).sum()
        log_likelihood = -size - (2 + len(self.scores) / 2) * math.log1p(misfit / 2)
        return _Fit(relevances, signal, noise, cholesky, misfit, log_likelihood)


@lru_cache(maxsize=256)
def _centred_kernel(axis: Axis, length: float) -> Array:
    """Return a kernel whose curves have mean 0 and, on average, variance 1."""
    kernel = np.eye(axis.n_levels)
    if axis.is_ordered:
        places = np.arange(axis.n_levels) / axis.n_levels
        r = np.sqrt(3) * np.abs(places[:, None] - places) / length
        kernel = (1 + r) * np.exp(-r)
    means = kernel.mean(axis=0)
    kernel = kernel - means - means[:, None] + means.mean()
    return kernel / max(kernel.diagonal().mean(), 1e-12)


def _product(kernels: Sequence[Array], first: Array, second: Array) -> Array:
    product = np.ones((len(first), len(second)))
    for kernel, rows, columns in zip(kernels, first.T, second.T, strict=True):
        product *= kernel[:, columns][rows]
    return product


def _draw_curves(covariance: Array, rng: np.random.Generator) -> Array:
    variances, shapes = np.linalg.eigh(covariance)
    root = shapes * np.sqrt(np.maximum(variances, 0)) @ shapes.T
    return root @ rng.normal(size=(len(covariance), N_PRIOR_TERMS))
