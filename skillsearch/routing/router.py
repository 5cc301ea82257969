"""`SkillRouter`: one session's view of the skills."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, TypedDict

from skillsearch._util.paths import StrPath
from skillsearch.errors import InputError, SkillSearchError
from skillsearch.loading.hosts import project_root
from skillsearch.results import ListResult, SearchHit, SearchResult
from skillsearch.routing.loader import Loader
from skillsearch.routing.matching import match_skills
from skillsearch.routing.model_tools import list_skills_tool, use_skill_tool
from skillsearch.routing.prompt import write_menu
from skillsearch.routing.session import Names, Session
from skillsearch.routing.subagent import ChildRunner, is_forked, run_fork
from skillsearch.routing.supplies import attach_supplies
from skillsearch.routing.turns import Budgets, Turn, Turns
from skillsearch.sdk.registry import PYTHON_SCOPE, get_registry
from skillsearch.sdk.runtime import run_python_skill
from skillsearch.service import SkillsService
from skillsearch.tools.registry import ToolRegistry, ToolSpec
from skillsearch.tools.skill_tools import knowledge_tools, list_page
from skillsearch.view import DEFAULT_TOP_K, SkillView, awaitable

MODEL_TOOLS = ("load_skill", "use_skill")
LIST_PAGE_SIZE = 50


class Route(TypedDict):
    routing_id: str
    skills: list[SearchHit]
    prompt: str


class SkillRouter:
    """Thread-safe. A call belongs to the turn named by `routing_id`, or else to the latest of its task or thread."""

    def __init__(
        self,
        service: SkillsService,
        session_id: str | None = None,
        agent_name: str | None = None,
        *,
        allow: Names = None,
        deny: Names = None,
        scopes: Names = None,
        capabilities: Names = None,
        top_k: int = DEFAULT_TOP_K,
        min_score: float | None = None,
        menu_token_budget: int = 2000,
        max_loaded_bodies: int = 3,
        body_token_budget: int = 6000,
        per_body_char_limit: int = 8192,
        body_load_deadline_s: float = 20,
        runner: ChildRunner | None = None,
        skill_tools: Iterable[ToolSpec] = (),
        usage_log: bool = True,
        log_queries: bool = False,
        project_dir: StrPath | None = None,
    ) -> None:
        self.service, self.runner, self._skill_tools = service, runner, skill_tools
        self.top_k, self.min_score, self.menu_token_budget = top_k, min_score, menu_token_budget
        self.budgets = Budgets(max_loaded_bodies, body_token_budget, per_body_char_limit, body_load_deadline_s)
        self._project = project_root(project_dir or service.cwd)
        rules = {"allow": allow, "deny": deny, "scopes": scopes, "capabilities": capabilities}
        self._session = Session(service, self._project, session_id, agent_name, **rules)
        self.session_id, self.agent_name = session_id, self._session.agent_name
        self._turns = Turns(self.budgets)
        self._loader = Loader(self._session, self.budgets, self._project, usage_log, log_queries)
        self.tools = ToolRegistry([list_skills_tool(self), use_skill_tool(self)])

    @property
    def view(self) -> SkillView:
        """What this session sees."""
        attach_supplies(self.service, self._project)
        return self._session.view

    @property
    def active_skills(self) -> list[str]:
        """The inline skills that `use_skill` has made active in this session."""
        visible = self.view.visible
        return [name for name in list(self._session.active) if name in visible]

    def get_menu(self, token_budget: int | None = None) -> str:
        """Names and descriptions, in order of name, as many as fit."""
        skills = self.view.visible
        budget = self.menu_token_budget if token_budget is None else token_budget
        return write_menu(skills.values(), len(skills), budget, MODEL_TOOLS)[0]

    def smart_route(self, query: str, *, tools: Collection[str] = MODEL_TOOLS, inject: bool = False) -> Route:
        """Start a turn. `prompt` is a menu of the skills that fit, with their bodies if `inject`, or else empty.

        `tools` says which of load_skill and use_skill the model has.
        """
        return self._route(self._turns.begin(), query, tools, inject)

    async def asmart_route(self, query: str, *, tools: Collection[str] = MODEL_TOOLS, inject: bool = False) -> Route:
        return await asyncio.to_thread(self._route, self._turns.begin(), query, tools, inject)

    def load_skill(self, name: str, routing_id: str | None = None, *, file: str | None = None, offset: int = 0) -> str:
        """A `## Skill: <name>` block, or a refusal that says why."""
        try:
            attach_supplies(self.service, self._project)
            return self._loader.load(self._turns.find(routing_id), name, "load_skill", None, file, offset)
        except SkillSearchError as error:
            return _refusal("load", name, error)

    aload_skill = awaitable(load_skill)

    def get_skill_body(self, name: str, max_chars: int | None = None) -> str | None:
        """A body, outside any budget; None if the session has no such skill, or it runs only by fork."""
        if max_chars is not None and max_chars < 0:
            raise InputError(f"max_chars must be 0 or more, not {max_chars}")
        skill = self.view.find(name)
        return None if skill is None or is_forked(skill) else skill.body[:max_chars]

    def list_skills(self, query: str | None = None, cursor: str | None = None) -> SearchResult | ListResult:
        if not (query and query.strip()):
            return list_page(self.view, cursor, LIST_PAGE_SIZE)
        hits = match_skills(self.view, query, self.top_k, self.min_score)
        return {"query": query, "mode": self.service.status()["mode"], "count": len(hits), "results": hits}

    async def use_skill(
        self,
        name: str,
        arguments: str | None = None,
        routing_id: str | None = None,
        *,
        file: str | None = None,
        offset: int = 0,
    ) -> dict[str, Any]:
        """Activate an inline skill, or run a forked or a Python one. A refusal is `{"error": message}`."""
        # A host that never starts a turn could never renew a budget, so there each use is a turn.
        turn = self._turns.find(routing_id) if routing_id or self._turns.latest else Turn(self.budgets)
        report = partial(self._loader.report_loaded, turn, name)
        arguments = "" if arguments is None else arguments
        try:
            if not isinstance(arguments, str):
                raise InputError(f"arguments must be text, not {type(arguments).__name__}")
            await asyncio.to_thread(attach_supplies, self.service, self._project)
            skill = await asyncio.to_thread(self._loader.find, name)
            if is_forked(skill):
                result = await run_fork(self.runner, skill, arguments, self._project, report)
                return {"name": name, "mode": "fork", **result}
            if skill.scope == PYTHON_SCOPE and (definition := get_registry().get_agent(name)):
                await asyncio.to_thread(report)
                tools = [*self._skill_tools, *knowledge_tools(self._session.view)]
                return {"name": name, "mode": "python", **await run_python_skill(definition, arguments, tools)}
            block = await asyncio.to_thread(self._loader.load, turn, name, "use_skill", arguments, file, offset)
            await asyncio.to_thread(self._session.activate, name)
        except SkillSearchError as error:
            return {"error": _refusal("use", name, error)}
        return {"name": name, "mode": "inline", "status": "active", "instructions": block}

    def record_outcome(self, routing_id: str, success: bool) -> None:
        """Log how a turn ended. It counts for each skill that the turn loaded."""
        if not isinstance(routing_id, str):
            raise InputError(f"routing_id must be the text that smart_route gave, not {type(routing_id).__name__}")
        if self._loader.usage:
            self._loader.usage.record(routing_id, "outcome", success=bool(success))

    def track(self) -> AbstractContextManager[list[str]]:
        """Collects the routing ids of the turns begun inside the block, as by a framework's run."""
        return self._turns.track()

    def _route(self, turn: Turn, query: str, tools: Collection[str], inject: bool) -> Route:
        if not isinstance(query, str):
            raise InputError(f"query must be text, not {type(query).__name__}")
        view = self.view
        hits = match_skills(view, query, self.top_k, self.min_score)
        visible = view.visible
        usable = [
            (hit, skill)
            for hit in hits
            if (skill := visible.get(hit["name"])) and ("use_skill" in tools or not is_forked(skill))
        ]
        menu, shown = write_menu((skill for _, skill in usable), len(usable), self.menu_token_budget, tools)
        offered = [hit for hit, _ in usable[:shown]]
        self._loader.report_routed(turn, query, [hit["name"] for hit in offered])
        parts = [menu]
        for hit in offered if inject else ():
            with suppress(SkillSearchError):
                parts.append(self._loader.load(turn, hit["name"], next(iter(tools), None)))
        return {"routing_id": turn.id, "skills": offered, "prompt": "\n\n".join(parts)}


def _refusal(verb: str, name: str, error: SkillSearchError) -> str:
    return f"Refused to {verb} {name[:200] if isinstance(name, str) else name!r}: {error}."
