"""Matrix products for learners written in NumPy.

BLAS rounds a row differently alone and in a block, so a model in service would differ from its
study. The products here always sum their terms in order.
"""

import numpy as np

from brstudy.kernels.jit import kernel
from brstudy.schema import Array


def product(A: Array, B: Array) -> Array:
    """Return `A @ B`, in float64."""
    A, B = (np.require(each, np.float64, ["C", "W"]) for each in (A, B))
    out = np.zeros((len(A), B.shape[1]))
    _accumulate(out, A, B)
    return out


@kernel
def _accumulate(out: Array, A: Array, B: Array) -> None:
    for i in range(len(A)):
        sums = out[i]
        for k in range(len(B)):
            factor, row = A[i, k], B[k]
            for j in range(len(sums)):
                sums[j] += factor * row[j]
