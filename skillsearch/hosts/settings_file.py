"""A host's JSON or TOML settings file, edited without losing what its user wrote or what the host saves meanwhile."""

import os
import shutil
import time
import tomllib
from contextlib import ExitStack, suppress
from copy import deepcopy
from pathlib import Path

from skillsearch._util.files import write_atomically
from skillsearch.errors import InputError
from skillsearch.hosts.json_edit import edit_json, parse_json
from skillsearch.hosts.toml_edit import edit_toml
from skillsearch.loading.io import UNICODE, decode_with_encoding, unify_newlines

BY_HAND = "It was not changed. Mend it, or add by hand what --print shows"
LOCK_TRIES = 100
LOCK_PAUSE_S = 0.02


class SettingsFile:
    """One reading of a settings file. Change `content`, then `save()`.

    `blank` starts empty, whatever the file holds. `allow_comments` accepts JSON with comments, for which some
    hosts ignore the whole file. Raises `InputError` if the file cannot be read as it was meant.
    """

    def __init__(self, path: Path, blank: bool = False, allow_comments: bool = False) -> None:
        self.path = path
        self._real = Path(os.path.realpath(path))  # a link into a dotfiles repository stays a link
        self._is_toml = path.suffix == ".toml"
        self._data = None if blank else self._read()
        self.exists = self._data is not None
        try:
            text = _decode(self._data) if self._data else ""
            self._text = unify_newlines(text)
            self._newline = "\r\n" if "\r\n" in text else "\n"
            self.content = tomllib.loads(self._text) if self._is_toml else parse_json(self._text, allow_comments)
            self._before = deepcopy(self.content)
        except (ValueError, RecursionError) as error:
            raise self.refusal(error) from error

    @property
    def changed(self) -> bool:
        """Whether `content` differs from the file."""
        return self.content != self._before

    def refusal(self, reason: object) -> InputError:
        """The error to raise when this file cannot be edited."""
        return InputError(f"cannot use {self.path}: {reason}. {BY_HAND}")

    def render(self) -> str:
        """The file's text with the changes made. Raises `InputError` if they cannot be saved."""
        if self.exists and not os.access(self._real, os.W_OK):
            raise self.refusal("it is read-only")
        edit = edit_toml if self._is_toml else edit_json
        try:
            return edit(self._text, self._before, self.content)
        except ValueError as error:
            raise self.refusal(error) from error

    def save(self, delete_if_empty: bool = False) -> bool:
        """Write the file as UTF-8 with no byte order mark, which every host reads.

        Returns False, with nothing written, if another program has changed the file since it was read.
        """
        text = self.render()
        delete = delete_if_empty and text.strip() in ("", "{}") and not self.path.is_symlink()
        draft = self._real.with_name(f".{self._real.name}.{os.urandom(6).hex()}.tmp")
        self._real.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as cleanup:
            cleanup.callback(draft.unlink, missing_ok=True)
            # Private, since hosts add secrets to these files. The slow part comes before the last look at the file.
            write_atomically(draft, [text.replace("\n", self._newline).encode(errors="backslashreplace")], private=True)
            if self.exists:
                with suppress(FileNotFoundError):
                    shutil.copymode(self._real, draft)
            _take_hosts_lock(self.path, cleanup)
            if self._read() != self._data:
                return False
            if delete:
                self._real.unlink()
            else:
                draft.replace(self._real)
            return True

    def _read(self) -> bytes | None:
        try:
            return self._real.read_bytes()
        except FileNotFoundError:
            return None


def _take_hosts_lock(path: Path, cleanup: ExitStack) -> None:
    """Claude Code holds the folder `FILE.lock` while it saves. One that stays was left by a killed process."""
    lock = path.with_name(f"{path.name}.lock")
    for _ in range(LOCK_TRIES):
        with suppress(FileExistsError):
            lock.mkdir()
            cleanup.callback(lock.rmdir)
            return
        time.sleep(LOCK_PAUSE_S)


def _decode(data: bytes) -> str:
    encoding = decode_with_encoding(data)[1]
    if encoding not in UNICODE:  # a wrong guess would be written back for good
        raise ValueError(f"it is not Unicode, perhaps {encoding}; save it as UTF-8")
    return data.decode(encoding).removeprefix("\ufeff")
