"""Errors that are explained to the user in one message."""

import difflib
import re
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class UserError(ValueError):
    """A mistake that the user can put right. The message names the cause."""


class DataUnavailable(UserError):
    """A public dataset is neither on disk nor downloadable."""


class LibraryUnavailable(UserError):
    """A library that a learner needs is absent, or cannot load."""


class FailureKind(StrEnum):
    DIVERGED = "diverged"  # the same run would diverge again
    ERROR = "error"  # the learner or the stream raised an exception
    LOST = "lost"  # its worker died


class Failure(NamedTuple):
    """The reason why a run has no result."""

    kind: FailureKind
    reason: str


class Diverged(ArithmeticError):
    """A learner's outputs stopped being finite."""

    def __init__(self, sample: int) -> None:
        super().__init__(sample)
        self.sample = sample

    def __str__(self) -> str:
        return f"diverged: the outputs are not finite at sample {self.sample}"


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """Return the error for a misspelt name, which suggests the nearest known one."""
    names = sorted(known)
    leaves = {known_name.rpartition(".")[2]: known_name for known_name in names}
    nearest = difflib.get_close_matches(name.rpartition(".")[2], leaves, n=1)
    hint = f" Did you mean '{leaves[nearest[0]]}'?" if nearest else ""
    return UserError(f"Unknown {kind} '{name}'.{hint} Known: {', '.join(names) or 'none'}.")


def without_passwords(text: str) -> str:
    text = re.sub(r"(://[^/\s:@]*):\S*@", r"\1:***@", text)
    return re.sub(r"(?i)(password=)[^&\s'\"]+", r"\1***", text)
