"""Turns away what should not reach the model: strangers, web pages and oversized bodies."""

import asyncio
import ipaddress
import secrets
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from brstudy.server.refusals import refusal

TOKEN = "BRSTUDY_TOKEN"  # in the environment
MAX_BODY_BYTES = 10_000_000
_DOCS_PATHS = ("/docs", "/openapi.json")  # a browser cannot send the token for these
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "cf-connecting-ip")
_TOO_LARGE = f"The body is larger than {MAX_BODY_BYTES:,} bytes. Send smaller batches."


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
        headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        if response := self._refusal_of_sender(scope, headers) or _refusal_of_body(scope, headers):
            return await response(scope, receive, send)

        body = bytearray()
        has_more = True
        while has_more:  # a body in chunks states no length
            try:
                message = await receive()
            except asyncio.CancelledError:  # the server stops, and this client has stalled
                response = refusal(scope, HTTPStatus.REQUEST_TIMEOUT, "The body did not come.")
                return await response(scope, receive, send)
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            has_more = message.get("more_body", False)
            if len(body) > MAX_BODY_BYTES:
                response = refusal(scope, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
                return await response(scope, receive, send)

        async def whole_body() -> Message:
            return {"type": "http.request", "body": bytes(body)}

        return await self.app(scope, whole_body, send)

    def _refusal_of_sender(self, scope: Scope, headers: dict[str, str]) -> Response | None:
        if scope["path"] == "/health":
            return None
        if self.token is None:
            reason = _why_not_local(scope, headers)
            return refusal(scope, HTTPStatus.FORBIDDEN, reason) if reason else None
        # No other web page has the token, so its origin, which a proxy may hide, does not matter.
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = secrets.compare_digest(given.encode("latin-1"), self.token.encode())
        if scope["path"] in _DOCS_PATHS or (scheme.lower() == "bearer" and is_right):
            return None
        reason = "Send the service's token as `Authorization: Bearer TOKEN`."
        return refusal(scope, HTTPStatus.UNAUTHORIZED, reason)


def _why_not_local(scope: Scope, headers: dict[str, str]) -> str | None:
    """Say why a request may not have come from a program on this machine, if so."""
    # Unless it is told otherwise, nginx adds no header, but it speaks HTTP/1.0.
    if scope["http_version"] == "1.0" or any(name.startswith(_PROXY_HEADERS) for name in headers):
        return f"A request through a proxy needs a token. Start the server with one in {TOKEN}."
    host = headers.get("host", "")
    if "origin" in headers and headers["origin"].partition("://")[2] != host:
        return "Requests from other web pages are refused."
    # A page can point its own name at this machine, and is then of the same origin.
    if not is_loopback(_host_name(host)):
        return "Without a token, the host must be localhost or a loopback address."
    return None


def _refusal_of_body(scope: Scope, headers: dict[str, str]) -> Response | None:
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return refusal(scope, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    # A page can send other types to any address without asking first.
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    if scope["method"] == "POST" and kind != "application/json":
        reason = "Send `Content-Type: application/json`."
        return refusal(scope, HTTPStatus.UNSUPPORTED_MEDIA_TYPE, reason)
    return None


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
