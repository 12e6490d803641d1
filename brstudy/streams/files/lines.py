"""Reads text line by line, so that an endless line cannot fill the memory."""

from collections.abc import Iterator
from typing import IO

from brstudy.errors import UserError

# In characters:
MAX_LINE = 2**24
MAX_DELIMITED_LINE = 2**20  # lower, since many such lines are held at once to find the layout


def bounded_lines(text: IO[str], is_delimited: bool = False) -> Iterator[str]:
    limit = MAX_DELIMITED_LINE if is_delimited else MAX_LINE
    while line := text.readline(limit + 1):
        if len(line) > limit:
            raise UserError(f"A line is longer than the limit of {limit:,} characters.")
        yield line
