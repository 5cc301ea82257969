"""Reads labelled queries: each skill's `evals/evals.json`, or a file of their own."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading.io import decode_text, read_regular_file, unify_newlines
from skillsearch.skill import Skill
from skillsearch.view import SkillView

EVALS = Path("evals", "evals.json")
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Case(NamedTuple):
    """A query that should find one of `relevant`. With none, it should not find `unwanted`, or if that is None, any."""

    query: str
    relevant: tuple[str, ...]
    unwanted: str | None = None


def cases_of_skills(skills: Iterable[Skill]) -> list[Case]:
    files = ((skill.name, skill.path.parent / EVALS) for skill in skills if skill.path)
    return [case for name, path in files if path.exists() for case in _skill_cases(name, path)]


def cases_of_file(path: Path, skills: Iterable[Skill]) -> list[Case]:
    """`relevant` holds names of skills or of their folders."""
    skills = list(skills)
    names = {skill.path.parent.name: skill.name for skill in skills if skill.path} | {s.name: s.name for s in skills}
    cases = []
    for where, row in _rows(path):
        relevant = row.get("relevant") if isinstance(row, dict) else None
        relevant = [relevant] if isinstance(relevant, str) else relevant
        if not isinstance(relevant, list):
            raise InputError(f'{where}: each line must be like {{"query": "...", "relevant": ["skill-name"]}}')
        labels = [str(label).strip() for label in relevant]
        if unknown := [label for label in labels if label not in names]:
            raise InputError(f"{where}: a model sees no skill named {unknown[0]!r}; see: skillsearch list")
        cases.append(Case(_query(row, where), tuple(names[label] for label in labels)))
    return cases


def _rows(path: Path) -> list[tuple[str, Any]]:
    """Each line's value, or each entry of one JSON array, with its place."""
    text = _text(path)
    if text.lstrip().startswith("["):
        return [(f"{path}: entry {number}", row) for number, row in enumerate(_parse(text, path), 1)]
    lines = enumerate(text.split("\n"), 1)
    return [(f"{path}:{number}", _parse(line, path, number)) for number, line in lines if line.strip()]


def _skill_cases(name: str, path: Path) -> Iterator[Case]:
    content = _parse(_text(path), path)
    rows = content.get("evals") if isinstance(content, dict) else content
    if not isinstance(rows, list):
        raise InputError(f'{path}: it must be {{"evals": [{{"prompt": ...}}]}} or [{{"query", "should_trigger"}}]')
    for number, row in enumerate(rows, 1):
        where = f"{path}: entry {number}"
        query, flag = _query(row, where), row.get("should_trigger", True)
        should_trigger = BOOLEANS.get(str(flag).strip().lower())
        if should_trigger is None:
            raise InputError(f"{where}: should_trigger must be true or false, not {flag!r}")
        yield Case(query, (name,)) if should_trigger else Case(query, (), name)


def _query(row: Any, where: str) -> str:
    query = row.get("query", row.get("prompt")) if isinstance(row, dict) else None
    if not isinstance(query, str) or not query.strip():
        raise InputError(f'{where}: it needs a "query" or a "prompt" with some text')
    return query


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


DEPTH = 10  # a skill ranked lower adds nothing to the mean reciprocal rank


class Miss(TypedDict):
    query: str
    expected: list[str]  # empty when `won` should not have been found
    won: str | None
    rank: int | None


class Confusion(TypedDict):
    skills: list[str]
    count: int


Evaluation = TypedDict(
    "Evaluation",
    {
        "mode": str,
        "queries": int,
        "hit@1": float,
        "hit@5": float,
        "mrr": float,
        "negatives": int,
        "false_triggers": int,
        "misses": list[Miss],
        "confused": list[Confusion],
    },
)


def evaluate(view: SkillView, cases: Sequence[Case]) -> Evaluation:
    """The three measures are shares, from 0 to 1, of the queries that should find a skill."""
    if not any(case.relevant for case in cases):
        raise InputError(
            'no query should find a skill. Give a skill an evals/evals.json like {"evals": [{"prompt": "..."}]}, '
            'or name a file with lines like {"query": "...", "relevant": ["skill-name"]}'
        )
    ranks: list[int | None] = []
    misses: list[Miss] = []
    for case in cases:
        result = view.skill_search(case.query, DEPTH)
        names = [hit["name"] for hit in result["results"]]
        won = names[0] if names else None
        rank = next((rank for rank, name in enumerate(names, 1) if name in case.relevant), None)
        if case.relevant:
            ranks.append(rank)
        if rank != 1 if case.relevant else won and case.unwanted in (won, None):
            misses.append({"query": case.query, "expected": list(case.relevant), "won": won, "rank": rank})
    pairs = Counter(
        tuple(sorted([miss["expected"][0], miss["won"]])) for miss in misses if miss["expected"] and miss["won"]
    )
    found = [rank for rank in ranks if rank]
    return {
        "mode": result["mode"],
        "queries": len(ranks),
        "hit@1": found.count(1) / len(ranks),
        "hit@5": sum(rank <= 5 for rank in found) / len(ranks),
        "mrr": sum(1 / rank for rank in found) / len(ranks),
        "negatives": len(cases) - len(ranks),
        "false_triggers": sum(not miss["expected"] for miss in misses),
        "misses": misses,
        "confused": [{"skills": list(pair), "count": count} for pair, count in pairs.most_common()],
    }
