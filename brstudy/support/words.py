"""Lists and counts in a sentence."""

from collections.abc import Iterable
from typing import Any


def listed(names: Iterable[Any]) -> str:
    """a, b and c"""
    words = [str(name) for name in names]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def some(names: Iterable[Any], most: int = 12) -> str:
    """a, b, c and 9 more"""
    words = [str(name) for name in names]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return ", ".join(words) or "none"


def counted(n: int, noun: str) -> str:
    """1 run, 2 runs"""
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"


def is_formula(cell: str) -> bool:
    """Whether a spreadsheet would run it."""
    return cell.startswith(tuple("=+-@\t\r"))


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
