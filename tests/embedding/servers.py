"""Loopback stand-ins for the model hub and for an embeddings endpoint."""

import hashlib
import json
import threading
import zlib
from contextlib import contextmanager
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
    """Serves `server.folder` as every model. `server.fault` says what goes wrong."""

    def do_HEAD(self):
        server = self.server
        server.requests.append(self.path)
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        if not name or (server.fault == "newest only" and revision not in ("main", "a" * 40)):
            self.begin(404, 0)
            return b""
        body = (server.folder / name).read_bytes()
        body = body[::-1] if server.fault == "other weights" and name == "model.safetensors" else body
        commit = "a" * 40 if revision == "main" else revision
        self.begin(200, len(body), ETag=hashlib.sha256(body).hexdigest(), **{"X-Repo-Commit": commit})
        return body

    def do_GET(self):
        body = self.do_HEAD()
        if self.server.fault == "stall" and body:
            self.server.stopping.wait()
        else:
            self.wfile.write(body)


class Embeddings(Handler):
    """Counts words, answers out of order, and has limits as real servers do."""

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        texts = request["input"]
        if server.script:
            answer = server.script.pop(0)
            if answer == "silence":
                return server.stopping.wait()
            return self.answer(*answer)
        if len(texts) > server.max_texts or not all(0 < len(text) <= server.max_chars for text in texts):
            return self.answer(server.refusal, {"error": {"message": "input is too large to process"}})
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
