"""Checks on the names and text that callers hand to the catalog."""

import re

from skillsearch._util.text import check_text
from skillsearch.errors import InputError
from skillsearch.loading.discovery import DEPENDENCY_FOLDERS
from skillsearch.loading.io import spell_symbols

MAX_FOLDER_CHARS = 64  # the keys of a lock file depend on it
MAX_BODY_CHARS = 1_000_000
MAX_SPELLING_CHARS = 2000  # of a source's address, with any skill after it
_WORD_BREAK = re.compile(r"[\s:-]+")
WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\..*)?")


def check_utf8(what: str, text: object, limit: int = MAX_BODY_CHARS, *, may_be_empty: bool = False) -> str:
    """Return `text`, or raise `InputError` unless it is text that can be saved as UTF-8."""
    checked = check_text(what, text, limit, may_be_empty=may_be_empty)
    if re.search("[\ud800-\udfff]", checked):
        raise InputError(f"the {what} holds half of a surrogate pair, which is not text; decode it properly")
    return checked


def check_new_name(name: object) -> str:
    """A name that the open standard allows, and that every system takes for a folder."""
    from skillsearch.loading.lint import MAX_CHARS, name_fault  # brings in the parser, which an agent may never need

    text = check_utf8("name", name, MAX_CHARS["name"])
    if fault := name_fault(text):
        raise InputError(fault)
    if text != folder_for(text):
        raise InputError(f"a folder named {text!r} has a meaning of its own; use {folder_for(text)!r}")
    return text


def folder_for(name: str) -> str:
    """The folder for a skill: one harmless path component, whatever the name holds. It maps itself to itself."""
    spelled = spell_symbols(name.lower())
    folder = re.sub(r"[^\w.]+", "-", spelled).lstrip("-.")[:MAX_FOLDER_CHARS].rstrip("-.") or "skill"
    if WINDOWS_DEVICE.fullmatch(folder) or folder in DEPENDENCY_FOLDERS:
        return folder_for(f"{folder.replace('.', '-')}-skill")
    return folder


def same_name(typed: str, name: str) -> bool:
    """Whether `typed` means the skill `name`: it is its folder, or differs only in case and in how words are joined."""
    return typed.lower() == folder_for(name) or _WORD_BREAK.split(typed.lower()) == _WORD_BREAK.split(name.lower())
