"""The times at which a service's rows and labels came, without the jumps of the system's clock."""

import numpy as np

from brstudy.schema import Array
from brstudy.server.journal import Journal


def asked_and_told_at(journal: Journal) -> tuple[Array, Array]:
    """Return the microseconds of all asks and all tells, each in the order of their numbers."""
    asks, tells = (
        np.fromiter(
            journal.db.execute(f"SELECT request, time FROM {table} ORDER BY number"), "i8,i8"
        )
        for table in ("asks", "tells")
    )
    both = np.concatenate([asks, tells])
    order = np.argsort(both["f0"], kind="stable")
    times = np.empty(len(both), np.int64)
    times[order] = rising(both["f1"][order])
    return times[: len(asks)], times[len(asks) :]


def rising(times: Array) -> Array:
    """Return times that rise throughout, and that stay as they are where the clock was right.

    A step back undoes an earlier jump ahead, or a later jump ahead undoes it. The times between
    the two are moved. Without such a jump, the clock was set right, and all before it are moved.
    """
    times = times.copy()
    for back in np.flatnonzero(np.diff(times) <= 0).tolist():
        steps = np.diff(times)
        fall = 1 - steps[back]
        if fall <= 0:
            continue
        jumps = np.flatnonzero(steps > fall)
        if len(jumps) == 0:
            times[: back + 1] -= fall
            continue
        nearest = jumps[np.abs(jumps - back).argmin()]
        if nearest < back:
            times[nearest + 1 : back + 1] -= fall
        else:
            times[back + 1 : nearest + 1] += fall
    return times
