"""`serve` and `mcp`: the servers."""

import argparse
import asyncio
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skillsearch._util.paths import project_root
from skillsearch.cli.options import PROJECT, CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import counted
from skillsearch.errors import needs_extra
from skillsearch.loading.hosts import ANY_HOST, HOSTS, SCOPES
from skillsearch.loading.provider import FolderProvider

if TYPE_CHECKING:
    from skillsearch.servers.listener import Listener

LOOPBACK = "127.0.0.1"
HTTP_PORT = 8750
MCP_PORT = 8751


def serve_command(parser: CommandParser) -> None:
    _add_server_options(parser, HTTP_PORT, PROJECT)
    args = parser.parse()
    with needs_extra("http"):
        from skillsearch.servers.http import create_app

        listener = _listen(args, HTTP_PORT)
    with open_service(ServiceOptions.from_args(args), watch=True, cwd=args.project) as service:
        app = create_app(service, require_token=args.require_token or listener.is_public)
        skills = counted(service.status()["skills"], "skill")
        print(f"Serving {skills} at {listener.url}; the API is at /docs", file=sys.stderr)
        listener.run(app)


def mcp_command(parser: CommandParser) -> None:
    parser.add_flag("--allow-install", "let the model add sources and install skills")
    parser.add_flag("--code-skills", "add the calculator and the other code skills")
    parser.add_flag("--http", "serve streamable HTTP at /mcp, not stdio")
    _add_server_options(parser, MCP_PORT, SCOPES)
    args = parser.parse()
    from skillsearch.cli.hook import ServedHook
    from skillsearch.hosts.prompt_hook import HOOK_TOOL
    from skillsearch.servers.mcp.server import create_http_app, create_server, serve_stdio
    from skillsearch.servers.mcp.startup import Opened, Startup

    options = ServiceOptions.from_args(args).in_project(args.project)
    FolderProvider(options.roots, cwd=args.project)  # a mistyped root stops the server before it starts
    host = HOSTS.get(args.for_host, ANY_HOST)
    is_shared = bool(args.http or args.host or args.port is not None)

    def open_agent() -> Opened:
        from skillsearch.agent import SkillAgent
        from skillsearch.catalog.catalog import SkillCatalog

        # No tool records a turn, so `learn` only ranks by what the project has learned.
        service = open_service(options, watch=True, cwd=args.project, learn=not is_shared)
        agent = SkillAgent(service, code_skills=args.code_skills)
        return agent, SkillCatalog(project_root(args.project), **options.model_arguments())

    with Startup(open_agent, args.allow_install) as startup:
        # The hook reads the files that a caller names.
        unlisted = {} if is_shared else {HOOK_TOOL: ServedHook(options).answer}
        server = create_server(startup, host.invokes_by_name and not options.roots, unlisted)
        if is_shared:
            listener = _listen(args, MCP_PORT)
            app = create_http_app(server, args.require_token or args.allow_install or listener.is_public)
            startup.begin()
            print(f"Serving MCP at {listener.url}/mcp", file=sys.stderr)
            listener.run(app)
        else:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would wait for the thread that reads stdin
            asyncio.run(serve_stdio(server))


def _add_server_options(parser: CommandParser, port: int, scopes: Sequence[str]) -> None:
    parser.add_argument("--host", help=f"the address (default: {LOOPBACK}); any but loopback needs $SKILLSEARCH_TOKEN")
    parser.add_argument("--port", type=int, help=f"0 takes a free one (default: {port})")
    token_help = "ask every request for $SKILLSEARCH_TOKEN, and accept any Host: for use behind a proxy"
    parser.add_flag("--require-token", token_help)
    parser.add_argument("--project", type=_folder, metavar="DIR", help="the project (default: the working folder)")
    parser.add_service_options(scopes)


def _folder(text: str) -> Path | None:
    if text.startswith("${"):  # a host with no project open leaves its variable as it is
        return None
    folder = Path(text).expanduser()
    if not folder.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return folder


def _listen(args: argparse.Namespace, default_port: int) -> "Listener":
    from skillsearch.servers.listener import Listener

    return Listener(args.host or LOOPBACK, default_port if args.port is None else args.port)
