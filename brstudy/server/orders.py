"""How a command has a service change its models.

An order is a file in the state's folder, so only someone who may write there can give one, and no
request can. The running server carries it out, or else the command itself.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path

from filelock import Timeout
from pydantic import BaseModel, Field

from brstudy.errors import UserError
from brstudy.server.entries import Entrant, Lineup, Role
from brstudy.server.first_start import opened_journal
from brstudy.server.journal import JOURNAL_FORMAT, Journal
from brstudy.server.member import Member
from brstudy.server.roster import Roster
from brstudy.server.service import Service
from brstudy.server.state_folder import StateFolder
from brstudy.server.suitability import require_readable_traffic, require_same_target
from brstudy.support.files import write_whole
from brstudy.support.words import listed

_PAUSE = 0.05  # seconds between two looks at what has become of an order


class Action(StrEnum):
    CHALLENGE = "challenge"
    PROMOTE = "promote"
    ROLLBACK = "rollback"
    RETIRE = "retire"


class Order(BaseModel):
    action: Action
    entrant: Entrant | None = None  # of a challenge
    role: Role | None = None  # that is to retire
    token: str = Field(default_factory=lambda: secrets.token_hex(8))
    refusal: str | None = None  # the server's reply


@contextmanager
def commanding(folder: StateFolder) -> Iterator[Journal]:
    """Be the only command on a service, and give its journal to read."""
    folder.require_service()
    with folder.command_lock:
        with closing(Journal(folder.journal)) as journal:
            is_current = journal.format == JOURNAL_FORMAT
        if not is_current:
            try:
                with folder.lock.acquire(blocking=False):
                    opened_journal(folder).close()
            except Timeout:
                raise UserError(
                    "The server is starting, or is of an earlier release. Start it with this one, "
                    "and try again."
                ) from None
        with closing(Journal(folder.journal)) as journal:
            yield journal


def give(order: Order, folder: StateFolder, journal: Journal) -> None:
    """Return once the order has taken effect. Call it while `commanding`."""
    file = _file(folder)
    write_whole(file, order.model_dump_json().encode())
    try:
        while not journal.has_change(order.token):
            if refusal := Order.model_validate_json(file.read_bytes()).refusal:
                raise UserError(refusal)
            try:
                with folder.lock.acquire(blocking=False), closing(Service(folder)) as service:
                    if not journal.has_change(order.token):  # the server may have died just after
                        carry_out(order, service.roster, entering_member(order, service.roster))
            except Timeout:
                time.sleep(_PAUSE)
    finally:
        file.unlink()


def open_order(folder: StateFolder, journal: Journal) -> Order | None:
    """Return an order that waits for the server. One whose command has gone no longer counts."""
    try:
        order = Order.model_validate_json(_file(folder).read_bytes())
    except (OSError, ValueError):
        return None
    is_open = not (order.refusal or journal.has_change(order.token)) and folder.has_command()
    return order if is_open else None


def refuse(order: Order, folder: StateFolder, reason: str) -> None:
    if Order.model_validate_json(_file(folder).read_bytes()) == order:  # and not a later one
        reply = order.model_copy(update={"refusal": reason})
        write_whole(_file(folder), reply.model_dump_json().encode())


def entering_member(order: Order, roster: Roster) -> Member | None:
    """Do an order's slow part, for which the service need not stop."""
    return order.entrant and roster.load_entrant(order.entrant.number)


def carry_out(order: Order, roster: Roster, entering: Member | None) -> None:
    roster.settle()
    lineup = _next_lineup(order, roster.lineup)
    if lineup.champion != roster.lineup.champion:
        _require_fit_to_serve(lineup.champion, roster)
    new = (order.entrant, entering) if order.entrant and entering else None
    roster.change(lineup, order.token, new)


def described(lineup: Lineup) -> str:
    return listed(f"model {number} is the {role}" for role, number in lineup.roles.items())


def _next_lineup(order: Order, lineup: Lineup) -> Lineup:
    champion, challenger, predecessor = lineup
    match order.action:
        case Action.CHALLENGE if order.entrant:
            return Lineup(champion, order.entrant.number, predecessor)
        case Action.PROMOTE if challenger:
            return Lineup(challenger, None, champion)
        case Action.ROLLBACK if predecessor:
            return Lineup(predecessor, challenger or champion, None)
        case Action.RETIRE if challenger and order.role == Role.CHALLENGER:
            return Lineup(champion, None, predecessor)
        case Action.RETIRE if predecessor and order.role == Role.PREDECESSOR:
            return Lineup(champion, challenger, None)
    lacking = order.role or (
        Role.CHALLENGER if order.action == Action.PROMOTE else Role.PREDECESSOR
    )
    raise UserError(f"The service has no {lacking}: {described(lineup)}.")


def _require_fit_to_serve(number: int, roster: Roster) -> None:
    member = roster.member(number)
    champion = roster.champion.model
    try:
        if member is None:
            raise UserError(f"it has failed: {roster.failures[number]}")
        require_same_target(member.model, champion)
        require_readable_traffic(member.model, champion, roster.journal)
    except UserError as error:
        raise UserError(f"Model {number} cannot take over, since {error}.") from None


def _file(folder: StateFolder) -> Path:
    return folder.root / "order.json"
