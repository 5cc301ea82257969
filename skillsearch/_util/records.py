"""Records: JSON files that outlive a release, and so hold the `version` of their format."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from skillsearch._util.files import write_atomically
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
