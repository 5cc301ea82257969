"""Skills for the OpenAI Agents SDK.

An agent cannot add an item to a run's history. So a menu is stored in the `provider_data` of the reply that it led to,
which sessions and `to_input_list()` keep. Each request takes it out, and puts it in front of that reply.
"""

import inspect
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from skillsearch.errors import needs_extra
from skillsearch.integrations._base import Bridge, Skills, Step
from skillsearch.integrations._conversation import (
    MAX_REMEMBERED,
    Message,
    from_model,
    from_user,
    shared_sections,
    text_of,
)
from skillsearch.routing.listing import has_listing
from skillsearch.routing.observer import end_turn
from skillsearch.routing.subagent import ProfileRunner
from skillsearch.routing.turns import BoundedDict
from skillsearch.skill import Skill
from skillsearch.state.usage import new_routing_id
from skillsearch.tools.registry import ToolSpec

with needs_extra("openai-agents"):
    from agents import (
        Agent,
        AgentHooks,
        FunctionTool,
        ModelResponse,
        OpenAIConversationsSession,
        RunContextWrapper,
        Runner,
    )
    from agents.memory import openai_responses_compaction_session
    from agents.models.fake_id import FAKE_RESPONSES_ID
    from agents.run_internal import agent_tool_configuration, run_loop

T = TypeVar("T")
MENU_KEY = "skillsearch_menu"
AGENT_KEY = "skillsearch_agent"  # whom the menu was for


def install(
    agent: Agent[T],
    skill_dirs: Skills = None,
    enable_skill_loader: bool = True,
    inject_skill_body: bool = False,
    **options: Any,
) -> Agent[T]:
    """Give each run of `agent` a menu of the skills that fit, let the model load them, and return the same agent.

    Its own instructions, tools and hooks go on working. For the other arguments, see `skillsearch.integrations`.
    """
    bridge = Bridge(skill_dirs, enable_skill_loader, inject_skill_body, options)
    bridge.check_names(tool.name for tool in agent.tools)
    runs: BoundedDict[_Run] = BoundedDict()
    own_instructions = agent.instructions

    def function_tool(spec: ToolSpec) -> FunctionTool:
        async def invoke(context: RunContextWrapper[T], arguments: str) -> str:
            return await bridge.acall(context, _run_of(context, runs).routing_id, spec.name, arguments)

        return FunctionTool(spec.name, spec.description, dict(spec.input_schema), invoke, strict_json_schema=False)

    async def instructions(context: RunContextWrapper[T], running: Agent[T]) -> Any:
        bridge.check_names((tool.name for tool in running.tools), is_installed=True)
        if not isinstance(running.hooks, _SkillHooks):  # the program has set hooks of its own since
            running.hooks = _SkillHooks(bridge, runs, running.hooks)
        return bridge.with_line(await _resolve(own_instructions, context, running))

    agent.instructions = instructions
    agent.hooks = _SkillHooks(bridge, runs, agent.hooks)
    agent.tools = [*agent.tools, *map(function_tool, bridge.tools)]
    return agent


@dataclass
class _Run:
    usage: object  # kept alive, so that its id is not given to another run's
    routing_id: str
    is_routed: bool = False
    unstored_menu: str = ""  # from a request until its reply


def _run_of(context: RunContextWrapper[Any], runs: BoundedDict[_Run]) -> _Run:
    key = _run_key(context)
    return runs.get(key) or runs.put(key, _Run(context.usage, new_routing_id()))


def _run_key(context: RunContextWrapper[Any]) -> tuple[int, int]:
    """A run's contexts share only their `usage`, and an agent that is called as a tool shares its caller's."""
    said = (text_of(item.get("content")) for item in reversed(context.turn_input) if item.get("role") == "user")
    return id(context.usage), hash(next(said, ""))


class _SkillHooks(AgentHooks[Any]):
    """Adds the menus to each request, and passes every event on to the agent's own hooks."""

    def __init__(self, bridge: Bridge, runs: BoundedDict[_Run], own: AgentHooks[Any] | None) -> None:
        self._bridge = bridge
        self._runs = runs
        self._own = own or AgentHooks()

    def __getattribute__(self, name: str) -> Any:
        is_here = name.startswith("_") or name in vars(_SkillHooks)
        return super().__getattribute__(name) if is_here else getattr(self._own, name)

    async def on_llm_start(
        self, context: RunContextWrapper[Any], agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        held = _request.get() or _Held()
        given = [_read(item) for item in input_items]
        messages = list(given)
        menus = _stored_menus(input_items, agent.name)
        for index, menu in menus.items():
            messages[index] = messages[index]._replace(menu=menu)
        for item in input_items:  # in place: they are this request's copies, and the SDK knows each by its identity
            _remove_menu(item)
        run = _run_of(context, self._runs)
        starts_turn = not run.is_routed or (bool(messages) and messages[-1].said is not None)
        earlier = [Message(menu="".join(sections)) for sections in held.menus]
        step = Step(
            starts_turn, has_history=held.is_all, run_key=_run_key(context), is_subagent=len(_runs_here.get()) > 1
        )
        prepared = await self._bridge.aprepare([*earlier, *messages], context, step)
        menus |= {index - len(earlier): menu for index, menu in prepared.restored.items()}
        menus = _current_menus(menus, input_items)
        if starts_turn:
            run.routing_id = prepared.routing_id
            run.is_routed = True
        run.unstored_menu = prepared.menu
        known = [*earlier, *given, *(Message(menu=menu) for menu in [*menus.values(), prepared.menu])]
        if held.is_all and self._bridge.lacks_listing(known):
            run.unstored_menu = "\n".join(filter(None, [prepared.menu, await self._bridge.alisting(context)]))
        if run.unstored_menu:
            menus[len(messages) - 1] = run.unstored_menu
        # As items of their own: the SDK knows the user's items by their content, and would send a changed one twice.
        for index in sorted(menus, reverse=True):
            input_items.insert(index + 1, {"role": "user", "content": menus[index]})
        held.menus += tuple(shared_sections(read.menu) for read in map(_read, input_items) if read.menu)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        run = _run_of(context, self._runs)
        # Not a reasoning item: the SDK drops one that has provider data.
        replies: list[Any] = [item for item in response.output if item.type in ("message", "function_call")]
        for reply in replies:
            self._bridge.note_reply(run.routing_id, _read(reply.model_dump()))
        if replies and run.unstored_menu:
            stored = getattr(replies[0], "provider_data", None) or {}
            replies[0].provider_data = {**stored, MENU_KEY: run.unstored_menu, AGENT_KEY: agent.name}
        run.unstored_menu = ""
        await self._own.on_llm_end(context, agent, response)

    async def on_handoff(self, context: RunContextWrapper[Any], agent: Agent[Any], source: Agent[Any]) -> None:
        end_turn(_run_of(context, self._runs).routing_id, may_go_on=True)  # the next agent may not have these hooks
        await self._own.on_handoff(context, agent=agent, source=source)

    async def on_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        end_turn(_run_of(context, self._runs).routing_id)
        await self._own.on_end(context, agent, output)


def _read(item: dict[str, Any]) -> Message:
    if item.get("role") == "user":
        return from_user(item.get("content"))
    if item.get("role") == "assistant" or item.get("type") == "function_call":
        item_id = item.get("call_id") or item.get("id") or ""
        return from_model(text_of(item.get("content")), "" if item_id == FAKE_RESPONSES_ID else item_id)
    return Message(results=text_of(item.get("output")))


def _stored_menus(items: list[dict[str, Any]], agent_name: str) -> dict[int, str]:
    """The menus that one agent's replies hold, each by the index of the last item before that reply began.

    Another agent may have other skills, and its requests have a system prompt of their own anyway.
    """
    menus = {}
    asked = -1
    for index, item in enumerate(items):
        stored = item.get("provider_data") or {}
        menu = stored.get(MENU_KEY) if stored.get(AGENT_KEY, agent_name) == agent_name else None
        if item.get("role") not in (None, "assistant") or item.get("type", "").endswith("_output"):
            asked = index
        elif menu and asked >= 0:
            menus[asked] = menu
    return menus


def _current_menus(menus: dict[int, str], items: list[dict[str, Any]]) -> dict[int, str]:
    """Without those that a compaction stands for, and with only the last listing."""
    start = max((index for index, item in enumerate(items) if item.get("type") == "compaction"), default=0)
    outdated = sorted(index for index, menu in menus.items() if has_listing([menu]))[:-1]
    return {index: menu for index, menu in menus.items() if index >= start and index not in outdated}


def _remove_menu(item: dict[str, Any]) -> None:
    stored = item.get("provider_data") or {}
    if MENU_KEY in stored:
        del item["provider_data"]
        rest = {key: value for key, value in stored.items() if key not in (MENU_KEY, AGENT_KEY)}
        if rest:
            item["provider_data"] = rest


def _without_menu(item: Any) -> Any:
    if isinstance(item, dict):
        item = dict(item)
        _remove_menu(item)
    return item


def _keep_menus_from_uploads() -> None:
    """Two of the SDK's sessions send stored items to OpenAI as they are, past every hook. Wrap those two steps."""
    compaction = vars(openai_responses_compaction_session)
    normalize = compaction["normalize_input_items_for_api"]
    add_items = OpenAIConversationsSession.add_items

    async def add_without_menus(self: OpenAIConversationsSession, items: list[Any]) -> None:
        await add_items(self, [_without_menu(item) for item in items])

    compaction["normalize_input_items_for_api"] = lambda items: [_without_menu(item) for item in normalize(items)]
    OpenAIConversationsSession.add_items = add_without_menus  # type: ignore[method-assign]


@dataclass
class _Held:
    """The menus that OpenAI's server holds of a conversation."""

    menus: tuple[tuple[str, ...], ...] = ()  # each in sections
    is_all: bool = True  # false if the conversation began in another process
    conversation_id: str | None = None


_held: BoundedDict[_Held] = BoundedDict(MAX_REMEMBERED)  # by the id of a conversation or of a response
# For the request that this task is making. It is kept once the server has answered.
_request: ContextVar[_Held | None] = ContextVar("held_by_server", default=None)
# The unfinished runs of this task, and of those that started it. All but the first are subagents'.
_runs_here: ContextVar[tuple[Any, ...]] = ContextVar("runs_here", default=())


def _note_run() -> None:
    current = agent_tool_configuration._current_run.get()
    outer = [run for run in _runs_here.get() if run and run is not current and not run.closed]
    _runs_here.set((*outer, current))


def _held_by_server(tracker: Any) -> _Held:
    """A conversation's id does not tell whether it has begun, so one that is new here counts as empty."""
    if tracker is None:
        return _Held()
    known = _held.get(tracker.conversation_id or tracker.previous_response_id)
    held = known or _Held(is_all=tracker.previous_response_id is None)
    return replace(held, conversation_id=tracker.conversation_id)


def _follow_the_server() -> None:
    """No hook is told that the server holds the history. Wrap a step before and a step after every agent's requests."""
    steps = vars(run_loop)
    before = steps["_prepare_request_input"]
    after = steps["record_compaction_model_response"]

    def note_request(items: Any, settings: Any, tracker: Any, *args: Any, **kwargs: Any) -> Any:
        _request.set(_held_by_server(tracker))
        _note_run()
        return before(items, settings, tracker, *args, **kwargs)

    def note_response(session: Any, context: Any, digests: Any, response: Any, *args: Any, **kwargs: Any) -> Any:
        held = _request.get() or _Held()
        if any(getattr(item, "type", None) == "compaction" for item in response.output):
            held = _Held(conversation_id=held.conversation_id)
        for key in filter(None, [held.conversation_id, response.response_id]):
            _held.put(key, held)
        return after(session, context, digests, response, *args, **kwargs)

    steps.update(_prepare_request_input=note_request, record_compaction_model_response=note_response)


_keep_menus_from_uploads()
_follow_the_server()


class OpenAIAgentsRunner(ProfileRunner[Agent[Any]]):
    """Runs a forked skill on a clone of the profile's agent. Its tools get the working folder as their context.

    For the arguments, see `skillsearch.routing.subagent.ProfileRunner`.
    """

    async def run(self, skill: Skill, arguments: str, profile: str, cwd: Path) -> dict[str, Any]:
        """See `ChildRunner.run`."""
        parent = self.child(profile)

        async def instructions(context: RunContextWrapper[Any], running: Agent[Any]) -> str:
            return "\n\n".join(filter(None, [await _resolve(parent.instructions, context, running), skill.body]))

        task = self.task(skill, arguments, cwd)
        result = await Runner.run(parent.clone(instructions=instructions), task, context=cwd)
        if result.interruptions:
            return {"snapshot": {"status": "needs_approval"}}
        return {"final_output": str(result.final_output)}


async def _resolve(instructions: Any, context: RunContextWrapper[T], agent: Agent[T]) -> str | None:
    text: Any = instructions(context, agent) if callable(instructions) else instructions
    resolved: str | None = await text if inspect.isawaitable(text) else text
    return resolved
