"""What every integration shares: its options, the model's tools, and routing a turn without ever raising."""

import logging
import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from skillsearch._util.protocols import awaitable
from skillsearch._util.text import near_names
from skillsearch.agent import SkillDirs, open_service
from skillsearch.errors import InputError
from skillsearch.integrations._conversation import Message, Recalled, Routed, SentMenus, wrap
from skillsearch.routing.prompt import find_sent, write_menu
from skillsearch.routing.router import LOADING_TOOLS, METADATA, Route, RouterOptions, SkillRouter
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


class InstallOptions(RouterOptions, total=False):
    """The keyword arguments of every `install`: those of `SkillRouter`, and these.

    Attributes:
        enable_use_skill: Offer `use_skill`, which runs Python and forked skills. A `runner` implies it.
        service: Borrow this service, in place of `skill_dirs`.
        router: Borrow this router, in place of `skill_dirs` and a router's options.
    """

    enable_use_skill: bool
    service: SkillsService | None
    router: SkillRouter | None
    session_id: str | None
    agent_name: str | None


class Bridge:
    """Connects one installed agent, and all of its users, to a router."""

    def __init__(self, skills: Skills, enable_loader: bool, inject: bool, options: InstallOptions) -> None:
        rest: dict[str, Any] = {**options}
        known = [*InstallOptions.__annotations__, "skill_dirs", "enable_skill_loader", "inject_skill_body"]
        for name in rest.keys() - known:
            raise InputError(f"install has no option {name!r}; did you mean {(near_names(name, known) or known)[0]!r}?")
        enable_use_skill = rest.pop("enable_use_skill", False)
        given = [item for item in (skills, rest.pop("service", None), rest.pop("router", None)) if item is not None]
        source = given[0] if given else None
        if len(given) > 1 or (isinstance(source, SkillRouter) and rest):
            raise InputError("pass only one of skill_dirs, service and router; give a router its options yourself")
        self._own_service = None
        if not isinstance(source, SkillRouter | SkillsService):
            source = self._own_service = open_service(source, rest.get("project_dir"))
            # Most frameworks' agents have no close(). The collector may run on one of the service's own threads.
            weakref.finalize(self, threading.Thread(target=source.close, daemon=True).start).atexit = False
        self.router = source if isinstance(source, SkillRouter) else SkillRouter(source, **rest)
        self.sent, self._inject = SentMenus(), inject
        wanted = {
            "load_skill": enable_loader and not switched_off("SKILLSEARCH_LOAD_SKILL_TOOL"),
            "use_skill": enable_use_skill or self.router.runner is not None,
        }
        self._loaders = [name for name in LOADING_TOOLS if wanted[name]]
        self.tools = ToolRegistry(_tool_specs(self.router, self._loaders))
        self.line = SEARCH_LINE if self._loaders else ""

    def check_names(self, names: Iterable[object], is_installed: bool = False) -> None:
        """Refuse an agent whose own tools clash with these. If it `is_installed`, `names` hold these too."""
        if not self.tools:
            return
        for name in Counter(names) - Counter(self.tools.names() if is_installed else ()):
            if name in (*self._loaders, *KNOWLEDGE_TOOLS):
                raise InputError(
                    f"the agent's own tool {name} clashes with the skill tools ({', '.join(self.tools.names())}). "
                    "Rename it, or leave those out with enable_skill_loader=False and no enable_use_skill or runner. "
                    "If it is from skillsearch, install once, and without SkillAgent's or a router's tools"
                )

    def with_line(self, system: Any) -> Any:
        """A system prompt, as text or as content blocks, followed by the line about searching."""
        if isinstance(system, list):
            return [*system, {"type": "text", "text": self.line}] if self.line else system
        return "\n\n".join(filter(None, [system, self.line])) or system

    def restore(self, messages: list[Message], is_retry: bool = False) -> Recalled:
        """Put back into `messages` the menus that the caller's own list left out, and return those."""
        recalled = self.sent.recall(messages, self._may_show, is_retry)
        menus = {}
        for index, routed in recalled.menus.items():
            is_next = any(after.menu and after.said is None for after in messages[index + 1 : index + 2])
            if messages[index].menu is None and not is_next:
                menus[index] = routed
                messages[index] = messages[index]._replace(menu=routed.menu, restored=routed)
        return recalled._replace(menus=menus)

    arestore = awaitable(restore)

    def route(self, messages: Sequence[Message]) -> Routed:
        """Start a turn for the last user message. The menu holds only what `messages` do not."""
        try:
            return self._routed(messages, self.router.smart_route(**self._request(messages)))
        except Exception as error:
            return self._routed(messages, _without_skills(error))

    async def aroute(self, messages: Sequence[Message]) -> Routed:
        try:
            return self._routed(messages, await self.router.asmart_route(**self._request(messages)))
        except Exception as error:
            return self._routed(messages, _without_skills(error))

    def call(self, routing_id: str | None, name: str, arguments: Arguments) -> str:
        return _as_text(self._tools_of(routing_id).call_sync(name, arguments))

    async def acall(self, routing_id: str | None, name: str, arguments: Arguments) -> str:
        return _as_text(await self._tools_of(routing_id).call(name, arguments))

    def close(self) -> None:
        """Close the service if it was made here."""
        if self._own_service is not None:
            self._own_service.close()

    def _may_show(self, routed: Routed) -> bool:
        """Whether a model may still see all that an earlier menu holds."""
        listed, loaded = find_sent(routed.skills, [routed.menu])
        try:
            skills = {name: self.router.view.find(name) for name in listed | loaded}
        except Exception as error:
            logger.warning("cannot check an earlier menu, so it is left out: %s", error, exc_info=error)
            return False
        return all(skill and not (skill.fork and name in loaded) for name, skill in skills.items())

    def _request(self, messages: Sequence[Message]) -> dict[str, Any]:
        *history, query = [message.said for message in messages if message.said is not None] or [""]
        context = [text for message in messages for text in (message.menu, message.results) if text]
        return {"query": query, "history": history, "context": context, "tools": self._loaders, "inject": self._inject}

    def _routed(self, messages: Sequence[Message], route: Route) -> Routed:
        routed = Routed(route["routing_id"], wrap(route["prompt"]), tuple(hit["name"] for hit in route["skills"]))
        if messages and messages[-1].said is not None:
            self.sent.begin(messages, routed)
        return routed

    def _tools_of(self, routing_id: str | None) -> ToolRegistry:
        return ToolRegistry(replace(spec, handler=partial(spec.handler, routing_id=routing_id)) for spec in self.tools)


def _tool_specs(router: SkillRouter, loaders: list[str]) -> list[ToolSpec]:
    """The tools that load, then the search. Each handler also takes a `routing_id`."""

    def search(query: str, routing_id: str | None = None) -> str:
        found: Any = router.list_skills(query) if query.strip() else {"results": []}
        visible = router.view.visible
        skills = [visible[hit["name"]] for hit in found["results"] if hit["name"] in visible]
        skills = [skill for skill in skills if "use_skill" in loaders or not skill.fork]
        return write_menu(skills, len(skills), router.menu_token_budget, loaders)[0] or "No skill fits. Go on without."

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
    return [*(spec for spec in (load_skill, *router.tools) if spec.name in loaders), skill_search] if loaders else []


def _without_skills(error: Exception) -> Route:
    logger.warning("routing failed, so this turn has no skills: %s", error, exc_info=error)
    return {"routing_id": new_routing_id(), "skills": [], "prompt": ""}  # with a budget of its own


def _as_text(result: dict[str, Any]) -> str:
    return str(result["result"]) if "result" in result else to_json(result)
