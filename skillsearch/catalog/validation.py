"""Checks on the names and text that callers hand to the catalog."""

import re

from skillsearch.errors import InputError
from skillsearch.loading.discovery import DEPENDENCY_FOLDERS
from skillsearch.loading.lint import MAX_CHARS, name_fault

MAX_NAME_CHARS, MAX_DESCRIPTION_CHARS = MAX_CHARS["name"], MAX_CHARS["description"]
MAX_BODY_CHARS = 1_000_000
WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\..*)?")


def check_text(what: str, text: object, limit: int = MAX_BODY_CHARS, *, may_be_empty: bool = False) -> str:
    if not isinstance(text, str):
        raise InputError(f"the {what} must be text, not {type(text).__name__}")
    if not (may_be_empty or text.strip()):
        raise InputError(f"the {what} is empty")
    if len(text) > limit:
        raise InputError(f"the {what} has {len(text):,} characters; the limit is {limit:,}")
    if re.search("[\ud800-\udfff]", text):
        raise InputError(f"the {what} holds half of a surrogate pair, which is not text; decode it properly")
    return text


def check_new_name(name: object) -> str:
    """A name that the open standard allows, and that every system takes for a folder."""
    text = check_text("name", name, MAX_NAME_CHARS)
    if fault := name_fault(text):
        raise InputError(fault)
    if text != folder_name(text):
        raise InputError(f"a folder named {text!r} has a meaning of its own; use {folder_name(text)!r}")
    return text


def folder_name(name: str) -> str:
    """The folder for a skill: one harmless path component, whatever the name holds. It maps itself to itself."""
    folder = re.sub(r"[^\w.]+", "-", name.lower()).lstrip("-.")[:MAX_NAME_CHARS].rstrip("-.") or "skill"
    if WINDOWS_DEVICE.fullmatch(folder) or folder in DEPENDENCY_FOLDERS:
        return folder_name(f"{folder.replace('.', '-')}-skill")
    return folder
