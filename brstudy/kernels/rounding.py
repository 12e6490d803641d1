"""Rounds what a row keeps until its label comes, where many classes would make that large.

The values are rounded as they are made. So a learner gets the same ones whether a label comes at
once or waits in 16 bits.
"""

import numpy as np

from brstudy.kernels.jit import helper
from brstudy.schema import Array

MOST_EXACT_CLASSES = 50


@helper
def round_votes(votes: Array) -> None:
    """Keep only the upper 16 bits of each vote in a memo's rows, if there are many classes."""
    if votes.shape[1] <= MOST_EXACT_CLASSES:
        return
    for row in range(len(votes)):
        for c in range(votes.shape[1]):
            bits = np.float32(votes[row, c]).view(np.uint32)
            votes[row, c] = np.uint32((bits + 0x8000) & 0xFFFF0000).view(np.float32)
