"""Answers a request that is refused, and logs it without anything that the client has sent."""

import json
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from brstudy.errors import Diverged, UserError
from brstudy.server.log import log
from brstudy.server.metrics import Metrics
from brstudy.server.service import Conflict
from brstudy.support.words import capital, one_line

CAUSE = "brstudy.cause"  # in a request's scope: why it was refused, in words that may be logged
MOST_LINES = 100  # a minute, so that a client in a loop does not fill the disk
# How the messages begin that quote a client, and what the log says in their place.
_CAUSES = {
    "The label ": "a label cannot be read",
    "No row was asked": "an id was never asked",
    "These ids are repeated": "an id is repeated",
    "These ids were asked": "an id came again with another row",
    "These ids were told": "an id came again with another label",
    "These ids have": "a correction does not match the label that was told",
    "The id ": "an id is neither a whole number nor a short text",
}


def json_response(content: Any, status: int = HTTPStatus.OK) -> Response:
    """Return a JSON response. It is in ASCII, since a client's text may not be valid Unicode."""
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
    return Response(json.dumps(content), status, headers, "application/json")


def refusal(scope: Scope, status: int, reason: str, cause: str | None = None) -> Response:
    """Tell the client the `reason`. If that quotes the client, give a `cause` that does not."""
    scope[CAUSE] = cause or reason
    return json_response({"detail": reason}, status)


def explained(scope: Scope, error: Exception, columns: Iterable[str]) -> Response:
    """Answer a request that has raised an error. `columns` are the names of the model's."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:200]
        cause = f"The body is not as the interface describes it ({first['type']})."
        return refusal(scope, HTTPStatus.UNPROCESSABLE_ENTITY, f"{place}: {first['msg']}.", cause)
    if isinstance(error, UserError):
        status = HTTPStatus.CONFLICT if isinstance(error, Conflict) else HTTPStatus.BAD_REQUEST
        return refusal(scope, status, str(error), f"{capital(_cause(str(error), columns))}.")
    if isinstance(error, Diverged):
        return refusal(scope, HTTPStatus.INTERNAL_SERVER_ERROR, f"The model has {error}.")
    reason = f"The request could not be stored, and changed nothing: {error}."
    return refusal(scope, HTTPStatus.SERVICE_UNAVAILABLE, reason)


def _cause(message: str, columns: Iterable[str]) -> str:
    causes = dict(_CAUSES)
    for name in columns:
        causes[f"In column '{name}', "] = f"a cell of the column '{name}' cannot be read"
        for start in (f"The rows lack the column '{name}'.", f"A row has no '{name}'."):
            causes[start] = f"a row lacks the column '{name}'"
    found = (cause for start, cause in causes.items() if message.startswith(start))
    return next(found, "its rows, labels or ids cannot be used")


class Recorder:
    """Counts and times every request, and logs those that are refused. `paths` are the known."""

    def __init__(self, app: ASGIApp, metrics: Metrics, paths: Iterable[str]) -> None:
        self.app = app
        self.metrics = metrics
        self.paths = set(paths)
        self._minute = self._n_lines = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start = time.perf_counter()
        statuses = []

        async def noting_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                statuses.append(int(message["status"]))
            await send(message)

        await self.app(scope, receive, noting_send)
        path = scope["path"] if scope["path"] in self.paths else "other"  # it may hold a secret
        for status in statuses:
            self.metrics.count(path, status, time.perf_counter() - start)
            if status >= HTTPStatus.BAD_REQUEST:
                self._log(path, status, scope)
        return None

    def _log(self, path: str, status: int, scope: Scope) -> None:
        minute = int(time.monotonic() // 60)
        if minute != self._minute:
            self._minute, self._n_lines = minute, 0
        self._n_lines += 1
        if self._n_lines <= MOST_LINES:
            cause = one_line(scope.get(CAUSE, f"{HTTPStatus(status).phrase}."))
            log(f"Refused {path if path != 'other' else 'a request'} with {status}: {cause}")
        if self._n_lines == MOST_LINES:
            log("Further refusals in this minute are only counted, in /metrics.")
