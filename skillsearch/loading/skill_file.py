"""Turns the bytes of a SKILL.md into a `Skill`, with a warning for each repair."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

from skillsearch.errors import InputError, SkillFileError
from skillsearch.frontmatter import fields
from skillsearch.frontmatter.document import Frontmatter, parse_frontmatter
from skillsearch.frontmatter.yaml import fold
from skillsearch.loading.io import UNICODE, decode_with_encoding, folder_name, unify_newlines
from skillsearch.skill import Notice, Reading, Skill

MAX_FIRST_LINE_CHARS = 300  # of a description taken from the body
MAX_NAME_CHARS = 255  # the longest name that loads, as for a folder's

_NOT_IN_A_NAME = re.compile(r"[\x00-\x1f\x7f-\x9f\\/]|^\.+$")
_HEADING_MARKS = re.compile(r"^#++\s*")
_FIRST_LINE = re.compile(r"<!--(?:[^-]++|-(?!->))*+(?:-->)?|^[^\w\n<]*+(?!<!--)<?\w.*", re.MULTILINE)

_EQUALS = r"""["']?[^\S\n]*+[:：=]\s*+["']?"""
_HIDDEN = rf"{fields.HIDING_FLAG.replace('-', '[-_ ]?')}{_EQUALS}(?:{'|'.join(fields.TRUE_WORDS)})"
_FLAG = rf"(?:(?P<hidden>{_HIDDEN})|(?P<fork>context{_EQUALS}fork))\b"
# In valid YAML, an unclosed quote above can take in an unindented flag. In broken YAML, a flag can be anywhere.
_UNINDENTED_FLAG = re.compile(rf"\n{_FLAG}", re.IGNORECASE)
_FLAG_STARTING_A_LINE = re.compile(rf"""^[^\w#\n]*+(?:#.*+|{_FLAG})""", re.IGNORECASE | re.MULTILINE)
_FLAG_ENDING_A_LINE = re.compile(rf"""^[^\S\n]*+#.*+|\b{_FLAG}["',;]*+[^\S\n]*+$""", re.IGNORECASE | re.MULTILINE)

Parse = Callable[[bytes], Frontmatter]
_Faults = list[tuple[int, str]]  # a line, and what is wrong there


def parse_skill(
    data: bytes, path: Path, scope: str = "project", plugin: str = "", parse: Parse | None = None
) -> Reading:
    """Read a SKILL.md. Its content hash is the file's SHA-256, and a `plugin`'s name goes before its own.

    `parse` stands in for `read_document`, for a caller that wants the document too.
    Raises `SkillFileError` if it is empty or binary, or its frontmatter is never closed or is past a limit.
    """
    document = (parse or read_document)(data)
    digest = hashlib.sha256(data).hexdigest()
    values = fields.canonical_fields(document.fields)
    metadata = fields.canonical_fields(values.get("metadata"))
    faults: _Faults = []
    name = _name(document, values, path, faults)
    description = _description(document, values, faults)
    if document.fences is None:
        faults = [(1, "no frontmatter: the folder's name and the first line stand in; add a name and a description")]
    if plugin and not name.startswith(f"{plugin}:"):
        name = f"{plugin}:{name}"
    flags = _safety_flags(document)
    version = values.get("version") or metadata.get("version")
    when_to_use = values.get("when-to-use", "")
    lists = [place.get(key) for place in (values, metadata) for key in fields.KEYWORD_FIELDS]
    skill = Skill(
        name=name,
        description=description,
        body=document.body.strip("\n").rstrip(),
        keywords=tuple(dict.fromkeys(word for words in lists for word in fields.as_items(words))),
        path=path,
        scope=scope,
        version=version if version and isinstance(version, str) else None,
        digest=digest,
        frontmatter=document.fields,
        when_to_use=when_to_use.strip() if isinstance(when_to_use, str) else "; ".join(fields.as_items(when_to_use)),
        hidden="hidden" in flags,
        fork="fork" in flags,
        requires_tools=tuple(fields.as_tools(metadata.get("requires-tools", ""))),
    )
    return Reading(skill, digest, [Notice(path, message, line) for line, message in (*document.repairs, *faults)])


def read_document(data: bytes) -> Frontmatter:
    """Decode a SKILL.md and split it into fields and body. Raises as `parse_skill` does."""
    try:
        text, encoding = decode_with_encoding(data)
    except InputError as error:
        raise SkillFileError(f"{error}; save the skill as UTF-8 text") from error
    if not text or text.isspace():
        raise SkillFileError("it is empty; write frontmatter with a name and a description, then the instructions")
    document = parse_frontmatter(unify_newlines(text))
    if encoding not in UNICODE:
        document.repairs.insert(0, (1, f"it is not Unicode and was read as {encoding}; save it as UTF-8"))
    return document


def _name(document: Frontmatter, values: dict[str, Any], path: Path, faults: _Faults) -> str:
    name = values.get("name", "")
    if isinstance(name, str):
        name = name.strip()
        if 0 < len(name) <= MAX_NAME_CHARS and not _NOT_IN_A_NAME.search(name):
            return unicodedata.normalize("NFC", name)
    folder = _NOT_IN_A_NAME.sub("-", folder_name(path)).strip() or "skill"
    fault = "the name holds a slash or is not one short line of text" if name else "it has no name"
    faults.append((document.line_of("name"), f"{fault}, so the folder's stands in; write 'name: {folder}'"))
    return folder


def _description(document: Frontmatter, values: dict[str, Any], faults: _Faults) -> str:
    description = values.get("description", "")
    if description and not isinstance(description, str):
        faults.append((document.line_of("description"), "YAML reads this as a list or map; put it in quotes"))
        return fold(document.typed("description")) or " ".join(fields.as_items(description))
    if description and not description.isspace():
        return str(description)
    fault = "it has no description, so the first line stands in; add one that says what it does and when to use it"
    faults.append((document.line_of("description"), fault))
    lines = (match[0] for match in _FIRST_LINE.finditer(document.body) if not match[0].startswith("<!--"))
    return _HEADING_MARKS.sub("", next(lines, "").strip())[:MAX_FIRST_LINE_CHARS]


def _safety_flags(document: Frontmatter) -> set[str | None]:
    """Which of "hidden" and "fork" are set. If the frontmatter is ambiguous, a flag counts as set."""
    patterns = (_UNINDENTED_FLAG,) if document.is_yaml else (_FLAG_STARTING_A_LINE, _FLAG_ENDING_A_LINE)
    # If no frontmatter was recognised, its fields may still stand above the first code block.
    source = document.source if document.fences else document.body.partition("```")[0]
    flags = {match.lastgroup for pattern in patterns for match in pattern.finditer("\n" + source)}
    for key, value in document.fields.items():
        spelled = fields.canonical(key).replace("-", "")
        word = value.strip().lower() if isinstance(value, str) else value
        if spelled == "context" and word == "fork":
            flags.add("fork")
        if spelled == "disablemodelinvocation" and word not in ("", "null", "~", *fields.FALSE_WORDS):
            flags.add("hidden")
    return flags
