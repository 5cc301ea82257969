"""The end of a Claude Code or Codex transcript: the user's recent messages, the skills used, the last compaction.

Neither format is documented, so a row that is not understood is skipped.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skillsearch.ranking.wrappers import split_sections

MAX_MESSAGES = 4
MAX_READ_BYTES = 4 << 20

# Most of a transcript is tool output, which is not worth parsing.
_MARKS = (b'"user"', b'"user_message"', b'"Skill"', b"SKILL.md", b'"compact_boundary"', b'"compacted"')
_HOSTS_OWN_TEXT = ("<skill>", "<command-name>", "<command-message>", "<user_instructions>", "# AGENTS.md instructions")
_INVOKED = re.compile(r"<command-name>/?([^<\n]+)</command-name>|\A<skill>\s*<name>([^<\n]+)</name>")
_SKILL_FOLDER = re.compile(r"""(?<![^/\\\s"'])([^/\\\s"']++)[/\\]++SKILL\.md""")


class Use(NamedTuple):
    """The model or the user loaded a skill."""

    name: str
    by_folder: bool  # its file was read, so `name` is its folder's
    position: int


@dataclass
class Transcript:
    """Positions are offsets in the file."""

    size: int = 0
    compacted_at: int = -1
    messages: list[str] = field(default_factory=list)  # oldest first
    uses: list[Use] = field(default_factory=list)


def read_transcript(path: str | None) -> Transcript:
    """The last few turns. A file that is missing or cannot be read gives none."""
    transcript = Transcript()
    with suppress(OSError, ValueError):
        if path and os.path.isfile(path):  # noqa: PTH113
            with open(path, "rb") as file:  # noqa: PTH123
                start = file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_READ_BYTES))
                data = file.read(MAX_READ_BYTES)
            transcript.size, end = start + len(data), len(data)
            while end > 0 and len(transcript.messages) < MAX_MESSAGES:
                begin = data.rfind(b"\n", 0, end) + 1
                line, end = data[begin:end], begin - 1
                if b'"tool_result"' not in line and any(mark in line for mark in _MARKS):
                    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                        _add_row(transcript, json.loads(line), start + begin)
    return transcript


def _add_row(transcript: Transcript, row: dict[str, Any], position: int) -> None:
    """Rows come newest first."""
    if row.get("isSidechain"):  # a child agent's
        return
    if row.get("subtype") == "compact_boundary" or row.get("type") == "compacted":
        transcript.compacted_at = max(transcript.compacted_at, position)
    elif row.get("type") in ("user", "assistant", "response_item", "event_msg"):
        item = row.get("message") or row["payload"]
        transcript.uses += [Use(name, by_folder, position) for name, by_folder in _tool_uses(item)]
        texts = list(_user_texts(item, row["type"]))
        invoked = (match[1] or match[2] for text in texts for match in _INVOKED.finditer(text))
        transcript.uses += [Use(name, False, position) for name in invoked]
        typed = "\n".join(text for text in texts if _is_typed(text)).strip()
        # Codex writes each message twice.
        if typed and not (row.get("isMeta") or row.get("isCompactSummary")) and [typed] != transcript.messages[:1]:
            transcript.messages.insert(0, typed)


def _is_typed(text: str) -> bool:
    return not text.startswith(_HOSTS_OWN_TEXT) and any(section.text.strip() for section in split_sections(text))


def _user_texts(item: dict[str, Any], kind: str) -> Iterator[str]:
    if item.get("type") == "user_message":
        yield item["message"].strip()
    elif "user" in (kind, item.get("role")):
        blocks = [{"text": item["content"]}] if isinstance(item["content"], str) else item["content"]
        yield from (block["text"].strip() for block in blocks if "text" in block)


def _tool_uses(item: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    read = ""
    if item.get("type") in ("function_call", "custom_tool_call"):  # Codex reads a skill with a shell command
        call = str(item.get("arguments") or item.get("input"))
        read = "" if "*** Begin Patch" in call else call
    for block in item["content"] if isinstance(item.get("content"), list) else ():
        if block.get("type") == "tool_use" and block["name"] == "Skill":
            yield block["input"]["skill"].removeprefix("/"), False
        elif block.get("type") == "tool_use" and block["name"] == "Read":
            read += f" {block['input']['file_path']}"
    yield from ((folder, True) for folder in _SKILL_FOLDER.findall(read))
