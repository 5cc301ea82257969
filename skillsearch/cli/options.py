"""A command's parser, the options that several commands share, and the service that they describe."""

import argparse
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skillsearch._util.paths import StrPath, project_levels
from skillsearch.cli.output import ProgressBars
from skillsearch.loading.hosts import HOSTS, SCOPES

if TYPE_CHECKING:
    from skillsearch.service import SkillsService

PROJECT = ("project",)
# The flag of each field of `ServiceOptions`.
SERVICE_FLAGS = {
    "roots": "--root",
    "scopes": "--scope",
    "for_host": "--for",
    "examples": "--examples",
    "keyword": "--keyword",
    "embedder": "--embedder",
    "store": "--store",
}


class ServiceOptions(NamedTuple):
    """The options that describe a service. A new one is a field, a row in `SERVICE_FLAGS` and an argument below."""

    roots: list[str] | None = None
    scopes: Sequence[str] = ()
    for_host: str | None = None
    examples: list[str] | None = None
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
        """A team's entry names its paths relative to the project, and a host may start in a folder below that."""
        levels = project_levels(cwd)

        def locate(path: str, exists: Callable[[Path], bool]) -> str:
            return next((str(level / path) for level in levels if path and exists(level / path)), path)

        roots = self.roots and [locate(root, Path.is_dir) for root in self.roots]
        examples = self.examples and [locate(file, Path.is_file) for file in self.examples]
        return self._replace(roots=roots, examples=examples)

    def model_arguments(self) -> dict[str, Any]:
        """Those that a service and a catalog both take."""
        return {"embedder": None if self.keyword else self.embedder, "store": self.store}


def open_service(options: ServiceOptions, **overrides: Any) -> "SkillsService":
    """`overrides` are arguments of `SkillsService`."""
    from skillsearch.service import SkillsService

    files = {"roots": options.roots, "scopes": options.scopes, "host": options.for_host, "examples": options.examples}
    arguments = {**files, **options.model_arguments(), "progress": ProgressBars(), **overrides}
    return SkillsService(**arguments)


class CommandParser(argparse.ArgumentParser):
    """A command adds its arguments to this, then calls `parse`."""

    words: Sequence[str] = ()  # of the command line, after the command's name

    def parse(self) -> argparse.Namespace:
        self.args, others = self.parse_known_args(self.words)
        if others:  # as in `install a --force b`. Subcommands cannot be intermixed
            self.args = self.parse_args(self.words) if self._subparsers else self.parse_intermixed_args(self.words)
        return self.args

    def add_flag(self, flag: str, help: str) -> None:
        self.add_argument(flag, action="store_true", help=help)

    def add_service_options(self, scopes: Sequence[str] = SCOPES) -> None:
        """`scopes` is the command's default."""
        self.set_defaults(default_scopes=scopes)
        self._add("roots", "use this folder, not the defaults; repeatable", action="append", metavar="DIR")
        where = f"where to look; repeatable (default: {', '.join(scopes)})"
        self._add("scopes", where, action="append", choices=SCOPES)
        as_host = "see the skills as this host does: its folders, settings and precedence"
        self._add("for_host", as_host, choices=HOSTS, metavar="HOST")
        in_place = "use this file of example requests, not the project's and your own; repeatable"
        self._add("examples", in_place, action="append", metavar="FILE")
        self.add_model_options()

    def add_model_options(self) -> None:
        self._add("keyword", "search by words alone, without a model", action="store_true")
        embedders = "default, sentence-transformers:MODEL or openai:MODEL (or $SKILLSEARCH_EMBEDDER)"
        self._add("embedder", embedders, default=os.environ.get("SKILLSEARCH_EMBEDDER") or "default")
        stores = "local, chroma or chroma:URL (or $SKILLSEARCH_STORE)"
        self._add("store", stores, default=os.environ.get("SKILLSEARCH_STORE") or "local")

    def add_catalog_options(self) -> None:
        """For a command that works on a lock file and uses no model. A script can still pass it --keyword."""
        self.add_user_option()
        self.add_json_option()
        self.add_flag("--keyword", argparse.SUPPRESS)

    def add_json_option(self) -> None:
        self.add_flag("--json", "print JSON, for scripts")

    def add_user_option(self) -> None:
        self.add_flag("--user", "your own skills, sources and lock file, not the project's")

    def _add(self, field: str, help: str, **settings: Any) -> None:
        self.add_argument(SERVICE_FLAGS[field], dest=field, help=help, **settings)
