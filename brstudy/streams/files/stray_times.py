"""Notices the few rows that a mistyped date would sort far behind all others."""

import numpy as np

from brstudy.errors import UserError
from brstudy.streams.files.clocks import FileClock
from brstudy.tabular.raw import RawTable

_MOST_STRAYS = 0.01  # of the rows
_FURTHER = 10.0  # the gap before them is so many times as long as any between the other rows


def refuse_stray_times(clock: FileClock, table: RawTable) -> None:
    """Refuse rows that lie long after all others, but stand among them in the file.

    Sorted to the end, their labels would be the latest that a saved model knows.
    """
    times = np.sort(clock.times[~np.isnan(clock.times)])
    n_usual = len(times) - max(int(_MOST_STRAYS * len(times)), 1)
    gaps = np.diff(times)
    longest_usual = gaps[: n_usual - 1].max(initial=0)
    far = np.flatnonzero(gaps > _FURTHER * longest_usual)
    if longest_usual == 0 or len(far) == 0:
        return
    is_stray = clock.times > times[far[0]]
    usual = np.flatnonzero(~is_stray)
    strays = np.flatnonzero(is_stray)
    strays = strays[(usual[0] < strays) & (strays < usual[-1])]
    if len(strays):
        raise UserError(
            f"The {clock.title} in {table.place(int(strays[0]))} lies long after that of nearly "
            f"all other rows, as a mistyped year would. Rows like it: {len(strays):,}. Correct or "
            "remove them. If their times are right, set dataset.order=time."
        )
