"""Changes values in TOML text, and leaves each comment where it was."""

import re
import tomllib
from collections.abc import MutableMapping
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from skillsearch.errors import needs_extra

Table = MutableMapping[str, Any]

_CODE = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|[^#])*+""")  # a line up to its comment


class _Line(NamedTuple):
    """A line that is neither blank nor only a comment."""

    text: str
    table: str  # its header, which tells apart equal lines
    above: list[str]  # the comments and blank lines since the last such line


def edit_toml(text: str, before: Table, after: Table) -> str:
    """Append the changes, or else make them in place. tomlkit can misplace a key, so the result is read back."""
    with needs_extra("mcp"):
        import tomlkit

    added = tomlkit.dumps(_additions(before, after))
    appended = f"{text.rstrip()}\n\n{added}" if text.strip() else added
    for in_place in (False, True):
        with suppress(ValueError, tomlkit.exceptions.TOMLKitError):
            edited = appended
            if in_place:
                edited = _with_comments_of(text, tomlkit.dumps(_apply(before, after, tomlkit.parse(text))))
            if tomllib.loads(edited) == after:
                return edited
    raise ValueError("it cannot be edited without moving other settings")


def _additions(before: Table, after: Table) -> Table:
    return {
        key: _additions(before[key], value) if isinstance(before.get(key), dict) else value
        for key, value in after.items()
        if before.get(key) != value
    }


def _apply(before: Table, after: Table, document: Table) -> Table:
    for key in before.keys() - after.keys():
        del document[key]
    for key, value in after.items():
        if isinstance(value, dict) and isinstance(before.get(key), dict):
            _apply(before[key], value, document[key])
        elif before.get(key) != value:
            document[key] = value
    return document


def _with_comments_of(text: str, edited: str) -> str:
    """The settings of `edited` among the comments of `text`. To tomlkit, those above a table belong to the last one."""
    old, ending = _read_lines(text)
    new, _ = _read_lines(edited)
    matcher = SequenceMatcher(None, [line[:2] for line in old], [line[:2] for line in new], autojunk=False)
    lines: list[str] = []
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        if change == "equal":
            lines += [each for line in old[start:end] for each in (*line.above, line.text)]
            continue
        added = [line.text for line in new[new_start:new_end]]
        for line in old[start:end]:
            comment = _CODE.sub("", line.text, count=1)
            is_lost = comment and not any(each.endswith(comment) for each in added)
            if is_lost or "".join(line.above).strip():
                lines += line.above
            if is_lost:
                lines.append(comment)
        for each in added:
            lines += ["", each] if each.startswith("[") else [each]
    return "\n".join(lines + ending).strip("\n") + "\n"


def _read_lines(text: str) -> tuple[list[_Line], list[str]]:
    """The lines that hold settings, and what follows the last."""
    lines = []
    table = ""
    above: list[str] = []
    for line in text.split("\n"):
        if line.strip()[:1] in ("", "#"):
            above.append(line)
            continue
        if line.lstrip().startswith("["):
            table = line
        lines.append(_Line(line, table, above))
        above = []
    return lines, above
