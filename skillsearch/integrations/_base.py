"""What every integration shares: its options, the model's tools, and the text that each request gets."""

import asyncio
import inspect
import logging
import threading
import weakref
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from skillsearch._util.text import near_names
from skillsearch.agent import SkillDirs, open_service
from skillsearch.errors import InputError
from skillsearch.integrations._conversation import (
    EVERYBODY,
    Audience,
    Message,
    Routed,
    SentMenus,
    last_user_index,
    shared_sections,
    wrap,
)
from skillsearch.routing import observer
from skillsearch.routing.listing import has_listing, without_versions
from skillsearch.routing.prompt import BLOCK_HEADING, find_sent, write_menu
from skillsearch.routing.router import METADATA, Route, SkillRouter, ViewFunction, preview_route
from skillsearch.service import SkillsService
from skillsearch.skill import Skill
from skillsearch.state.usage import new_routing_id, switched_off
from skillsearch.tools.calling import run_async
from skillsearch.tools.output_limits import to_json
from skillsearch.tools.registry import READ_ONLY, Arguments, ToolRegistry, ToolSpec, object_schema
from skillsearch.tools.skill_tools import FILE, KNOWLEDGE_TOOLS, OFFSET, QUERY, SKILL_NAME
from skillsearch.view import SkillView, checked_skills

logger = logging.getLogger(__name__)

Skills = SkillDirs | SkillView | SkillRouter | ViewFunction
SEARCH_TOOL = "skill_search"
SEARCH_LINE = (
    "Skills are written procedures for particular tasks. When you come to a task that may have one, even in the middle "
    f"of your work, and none that fits has been listed, call {SEARCH_TOOL}."
)
UNAVAILABLE = "Refused: no skill can be used now. Go on without."
OPTIONS = [
    *inspect.getfullargspec(SkillRouter).kwonlyargs,
    *("enable_use_skill", "service", "view", "router", "session_id", "agent_name"),
    *("skill_dirs", "enable_skill_loader", "inject_skill_body"),
]


class Step(NamedTuple):
    """Where a request stands in its conversation."""

    starts_turn: bool = True  # it is the first of its turn. No other is routed
    # For a framework with no runs to keep a turn's id in: go on with the turn that this process began for the last user
    # message, or else begin one.
    find_turn: bool = False
    is_retry: bool = False  # this task or thread has just sent the same request
    has_history: bool = True  # false if the provider's server holds the earlier messages, and with them the listing
    # With `find_turn`, in the middle of a turn: it had a listing, which comes back if its messages were dropped.
    was_listed: bool = False
    is_preview: bool = False  # it is only counted, so no turn begins and nothing is remembered
    run_key: Hashable = None  # the same for all the agents that work on this user message
    is_subagent: bool = False  # a model wrote the message


NEW_TURN = Step()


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
    audience: Audience = EVERYBODY
    listing: str = ""  # for a turn that goes on without the messages that held it


class Bridge:
    """Connects one installed agent, and all of its users, to a router.

    Where a method takes `run`, that is the framework's own context of the run, from which a function may pick the view.
    """

    def __init__(self, skills: Skills, enable_loader: bool, inject: bool, options: Mapping[str, Any]) -> None:
        for name in options.keys() - OPTIONS:
            near = near_names(name, OPTIONS) or OPTIONS
            raise InputError(f"install has no option {name!r}; did you mean {near[0]!r}?")
        router_options = dict(options)
        enable_use_skill = router_options.pop("enable_use_skill", False)
        self._own_service: SkillsService | None = None
        self.router = self._open_router(skills, **router_options)
        self.sent = SentMenus()
        self._audiences: weakref.WeakKeyDictionary[SkillView, Audience] = weakref.WeakKeyDictionary()
        self._inject = inject
        self._loaders: list[str] = []
        if enable_loader and not switched_off("SKILLSEARCH_LOAD_SKILL_TOOL"):
            self._loaders.append("load_skill")
        if enable_use_skill or self.router.runner is not None:
            self._loaders.append("use_skill")
        self.tools = ToolRegistry(_tool_specs(self.router, self._loaders))
        self.line = SEARCH_LINE if self._loaders else ""
        # A model that is only sent bodies can do nothing with the other skills' names.
        self.sends_listing = bool(self.router.listing_token_budget and (self._loaders or not inject))

    def _open_router(
        self, skills: Skills, service: Skills = None, view: Skills = None, router: Skills = None, **options: Any
    ) -> SkillRouter:
        given = [source for source in (skills, service, view, router) if source is not None]
        source = given[0] if given else None
        if len(given) > 1 or (isinstance(source, SkillRouter) and options):
            raise InputError(
                "pass only one of skill_dirs, service, view and router; give a router its options yourself"
            )
        if isinstance(source, SkillRouter):
            return source
        if not (isinstance(source, SkillView) or callable(source)):
            source = self._own_service = open_service(source, options.get("project_dir"))
            # Most frameworks' agents have no close(). The collector may run on one of the service's own threads.
            weakref.finalize(self, threading.Thread(target=source.close, daemon=True).start).atexit = False
        return SkillRouter(source, **options)

    def prepare(self, messages: Sequence[Message], run: Any, step: Step = NEW_TURN) -> Prepared:
        """Decide the text of one request: restore the earlier menus, route the last user message, and remember both.

        If routing fails, that is logged, and the turn has no menu. Give each reply to `note_reply`, and call
        `observer.end_turn` after the last.
        """
        draft = _Draft([], {}, needs_turn=step.starts_turn or step.find_turn)
        route = None
        with _log_routing_failure():
            router = self.router.for_run(run)
            draft = self._restore(router, messages, step)
            if step.starts_turn and draft.needs_turn:
                smart_route = partial(preview_route, router) if step.is_preview else router.smart_route
                with _observed(messages, step):
                    route = smart_route(**self._route_arguments(draft.messages, step))
        return self._remember(draft, route, step)

    async def aprepare(self, messages: Sequence[Message], run: Any, step: Step = NEW_TURN) -> Prepared:
        """`prepare`, for async code. It cannot run whole on a thread: the turn must begin in the caller's task."""
        draft = _Draft([], {}, needs_turn=step.starts_turn or step.find_turn)
        route = None
        with _log_routing_failure():
            router = await self.router.afor_run(run)
            draft = await asyncio.to_thread(self._restore, router, messages, step)
            if step.starts_turn and draft.needs_turn:
                smart_route = partial(run_async, preview_route, router) if step.is_preview else router.asmart_route
                with _observed(messages, step):
                    route = await smart_route(**self._route_arguments(draft.messages, step))
        return self._remember(draft, route, step)

    def note_reply(self, routing_id: str | None, reply: Message) -> None:
        """Tie a reply to its turn, so that a later request that holds the reply is known."""
        self.sent.note_reply(routing_id, reply)
        observer.note_reply(routing_id, reply.reply_id)

    def lacks_listing(self, messages: Iterable[Message]) -> bool:
        """Whether a request that `prepare` has seen has lost its listing since, as when a framework trims it."""
        return self.sends_listing and not has_listing(message.menu or "" for message in messages)

    def listing(self, run: Any) -> str:
        """The listing alone, as a menu, for such a request. It is the same text until a skill changes."""
        with _log_routing_failure():
            return wrap(self.router.for_run(run).get_listing(tools=self._loaders))
        return ""

    async def alisting(self, run: Any) -> str:
        with _log_routing_failure():
            router = await self.router.afor_run(run)
            return wrap(await asyncio.to_thread(router.get_listing, tools=self._loaders))
        return ""

    def unknown(self, run: Any, names: Sequence[str]) -> list[str]:
        """Those of a framework's own skills that the run's service lacks. One that its view hides is not among them."""
        with _log_routing_failure():
            return _unknown(self.router.for_run(run).view, names)
        return []

    async def aunknown(self, run: Any, names: Sequence[str]) -> list[str]:
        with _log_routing_failure():
            return await asyncio.to_thread(_unknown, (await self.router.afor_run(run)).view, names)
        return []

    def _restore(self, router: SkillRouter, given: Sequence[Message], step: Step) -> _Draft:
        audience = EVERYBODY if router is self.router else self._audience(router.view)
        recalled, unproven, routing_id = self.sent.recall(given, audience, step.is_retry)
        restored = {index: routed for index, routed in recalled.items() if _is_left_out(routed, given, index)}
        for index in _outdated(router.view, {index: restored[index] for index in unproven & restored.keys()}):
            del restored[index]
        messages = list(given)
        for index, routed in restored.items():
            messages[index] = messages[index]._replace(menu=routed.menu)
        if not step.find_turn:
            return _Draft(messages, restored, step.starts_turn, audience=audience)
        messages = messages[: last_user_index(messages) + 1]  # empty if the provider's server holds the turn's start
        needs_turn = bool(messages) and not routing_id
        is_lost = needs_turn and step.was_listed and not step.starts_turn and self.lacks_listing(messages)
        listing = router.get_listing(tools=self._loaders) if is_lost else ""
        return _Draft(messages, restored, needs_turn, routing_id, audience, listing)

    def _audience(self, view: SkillView) -> Audience:
        """The seed is the version that a view first showed, so a function may also make an equal view for each run."""
        version = checked_skills(view, ()).version
        first = self._audiences.setdefault(view, Audience(version.encode(), object(), version))
        return first._replace(version=version)

    def _route_arguments(self, messages: Sequence[Message], step: Step) -> dict[str, Any]:
        asked = [message for message in messages if message.said is not None]
        *history, query = ["\n".join(filter(None, [message.said, message.attached])) for message in asked] or [""]
        context = [text for message in messages for text in (without_versions(message.results), message.menu) if text]
        options = {"tools": self._loaders, "inject": self._inject, "listing": self.sends_listing and step.has_history}
        return {"query": query, "history": history, "context": context, **options}

    def _remember(self, draft: _Draft, route: Route | None, step: Step) -> Prepared:
        restored = {index: routed.menu for index, routed in draft.restored.items()}
        if not draft.needs_turn:
            return Prepared(restored, draft.routing_id)
        if route is None:  # routing failed, or another process began the turn; it still gets a budget of its own
            route = Route(routing_id=new_routing_id(), skills=[], prompt=draft.listing)
        names = tuple(hit["name"] for hit in route["skills"])
        routed = Routed(route["routing_id"], shared_sections(wrap(route["prompt"])), names, draft.audience)
        if draft.messages and draft.messages[-1].said is not None and not step.is_preview:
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

    def call(self, run: Any, routing_id: str | None, name: str, arguments: Arguments) -> str:
        with _log_routing_failure(), observer.unobserved(not routing_id):
            return _as_text(self._tools_of(self.router.for_run(run), routing_id).call_sync(name, arguments))
        return UNAVAILABLE

    async def acall(self, run: Any, routing_id: str | None, name: str, arguments: Arguments) -> str:
        with _log_routing_failure(), observer.unobserved(not routing_id):
            return _as_text(await self._tools_of(await self.router.afor_run(run), routing_id).call(name, arguments))
        return UNAVAILABLE

    def _tools_of(self, router: SkillRouter, routing_id: str | None) -> ToolRegistry:
        specs = _tool_specs(router, self._loaders)
        return ToolRegistry(replace(spec, handler=partial(spec.handler, routing_id=routing_id)) for spec in specs)

    def close(self) -> None:
        """Close the service if it was made here."""
        if self._own_service is not None:
            self._own_service.close()


def _unknown(view: SkillView, names: Sequence[str]) -> list[str]:
    snapshot = checked_skills(view, ()).snapshot
    return [name for name in names if snapshot.row(name) is None]


def _outdated(view: SkillView, menus: Mapping[int, Routed]) -> list[int]:
    """The menus that point out a skill which a model may no longer see, or hold a body that it may no longer read."""
    names = {name for routed in menus.values() for name in routed.skills}
    if not names:
        return []
    try:
        skills = checked_skills(view, names)
    except Exception as error:
        logger.warning("cannot check an earlier menu, so it is left out: %s", error, exc_info=error)
        return list(menus)
    gone = {name for name in names if name not in skills}
    forks = {name for name in names - gone if skills[name].fork}
    return [index for index, routed in menus.items() if gone & set(routed.skills) or find_sent(forks, [routed.menu])[1]]


def _is_left_out(routed: Routed, messages: Sequence[Message], index: int) -> bool:
    """A listing that came back in the middle of a turn may follow a menu that the history holds."""
    if messages[index].menu and has_listing([routed.menu]):
        return not has_listing(message.menu or "" for message in messages)
    return not _has_menu(messages, index)


def _has_menu(messages: Sequence[Message], index: int) -> bool:
    """Whether the history says what a user message was sent with: in it, or in a message of its own after it."""
    following = messages[index + 1] if index + 1 < len(messages) else Message()
    return messages[index].menu is not None or (bool(following.menu) and following.said is None)


@contextmanager
def _observed(messages: Sequence[Message], step: Step) -> Iterator[None]:
    """Tell the observer what it needs to know of the turn that is routed in this block."""
    work = messages[last_user_index(messages) + 1 :]
    reply_ids = [message.reply_id for message in work if message.reply_id]
    has_loaded = any(BLOCK_HEADING in message.results for message in work)
    with observer.unobserved(step.is_subagent), observer.in_run(observer.Run(step.run_key, reply_ids, has_loaded)):
        yield


@contextmanager
def _log_routing_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("routing failed, so this turn has no skills: %s", error, exc_info=error)


def find_skills(router: SkillRouter, query: str, with_forks: bool) -> list[Skill]:
    """What a model's search finds, best first."""
    found: Any = router.list_skills(query) if query.strip() else {"results": []}
    visible = router.view.visible
    skills = [visible[hit["name"]] for hit in found["results"] if hit["name"] in visible]
    return [skill for skill in skills if with_forks or not skill.fork]


def _tool_specs(router: SkillRouter, loaders: list[str]) -> list[ToolSpec]:
    """The tools that load, then the search. Each handler also takes a `routing_id`."""
    if not loaders:
        return []

    def search(query: str, routing_id: str | None = None) -> str:
        found = find_skills(router, query, with_forks="use_skill" in loaders)
        menu, _ = write_menu(found, router.menu_token_budget, loaders)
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
