"""`SkillRouter`: offers a session's skills turn by turn, and loads them within each turn's budgets."""

import asyncio
import copy
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any, Self, TypedDict

from skillsearch._util.paths import StrPath
from skillsearch._util.protocols import awaitable
from skillsearch._util.text import check_history, check_text, check_texts
from skillsearch.errors import InputError, NotFoundError, SkillSearchError
from skillsearch.ranking.names import NAME_SCORES, is_everyday_word
from skillsearch.ranking.sentences import complains_about
from skillsearch.ranking.wrappers import split_sections
from skillsearch.render import escape, fill_folders
from skillsearch.results import ListResult, SearchHit, SearchResult
from skillsearch.routing.listing import Lister, Written
from skillsearch.routing.observer import Observer, end_turn, observer_of
from skillsearch.routing.prompt import estimate_tokens, find_sent, write_block, write_menu
from skillsearch.routing.session import Names, Session, name_matcher
from skillsearch.routing.subagent import ChildRunner, run_subagent
from skillsearch.routing.tracing import traced
from skillsearch.routing.turns import Budgets, RefusedError, RoutedTurn, Turns
from skillsearch.sdk.runtime import PYTHON_SCOPE, get_registry, run_python_skill
from skillsearch.skill import Skill
from skillsearch.state.usage import UsageRecorder
from skillsearch.tools.calling import emit, run_async, run_sync
from skillsearch.tools.output_limits import limited
from skillsearch.tools.registry import READ_ONLY, ToolRegistry, ToolSpec, object_schema
from skillsearch.tools.skill_tools import CURSOR, FILE, OFFSET, SKILL_NAME, knowledge_tools
from skillsearch.view import DEFAULT_TOP_K, SkillView, fit_query, is_learning

LOADING_TOOLS = ("load_skill", "use_skill")
METADATA = {"family": "router", "excludes": "knowledge"}  # the knowledge tools would bypass the budgets
LIST_PAGE_SIZE = 50
MAX_HISTORY = 20  # messages
MAX_REFUSAL_CHARS = 1000

ViewFunction = Callable[[Any], Any]
"""Takes a run's context, and returns or awaits the view or the service for that run."""


class Route(TypedDict):
    """The start of a turn."""

    routing_id: str
    skills: list[SearchHit]  # those that fit, best first, even if the model already has them
    prompt: str  # what to send with the user's message; often empty


class SkillRouter:
    """One session's skills: which to offer for each user message, and how much of them a turn may load.

    It is thread-safe. A call belongs to the turn named by `routing_id`, or else to the latest turn begun in its task
    or thread, or else to the router's latest. Each rule takes names, or patterns such as `db-*`.

    Args:
        service: The service that holds the skills, or a view of it. It is borrowed, and never closed. For many tenants,
            a function from a run's context to either; see `for_run`.
        session_id: Stores the session's rules and active skills under this id. Rules that are not given again stay.
        agent_name: Names the agent in the usage log and in events.
        allow: Show only the skills with these names.
        deny: Hide the skills with these names.
        scopes: Show only the skills of these scopes.
        capabilities: Show only the skills whose required tools are all among these.
        top_k: The most skills in a menu or a search.
        min_score: The lowest score to offer. See `SkillView.offer`.
        menu_token_budget: The most tokens in a menu.
        listing_token_budget: The most tokens in a conversation's listing. 0 sends none.
        pin: A listing always describes the skills with these names.
        max_loaded_bodies: The most skills that a turn may load.
        body_token_budget: The most tokens that a turn may load.
        per_body_char_limit: The most characters in one load. A longer body is cut, and can be read on.
        body_load_deadline_s: The most seconds that a turn may spend loading.
        runner: Runs `context: fork` skills in a child agent. Without one they are refused.
        skill_tools: More tools that Python skills may call.
        usage_log: Log what each turn offers and loads.
        log_queries: Log the users' messages too.
        observe: Show each turn to the service, if that has `learn=True`. Turn it off where no user writes the messages.
        project_dir: The project's folder. The default is the repository that holds the service's `cwd`.

    Attributes:
        tools: `list_skills` and `use_skill`, for a model.

    Raises:
        InputError: An argument cannot be used, or the service belongs to another project.
        StateError: There is a `session_id`, and the state folder cannot be read.
    """

    def __init__(
        self,
        service: SkillView | ViewFunction,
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
        listing_token_budget: int = 3000,
        pin: Names = None,
        max_loaded_bodies: int = 3,
        body_token_budget: int = 20_000,
        per_body_char_limit: int = 32_000,
        body_load_deadline_s: float = 20,
        runner: ChildRunner | None = None,
        skill_tools: Iterable[ToolSpec] = (),
        usage_log: bool = True,
        log_queries: bool = False,
        observe: bool = True,
        project_dir: StrPath | None = None,
    ) -> None:
        if not (isinstance(listing_token_budget, int) and listing_token_budget >= 0):
            raise InputError(f"listing_token_budget must be a whole number of 0 or more, not {listing_token_budget!r}")
        self.service: Any = service
        self.session_id = session_id
        self.top_k = top_k
        self.min_score = min_score
        self.menu_token_budget = menu_token_budget
        self.listing_token_budget = listing_token_budget
        self.budgets = Budgets(max_loaded_bodies, body_token_budget, per_body_char_limit, body_load_deadline_s)
        self.runner = runner
        self._skill_tools = skill_tools
        self._log_queries = log_queries
        self._observes = observe
        self._is_preview = False
        rules = {"allow": allow, "deny": deny, "scopes": scopes, "capabilities": capabilities}
        cwd = service.cwd if isinstance(service, SkillView) else Path.cwd()
        self._session = Session(cwd, project_dir, session_id, agent_name, rules)
        self._view = None if callable(service) else self._session.view_of(service)
        self._source: Any = service  # that `_view` was made of
        self.agent_name = self._session.agent_name
        self._turns = Turns(self.budgets, has_tenants=callable(service))
        self._usage = UsageRecorder(self._session.project, usage_log)
        self._lister = Lister(listing_token_budget, name_matcher(pin), self._usage.count_loads)
        self.tools = ToolRegistry(self._tool_specs())

    @property
    def view(self) -> SkillView:
        """What this session sees."""
        if self._view is None:
            raise InputError("this router's skills depend on the run; use router.for_run(context)")
        return self._view

    def for_run(self, context: Any) -> Self:
        """This router, with the view that its function gives for `context`. Turns and budgets stay shared.

        A router that has no such function returns itself.
        """
        return self if self._view else self._with_view(run_sync(self.service, context))

    async def afor_run(self, context: Any) -> Self:
        """`for_run`, for async code."""
        return self if self._view else self._with_view(await run_async(self.service, context))

    def _with_view(self, source: object) -> Self:
        router = copy.copy(self)
        router._view = self._session.view_of(source)
        router._source = source
        router.tools = ToolRegistry(router._tool_specs())
        return router

    @property
    def active_skills(self) -> list[str]:
        """The inline skills that `use_skill` has made active in this session."""
        visible = self.view.visible
        return [name for name in list(self._session.active) if name in visible]

    def smart_route(
        self,
        query: str,
        history: Iterable[str] | None = None,
        *,
        context: Iterable[str] = (),
        tools: Collection[str] | None = None,
        inject: bool = False,
        listing: bool = False,
    ) -> Route:
        """Start a turn, and choose the skills to offer. Most messages get none.

        Send the `prompt` after the user's message and keep it in the conversation, so that no request rewrites another.

        Args:
            query: The user's message.
            history: Their earlier messages, oldest first. A follow-up keeps the skill in hand.
            context: The earlier prompts and loaded skills that the model still has. These are not sent again.
            tools: Which of `load_skill` and `use_skill` the model has. The default is those in this router's `tools`.
            inject: Put the skills' bodies in the prompt too, within the turn's budgets.
            listing: Begin the prompt with the listing of all skills, or with the changes since the one in `context`.
        """
        check_text("query", query, may_be_empty=True)
        earlier = check_history(history)[-MAX_HISTORY:]
        context = check_texts("context", context)
        tools = self._loading_tools(tools)
        previous = self._turns.here()
        turn = self._turns.begin()
        with self._traced("route", turn, session_id=self.session_id, agent_name=self.agent_name) as facts:
            found = self.view.offer(query, earlier, self.top_k, self.min_score)
            visible = self.view.visible
            triggered = [skill for skill in _triggered(query, visible) if self._is_asked_for(skill, query, earlier)]
            hits = self._with_triggered(triggered, found["results"], visible, "use_skill" in tools)
            names = [hit["name"] for hit in hits]
            if listing and self.listing_token_budget:
                written = self._lister.write(self.view, names, context, tools, self.menu_token_budget)
            else:
                written = self._write_menu([visible[name] for name in names], context, tools)
            hits = [hit for hit in hits if hit["name"] in written.known or hit["name"] in written.hinted]
            offered = [hit for hit in hits if hit["name"] not in written.loaded]
            facts["skills"] = [hit["name"] for hit in offered]
            facts["scores"] = [hit["score"] for hit in offered]
            facts["mode"] = found["mode"]
            facts["silence"] = None if written.hinted else _why_silent(query, visible, names, written)
            facts["listed"] = written.listed
            self._report_routed(query, facts)
            parts = [written.text]
            if inject:
                for hit in offered:
                    with suppress(SkillSearchError):
                        parts.append(self._load(turn, hit["name"], next(iter(tools), None)))
        if observer := self._observer():
            # A model that was sent a body, or has no tool, does not load what it needs.
            needs_load = not tools or (inject and bool(offered))
            observer.begin(self._source, turn.id, [*earlier, query], previous.id if previous else None, needs_load)
        return {"routing_id": turn.id, "skills": hits, "prompt": "\n\n".join(filter(None, parts))}

    async def asmart_route(self, query: str, history: Iterable[str] | None = None, **options: Any) -> Route:
        """`smart_route`, on a worker thread."""
        given: dict[str, Any] = {} if history is None else {"history": history}
        route = await asyncio.to_thread(self.smart_route, query, **given, **options)
        self._turns.enter(route["routing_id"])  # the thread had only a copy of this task's context
        return route

    def get_listing(self, *, tools: Collection[str] | None = None) -> str:
        """The listing that a conversation begins with, without starting a turn. For `tools`, see `smart_route`."""
        return (
            self._lister.write(self.view, [], [], self._loading_tools(tools), 0).text
            if self.listing_token_budget
            else ""
        )

    def get_menu(self, token_budget: int | None = None, *, tools: Collection[str] | None = None) -> str:
        """List the skills' names and descriptions in order of name: as many as fit, or "" if none does.

        Args:
            token_budget: The most tokens to use. The default is `menu_token_budget`.
            tools: As for `smart_route`. Without `use_skill`, skills that run only in a child agent are left out.
        """
        tools = self._loading_tools(tools)
        skills: Collection[Skill] = self.view.visible.values()
        if "use_skill" not in tools:
            skills = [skill for skill in skills if not skill.fork]
        budget = self.menu_token_budget if token_budget is None else token_budget
        menu, _ = write_menu(skills, budget, tools)
        return menu

    def list_skills(self, query: str | None = None, cursor: str | None = None) -> SearchResult | ListResult:
        """Search for a caller who wants a skill, so less strictly than `smart_route`. Or list them all.

        With a `query` it answers as `SkillsService.skill_search` does, and without one as `skill_list`. `cursor` is
        the `next_cursor` of the page before.
        """
        if query is None or not check_text("query", query, may_be_empty=True).strip():
            return self.view.skill_list(cursor, LIST_PAGE_SIZE)
        found = self.view.skill_search(fit_query(query), self.top_k, self.min_score)
        visible = self.view.visible
        hits = self._with_triggered(_triggered(query, visible), found["results"], visible, with_forks=True)
        return {**found, "count": len(hits), "results": hits}

    def load_skill(self, name: str, routing_id: str | None = None, *, file: str | None = None, offset: int = 0) -> str:
        """Load a skill for the model, within the turn's budgets.

        Args:
            name: The skill's exact name.
            routing_id: The turn.
            file: A file that the skill bundles, to read instead of its body.
            offset: Where to read on, after a cut.

        Returns:
            A `## Skill: <name>` block, or text that starts with `Refused` and says why.
        """
        try:
            turn = self._turns.find(routing_id)
            block = self._load(turn, name, "load_skill", None, file, offset)
        except SkillSearchError as error:
            return _refusal("load", name, error)
        self._observe_load(turn, name, bool(routing_id))
        return block

    aload_skill = awaitable(load_skill)

    def get_skill_body(self, name: str, max_chars: int | None = None) -> str | None:
        """Read the body of the skill called `name`, cut at `max_chars`, for the program and outside any budget.

        It is None if the session has no such skill, or if the skill runs only in a child agent.
        """
        if max_chars is not None and max_chars < 0:
            raise InputError(f"max_chars must be 0 or more, not {max_chars}")
        skill = self.view.find(name)
        if skill is None or skill.fork:
            return None
        return fill_folders(skill.body, skill, self._session.project)[:max_chars]

    async def use_skill(
        self,
        name: str,
        arguments: str | None = None,
        routing_id: str | None = None,
        *,
        file: str | None = None,
        offset: int = 0,
    ) -> dict[str, Any]:
        """Activate an inline skill, run a Python one, or run a `context: fork` one in a child agent.

        `arguments` are what the skill is to work on, and fill its placeholders. For the others, see `load_skill`.

        Returns:
            `name` and `mode`, with `instructions` if that is "inline", or `final_output` if it is "python" or "fork".
            A refusal is `{"error": message}`.
        """
        # A program that never starts a turn could never renew a budget, so there each use is a turn.
        turn = self._turns.find(routing_id) if routing_id or self._turns.latest else RoutedTurn(self.budgets)
        try:
            arguments = check_text("arguments", "" if arguments is None else arguments, may_be_empty=True)
            skill = await asyncio.to_thread(self._find, name)

            def report() -> None:
                self._report_loaded(turn, name)
                self._observe_load(turn, name, bool(routing_id))

            if skill.fork:
                with self._traced("load", turn, skill=name, mode="fork"):
                    result = await run_subagent(self.runner, skill, arguments, self._session.project, report)
                return {"name": name, "mode": "fork", **result}
            definition = get_registry().get_agent(name)
            if definition and skill.scope == PYTHON_SCOPE:
                with self._traced("load", turn, skill=name, mode="python"):
                    await asyncio.to_thread(report)
                    tools = [*self._skill_tools, *knowledge_tools(self.view)]
                    return {"name": name, "mode": "python", **await run_python_skill(definition, arguments, tools)}
            block = await asyncio.to_thread(self._load, turn, name, "use_skill", arguments, file, offset)
            self._observe_load(turn, name, bool(routing_id))
            await asyncio.to_thread(self._session.activate, name)
        except SkillSearchError as error:
            return {"error": _refusal("use", name, error)}
        return {"name": name, "mode": "inline", "status": "active", "instructions": block}

    def record_outcome(self, routing_id: str, success: bool) -> None:
        """Log how a turn ended. It counts for each skill that the turn loaded.

        Args:
            routing_id: The turn, from `smart_route` or `track`.
            success: Whether the user got what they asked for.
        """
        check_text("routing_id", routing_id)
        self._usage.record_outcome(routing_id, bool(success))
        end_turn(routing_id)

    def end_turn(self, routing_id: str) -> None:
        """Say that the turn `routing_id` will load nothing more, so that a service with `learn=True` learns it now."""
        end_turn(check_text("routing_id", routing_id))

    def track(self) -> AbstractContextManager[list[str]]:
        """Collect the routing ids of the turns begun inside a `with` block, such as by a framework's run."""
        return self._turns.track()

    def _loading_tools(self, given: Collection[str] | None) -> list[str]:
        return [name for name in LOADING_TOOLS if name in self.tools] if given is None else check_texts("tools", given)

    def _is_asked_for(self, skill: Skill, query: str, earlier: Sequence[str]) -> bool:
        """A trigger has a name's exceptions: a complaint, and an everyday word sent alone with other skills in hand."""
        if earlier and is_everyday_word(query):
            # The word is one of the skill's keywords, so `offer` tells whether the history makes it an answer.
            floor = self.min_score and min(self.min_score, NAME_SCORES["keyword"])
            offer = partial(self.view.offer, query, top_k=self.top_k, min_score=floor)
            return _has(offer(earlier)["results"], skill) or not _has(offer()["results"], skill)
        # Only the name counts: "still no refund" complains about a refund, not about the skill that it triggers.
        return not complains_about(skill.name, fit_query(query))

    def _with_triggered(
        self, triggered: Sequence[Skill], found: Sequence[SearchHit], visible: Mapping[str, Skill], with_forks: bool
    ) -> list[SearchHit]:
        """The `triggered` skills, then those `found`."""
        hits = {skill.name: _triggered_hit(skill) for skill in triggered}
        for hit in found:
            hits.setdefault(hit["name"], hit)
        usable = [skill for skill in map(visible.get, hits) if skill and (with_forks or not skill.fork)]
        return [hits[skill.name] for skill in usable[: self.top_k]]

    def _write_menu(self, fitting: Sequence[Skill], context: Sequence[str], tools: Collection[str]) -> Written:
        """A turn's text in a conversation without a listing."""
        listed, loaded = find_sent([skill.name for skill in fitting], context)
        new = [skill for skill in fitting if skill.name not in listed | loaded]
        menu, shown = write_menu(new, self.menu_token_budget, tools)
        return Written(menu, [skill.name for skill in new[:shown]], listed | loaded, loaded)

    def _find(self, name: str) -> Skill:
        """A skill that the session may not see is reported exactly as one that does not exist."""
        skill = self.view.find(name)
        if skill is None:
            near = self.view.near_names(name)
            hint = f". Did you mean: {', '.join(near)}" if near else ""
            raise NotFoundError(f"there is no such skill{hint}")
        return skill

    def _load(
        self,
        turn: RoutedTurn,
        name: str,
        tool: str | None,
        arguments: str | None = None,
        file: str | None = None,
        offset: int = 0,
    ) -> str:
        with self._traced("load", turn, mode="inline") as facts:
            with turn.loading(name, (file, offset)):
                skill = self._find(name)
                facts["skill"] = name  # only now: any other name is the model's own text
                if skill.fork:
                    raise RefusedError("it runs only in a child agent (a fork), so it cannot be read")
                block = write_block(skill, self._session.project, self.budgets, tool, arguments, file, offset)
            facts["tokens"] = estimate_tokens(block)
            if turn.charge(name, (file, offset), facts["tokens"]):
                self._report_loaded(turn, name)
        return block

    def _traced(self, name: str, turn: RoutedTurn, **facts: object) -> AbstractContextManager[dict[str, Any]]:
        return nullcontext({}) if self._is_preview else traced(name, routing_id=turn.id, **facts)

    def _report_routed(self, query: str, facts: dict[str, Any]) -> None:
        if self._is_preview:
            return
        who = {"session_id": self.session_id, "agent_name": self.agent_name}
        details = {**who, "query": query} if self._log_queries else who
        self._usage.record_turn(facts["routing_id"], facts["skills"], **details)
        emit("routed", query=query, **copy.deepcopy(facts))  # a hook may change what it is given

    def _report_loaded(self, turn: RoutedTurn, name: str) -> None:
        if self._is_preview:
            return
        self._usage.record_load(turn.id, name)
        emit("loaded", routing_id=turn.id, name=name, session_id=self.session_id, agent_name=self.agent_name)

    def _observer(self) -> Observer | None:
        return observer_of(self.view) if self._observes and not self._is_preview else None

    def _observe_load(self, turn: RoutedTurn, name: str, is_named: bool) -> None:
        """Only for a skill that the model chose, which an injected one is not."""
        observer = self._observer()
        if observer is None:
            return
        if is_named or turn is self._turns.here():
            observer.note_load(turn.id, name, is_named)
        else:
            observer.note_stray_load(self._source, turn.id, name)

    def _tool_specs(self) -> list[ToolSpec]:
        query = {"type": ["string", "null"], "description": "The task, in plain words."}
        arguments = {"type": ["string", "null"], "description": "What the skill is to work on."}
        list_skills = ToolSpec(
            "list_skills",
            "Find the skills (written procedures) that fit a query. Without one, list them all, a page at a time.",
            object_schema({}, {"query": query, "cursor": CURSOR}),
            self.list_skills,
            METADATA | READ_ONLY,
        )
        use_skill = ToolSpec(
            "use_skill",
            "Use a skill. You get either its instructions, to follow, or the output of an agent that ran it for you.",
            object_schema({"name": SKILL_NAME}, {"arguments": arguments, "file": FILE, "offset": OFFSET}),
            self.use_skill,
            METADATA,
        )
        return [limited(list_skills), use_skill]


def preview_route(router: SkillRouter, **arguments: Any) -> Route:
    """What `smart_route` would return, with no turn, span, hook or entry in the usage log."""
    router = copy.copy(router)
    router._is_preview = True
    router._turns = Turns(router.budgets, has_tenants=False)
    return copy_context().run(router.smart_route, **arguments)


def may_observe(router: SkillRouter) -> bool:
    """Whether any run's turns may be shown to a learning service."""
    return router._observes and (router._view is None or is_learning(router._view))


def _why_silent(query: str, visible: Mapping[str, Skill], fitting: Sequence[str], written: Written) -> str:
    if fitting:
        return "already_sent" if written.known.issuperset(fitting) else "over_budget"
    if not visible:
        return "no_skills"
    return "no_fit" if any(section.text.strip() for section in split_sections(fit_query(query))) else "no_request"


def _triggered(query: str, visible: Mapping[str, Skill]) -> list[Skill]:
    """The Python skills whose trigger keyword is in `query`."""
    skills = [visible[name] for name in get_registry().triggered(fit_query(query)) if name in visible]
    return [skill for skill in skills if skill.scope == PYTHON_SCOPE]


def _has(hits: Sequence[SearchHit], skill: Skill) -> bool:
    return any(hit["name"] == skill.name for hit in hits)


def _triggered_hit(skill: Skill) -> SearchHit:
    return SearchHit(
        name=skill.name, score=1.0, description=skill.description, keywords=list(skill.keywords), snippet="", path=None
    )


def _refusal(verb: str, name: str, error: SkillSearchError) -> str:
    shown = name[:200] if isinstance(name, str) else name
    return escape(f"Refused to {verb} {shown!r}: {str(error)[:MAX_REFUSAL_CHARS]}.")
