"""The command `brstudy serve`."""

import gc
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import uvicorn

from brstudy.errors import UserError
from brstudy.server.app import new_app
from brstudy.server.durable import DurableModel
from brstudy.server.guard import is_loopback
from brstudy.server.live_run import LiveRun
from brstudy.server.scoreboard import Scoreboard
from brstudy.server.state_folder import StateFolder

TOKEN = "BRSTUDY_TOKEN"  # in the environment


def serve(folder: StateFolder, host: str, port: int, directory: Path) -> None:
    token = os.environ.get(TOKEN, "").strip() or None
    if token is None and not is_loopback(host):
        raise UserError(f"Serving on {host} needs a secret in the environment variable {TOKEN}.")
    with folder.held(), _bound(host, port) as listener:
        durable = DurableModel(folder)
        scoreboard = Scoreboard(folder)
        live_run = LiveRun(scoreboard, folder, durable.model.origin, folder.project or directory)

        @asynccontextmanager
        async def lifespan(_: object) -> AsyncIterator[None]:
            live_run.start()
            _greet(durable, listener)
            yield
            durable.close()
            live_run.stop()

        app = new_app(durable, scoreboard, token, lifespan)
        # No access log: a careless client may put the token into an address.
        config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none")
        gc.freeze()  # a full collection of the libraries' objects would stall requests
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or each answer waits 40 ms
    return listener


def _greet(durable: DurableModel, listener: socket.socket) -> None:
    folder = durable.folder
    waiting = durable.model.waiting
    host, port = listener.getsockname()[:2]
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    print(f"State: {folder.root}, with {waiting.n_asked:,} asked and {waiting.n_told:,} learnt.")
    if folder.source_digest() not in (None, durable.journal.source):
        print(
            f"{folder.source} now holds another model. This service goes on with its own; to "
            "serve the new one, set another --state."
        )
    print(f"Serving on {address} (Ctrl-C stops it). Its interface: {address}/docs", flush=True)
