"""Which rows wait for their labels, by the caller's ids."""

from collections import Counter, OrderedDict
from typing import Any

import numpy as np

from brstudy.errors import UserError
from brstudy.features.waiting import Slots
from brstudy.schema import Array
from brstudy.support.words import some
from brstudy.tabular.encoder import as_list

Id = str | int
MAX_WAITING = 100_000  # by default
MAX_ID_LENGTH = 200
NO_SLOT = -1  # of a row whose label is awaited, but will not be learnt
_INTEGER_TYPES = (int, np.integer)
_LARGEST_ID = 2**128


class WaitingList:
    """The slot of each waiting row, by its id. Past the limit, the oldest rows expire."""

    def __init__(self) -> None:
        self.limit = MAX_WAITING
        self.n_asked = self.n_told = self.n_expired = 0
        self.slot_of: OrderedDict[Id, int] = OrderedDict()  # oldest first
        self.slots = Slots()

    def require_new(self, ids: list[Id]) -> None:
        if len(ids) > self.limit:
            raise UserError(f"{len(ids):,} rows are more than may wait: {self.limit:,}.")
        if waiting := [each for each in ids if each in self.slot_of]:
            raise UserError(f"These ids are already waiting for a label: {named(waiting)}.")

    def add(self, ids: list[Id], slots: Array) -> None:
        self.slot_of.update(zip(ids, slots.tolist(), strict=True))
        self.n_asked += len(ids)
        while len(self.slot_of) > self.limit:
            _, oldest_slot = self.slot_of.popitem(last=False)
            self._free([oldest_slot])
            self.n_expired += 1

    def find(self, ids: list[Id]) -> Array:
        """Return the slots of these ids, and refuse any that is not waiting."""
        if unknown := [each for each in ids if each not in self.slot_of]:
            raise UserError(
                f"No row is waiting under these ids: {named(unknown)}. They were never asked, "
                "have been told, or have expired."
            )
        return np.array([self.slot_of[each] for each in ids], np.int64)

    def remove(self, ids: list[Id]) -> None:
        self._free([self.slot_of.pop(each) for each in ids])
        self.n_told += len(ids)

    def pass_over(self, ids: list[Id]) -> None:
        """Let go of these waiting rows, but still await their labels."""
        self._free([self.slot_of[each] for each in ids])
        self.slot_of.update(dict.fromkeys(ids, NO_SLOT))

    def clear(self) -> None:
        """Forget the rows that wait, and those that have expired."""
        self._free(list(self.slot_of.values()))
        self.slot_of.clear()
        self.n_expired = 0

    def _free(self, slots: list[int]) -> None:
        self.slots.free([slot for slot in slots if slot != NO_SLOT])


def checked_ids(given: Any, n_wanted: int, what: str) -> list[Id]:
    """Return the ids, if there is a distinct one for each of `n_wanted` things called `what`."""
    if n_wanted == 1 and type(given) in (int, str):  # the usual call in service
        return [_plain(given)]
    ids = [*map(_plain, as_list(given))]
    if len(ids) != n_wanted:
        raise UserError(f"{n_wanted:,} {what} came with {len(ids):,} ids.")
    if len(set(ids)) < len(ids):
        repeated = [each for each, count in Counter(ids).items() if count > 1]
        raise UserError(f"These ids are repeated: {named(repeated)}.")
    return ids


def named(ids: list[Id]) -> str:
    return some(map(repr, ids))


def _plain(value: Any) -> Id:
    """Return an id as Python's own number or string, so that it can be saved."""
    if isinstance(value, str) and len(value) <= MAX_ID_LENGTH:
        return str(value)
    if (
        isinstance(value, _INTEGER_TYPES)
        and not isinstance(value, bool)
        and abs(int(value)) < _LARGEST_ID
    ):
        return int(value)
    raise UserError(
        f"The id {str(value)[:60]} is neither a whole number nor a text of up to "
        f"{MAX_ID_LENGTH} characters."
    )
