"""`source add|list|sync|remove|index`."""

import argparse
import shlex
from contextlib import suppress
from functools import partial

from skillsearch._util.files import file_lock
from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.catalog.results import SourceInfo
from skillsearch.catalog.sources.spec import NAMED_SOURCES
from skillsearch.cli.index import run_detached
from skillsearch.cli.options import CommandParser, ServiceOptions
from skillsearch.cli.output import NO_SOURCES, SHORT_COMMIT, CommandResult, ProgressBars, counted, say, warn
from skillsearch.errors import EmbedderError


def source_command(parser: CommandParser) -> CommandResult | None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    add = actions.add_parser("add", help="fetch a source, trust it and put it in the lock file")
    add.add_argument("source", help=f"owner/repo, a git URL, a local path, or one of {', '.join(NAMED_SOURCES)}")
    add.add_argument("--name", help="what to call it")
    add.add_argument("--ref", help="a branch, tag or commit (default: the default branch)")
    listing = actions.add_parser("list", help="show each source's trust, commit, skill count and last sync")
    sync = actions.add_parser("sync", help="fetch the newest commits; installed skills do not change")
    sync.add_argument("name", nargs="?", help="default: every source")
    remove = actions.add_parser("remove", help="forget a source; its installed skills stay")
    remove.add_argument("name")
    index = actions.add_parser("index", help="wait until every skill of the sources has its vector")
    index.add_flag("--detached", argparse.SUPPRESS)
    for action, run in ((add, _add), (listing, _list), (sync, _sync), (remove, _remove), (index, _index)):
        action.add_model_options()
        action.add_json_option()
        action.add_user_option()
        action.set_defaults(action=run)
    args = parser.parse()
    result: CommandResult | None = args.action(args)
    return result


def open_catalog(args: argparse.Namespace) -> SkillCatalog:
    model = ServiceOptions.from_args(args).model_arguments()
    return SkillCatalog(user=args.user, progress=ProgressBars(), background=False, **model)


def embed_in_background(catalog: SkillCatalog, args: argparse.Namespace) -> None:
    """Index the sources by keyword, and leave any missing vectors to another process."""
    status = catalog.index_sources(timeout=0)
    if not args.keyword and status["mode"] == "keyword" and status["skills"]:
        model = ServiceOptions.from_args(args)._replace(roots=None, scopes=(), for_host=None, examples=None)
        user = ["--user"] if args.user else []
        run_detached(["source", "index", *user, "--detached", *model.to_argv()])


def _embed_and_close(catalog: SkillCatalog, args: argparse.Namespace) -> None:
    with catalog:
        embed_in_background(catalog, args)


def _add(args: argparse.Namespace) -> CommandResult:
    catalog = open_catalog(args)
    source = catalog.add_source(args.source, args.name, args.ref)

    def show() -> None:
        _show([source])
        if "skill" in source:
            name = shlex.quote(f"{source['name']}@{source['skill']}")
            say(f"To install the skill, run: {catalog.project.command(f'install {name}')}")

    return CommandResult(source, show, then=partial(_embed_and_close, catalog, args))


def _list(args: argparse.Namespace) -> CommandResult:
    sources = open_catalog(args).list_sources()
    return CommandResult(sources, partial(_show, [{**source, "problems": []} for source in sources]))


def _sync(args: argparse.Namespace) -> CommandResult:
    catalog = open_catalog(args)
    sources = [catalog.sync_source(args.name)] if args.name else catalog.sync_sources()
    failed = any("error" in source for source in sources)
    return CommandResult(sources, partial(_show, sources), failed, then=partial(_embed_and_close, catalog, args))


def _remove(args: argparse.Namespace) -> CommandResult:
    result = open_catalog(args).remove_source(args.name)
    line = f"removed the source {result['name']}"
    if result["still_installed"]:
        line += f"; still installed: {', '.join(result['still_installed'])}"
    return CommandResult(result, partial(say, line))


def _index(args: argparse.Namespace) -> CommandResult | None:
    catalog = open_catalog(args)
    timeout = 0 if args.detached else -1
    with catalog, suppress(TimeoutError), file_lock(catalog.project.mirrors / "embed.lock", timeout):
        status = catalog.index_sources()
        if status["mode"] == "keyword" and status["skills"] and not args.keyword:
            raise EmbedderError("the sources could not be embedded; to index them by keyword alone, add --keyword")
        return CommandResult(status, partial(say, f"{counted(status['skills'], 'skill')}, {status['mode']} search"))
    return None


def _show(sources: list[SourceInfo]) -> None:
    width = max((len(source["name"]) for source in sources), default=0)
    for source in sources:
        skills = f"{counted(source['skill_count'], 'skill'):>12}"
        counts = [f"{source.get(kind)} {kind}" for kind in ("added", "changed", "removed") if source.get(kind)]
        if counts:
            skills += f" ({', '.join(counts)})"
        synced = "not synced"
        if source["commit"]:
            synced = f"{source['commit'][:SHORT_COMMIT]}  synced {source['last_sync']}"
        say(f"{source['name']:{width}}  {source['trust']:9}  {skills}  {synced}  {source['url']}")
        for problem in source["problems"]:
            warn(f"skipped {problem}")
        if source.get("error"):
            warn(source["error"])
    if not sources:
        warn(NO_SOURCES)
