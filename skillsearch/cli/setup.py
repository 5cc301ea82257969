"""`setup`."""

import argparse
from pathlib import Path

from skillsearch.cli.options import EVERY_SCOPE, Run, add_service_options
from skillsearch.cli.output import say, say_text
from skillsearch.errors import needs_extra
from skillsearch.hosts.setup import HOSTS, plan
from skillsearch.loading.hosts import project_root


def setup_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("host", choices=HOSTS)
    parser.add_argument("--print", action="store_true", help="show what would be added, and change nothing")
    parser.add_argument("--project", action="store_true", help="use this project's settings, not the user's")
    add_service_options(parser, EVERY_SCOPE)
    parser.set_defaults(embedder=None, store=None)  # only what is typed goes into a file
    return _setup


def _setup(options: argparse.Namespace) -> int:
    files = plan(options.host, project_root() if options.project else None, _flags(options), blank=options.print)
    if options.print:
        say_text("\n".join(f"# {file.path}\n{file.render()}" for file in files).rstrip())
        return 0
    with needs_extra("mcp"):
        import mcp_types  # noqa: F401  (the server that is being registered could not start without it)
    changed = [file for file in files if file.changed]
    for file in files:
        if file in changed:
            file.save()
        say(f"{'Updated' if file in changed else 'Already set up:'} {file.path}")
    if changed:
        approval = ", and approve the hook in /hooks" if options.host == "codex" else ""
        say(f"Restart {options.host}{approval}.")
    return 0


def _flags(options: argparse.Namespace) -> list[str]:
    """What the server and the hook are to be started with."""
    flags = [f"--root={Path(root).expanduser().absolute()}" for root in options.root or ()]
    flags += [f"--scope={scope}" for scope in options.scope or ()]
    flags += [f"--{name}={value}" for name in ("embedder", "store") if (value := getattr(options, name))]
    return flags + ["--keyword"] * options.keyword
