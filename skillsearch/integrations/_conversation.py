"""A conversation in no framework's terms, and a memory of the menus that were added to it.

A provider caches a conversation, and accepts its own thinking blocks back, only while each request begins with the one
before it. So a menu follows the message that it was made for, and is sent again unchanged with every later request.
"""

import hashlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from skillsearch.routing.turns import BoundedDict

OPEN, CLOSE = "<skills>\n", "\n</skills>"  # tell the model, and later turns, that the user did not write this
MAX_REMEMBERED = 50_000  # keys; a turn takes two, and equal menus share their text


class Message(NamedTuple):
    """What routing needs to know of one message."""

    said: str | None = None  # the user's own words; None if it is not a user's message
    reply: str = ""  # the model's text and the ids of its tool calls
    results: str = ""  # of tool calls
    menu: str | None = None  # what was added to this message or right after it; None if the history does not say


class Routed(NamedTuple):
    routing_id: str
    menu: str = ""


def wrap(prompt: str) -> str:
    """A router's prompt as a menu. An injected body cannot end it early and pose as the user."""
    return prompt and OPEN + prompt.replace("</skills>", "&lt;/skills>") + CLOSE


def from_user(content: object) -> Message:
    """A message in the user's role, which may end in a menu or be nothing else."""
    text = text_of(content)
    said, opening, rest = f"\n{text}".partition(f"\n{OPEN}## ")
    if not (opening and rest.endswith(CLOSE)):
        return Message(text)
    return Message(said[1:] or None, menu=opening[1:] + rest)


def text_of(content: object) -> str:
    """The text of a message's content: a string, or a list of strings and parts, of which some have a `text`."""
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(text_of, content)))
    text = content.get("text") if isinstance(content, Mapping) else content
    return text if isinstance(text, str) else ""


# Tells apart conversations that have so far been the same, when each has its own task or thread.
_latest_here: ContextVar[tuple[object, bytes, Routed] | None] = ContextVar("latest_turn", default=None)


class SentMenus:
    """The menus that this process added, for callers who keep their own list of messages without them.

    A menu is found by a hash of the whole conversation up to its message, so it never reaches one that differs.
    """

    def __init__(self) -> None:
        self._turns: BoundedDict[Routed] = BoundedDict(MAX_REMEMBERED)
        self._mark = object()  # stands for this memory in a context, which must not keep it alive

    def remember(self, messages: Sequence[Message], routed: Routed, reply: str = "") -> None:
        """Note what the last user message got. The model's `reply` tells it from another user's same words."""
        routed = routed._replace(menu=sys.intern(routed.menu))
        for _, key, _ in list(_keys(messages))[-1:]:
            self._turns.put(_extend(key, "reply", reply) if reply else key, routed)
            _latest_here.set((self._mark, key, routed))

    def recall(self, messages: Sequence[Message], is_retry: bool = False) -> dict[int, Routed]:
        """Each user message's turn, by index. An unanswered last one starts a new turn, unless `is_retry`."""
        found, keys, here = {}, list(_keys(messages)), _latest_here.get()
        for index, key, answered in keys:
            mine = here[2] if here and here[:2] == (self._mark, key) else None
            routed = self._turns.get(answered) or mine or self._turns.get(key)
            if routed and (answered or is_retry or index < keys[-1][0]):
                found[index] = self._turns.put(answered or key, routed)
        return found


def _keys(messages: Sequence[Message]) -> Iterator[tuple[int, bytes, bytes | None]]:
    """For each user message: its index, the conversation's hash up to it, and up to the reply to it, if any."""
    key, waiting = b"", None
    for index, message in enumerate(messages):
        if message.said is not None:
            if waiting:
                yield *waiting, None
            waiting = index, (key := _extend(key, "said", message.said))
        elif message.reply:
            key = _extend(key, "reply", message.reply)
            if waiting:
                yield *waiting, key
            waiting = None
    if waiting:
        yield *waiting, None


def _extend(key: bytes, kind: str, text: str) -> bytes:
    return hashlib.sha256(key + f"{kind}:{text}".encode(errors="replace")).digest()
