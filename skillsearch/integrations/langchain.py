"""Skills for LangChain, as a middleware for `create_agent`.

A menu is stored in the `additional_kwargs` of the message that it follows. So it is saved with the conversation, and
the message's content stays what the user wrote.
"""

from collections.abc import Awaitable, Callable, Iterator
from typing import Annotated, Any, NotRequired, Unpack

from skillsearch.errors import InputError, needs_extra
from skillsearch.integrations._base import Bridge, InstallOptions, Skills
from skillsearch.integrations._conversation import Message, Routed, from_model, from_user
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
    **options: Unpack[InstallOptions],
) -> "SkillMiddleware":
    """Make a middleware that gives each run a menu of the skills that fit, and lets the model load them.

    Args:
        agent: Leave it out: a LangChain agent cannot be changed once it is built.
        skill_dirs: Folders of skills, or a service or router to borrow. The default is the project's skills.
        enable_skill_loader: Give the model `load_skill`, and with it `skill_search`.
        inject_skill_body: Send the bodies of the skills that fit, with their menu.
        **options: `service`, `router`, `enable_use_skill`, or any option of `SkillRouter`.

    Returns:
        The middleware, for `create_agent(model, middleware=[...])`.

    Raises:
        InputError: An agent was given, an option cannot be used, or a folder does not exist.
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
        self._bridge.restore(messages := [*map(_read, state["messages"])])
        return _update(state, messages, self._bridge.route(messages))

    async def abefore_agent(self, state: SkillState, runtime: object) -> dict[str, Any]:
        """`before_agent`, for async runs."""
        await self._bridge.arestore(messages := [*map(_read, state["messages"])])
        return _update(state, messages, await self._bridge.aroute(messages))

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
            return self._bridge.call(runtime.state.get("skill_routing_id"), spec.name, arguments)

        async def acall(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            return await self._bridge.acall(runtime.state.get("skill_routing_id"), spec.name, arguments)

        schema = dict(spec.input_schema)
        return StructuredTool(
            name=spec.name,
            description=spec.description,
            args_schema=schema,
            func=call,
            coroutine=acall,
            metadata={TOOL_KEY: True},
        )


def _read(message: BaseMessage) -> Message:
    text, menu = str(message.text), message.additional_kwargs.get(MENU_KEY)
    if isinstance(message, HumanMessage):
        return Message(from_user(text).said, menu=menu)
    if isinstance(message, AIMessage):
        return from_model(text, "".join(call["id"] or "" for call in message.tool_calls))._replace(menu=menu)
    return Message(results=text if isinstance(message, ToolMessage) else "", menu=menu)


def _update(state: SkillState, messages: list[Message], routed: Routed) -> dict[str, Any]:
    """The change to the state. A message that comes back with the same id replaces the stored one."""
    menus = [message.menu for message in messages]
    menus[-1:] = ["\n\n".join(filter(None, [*menus[-1:], routed.menu]))]
    changed = [
        message.model_copy(update={"additional_kwargs": {**message.additional_kwargs, MENU_KEY: menu}})
        for message, menu in zip(state["messages"], menus, strict=False)
        if menu != message.additional_kwargs.get(MENU_KEY)
    ]
    return {"skill_routing_id": routed.routing_id, **({"messages": changed} if changed else {})}


def _as_sent(message: AnyMessage) -> Iterator[AnyMessage]:
    extras = dict(message.additional_kwargs)
    content, menu = message.content, extras.pop(MENU_KEY, None)
    if menu and isinstance(message, HumanMessage):
        content = f"{content}\n\n{menu}" if isinstance(content, str) else [*content, {"type": "text", "text": menu}]
    yield message if menu is None else message.model_copy(update={"content": content, "additional_kwargs": extras})
    if menu and not isinstance(message, HumanMessage):  # this agent took over in the middle of a turn
        yield HumanMessage(menu)
