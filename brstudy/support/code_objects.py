"""Looks into a function's compiled code."""

from collections.abc import Iterator
from types import CodeType


def with_inner_codes(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of every function, lambda and comprehension within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner_codes(constant)
