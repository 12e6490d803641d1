"""One-hot encodes categories."""

from collections.abc import Sequence

import numpy as np

from brstudy.schema import GAP_CODE, Array


def with_indicators(
    numbers: Array, codes: Array, sizes: Sequence[int], blank_is_zero: Sequence[bool]
) -> Array:
    """The numbers, then for each column of `codes` its indicators, which are NaN for a gap."""
    if not any(sizes):
        return numbers
    features = np.zeros((len(numbers), numbers.shape[1] + sum(sizes)))
    features[:, : numbers.shape[1]] = numbers
    start = numbers.shape[1]
    for column, size, zero in zip(codes.T, sizes, blank_is_zero, strict=True):
        block = features[:, start : start + size]
        block[:] = column[:, None] == np.arange(1, size + 1)
        if not zero:
            block[column == GAP_CODE] = np.nan
        start += size
    return features
