"""A Chroma server, through its HTTP API: the official client has no timeouts, and takes over a second to import."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from skillsearch._util.hostnames import is_loopback
from skillsearch._util.process import PerProcess
from skillsearch.errors import InputError, StoreError, StoreUnavailableError, needs_extra
from skillsearch.stores.chroma import CONFIGURATION, ChromaStore, collection_name

with needs_extra("chroma"):
    import httpx

TOKEN_VARIABLE = "SKILLSEARCH_CHROMA_TOKEN"
COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"
READ_TIMEOUT_S = 2.0
WRITE_TIMEOUT_S = 10.0
RETRY_AFTER_S = 5.0
QUOTED_CHARACTERS = 200


class ChromaServer(ChromaStore):
    """Chroma at an address. After a failure to reach it, calls fail at once for a few seconds."""

    def __init__(self, address: str) -> None:
        self._url = _parse(address)
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise InputError(f"{TOKEN_VARIABLE} holds a line break or a character outside ASCII; set it again")
        if self._token and self._url.scheme == "http" and not is_loopback(self._url.host):
            raise InputError(f"{TOKEN_VARIABLE} would travel unencrypted to {self._url}; use https, or unset it")
        self._client = PerProcess(self._connect)
        self._ids: dict[str, str] = {}  # of the collections, by space
        self._failure = (0.0, "")  # when to try again, and what to say until then

    def _call(self, space: str, operation: str, **arguments: Any) -> Mapping[str, Any]:
        timeout = WRITE_TIMEOUT_S if operation in ("add", "delete") else READ_TIMEOUT_S
        if known := self._ids.get(space):
            response = self._post(f"{COLLECTIONS}/{known}/{operation}", arguments, timeout)
            if response.status_code != httpx.codes.NOT_FOUND:  # otherwise it was deleted, or the server is a new one
                return self._read(response)
        wanted = {"name": collection_name(space), "configuration": CONFIGURATION, "get_or_create": True}
        self._ids[space] = self._read(self._post(COLLECTIONS, wanted, READ_TIMEOUT_S), "id")["id"]
        return self._read(self._post(f"{COLLECTIONS}/{self._ids[space]}/{operation}", arguments, timeout))

    def close(self) -> None:
        if client := self._client.take():
            client.close()

    def _connect(self) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self._token}", "X-Chroma-Token": self._token} if self._token else {}
        direct = httpx.HTTPTransport() if is_loopback(self._url.host) else None  # never through $HTTP_PROXY
        return httpx.Client(base_url=self._url, headers=headers, transport=direct)

    def _post(self, path: str, body: Mapping[str, Any], timeout: float) -> httpx.Response:
        retry_at, message = self._failure
        if time.monotonic() < retry_at:
            raise StoreUnavailableError(message)
        try:
            return self._client.get().post(path, json=body, timeout=timeout)
        except httpx.TimeoutException:
            cause = f"no answer in {timeout:g} s"
        except httpx.HTTPError as error:
            cause = self._quote(str(error))
        except RuntimeError:  # another thread closed the client first
            raise StoreUnavailableError("the connection to Chroma was closed; try again") from None
        message = f"cannot reach Chroma at {self._url} ({cause}); check the address and that the server is running"
        self._failure = (time.monotonic() + RETRY_AFTER_S, message)
        raise StoreUnavailableError(message)

    def _read(self, response: httpx.Response, *fields: str) -> Mapping[str, Any]:
        status = response.status_code
        if response.is_success:
            with suppress(ValueError):
                answer = response.json()
                if isinstance(answer, dict) and answer.keys() >= set(fields):
                    return answer
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise StoreError(f"Chroma at {self._url} refused access ({status}); set {TOKEN_VARIABLE} to a valid token")
        message = f"Chroma at {self._url} answered {status}: {self._quote(response.text)}"
        if response.is_server_error or status in (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS):
            raise StoreUnavailableError(message)
        raise StoreError(f"{message}; check that this is the address of a Chroma server, version 1.5 or newer")

    def _quote(self, text: str) -> str:
        text = text.replace(self._token, "***") if self._token else text
        return " ".join(text.split())[:QUOTED_CHARACTERS]


def _parse(address: str) -> httpx.URL:
    """The address as a URL. The error leaves it out, since it may hold a password."""
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(address.strip())
        is_web = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 1 << 16
        if is_web and not (url.userinfo or url.query or url.fragment):
            return url
    raise InputError(f"name a Chroma server as 'chroma:http(s)://host:port', with any token in {TOKEN_VARIABLE}")
