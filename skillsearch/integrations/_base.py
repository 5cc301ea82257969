"""What every integration shares: its options, the model's tools, and the text that each request gets."""

import asyncio
import inspect
import logging
import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from skillsearch._util.text import near_names
from skillsearch.agent import SkillDirs, open_service
from skillsearch.errors import InputError
from skillsearch.integrations._conversation import Message, Routed, SentMenus, last_user_index, wrap
from skillsearch.routing.prompt import find_sent, write_menu
from skillsearch.routing.router import METADATA, Route, SkillRouter
from skillsearch.service import SkillsService
from skillsearch.state.usage import new_routing_id, switched_off
from skillsearch.tools.output_limits import to_json
from skillsearch.tools.registry import READ_ONLY, Arguments, ToolRegistry, ToolSpec, object_schema
from skillsearch.tools.skill_tools import FILE, KNOWLEDGE_TOOLS, OFFSET, QUERY, SKILL_NAME

logger = logging.getLogger(__name__)

Skills = SkillDirs | SkillsService | SkillRouter
SEARCH_TOOL = "skill_search"
SEARCH_LINE = (
    "Skills are written procedures for particular tasks. When you come to a task that may have one, even in the middle "
    f"of your work, and none that fits has been listed, call {SEARCH_TOOL}."
)
OPTIONS = [
    *inspect.getfullargspec(SkillRouter).kwonlyargs,
    *("enable_use_skill", "service", "router", "session_id", "agent_name"),
    *("skill_dirs", "enable_skill_loader", "inject_skill_body"),
]


class Prepared(NamedTuple):
    """What to add to one request."""

    restored: dict[int, str]  # earlier menus that the messages left out, by the index of the message that each follows
    routing_id: str = ""  # of the turn that the request began, or that `find_turn` found
    menu: str = ""  # new in this request; the integration stores it with the conversation


class _Draft(NamedTuple):
    """A request with its earlier menus restored, before routing."""

    messages: list[Message]
    restored: dict[int, Routed]
    needs_turn: bool
    routing_id: str = ""


class Bridge:
    """Connects one installed agent, and all of its users, to a router."""

    def __init__(self, skills: Skills, enable_loader: bool, inject: bool, options: Mapping[str, Any]) -> None:
        for name in options.keys() - OPTIONS:
            near = near_names(name, OPTIONS) or OPTIONS
            raise InputError(f"install has no option {name!r}; did you mean {near[0]!r}?")
        router_options = dict(options)
        enable_use_skill = router_options.pop("enable_use_skill", False)
        self._own_service: SkillsService | None = None
        self.router = self._open_router(skills, **router_options)
        self.sent = SentMenus()
        self._inject = inject
        self._loaders: list[str] = []
        if enable_loader and not switched_off("SKILLSEARCH_LOAD_SKILL_TOOL"):
            self._loaders.append("load_skill")
        if enable_use_skill or self.router.runner is not None:
            self._loaders.append("use_skill")
        self.tools = ToolRegistry(_tool_specs(self.router, self._loaders))
        self.line = SEARCH_LINE if self._loaders else ""

    def _open_router(
        self, skills: Skills, service: Skills = None, router: Skills = None, **options: Any
    ) -> SkillRouter:
        given = [source for source in (skills, service, router) if source is not None]
        source = given[0] if given else None
        if len(given) > 1 or (isinstance(source, SkillRouter) and options):
            raise InputError("pass only one of skill_dirs, service and router; give a router its options yourself")
        if isinstance(source, SkillRouter):
            return source
        if not isinstance(source, SkillsService):
            source = self._own_service = open_service(source, options.get("project_dir"))
            # Most frameworks' agents have no close(). The collector may run on one of the service's own threads.
            weakref.finalize(self, threading.Thread(target=source.close, daemon=True).start).atexit = False
        return SkillRouter(source, **options)

    def prepare(
        self, messages: Sequence[Message], starts_turn: bool = True, *, find_turn: bool = False, is_retry: bool = False
    ) -> Prepared:
        """Decide the text of one request: restore the earlier menus, route the last user message, and remember both.

        If routing fails, that is logged, and the turn has no menu. Give each reply to `sent.note_reply`.

        Args:
            messages: The conversation, as the request holds it.
            starts_turn: The request is the first of its turn. No other is routed.
            find_turn: For a framework with no runs to keep a turn's id in. The last user message goes on with the turn
                that this process began for it. If there is none, it gets a new one.
            is_retry: This task or thread has just sent the same request.
        """
        draft = self._restore(messages, starts_turn, find_turn, is_retry)
        route = None
        if starts_turn and draft.needs_turn:
            with _log_routing_failure():
                route = self.router.smart_route(**self._route_arguments(draft.messages))
        return self._remember(draft, route)

    async def aprepare(
        self, messages: Sequence[Message], starts_turn: bool = True, *, find_turn: bool = False, is_retry: bool = False
    ) -> Prepared:
        """`prepare`, for async code. It cannot run whole on a thread: the turn must begin in the caller's task."""
        draft = await asyncio.to_thread(self._restore, messages, starts_turn, find_turn, is_retry)
        route = None
        if starts_turn and draft.needs_turn:
            with _log_routing_failure():
                route = await self.router.asmart_route(**self._route_arguments(draft.messages))
        return self._remember(draft, route)

    def _restore(self, given: Sequence[Message], starts_turn: bool, find_turn: bool, is_retry: bool) -> _Draft:
        recalled, routing_id = self.sent.recall(given, self._may_show, is_retry)
        restored = {index: routed for index, routed in recalled.items() if not _has_menu(given, index)}
        messages = list(given)
        for index, routed in restored.items():
            messages[index] = messages[index]._replace(menu=routed.menu)
        if not find_turn:
            return _Draft(messages, restored, needs_turn=starts_turn)
        messages = messages[: last_user_index(messages) + 1]  # empty if the provider's server holds the turn's start
        return _Draft(messages, restored, needs_turn=bool(messages) and not routing_id, routing_id=routing_id)

    def _may_show(self, routed: Routed) -> bool:
        """Whether a model may still see all that an earlier menu holds."""
        listed, loaded = find_sent(routed.skills, [routed.menu])
        try:
            skills = {name: self.router.view.find(name) for name in listed | loaded}
        except Exception as error:
            logger.warning("cannot check an earlier menu, so it is left out: %s", error, exc_info=error)
            return False
        return all(skill and not (skill.fork and name in loaded) for name, skill in skills.items())

    def _route_arguments(self, messages: Sequence[Message]) -> dict[str, Any]:
        *history, query = [message.said for message in messages if message.said is not None] or [""]
        context = [text for message in messages for text in (message.menu, message.results) if text]
        return {"query": query, "history": history, "context": context, "tools": self._loaders, "inject": self._inject}

    def _remember(self, draft: _Draft, route: Route | None) -> Prepared:
        restored = {index: routed.menu for index, routed in draft.restored.items()}
        if not draft.needs_turn:
            return Prepared(restored, draft.routing_id)
        if route is None:  # routing failed, or another process began the turn; it still gets a budget of its own
            routed = Routed(new_routing_id())
        else:
            routed = Routed(route["routing_id"], wrap(route["prompt"]), tuple(hit["name"] for hit in route["skills"]))
        if draft.messages and draft.messages[-1].said is not None:
            self.sent.begin(draft.messages, draft.restored, routed)
        return Prepared(restored, routed.routing_id, routed.menu)

    def with_line(self, system: Any) -> Any:
        """A system prompt, as text or as content blocks, followed by the line about searching."""
        if isinstance(system, list):
            return [*system, {"type": "text", "text": self.line}] if self.line else system
        return "\n\n".join(filter(None, [system, self.line])) or system

    def check_names(self, names: Iterable[object], is_installed: bool = False) -> None:
        """Refuse an agent whose own tools clash with these. If it `is_installed`, `names` hold these too."""
        if not self.tools:
            return
        ours = self.tools.names() if is_installed else []
        for name in Counter(names) - Counter(ours):
            if name in (*self._loaders, *KNOWLEDGE_TOOLS):
                raise InputError(
                    f"the agent's own tool {name} clashes with the skill tools ({', '.join(self.tools.names())}). "
                    "Rename it, or leave those out with enable_skill_loader=False and no enable_use_skill or runner. "
                    "If it is from skillsearch, install once, and without SkillAgent's or a router's tools"
                )

    def call(self, routing_id: str | None, name: str, arguments: Arguments) -> str:
        return _as_text(self._tools_of(routing_id).call_sync(name, arguments))

    async def acall(self, routing_id: str | None, name: str, arguments: Arguments) -> str:
        return _as_text(await self._tools_of(routing_id).call(name, arguments))

    def _tools_of(self, routing_id: str | None) -> ToolRegistry:
        return ToolRegistry(replace(spec, handler=partial(spec.handler, routing_id=routing_id)) for spec in self.tools)

    def close(self) -> None:
        """Close the service if it was made here."""
        if self._own_service is not None:
            self._own_service.close()


def _has_menu(messages: Sequence[Message], index: int) -> bool:
    """Whether the history says what a user message was sent with: in it, or in a message of its own after it."""
    following = messages[index + 1] if index + 1 < len(messages) else Message()
    return messages[index].menu is not None or (bool(following.menu) and following.said is None)


@contextmanager
def _log_routing_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("routing failed, so this turn has no skills: %s", error, exc_info=error)


def _tool_specs(router: SkillRouter, loaders: list[str]) -> list[ToolSpec]:
    """The tools that load, then the search. Each handler also takes a `routing_id`."""
    if not loaders:
        return []

    def search(query: str, routing_id: str | None = None) -> str:
        found: Any = router.list_skills(query) if query.strip() else {"results": []}
        visible = router.view.visible
        skills = [visible[hit["name"]] for hit in found["results"] if hit["name"] in visible]
        usable = [skill for skill in skills if "use_skill" in loaders or not skill.fork]
        menu, _ = write_menu(usable, router.menu_token_budget, loaders)
        return menu or "No skill fits. Go on without."

    load_skill = ToolSpec(
        "load_skill",
        "Read the instructions of one of the available skills. Each turn may load only a few.",
        object_schema({"name": SKILL_NAME}, {"file": FILE, "offset": OFFSET}),
        router.load_skill,
        METADATA | READ_ONLY,
    )
    skill_search = ToolSpec(
        SEARCH_TOOL,
        "Search for the skills (written procedures) that fit a task, best first.",
        object_schema({"query": QUERY}),
        search,
        METADATA | READ_ONLY,
    )
    loading = [spec for spec in (load_skill, *router.tools) if spec.name in loaders]
    return [*loading, skill_search]


def _as_text(result: dict[str, Any]) -> str:
    return str(result["result"]) if "result" in result else to_json(result)
