"""Git's own HTTP back end on a loopback port. It serves files too. All under private/ wants the password."""

import base64
import os
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOGIN = "reader:s3cret-token"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        given = self.headers["Authorization"]
        self.server.authorizations.append(given)
        if self.path.startswith("/private/") and given != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            self._answer(401, b'WWW-Authenticate: Basic realm="git"')
            return
        path, _, query = self.path.partition("?")
        file = self.server.root / path.lstrip("/")
        if path in self.server.redirects:
            self._answer(302, f"Location: {self.server.redirects[path]}".encode())
            return
        if file.suffix in (".zip", ".skill") and file.is_file():
            self._answer(200, b"Content-Type: application/zip", file.read_bytes())
            return
        request = {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        answer = subprocess.run(
            ["git", "http-backend"], env=os.environ | request, input=body, capture_output=True
        ).stdout
        headers, _, content = answer.partition(b"\r\n\r\n")
        self._answer(404 if headers.startswith(b"Status") else 200, headers, content)

    def _answer(self, status, headers, content=b""):
        self.wfile.write(
            b"HTTP/1.1 %d -\r\n%s\r\nContent-Length: %d\r\n\r\n%s" % (status, headers, len(content), content)
        )

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(root):
    """It speaks git's first protocol, which hands out only the tips of branches."""
    key = root / "key.pem"
    certificate = root / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=127.0.0.1"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.root = root
        server.certificate = certificate
        server.authorizations = []
        server.redirects = {}
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
