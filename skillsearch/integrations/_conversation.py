"""A conversation in no framework's terms, and a memory of the menus that were added to it.

A provider caches a conversation, and accepts its own thinking blocks back, only while each request begins with the one
before it. So a menu follows the message that it was made for, and is sent again unchanged with every later request.
"""

import hashlib
import mimetypes
import re
import sys
import threading
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

from skillsearch._util.process import PerProcess
from skillsearch.routing.turns import BoundedDict

OPEN = "<skills>\n"  # tells the model, and later turns, that the user did not write this
CLOSE = "\n</skills>"
MAX_REMEMBERED = 50_000  # keys; a reply takes one or two, and menus share their equal sections
MAX_NAME_CHARS = 1000
NAME_KEYS = ("filename", "title", "file_url", "image_url", "url")
TYPE_KEYS = ("media_type", "mime_type")
OFFICE_TYPES = {  # `mimetypes` knows these only where the system's table has them
    "vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
    "vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
    "vnd.openxmlformats-officedocument.presentationml.presentation": ".pptx",
}


class Audience(NamedTuple):
    """Whose conversation it is, where each run has a view of its own."""

    seed: bytes  # conversations with different seeds never count as the same
    view_mark: object  # stands for the view, which a menu must not keep alive
    version: str  # of what the view shows now

    def may_get(self, other: "Audience") -> bool:
        """Whether a menu for `other` holds nothing that this view has not shown."""
        return self.view_mark is other.view_mark or self.version == other.version


EVERYBODY = Audience(b"", None, "")


class Routed(NamedTuple):
    """What routing gave one user message."""

    routing_id: str
    sections: tuple[str, ...] = ()  # of its menu
    skills: tuple[str, ...] = ()  # the names that the menu may point out
    audience: Audience = EVERYBODY

    @property
    def menu(self) -> str:
        return "".join(self.sections)


class Message(NamedTuple):
    """What routing needs to know of one message."""

    said: str | None = None  # the user's own words; None if it is not a user's message
    reply: str = ""  # the model's text
    reply_id: str = ""  # what no other conversation's reply has, if the provider gave it an id or a signature
    results: str = ""  # of tool calls
    attached: str = ""  # from `attachment`, a line for each of the user's files
    menu: str | None = None  # what was added to this message or right after it; None if the history does not say


def last_user_index(messages: Sequence[Message]) -> int:
    """Where the user's last words are, or -1."""
    return max((index for index, message in enumerate(messages) if message.said is not None), default=-1)


def wrap(prompt: str) -> str:
    """A router's prompt as a menu. An injected body cannot end it early and pose as the user."""
    return prompt and OPEN + prompt.replace("</skills>", "&lt;/skills>") + CLOSE


def shared_sections(menu: str) -> tuple[str, ...]:
    """A menu in pieces, so that all the conversations that are remembered hold one copy of a listing between them."""
    return tuple(map(sys.intern, re.split(r"(?=\n\n## |\n</skills>)", menu)))


def from_user(content: object) -> Message:
    """A message in the user's role, which may end in a menu or be nothing else."""
    text = text_of(content)
    parts = content if isinstance(content, list | tuple) else ()
    attached = "\n".join(filter(None, [_attachment_in(part) for part in parts if isinstance(part, Mapping)]))
    said, opening, rest = f"\n{text}".partition(f"\n{OPEN}## ")
    if not (opening and rest.endswith(CLOSE)):
        return Message(text, attached=attached)
    said = said.removeprefix("\n")
    return Message(said if said or attached else None, attached=attached, menu=opening[1:] + rest)


def attachment(name: object, media_type: object) -> str:
    """A file as a user would name it, such as "q3.xlsx" or "image .png". `name` may be a URL. Either may be None."""
    name = str(name or "")[:MAX_NAME_CHARS]
    if name.startswith("data:"):
        media_type = name.removeprefix("data:")
        name = ""
    if "://" in name:
        name = unquote(re.split("[?#]", name)[0])
    name = re.split(r"[/\\]", name)[-1]
    media_type = re.split("[;,]", str(media_type or ""))[0].lower()
    kind, _, subtype = media_type.partition("/")
    extension = OFFICE_TYPES.get(subtype) or mimetypes.guess_extension(media_type) or ""
    if name.lower().endswith(extension) or extension == ".bin":
        extension = ""
    kind = kind if kind in ("image", "audio", "video") else ""
    return f"{kind} {name}{extension}".strip()


def _attachment_in(part: Mapping[str, Any]) -> str:
    """Each API has its own keys for a file's name and type, in the part or one level down."""
    if "text" in part and "mime_type" not in part:
        return ""
    fields = ChainMap(dict(part), *(dict(value) for value in part.values() if isinstance(value, Mapping)))
    names = [fields[key] for key in NAME_KEYS if isinstance(fields.get(key), str)]
    types = [fields[key] for key in TYPE_KEYS if fields.get(key)]
    types += [url[5:MAX_NAME_CHARS] for url in [*names, str(fields.get("file_data"))] if url.startswith("data:")]
    types += [kind for kind in ("image", "audio", "video") if kind in str(part.get("type"))]
    return attachment(next(iter(names), None), next(iter(types), None))


def from_model(text: str, ids: str) -> Message:
    """A reply. Its text is part of its id, since some servers number every conversation's calls from 0."""
    return Message(reply=text, reply_id=ids and ids + text)


def text_of(content: object) -> str:
    """The text of a message's content: a string, or a list of strings and parts, of which some have a `text`."""
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(text_of, content)))
    text = content.get("text") if isinstance(content, Mapping) else content
    return text if isinstance(text, str) else ""


@dataclass
class _Sent:
    """What the requests of one turn were given."""

    routing_id: str
    key: bytes  # the turn's
    menus: dict[bytes, Routed]  # by the key of the turn that each follows
    replies: list[bytes] = field(default_factory=list)  # their keys

    def texts(self) -> dict[bytes, tuple[str, ...]]:
        return {key: routed.sections for key, routed in self.menus.items()}


@dataclass
class _UserMessage:
    index: int
    key: bytes  # a hash of the conversation up to it
    id_keys: list[bytes] = field(default_factory=list)  # of its replies that have an id
    text_keys: list[bytes] = field(default_factory=list)  # of the others

    def add_reply(self, reply: Message) -> None:
        if id_key := _id_key(self.key, reply):
            self.id_keys.append(id_key)
        elif text_key := _text_key(self.key, reply):
            self.text_keys.append(text_key)


_AMBIGUOUS = _Sent("", b"", {})  # conversations that read the same were sent different menus
# The turn that this task or thread began last, after a stand-in for the memory that holds it.
_begun_here: ContextVar[tuple[object, _Sent] | None] = ContextVar("latest_turn", default=None)


class SentMenus:
    """The menus that this process added, for callers who keep their own list of messages without them.

    Anybody can type the same words, so a conversation is known by the replies that this process saw it get.
    """

    def __init__(self) -> None:
        self._by_reply: BoundedDict[_Sent] = BoundedDict(MAX_REMEMBERED)
        self._by_routing_id: BoundedDict[_Sent] = BoundedDict()
        self._lock = PerProcess(threading.Lock)
        self._mark = object()  # stands for this memory in a context, which must not keep it alive

    def begin(self, messages: Sequence[Message], restored: Mapping[int, Routed], routed: Routed) -> None:
        """Note what the last message, a user's, is sent with. It is recalled once a reply has been noted."""
        turns = _turns(messages, routed.audience.seed)
        menus = {turn.key: restored[turn.index] for turn in turns if turn.index in restored}
        if routed.menu:
            menus[turns[-1].key] = routed
        sent = self._by_routing_id.put(routed.routing_id, _Sent(routed.routing_id, turns[-1].key, menus))
        _begun_here.set((self._mark, sent))

    def note_reply(self, routing_id: str | None, reply: Message) -> None:
        """Note one of a turn's replies: by its id, and by its text for a caller who keeps only that."""
        sent = self._by_routing_id.get(routing_id)
        if sent is None:
            return
        with self._lock.get():
            for key in filter(None, [_id_key(sent.key, reply), _text_key(sent.key, reply)]):
                known = self._by_reply.get(key) or sent
                agrees = known is not _AMBIGUOUS and known.texts() == sent.texts()
                self._by_reply.put(key, sent if agrees else _AMBIGUOUS)
                sent.replies.append(key)

    def recall(
        self, messages: Sequence[Message], audience: Audience, is_retry: bool
    ) -> tuple[dict[int, Routed], set[int], str]:
        """The menus of this process's last request for the conversation, by index; the unproven; and the turn's id.

        A conversation from another process can have the very same texts, so only a reply's id proves that a menu was
        sent to this one. The id is that of the last turn, or "" if this process did not begin it.
        """
        menus: dict[bytes, Routed] = {}
        proven: dict[bytes, Routed] = {}
        sent = None
        turns = _turns(messages, audience.seed)
        for turn in turns:
            own = self._under_way(turn, is_retry) if turn is turns[-1] else None
            sent = own or self._find(turn)
            if sent:
                menus = sent.menus
                if own or turn.id_keys:
                    proven = menus
        if sent:
            self._by_routing_id.put(sent.routing_id, sent)
        turns = [turn for turn in turns if turn.key in menus and audience.may_get(menus[turn.key].audience)]
        unproven = {turn.index for turn in turns if turn.key not in proven}
        return {turn.index: menus[turn.key] for turn in turns}, unproven, sent.routing_id if sent else ""

    def _under_way(self, turn: _UserMessage, is_retry: bool) -> _Sent | None:
        """The turn, if this task or thread is retrying its first request, or answering its tool calls."""
        mark, sent = _begun_here.get() or (None, None)
        if sent is None or mark is not self._mark or sent.key != turn.key:
            return None
        is_own = turn.id_keys[-1] in sent.replies if turn.id_keys else is_retry
        return sent if is_own else None

    def _find(self, turn: _UserMessage) -> _Sent | None:
        """An unknown id shows that it is another conversation, whatever the text."""
        with self._lock.get():
            for key in reversed(turn.id_keys or turn.text_keys):
                sent = self._by_reply.get(key)
                if sent:
                    self._by_reply.put(key, sent)  # so that it is dropped last
                    if sent is not _AMBIGUOUS:
                        return sent
        return None


def _turns(messages: Sequence[Message], key: bytes) -> list[_UserMessage]:
    turns: list[_UserMessage] = []
    for index, message in enumerate(messages):
        if message.said is not None:
            key = _extend(key, "said", message.said)
            turns.append(_UserMessage(index, key))
        elif turns:
            turns[-1].add_reply(message)
        key = _id_key(key, message) or _text_key(key, message) or key
    return turns


def _id_key(turn_key: bytes, reply: Message) -> bytes | None:
    return _extend(turn_key, "id", reply.reply_id) if reply.reply_id else None


def _text_key(turn_key: bytes, reply: Message) -> bytes | None:
    """Without white space, since callers strip a reply and join its parts as they like."""
    text = "".join(reply.reply.split())
    return _extend(turn_key, "text", text) if text else None


def _extend(key: bytes, kind: str, text: str) -> bytes:
    return hashlib.sha256(key + f"{kind}:{text}".encode(errors="replace")).digest()
