"""`install`, `update`, `remove`, `pull` and `verify`."""

import argparse
from collections.abc import Callable

from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.catalog.project import Result
from skillsearch.cli.main import Run
from skillsearch.cli.options import accept_keyword_option, add_json_option
from skillsearch.cli.output import say, say_json
from skillsearch.cli.source import SHORT_COMMIT, warn

_NAME = "NAME, or SOURCE@NAME"


def install_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("name", nargs="?", metavar="NAME", help=f"{_NAME} (default: restore the lock file)")
    parser.add_argument("--fork", nargs="?", const="", metavar="NEW_NAME", help="make it your own: it takes no updates")
    add_force_option(parser)
    return reporting(parser, _install)


def update_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("name", nargs="?", metavar="NAME", help="default: every installed skill")
    parser.add_argument("--dry-run", action="store_true", help="show what would change, and change nothing")
    add_force_option(parser)
    return reporting(parser, lambda catalog, options: catalog.update(options.name, options.force, options.dry_run))


def remove_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("name", metavar="NAME")
    add_force_option(parser)
    return reporting(parser, lambda catalog, options: catalog.remove(options.name, options.force))


def pull_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("name", metavar="NAME", help=_NAME)
    parser.add_argument("--stdout", action="store_true", help="print its SKILL.md instead of writing ./NAME/")
    return reporting(parser, lambda catalog, options: catalog.pull(options.name, options.stdout))


def verify_command(parser: argparse.ArgumentParser) -> Run:
    return reporting(parser, lambda catalog, options: catalog.verify())


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="go on despite local edits, and keep a backup of them")


def reporting(parser: argparse.ArgumentParser, act: Callable[[SkillCatalog, argparse.Namespace], Result]) -> Run:
    """A command that prints what `act` did to one skill or to several."""
    add_json_option(parser)
    accept_keyword_option(parser)

    def run(options: argparse.Namespace) -> int:
        result = act(SkillCatalog(), options)
        if options.json:
            say_json(result)
        elif result.get("skills") == []:
            warn("the lock file holds no skills")
        else:
            for skill in result.get("skills", [result]):
                _show(skill)
        return 0 if result.get("ok", True) else 1

    return run


def _install(catalog: SkillCatalog, options: argparse.Namespace) -> Result:
    if options.name is None:
        return catalog.pull_missing(options.force) if options.fork is None else catalog.fork(options.fork)
    if options.fork is None:
        return catalog.install(options.name, options.force)
    return catalog.fork(options.name, options.fork or None)


def _show(skill: Result) -> None:
    if "text" in skill:
        say(skill["text"].replace("\r\n", "\n").removesuffix("\n"))
    elif "error" in skill:
        warn(f"{skill['name']}: {skill['error']}")
    else:
        commits = " -> ".join(skill[key][:SHORT_COMMIT] for key in ("previous_commit", "commit") if key in skill)
        origin = f" ({skill['source']}, {commits})" if commits else ""
        say(f"{skill['name']}: {skill['status']}{origin}" + (f"  {skill['path']}" if "path" in skill else ""))
        for kind in ("changed", "missing", "added", "removed"):
            for path in skill.get(kind, ()):
                say(f"  {kind}: {path}")
        if skill.get("diff"):
            say(skill["diff"])
        if skill.get("backup"):
            say(f"  backup: {skill['backup']}")
    warn(*skill.get("warnings", ()))
