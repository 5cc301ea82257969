"""The options that several commands share, and the service that they describe."""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from skillsearch.cli.output import ProgressBars
from skillsearch.loading.hosts import HOSTS

if TYPE_CHECKING:
    from skillsearch.service import SkillsService

Run = Callable[[argparse.Namespace], int]
"""A command: it takes the parsed options and returns the exit status."""

PROJECT = ("project",)
EVERY_SCOPE = ("project", "user", "plugin")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")


def add_user_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", action="store_true", help="your own skills, sources and lock file, not the project's")


def add_force_option(
    parser: argparse.ArgumentParser, help: str = "go on despite local edits, and keep a backup of them"
) -> None:
    parser.add_argument("--force", action="store_true", help=help)


def add_folder_options(parser: argparse.ArgumentParser, scopes: Sequence[str]) -> None:
    """Add the options that choose the skills. `scopes` is the command's default."""
    parser.add_argument("--root", action="append", metavar="DIR", help="use this folder, not the defaults; repeatable")
    parser.add_argument(
        "--scope",
        action="append",
        choices=EVERY_SCOPE,
        help=f"where to look; repeatable (default: {', '.join(scopes)})",
    )
    parser.add_argument(
        "--for",
        dest="for_host",
        choices=HOSTS,
        metavar="HOST",
        help="see the skills as this host does: its folders, settings and precedence",
    )
    parser.set_defaults(default_scopes=scopes)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keyword", action="store_true", help="search by words alone, without a model")
    parser.add_argument(
        "--embedder",
        default=os.environ.get("SKILLSEARCH_EMBEDDER") or "default",
        help="default, sentence-transformers:MODEL or openai:MODEL (or $SKILLSEARCH_EMBEDDER)",
    )
    parser.add_argument(
        "--store",
        default=os.environ.get("SKILLSEARCH_STORE") or "local",
        help="local, chroma or chroma:URL (or $SKILLSEARCH_STORE)",
    )


def accept_keyword_option(parser: argparse.ArgumentParser) -> None:
    """For a command that uses no model anyway, so that a script can pass --keyword to every command."""
    parser.add_argument("--keyword", action="store_true", help=argparse.SUPPRESS)


def add_service_options(parser: argparse.ArgumentParser, scopes: Sequence[str]) -> None:
    add_folder_options(parser, scopes)
    add_model_options(parser)


def chosen_scopes(options: argparse.Namespace) -> Sequence[str]:
    scopes: Sequence[str] = options.scope or (["user"] if getattr(options, "user", False) else options.default_scopes)
    return scopes


def model_settings(options: argparse.Namespace) -> dict[str, Any]:
    """The `embedder` and `store` arguments that the options of `add_model_options` describe."""
    return {"embedder": None if options.keyword else options.embedder, "store": options.store}


def open_service(options: argparse.Namespace, **overrides: Any) -> "SkillsService":
    """The service that the options of `add_service_options` describe. `overrides` are arguments of its own."""
    from skillsearch.service import SkillsService

    settings: dict[str, Any] = {"roots": options.root, "scopes": chosen_scopes(options), "host": options.for_host}
    settings |= {"progress": ProgressBars(), **model_settings(options), **overrides}
    return SkillsService(**settings)
