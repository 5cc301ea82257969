"""JSON files. A record outlives a release, and so holds the `version` of its format. A memo is only a cache."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from skillsearch._util.files import evict_unused, write_atomically
from skillsearch._util.paths import make_private
from skillsearch.errors import SkillFileError

T = TypeVar("T")

# What loading JSON raises, or taking it apart when it has another shape than expected.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, SkillFileError)


class RecordError(Exception):
    """A record is damaged, or newer. Its reader words the message, since only it knows the remedy."""


class NewerRecordError(RecordError):
    def __init__(self, version: int) -> None:
        self.version = version


def _load_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_record(
    path: Path, version: int | None, parse: Callable[[Any], T], load: Callable[[Path], Any] = _load_json
) -> T | None:
    """What `parse` makes of a record, or None if there is none. `parse` may assume the shape that was written.

    `version` is the newest format that `parse` knows; None if the file's name says the version.
    A record that people edit needs a more careful `load`.
    """
    try:
        content = load(path)
        if version is not None and content["version"] > version:
            raise NewerRecordError(content["version"])
        return parse(content)
    except FileNotFoundError:
        return None
    except MALFORMED as error:
        raise RecordError(str(error)) from error


def write_record(path: Path, version: int, content: Mapping[str, Any], indent: int | None = None) -> None:
    """Replace a record that is private to this user."""
    make_private(path.parent)
    text = json.dumps({"version": version, **content}, indent=indent)
    write_atomically(path, [text.encode()], private=True)


def encode_shared_record(version: int, content: Mapping[str, Any]) -> bytes:
    """A record that a team commits: sorted, and with one value a line, so that git can merge it."""
    text = json.dumps({**content, "version": version}, indent=2, sort_keys=True)
    return f"{text}\n".encode()


class Memo:
    """Results of one `kind` of work on one `subject`, kept between runs. A result holds while its key does.

    Only what a run puts in is saved. An empty key holds nothing, and any change to our own code drops all.
    """

    def __init__(self, cache_dir: Path, kind: str, subject: str) -> None:
        self._path = cache_dir / kind / short_hash(subject) / "memo.json"
        modules = map(Path.stat, sorted(Path(__file__).parents[1].rglob("*.py")))
        self._code = short_hash([(status.st_size, status.st_mtime_ns) for status in modules])
        self._known: dict[str, Any] = {}
        self._kept: dict[str, Any] = {}
        self._has_news = False
        with suppress(RecordError, OSError):
            self._known = read_record(self._path, None, lambda content: dict(content[self._code])) or {}

    def get(self, name: str, key: str) -> Any:
        known_key, result = self._known.get(name, ("", None))
        return result if key and key == known_key else None

    def put(self, name: str, key: str, result: object) -> None:
        if key:
            self._has_news = self._has_news or self.get(name, key) is None
            self._kept[name] = (key, result)

    def save(self) -> None:
        with suppress(OSError):
            if self._has_news or len(self._kept) != len(self._known):
                write_record(self._path, 1, {self._code: self._kept})
                evict_unused(self._path.parent.parent)
            os.utime(self._path.parent)  # so that it is not evicted


def short_hash(value: object) -> str:
    """Of anything with a stable `repr`."""
    return hashlib.blake2b(ascii(value).encode(), digest_size=12).hexdigest()
