"""What a service's journal holds."""

import json
from enum import StrEnum
from typing import Any, NamedTuple

from brstudy.saved_models.waiting_list import Id
from brstudy.tabular.columns import Label

RawRow = dict[str, Any]
FIRST_MODEL = 1  # the number of the model with which a service began


class Ask(NamedTuple):
    number: int
    request: int  # it orders the asks and the tells among each other
    time: int  # microseconds since 1970, as the system's clock had it
    id: str  # JSON, like the row
    row: str
    prediction: float  # as the `Codebook` stores it, and so are the outputs
    outputs: bytes


class Tell(NamedTuple):
    number: int
    request: int
    time: int
    id: str
    label: str  # JSON
    code: float  # in the `Codebook`


class Correction(NamedTuple):
    time: int
    id: str
    label: str
    code: float


class ShadowAnswer(NamedTuple):
    """One model's answer to a row that several have answered. Only the champion's was sent."""

    model: int
    number: int  # of the row
    prediction: float
    outputs: bytes


class Cursor(NamedTuple):
    """A place in the journal: the numbers of the last row and the last label before it."""

    n_asks: int
    n_tells: int

    def is_past(self, other: "Cursor") -> bool:
        return self.n_asks > other.n_asks or self.n_tells > other.n_tells


class Asked(NamedTuple):
    """A request's new rows, as a model takes them."""

    first: int  # the number of the first
    ids: list[Id]
    rows: list[RawRow]
    times: list[int]

    def part(self, start: int, stop: int) -> "Asked":
        own = slice(start, stop)
        return Asked(self.first + start, self.ids[own], self.rows[own], self.times[own])

    def halves(self) -> tuple["Asked", "Asked"]:
        middle = len(self.ids) // 2
        return self.part(0, middle), self.part(middle, len(self.ids))


class Told(NamedTuple):
    first: int
    ids: list[Id]
    labels: list[Label]


class Entrant(NamedTuple):
    """A model that was entered into the service, and the journal's place at that time."""

    number: int
    source: str  # its folder
    digest: str  # of its file
    learner: str
    study: str | None
    time: int
    n_asks: int
    n_tells: int


class Role(StrEnum):
    CHAMPION = "champion"
    CHALLENGER = "challenger"
    PREDECESSOR = "predecessor"


class Lineup(NamedTuple):
    """The number of the model in each role. The champion answers, and the others follow."""

    champion: int = FIRST_MODEL
    challenger: int | None = None
    predecessor: int | None = None

    @property
    def roles(self) -> dict[Role, int]:
        """The roles that are taken."""
        return {role: number for role, number in zip(Role, self, strict=True) if number}

    @property
    def followers(self) -> dict[Role, int]:
        return {role: number for role, number in self.roles.items() if role != Role.CHAMPION}


def as_text(value: object) -> str:
    """Return the value as JSON, such that equal values give equal text."""
    return _ENCODER.encode(value)


_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
