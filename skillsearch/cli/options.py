"""The options that several commands share, and the service that they describe."""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from skillsearch._util.paths import StrPath, project_levels
from skillsearch.cli.output import CommandResult, ProgressBars
from skillsearch.loading.hosts import HOSTS, SCOPES

if TYPE_CHECKING:
    from skillsearch.service import SkillsService

Command = Callable[[argparse.Namespace], CommandResult | None]
"""It takes the parsed arguments. One that takes no --json prints as it goes, and returns None."""

PROJECT = ("project",)
# The flag of each field of `ServiceOptions`.
SERVICE_FLAGS = {
    "roots": "--root",
    "scopes": "--scope",
    "for_host": "--for",
    "keyword": "--keyword",
    "embedder": "--embedder",
    "store": "--store",
}


class ServiceOptions(NamedTuple):
    """The options that describe a service. A new one is a field, a row in `SERVICE_FLAGS` and an argument below."""

    roots: list[str] | None = None
    scopes: Sequence[str] = ()
    for_host: str | None = None
    keyword: bool = False
    embedder: str | None = None
    store: str | None = None

    @classmethod
    def from_args(cls, args: argparse.Namespace) -> "ServiceOptions":
        """What `add_service_options` or `add_model_options` has parsed."""
        given = vars(args)
        options = cls(**{field: given[field] for field in SERVICE_FLAGS if field in given})
        default_scopes = ["user"] if given.get("user") else given.get("default_scopes", ())
        return options._replace(scopes=options.scopes or default_scopes)

    def to_argv(self) -> list[str]:
        """The flags that give another command these options, each as one word."""
        words = []
        for field, flag in SERVICE_FLAGS.items():
            value = getattr(self, field)
            if value is True:
                words.append(flag)
            elif isinstance(value, str):
                words.append(f"{flag}={value}")
            elif value:
                words += [f"{flag}={each}" for each in value]
        return words

    def in_project(self, cwd: StrPath | None) -> "ServiceOptions":
        """A team's entry names its roots relative to the project, and a host may start in a folder below that."""
        levels = project_levels(cwd)

        def locate(root: str) -> str:
            return next((str(level / root) for level in levels if root and (level / root).is_dir()), root)

        return self._replace(roots=self.roots and list(map(locate, self.roots)))

    def model_arguments(self) -> dict[str, Any]:
        """Those that a service and a catalog both take."""
        return {"embedder": None if self.keyword else self.embedder, "store": self.store}


def open_service(options: ServiceOptions, **overrides: Any) -> "SkillsService":
    """`overrides` are arguments of `SkillsService`."""
    from skillsearch.service import SkillsService

    folders = {"roots": options.roots, "scopes": options.scopes, "host": options.for_host}
    arguments = {**folders, **options.model_arguments(), "progress": ProgressBars(), **overrides}
    return SkillsService(**arguments)


def add_service_options(parser: argparse.ArgumentParser, scopes: Sequence[str] = SCOPES) -> None:
    """`scopes` is the command's default."""
    parser.set_defaults(default_scopes=scopes)
    _add(parser, "roots", "use this folder, not the defaults; repeatable", action="append", metavar="DIR")
    _add(parser, "scopes", f"where to look; repeatable (default: {', '.join(scopes)})", action="append", choices=SCOPES)
    as_host = "see the skills as this host does: its folders, settings and precedence"
    _add(parser, "for_host", as_host, choices=HOSTS, metavar="HOST")
    add_model_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    _add(parser, "keyword", "search by words alone, without a model", action="store_true")
    embedders = "default, sentence-transformers:MODEL or openai:MODEL (or $SKILLSEARCH_EMBEDDER)"
    _add(parser, "embedder", embedders, default=os.environ.get("SKILLSEARCH_EMBEDDER") or "default")
    stores = "local, chroma or chroma:URL (or $SKILLSEARCH_STORE)"
    _add(parser, "store", stores, default=os.environ.get("SKILLSEARCH_STORE") or "local")


def add_catalog_options(parser: argparse.ArgumentParser) -> None:
    """For a command that works on a lock file and uses no model. A script can still pass it --keyword."""
    add_user_option(parser)
    add_json_option(parser)
    _add(parser, "keyword", argparse.SUPPRESS, action="store_true")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")


def add_user_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", action="store_true", help="your own skills, sources and lock file, not the project's")


def _add(parser: argparse.ArgumentParser, field: str, help: str, **settings: Any) -> None:
    parser.add_argument(SERVICE_FLAGS[field], dest=field, help=help, **settings)
