"""A host's JSON or TOML settings file, edited without losing anything that its user wrote."""

import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import MutableMapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from skillsearch._util.files import write_atomically
from skillsearch.errors import InputError, needs_extra
from skillsearch.loading.io import UNICODE, decode_with_encoding, unify_newlines

Table = MutableMapping[str, Any]
BY_HAND = "Nothing was changed. Mend the file, or add by hand what --print shows"


class SettingsFile:
    """Change `content`, then `save()`. With `blank`, it starts empty whatever the file holds."""

    def __init__(self, path: Path, blank: bool = False) -> None:
        self.path, self._real = path, Path(os.path.realpath(path))  # a link into a dotfiles repository stays a link
        self._is_toml = path.suffix == ".toml"
        try:
            text = "" if blank or not self._real.exists() else _decode(self._real.read_bytes())
            self._text, self._newline = unify_newlines(text), "\r\n" if "\r\n" in text else "\n"
            self.content = tomllib.loads(self._text) if self._is_toml else _parse_json(self._text)
            self._before = deepcopy(self.content)
        except (ValueError, RecursionError) as error:
            raise self.refusal(error) from error

    @property
    def changed(self) -> bool:
        return self.content != self._before

    def refusal(self, reason: object) -> InputError:
        return InputError(f"cannot use {self.path}: {reason}. {BY_HAND}")

    def render(self) -> str:
        try:
            if self._is_toml:
                return _edit_toml(self._text, self._before, self.content)
            indent = match[0] if (match := re.search(r'(?m)^[ \t]+(?=")', self._text)) else "  "
            return json.dumps(self.content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"
        except ValueError as error:
            raise self.refusal(error) from error

    def check(self) -> None:
        """Refuse now what `save` could not write."""
        self.render()
        if self._real.exists() and not os.access(self._real, os.W_OK):
            raise self.refusal("it is read-only")

    def save(self) -> None:
        """As UTF-8 with no byte order mark, which is all that every host reads."""
        data = self.render().replace("\n", self._newline).encode(errors="backslashreplace")
        self._real.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self._real, [data], private=not self._real.exists())  # private: hosts add secrets to these


def _decode(data: bytes) -> str:
    encoding = decode_with_encoding(data)[1] if data else "ascii"
    if encoding not in UNICODE:  # a wrong guess would be written back for good
        raise ValueError(f"it is not Unicode, perhaps {encoding}; save it as UTF-8")
    return data.decode(encoding).removeprefix("\ufeff")


def _edit_toml(text: str, before: Table, after: Table) -> str:
    """Append the changes, or else make them in place. tomlkit can misplace a key, so the result is read back."""
    with needs_extra("mcp"):
        import tomlkit

    changes = _changes(before, after)
    appended = f"{text.rstrip()}\n\n{tomlkit.dumps(changes)}" if text.strip() else tomlkit.dumps(changes)
    for in_place in (False, True):
        with suppress(ValueError, tomlkit.exceptions.TOMLKitError):
            edited = tomlkit.dumps(_apply(changes, tomlkit.parse(text))) if in_place else appended
            if tomllib.loads(edited) == after:
                return edited
    raise ValueError("the entry cannot be added to it without moving other settings")


def _changes(before: Table, after: Table) -> Table:
    return {
        key: _changes(before[key], value) if isinstance(before.get(key), dict) else value
        for key, value in after.items()
        if before.get(key) != value
    }


def _apply(changes: Table, table: Table) -> Table:
    for key, value in changes.items():
        if isinstance(value, dict) and key in table:
            _apply(value, table[key])
        else:
            table[key] = value
    return table


def _parse_json(text: str) -> Table:
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats) if text.strip() else {}
    except json.JSONDecodeError as error:
        is_comment = error.doc.startswith(("//", "/*", "#"), error.pos)
        fault = "has a comment, which rewriting it would lose" if is_comment else f"is not valid JSON ({error.msg})"
        raise ValueError(f"line {error.lineno} {fault}") from error
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    return content


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the key {key!r} twice, and rewriting it would lose one")
    return table
