"""`source add|list|sync|remove|index`, `search --corpus` and `list --corpus`."""

import argparse
import shlex
from contextlib import suppress

from skillsearch._util.files import file_lock
from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.catalog.results import SourceInfo
from skillsearch.catalog.sources.spec import NAMED_SOURCES
from skillsearch.cli.index import index_in_background
from skillsearch.cli.options import Run, add_json_option, add_model_options, add_user_option, model_settings
from skillsearch.cli.output import ProgressBars, one_line, say, say_json, warn
from skillsearch.errors import EmbedderError

SHORT_COMMIT = 10
MAX_ID_COLUMN = 50
_NO_SOURCES = "the project has no sources; add one, such as: skillsearch source add anthropic"


def source_command(parser: argparse.ArgumentParser) -> Run:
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
    index.add_argument("--detached", action="store_true", help=argparse.SUPPRESS)
    for action, run in ((add, _add), (listing, _list), (sync, _sync), (remove, _remove), (index, _index)):
        add_model_options(action)
        add_json_option(action)
        add_user_option(action)
        action.set_defaults(action=run)
    return _act


def search_corpus(query: str, options: argparse.Namespace) -> int:
    with _open(options) as catalog:
        result = catalog.search(query, options.top_k, options.min_score, options.explain)
        _finish_in_background(catalog, options)
    if options.json:
        say_json(result)
        return 0
    for hit in result["results"]:
        marks = [hit["trust"], *["installed"] * hit["installed"], *(f"also {copy}" for copy in hit["copies"][:2])]
        say(f"{hit['score']:.2f}  {hit['id']}  ({', '.join(marks)})")
        say(one_line("      ", hit["description"]))
        for name, value in hit.get("explain", {}).items():
            say(f"      {name}: {value}")
    warn(*result["warnings"])
    if not result["results"]:
        warn("no skill fits; for weak matches, add --min-score 0" if catalog.list_sources() else _NO_SOURCES)
    return 0


def list_corpus(source: str | None, options: argparse.Namespace) -> int:
    result = SkillCatalog(user=options.user).list_source_skills(source)
    if options.json:
        say_json(result)
        return 0
    width = min(max((len(item["id"]) for item in result["items"]), default=0), MAX_ID_COLUMN)
    for item in result["items"]:
        say(one_line(f"{item['id']:{width}}  " + "(installed) " * item["installed"], item["description"]))
    warn(*result["warnings"] or [_NO_SOURCES] * (not result["items"]))
    return 0


def _open(options: argparse.Namespace) -> SkillCatalog:
    return SkillCatalog(user=options.user, progress=ProgressBars(), background=False, **model_settings(options))


def _act(options: argparse.Namespace) -> int:
    with _open(options) as catalog:
        return int(options.action(catalog, options))


def _add(catalog: SkillCatalog, options: argparse.Namespace) -> int:
    source = catalog.add_source(options.source, options.name, options.ref)
    _show([source], source, options)
    if "skill" in source and not options.json:
        name = shlex.quote(f"{source['name']}@{source['skill']}")
        say(f"To install the skill, run: {catalog.project.command(f'install {name}')}")
    _finish_in_background(catalog, options)
    return 0


def _list(catalog: SkillCatalog, options: argparse.Namespace) -> int:
    sources = catalog.list_sources()
    _show([{**source, "problems": []} for source in sources], sources, options)
    return 0


def _sync(catalog: SkillCatalog, options: argparse.Namespace) -> int:
    sources = [catalog.sync_source(options.name)] if options.name else catalog.sync_sources()
    _show(sources, sources, options)
    _finish_in_background(catalog, options)
    return any("error" in source for source in sources)


def _remove(catalog: SkillCatalog, options: argparse.Namespace) -> int:
    result = catalog.remove_source(options.name)
    if options.json:
        say_json(result)
    else:
        kept = f"; still installed: {', '.join(result['still_installed'])}" if result["still_installed"] else ""
        say(f"removed the source {result['name']}{kept}")
    return 0


def _index(catalog: SkillCatalog, options: argparse.Namespace) -> int:
    with suppress(TimeoutError), file_lock(catalog.project.mirrors / "embed.lock", 0 if options.detached else -1):
        status = catalog.index_sources()
        if status["mode"] == "keyword" and status["skills"] and not options.keyword:
            raise EmbedderError("the sources could not be embedded; to index them by keyword alone, add --keyword")
        if options.json:
            say_json(status)
        else:
            say(f"{status['skills']} skills, {status['mode']} search")
    return 0


def _finish_in_background(catalog: SkillCatalog, options: argparse.Namespace) -> None:
    status = catalog.index_sources(timeout=0)
    if not options.keyword and status["mode"] == "keyword" and status["skills"]:
        index_in_background(options, command=["source", "index", *["--user"] * options.user])


def _show(sources: list[SourceInfo], as_json: object, options: argparse.Namespace) -> None:
    if options.json:
        say_json(as_json)
        return
    width = max((len(source["name"]) for source in sources), default=0)
    for source in sources:
        synced = (
            f"{source['commit'][:SHORT_COMMIT]}  synced {source['last_sync']}" if source["commit"] else "not synced"
        )
        counts = [f"{count} {kind}" for kind in ("added", "changed", "removed") if (count := source.get(kind))]
        skills = f"{source['skill_count']:>5} skills" + (f" ({', '.join(counts)})" if counts else "")
        say(f"{source['name']:{width}}  {source['trust']:9}  {skills}  {synced}  {source['url']}")
        warn(*(f"skipped {problem}" for problem in source["problems"]), *filter(None, [source.get("error")]))
    if not sources:
        warn(_NO_SOURCES)
