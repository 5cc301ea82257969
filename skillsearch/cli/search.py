"""`search`, `get` and `list`."""

import argparse
import sys
from collections.abc import Mapping
from typing import Any

from skillsearch.cli.index import finish_in_background
from skillsearch.cli.options import EVERY_SCOPE, Run, add_json_option, add_service_options, open_service
from skillsearch.cli.output import one_line, say, say_json
from skillsearch.errors import NotFoundError


def search_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("query", nargs="+", metavar="QUERY", help="what you want done")
    parser.add_argument("-k", "--top-k", type=int, default=5, metavar="N", help="how many at most (default: 5)")
    parser.add_argument("--min-score", type=float, metavar="S", help="drop matches under this score, from 0 to 1")
    parser.add_argument("--explain", action="store_true", help="show why each skill scored as it did")
    parser.add_argument("--corpus", action="store_true", help="search the git sources, not the installed skills")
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
        finish_in_background(service, options)
    if options.json:
        say_json(result)
        return 0
    for hit in result["results"]:
        say(f"{hit['score']:.2f}  {hit['name']}  ({hit['path']})")
        say(one_line("      ", hit["description"]))
        if hit["snippet"] != hit["description"]:
            say(one_line("      > ", hit["snippet"]))
        for name, value in hit.get("explain", {}).items():
            say(f"      {name}: {_flat(value)}")
    if not result["results"]:
        print("No skill fits. To see weak matches too, add --min-score 0.", file=sys.stderr)
    return 0


def _get(options: argparse.Namespace) -> int:
    with open_service(options, embedder=None) as service:
        view = service.view(include_hidden=True)
        result = view.skill_get(options.name, options.file, options.offset, options.max_chars)
    if options.json:
        say_json(result)
    elif result["found"] is False:
        near = f"Did you mean {', '.join(result['candidates'])}?" if result["candidates"] else "See: skillsearch list"
        raise NotFoundError(f"there is no skill named {options.name!r}. {near}")
    else:
        if not options.file:
            files = f"files: {', '.join(result['files'])}\n" if result["files"] else ""
            say(f"name: {result['name']}\ndescription: {result['description']}\npath: {result['path']}\n{files}")
        say(result["body"].strip("\n"))
        if "next_offset" in result:
            print(f"To read on, add --offset {result['next_offset']}.", file=sys.stderr)
    return 0 if result["found"] else 1


def _list(options: argparse.Namespace) -> int:
    with open_service(options, embedder=None) as service:
        result = service.view(include_hidden=options.all).skill_list(limit=sys.maxsize)
    if options.json:
        say_json(result)
    else:
        width = min(max((len(item["name"]) for item in result["items"]), default=0), 40)
        say("\n".join(one_line(f"{item['name']:{width}}  ", item["description"]) for item in result["items"]))
    return 0


def _flat(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {part}" for name, part in value.items())
    return ", ".join(value) if isinstance(value, list) else str(value)
