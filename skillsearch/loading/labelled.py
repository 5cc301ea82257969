"""Reads labelled queries: what a user said, and the skills that it does or does not need."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading.io import decode_text, read_regular_file, unify_newlines

QUERY_KEYS = ("query", "prompt", "task")
ROW_SHAPE = 'each line must be like {"query": "...", "relevant": ["skill-name"]}'


class Case(NamedTuple):
    """A query that needs one of `relevant` and none of `unwanted`. If both are empty, it needs no skill at all."""

    place: str  # the file, and the line or entry
    query: str
    relevant: tuple[str, ...]
    unwanted: tuple[str, ...]  # the row's `not`
    history: tuple[str, ...]  # the user's earlier messages, oldest first
    by_model: bool = False  # the row has `"written_by": "model"`


def read_cases(path: Path) -> Iterator[Case | InputError]:
    """Each row of a file of JSON Lines or of one array, or the fault in it, whose message starts with its place.

    Skills' names are as typed. A file that is not text, or is a broken array, is one fault. Raises `OSError`.
    """
    try:
        text = _read_text(path)
        is_array = text.lstrip().startswith("[")
        entries = _parse_json(text, path) if is_array else text.split("\n")
    except InputError as fault:
        yield fault
        return
    for number, entry in enumerate(entries, 1):
        try:
            if is_array:
                yield parse_case(entry, f"{path}: entry {number}")
            elif entry.strip():
                yield parse_case(_parse_json(entry, path, number), f"{path}:{number}")
        except InputError as fault:
            yield fault


def parse_case(row: object, place: str) -> Case:
    """The case in a row's JSON value. Other keys are ignored. Raises an `InputError` that starts with `place`."""
    if not isinstance(row, dict):
        raise InputError(f"{place}: {ROW_SHAPE}")
    unwanted = _names(row, "not", place)
    if row.get("relevant") is None and not unwanted:
        raise InputError(f"{place}: {ROW_SHAPE}")
    relevant = _names(row, "relevant", place)
    return Case(place, _query(row, place), relevant, unwanted, _history(row, place), row.get("written_by") == "model")


def read_json(path: Path) -> Any:
    """A file's one JSON value. Raises `OSError`, or an `InputError` that starts with the place."""
    return _parse_json(_read_text(path), path)


def _query(row: dict[str, Any], place: str) -> str:
    for key in QUERY_KEYS:
        query = row.get(key)
        if isinstance(query, str) and query.strip():
            return query
    raise InputError(f'{place}: it needs a "query", a "prompt" or a "task" with some text')


def _names(row: dict[str, Any], key: str, place: str) -> tuple[str, ...]:
    names = _as_list(row.get(key))
    for name in names:
        if type(name) not in (str, int, float) or not str(name).strip():  # a skill may be named 2048
            raise InputError(f'{place}: "{key}" must be a skill\'s name or a list of names, but has {_quote(name)}')
    return tuple(str(name).strip() for name in names)


def _history(row: dict[str, Any], place: str) -> tuple[str, ...]:
    messages = _as_list(row.get("history"))
    for message in messages:
        if not isinstance(message, str):
            wanted = "the user's earlier messages, as one text or a list of texts"
            raise InputError(f'{place}: "history" must be {wanted}, but has {_quote(message)}')
    return tuple(message for message in messages if message.strip())


def _as_list(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _quote(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list in its list"
    return json.dumps(value)


def _read_text(path: Path) -> str:
    try:
        return unify_newlines(decode_text(read_regular_file(str(path))))
    except (InputError, SkillFileError) as error:
        raise InputError(f"{path}: {error}") from error


def _parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        found = repr(text[error.pos : error.pos + 20]) if error.pos < len(text) else "the end"
        fault = f"{error.msg} at column {error.colno}, but found {found}"
        raise InputError(f"{path}:{line}: this is not JSON: {fault}. JSON has no comments or last commas") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}:{first_line}: this JSON is nested too deeply or holds too long a number") from error
