"""The `serve` command, and the options that it shares with `mcp`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from skillsearch.cli.options import PROJECT, Run, add_service_options, open_service
from skillsearch.errors import needs_extra

LOOPBACK = "127.0.0.1"
PORT = 8750


def serve_command(parser: argparse.ArgumentParser) -> Run:
    add_server_options(parser, PORT, PROJECT)
    return _serve


def add_server_options(parser: argparse.ArgumentParser, port: int, scopes: Sequence[str]) -> None:
    """The address, the token, the project and the service's options."""
    parser.add_argument("--host", help=f"the address (default: {LOOPBACK}); any but loopback needs $SKILLSEARCH_TOKEN")
    parser.add_argument("--port", type=int, help=f"0 takes a free one (default: {port})")
    parser.add_argument(
        "--require-token",
        action="store_true",
        help="ask every request for $SKILLSEARCH_TOKEN, and accept any Host: for use behind a proxy",
    )
    parser.add_argument("--project", type=_folder, metavar="DIR", help="the project (default: the working folder)")
    add_service_options(parser, scopes)
    parser.set_defaults(default_port=port)


def address(options: argparse.Namespace) -> tuple[str, int]:
    """The host and port to listen on."""
    return options.host or LOOPBACK, options.default_port if options.port is None else options.port


def _folder(text: str) -> Path | None:
    if text.startswith("${"):  # a host with no project open leaves its variable as it is
        return None
    if not (folder := Path(text).expanduser()).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return folder


def _serve(options: argparse.Namespace) -> int:
    with needs_extra("http"):
        from skillsearch.servers.http.app import create_app
        from skillsearch.servers.listener import Listener

    listener = Listener(*address(options))
    with open_service(options, watch=True, cwd=options.project) as service:
        app = create_app(service, require_token=options.require_token or listener.is_public)
        print(f"Serving {service.status()['skills']} skills at {listener.url}; the API is at /docs", file=sys.stderr)
        listener.run(app)
    return 0
