"""A service's log, which goes to the standard error. It never holds the content of a request."""

import sys
from contextlib import suppress
from datetime import UTC, datetime


def log(line: str) -> None:
    with suppress(OSError):  # serving goes on when the log's disk is full
        print(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {line}", file=sys.stderr, flush=True)
