"""Bytes to text, for every file that people write."""

from itertools import filterfalse

from skillsearch.errors import InputError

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
