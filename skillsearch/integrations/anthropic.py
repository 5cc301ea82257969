"""Skills for the Anthropic SDK, as a middleware and tools."""

import inspect
from collections.abc import Hashable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Generic, Self, TypeVar, cast

from skillsearch.errors import needs_extra
from skillsearch.integrations._base import Bridge, Routed, SkillDirs, text_of
from skillsearch.routing.turns import BoundedDict
from skillsearch.tools.registry import ToolSpec
from skillsearch.view import awaitable

with needs_extra("anthropic"):
    from anthropic import APIRequest, APIResponse, AsyncAPIResponse, AsyncCallNext, CallNext, Middleware
    from anthropic.lib.tools import BetaAsyncFunctionTool, BetaFunctionTool

C = TypeVar("C")

# The SDK runs a tool in the task or thread that made the request, and tells it nothing else about that request.
_last_request: ContextVar[tuple[Hashable, Routed]] = ContextVar("last_request", default=(None, Routed()))


def install(
    agent: C,
    skill_dirs: SkillDirs = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> "SkillClient[C]":
    """A copy of the client `agent` whose requests get a menu and `load_skill`. The original is unchanged."""
    return SkillClient(agent, Bridge(skill_dirs, enable_skill_loader, inject_skill_body, **options))


class SkillClient(Generic[C]):
    """Stands in for `client`. Give `tools` to the SDK's tool runner, or call `answer` from a loop of your own."""

    def __init__(self, client: Any, bridge: Bridge) -> None:
        self._bridge = bridge
        self.client: C = client.with_middleware(_SkillMiddleware(bridge))
        is_async = inspect.iscoroutinefunction(client.close)
        self.tools = [self._tool(spec, is_async) for spec in bridge.tools]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "client"), name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def answer(self, block: Any) -> dict[str, Any] | None:
        """The `tool_result` for a block of the latest response, or None if it is no call to one of `tools`."""
        if block.type != "tool_use" or block.name not in self._bridge.tools:
            return None
        content = self._bridge.call(_routing_id(), block.name, block.input)
        return {"type": "tool_result", "tool_use_id": block.id, "content": content}

    aanswer = awaitable(answer)

    def _tool(self, spec: ToolSpec, is_async: bool) -> Any:
        def call(**arguments: Any) -> str:
            return self._bridge.call(_routing_id(), spec.name, arguments)

        async def acall(**arguments: Any) -> str:
            return await self._bridge.acall(_routing_id(), spec.name, arguments)

        about: dict[str, Any] = {"name": spec.name, "description": spec.description, "input_schema": spec.input_schema}
        return BetaAsyncFunctionTool(acall, **about) if is_async else BetaFunctionTool(call, **about)


class _SkillMiddleware(Middleware):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._turns: BoundedDict[Routed] = BoundedDict()

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        if not (found := self._find_turn(request)):
            return call_next(request)
        key, query, turn = found
        return call_next(self._with_skills(request, key, turn or self._bridge.route(query)))

    async def handle_async(self, request: APIRequest, call_next: AsyncCallNext) -> AsyncAPIResponse[Any]:
        if not (found := self._find_turn(request)):
            return await call_next(request)
        key, query, turn = found
        return await call_next(self._with_skills(request, key, turn or await self._bridge.aroute(query)))

    def _find_turn(self, request: APIRequest) -> tuple[Hashable, str, Routed | None] | None:
        """For a request that needs a menu: its turn's key, the user's words, and the turn if it is under way."""
        if not (request.path.endswith("/v1/messages") and isinstance(body := request.json, dict)):
            return None
        messages: Sequence[Mapping[str, Any]] = body.get("messages") or ()
        starts = [index for index, message in enumerate(messages) if _starts_turn(message)]
        if not starts:  # the server holds the turn's start, and its menu
            return None
        query = text_of(messages[starts[-1]].get("content"))
        key = (id(self), len(starts), hash(query))
        if not request.retries_taken and all(later.get("role") != "assistant" for later in messages[starts[-1] :]):
            return key, query, None
        last_key, last_turn = _last_request.get()
        return key, query, last_turn if last_key == key else self._turns.get(key)

    def _with_skills(self, request: APIRequest, key: Hashable, turn: Routed) -> APIRequest:
        _last_request.set((key, self._turns.put(key, turn)))
        request = request.copy()
        body = cast(dict[str, Any], request.json)
        if (body.get("thread") or {}).get("type") == "continue":  # a thread's system prompt and tools are fixed
            _append(next(filter(_starts_turn, reversed(body["messages"]))), "content", turn)
            return request
        _append(body, "system", turn)
        own = list(body.get("tools") or ())
        names = {tool.get("name") for tool in own}
        if missing := [tool for tool in self._bridge.tools.to_anthropic() if tool["name"] not in names]:
            body["tools"] = [*own, *missing]
        return request


def _append(holder: dict[str, Any], field: str, turn: Routed) -> None:
    if turn.prompt:
        holder[field] = turn.after_blocks(holder.get(field))


def _starts_turn(message: Mapping[str, Any]) -> bool:
    content = message.get("content")
    is_answer = isinstance(content, list) and any(block.get("type") == "tool_result" for block in content)
    return message.get("role") == "user" and not is_answer


def _routing_id() -> str | None:
    return _last_request.get()[1].routing_id
