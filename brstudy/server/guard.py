"""Turns away what should not reach the model: strangers, web pages and oversized bodies."""

import ipaddress
import json
import secrets
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 10_000_000
_OPEN_PATHS = ("/docs", "/openapi.json")  # a browser cannot send the token for these
_TOO_LARGE = f"The body is larger than {MAX_BODY_BYTES:,} bytes. Send smaller batches."


def json_response(content: Any, status: int = HTTPStatus.OK) -> Response:
    """Return a JSON response. It is in ASCII, since a client's text may not be valid Unicode."""
    headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
    return Response(json.dumps(content), status, headers, "application/json")


def refusal(status: int, reason: str) -> Response:
    return json_response({"detail": reason}, status)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app = app
        self.token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        if response := self._refusal_of_sender(scope, headers) or _refusal_of_body(scope, headers):
            return await response(scope, receive, send)

        body = bytearray()
        has_more = True
        while has_more:  # a body in chunks states no length
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            has_more = message.get("more_body", False)
            if len(body) > MAX_BODY_BYTES:
                response = refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
                return await response(scope, receive, send)

        async def whole_body() -> Message:
            return {"type": "http.request", "body": bytes(body)}

        return await self.app(scope, whole_body, send)

    def _refusal_of_sender(self, scope: Scope, headers: dict[str, str]) -> Response | None:
        host = headers.get("host", "")
        if "origin" in headers and headers["origin"].partition("://")[2] != host:
            return refusal(HTTPStatus.FORBIDDEN, "Requests from other web pages are refused.")
        if self.token is None:
            # A page can point its own name at this machine, and is then of the same origin.
            if not is_loopback(_host_name(host)):
                reason = "Without a token, the host must be localhost or a loopback address."
                return refusal(HTTPStatus.FORBIDDEN, reason)
        elif scope["path"] not in _OPEN_PATHS:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = secrets.compare_digest(given.encode("latin-1"), self.token.encode())
            if scheme.lower() != "bearer" or not is_right:
                reason = "Send the service's token as `Authorization: Bearer TOKEN`."
                return refusal(HTTPStatus.UNAUTHORIZED, reason)
        return None


def _refusal_of_body(scope: Scope, headers: dict[str, str]) -> Response | None:
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    # A page can send other types to any address without asking first.
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    if scope["method"] == "POST" and kind != "application/json":
        return refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send `Content-Type: application/json`.")
    return None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
