"""A real `chroma run` on loopback. The `chroma_server` fixture shares one; make your own to stop and start it."""

import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx

START_TIMEOUT_S = 60
RUN = "import sys; from chromadb_rust_bindings import cli; cli(['chroma', 'run', *sys.argv[1:]])"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class ChromaServer:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.spec = f"chroma:{self.url}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self, folder=None):
        """Start on the same port as before; with another `folder`, it comes back empty."""
        arguments = ["--path", str(folder or self.folder), "--host", "127.0.0.1", "--port", str(self.port)]
        self._process = subprocess.Popen([sys.executable, "-c", RUN, *arguments], stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + START_TIMEOUT_S
        with httpx.Client(trust_env=False) as client:
            while time.monotonic() < deadline and self._process.poll() is None:
                with suppress(httpx.HTTPError):
                    client.get(f"{self.url}/api/v2/heartbeat").raise_for_status()
                    return
                time.sleep(0.05)
        self.stop()
        raise RuntimeError("chroma did not start")

    def stop(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def frozen(self):
        """It accepts connections and answers none."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)
