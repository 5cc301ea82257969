"""Skills for LangChain, as a middleware for `create_agent`."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from skillsearch.errors import InputError, needs_extra
from skillsearch.integrations._base import Bridge, Routed, SkillDirs
from skillsearch.tools.registry import ToolSpec

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain.tools import ToolRuntime
    from langchain_core.messages import HumanMessage, SystemMessage
    from langchain_core.tools import StructuredTool


class SkillState(AgentState[Any]):
    """The turn is in the graph's state, so it outlasts a checkpoint."""

    skill_routing_id: NotRequired[Annotated[str | None, PrivateStateAttr]]
    skill_menu: NotRequired[Annotated[str, PrivateStateAttr]]


def install(
    agent: None = None,
    skill_dirs: SkillDirs = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> "SkillMiddleware":
    """A middleware that adds a menu for each run, and `load_skill`."""
    if agent is not None:
        raise InputError(
            "a LangChain agent cannot be changed once it is built; "
            "write create_agent(model, middleware=[install(skill_dirs=[...])])"
        )
    return SkillMiddleware(Bridge(skill_dirs, enable_skill_loader, inject_skill_body, **options))


class SkillMiddleware(AgentMiddleware[SkillState, Any]):
    state_schema = SkillState

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self.tools = [self._tool(spec) for spec in bridge.tools]

    def before_agent(self, state: SkillState, runtime: object) -> dict[str, Any]:
        routing_id, menu = self._bridge.route(_request(state))
        return {"skill_routing_id": routing_id, "skill_menu": menu}

    async def abefore_agent(self, state: SkillState, runtime: object) -> dict[str, Any]:
        routing_id, menu = await self._bridge.aroute(_request(state))
        return {"skill_routing_id": routing_id, "skill_menu": menu}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(_with_menu(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await handler(_with_menu(request))

    def _tool(self, spec: ToolSpec) -> StructuredTool:
        def call(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            return self._bridge.call(runtime.state.get("skill_routing_id"), spec.name, arguments)

        async def acall(runtime: ToolRuntime[Any, Any], **arguments: Any) -> str:
            return await self._bridge.acall(runtime.state.get("skill_routing_id"), spec.name, arguments)

        schema = dict(spec.input_schema)
        return StructuredTool(
            name=spec.name, description=spec.description, args_schema=schema, func=call, coroutine=acall
        )


def _request(state: SkillState) -> str:
    return next((str(message.text) for message in reversed(state["messages"]) if isinstance(message, HumanMessage)), "")


def _with_menu(request: ModelRequest[Any]) -> ModelRequest[Any]:
    if not (menu := request.state.get("skill_menu")):
        return request
    system = request.system_message or SystemMessage("")
    content = Routed(prompt=str(menu)).after_blocks(system.content)
    return request.override(system_message=system.model_copy(update={"content": content}))
