"""The MCP server: an agent's tool registry and its skills as resources, over stdio or streamable HTTP."""

from skillsearch.errors import SkillSearchError, needs_extra

with needs_extra("mcp"):
    import mcp_types as types
    from mcp.server import NotificationOptions, Server
    from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
    from mcp.server.session import ServerSession
    from mcp.server.stdio import stdio_server
    from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourcesListChanged, ToolsListChanged
    from mcp.server.transport_security import TransportSecuritySettings
    from mcp.shared.exceptions import MCPError
    from starlette.types import ASGIApp

import asyncio
import operator
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cache, reduce
from typing import TYPE_CHECKING, Any

from skillsearch import __version__
from skillsearch.servers.auth import Guard
from skillsearch.servers.mcp.resources import add_resources
from skillsearch.servers.mcp.startup import Startup
from skillsearch.tools.output_limits import to_json
from skillsearch.tools.registry import ToolSpec

if TYPE_CHECKING:
    from skillsearch.service import SkillsService

INSTRUCTIONS = (
    "Skills are written procedures for particular tasks. Before you start a task, call skill_search with it. "
    "If a result fits, read it with skill_get and follow it. No results means that no skill fits."
)
# For Claude Code, which lists the skills' names and has its own tool to run one. These are in every request.
SHORT_SEARCH_DESCRIPTION = (
    "Find the installed skill for a task, when none was offered and no listed name fits. Run it with the Skill tool."
)
SHORT_SEARCH_SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
OPEN_WORLD = ("search_skills", "add_skill_source", "install_skill")  # they fetch from git hosts
POLL_S = 1.0
ANSWER_SENT_S = 0.01  # work that began at once would take turns with the sending

Context = ServerRequestContext[Any, Any]
# A tool for the host's own use. It gets the service and the arguments, and gives its text and what is left to do.
UnlistedTool = Callable[["SkillsService", dict[str, Any]], tuple[str, Callable[[], None]]]


def create_server(
    startup: Startup, host_runs_skills: bool = False, unlisted: Mapping[str, UnlistedTool] | None = None
) -> Server[Any]:
    """Make the server, which begins `startup` after the handshake.

    If the `host_runs_skills`, it can invoke them by name, so its model seldom needs `skill_get`.
    """
    bus = InMemorySubscriptionBus()  # clients of protocol 2026-07-28 and later subscribe to changes
    sessions: list[ServerSession] = []  # earlier ones are told unasked

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(spec, host_runs_skills) for spec in await startup.tools()])

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        agent = await startup.loaded()
        arguments = params.arguments or {}
        if unlisted and params.name in unlisted:
            text, finish = await asyncio.to_thread(unlisted[params.name], agent.service, arguments)
            threading.Timer(ANSWER_SENT_S, finish).start()  # no daemon, so an exit waits for it
            return types.CallToolResult(content=[types.TextContent(type="text", text=text)])
        result = await agent.tools.call(params.name, arguments)
        is_part = arguments.get("file") or arguments.get("offset")
        if params.name == "skill_search" and "results" in result:
            await asyncio.to_thread(startup.usage.log_search, [hit["name"] for hit in result["results"]])
        if params.name == "skill_get" and result.get("found") and not is_part:
            await asyncio.to_thread(startup.usage.log_load, result["name"])
        content: list[types.ContentBlock] = [types.TextContent(type="text", text=to_json(result))]
        return types.CallToolResult(content=content, structured_content=result, is_error="error" in result)

    async def begin_after_handshake(ctx: Context, call_next: CallNext) -> HandlerResult:
        result = await call_next(ctx)
        startup.begin()
        if ctx.method == "initialize" and ctx.request is None:  # over HTTP, such a client has no stream to tell it on
            sessions.append(ctx.session)
        return result

    @asynccontextmanager
    async def lifespan(server: object) -> AsyncIterator[None]:
        task = asyncio.create_task(_announce_changes(startup, bus, sessions))
        try:
            yield
        finally:
            task.cancel()

    server: Server[Any] = Server(
        "skillsearch",
        version=__version__,
        instructions=None if host_runs_skills else INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_subscriptions_listen=ListenHandler(bus),
        lifespan=lifespan,
    )
    server.middleware.append(begin_after_handshake)
    add_resources(server, startup)
    return server


async def serve_stdio(server: Server[Any]) -> None:
    """Serve until the host closes stdin. Meanwhile the transport turns any stray output to stderr."""
    async with stdio_server() as (reading, writing):
        options = server.create_initialization_options(NotificationOptions(tools_changed=True, resources_changed=True))
        await server.run(reading, writing, options)


def create_http_app(server: Server[Any], require_token: bool = False) -> ASGIApp:
    """Streamable HTTP at `/mcp`. Every MCP call is a POST, so with tools that write, pass `require_token`."""
    left_to_guard = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = server.streamable_http_app(stateless_http=True, json_response=True, transport_security=left_to_guard)
    return Guard(app, None, require_token, posts_write=False)


async def _announce_changes(startup: Startup, bus: InMemorySubscriptionBus, sessions: list[ServerSession]) -> None:
    """Tell clients whenever the list of tools or of resources has changed."""
    tools: list[str] = []
    skills = None
    await startup.wait_until_loaded()
    while True:
        with suppress(SkillSearchError, MCPError):  # a request reports it
            agent = await startup.loaded()
            known_skills = skills
            skills = await asyncio.to_thread(getattr, agent.service, "visible")  # the same object until one changes
            known_tools = tools or agent.tools.names()
            tools = (await startup.tools()).names()
            if tools != known_tools:
                await bus.publish(ToolsListChanged())
                await asyncio.gather(*(session.send_tool_list_changed() for session in sessions))
            if known_skills is not None and skills is not known_skills:
                await bus.publish(ResourcesListChanged())
                await asyncio.gather(*(session.send_resource_list_changed() for session in sessions))
        await asyncio.sleep(POLL_S)


def _describe(spec: ToolSpec, host_runs_skills: bool) -> types.Tool:
    is_search = spec.name == "skill_search"
    # Claude Code defers other tools until the model looks for them, and a deferred search tool goes unused.
    always_load = is_search or (spec.name == "skill_get" and not host_runs_skills)
    is_read_only = bool(spec.metadata.get("read_only"))
    return types.Tool(
        name=spec.name,
        description=SHORT_SEARCH_DESCRIPTION if is_search and host_runs_skills else spec.description,
        input_schema=SHORT_SEARCH_SCHEMA if is_search and host_runs_skills else dict(spec.input_schema),
        output_schema=_output_schema(spec.name),
        annotations=types.ToolAnnotations(read_only_hint=is_read_only, open_world_hint=spec.name in OPEN_WORLD),
        _meta={"anthropic/alwaysLoad": True} if always_load else None,
    )


@cache
def _output_schema(tool: str) -> dict[str, Any]:
    """Errors are part of it, since some clients check them too. Any result may also have a `note`."""
    from pydantic import TypeAdapter, create_model

    from skillsearch import results
    from skillsearch.catalog import results as catalog
    from skillsearch.servers.schemas import Error, model_of

    shapes: dict[str, list[Any]] = {
        "skill_search": [results.SearchResult],
        "skill_get": [results.SkillFound, results.SkillNotFound],
        "skill_list": [results.ListResult],
        "search_skills": [catalog.SourceSearchResult],
        "list_skill_sources": [create_model("Sources", sources=model_of(list[catalog.SourceInfo]))],
        "add_skill_source": [catalog.SourceInfo],
        "install_skill": [catalog.SkillChange],
    }
    either = reduce(operator.or_, map(model_of, [*shapes[tool], Error])) if tool in shapes else dict
    return {"type": "object", **TypeAdapter(either).json_schema()}
