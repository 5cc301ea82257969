"""What an author should fix in one SKILL.md that loads, as far as the file alone shows."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from skillsearch._util.text import near_names
from skillsearch.frontmatter import fields
from skillsearch.frontmatter.document import Frontmatter
from skillsearch.loading.examples import skill_examples
from skillsearch.loading.io import SKILL_FILE, folder_name, spell_symbols
from skillsearch.render import MAX_DESCRIPTION_CHARS
from skillsearch.skill import Skill

MAX_CHARS = {"name": 64, "description": MAX_DESCRIPTION_CHARS, "compatibility": 500}  # in the open standard
MIN_TYPO_SIMILARITY = 85  # out of 100
MIN_SPECIFIC_WORDS = 2  # in a description, beyond the skill's name and `_VAGUE_WORDS`

_VAGUE_WORDS = frozenset(Path(__file__).with_name("vague_words.txt").read_text("utf-8").split())
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,3}|[^\W_]+")  # Thai, Chinese and Japanese have no spaces
# What `skillsearch new` and other generators write for the author to replace.
_TEMPLATE_DESCRIPTION = re.compile(
    r"\[?(?:TODO|TBD|FIXME)(?:[:\]]| +[-\u2013\u2014] |\.?$)|Replace with description|Say what \S+ does, and when"
    r"|(?i:(?:an? )?(?:\w+ )?(?:description of|describe) what (?:this|the|your) skill does)"
)
_TEMPLATE_LINES = ("Give the first step, and how to tell that it worked.", "Show one request, and a good result.")
# With a subject, as in "only when the user asks for a chart", the words say what the skill is for.
_ONLY_WHEN_ASKED = r"""(?ix)
    (?: (?:^|[.;:(]\ ?|\b(?:use|run|invoke|trigger|activate|load)\w{0,2}\ (?:(?:this|it|skill)\ ){0,2}) only\ \b
        (?:(?:use|run|invoke|trigger|activate|load)\w{0,2}\ (?:(?:this|it|skill)\ ){0,2})?
        (?:when|if)\ (?:i\ |the\ user\ |users?\ )? (?:(?:explicit|direct|manual|specifical)ly\ )?
        (?:ask|request|invoke|name|call)(?:s|e?d)?
        (?:\ (?:explicitly|for|to|with|via|use|it|this|skill|by\ the\ user)\b)*
      | \b(?:never|do\ not|don't)\ (?:auto-?(?:trigger|invoke|load)|(?:trigger|invoke|load|activate)\ automatically)
      | \b(?:manual|explicit)\ invocation\ only )
    (?: \ by\ name | [.;)] | $ | \ `?[/$] )"""
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NOT_TEXT = re.compile(r"[-+]?\d+(?:\.\d+)?|\d{4}-\d\d-\d\d|true|false|yes|no|on|off|null|~", re.IGNORECASE)
_MISPLACED_FLAG = re.compile(rf"(?im)^[^\S\n]++{fields.HIDING_FLAG.replace('-', '[-_]')}:\s*true")

_Fault = tuple[str, str]  # a top-level key ("" for the whole file), and what is wrong with its fix
Remark = tuple[str, int]  # a message and its line


def lint(skill: Skill, path: Path, document: Frontmatter) -> tuple[list[Remark], list[Remark]]:
    """The skill's warnings and notes."""
    faults = [*_standard_faults(skill, path, document), *_key_faults(skill, document), *_unfinished(skill)]
    faults += _example_faults(skill)
    if not skill.hidden and re.search(_ONLY_WHEN_ASKED, skill.description):
        advice = f"words do not keep it from being offered, so add '{fields.HIDING_FLAG}: true'"
        faults.append(("description", f"the description says to use it only when asked; {advice}"))
    warnings = [(message, document.line_of(key)) for key, message in faults]
    unknown = [key for key in skill.frontmatter if fields.canonical(key) not in fields.KNOWN_FIELDS]
    explained = {key for key, _ in faults}
    own = [key for key in unknown if key not in explained]
    if not own:
        return warnings, []
    message = f"the standard has no field {', '.join(own)}; strict validators want your own fields under metadata"
    return warnings, [(message, document.line_of(own[0]))]


def name_fault(name: str) -> str | None:
    """Why the standard refuses this name and what it would take, or None if the name is fine."""
    words = re.findall(r"[^\W_]+", spell_symbols(unicodedata.normalize("NFC", name).lower()))
    proper = "-".join(words)[: MAX_CHARS["name"]].rstrip("-")
    if proper and proper == name:
        return None
    rule = f"a name is 1 to {MAX_CHARS['name']} lowercase letters, digits and single inner hyphens"
    return f"{rule}, and {name!r} is not; use '{proper or 'my-skill'}'"


def _standard_faults(skill: Skill, path: Path, document: Frontmatter) -> Iterator[_Fault]:
    values = fields.canonical_fields(skill.frontmatter)
    if path.name != SKILL_FILE:
        yield "", f"other tools look for {SKILL_FILE} in capitals; rename the file"
    name = values.get("name")
    if isinstance(name, str) and name.strip():
        name = unicodedata.normalize("NFC", name.strip())
        folder = folder_name(path)
        if fault := name_fault(name):
            yield "name", fault
        if name != folder:
            yield "name", f"the name {name!r} differs from its folder, {folder!r}; rename one of them"
        if _NOT_TEXT.fullmatch(name) and document.typed("name").startswith(name):
            yield "name", f"other tools do not read {name} as text; put it in quotes"
    for key in ("description", "compatibility"):
        size = len(values[key].strip()) if isinstance(values.get(key), str) else 0
        if size > MAX_CHARS[key]:
            yield key, f"the {key} has {size:,} characters and the standard allows {MAX_CHARS[key]:,}; shorten it"
    if " #" in f" {skill.description}" and document.typed("description").startswith(skill.description):
        yield "description", "other tools cut the description at ' #', as a comment; put it in quotes"
    if _CONTROL.search(skill.description):
        yield "description", "the description holds control characters; remove them, or write a backslash as \\\\"
    for key, kind, form in (("compatibility", str, "one text"), ("metadata", dict, "indented 'key: value' lines")):
        if values.get(key) and not isinstance(values[key], kind):
            yield key, f"the standard wants {key} as {form}; rewrite it so"


def _key_faults(skill: Skill, document: Frontmatter) -> Iterator[_Fault]:
    """Advice never names a field that grants something: the author may have meant its opposite."""
    for key, value in skill.frontmatter.items():
        is_flag = fields.canonical(key) in (fields.HIDING_FLAG, "user-invocable")
        if is_flag and str(value).lower() not in fields.TRUE_WORDS + fields.FALSE_WORDS:
            yield key, f"{key} is {value!r}; write true or false"
        elif "invocation" in str(value) and not skill.hidden and _MISPLACED_FLAG.search("\n " + document.typed(key)):
            yield key, f"{fields.HIDING_FLAG} is indented under '{key}', where it hides nothing; move it to the margin"
        meant = _nearest_field(fields.canonical(key))
        if meant == fields.canonical(key):
            if key != key.lower():
                fix = "field names are lowercase" if meant in fields.GRANTING_FIELDS else f"write '{key.lower()}'"
                yield key, f"other tools do not know '{key}'; {fix}"
        elif meant:
            fix = "check its spelling" if meant in fields.GRANTING_FIELDS else f"did you mean '{meant}'?"
            yield key, f"'{key}' is no known field and has no effect; {fix}"
        elif " " in key:
            yield key, f"'{key}:' is read as a field; if it continues the line above, quote that value as a whole"


@lru_cache
def _nearest_field(key: str) -> str | None:
    if key in fields.KNOWN_FIELDS:
        return key
    # A different start, as in `enable-` for `disable-`, is another meaning and not a typo.
    alike = sorted(field for field in fields.KNOWN_FIELDS if field[:1] == key[:1] and abs(len(field) - len(key)) <= 2)
    return next(iter(near_names(key, alike, 1, MIN_TYPO_SIMILARITY)), None) if alike else None


def _example_faults(skill: Skill) -> Iterator[_Fault]:
    values = fields.canonical_fields(skill.frontmatter)
    for key, place in (("examples", values), ("metadata", fields.canonical_fields(values.get("metadata")))):
        if "examples" in place and not skill_examples({"examples": place["examples"]}):
            yield key, "its examples hold no request; write one on each line, below 'examples: |'"


def _unfinished(skill: Skill) -> Iterator[_Fault]:
    advice = "say what the skill does and when to use it, in the words of a request"
    if _TEMPLATE_DESCRIPTION.match(skill.description):
        yield "description", f"the description is still the template's; {advice}"
    elif fields.canonical_fields(skill.frontmatter).get("description") and not skill.hidden:
        common = _VAGUE_WORDS.union(_WORD.findall(skill.name.lower()))
        words = set(_WORD.findall(f"{skill.description} {skill.when_to_use}".lower()))
        specific = sum(common.isdisjoint((word, word.removesuffix("s"), word.removesuffix("es"))) for word in words)
        if specific < MIN_SPECIFIC_WORDS:
            yield "description", f"the description is too thin to route on; {advice}"
    if any(line in skill.body for line in _TEMPLATE_LINES):
        yield "", "the instructions are still the template's; replace them with the skill's own steps"
