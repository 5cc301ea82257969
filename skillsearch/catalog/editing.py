"""Changing a SKILL.md line by line, so that its other fields, comments and line ends stay as they are."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from skillsearch.errors import CatalogError, InputError, SkillFileError
from skillsearch.frontmatter.document import parse_frontmatter
from skillsearch.frontmatter.fields import as_items, canonical
from skillsearch.loading.io import decode_text, unify_newlines

_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)(?!.*--)[A-Za-z][\w .,;()/'-]*(?<! )", re.ASCII)
# What YAML forbids or takes for a line end; and `---`, at which naive loaders split.
_ESCAPED = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|(?<=--)-")
_OPENS_A_BLOCK = re.compile(r"[^:]*: *(?:#.*)?\n\s*[^\s{]")
_VALUE_AND_COMMENT = re.compile(r"""[^:]*:\s*(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|([^"'\s].*?))?(\s+#.*)""")


def new_skill(fields: Mapping[str, Any], body: str) -> bytes:
    return edit_skill(b"---\n---\n", fields, body)


def edit_skill(data: bytes, fields: Mapping[str, Any], body: str | None = None) -> bytes:
    """Set these fields, and the body unless it is None. A field set to None is removed."""
    original = decode_text(data)
    text = unify_newlines(original)
    if parse_frontmatter(text).fences is None:
        text = f"---\n---\n\n{text}"
    before = parse_frontmatter(text)
    assert before.fences
    lines = text.split("\n")
    closing = before.fences[1] - 1
    if body is not None:
        lines[closing + 1 :] = ["", unify_newlines(body).strip("\n").replace("\0", "\ufffd"), ""] if body else [""]
    keys = {canonical(key): key for key in before.spans}
    spans = {key: before.spans[keys[canonical(key)]] for key in fields if canonical(key) in keys}
    margin = min((re.sub(r"\S.*", "", lines[first - 1]) for first, _ in before.spans.values()), default="")
    additions = [(key, value) for key, value in fields.items() if key not in spans and value is not None]
    lines[closing:closing] = [_line(key, value, margin) for key, value in additions]
    for key, (first, last) in sorted(spans.items(), key=lambda item: item[1], reverse=True):
        own_key = keys[canonical(key)]
        if _as_read(fields[key]) != before.fields.get(own_key):
            comment = _comment(lines[first - 1], before.fields.get(own_key))
            lines[first - 1 : last] = [] if fields[key] is None else [_line(own_key, fields[key], margin) + comment]
    text = "\n".join(lines)
    _require_fields(text, {keys.get(canonical(key), key): value for key, value in fields.items()}, before.fields)
    return _encode(text, original)


def set_keywords(data: bytes, words: Sequence[str]) -> bytes:
    """Write the keywords where the file has them; else as text under `metadata`, the place that the standard allows."""
    original = decode_text(data)
    text = unify_newlines(original)
    document = parse_frontmatter(text)
    keys = {canonical(key): key for key in document.spans}
    joined = ", ".join(words)
    value = (joined if as_items(joined) == list(words) else list(words)) or None  # a keyword may hold a comma
    metadata = document.fields[keys["metadata"]] if "metadata" in keys else None
    is_emptied = not value and isinstance(metadata, Mapping) and list(metadata) == ["keywords"]
    if "keywords" not in keys and (not metadata or is_emptied):
        return edit_skill(data, {"metadata": value and {"keywords": value}})
    lines = text.split("\n")
    first, last = document.spans[keys.get("keywords") or keys["metadata"]]
    is_block = isinstance(metadata, Mapping) and _OPENS_A_BLOCK.match("\n".join(lines[first - 1 : last]))
    if "keywords" in keys or not is_block:
        return edit_skill(data, {"keywords": list(words) or None})
    block = "\n".join(["---", *lines[first:last], "---"])  # the indented lines are frontmatter by themselves
    lines[first:last] = edit_skill(block.encode(), {"keywords": value}).decode().split("\n")[1:-1]
    return _encode("\n".join(lines), original)


def _encode(text: str, original: str) -> bytes:
    """As UTF-8, with the line ends of `original`."""
    try:
        return text.replace("\n", "\r\n" if "\r\n" in original else "\n").encode()
    except UnicodeEncodeError:
        raise InputError("a field holds half of a surrogate pair, which is not text; decode it properly") from None


def _line(key: str, value: Any, margin: str) -> str:
    start = f"{margin}{_scalar(key)}:"
    if isinstance(value, Mapping) and value:  # the standard's validator refuses the one-line forms
        return "\n".join([start, *(_line(name, item, f"{margin}  ") for name, item in value.items())])
    if isinstance(value, list | tuple) and value:
        return f"\n{margin}  - ".join([start, *map(_scalar, value)])
    return f"{start} {_scalar(value)}"


def _scalar(value: Any) -> str:
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    try:
        return _ESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"a field must hold text, numbers, booleans, lists or maps: {error}") from None


def _comment(line: str, value: Any) -> str:
    match = _VALUE_AND_COMMENT.fullmatch(line)
    return match[2] if match and not (match[1] and match[2].strip() in str(value)) else ""


def _as_read(value: Any) -> Any:
    """The parser gives every scalar as text."""
    if isinstance(value, Mapping):
        return {_as_read(key): _as_read(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_read(item) for item in value]
    return value if isinstance(value, str) else _scalar(value)


def _require_fields(text: str, changes: Mapping[str, Any], before: Mapping[str, Any]) -> None:
    """Editing by line can misjudge frontmatter of an odd shape, and then nothing must be written."""
    expected = {key: _as_read(value) for key, value in {**before, **changes}.items() if value is not None}
    try:
        found = parse_frontmatter(text).fields
    except SkillFileError as error:
        raise InputError(f"the skill would not load: {error}") from None
    if found != expected:
        raise CatalogError("the frontmatter cannot be changed without harming other fields; edit the file by hand")
