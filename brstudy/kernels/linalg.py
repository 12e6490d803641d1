"""Products on padded, row-major arrays.

Every sum runs over its terms in order, so a row's result is the same to the last bit whether
it is computed alone, in a block, or with its zero terms skipped.
"""

import math

import numpy as np

from brstudy.kernels.jit import helper
from brstudy.kernels.simd import fma, lanes, load, load_strip, store, strip_lanes, total, zero
from brstudy.schema import Array


@helper
def dot(a: Array, b: Array) -> float:
    sums = zero(a)
    for j in range(0, len(a), lanes(a)):
        sums = fma(load(a, j), load(b, j), sums)
    return total(sums)


@helper
def add_scaled(out: Array, factor: float, row: Array) -> None:
    for j in range(0, len(out), lanes(out)):
        store(out, j, fma(factor, load(row, j), load(out, j)))


@helper
def add_rows(out: Array, width: int, B: Array, rows: Array, factors: Array, n: int) -> None:
    """Add `factors[:n] @ B[rows[:n]]` to `out[:width]`."""
    step = strip_lanes(out)
    j = 0
    while j + 3 * step < width:
        s0, s1 = load_strip(out, j), load_strip(out, j + step)
        s2, s3 = load_strip(out, j + 2 * step), load_strip(out, j + 3 * step)
        for k in range(n):
            factor, row = factors[k], rows[k]
            s0 = fma(factor, load_strip(B, (row, j)), s0)
            s1 = fma(factor, load_strip(B, (row, j + step)), s1)
            s2 = fma(factor, load_strip(B, (row, j + 2 * step)), s2)
            s3 = fma(factor, load_strip(B, (row, j + 3 * step)), s3)
        store(out, j, s0)
        store(out, j + step, s1)
        store(out, j + 2 * step, s2)
        store(out, j + 3 * step, s3)
        j += 4 * step
    while j < width:
        s0 = load_strip(out, j)
        for k in range(n):
            s0 = fma(factors[k], load_strip(B, (rows[k], j)), s0)
        store(out, j, s0)
        j += step


@helper
def add_product(out: Array, width: int, A: Array, B: Array) -> None:
    """Add `A @ B` to `out[:, :width]`, four rows at a time. `A` may be transposed, or too wide."""
    in_fours = len(out) // 4 * 4
    for j in range(0, width, strip_lanes(out)):
        for i in range(0, in_fours, 4):
            s0, s1 = load_strip(out, (i, j)), load_strip(out, (i + 1, j))
            s2, s3 = load_strip(out, (i + 2, j)), load_strip(out, (i + 3, j))
            for k in range(len(B)):
                b = load_strip(B, (k, j))
                s0 = fma(A[i, k], b, s0)
                s1 = fma(A[i + 1, k], b, s1)
                s2 = fma(A[i + 2, k], b, s2)
                s3 = fma(A[i + 3, k], b, s3)
            store(out, (i, j), s0)
            store(out, (i + 1, j), s1)
            store(out, (i + 2, j), s2)
            store(out, (i + 3, j), s3)
        for i in range(in_fours, len(out)):
            s0 = load_strip(out, (i, j))
            for k in range(len(B)):
                s0 = fma(A[i, k], load_strip(B, (k, j)), s0)
            store(out, (i, j), s0)


@helper
def list_nonzero(values: Array, n: int, positions: Array, listed: Array) -> int:
    """List the non-zero entries of `values[:n]` and their positions, and return their number."""
    count = np.uint64(0)
    for j in range(n):  # no branch: which units are active cannot be predicted
        positions[count] = j
        listed[count] = values[j]
        is_nonzero = values[j] != 0
        count += np.uint64(is_nonzero)
    return int(count)


@helper
def copy(out: Array, values: Array, n: int) -> None:
    for j in range(n):
        out[j] = values[j]


@helper
def fill(out: Array, value: float) -> None:
    for j in range(len(out)):
        out[j] = value


@helper
def any_of(values: Array) -> bool:
    """Tell whether any entry is not zero."""
    n_set = 0
    for value in values:
        n_set += value != 0
    return n_set > 0


@helper
def argmax(scores: Array) -> int:
    """Return the position of the first largest entry, or -1 if any entry is not finite."""
    best = 0
    for c in range(len(scores)):
        if not math.isfinite(scores[c]):
            return -1
        if scores[c] > scores[best]:
            best = c
    return best


@helper
def softmax(scores: Array) -> None:
    """Replace `scores` by their softmax, in place."""
    top = scores[argmax(scores)]
    mass = 0.0
    for c in range(len(scores)):
        scores[c] = math.exp(scores[c] - top)
        mass += scores[c]
    for c in range(len(scores)):
        scores[c] /= mass


@helper
def fade_and_count(counts: Array, label: int, memory: float) -> None:
    """Fade the older counts and count `label`, so that all add up to `memory` at most."""
    for c in range(len(counts)):
        counts[c] = faded(counts[c], memory) + (c == label)


@helper
def faded(total: float, memory: float) -> float:
    """Return what is left of a running sum, whose weights add up to `memory`, after one step."""
    left = total * (1 - 1 / memory)
    return 0.0 if abs(left) <= 1e-20 else left  # subnormal numbers are slow
