"""Finds the command, parses its arguments and reports its errors."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from skillsearch import __version__
from skillsearch.cli.options import CommandParser
from skillsearch.cli.output import emit, warn
from skillsearch.errors import SkillSearchError

# Each command's module and summary. The module's `NAME_command(parser)` runs it, and returns a `CommandResult`.
# One that takes no --json prints as it goes, and returns None.
COMMANDS = {
    "search": ("search", "find the skills that fit a request"),
    "get": ("search", "print one skill, or a file that it bundles"),
    "list": ("search", "list the skills"),
    "index": ("index", "bring the index and its vectors up to date"),
    "check": ("check", "report skills that are broken, unfinished, shadowed or overlapping"),
    "eval": ("evaluate", "measure how well your skills get found"),
    "teach": ("teach", "say which skills a request needs"),
    "examples": ("teach", "have your own model write example requests for each skill"),
    "new": ("new", "start a new skill"),
    "source": ("source", "add, list, sync or remove git sources"),
    "install": ("install", "install skills from sources, or restore the lock file"),
    "update": ("install", "update installed skills from their sources"),
    "remove": ("install", "remove an installed skill"),
    "pull": ("install", "copy or print a skill without installing it"),
    "verify": ("install", "compare installed skills with the lock file, and exported copies with their originals"),
    "export": ("install", "mirror skills into other hosts' folders"),
    "stats": ("stats", "show how often skills are offered, loaded and successful"),
    "learn": ("learn", "learn from this project's past sessions in Claude Code and Codex"),
    "mcp": ("serve", "run the MCP server"),
    "serve": ("serve", "run the HTTP server"),
    "hook": ("hook", "offer skills for a host's prompt"),
    "setup": ("setup", "connect a host, and shorten its listing of skills"),
    "doctor": ("doctor", "check that each connected host works, and say how to fix it"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. `argv` defaults to the process's arguments."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if argv is None:  # we own the process. Numpy's idle threads and the collection at exit cost a third of a search
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # on Windows a pipe would get the code page, and hosts read UTF-8
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    handler = _Warner()
    logging.getLogger("skillsearch").addHandler(handler)
    try:
        return _run(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails again
        return 1
    except (SkillSearchError, OSError) as error:
        warn(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        logging.getLogger("skillsearch").removeHandler(handler)


def _run(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in COMMANDS:
        _explain_usage(arguments)
    name = arguments[0]
    module, summary = COMMANDS[name]
    parser = CommandParser(prog=f"skillsearch {name}", description=f"{summary[0].upper()}{summary[1:]}.")
    parser.words = arguments[1:]
    result = getattr(import_module(f"skillsearch.cli.{module}"), f"{name}_command")(parser)
    return emit(result, parser.args.json) if result else 0


def _explain_usage(arguments: list[str]) -> NoReturn:
    """Answer a command line that does not start with a command."""
    overview = argparse.ArgumentParser(prog="skillsearch", description="Find the right skill for an AI agent.")
    overview.add_argument("--version", action="version", version=__version__)
    commands = overview.add_subparsers(metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if not arguments:  # perhaps a hook whose `args` the host dropped. Its stdout would be added to the prompt
        overview.exit(0, overview.format_help())
    try:
        overview.parse_args(arguments)
        overview.error("put the command first")
    except SystemExit as stop:
        # Status 2 blocks the user's prompt, so a line that a host may be running as our hook never gets it.
        command = next((word for word in arguments if word in COMMANDS), None)
        if not stop.code or command == "hook":
            sys.exit(0)
        sys.exit(1 if command is None and arguments[0].startswith("-") else 2)


class _Warner(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError, ValueError):  # stderr is closed
            warn(record.getMessage())
