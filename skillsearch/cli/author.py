"""`new` and `export`."""

import argparse

from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.catalog.project import Result
from skillsearch.catalog.validation import check_new_name
from skillsearch.cli.install import add_force_option, reporting
from skillsearch.cli.main import Run
from skillsearch.cli.options import accept_keyword_option, add_json_option
from skillsearch.cli.output import say, say_json
from skillsearch.cli.source import warn
from skillsearch.errors import CatalogError
from skillsearch.loading.hosts import HOSTS

DESCRIPTION = "Say what {name} does, and when an agent should use it, in the words that people would type."
BODY = """# {name}

## Steps

1. Give the first step, and how to tell that it worked.
2. Give the next.

## Example

Show one request, and a good result.
"""


def new_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("name", metavar="NAME", help="lowercase letters, digits and hyphens")
    parser.add_argument("-d", "--description", help="what it does, and when to use it")
    parser.add_argument("--keywords", default="", metavar="A,B", help="words that should lead to it")
    parser.add_argument("--python", action="store_true", help="write a Python skill, ./NAME.py, instead")
    return reporting(parser, _new)


def export_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("hosts", nargs="*", metavar="HOST", help=f"{', '.join(HOSTS)} (default: those chosen before)")
    parser.add_argument("--agent", "--agents", nargs="+", action="extend", default=[], help="the same as HOST")
    add_force_option(parser)
    add_json_option(parser)
    accept_keyword_option(parser)
    return _export


def _new(catalog: SkillCatalog, options: argparse.Namespace) -> Result:
    name = check_new_name(options.name)
    description = options.description or DESCRIPTION.format(name=name)
    keywords = [word.strip() for word in options.keywords.split(",") if word.strip()]
    if not options.python:
        return catalog.create_skill(name, description, BODY.format(name=name), keywords)
    from skillsearch.sdk import scaffold_agent

    text, path = scaffold_agent(name, description, keywords), catalog.project.base / f"{name.replace('-', '_')}.py"
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise CatalogError(f"{path} exists; choose another name") from None
    return {"name": name, "status": "created", "path": str(path)}


def _export(options: argparse.Namespace) -> int:
    hosts = [host for given in options.hosts + options.agent for host in given.split(",") if host]
    result = SkillCatalog().export_to_disk(hosts, options.force)
    if options.json:
        say_json(result)
    else:
        lines = [f"{kind}: {path}" for kind in ("written", "removed", "backups") for path in result[kind]]
        say("\n".join(lines) or f"nothing to write for {', '.join(result['agents'])}")
        warn(*result["warnings"], *result["conflicts"])
    return 0 if result["ok"] else 1
