"""Skills for LangChain, as a middleware for `create_agent`.

A menu is stored in the `additional_kwargs` of the message that it follows. So it is saved with the conversation, and
the message's content stays what the user wrote.
"""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from skillsearch.errors import InputError, needs_extra
from skillsearch.integrations._base import Bridge, Prepared, Skills
from skillsearch.integrations._conversation import Message, from_model, from_user
from skillsearch.tools.registry import ToolSpec

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain.tools import ToolRuntime
    from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
    from langchain_core.tools import StructuredTool

MENU_KEY = "skillsearch_menu"
TOOL_KEY = "skillsearch_tool"  # in a tool's metadata, which a copy of it keeps


class SkillState(AgentState[Any]):
    """The turn's id is in the graph's state, so it outlasts a checkpoint."""

    skill_routing_id: NotRequired[Annotated[str, PrivateStateAttr]]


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

    def before_agent(self, state: SkillState, runtime: object) -> dict[str, Any]:
        """Route the run, and store its menu."""
        messages = [_read(message) for message in state["messages"]]
        return _update(state, self._bridge.prepare(messages, runtime))

    async def abefore_agent(self, state: SkillState, runtime: object) -> dict[str, Any]:
        """`before_agent`, for async runs."""
        messages = [_read(message) for message in state["messages"]]
        return _update(state, await self._bridge.aprepare(messages, runtime))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """Send the stored menus, and the line about searching."""
        return self._noted(request, handler(self._with_skills(request)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        """`wrap_model_call`, for async runs."""
        return self._noted(request, await handler(self._with_skills(request)))

    def _with_skills(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        # Of two tools with one name LangChain keeps the agent's, and a middleware first sees that here.
        tools = [tool if isinstance(tool, dict) else vars(tool) for tool in request.tools]
        self._bridge.check_names(tool.get("name") for tool in tools if TOOL_KEY not in (tool.get("metadata") or ()))
        system = request.system_message
        if self._bridge.line:
            system = system or SystemMessage("")
            system = system.model_copy(update={"content": self._bridge.with_line(system.content)})
        messages = [sent for message in request.messages for sent in _as_sent(message)]
        return request.override(system_message=system, messages=messages)

    def _noted(self, request: ModelRequest[Any], response: ModelResponse[Any]) -> ModelResponse[Any]:
        routing_id: Any = request.state.get("skill_routing_id")
        for message in response.result:
            self._bridge.sent.note_reply(routing_id, _read(message))
        return response

    def _tool(self, spec: ToolSpec) -> StructuredTool:
        def call(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            return self._bridge.call(runtime, runtime.state.get("skill_routing_id"), spec.name, arguments)

        async def acall(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            return await self._bridge.acall(runtime, runtime.state.get("skill_routing_id"), spec.name, arguments)

        return StructuredTool(
            name=spec.name,
            description=spec.description,
            args_schema=dict(spec.input_schema),
            func=call,
            coroutine=acall,
            metadata={TOOL_KEY: True},
        )


def _read(message: BaseMessage) -> Message:
    text = str(message.text)
    menu = message.additional_kwargs.get(MENU_KEY)
    if isinstance(message, HumanMessage):
        return Message(from_user(text).said, menu=menu)
    if isinstance(message, AIMessage):
        return from_model(text, "".join(call["id"] or "" for call in message.tool_calls))._replace(menu=menu)
    return Message(results=text if isinstance(message, ToolMessage) else "", menu=menu)


def _update(state: SkillState, prepared: Prepared) -> dict[str, Any]:
    """The change to the state. A message that comes back with the same id replaces the stored one."""
    update: dict[str, Any] = {"skill_routing_id": prepared.routing_id}
    for index, message in enumerate(state["messages"]):
        stored = message.additional_kwargs.get(MENU_KEY)
        menu = prepared.restored.get(index, stored)
        if index == len(state["messages"]) - 1:
            menu = "\n\n".join(filter(None, [menu, prepared.menu]))
        if menu != stored:
            changed = message.model_copy(update={"additional_kwargs": {**message.additional_kwargs, MENU_KEY: menu}})
            update.setdefault("messages", []).append(changed)
    return update


def _as_sent(message: AnyMessage) -> list[AnyMessage]:
    extras = dict(message.additional_kwargs)
    menu = extras.pop(MENU_KEY, None)
    if menu is None:
        return [message]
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
