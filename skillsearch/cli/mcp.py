"""The `mcp` command."""

import argparse
import asyncio
import signal
import sys
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from skillsearch._util.paths import project_root
from skillsearch.cli.hook import roots_in_project
from skillsearch.cli.options import EVERY_SCOPE, Run, model_settings, open_service
from skillsearch.cli.serve import add_server_options, address
from skillsearch.loading.hosts import CLAUDE_CODE
from skillsearch.loading.provider import FolderProvider

if TYPE_CHECKING:
    from skillsearch.servers.mcp.startup import Opened

PORT = 8751


def mcp_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("--allow-install", action="store_true", help="let the model add sources and install skills")
    parser.add_argument("--code-skills", action="store_true", help="add the calculator and the other code skills")
    parser.add_argument("--http", action="store_true", help="serve streamable HTTP at /mcp, not stdio")
    add_server_options(parser, PORT, EVERY_SCOPE)
    return _mcp


def _mcp(options: argparse.Namespace) -> int:
    from skillsearch.servers.mcp.server import create_http_app, create_server, serve_stdio
    from skillsearch.servers.mcp.startup import Startup

    options.root = roots_in_project(options.root, options.project)
    FolderProvider(options.root, cwd=options.project)  # a mistyped root stops the server before it starts
    with closing(Startup(partial(_open, options), options.allow_install)) as startup:
        server = create_server(startup, host_runs_skills=options.for_host == CLAUDE_CODE and not options.root)
        if not (options.http or options.host or options.port is not None):
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would wait for the thread that reads stdin
            asyncio.run(serve_stdio(server))
            return 0
        from skillsearch.servers.listener import Listener

        listener = Listener(*address(options))
        app = create_http_app(server, None, options.require_token or options.allow_install or listener.is_public)
        startup.begin()
        print(f"Serving MCP at {listener.url}/mcp", file=sys.stderr)
        listener.run(app)
    return 0


def _open(options: argparse.Namespace) -> "Opened":
    from skillsearch.agent import SkillAgent
    from skillsearch.catalog.catalog import SkillCatalog

    service = open_service(options, watch=True, cwd=options.project)
    agent = SkillAgent(service, code_skills=options.code_skills)
    return agent, SkillCatalog(project_root(options.project), **model_settings(options))
