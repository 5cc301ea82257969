"""Skills for LangChain, as a middleware for `create_agent` and for deepagents' `create_deep_agent`.

A change to the user's message would be streamed back to the caller. So a menu waits in the graph's state, and is then
stored in the `additional_kwargs` of the reply that it led to, which is saved with the conversation.
"""

import sys
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired

from skillsearch.errors import InputError, needs_extra
from skillsearch.integrations import _deepagents
from skillsearch.integrations._base import Bridge, Prepared, Skills, Step
from skillsearch.integrations._conversation import Message, from_model, from_user
from skillsearch.routing.listing import has_listing
from skillsearch.routing.observer import end_turn
from skillsearch.tools.registry import ToolSpec

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain.tools import ToolRuntime
    from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
    from langchain_core.runnables import ensure_config
    from langchain_core.tools import StructuredTool
    from langgraph.runtime import get_runtime

MENUS_KEY = "skillsearch_menus"  # on a reply: menus, by the id of the message that each follows
LISTING_KEY = "skillsearch_listing"  # on a reply: a listing that came back, which follows the user's last message
MENU_KEY = "skillsearch_menu"  # in conversations stored by version 0.2: the menu that follows this very message
TOOL_KEY = "skillsearch_tool"  # in a tool's metadata, which a copy of it keeps


class SkillState(AgentState[Any]):
    """The turn is in the graph's state, so it outlasts a checkpoint."""

    skill_routing_id: NotRequired[Annotated[str, PrivateStateAttr]]
    skill_menus: NotRequired[Annotated[dict[str, str], PrivateStateAttr]]  # those that no reply held when it began
    skill_listed: NotRequired[Annotated[bool | None, PrivateStateAttr]]  # it began with a listing; None if that is off


def install(
    agent: None = None,
    skill_dirs: Skills = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> "SkillMiddleware":
    """Make a middleware for `create_agent`, which gives each run a menu of the skills that fit and tools to load them.

    Leave `agent` out: it cannot be changed once it is built. For the other arguments, see `skillsearch.integrations`.
    """
    if agent is not None:
        raise InputError(
            "a LangChain agent cannot be changed once it is built; "
            "write create_agent(model, middleware=[install(skill_dirs=[...])]), or install(service=...)"
        )
    return SkillMiddleware(Bridge(skill_dirs, enable_skill_loader, inject_skill_body, options))


class SkillMiddleware(AgentMiddleware[SkillState, Any]):
    """What `install` returns."""

    state_schema = SkillState

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self.tools = [self._tool(spec) for spec in bridge.tools]

    @property
    def name(self) -> str:
        """Every builder asks for this first, so deepagents has been imported by now if it is used."""
        if "deepagents" in sys.modules:
            _deepagents.extend(SkillMiddleware)
        return super().name

    def before_agent(self, state: SkillState, runtime: object) -> dict[str, Any]:
        """Route the run."""
        return self._update(state, self._bridge.prepare(_read_all(state["messages"]), runtime, _step(state)))

    async def abefore_agent(self, state: SkillState, runtime: object) -> dict[str, Any]:
        """`before_agent`, for async runs."""
        return self._update(state, await self._bridge.aprepare(_read_all(state["messages"]), runtime, _step(state)))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """Send the menus and the line about searching, and the listing again if it has been trimmed away."""
        listing = self._bridge.listing(request.runtime) if _has_lost_listing(request) else ""
        others = _deepagents.own_names(request.state)
        others = others and self._bridge.unknown(request.runtime, others)
        unstored = _unstored(request, listing)
        return self._noted(request, unstored, handler(self._with_skills(request, unstored, others)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        """`wrap_model_call`, for async runs."""
        listing = await self._bridge.alisting(request.runtime) if _has_lost_listing(request) else ""
        others = _deepagents.own_names(request.state)
        others = others and await self._bridge.aunknown(request.runtime, others)
        unstored = _unstored(request, listing)
        return self._noted(request, unstored, await handler(self._with_skills(request, unstored, others)))

    def _update(self, state: SkillState, prepared: Prepared) -> dict[str, Any]:
        messages = state["messages"]
        menus = _menus(messages, {}) | prepared.restored
        last = len(messages) - 1
        new = dict(prepared.restored)
        if messages:
            new[last] = _join(_menus_by_id(messages).get(str(messages[last].id)), new.get(last), prepared.menu)
        return {
            "skill_routing_id": prepared.routing_id,
            "skill_menus": {str(messages[index].id): menu for index, menu in new.items()},
            "skill_listed": has_listing([*menus.values(), prepared.menu]) if self._bridge.sends_listing else None,
        }

    def _with_skills(
        self, request: ModelRequest[Any], unstored: Mapping[str, Any], others: Collection[str]
    ) -> ModelRequest[Any]:
        # Of two tools with one name LangChain keeps the agent's, and a middleware first sees that here.
        tools = [tool if isinstance(tool, dict) else vars(tool) for tool in request.tools]
        self._bridge.check_names(tool.get("name") for tool in tools if TOOL_KEY not in (tool.get("metadata") or ()))
        system = request.system_message
        if self._bridge.line:
            system = system or SystemMessage("")
            system = system.model_copy(update={"content": self._bridge.with_line(system.content)})
        menus = _menus(request.messages, unstored)
        if others:
            humans = (index for index, message in enumerate(request.messages) if isinstance(message, HumanMessage))
            _deepagents.add_to_listing(menus, next(humans, -1), request.state, others)
        messages: list[AnyMessage] = [HumanMessage(menus[-1])] if menus.get(-1) else []
        for index, message in enumerate(request.messages):
            messages += _as_sent(message, menus.get(index))
        return request.override(system_message=system, messages=messages)

    def _noted(
        self, request: ModelRequest[Any], unstored: Mapping[str, Any], response: ModelResponse[Any]
    ) -> ModelResponse[Any]:
        routing_id: Any = request.state.get("skill_routing_id")
        for message in response.result:
            self._bridge.note_reply(routing_id, _read(message))
        if _is_last(request, response):  # an `after_agent` hook would add a step to every graph
            end_turn(routing_id, may_go_on=bool(_outer_nodes()))
        if not (unstored and response.result):
            return response
        reply, *rest = response.result
        reply = reply.model_copy(update={"additional_kwargs": {**reply.additional_kwargs, **unstored}})
        return replace(response, result=[reply, *rest])

    def _tool(self, spec: ToolSpec) -> StructuredTool:
        def call(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            return self._bridge.call(get_runtime(), runtime.state.get("skill_routing_id"), spec.name, arguments)

        async def acall(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            return await self._bridge.acall(get_runtime(), runtime.state.get("skill_routing_id"), spec.name, arguments)

        return StructuredTool(
            name=spec.name,
            description=spec.description,
            args_schema=dict(spec.input_schema),
            func=call,
            coroutine=acall,
            metadata={TOOL_KEY: True},
        )


def _outer_nodes() -> list[str]:
    """The names of the nodes, in other graphs, that this agent runs in."""
    *outer, _ = ensure_config()["configurable"].get("checkpoint_ns", "").split("|")
    return [node.partition(":")[0] for node in outer]


def _step(state: SkillState) -> Step:
    """The agents of a larger graph may each work on the same message."""
    outer = _outer_nodes()
    asked = [(message.id, str(message.text)) for message in state["messages"] if isinstance(message, HumanMessage)]
    return Step(run_key=asked[-1] if outer and asked else None, is_subagent="tools" in outer)


def _is_last(request: ModelRequest[Any], response: ModelResponse[Any]) -> bool:
    """Whether the run ends with this response."""
    called = {call["name"] for message in response.result for call in getattr(message, "tool_calls", ())}
    direct = {tool.name for tool in request.tools if not isinstance(tool, dict) and tool.return_direct}
    return called <= direct or response.structured_response is not None


def _read(message: BaseMessage) -> Message:
    text = str(message.text)  # without that of an attached text file
    if isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs:  # as a summary has
        attached = from_user(message.content).attached or from_user(message.content_blocks).attached
        return Message(from_user(text).said, attached=attached)
    if isinstance(message, AIMessage):
        return from_model(text, "".join(call["id"] or "" for call in message.tool_calls))
    return Message(results=text if isinstance(message, ToolMessage) else "")


def _read_all(messages: Sequence[AnyMessage]) -> list[Message]:
    """For routing. The state may keep messages that requests leave out: those before a listing that came back."""
    start = max(0, _returned_listing(messages, {})[0])
    menus = _menus(messages[start:], {})
    if -1 in menus:
        menus[0] = _join(menus[-1], menus.get(0))
    forgotten = [_read(message)._replace(menu="", results="") for message in messages[:start]]
    return forgotten + [_read(message)._replace(menu=menus.get(i)) for i, message in enumerate(messages[start:])]


def _menus_by_id(messages: Sequence[AnyMessage]) -> dict[str, str]:
    menus = {}
    for message in messages:
        if MENU_KEY in message.additional_kwargs:
            menus[str(message.id)] = message.additional_kwargs[MENU_KEY]
        menus |= message.additional_kwargs.get(MENUS_KEY, {})
    return menus


def _returned_listing(messages: Sequence[AnyMessage], unstored: Mapping[str, Any]) -> tuple[int, str]:
    """The last listing that came back, after the index of the message that it follows."""
    found = (-1, "")
    asked = -1
    for index, message in enumerate(messages):
        if isinstance(message, HumanMessage | SystemMessage):
            asked = index
        elif LISTING_KEY in message.additional_kwargs:
            found = (asked, message.additional_kwargs[LISTING_KEY])
    return (asked, unstored[LISTING_KEY]) if LISTING_KEY in unstored else found


def _menus(messages: Sequence[AnyMessage], unstored: Mapping[str, Any]) -> dict[int, str]:
    """What follows each message, by its index; -1 is the start. `unstored` is what the next reply will store."""
    by_id = _menus_by_id(messages) | unstored.get(MENUS_KEY, {})
    menus = {index: by_id[str(message.id)] for index, message in enumerate(messages) if str(message.id) in by_id}
    index, listing = _returned_listing(messages, unstored)
    if listing and not has_listing(menus.values()):
        menus[index] = _join(listing, menus.get(index))
    return menus


def _unstored(request: ModelRequest[Any], listing: str = "") -> dict[str, Any]:
    """What the request gets that none of its replies holds, as the `additional_kwargs` for the next."""
    waiting: Any = request.state.get("skill_menus", {})
    stored = _menus_by_id(request.messages)
    ids = {str(message.id) for message in request.messages}
    menus = {key: menu for key, menu in waiting.items() if key in ids and stored.get(key) != menu}
    return {key: value for key, value in ((MENUS_KEY, menus), (LISTING_KEY, listing)) if value}


def _has_lost_listing(request: ModelRequest[Any]) -> bool:
    if not request.state.get("skill_listed"):
        return False
    return not has_listing(_menus(request.messages, _unstored(request)).values())


def _join(*menus: str | None) -> str:
    return "\n\n".join(filter(None, menus))


def _as_sent(message: AnyMessage, menu: str | None) -> list[AnyMessage]:
    ours = (MENUS_KEY, LISTING_KEY, MENU_KEY)
    extras = {key: value for key, value in message.additional_kwargs.items() if key not in ours}
    sent = message.model_copy(update={"additional_kwargs": extras})
    if not menu:
        return [sent]
    if not isinstance(sent, HumanMessage):  # this agent took over in the middle of a turn
        return [sent, HumanMessage(menu)]
    if isinstance(sent.content, str):
        sent.content = f"{sent.content}\n\n{menu}"
    else:
        sent.content = [*sent.content, {"type": "text", "text": menu}]
    return [sent]
