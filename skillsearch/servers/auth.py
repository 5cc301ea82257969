"""What both HTTP servers check before a request reaches them: who sent it, and how large it is."""

import hmac
import os
import re
from contextlib import suppress
from functools import lru_cache

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillsearch._util.hostnames import is_loopback
from skillsearch.errors import InputError

TOKEN_VARIABLE = "SKILLSEARCH_TOKEN"
HOW_TO_SET = f"set {TOKEN_VARIABLE} to a long random secret before starting the server"
HAS_TOKEN = "skillsearch.has_token"  # the key in a request's scope
MAX_BODY_BYTES = 1 << 20
READING_METHODS = ("GET", "HEAD", "OPTIONS")
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^\s:/@\[\]]+))(?::(\d{1,5}))?")


def configured_token(token: str | None = None) -> str:
    """`token`, else the environment's. Empty when there is none."""
    return (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()


class Guard:
    """ASGI middleware. A caller on this machine may read; a write, and any other caller, needs the bearer token.

    For `token` and `require_token`, see `create_app`. `posts_write` says whether a POST counts as a write.
    """

    def __init__(
        self, app: ASGIApp, token: str | None = None, require_token: bool = False, posts_write: bool = True
    ) -> None:
        self._app = app
        self._token = os.fsencode(configured_token(token))
        self._require_token = require_token
        self._posts_write = posts_write
        if require_token and not self._token:
            raise InputError(f"a token is required, and there is none; {HOW_TO_SET}")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode("latin-1"), self._token)
        scope[HAS_TOKEN] = matches and bool(self._token) and scheme.lower() == "bearer"
        refusal = self._refuse_cross_site(headers) or self._refuse_caller(scope, headers)
        if refusal:
            return await refusal(scope, receive, send)
        body = bytearray()
        more = True
        while more:  # a chunked body declares no length
            message = await receive()
            if message["type"] != "http.request":
                return None
            body += message.get("body", b"")
            if len(body) > MAX_BODY_BYTES:
                return await _too_large()(scope, receive, send)
            more = message.get("more_body", False)
        unread = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    def _refuse_cross_site(self, headers: dict[str, str]) -> JSONResponse | None:
        """A web page can send requests to loopback, and by DNS rebinding read the answers too."""
        host = headers.get("host", "").lower()
        if not self._require_token and _loopback_port(host) is None:
            return _refusal(403, "the Host must be localhost; to serve another name, require the token")
        if "origin" in headers:
            origin = headers["origin"].lower().partition("://")[2]
            port = _loopback_port(origin)
            is_own = origin == host or (port is not None and port == _loopback_port(host))
        else:  # the request of an image or a script has no Origin
            is_own = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        return None if is_own else _refusal(403, "a web page from another Origin may not call this server")

    def _refuse_caller(self, scope: Scope, headers: dict[str, str]) -> JSONResponse | None:
        with suppress(ValueError):
            if int(headers.get("content-length", "0")) > MAX_BODY_BYTES:
                return _too_large()
        writes = self._posts_write and scope["method"] not in READING_METHODS
        is_remote = any(name in headers for name in PROXY_HEADERS) or _is_remote((scope.get("client") or [""])[0])
        if scope[HAS_TOKEN] or not (self._require_token or writes or is_remote):
            return None
        if not self._token:
            return _refusal(403, f"{'a write' if writes else 'a remote caller'} needs a bearer token; {HOW_TO_SET}")
        message = f"the token is missing or wrong; send 'Authorization: Bearer' and the server's {TOKEN_VARIABLE}"
        return _refusal(401, message, {"WWW-Authenticate": "Bearer"})


@lru_cache
def _is_remote(client: str) -> bool:
    """A Unix socket's client has no IP address, and is on this machine."""
    return ("." in client or ":" in client) and not is_loopback(client)


@lru_cache
def _loopback_port(authority: str) -> str | None:
    """The port, which may be empty, if `authority` names this machine."""
    match = _AUTHORITY.fullmatch(authority)
    return (match[3] or "") if match and is_loopback(match[1] or match[2]) else None


def _too_large() -> JSONResponse:
    return _refusal(413, f"the body is over the limit of {MAX_BODY_BYTES >> 20} MB")


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": message}, status, headers)
