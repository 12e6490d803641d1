"""A line of progress."""

import sys

from tqdm import tqdm


def progress_line(layout: str, total: int | None = None) -> "tqdm[None]":
    """Return a progress line, which is redrawn less often in a log than on a terminal.

    Its `update(0)` redraws it if that is due.
    """
    interval = 0.2 if sys.stderr.isatty() else 5
    return tqdm(total=total, bar_format=layout, mininterval=interval, miniters=0, delay=1)
