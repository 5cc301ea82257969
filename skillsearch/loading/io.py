"""Which files may be opened, and reading them without hanging on a pipe or filling the memory."""

import os
import stat
import unicodedata
from itertools import filterfalse

from skillsearch.errors import InputError, SkillFileError

SKILL_FILE = "SKILL.md"
MAX_FILE_BYTES = 10 * 1024 * 1024


def is_skill_file(name: str) -> bool:
    return name.lower() == "skill.md"


def folder_name(skill_md: os.PathLike[str]) -> str:
    """The name of a skill's folder as text, whatever the locale, and although macOS stores an accent apart."""
    name = os.path.basename(os.path.dirname(os.path.abspath(skill_md)))
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "replace"))


def read_skill_bytes(path: str) -> bytes:
    """The content of a SKILL.md. Raises `SkillFileError`."""
    try:
        return read_regular_file(link_target(path) if os.path.islink(path) else path)
    except OSError as error:
        raise SkillFileError(explain(error)) from error


def link_target(path: str) -> str:
    """Where a linked SKILL.md leads. A cloned repository must not be able to point one at a private file."""
    target = os.path.realpath(path)
    if not is_skill_file(os.path.basename(target)):
        raise SkillFileError(f"it links to a file that is not named {SKILL_FILE}; copy the file here instead")
    return target


def read_regular_file(path: str) -> bytes:
    """Raises `OSError`, or `SkillFileError` for a special or oversized file."""
    require_regular(os.stat(path))
    # Without O_NONBLOCK, a pipe swapped in since the line above would hang the call.
    with open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))) as file:
        require_regular(os.fstat(file.fileno()))
        return file.read()


def require_regular(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise SkillFileError("it is a pipe, device or folder, not a regular file; replace it with a text file")
    if status.st_size > MAX_FILE_BYTES:
        limit = f"{MAX_FILE_BYTES >> 20} MB"
        raise SkillFileError(f"it has {status.st_size:,} bytes, over the limit of {limit}; split it into smaller files")


def explain(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return "it has disappeared, or is a link to nothing; restore it or remove the link"
    fix = "let this user read it" if isinstance(error, PermissionError) else "mend or remove it"
    return f"it cannot be read ({error.strerror}); {fix}"


UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
CODE_PAGES = ("cp1250", "cp1251", "cp1252", "gb18030", "cp932", "cp949")

_TERMINAL_CODES = bytes.maketrans(b"\a\b\x1b", b"   ")  # pasted from a terminal, they do not make text binary


def decode_text(data: bytes) -> str:
    """The text, without its byte order mark. Raises `InputError` for binary data."""
    return decode_with_encoding(data)[0]


def decode_with_encoding(data: bytes) -> tuple[str, str]:
    import chardet

    sample = _telling_lines(data).translate(_TERMINAL_CODES)
    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=UNICODE + CODE_PAGES, compat_names=False
    )
    if found["encoding"] is None:
        raise InputError("it is binary data, not text")
    return data.decode(found["encoding"], "replace"), found["encoding"]


def unify_newlines(text: str) -> str:
    # Two CRs before an LF are what a second conversion to CRLF leaves.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _telling_lines(data: bytes) -> bytes:
    """Leave out plain ASCII lines: an English body would outvote a Russian or Chinese description."""
    if not data or b"\0" in data:  # UTF-16, or binary
        return data
    first, *others = data.splitlines(keepends=True)
    return b"".join([first, *filterfalse(bytes.isascii, others), b"\n"])
