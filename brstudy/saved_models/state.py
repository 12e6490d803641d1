"""Copies a named state to and from a flat set of arrays.

Restoring fills a freshly built object, so a file never says which objects to create.
"""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from brstudy.schema import Array, State
from brstudy.support.dotted import dotted, nested


class Stateful(Protocol):
    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


def arrays_of(owner: Stateful) -> dict[str, Array]:
    """Return the state's arrays by dotted name. A part that is None or empty has no entry."""
    arrays = {}
    for name, value in dotted(owner.state()).items():
        if isinstance(value, np.ndarray | np.generic | int | float):
            arrays[name] = np.asarray(value)
        elif value is not None and value != {}:
            raise TypeError(f"the state's {name} is a {type(value).__name__}, not numbers")
    return arrays


def restore(owner: Stateful, stored: Mapping[str, Array]) -> None:
    """Give `owner` exactly the stored state, or raise a `ValueError`."""
    try:
        owner.restore(nested(stored))
    except KeyError as error:
        raise ValueError(f"it lacks {error}") from None

    own = arrays_of(owner)
    if absent := own.keys() - stored.keys():
        raise ValueError(f"it lacks '{min(absent)}'")
    if unused := stored.keys() - own.keys():
        raise ValueError(f"its '{min(unused)}' has no place in the learner")
    for name, array in own.items():
        if (array.shape, array.dtype) != (stored[name].shape, stored[name].dtype):
            raise ValueError(f"its '{name}' has the wrong shape or type")
        array[...] = stored[name]  # in place, to keep the alignment

    # A number, or a copy of an array, would not have taken the value.
    for name, array in arrays_of(owner).items():
        if not np.array_equal(array, stored[name], equal_nan=True):
            raise ValueError(f"its '{name}' was not restored")
