"""Drops the hosts' exact wrappers from a message, and finds its other tagged blocks, which may hold the request."""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import NamedTuple

# Those of Claude Code, Codex, Cursor, Cline and Copilot, in that order, and of our own menu.
HOST_TAGS = frozenset(
    """system-reminder ide_opened_file ide_selection ide_diagnostics new-diagnostics command-name command-message
    local-command-stdout local-command-stderr local-command-caveat bash-input bash-stdout bash-stderr
    user-prompt-submit-hook task-notification
    environment_context turn_aborted user_shell_command subagent_notification
    additional_data user_info system_reminder open_and_recently_viewed_files
    environment_details
    environment_info workspace_info editorContext reminderInstructions current_datetime
    skills""".split()  # noqa: SIM905
)
HOST_NOTICES = ("<task-notification>", "<subagent_notification>")  # the text after one is the host's too

# Patterns for rare inputs are left to `re` to compile on first use, which keeps the import quick.
_TAG = r"<(?P<closes>/?)(?P<name>[^\W\d][\w:.-]{0,80})(?: [^<>\n]{0,300})?>"
_USER_TAG = r"(?:user|human)[_-]?(?:query|message|request|input|prompt)?|task|query|question|request|command-args"
_HOST_MARK = r"\[(?:Request interrupted by user(?: for tool use)?|Image #\d+|Pasted text #\d+(?: \+\d+ lines)?)\]"
# A chat gateway opens a message with its channel and time, or with blocks of JSON.
_ENVELOPE = r"\A\s*\[[^\[\]\n]{0,100}\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d)? ?(?:Z|[A-Z]{3,4}[+\d-]{0,3})\] (?!.*\n\[)"
_METADATA = r"(?m)^(?:\w{1,20} ){1,3}\((?:untrusted[\w ,]{0,20}|metadata)\):\n```json\n[^`]*```"


class Section(NamedTuple):
    """A tagged block, or the text between two."""

    text: str
    tag: str | None = None


def split_sections(message: str) -> list[Section]:
    """The sections of a message, without what a host added to it."""
    if message.lstrip().startswith(HOST_NOTICES):
        return []
    if "```json" in message:
        message = re.sub(_METADATA, "", message)
    if "]" in message:
        message = re.sub(f"{_ENVELOPE}|{_HOST_MARK}", "", message)
    if "</" not in message:
        return [Section(message)]
    return [section for section in _sections(message) if section.tag not in HOST_TAGS]


def without_tags(section: Section) -> str:
    """The text of a section as if it had been typed."""
    if section.tag is None:
        return section.text
    texts = re.split(_TAG, section.text)[::3]  # the rest are the pattern's two groups
    return "\n\n".join([dedent(text) for text in texts])


def _sections(text: str) -> Iterator[Section]:
    """A block begins a line, or has a name of several words. So `<b>` in a sentence begins none."""
    tags = [*re.finditer(_TAG, text)]
    last_closing = {tag["name"]: tag.start() for tag in tags if tag["closes"]}
    position = 0
    open_name = None
    for tag in tags:
        name = tag["name"]
        if open_name:
            if tag["closes"] and name == open_name:
                yield Section(text[position : tag.end()], name)
                position = tag.end()
                open_name = None
        elif re.fullmatch(_USER_TAG, name):
            yield Section(dedent(text[position : tag.start()]))
            position = tag.end()
        elif not tag["closes"] and last_closing.get(name, 0) > tag.start():
            before = text[position : tag.start()]
            if not before.rpartition("\n")[2].strip() or not name.isalnum() or name in HOST_TAGS:
                yield Section(before)
                position = tag.start()
                open_name = name
    yield Section(text[position:])
