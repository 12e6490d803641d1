"""What ABR's settings mean to its experts, whatever the target."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array


class Tuning(NamedTuple):
    lr: float  # of the network, as are the next two
    depth: int
    width: int
    noise_factor: float  # on the process noises of the stack
    history: bool


def enabled_votes(
    experts: Sequence[str], n_votes: Mapping[str, int], silent: Collection[str]
) -> Array:
    """Tell for each vote whether it is heard. An expert has one, unless `n_votes` lists it."""
    is_heard = [name not in silent for name in experts]
    if not any(is_heard):
        raise UserError("model.without leaves no expert.")
    return np.repeat(is_heard, [n_votes.get(name, 1) for name in experts])
