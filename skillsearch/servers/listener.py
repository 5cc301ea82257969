"""Takes an address and runs an ASGI app on it."""

import socket

import uvicorn
from starlette.types import ASGIApp

from skillsearch._util.hostnames import is_loopback
from skillsearch.errors import InputError
from skillsearch.servers.auth import HOW_TO_SET, configured_token

SHUTDOWN_WAIT_S = 2
MAX_HEAD_BYTES = 1_300_000  # the longest query is in the URL: 100,000 characters of up to 12 bytes each


class Listener:
    """A bound port, so that a bad or taken address is refused before anything loads.

    Port 0 takes a free one. An address that other machines could reach is refused unless there is a token.
    """

    def __init__(self, host: str, port: int) -> None:
        if not 0 <= port <= 0xFFFF:
            raise InputError(f"there is no port {port}; choose one from 0 to 65535")
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            family, _, _, _, address = min(found, key=lambda entry: entry[0])  # IPv4 first
            self.is_public = not is_loopback(str(address[0]))
            if self.is_public and not configured_token():
                raise InputError(f"other machines could reach {host}, so it needs a bearer token; {HOW_TO_SET}")
            self._socket = socket.create_server(address, family=family)
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot listen on {host!r}, port {port}: {error}; choose another host or port") from error
        # asyncio sets this only on sockets of its own making, and without it each answer waits 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        bound, port = self._socket.getsockname()[:2]
        self.url = f"http://[{bound}]:{port}" if ":" in bound else f"http://{bound}:{port}"

    def run(self, app: ASGIApp) -> None:
        """Serve until interrupted."""
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,  # it would hold people's queries
            ws="none",
            http="h11",  # httptools, if installed, would refuse long URLs and take headers of any size
            timeout_graceful_shutdown=SHUTDOWN_WAIT_S,
            h11_max_incomplete_event_size=MAX_HEAD_BYTES,
        )
        with self._socket:
            uvicorn.Server(config).run([self._socket])
