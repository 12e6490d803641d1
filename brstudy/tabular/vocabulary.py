"""The categories or classes that a file showed, and how a value is matched with one of them."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from brstudy.support.words import listed
from brstudy.tabular.values import BadCell, Decimal, number_key, spelling_key, text_of


@dataclass(frozen=True)
class Vocabulary:
    """A column's names. A value is sought as written, then as a number, then by its spelling."""

    names: list[str]
    aliases: dict[str, str] = field(default_factory=dict)  # the file's other spellings of a name
    decimal: Decimal = "."
    loose: bool = True  # whether a spelling that the file did not show may match
    nan_name: str | None = None  # a name, such as "None", that pandas reads as NaN

    def find(self, value: Any) -> int | None:
        """Return the value's position in `names`, or None if it matches none."""
        if not self.names:
            return None
        if self.nan_name and isinstance(value, float) and math.isnan(value):
            return self._as_written[self.nan_name]
        text = text_of(value)
        if isinstance(value, str) and text in self._as_written:
            return self._as_written[text]
        found = self._by_number.get(number_key(value, self.decimal), [])
        if len(found) > 1:
            names = listed(f"'{self.names[position]}'" for position in found)
            raise BadCell(value, f"could be any of {names}", "Give it as text, as the file does.")
        if found:
            return found[0]
        if text in self._as_written or not self.loose:
            return self._as_written.get(text)
        return self._by_spelling.get(spelling_key(text))

    @property
    def needs_text(self) -> bool:
        """Whether two names, such as 01 and 1, are the same number, so values must come as text."""
        return any(len(positions) > 1 for positions in self._by_number.values())

    def only(self, positions: list[int]) -> "Vocabulary":
        names = [self.names[position] for position in positions]
        aliases = {alias: name for alias, name in self.aliases.items() if name in names}
        nan_name = self.nan_name if self.nan_name in names else None
        return replace(self, names=names, aliases=aliases, nan_name=nan_name)

    @cached_property
    def _as_written(self) -> dict[str, int]:
        positions = {name: position for position, name in enumerate(self.names)}
        return positions | {alias: positions[name] for alias, name in self.aliases.items()}

    @cached_property
    def _by_number(self) -> dict[str | None, list[int]]:
        found: dict[str | None, list[int]] = {}
        for position, name in enumerate(self.names):
            found.setdefault(number_key(name, self.decimal), []).append(position)
        found.pop(None, None)
        return found

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        return {spelling_key(name): position for position, name in enumerate(self.names)}
