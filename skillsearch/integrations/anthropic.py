"""Skills for the Anthropic SDK, as a middleware and tools."""

import inspect
import json
import traceback
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from skillsearch._util.protocols import Closing
from skillsearch.errors import needs_extra
from skillsearch.integrations._base import Bridge, Prepared, Skills, Step
from skillsearch.integrations._conversation import Message, from_model, from_user, last_user_index, text_of
from skillsearch.routing.listing import has_listing
from skillsearch.routing.observer import end_turn
from skillsearch.routing.router import may_observe
from skillsearch.routing.turns import MAX_TURNS_IN_CONTEXT, BoundedDict
from skillsearch.tools.registry import ToolSpec

with needs_extra("anthropic"):
    import httpx2
    from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext, Middleware
    from anthropic.lib.tools import BetaAsyncFunctionTool, BetaFunctionTool

C = TypeVar("C")
COUNT_PATH = "/v1/messages/count_tokens"
UNFINISHED = (None, "tool_use", "pause_turn", "compaction")  # the stop reasons after which a turn goes on


@dataclass
class _Origin:
    """The request that a reply answers, for what is done with that reply later."""

    owner: object = None  # stands for the client
    request: APIRequest | None = None  # without its messages and tools; a function picks the view from it
    routing_id: str = ""
    is_listed: bool = False  # it held a listing
    is_streaming: bool = False  # its reply has not been read to the end
    is_compacted: bool = False  # the server has summarised it
    marks: set[str] = field(default_factory=set)  # the reply's ids, and its text


_UNKNOWN = _Origin()
# The SDK runs a tool in the task or thread that made the request, and tells it nothing else about that request.
_sent_here: ContextVar[tuple[_Origin, ...]] = ContextVar("sent_here", default=())


def install(
    agent: C,
    skill_dirs: Skills = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> "SkillClient[C]":
    """Wrap a client, so that each user message gets a menu of the skills that fit, and the model can load them.

    `agent` is an `Anthropic` or `AsyncAnthropic` client, and is not changed.
    For the other arguments, see `skillsearch.integrations`.
    """
    return SkillClient(agent, Bridge(skill_dirs, enable_skill_loader, inject_skill_body, options))


class SkillClient(Closing, Generic[C]):
    """Stands in for a client. Give `tools` to the SDK's tool runner, or call `answer` from a loop of your own.

    It never changes your list of messages. It remembers each menu, and adds it again to every later request.

    Attributes:
        client: The wrapped client, with its own type.
        tools: The skill tools, for the tool runner.
    """

    def __init__(self, client: Any, bridge: Bridge) -> None:
        self._bridge = bridge
        self._origins = _Origins()
        self.client: C = client.with_middleware(_SkillMiddleware(bridge, self._origins))
        self._close = client.close
        is_async = inspect.iscoroutinefunction(client.close)
        self.tools = [self._tool(spec, is_async) for spec in bridge.tools]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "client"), name)

    def answer(self, block: Any) -> dict[str, Any] | None:
        """The `tool_result` for a content `block` of a response, or None if it is no call to one of `tools`."""
        if block.type != "tool_use" or block.name not in self._bridge.tools:
            return None
        origin = self._origins.find(block.id)
        content = self._bridge.call(origin.request, origin.routing_id, block.name, block.input)
        return {"type": "tool_result", "tool_use_id": block.id, "content": content}

    async def aanswer(self, block: Any) -> dict[str, Any] | None:
        """`answer`, for async code."""
        if block.type != "tool_use" or block.name not in self._bridge.tools:
            return None
        origin = self._origins.find(block.id)
        content = await self._bridge.acall(origin.request, origin.routing_id, block.name, block.input)
        return {"type": "tool_result", "tool_use_id": block.id, "content": content}

    def with_menus(self, messages: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Copy `messages` as plain dicts, in which each user message ends with the menu that was sent with it.

        Add the reply to the last user message first. Store the copy, and any process can go on from it.
        """
        plain = [{**message, "content": _plain(message["content"])} for message in messages]
        history = _History(plain)
        origin = self._origins.find(history.last_mark())
        history.add_menus(self._bridge.prepare(history.messages, origin.request, Step(starts_turn=False)).restored)
        return plain

    def close(self) -> Any:
        """Close the client, and the service if `install` made it. With an async client, await the result."""
        self._bridge.close()
        return self._close()

    async def aclose(self) -> None:
        """`close`, for an async client."""
        await self.close()

    def _tool(self, spec: ToolSpec, is_async: bool) -> Any:
        def call(**arguments: Any) -> str:
            origin = self._origins.latest()
            return self._bridge.call(origin.request, origin.routing_id, spec.name, arguments)

        async def acall(**arguments: Any) -> str:
            origin = self._origins.latest()
            return await self._bridge.acall(origin.request, origin.routing_id, spec.name, arguments)

        about: dict[str, Any] = {"name": spec.name, "description": spec.description, "input_schema": spec.input_schema}
        return BetaAsyncFunctionTool(acall, **about) if is_async else BetaFunctionTool(call, **about)


class _Origins:
    """One client's requests, so that a tool call never gets the view or the budget of another's."""

    def __init__(self) -> None:
        self._owner = object()
        self._by_id: BoundedDict[_Origin] = BoundedDict()

    def begin(self, origin: _Origin) -> None:
        origin.owner = self._owner
        _sent_here.set((origin, *_sent_here.get()[:MAX_TURNS_IN_CONTEXT]))

    def note_reply(self, origin: _Origin, reply: Mapping[str, Any]) -> None:
        """Only an id is known to other tasks and threads, since anybody's reply can have the same text."""
        read = _read(reply)
        ids = {reply.get("id"), read.reply_id, *(block.get("id") for block in _blocks(reply))}
        for reply_id in filter(None, ids):
            known = self._by_id.get(reply_id) or origin
            self._by_id.put(reply_id, origin if known is origin else _UNKNOWN)  # some servers repeat their ids
        origin.marks = set(filter(None, [*ids, _mark(read)]))
        origin.is_compacted = any(map(_is_summary, _blocks(reply)))

    def latest(self) -> _Origin:
        """Of this task or thread."""
        return next(iter(self._here()), _UNKNOWN)

    def find(self, mark: str) -> _Origin:
        """The request whose reply has this id or text."""
        here = (origin for origin in self._here() if mark in origin.marks)
        found = next(here, None) or self._by_id.get(mark) or _UNKNOWN
        return self.latest() if found is _UNKNOWN and self.latest().is_streaming else found

    def _here(self) -> list[_Origin]:
        return [origin for origin in _sent_here.get() if origin.owner is self._owner]


class _SkillMiddleware(Middleware):
    def __init__(self, bridge: Bridge, origins: _Origins) -> None:
        self._bridge = bridge
        self._origins = origins

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        if not _is_message_request(request):
            return call_next(request)
        exchange = _Exchange(self._bridge, self._origins, request)
        exchange.add_menus(self._bridge.prepare(exchange.messages, exchange.origin.request, exchange.step))
        response = call_next(exchange.request)
        exchange.finish(response.http_response)
        return response

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        if not _is_message_request(request):
            return await call_next(request)
        exchange = _Exchange(self._bridge, self._origins, request)
        exchange.add_menus(await self._bridge.aprepare(exchange.messages, exchange.origin.request, exchange.step))
        response = await call_next(exchange.request)
        exchange.finish(response.http_response)
        return response


class _History:
    """The messages that the model reads: those from the last compaction on. Menus are added to `sent` in place.

    Where they begin in the middle of a turn, the first message in the user's role stands for the user's lost one.
    """

    def __init__(self, sent: list[dict[str, Any]], is_whole: bool = True) -> None:
        summaries = [index for index, message in enumerate(sent) if any(map(_is_summary, _blocks(message)))]
        self.is_compacted = bool(summaries)
        self._sent = sent
        self._start = max(summaries, default=0)
        self._kept = sent[self._start :]
        self._blank: dict[str, Any] = {"role": "user", "content": []}  # sent only if it gets the listing
        if summaries and _is_summary(_blocks(self._kept[0])[-1]) and "user" not in _roles(self._kept[1:2]):
            self._kept.insert(1, self._blank)
        self.messages = [_read(message) for message in self._kept]
        asked_at = last_user_index(self.messages)
        self.in_tool_loop = "user" in _roles(self._kept[asked_at + 1 :]) or self._kept[asked_at:][:1] == [self._blank]
        if is_whole and "user" in _roles(self._kept):
            first = _roles(self._kept).index("user")
            self.messages[first] = self.messages[first]._replace(said=self.messages[first].said or "")

    def last_mark(self) -> str:
        return next(filter(None, map(_mark, reversed(self.messages))), "")

    def add_menus(self, menus: Mapping[int, str]) -> None:
        for index, menu in menus.items():
            _add_menu(self._kept[index], menu)
        if self._blank["content"]:
            self._sent.insert(self._start + 1, self._blank)


class _Exchange:
    """A copy of one request, which gets the tools, the line about searching and the menus; and its reply."""

    def __init__(self, bridge: Bridge, origins: _Origins, request: APIRequest) -> None:
        self._bridge = bridge
        self._origins = origins
        self.request = request.copy()
        body: Any = self.request.json
        settings = {key: value for key, value in body.items() if key not in ("messages", "tools")}
        self.origin = _Origin(request=request.copy(body=settings))
        is_preview = request.path.endswith(COUNT_PATH)
        if is_preview:
            body.pop("metadata", None)  # that endpoint takes none, so it is there to pick the view
        continued_id = (body.get("thread") or {}).get("previous_message_id")
        if not continued_id:  # a thread's system prompt and tools are fixed
            _add_line_and_tools(body, bridge)
        continued = origins.find(continued_id) if continued_id else _UNKNOWN
        has_history = not continued_id or continued.is_compacted
        self._history = _History(body.get("messages") or [], has_history)
        self.messages = list(self._history.messages)
        is_compacting = bool(body.get("compaction")) and not is_preview
        self._prefill = ""  # the caller's own start of the reply
        if self.messages and self.messages[-1].reply and not (self.messages[-1].reply_id or is_compacting):
            self._prefill = self.messages.pop().reply
        self.origin.routing_id = continued.routing_id
        is_compacted = self._history.is_compacted or continued.is_compacted
        self.step = Step(
            starts_turn=not (self._history.in_tool_loop or is_compacting),
            find_turn=True,
            is_retry=bool(request.retries_taken),
            has_history=has_history,
            was_listed=is_compacted or origins.find(self._history.last_mark()).is_listed,
            is_preview=is_preview,
            is_subagent=may_observe(bridge.router) and _is_in_tool(),
        )

    def add_menus(self, prepared: Prepared) -> None:
        menus = dict(prepared.restored)
        if prepared.menu:
            menus[last_user_index(self.messages)] = prepared.menu
        self._history.add_menus(menus)
        if self.step.is_preview:
            return
        self.origin.routing_id = prepared.routing_id or self.origin.routing_id
        self.origin.is_listed = has_listing([*menus.values(), *(message.menu or "" for message in self.messages)])
        self._origins.begin(self.origin)

    def finish(self, response: httpx2.Response) -> None:
        """Tie the turn to its reply, which tells it from another user's that began with the same words."""
        if self.step.is_preview or not response.is_success:
            return
        if response.is_closed:
            self._note_reply(lambda: response.text)
            return
        headers = response.headers

        def on_close(data: bytes) -> None:
            self.origin.is_streaming = False
            self._note_reply(lambda: httpx2.Response(200, headers=headers, content=data).text)

        self.origin.is_streaming = True
        response.stream = _Tap(response.stream, on_close)

    def _note_reply(self, read_body: Callable[[], str]) -> None:
        with suppress(ValueError, LookupError, httpx2.DecodingError):  # the SDK reports a broken body
            message = _parse_reply(read_body())
            self._origins.note_reply(self.origin, message)
            reply = _read(message)
            self._bridge.note_reply(self.origin.routing_id, reply)
            if message.get("stop_reason") not in UNFINISHED:
                end_turn(self.origin.routing_id)
            if self._prefill:
                whole = Message(reply=self._prefill + reply.reply)
                self._bridge.note_reply(self.origin.routing_id, whole)
                self.origin.marks.add(_mark(whole))


class _Tap(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    """Passes a response's bytes on as they come, and reports them all when it is closed."""

    def __init__(self, stream: Any, on_close: Callable[[bytes], None]) -> None:
        self._stream = stream
        self._on_close = on_close
        self._data = bytearray()

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            self._data += chunk
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._data += chunk
            yield chunk

    def close(self) -> None:
        self._stream.close()
        self._on_close(bytes(self._data))

    async def aclose(self) -> None:
        await self._stream.aclose()
        self._on_close(bytes(self._data))


def _parse_reply(body: str) -> dict[str, Any]:
    """As much of a response's message as `_read` needs, from its JSON or its stream of events."""
    if body.lstrip().startswith("{"):
        return dict(json.loads(body))
    blocks = []
    message: dict[str, Any] = {}
    for event in (json.loads(line[5:]) for line in body.split("\n") if line.startswith("data:")):
        message |= event.get("message", {})
        if event.get("type") == "message_delta":
            message["stop_reason"] = event["delta"].get("stop_reason")
        if "content_block" in event:
            blocks.append(event["content_block"])
        for key in {"text", "signature", "content"} & event.get("delta", {}).keys():
            blocks[-1][key] = (blocks[-1].get(key) or "") + (event["delta"][key] or "")
    return {**message, "role": "assistant", "content": blocks}


def _add_line_and_tools(body: dict[str, Any], bridge: Bridge) -> None:
    if bridge.line:
        body["system"] = bridge.with_line(body.get("system"))
    own = list(body.get("tools") or ())
    given = [(tool.get("name"), tool.get("description")) for tool in own]  # the tool runner sends `SkillClient.tools`
    missing = [tool for tool in bridge.tools.to_anthropic() if (tool["name"], tool["description"]) not in given]
    if missing:
        body["tools"] = own + missing
    bridge.check_names((tool.get("name") for tool in own + missing), is_installed=True)


def _is_in_tool() -> bool:
    """Whether one of the tool runner's tools makes this request. Only the stack tells."""
    calls = (BetaFunctionTool.call.__code__, BetaAsyncFunctionTool.call.__code__)
    return any(frame.f_code in calls for frame, _ in traceback.walk_stack(None))


def _is_message_request(request: APIRequest) -> bool:
    return request.path.endswith(("/v1/messages", COUNT_PATH)) and isinstance(request.json, dict)


def _read(message: Mapping[str, Any]) -> Message:
    content = message.get("content")
    blocks = _blocks(message)
    if message.get("role") == "assistant":
        # A signature stands alone, so that a reply whose stream the caller broke off is still known.
        for block in blocks:
            if block.get("signature"):
                return Message(reply=text_of(content), reply_id=block["signature"])
        return from_model(text_of(content), "".join(block.get("id") or "" for block in blocks))
    results = [block.get("content") for block in blocks if block.get("type") == "tool_result"]
    if results:
        return Message(results=text_of(results), menu=from_user(content).menu)
    return from_user(content) if message.get("role") == "user" else Message()


def _blocks(message: Mapping[str, Any]) -> list[Any]:
    content = message.get("content")
    return content if isinstance(content, list) else []


def _roles(messages: Iterable[Mapping[str, Any]]) -> list[object]:
    return [message.get("role") for message in messages]


def _is_summary(block: Mapping[str, Any]) -> bool:
    """A compaction that failed has no content."""
    return block.get("type") == "compaction" and bool(block.get("content"))


def _mark(reply: Message) -> str:
    return reply.reply_id or "".join(reply.reply.split())


def _add_menu(message: dict[str, Any], menu: str) -> None:
    """Always as a block of its own: callers switch a message between text and blocks to move their cache mark."""
    content = message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    message["content"] = [*blocks, {"type": "text", "text": menu}]


def _plain(content: Any) -> Any:
    """Content with the SDK's blocks turned into the dicts that it sends for them."""
    return content if isinstance(content, str) else [_plain_block(block) for block in content]


def _plain_block(block: Any) -> Any:
    if isinstance(block, Mapping):
        return block
    unsent = getattr(block, "__api_exclude__", None)
    return block.model_dump(mode="json", exclude_unset=True, by_alias=True, exclude=unsent)
