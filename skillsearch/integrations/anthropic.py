"""Skills for the Anthropic SDK, as a middleware and tools."""

import inspect
import json
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from skillsearch._util.protocols import Closing, awaitable
from skillsearch.errors import needs_extra
from skillsearch.integrations._base import Bridge, Prepared, Skills, Step
from skillsearch.integrations._conversation import Message, from_model, from_user, last_user_index, text_of
from skillsearch.tools.registry import ToolSpec

with needs_extra("anthropic"):
    import httpx2
    from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext, Middleware
    from anthropic.lib.tools import BetaAsyncFunctionTool, BetaFunctionTool

C = TypeVar("C")

# The SDK runs a tool in the task or thread that made the request, and tells it nothing else about that request.
_routing_id: ContextVar[str | None] = ContextVar("routing_id", default=None)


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
        self.client: C = client.with_middleware(_SkillMiddleware(bridge))
        self._close = client.close
        is_async = inspect.iscoroutinefunction(client.close)
        self.tools = [self._tool(spec, is_async) for spec in bridge.tools]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "client"), name)

    def answer(self, block: Any) -> dict[str, Any] | None:
        """The `tool_result` for a content `block` of the latest response, or None if it is no call to one of `tools`.

        Call it before the next request of this thread or task.
        """
        if block.type != "tool_use" or block.name not in self._bridge.tools:
            return None
        content = self._bridge.call(None, _routing_id.get(), block.name, block.input)
        return {"type": "tool_result", "tool_use_id": block.id, "content": content}

    aanswer = awaitable(answer)

    def with_menus(self, messages: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Copy `messages` as plain dicts, in which each user message ends with the menu that was sent with it.

        Add the reply to the last user message first. Store the copy, and any process can go on from it.
        """
        plain = [{**message, "content": _plain(message["content"])} for message in messages]
        prepared = self._bridge.prepare([_read(message) for message in plain], None, Step(starts_turn=False))
        for index, menu in prepared.restored.items():
            _add_menu(plain[index], menu)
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
            return self._bridge.call(None, _routing_id.get(), spec.name, arguments)

        async def acall(**arguments: Any) -> str:
            return await self._bridge.acall(None, _routing_id.get(), spec.name, arguments)

        about: dict[str, Any] = {"name": spec.name, "description": spec.description, "input_schema": spec.input_schema}
        return BetaAsyncFunctionTool(acall, **about) if is_async else BetaFunctionTool(call, **about)


class _SkillMiddleware(Middleware):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        if not _is_message_request(request):
            return call_next(request)
        exchange = _Exchange(self._bridge, request)
        exchange.add_menus(self._bridge.prepare(exchange.messages, request, exchange.step))
        response = call_next(exchange.request)
        exchange.finish(response.http_response)
        return response

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        if not _is_message_request(request):
            return await call_next(request)
        exchange = _Exchange(self._bridge, request)
        exchange.add_menus(await self._bridge.aprepare(exchange.messages, request, exchange.step))
        response = await call_next(exchange.request)
        exchange.finish(response.http_response)
        return response


class _Exchange:
    """A copy of one request, which gets the tools, the line about searching and the menus; and its reply."""

    def __init__(self, bridge: Bridge, request: APIRequest) -> None:
        self._bridge = bridge
        self._routing_id = ""
        self.request = request.copy()
        body: Any = self.request.json
        if (body.get("thread") or {}).get("type") != "continue":  # a thread's system prompt and tools are fixed
            _add_line_and_tools(body, bridge)
        self._sent: list[dict[str, Any]] = body.get("messages") or []
        messages = [_read(message) for message in self._sent]
        self._prefill = ""  # the caller's own start of the reply
        if messages and messages[-1].reply and not messages[-1].reply_id:
            self._prefill = messages.pop().reply
        self._asked_at = last_user_index(messages)
        in_tool_loop = any(message.get("role") == "user" for message in self._sent[self._asked_at + 1 :])
        self.messages = messages
        self.step = Step(starts_turn=not in_tool_loop, find_turn=True, is_retry=bool(request.retries_taken))

    def add_menus(self, prepared: Prepared) -> None:
        for index, menu in prepared.restored.items():
            _add_menu(self._sent[index], menu)
        if prepared.menu:
            _add_menu(self._sent[self._asked_at], prepared.menu)
        if prepared.routing_id:
            self._routing_id = prepared.routing_id
            _routing_id.set(prepared.routing_id)

    def finish(self, response: httpx2.Response) -> None:
        """Tie the turn to its reply, which tells it from another user's that began with the same words."""
        if not (self._routing_id and response.is_success):
            return
        if response.is_closed:
            self._note_reply(lambda: response.text)
            return
        headers = response.headers

        def on_close(data: bytes) -> None:
            self._note_reply(lambda: httpx2.Response(200, headers=headers, content=data).text)

        response.stream = _Tap(response.stream, on_close)

    def _note_reply(self, read_body: Callable[[], str]) -> None:
        with suppress(ValueError, LookupError, httpx2.DecodingError):  # the SDK reports a broken body
            reply = _read(_parse_reply(read_body()))
            self._bridge.sent.note_reply(self._routing_id, reply)
            if self._prefill:
                self._bridge.sent.note_reply(self._routing_id, Message(reply=self._prefill + reply.reply))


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
    for event in (json.loads(line[5:]) for line in body.split("\n") if line.startswith("data:")):
        if "content_block" in event:
            blocks.append(event["content_block"])
        for field in {"text", "signature"} & event.get("delta", {}).keys():
            blocks[-1][field] = (blocks[-1].get(field) or "") + event["delta"][field]
    return {"role": "assistant", "content": blocks}


def _add_line_and_tools(body: dict[str, Any], bridge: Bridge) -> None:
    if bridge.line:
        body["system"] = bridge.with_line(body.get("system"))
    own = list(body.get("tools") or ())
    given = [(tool.get("name"), tool.get("description")) for tool in own]  # the tool runner sends `SkillClient.tools`
    missing = [tool for tool in bridge.tools.to_anthropic() if (tool["name"], tool["description"]) not in given]
    if missing:
        body["tools"] = own + missing
    bridge.check_names((tool.get("name") for tool in own + missing), is_installed=True)


def _is_message_request(request: APIRequest) -> bool:
    return request.path.endswith("/v1/messages") and isinstance(request.json, dict)


def _read(message: Mapping[str, Any]) -> Message:
    content = message.get("content")
    blocks = content if isinstance(content, list) else []
    if message.get("role") == "assistant":
        # A signature stands alone, so that a reply whose stream the caller broke off is still known.
        for block in blocks:
            if block.get("signature"):
                return Message(reply=text_of(content), reply_id=block["signature"])
        return from_model(text_of(content), "".join(block.get("id") or "" for block in blocks))
    results = [block.get("content") for block in blocks if block.get("type") == "tool_result"]
    if results:
        return Message(results=text_of(results))
    return from_user(content) if message.get("role") == "user" else Message()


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
