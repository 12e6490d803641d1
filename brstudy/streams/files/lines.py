"""Reads text line by line, so that an endless line cannot fill the memory."""

from collections.abc import Iterator
from typing import IO

from brstudy.errors import UserError

MAX_LINE = 2**24  # characters


def bounded_lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise UserError(f"A line is longer than the limit of {MAX_LINE:,} characters.")
        yield line
