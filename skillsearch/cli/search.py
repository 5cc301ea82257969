"""`search`, `get` and `list`: the library's three functions, for people and scripts."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillsearch.cli.index import finish_in_background
from skillsearch.cli.options import (
    EVERY_SCOPE,
    Run,
    add_json_option,
    add_service_options,
    add_user_option,
    open_service,
)
from skillsearch.cli.output import NO_SKILLS, one_line, say, say_json, say_text, warn
from skillsearch.errors import NotFoundError

if TYPE_CHECKING:
    from skillsearch.evaluation.why import Why
    from skillsearch.results import SearchResult
    from skillsearch.service import SkillsService

MAX_NAME_COLUMN = 40


def search_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("query", nargs="+", metavar="QUERY", help="what you want done")
    parser.add_argument("-k", "--top-k", type=int, default=5, metavar="N", help="how many at most (default: 5)")
    parser.add_argument("--min-score", type=float, metavar="S", help="drop matches under this score, from 0 to 1")
    parser.add_argument("--explain", action="store_true", help="show why each skill scored as it did")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--why", metavar="NAME", help="say how this skill fared, and what it lacks")
    target.add_argument("--corpus", action="store_true", help="search the git sources, not the installed skills")
    add_user_option(parser)
    _add_shared_options(parser)
    return _search


def get_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--file", help="print this bundled file, such as references/guide.md")
    parser.add_argument("--offset", type=int, default=0, metavar="N", help="start at this character")
    parser.add_argument("--max-chars", type=int, metavar="N", help="print this many characters at most")
    _add_shared_options(parser)
    return _get


def list_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("--all", action="store_true", help="include the skills that are hidden from the model")
    parser.add_argument(
        "--corpus", nargs="?", const="", metavar="SOURCE", help="list the skills of the git sources, or of one"
    )
    add_user_option(parser)
    _add_shared_options(parser)
    return _list


def _add_shared_options(parser: argparse.ArgumentParser) -> None:
    add_service_options(parser, EVERY_SCOPE)
    add_json_option(parser)


def _search(options: argparse.Namespace) -> int:
    query = " ".join(options.query)
    if options.corpus:
        from skillsearch.cli.source import search_corpus

        return search_corpus(query, options)
    with open_service(options) as service:
        result = service.skill_search(query, options.top_k, options.min_score, options.explain)
        has_skills = bool(result["results"] or service.skills)
        why = _why(service, result, options.why)
        finish_in_background(service, options)
    if options.json:
        say_json({**result, "why": why} if why else result)
        return 0
    for hit in result["results"]:
        say(f"{hit['score']:.2f}  {hit['name']}  ({hit['path']})")
        say(one_line("      ", hit["description"]))
        if hit["snippet"] != hit["description"]:
            say(one_line("      > ", hit["snippet"]))
        for name, value in hit.get("explain", {}).items():
            say(f"      {name}: {_flat(value)}")
    if why:
        for line in [""] * bool(result["results"]) + why["explanation"]:
            say(line)
    elif not result["results"]:
        warn("no skill fits; to see weak matches too, add --min-score 0" if has_skills else NO_SKILLS)
    return 0


def _why(service: "SkillsService", result: "SearchResult", name: str | None) -> "Why | None":
    if name is None:
        return None
    from skillsearch.evaluation.why import explain_skill

    return explain_skill(service, result, name)


def _get(options: argparse.Namespace) -> int:
    from skillsearch.loading.bundled import read_skill_folder
    from skillsearch.loading.facts import describe_facts, find_facts

    with open_service(options, embedder=None) as service:
        result = service.view(include_hidden=True).skill_get(
            options.name, options.file, options.offset, options.max_chars
        )
        has_skills = bool(service.skills)
    if result["found"] is False:
        if options.json:
            say_json(result)
            return 1
        near = f"Did you mean {', '.join(result['candidates'])}?" if result["candidates"] else "See: skillsearch list"
        raise NotFoundError(f"there is no skill named {options.name!r}. {near}" if has_skills else NO_SKILLS)
    facts = find_facts(read_skill_folder(Path(result["path"]))) if result["path"] and not options.file else []
    if options.json:
        say_json({**result, "facts": facts} if facts else result)
        return 0
    if not options.file:
        say(f"name: {result['name']}")
        say(f"description: {' '.join(result['description'].split())}")
        say(f"path: {result['path']}")
        if result["files"]:
            say(f"files: {', '.join(result['files'])}")
        for line in describe_facts(facts):
            say(f"fact: {line}")
        say()
    say_text(result["body"].strip("\n"))
    if "next_offset" in result:
        warn(f"to read on, add --offset {result['next_offset']}")
    return 0


def _list(options: argparse.Namespace) -> int:
    if options.corpus is not None:
        from skillsearch.cli.source import list_corpus

        return list_corpus(options.corpus or None, options)
    with open_service(options, embedder=None) as service:
        result = service.view(include_hidden=options.all).skill_list(limit=sys.maxsize)
        has_skills = bool(service.skills)
    if options.json:
        say_json(result)
        return 0
    width = min(max((len(item["name"]) for item in result["items"]), default=0), MAX_NAME_COLUMN)
    for item in result["items"]:
        say(one_line(f"{item['name']:{width}}  ", item["description"]))
    if not result["items"]:
        warn("every skill is hidden from the model; to see them, add --all" if has_skills else NO_SKILLS)
    return 0


def _flat(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {part}" for name, part in value.items())
    return ", ".join(value) if isinstance(value, list) else str(value)
