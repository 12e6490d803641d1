"""The command `brstudy serve`."""

import asyncio
import gc
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import uvicorn

from brstudy.errors import UserError
from brstudy.saved_models.model_file import read_model
from brstudy.saved_models.waiting_list import MAX_WAITING
from brstudy.server import orders
from brstudy.server.app import new_app
from brstudy.server.guard import TOKEN, is_loopback
from brstudy.server.journal import STORAGE_ERRORS
from brstudy.server.live_run import LiveRun
from brstudy.server.log import log
from brstudy.server.roster import Roster
from brstudy.server.scoreboard import Scoreboard
from brstudy.server.service import Service
from brstudy.server.state_folder import StateFolder, digest_of
from brstudy.support.command_line import shell_command
from brstudy.support.words import capital

TICK = 0.1  # seconds between two looks for an order
PATIENCE = 3  # seconds that a stop waits for clients to finish their requests


def serve(folder: StateFolder, host: str, port: int, directory: Path) -> None:
    token = os.environ.get(TOKEN, "").strip() or None
    if token is None and not is_loopback(host):
        raise UserError(f"Serving on {host} needs a secret in the environment variable {TOKEN}.")
    if not folder.root.exists():
        read_model(folder.source)  # so that a mistyped folder leaves no state behind
    with folder.held(), _bound(host, port) as listener:
        service = Service(folder)
        scoreboard = Scoreboard(folder, service.model.pipeline.schema.target)
        live_run = LiveRun(scoreboard, service.roster, folder.project or directory)

        @asynccontextmanager
        async def lifespan(_: object) -> AsyncIterator[None]:
            live_run.start()
            _greet(service, listener)
            chores = asyncio.create_task(_keep_up(service.roster))
            yield
            chores.cancel()
            service.close()
            live_run.stop()
            scoreboard.close()

        app = new_app(service, scoreboard, token, lifespan)
        # No access log: a careless client may put the token into an address.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            ws="none",
            timeout_graceful_shutdown=PATIENCE,
        )
        gc.freeze()  # a full collection of the libraries' objects would stall requests
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


async def _keep_up(roster: Roster) -> None:
    """Store the followers' answers, and carry out orders. Like a request, it runs on the loop."""
    while True:
        await asyncio.sleep(TICK)
        with suppress(UserError, *STORAGE_ERRORS):  # the answers to requests report these
            if order := orders.open_order(roster.folder, roster.journal):
                await _carry_out(order, roster)
            roster.settle()


async def _carry_out(order: orders.Order, roster: Roster) -> None:
    try:
        entering = await asyncio.to_thread(orders.entering_member, order, roster)
        if orders.open_order(roster.folder, roster.journal) == order:  # its command still waits
            orders.carry_out(order, roster, entering)
            place = f"After `{order.action}` at row {roster.champion.cursor.n_asks:,}"
            log(f"{place}, {orders.described(roster.lineup)}.")
            if order.action in (orders.Action.PROMOTE, orders.Action.ROLLBACK):
                roster.log_alarms()
    except Exception as error:  # whatever is wrong with the order, serving goes on
        reason = str(error) if isinstance(error, UserError) else f"The server failed: {error!r}"
        orders.refuse(order, roster.folder, reason)


def _bound(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or each answer waits 40 ms
    return listener


def _greet(service: Service, listener: socket.socket) -> None:
    folder, roster = service.folder, service.roster
    waiting = service.model.waiting
    host, port = listener.getsockname()[:2]
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    print(f"State: {folder.root}, with {waiting.n_asked:,} asked and {waiting.n_told:,} learnt.")
    if len(roster.entrants) > 1:
        print(f"{capital(orders.described(roster.lineup))}.")
    if waiting.limit == service.model.pipeline.waiting_rows.capacity < MAX_WAITING:
        print(f"This model's rows are large, so only {waiting.limit:,} can wait for their labels.")
    if digest_of(folder.source) not in (None, *(each.digest for each in roster.entrants.values())):
        source, state = str(folder.source), str(folder.root)
        print(
            f"{source} now holds another model. This service goes on with its own. To enter the "
            f"new one beside it: {shell_command(['challenge', source, source, '--state', state])}"
        )
    roster.log_alarms()
    print(f"Serving on {address} (Ctrl-C stops it). Its interface: {address}/docs", flush=True)
