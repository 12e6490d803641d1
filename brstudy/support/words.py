"""Writes lists and counts for use in a sentence."""

from collections.abc import Iterable
from typing import Any

FORMULA_STARTS = tuple("=+-@\t\r")


def listed(names: Iterable[Any]) -> str:
    """Join names as in "a, b and c"."""
    words = [str(name) for name in names]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def some(names: Iterable[Any], most: int = 12) -> str:
    """Join the first few names, as in "a, b, c and 9 more"."""
    words = [str(name) for name in names]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most:,} more"
    return ", ".join(words) or "none"


def counted(n: int, noun: str) -> str:
    """Write a count with its noun, as in "1 run" or "2 runs"."""
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"


def capital(text: str) -> str:
    """Start with a capital, and leave the other letters as they are."""
    return text[:1].upper() + text[1:]


def is_formula(cell: str) -> bool:
    """Tell whether a spreadsheet would run a cell as a formula."""
    return cell.startswith(FORMULA_STARTS)


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
