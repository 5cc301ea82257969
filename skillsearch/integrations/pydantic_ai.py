"""Skills for pydantic-ai. A menu is one more part of the user's request, so the run's messages keep it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from skillsearch.errors import needs_extra
from skillsearch.integrations._base import Bridge, Skills, Step
from skillsearch.integrations._conversation import Message, from_model, from_user, text_of
from skillsearch.routing.listing import has_listing
from skillsearch.routing.observer import end_turn
from skillsearch.routing.subagent import ProfileRunner
from skillsearch.routing.turns import BoundedDict
from skillsearch.skill import Skill
from skillsearch.tools.registry import ToolSpec

with needs_extra("pydantic-ai"):
    from pydantic_ai import Agent, DeferredToolRequests, RunContext, ToolDefinition
    from pydantic_ai._run_context import get_current_run_context
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.messages import (
        ModelMessage,
        ModelRequest,
        ModelResponse,
        TextContent,
        TextPart,
        ToolReturnPart,
        UserPromptPart,
        post_compaction_window,
    )
    from pydantic_ai.models import Model, ModelRequestContext
    from pydantic_ai.models.wrapper import WrapperModel

A = TypeVar("A", bound=Agent[Any, Any])


def install(
    agent: A,
    skill_dirs: Skills = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> A:
    """Give each run of `agent` a menu of the skills that fit, let the model load them, and return the same agent.

    For the other arguments, see `skillsearch.integrations`.
    """
    bridge = Bridge(skill_dirs, enable_skill_loader, inject_skill_body, options)
    bridge.check_names(name for toolset in agent.toolsets for name in getattr(toolset, "tools", ()))
    routing_ids: BoundedDict[str] = BoundedDict()  # by run

    def add_tool(spec: ToolSpec) -> None:
        def with_schema(context: RunContext[Any], definition: ToolDefinition) -> ToolDefinition:
            return replace(definition, parameters_json_schema=dict(spec.input_schema))

        @agent.tool(name=spec.name, description=spec.description, prepare=with_schema)
        async def invoke(context: RunContext[Any], /, **arguments: Any) -> str:
            return await bridge.acall(context, routing_ids.get(context.run_id) or context.run_id, spec.name, arguments)

    def iterate(*args: Any, capabilities: Any = None, **settings: Any) -> Any:
        caller = get_current_run_context()
        hooks = _RunHooks(bridge, routing_ids, is_subagent=bool(caller and caller.tool_call_id))
        return own_iter(*args, capabilities=[*(capabilities or ()), hooks], **settings)

    # A built agent takes no more hooks, but each run does, and every run goes through `iter`.
    own_iter = agent.iter
    vars(agent)["iter"] = iterate
    agent.instructions(lambda: bridge.line or None)
    for spec in bridge.tools:
        add_tool(spec)
    return agent


@dataclass
class _RunHooks(AbstractCapability[Any]):
    """One run's hooks. They come after the program's own, so they see what its history processors left."""

    bridge: Bridge
    routing_ids: BoundedDict[str]
    is_subagent: bool
    context: RunContext[Any] | None = None  # of the request under way, if a compaction may still change that
    unstored_listing: str = ""  # from a request that had lost its listing until the reply

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def process_history(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> list[ModelMessage]:
        if self.routing_ids.get(ctx.run_id) or not (messages and isinstance(messages[-1], ModelRequest)):
            return messages
        window = post_compaction_window(messages)
        step = Step(is_subagent=self.is_subagent)
        prepared = await self.bridge.aprepare([_read(message) for message in window], ctx, step)
        self.routing_ids.put(ctx.run_id, prepared.routing_id)
        menus = {index - len(window): menu for index, menu in prepared.restored.items()}
        return _with_menus(messages, {**menus, -1: prepared.menu})

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self.unstored_listing = ""
        request_context.messages = await self._with_one_listing(ctx, request_context.messages)
        compactors = {type(capability).compact_history for capability in ctx.capabilities.values()}
        self.context = ctx if compactors - {AbstractCapability.compact_history} else None
        return request_context

    def get_wrapper_model(self, model: Model) -> Model | None:
        """A compaction comes after every hook. Wrap only then, since durable agents refuse a wrapper."""
        return _EditingModel(model, partial(self._with_one_listing, self.context)) if self.context else None

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self.bridge.note_reply(self.routing_ids.get(ctx.run_id), _read(response))
        if self.unstored_listing:
            request = next(message for message in reversed(ctx.messages) if isinstance(message, ModelRequest))
            request.parts = [*request.parts, UserPromptPart(self.unstored_listing)]
        return response

    async def after_run(self, ctx: RunContext[Any], *, result: Any) -> Any:
        if not isinstance(result.output, DeferredToolRequests):  # another run goes on with that turn
            end_turn(self.routing_ids.get(ctx.run_id))
        return result

    async def _with_one_listing(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> list[ModelMessage]:
        if not (self.bridge.sends_listing and isinstance(messages[-1], ModelRequest)):
            return messages
        parts: list[Any] = [part for message in post_compaction_window(messages) for part in message.parts]
        listings = list(filter(_is_listing, parts))
        if not listings:
            self.unstored_listing = await self.bridge.alisting(ctx)
            return _with_menus(messages, {-1: self.unstored_listing})
        outdated = {id(part) for part in listings[:-1] if from_user(part.content).said is None}
        return [_without(message, outdated) for message in messages]


class _EditingModel(WrapperModel):
    """Edits the messages of each request."""

    def __init__(self, wrapped: Model, edit: Callable[[list[ModelMessage]], Awaitable[list[ModelMessage]]]) -> None:
        super().__init__(wrapped)
        self._edit = edit

    async def request(self, messages: list[ModelMessage], *args: Any, **kwargs: Any) -> ModelResponse:
        return await super().request(await self._edit(messages), *args, **kwargs)

    @asynccontextmanager
    async def request_stream(self, messages: list[ModelMessage], *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with super().request_stream(await self._edit(messages), *args, **kwargs) as stream:
            yield stream


class PydanticAIRunner(ProfileRunner[Agent[Any, Any]]):
    """Runs a forked skill as a new run of the profile's agent. Its tools get the working folder as their `deps`.

    For the arguments, see `skillsearch.routing.subagent.ProfileRunner`.
    """

    async def run(self, skill: Skill, arguments: str, profile: str, cwd: Path) -> dict[str, Any]:
        """See `ChildRunner.run`."""
        task = self.task(skill, arguments, cwd)
        result = await self.child(profile).run(task, instructions=lambda: skill.body, deps=cwd)
        if isinstance(result.output, DeferredToolRequests):
            return {"launch_run_id": result.run_id, "snapshot": {"status": "needs_approval"}}
        return {"launch_run_id": result.run_id, "final_output": str(result.output)}


def _read(message: ModelMessage) -> Message:
    if not isinstance(message, ModelRequest):
        text = "".join(part.content for part in message.parts if isinstance(part, TextPart))
        return from_model(text, "".join(getattr(part, "tool_call_id", "") for part in message.parts))
    items: list[object] = []
    for part in message.parts:
        if isinstance(part, UserPromptPart):
            items += [part.content] if isinstance(part.content, str) else part.content
    read = from_user([_as_part(item) for item in items]) if items else Message()
    if message.run_id:  # a run made it, so it has whatever menu it was given
        read = read._replace(menu=read.menu or "")
    return read._replace(results=text_of([part.content for part in message.parts if isinstance(part, ToolReturnPart)]))


def _as_part(item: Any) -> object:
    """A text, or a file's name and type."""
    if isinstance(item, str | TextContent):
        return item if isinstance(item, str) else item.content
    names = [getattr(item, key, "") for key in ("identifier", "url", "file_id")]
    part = {"type": item.kind, "filename": next((name for name in names if "." in name), None)}  # no hash or id
    with suppress(AttributeError, ValueError):  # it is no file, or its URL does not tell
        part["media_type"] = item.media_type
    return part


def _is_listing(part: object) -> bool:
    read = from_user(part.content) if isinstance(part, UserPromptPart) else Message()
    return has_listing([read.menu or ""])


def _with_menus(messages: list[ModelMessage], menus: dict[int, str]) -> list[ModelMessage]:
    edited: list[Any] = list(messages)
    for index in filter(menus.get, menus):
        edited[index] = replace(edited[index], parts=[*edited[index].parts, UserPromptPart(menus[index])])
    return edited


def _without(message: Any, part_ids: set[int]) -> Any:
    parts = [part for part in message.parts if id(part) not in part_ids]
    return message if len(parts) == len(message.parts) else replace(message, parts=parts)
