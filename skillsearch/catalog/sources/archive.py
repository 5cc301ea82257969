"""A `.skill` or `.zip` file as a source. It becomes a commit in the mirror, and no entry is ever unpacked to a path."""

import hashlib
import io
import re
import stat
import time
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from skillsearch.catalog.git.objects import Objects
from skillsearch.catalog.git.run import call_git, neutral_environment, redact, time_limit
from skillsearch.catalog.sources.spec import is_plain_name
from skillsearch.errors import CatalogError, InputError
from skillsearch.loading.io import decode_text

MAX_BYTES = 200 << 20  # packed, and unpacked. Each skill in it has its own, lower limits
MAX_ENTRIES = 20_000
STALL_S = 30
REF = "refs/incoming"

_DIGEST_LINE = "Archive SHA-256: "
_LEFT_OUT = ("__MACOSX", ".git", ".DS_Store")
_ENCRYPTED = 0x1
_UTF8_NAME = 0x800


def read_file(path: Path) -> bytes:
    if not path.is_file():
        raise CatalogError(f"cannot read {path}: there is no such file")
    _check_size(str(path), path.stat().st_size)
    return path.read_bytes()


def download(url: str, login: str) -> bytes:
    """Over https all the way. `login` goes to no other host."""
    import httpx2

    def refuse_http(request: httpx2.Request) -> None:
        if request.url.scheme != "https":
            raise CatalogError(f"cannot fetch {url}: it leads to an address that is not https")

    user, _, password = login.partition(":")
    auth = (unquote(user), unquote(password)) if login else None
    deadline = time.monotonic() + time_limit()
    data = bytearray()
    try:
        with (
            httpx2.Client(auth=auth, timeout=STALL_S, event_hooks={"request": [refuse_http]}) as client,
            client.stream("GET", url, headers={"Accept-Encoding": "identity"}, follow_redirects=True) as response,
        ):
            if not response.is_success:
                raise CatalogError(f"cannot fetch {url}: the server answered {response.status_code}")
            _check_size(url, int(response.headers.get("Content-Length", 0)))
            for chunk in response.iter_raw():
                data += chunk
                _check_size(url, len(data))
                if time.monotonic() > deadline:
                    raise CatalogError(f"cannot fetch {url}: it timed out; SKILLSEARCH_GIT_TIMEOUT sets the limit")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise CatalogError(f"cannot fetch {url}: {redact(str(error), login)}") from None
    return bytes(data)


def commit(repository: Path, label: str, data: bytes) -> None:
    """Point `REF` at a commit of its files. That holds the archive's digest and no date, so its id pins the archive."""
    message = f"{_DIGEST_LINE}{hashlib.sha256(data).hexdigest()}".encode()
    stream = [
        f"commit {REF}\ncommitter skillsearch <> 946684800 +0000\n".encode(),
        b"data %d\n" % len(message),
        message,
    ]
    try:
        for path, mode, content in _entries(zipfile.ZipFile(io.BytesIO(data)), label):
            quoted = path.replace('"', '\\"').encode()
            stream += [b'\nM %o inline "%s"\ndata %d\n' % (mode, quoted, len(content)), content]
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        advice = " If it is a git repository, add .git to its address" if "://" in label else ""
        raise CatalogError(f"{label} is not a zip archive that can be read ({error}).{advice}") from None
    command = ("--git-dir", repository, "-c", "core.ignoreCase=false", "fast-import", "--quiet", "--force")
    status, _, errors = call_git(*command, env=neutral_environment(), stdin=b"".join([*stream, b"\n"]))
    if status:
        raise CatalogError(f"cannot read {label}: {errors.decode(errors='replace').strip()}")


def digest(objects: Objects, commit_id: str) -> str:
    """The SHA-256 of the archive that a commit was made from."""
    return objects.read(commit_id, 1000).decode().partition(_DIGEST_LINE)[2]


def _entries(archive: zipfile.ZipFile, label: str) -> Iterator[tuple[str, int, bytes]]:
    """Each file's path, git mode and content. A link stays a link, which is then followed only within the commit."""
    entries = archive.infolist()
    _check_size(label, sum(entry.file_size for entry in entries), len(entries))
    seen = set()
    for entry in entries:
        name = _name(entry)
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if re.match(r"/|[A-Za-z]:", name) or ".." in parts:
            raise CatalogError(f"{label} is refused: its entry {name!r} leads out of the archive")
        if name.endswith("/") or not parts or any(part in _LEFT_OUT for part in parts):
            continue
        path = "/".join(parts)
        if not all(map(is_plain_name, parts)):
            raise CatalogError(f"{label} is refused: {name!r} is not a safe name for a file")
        if path in seen:
            raise CatalogError(f"{label} is refused: it has two entries named {name!r}")
        seen.add(path)
        # Python unpacks the other methods with no limit on memory.
        if entry.flag_bits & _ENCRYPTED or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise CatalogError(f"{label} is encrypted, or not packed with Deflate; unpack it, and install the folder")
        mode = entry.external_attr >> 16
        file_mode = stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644)
        with archive.open(entry) as file:
            yield path, stat.S_IFLNK if stat.S_ISLNK(mode) else file_mode, file.read(entry.file_size)


def _name(entry: zipfile.ZipInfo) -> str:
    """Many tools do not say how a name is encoded. Windows may write backslashes, and macOS splits accents."""
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME and not name.isascii():
        with suppress(InputError):
            name = decode_text(name.encode("cp437"))
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def _check_size(label: str, size: int, entries: int = 0) -> None:
    if size > MAX_BYTES or entries > MAX_ENTRIES:
        raise CatalogError(f"{label} is over the limit for an archive: {MAX_BYTES >> 20} MB or {MAX_ENTRIES:,} entries")
