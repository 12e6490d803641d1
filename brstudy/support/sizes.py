"""Measures the size of an object."""

import pickle
from typing import Any


class _Counter:
    """A file that keeps only its length."""

    n_bytes = 0

    def write(self, content: bytes | pickle.PickleBuffer) -> None:
        self.n_bytes += memoryview(content).nbytes


def pickled_size(value: Any) -> int | None:
    """Return the number of bytes in a value's pickle, or None if it cannot be pickled.

    Unlike a walk over its attributes, this sees the memory of torch and LightGBM too.
    """
    import cloudpickle

    counter = _Counter()
    try:
        cloudpickle.dump(value, counter, buffer_callback=counter.write)
    except Exception:  # it can hold anything, such as an open file
        return None
    return counter.n_bytes
