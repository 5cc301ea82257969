"""`search`, `get` and `list`, of the installed skills or with `--corpus` of the git sources."""

import argparse
import os
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillsearch.cli.index import finish_in_background
from skillsearch.cli.learn import has_learned
from skillsearch.cli.options import CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import NO_SKILLS, NO_SOURCES, CommandResult, one_line, say, say_text, warn
from skillsearch.errors import CatalogError

if TYPE_CHECKING:
    from skillsearch.results import SearchHit, SkillFound

MAX_NAME_COLUMN = 40
MAX_ID_COLUMN = 50


def search_command(parser: CommandParser) -> CommandResult:
    parser.add_argument("query", nargs="+", metavar="QUERY", help="what you want done")
    parser.add_argument("-k", "--top-k", type=int, default=5, metavar="N", help="how many at most (default: 5)")
    parser.add_argument("--min-score", type=float, metavar="S", help="drop matches under this score, from 0 to 1")
    parser.add_flag("--explain", "show why each skill scored as it did")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--why", metavar="NAME", help="say how this skill fared, and what would get it offered")
    target.add_argument("--corpus", action="store_true", help="search the git sources, not the installed skills")
    parser.add_user_option()
    parser.add_service_options()
    parser.add_json_option()
    args = parser.parse()
    query = " ".join(args.query)
    if args.corpus:
        return _search_corpus(query, args)
    options = ServiceOptions.from_args(args)
    with open_service(options, learn=has_learned()) as service:
        result = service.skill_search(query, args.top_k, args.min_score, args.explain)
        has_skills = bool(result["results"] or service.skills)
        why = None
        if args.why is not None:
            from skillsearch.cli.teach import teach_line
            from skillsearch.evaluation.why import explain_skill
            from skillsearch.hosts.prompt_hook import DEFAULT_TOP_K

            why = explain_skill(service, result, args.why, DEFAULT_TOP_K, partial(teach_line, service, options))
        finish_in_background(service, options)

    def show() -> None:
        for hit in result["results"]:
            _show_hit(hit, hit["name"], str(hit["path"]))
            if hit["snippet"] != hit["description"]:
                say(one_line("      > ", hit["snippet"]))
            _show_explanation(hit)
        if why:
            if result["results"]:
                say("")
            say(*why["explanation"])
        elif not result["results"]:
            warn("no skill fits; to see weak matches too, add --min-score 0" if has_skills else NO_SKILLS)

    return CommandResult({**result, "why": why} if why else result, show)


def _search_corpus(query: str, args: argparse.Namespace) -> CommandResult:
    from skillsearch.cli.source import embed_in_background, open_catalog

    with open_catalog(args) as catalog:
        result = catalog.search(query, args.top_k, args.min_score, args.explain)
        embed_in_background(catalog, args)

    def show() -> None:
        for hit in result["results"]:
            marks = [hit["trust"], "installed"] if hit["installed"] else [hit["trust"]]
            marks += [f"also {copy}" for copy in hit["copies"][:2]]
            _show_hit(hit, hit["id"], ", ".join(marks))
            _show_explanation(hit)
        warn(*result["warnings"])
        if not result["results"]:
            warn("no skill fits; for weak matches, add --min-score 0" if catalog.list_sources() else NO_SOURCES)

    return CommandResult(result, show)


def _show_hit(hit: "SearchHit", name: str, note: str) -> None:
    say(f"{hit['score']:.2f}  {name}  ({note})", one_line("      ", hit["description"]))


def _show_explanation(hit: "SearchHit") -> None:
    for name, value in hit.get("explain", {}).items():
        say(f"      {name}: {_flat(value)}")


def _flat(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {part}" for name, part in value.items())
    return ", ".join(value) if isinstance(value, list) else str(value)


def get_command(parser: CommandParser) -> CommandResult:
    from skillsearch.loading.bundled import read_skill_folder
    from skillsearch.loading.facts import describe_facts, find_facts

    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--file", help="print this bundled file, such as references/guide.md")
    parser.add_argument("--offset", type=int, default=0, metavar="N", help="start at this character")
    parser.add_argument("--max-chars", type=int, metavar="N", help="print this many characters at most")
    parser.add_service_options()
    parser.add_json_option()
    args = parser.parse()
    with open_service(ServiceOptions.from_args(args), embedder=None) as service:
        result = service.view(include_hidden=True).skill_get(args.name, args.file, args.offset, args.max_chars)
        has_skills = bool(service.skills)
    if result["found"] is False:
        near = f"Did you mean {', '.join(result['candidates'])}?" if result["candidates"] else "See: skillsearch list"
        message = f"there is no skill named {args.name!r}. {near}" if has_skills else NO_SKILLS
        return CommandResult(result, partial(warn, message), failed=True)
    facts = find_facts(read_skill_folder(Path(result["path"]))) if result["path"] and not args.file else []

    def show(skill: "SkillFound") -> None:
        if not args.file:
            description = " ".join(skill["description"].split())
            say(f"name: {skill['name']}", f"description: {description}", f"path: {skill['path']}")
            if skill["files"]:
                say(f"files: {', '.join(skill['files'])}")
            say(*(f"fact: {line}" for line in describe_facts(facts)), "")
        say_text(skill["body"].strip("\n"))
        if "next_offset" in skill:
            warn(f"to read on, add --offset {skill['next_offset']}")

    return CommandResult({**result, "facts": facts} if facts else result, partial(show, result))


def list_command(parser: CommandParser) -> CommandResult:
    parser.add_flag("--all", "include the skills that are hidden from the model")
    of_sources = "list the skills of the git sources, or of one"
    parser.add_argument("--corpus", nargs="?", const="", metavar="SOURCE", help=of_sources)
    parser.add_user_option()
    parser.add_service_options()
    parser.add_json_option()
    args = parser.parse()
    if args.corpus is not None:
        return _list_corpus(args)
    with open_service(ServiceOptions.from_args(args), embedder=None) as service:
        view = service.view(include_hidden=args.all)
        result = view.skill_list(limit=sys.maxsize)
        scopes = {name: skill.scope for name, skill in view.visible.items()}
        has_skills = bool(service.skills)
    installed, warnings = _installed_skills()
    items = []
    rows = []
    for item in result["items"]:
        source, is_edited = installed.get(os.path.dirname(item["path"] or ""), (None, False))  # noqa: PTH120
        scope = scopes.get(item["name"])
        items.append({**item, "scope": scope, "source": source, "edited": is_edited})
        marks = [scope, source and f"from {source}", "edited" if is_edited else None]
        rows.append((item["name"], f"({', '.join(filter(None, marks))}) ", item["description"]))
    if_none = "every skill is hidden from the model; to see them, add --all" if has_skills else NO_SKILLS
    return CommandResult({**result, "items": items}, partial(_show_rows, rows, MAX_NAME_COLUMN, warnings, if_none))


def _installed_skills() -> tuple[dict[str, tuple[str, bool]], list[str]]:
    """The source of each skill in the project's and the user's lock, and whether it is edited, by folder; warnings."""
    from skillsearch.catalog.project import Project, UserProject

    installed = {}
    warnings = []
    current = Project()
    for project in (current, UserProject(current)):
        if project.lock_path.exists():
            from skillsearch.catalog.install.local import LocalSkill
            from skillsearch.catalog.lockfile import read_lock

            try:
                root = project.host_folder().resolve()
                for name, locked in read_lock(project.lock_path).skills.items():
                    local = LocalSkill(root / name, locked)
                    installed[str(local.folder)] = (locked.source, local.has_work)
            except (CatalogError, OSError) as error:
                warnings.append(str(error))
    return installed, warnings


def _list_corpus(args: argparse.Namespace) -> CommandResult:
    from skillsearch.catalog.catalog import SkillCatalog

    result = SkillCatalog(user=args.user).list_source_skills(args.corpus or None)
    rows = [(item["id"], "(installed) " if item["installed"] else "", item["description"]) for item in result["items"]]
    return CommandResult(result, partial(_show_rows, rows, MAX_ID_COLUMN, result["warnings"], NO_SOURCES))


def _show_rows(rows: list[tuple[str, str, str]], max_width: int, warnings: list[str], if_none: str) -> None:
    """Each row is a name, a mark and a description."""
    width = min(max((len(name) for name, _, _ in rows), default=0), max_width)
    for name, mark, description in rows:
        say(one_line(f"{name:{width}}  {mark}", description))
    warn(*warnings)
    if not rows and not warnings:
        warn(if_none)
