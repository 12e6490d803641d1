"""A line of progress."""

import sys

from tqdm import tqdm


def progress_line(layout: str, total: int | None = None) -> "tqdm[None]":
    """`update(0)` redraws it if that is due. A log gets it less often than a terminal."""
    interval = 0.2 if sys.stderr.isatty() else 5
    return tqdm(total=total, bar_format=layout, mininterval=interval, miniters=0, delay=1)
