"""The MCP server: an agent's tool registry and its skills as resources, over stdio or streamable HTTP."""

from skillsearch.errors import needs_extra

with needs_extra("mcp"):
    import mcp_types as types
    from mcp.server import Server
    from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
    from mcp.server.stdio import stdio_server
    from mcp.server.transport_security import TransportSecuritySettings
    from starlette.types import ASGIApp

from typing import TYPE_CHECKING, Any

from skillsearch import __version__
from skillsearch.servers.auth import Guard
from skillsearch.servers.mcp.resources import SkillResources
from skillsearch.servers.mcp.startup import Startup
from skillsearch.tools.output_limits import call_within_limit

if TYPE_CHECKING:
    from skillsearch.tools.registry import ToolSpec

INSTRUCTIONS = (
    "Skills are written procedures for particular tasks. Before you start a task, call skill_search with it. "
    "If a result fits, read it with skill_get and follow it. No results means that no skill fits."
)
ALWAYS_LOADED = ("skill_search", "skill_get")  # a search tool that has to be searched for goes unused

Context = ServerRequestContext[Any, Any]


def create_server(startup: Startup) -> Server[Any]:
    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(spec) for spec in await startup.tools()])

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        agent = await startup.loaded()
        result, text = await call_within_limit(agent.tools, params.name, params.arguments or {})
        content: list[types.ContentBlock] = [types.TextContent(type="text", text=text)]
        return types.CallToolResult(content=content, structured_content=result, is_error="error" in result)

    async def begin_after_handshake(ctx: Context, call_next: CallNext) -> HandlerResult:
        result = await call_next(ctx)
        startup.begin()
        return result

    server: Server[Any] = Server(
        "skillsearch",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    server.middleware.append(begin_after_handshake)
    SkillResources(startup).add_to(server)
    return server


async def serve_stdio(server: Server[Any]) -> None:
    """Until the host closes stdin. Meanwhile the transport turns any stray output to stderr."""
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def create_http_app(server: Server[Any], token: str | None = None, require_token: bool = False) -> ASGIApp:
    """Streamable HTTP at `/mcp`. Every MCP call is a POST, so with tools that write, pass `require_token`."""
    left_to_guard = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = server.streamable_http_app(stateless_http=True, json_response=True, transport_security=left_to_guard)
    return Guard(app, token, require_token, posts_write=False)


def _describe(spec: "ToolSpec") -> types.Tool:
    return types.Tool(
        name=spec.name,
        description=spec.description,
        input_schema=dict(spec.input_schema),
        annotations=types.ToolAnnotations(read_only_hint=bool(spec.metadata.get("read_only"))),
        _meta={"anthropic/alwaysLoad": True} if spec.name in ALWAYS_LOADED else None,
    )
