"""Reads labelled queries: each skill's `evals/evals.json`, a file of their own, and the built-in ordinary turns."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch.errors import InputError, SkillFileError
from skillsearch.frontmatter.fields import FALSE_WORDS, TRUE_WORDS
from skillsearch.loading.io import decode_text, read_regular_file, unify_newlines
from skillsearch.skill import Skill
from skillsearch.view import fit_query

EVALS = Path("evals", "evals.json")
QUERY_KEYS = ("query", "prompt", "task")


class Case(NamedTuple):
    """A query that should find one of `relevant`. With none, `unwanted` should not be offered, or if None, no skill."""

    query: str
    relevant: tuple[str, ...]
    unwanted: str | None = None


def ordinary_turns() -> list[str]:
    """Model-written messages to a coding agent that need no skill. The ranker is never fitted on them."""
    return Path(__file__).with_name("ordinary_turns.txt").read_text("utf-8").strip().split("\n\n")


def cases_of_skills(skills: Iterable[Skill]) -> tuple[list[Case], list[str]]:
    """The queries in the skills' own files, and a warning for each file that was skipped, whole or in part."""
    cases = []
    warnings = []
    for skill in skills:
        if not (skill.path and (skill.path.parent / EVALS).exists()):
            continue
        faults: list[Exception] = []
        try:
            for where, row in _skill_rows(skill.path.parent / EVALS):
                try:
                    cases.append(_skill_case(skill.name, row, where))
                except InputError as error:
                    faults.append(error)
        except (InputError, OSError) as error:
            faults.append(error)
        if faults:
            more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
            warnings.append(f"skipped {faults[0]}{more}")
    return cases, warnings


def cases_of_file(path: Path, skills: Iterable[Skill]) -> list[Case]:
    """The queries in a file of `{"query", "relevant"}`, as JSON Lines or one array.

    `relevant` names any of `skills`, or their folders. A line that cannot be used raises an `InputError` that names it.
    """
    skills = list(skills)
    names = {skill.path.parent.name: skill.name for skill in skills if skill.path} | {s.name: s.name for s in skills}
    cases = []
    for where, row in _rows(path):
        relevant = row.get("relevant") if isinstance(row, dict) else None
        relevant = [relevant] if isinstance(relevant, str) else relevant
        if not isinstance(relevant, list):
            raise InputError(f'{where}: each line must be like {{"query": "...", "relevant": ["skill-name"]}}')
        labels = [str(label).strip() for label in relevant]
        for label in labels:
            if label not in names:
                raise InputError(f"{where}: a model sees no skill named {label!r}; see: skillsearch list")
        cases.append(Case(_query(row, where), tuple(names[label] for label in labels)))
    return cases


def _rows(path: Path) -> list[tuple[str, Any]]:
    """Each line's value, or each entry of one JSON array, with its place."""
    text = _text(path)
    if text.lstrip().startswith("["):
        return [(f"{path}: entry {number}", row) for number, row in enumerate(_parse(text, path), 1)]
    lines = enumerate(text.split("\n"), 1)
    return [(f"{path}:{number}", _parse(line, path, number)) for number, line in lines if line.strip()]


def _skill_rows(path: Path) -> list[tuple[str, Any]]:
    content = _parse(_text(path), path)
    rows = content.get("evals") if isinstance(content, dict) else content
    if not isinstance(rows, list):
        raise InputError(f'{path}: it must be {{"evals": [{{"prompt": ...}}]}} or [{{"query", "should_trigger"}}]')
    return [(f"{path}: entry {number}", row) for number, row in enumerate(rows, 1)]


def _skill_case(name: str, row: Any, where: str) -> Case:
    query = _query(row, where)
    flag = row.get("should_trigger", True)
    word = str(flag).strip().lower()
    if word not in TRUE_WORDS + FALSE_WORDS:
        raise InputError(f"{where}: should_trigger must be true or false, not {flag!r}")
    return Case(query, (name,)) if word in TRUE_WORDS else Case(query, (), name)


def _query(row: Any, where: str) -> str:
    for key in QUERY_KEYS:
        query = row.get(key) if isinstance(row, dict) else None
        if isinstance(query, str) and query.strip():
            return fit_query(query)
    raise InputError(f'{where}: it needs a "query", a "prompt" or a "task" with some text')


def _text(path: Path) -> str:
    try:
        return unify_newlines(decode_text(read_regular_file(str(path))))
    except (InputError, SkillFileError) as error:
        raise InputError(f"{path}: {error}") from error


def _parse(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        found = repr(text[error.pos : error.pos + 20]) if error.pos < len(text) else "the end"
        fault = f"{error.msg} at column {error.colno}, but found {found}"
        raise InputError(f"{path}:{line}: this is not JSON: {fault}. JSON has no comments or last commas") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}:{first_line}: this JSON is nested too deeply or holds too long a number") from error
