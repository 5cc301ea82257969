"""Bytes to text, for every file that people write."""

from skillsearch.errors import InputError

ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1250", "cp1251", "cp1252", "gb18030", "cp932", "cp949")


def decode_text(data: bytes) -> str:
    """The text, without its byte order mark. Raises `InputError` for binary data."""
    return decode_with_encoding(data)[0]


def decode_with_encoding(data: bytes) -> tuple[str, str]:
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError("it is binary data, not text")
    return data.decode(encoding, "replace"), encoding.lower()


def unify_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
