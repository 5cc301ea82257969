"""The library's calls, sync and async."""

import os
import tempfile
import time
from functools import partial

from benchmarks.features.project import ROUNDS, Project
from skillsearch import SkillAgent, SkillRouter, SkillsService

PAUSE_S = 1.6  # long enough that the next call looks for edits
FOLLOW_UP = "yes, do that"


def _log(lines):
    return "".join(f"\n2026-03-01 12:00:{n % 60:02} WARN worker-{n} retrying upload (status=503)" for n in range(lines))


def _histories(project):
    """The longest history that is read, as when another process resumes a conversation."""
    return ([query, *project.unseen(["and the next one"] * 11)] for query in project.unseen(project.prompts))


def service(project: Project):
    def load(_):
        with SkillsService() as fresh:
            fresh.load()

    async def aload(_):
        with SkillsService() as fresh:
            await fresh.aload()

    def first_load(_):
        with tempfile.TemporaryDirectory() as cache, SkillsService(cache_dir=cache, embedder=None) as fresh:
            fresh.load()

    yield "load, first, by keyword", "sync", first_load
    yield "load", "sync", load
    yield "load", "async", aload
    search, offer = project.service.skill_search, project.service.offer
    yield "search after a pause", "sync", search, (time.sleep(PAUSE_S) or query for query in project.prompts[:4])
    for lines in (30, 1000):
        yield f"offer, {lines:,} pasted lines", "sync", offer, project.unseen(project.prompts, _log(lines))
    yield "offer, follow-up", "sync", lambda query: offer(FOLLOW_UP, [query]), project.unseen(project.prompts)
    yield "offer, follow-up after 12 unseen turns", "sync", partial(offer, FOLLOW_UP), _histories(project)
    for interface, prefix in (("sync", ""), ("async", "a")):
        reload, search, get, page = (
            getattr(project.service, prefix + name) for name in ("load", "skill_search", "skill_get", "skill_list")
        )
        yield "search, short query", interface, search, project.unseen(project.short)
        yield "search", interface, search, project.unseen(project.prompts)
        yield "get", interface, get, project.names
        yield "offer", interface, getattr(project.service, prefix + "offer"), project.unseen(project.prompts)
        yield "list", interface, page
        yield "reload, unchanged", interface, reload
        yield "reload, one edit", interface, reload, project.edits()


def agents(project: Project):
    agent = SkillAgent(project.service, catalog=project.catalog, allow_install=True)
    for interface, call in (("sync", agent.tools.call_sync), ("async", agent.tools.call)):
        for name, arguments in project.tool_calls().items():
            yield f"tool {name}", interface, partial(call, name), arguments
    router = agent.router("benchmark")

    def each_in_a_new_turn(inputs):
        return (each for each in inputs if router.smart_route(project.short[0]))

    yield (
        "routing, new router",
        "sync",
        lambda query: agent.router(deny="x-*").smart_route(query),
        project.unseen(project.prompts),
    )
    yield "routing", "sync", router.smart_route, project.unseen(project.prompts)
    yield "routing", "async", router.asmart_route, project.unseen(project.prompts)
    yield "routing, menu", "sync", router.get_menu
    yield "tool list_skills", "sync", router.list_skills
    yield "tool load_skill", "sync", router.load_skill, each_in_a_new_turn(project.names)
    yield "tool load_skill", "async", router.aload_skill, each_in_a_new_turn(project.names)
    yield "tool use_skill", "async", router.use_skill, each_in_a_new_turn(project.names)


def adapters(project: Project):
    """A whole turn, the framework's own work included, in which a scripted model loads one skill."""
    quiet = ["DO_NOT_TRACK", "PYDANTIC_AI_NO_VERSION_CHECK", "PYDANTIC_AI_NO_BANNER", "OPENAI_AGENTS_DISABLE_TRACING"]
    os.environ.update(dict.fromkeys(quiet, "1"), LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    from tests.integrations import scripted

    for name in ("openai_agents", "pydantic_ai", "langchain", "llamaindex", "anthropic"):
        for interface, options in {"async": {}, "sync": {"sync": True}}.items():
            if not options or name in ("langchain", "anthropic"):
                queries = [*project.unseen(project.prompts[:ROUNDS])]
                script = scripted.Script({query: [name] for query, name in zip(queries, project.names, strict=False)})
                chat = getattr(scripted, f"{name}_chat")(script, router=SkillRouter(project.service), **options)
                yield f"adapter {name}", interface, lambda query, chat=chat: chat().say(query), queries
