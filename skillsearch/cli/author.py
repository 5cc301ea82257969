"""`new` and `export`."""

import argparse
from pathlib import Path

from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.catalog.results import EditResult
from skillsearch.catalog.validation import check_new_name
from skillsearch.cli.install import add_catalog_options
from skillsearch.cli.options import Run, add_force_option
from skillsearch.cli.output import say, say_json, warn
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
    parser.add_argument("--root", metavar="DIR", help="the folder to create it in (default: .claude/skills)")
    add_catalog_options(parser)
    return _new


def export_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("hosts", nargs="*", metavar="HOST", help=f"{', '.join(HOSTS)} (default: those chosen before)")
    add_force_option(parser)
    add_catalog_options(parser)
    return _export


def _new(options: argparse.Namespace) -> int:
    name = check_new_name(options.name)
    description = options.description or DESCRIPTION.format(name=name)
    keywords = [word.strip() for word in options.keywords.split(",") if word.strip()]
    if options.python:
        result = _new_python_skill(name, description, keywords, Path(options.root or ".").expanduser().resolve())
    else:
        catalog = SkillCatalog(user=options.user)
        result = catalog.create_skill(name, description, BODY.format(name=name), keywords, root=options.root)
    if options.json:
        say_json(result)
    else:
        say(f"{name}: created  {result['path']}")
        warn(*result["warnings"])
    return 0


def _new_python_skill(name: str, description: str, keywords: list[str], folder: Path) -> EditResult:
    from skillsearch.sdk import scaffold_agent

    text, path = scaffold_agent(name, description, keywords), folder / f"{name.replace('-', '_')}.py"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise CatalogError(f"{path} exists; choose another name") from None
    return {"name": name, "status": "created", "path": str(path), "backup": None, "warnings": []}


def _export(options: argparse.Namespace) -> int:
    hosts = [host for given in options.hosts for host in given.split(",") if host]
    result = SkillCatalog(user=options.user).export_to_disk(hosts, options.force)
    if options.json:
        say_json(result)
    else:
        kinds = {"written": result["written"], "removed": result["removed"], "backup": result["backups"]}
        lines = [f"{kind}: {path}" for kind, paths in kinds.items() for path in paths]
        for line in lines or [f"nothing to write for {', '.join(result['agents'])}"]:
            say(line)
        warn(*result["warnings"], *result["conflicts"])
    return 0 if result["ok"] else 1
