"""Where a skill that loads breaks the open standard (agentskills.io), or does not say what its author thinks."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from skillsearch.loading.fields import FALSE_WORDS, HIDING_FLAG, KNOWN_FIELDS, TRUE_WORDS, canonical, canonical_fields
from skillsearch.loading.files import SKILL_FILE, folder_name
from skillsearch.loading.frontmatter import Frontmatter
from skillsearch.skill import Skill

MAX_CHARS = {"name": 64, "description": 1024, "compatibility": 500}
TYPO_LIKENESS = 0.85

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NOT_TEXT = re.compile(r"[-+]?\d+(?:\.\d+)?|\d{4}-\d\d-\d\d|true|false|yes|no|on|off|null|~", re.IGNORECASE)
_MISPLACED_FLAG = re.compile(rf"^[^\S\n]++{HIDING_FLAG.replace('-', '[-_]')}:\s*true", re.IGNORECASE | re.MULTILINE)

Fault = tuple[str, str]  # a top-level key ("" for the whole file), and what is wrong with its fix


def name_fault(name: str) -> str | None:
    """Why the standard refuses this name and what it would take, or None if the name is fine."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", name).lower())
    proper = "-".join(words)[: MAX_CHARS["name"]].rstrip("-")
    if proper and proper == name:
        return None
    rule = f"a name is 1 to {MAX_CHARS['name']} lowercase letters, digits and single inner hyphens"
    return f"{rule}, and {name!r} is not; use '{proper or 'my-skill'}'"


def find_faults(skill: Skill, path: Path, document: Callable[[], Frontmatter]) -> Iterator[Fault]:
    """`document` is called only where the parsed fields cannot tell."""
    fields = canonical_fields(skill.frontmatter)
    if path.name != SKILL_FILE:
        yield "", f"other tools look for {SKILL_FILE} in capitals; rename the file"
    name = fields.get("name")
    if isinstance(name, str) and (name := unicodedata.normalize("NFC", name.strip())):
        if fault := name_fault(name):
            yield "name", fault
        if name != (folder := folder_name(path)):
            yield "name", f"the name {name!r} differs from its folder, {folder!r}; rename one of them"
        if _NOT_TEXT.fullmatch(name) and document().typed("name").startswith(name):
            yield "name", f"other tools do not read {name} as text; put it in quotes"
    for key in ("description", "compatibility"):
        if isinstance(text := fields.get(key), str) and len(text := text.strip()) > MAX_CHARS[key]:
            yield key, f"the {key} has {len(text):,} characters and the standard allows {MAX_CHARS[key]:,}; shorten it"
    if " #" in f" {skill.description}" and document().typed("description").startswith(skill.description):
        yield "description", "other tools cut the description at ' #', as a comment; put it in quotes"
    if _CONTROL.search(skill.description):
        yield "description", "the description holds control characters; remove them, or write a backslash as \\\\"
    for key, kind, form in (("compatibility", str, "one text"), ("metadata", dict, "indented 'key: value' lines")):
        if fields.get(key) and not isinstance(fields[key], kind):
            yield key, f"the standard wants {key} as {form}; rewrite it so"
    yield from _flag_faults(skill, document)
    yield from _key_faults(skill)


def _flag_faults(skill: Skill, document: Callable[[], Frontmatter]) -> Iterator[Fault]:
    for key, value in skill.frontmatter.items():
        if canonical(key) in (HIDING_FLAG, "user-invocable") and str(value).lower() not in TRUE_WORDS + FALSE_WORDS:
            yield key, f"{key} is {value!r}; write true or false"
        elif "invocation" in str(value) and not skill.hidden and _MISPLACED_FLAG.search("\n " + document().typed(key)):
            yield key, f"{HIDING_FLAG} is indented under '{key}', where it hides nothing; move it to the margin"


def _key_faults(skill: Skill) -> Iterator[Fault]:
    for key in skill.frontmatter:
        if canonical(key) in KNOWN_FIELDS:
            if key != key.lower():
                yield key, f"other tools do not know '{key}'; write '{key.lower()}'"
        elif meant := _meant_field(canonical(key)[:99]):
            yield key, f"'{key}' is no known field and has no effect; did you mean '{meant}'?"
        elif " " in key:
            yield key, f"'{key}:' is read as a field; if it continues the line above, quote that value as a whole"


@lru_cache
def _meant_field(key: str) -> str | None:
    return next(iter(get_close_matches(key, KNOWN_FIELDS, 1, TYPO_LIKENESS)), None)
