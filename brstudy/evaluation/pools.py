"""Scores a part of a trace as a whole, and again without each of its stretches.

The scores without a stretch are a jackknife: they show how much the whole owes to the luck of
the recording, for metrics that are no mean over samples too.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from brstudy.evaluation.tally import Tally
from brstudy.evaluation.trace import Trace
from brstudy.kernels.jit import kernel
from brstudy.schema import Array

N_STRETCHES = 20


@dataclass(frozen=True)
class Pool:
    """All that the pooled metrics need of a set of samples."""

    tally: Tally
    roc_auc: float
    average_precision: float


@dataclass(frozen=True)
class Scoring:
    """What is the same for every learner on one stream."""

    n_classes: int
    positive_class: int  # counts only with two classes
    no_change_hits: Array  # per sample

    def pools(self, trace: Trace, samples: range, by_stretch: bool) -> list[Pool]:
        """The whole, then the whole without each stretch."""
        n_stretches = min(N_STRETCHES, len(samples)) if by_stretch else 1
        edges = np.linspace(samples.start, samples.stop, n_stretches + 1).astype(int).tolist()
        stretches = [
            Tally.of(trace, range(start, stop), self.n_classes, self.no_change_hits)
            for start, stop in pairwise(edges)
        ]
        tallies = [sum(stretches[1:], stretches[0])]
        if n_stretches > 1:
            tallies += [tallies[0] - stretch for stretch in stretches]
        areas = self._areas(trace, edges, len(tallies))
        return [Pool(tally, *own) for tally, own in zip(tallies, areas.T.tolist(), strict=True)]

    def _areas(self, trace: Trace, edges: list[int], n_pools: int) -> Array:
        """Under the ROC and the precision curve: means over the classes, each against the rest."""
        sums, counts = np.zeros((2, 2, n_pools))
        if trace.probabilities is None:
            return sums * math.nan
        samples = slice(edges[0], edges[-1])
        labels = trace.labels[samples]
        pools = np.repeat(np.arange(1, len(edges), dtype=np.uint8) << 1, np.diff(edges))
        for c in [self.positive_class] if self.n_classes == 2 else np.unique(labels):
            # Sorting one whole number per sample is several times faster than an argsort.
            keys = np.abs(trace.probabilities[c, samples]).view(np.uint32).astype(np.int64)
            keys <<= 8
            keys |= pools | (labels == c)
            keys.sort()
            _sweep(keys, *(room := np.zeros((6, n_pools))))
            areas = room[:2]
            sums, counts = sums + np.nan_to_num(areas), counts + ~np.isnan(areas)
        return np.divide(sums, counts, out=sums * math.nan, where=counts > 0)


@kernel
def _sweep(
    keys: Array,
    roc: Array,
    precision: Array,
    true: Array,
    false: Array,
    new_true: Array,
    new_false: Array,
) -> None:
    """Lowers the threshold step by step. A key's last byte names the pool that lacks it."""
    for i in range(len(keys) - 1, -1, -1):
        lacking, new = (keys[i] & 255) >> 1, new_true if keys[i] & 1 else new_false
        for pool in range(len(roc)):
            new[pool] += pool != lacking
        if i > 0 and keys[i - 1] >> 8 == keys[i] >> 8:
            continue  # a tie
        for pool in range(len(roc)):
            roc[pool] += new_false[pool] * (true[pool] + new_true[pool] / 2)
            true[pool] += new_true[pool]
            false[pool] += new_false[pool]
            precision[pool] += new_true[pool] * true[pool] / max(true[pool] + false[pool], 1)
            new_true[pool] = new_false[pool] = 0
    for pool in range(len(roc)):
        roc[pool] /= true[pool] * false[pool]
        precision[pool] /= true[pool]
