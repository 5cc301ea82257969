"""Edits a file of examples. A team keeps it in git, so every line that is not changed stays byte for byte."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch._util.files import file_lock, write_atomically
from skillsearch._util.paths import state_folder
from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading.io import MAX_FILE_BYTES, UNICODE, decode_with_encoding, read_regular_file
from skillsearch.loading.labelled import QUERY_KEYS, Case, parse_case
from skillsearch.ranking.analyzer import name_id

Row = dict[str, Any]

_LINE = re.compile(r"[^\r\n]*+(?:\r\r\n|\r\n|\r|\n)|[^\r\n]++")


class Written(NamedTuple):
    """The skill that a model wrote a row for, and the digest of what the model was shown of it."""

    name: str
    digest: str


class _Line(NamedTuple):
    raw: str  # with its line end, in the file's `_codec`
    row: Row
    case: Case | None  # None for a blank line or a bad row

    @property
    def written(self) -> Written | None:
        case = self.case
        digest = self.row.get("digest")
        if case and case.by_model and len(case.relevant) == 1 and not case.unwanted and isinstance(digest, str):
            return Written(case.relevant[0], digest)
        return None


class ExamplesFile:
    """A file that need not exist yet, at a path without links. Raises `InputError` if it cannot be edited."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._newline = "\n"
        self._read()

    def taught(self, request: str) -> list[Case]:
        """The taught rows of a request, in order."""
        return [case for _, case in self._taught(request)]

    def teach(self, request: str, label: Callable[[list[Case]], Row]) -> Row:
        """Put one row in place of a request's taught rows, and return it. `label` makes its label from those."""
        with self._locked():
            earlier = dict(self._taught(request))
            position = max(earlier, default=len(self._lines))
            notes = {key: value for number in earlier for key, value in self._lines[number].row.items()}
            row = {"query": request, **label(list(earlier.values()))}
            row |= {key: value for key, value in notes.items() if key not in (*QUERY_KEYS, "relevant", "not")}
            above = [line for number, line in enumerate(self._lines[:position]) if number not in earlier]
            if not earlier:
                above = self._ended(above)
            self._save([*above, self._line(row), *self._lines[position + 1 :]])
        return row

    def add_written(self, written: Written, requests: Sequence[str]) -> None:
        """Add a model's rows at the end. They are appended, since a run may do so for thousands of skills."""
        mark = {"relevant": [written.name], "written_by": "model", "digest": written.digest}
        with self._locked():
            if written in self.written:  # by another run
                return
            lines = [self._line({"query": request, **mark}) for request in requests]
            if not self._lines or not self._lines[-1].raw.endswith(self._newline):
                self._save([*self._ended(self._lines), *lines])
                return
            self._append(self._encode(lines))
            self._lines += lines
            self.written[written] = None
            self._stat_key = self._current_stat_key()

    def drop_written(self, is_outdated: Callable[[Written], bool]) -> int:
        """Remove some of the rows that `add_written` made, and return how many."""
        with self._locked():
            outdated = set(filter(is_outdated, self.written))
            kept = [line for line in self._lines if line.written not in outdated]
            dropped = len(self._lines) - len(kept)
            if dropped:
                self._save(kept)
        return dropped

    def require_writable(self) -> None:
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise self._refusal("it is read-only")

    def _taught(self, request: str) -> Iterator[tuple[int, Case]]:
        wanted = name_id(request)
        for number, (_, _, case) in enumerate(self._lines):
            if case and not case.by_model and not case.history and name_id(case.query) == wanted:
                yield number, case

    @contextmanager
    def _locked(self) -> Iterator[None]:
        name = hashlib.sha256(os.fsencode(os.path.normcase(self.path))).hexdigest()[:24]
        with file_lock(state_folder() / "locks" / f"examples-{name}.lock"):
            if self._stat_key != self._current_stat_key():
                self._read()
            self.require_writable()
            yield

    def _read(self) -> None:
        self._stat_key = self._current_stat_key()
        try:
            data = read_regular_file(str(self.path)) if self._stat_key else b""
            text, encoding = decode_with_encoding(data) if data else ("", "ascii")
            self._codec, self._mark = _lossless_codec(data, encoding)
            raw = data.removeprefix(self._mark).decode(self._codec, "surrogatepass")
        except (InputError, SkillFileError, UnicodeError) as error:
            raise self._refusal(str(error)) from error
        self._is_unicode = encoding in UNICODE
        if text.lstrip().startswith("["):
            raise self._refusal("it is one JSON array; write one row on each line, with no brackets or commas between")
        first_end = re.search(r"\r*\n|\r", raw)
        self._newline = first_end[0] if first_end else "\n"
        raw_lines = _LINE.findall(raw)
        lines = _LINE.findall(text)
        if len(lines) != len(raw_lines):
            raise self._refusal(f"it is not valid {encoding}; save it as UTF-8")
        self._keep([_Line(raw_line, *_parse(line)) for raw_line, line in zip(raw_lines, lines, strict=True)])

    def _keep(self, lines: list[_Line]) -> None:
        self._lines = lines
        self.written = dict.fromkeys(filter(None, (line.written for line in lines)))  # in the file's order

    def _line(self, row: Row) -> _Line:
        """In a code page the row is plain ASCII, so that it stays right even if the code page was guessed wrongly."""
        data = json.dumps(row, ensure_ascii=not self._is_unicode).encode(errors="backslashreplace")
        text = data.decode("latin-1" if self._codec == "latin-1" else "utf-8")
        return _Line(text + self._newline, row, parse_case(row, ""))

    def _ended(self, lines: list[_Line]) -> list[_Line]:
        if not lines or lines[-1].raw.endswith(("\r", "\n")):
            return lines
        return [*lines[:-1], lines[-1]._replace(raw=lines[-1].raw + self._newline)]

    def _encode(self, lines: list[_Line]) -> bytes:
        return "".join(line.raw for line in lines).encode(self._codec, "surrogatepass")

    def _save(self, lines: list[_Line]) -> None:
        data = self._mark + self._encode(lines)
        self._require_room(len(data))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, [data])
        self._keep(lines)
        self._stat_key = self._current_stat_key()

    def _append(self, data: bytes) -> None:
        size = self.path.stat().st_size
        self._require_room(size + len(data))
        try:
            with self.path.open("ab") as file:
                file.write(data)
        except OSError:  # a full disk must not leave half a row
            os.truncate(self.path, size)
            raise

    def _require_room(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise self._refusal(f"it would be over the limit of {MAX_FILE_BYTES >> 20} MB; remove some rows")

    def _current_stat_key(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return ()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"cannot write to {self.path}: {reason}")


def _lossless_codec(data: bytes, encoding: str) -> tuple[str, bytes]:
    """A codec that gives the file's lines and the same bytes back, and the file's byte order mark."""
    if not encoding.startswith(("utf-16", "utf-32")):
        return "latin-1", "\ufeff".encode() if encoding == "utf-8-sig" else b""
    for codec in (f"{encoding[:6]}-le", f"{encoding[:6]}-be"):
        mark = "\ufeff".encode(codec)
        if data.startswith(mark):
            return codec, mark
    return encoding, b""


def _parse(line: str) -> tuple[Row, Case | None]:
    with suppress(ValueError, RecursionError):
        row = json.loads(line, strict=False)
        return row, parse_case(row, "")
    return {}, None
