"""Loopback stand-ins for the model hub and for an embeddings endpoint."""

import json
import threading
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, status, length, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.begin(status, len(body), **{"Content-Type": "application/json", "retry-after-ms": 1})
        self.wfile.write(body)


class Hub(Handler):
    """Serves `server.folder`. `server.fault` says what goes wrong, and only with the weights."""

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers.get("Range")))
        if self.path.startswith("/api/models/"):
            files = [path.relative_to(server.folder).as_posix() for path in server.folder.rglob("*") if path.is_file()]
            return self.answer(200, {"sha": "a" * 40, "siblings": [{"rfilename": name} for name in files]})
        revision, name = self.path.split("/resolve/")[1].split("/", 1)
        if server.fault == "newest only" and revision != "main":
            return self.answer(404, {})
        fault = server.fault if name == "model.safetensors" else None
        start = 0 if fault == "no ranges" else int(self.headers.get("Range", "bytes=0-")[6:-1])
        body = (server.folder / name).read_bytes()[start:]
        if fault == "silence":
            return server.stopping.wait()
        self.begin(206 if start else 200, len(body))
        with suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2] if fault in ("stall", "hang-up", "trickle") else b"")
            while fault in ("stall", "trickle") and not server.stopping.wait(0.05):
                self.wfile.write(b"\0" if fault == "trickle" else b"")
            if fault in (None, "newest only", "no ranges", "noise"):
                self.wfile.write(body[::-1] if fault == "noise" else body)
        return None


class Embeddings(Handler):
    """Counts words, answers out of order, and has limits as real servers do."""

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        texts = request["input"]
        if server.script:
            answer = server.script.pop(0)
            return server.stopping.wait() if answer == "silence" else self.answer(*answer)
        if len(texts) > server.max_texts or not all(0 < len(text) <= server.max_chars for text in texts):
            return self.answer(400, {"error": {"message": "too long"}})
        data = [{"index": index, "embedding": count_words(text).tolist()} for index, text in enumerate(texts)]
        return self.answer(200, {"data": data[::-1]})


def count_words(text):
    return np.bincount([0, *(zlib.crc32(word.encode()) % 256 for word in text.lower().split())], minlength=256)


@contextmanager
def serve(handler, **settings):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(settings, requests=[], stopping=threading.Event())
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
