"""Reads a skill's files, without hanging on a pipe or filling the memory, and decodes them to text."""

import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import filterfalse

from skillsearch.errors import InputError, SkillFileError

SKILL_FILE = "SKILL.md"
MAX_FILE_BYTES = 10 * 1024 * 1024
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
CODE_PAGES = ("cp1250", "cp1251", "cp1252", "gb18030", "cp932", "cp949")
MAX_CACHED_SAMPLE_BYTES = 100

_TERMINAL_CODES = bytes.maketrans(b"\a\b\x1b", b"   ")  # pasted from a terminal, they do not make text binary


def is_skill_file(name: str) -> bool:
    return name.lower() == "skill.md"


def folder_name(skill_md: os.PathLike[str]) -> str:
    """The name of a skill's folder, read as UTF-8 in any locale. Accents are composed, since macOS splits them."""
    name = os.path.basename(os.path.dirname(os.path.abspath(skill_md)))
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "replace"))


def read_skill_bytes(path: str) -> bytes:
    """The content of a SKILL.md. Raises `SkillFileError`."""
    try:
        return read_regular_file(link_target(path) if os.path.islink(path) else path)
    except OSError as error:
        raise SkillFileError(describe_error(error)) from error


def link_target(path: str) -> str:
    """Where a linked SKILL.md leads. A cloned repository must not be able to point one at a private file."""
    target = os.path.realpath(path)
    if not is_skill_file(os.path.basename(target)):
        raise SkillFileError(f"it links to a file that is not named {SKILL_FILE}; copy the file here instead")
    return target


def read_regular_file(path: str) -> bytes:
    """A file's content. Raises `OSError`, or `SkillFileError` for a special or oversized file."""
    require_regular(os.stat(path))
    # Without O_NONBLOCK, a pipe swapped in since the line above would hang the call.
    with open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))) as file:
        require_regular(os.fstat(file.fileno()))
        return file.read()


def require_regular(status: os.stat_result) -> None:
    """Raise `SkillFileError` for a special or oversized file."""
    if not stat.S_ISREG(status.st_mode):
        raise SkillFileError("it is a pipe, device or folder, not a regular file; replace it with a text file")
    if status.st_size > MAX_FILE_BYTES:
        limit = f"{MAX_FILE_BYTES >> 20} MB"
        raise SkillFileError(f"it has {status.st_size:,} bytes, over the limit of {limit}; split it into smaller files")


def describe_error(error: object) -> str:
    """Why a file cannot be read, with the fix. Any error but an `OSError` says so itself."""
    if not isinstance(error, OSError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return "it has disappeared, or is a link to nothing; restore it or remove the link"
    fix = "let this user read it" if isinstance(error, PermissionError) else "repair or remove it"
    return f"it cannot be read ({error.strerror}); {fix}"


def decode_text(data: bytes) -> str:
    """The text, without its byte order mark. Raises `InputError` for binary data."""
    return decode_with_encoding(data)[0]


def decode_with_encoding(data: bytes) -> tuple[str, str]:
    """The text and the name of its encoding. Raises `InputError` for binary data."""
    sample = _non_ascii_lines(data).translate(_TERMINAL_CODES)
    encoding = _cached_detect(sample) if len(sample) <= MAX_CACHED_SAMPLE_BYTES else _detect(sample)
    if encoding is None:
        raise InputError("it is binary data, not text")
    return data.decode(encoding, "replace"), encoding


def _detect(sample: bytes) -> str | None:
    import chardet

    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=UNICODE + CODE_PAGES, compat_names=False
    )
    return found["encoding"]


_cached_detect = lru_cache(_detect)  # every ASCII skill has the same sample


def unify_newlines(text: str) -> str:
    """The text with LF line ends. A file that was converted to CRLF twice has two CRs before each LF."""
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _non_ascii_lines(data: bytes) -> bytes:
    """The first line and those that are not ASCII. Shown an English body too, chardet misreads most code pages."""
    if not data or b"\0" in data:  # UTF-16, or binary
        return data
    first, *others = data.splitlines(keepends=True)
    return b"".join([first, *filterfalse(bytes.isascii, others), b"\n"])


def spell_symbols(name: str) -> str:
    """A skill's name with `+` and `#` as words, so that C, C++ and C# stay apart where only letters may stand."""
    return name.replace("+", " plus ").replace("#", " sharp ")


def with_lines(matches: Iterable[re.Match[str]], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Each match in `text`, after the number of its first line."""
    line = 1
    counted = 0
    for match in matches:
        line += text.count("\n", counted, match.start())
        counted = match.start()
        yield line, match
