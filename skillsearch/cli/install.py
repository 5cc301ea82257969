"""`install`, `update`, `remove`, `pull` and `verify`."""

import argparse
from collections.abc import Callable
from typing import cast

from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.catalog.install.installer import RefusedError
from skillsearch.catalog.results import BatchResult, SkillChange
from skillsearch.catalog.sources.spec import is_wildcard
from skillsearch.cli.options import Run, accept_keyword_option, add_force_option, add_json_option, add_user_option
from skillsearch.cli.output import say, say_json, say_text, warn
from skillsearch.cli.source import SHORT_COMMIT
from skillsearch.errors import InputError
from skillsearch.loading.facts import describe_facts

Action = Callable[[SkillCatalog, argparse.Namespace], SkillChange | BatchResult]

_FORCE = "accept hidden text, and replace local edits after a backup"
_OUTCOMES = {"failed": "would fail", "fork": "fork", "unchanged": "unchanged"}  # any other reads "would be ..."
_TO_INSTALL = {
    "missing": "missing",
    "modified": "modified: it is not the locked version",
    "not-in-lock": "removed from the lock, and still here",
}
_EXPORT_FINDINGS = {
    "missing": ("is missing", "export"),
    "stale": ("is stale", "export"),
    "orphaned": ("is orphaned: its original is gone", "export"),
    "edited": ("has been edited", "export --force"),
    "foreign": ("was not put there by skillsearch", "export --force"),
}


def install_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="NAME, SOURCE@NAME or 'SOURCE@*' (default: restore the lock file)"
    )
    parser.add_argument("--fork", nargs="?", const="", metavar="NEW_NAME", help="make it your own: it takes no updates")
    _add_dry_run_option(parser)
    add_force_option(parser, _FORCE)
    return _changing(parser, _install, _installs_many)


def update_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("name", nargs="?", metavar="NAME", help="default: every installed skill")
    _add_dry_run_option(parser)
    add_force_option(parser, _FORCE)
    return _changing(
        parser, lambda catalog, options: catalog.update(options.name, options.force, options.dry_run), lambda _: True
    )


def remove_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("name", metavar="NAME")
    add_force_option(parser)
    return _changing(parser, lambda catalog, options: catalog.remove(options.name, options.force))


def pull_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("name", metavar="NAME", help="NAME, or SOURCE@NAME")
    parser.add_argument("--stdout", action="store_true", help="print its SKILL.md instead of writing ./NAME/")
    return _changing(parser, lambda catalog, options: catalog.pull(options.name, options.stdout))


def verify_command(parser: argparse.ArgumentParser) -> Run:
    add_catalog_options(parser)
    return _verify


def add_catalog_options(parser: argparse.ArgumentParser) -> None:
    """The options of each command that works on a lock file and uses no model."""
    add_user_option(parser)
    add_json_option(parser)
    accept_keyword_option(parser)


def _add_dry_run_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show what would be done, and write nothing")


def _changing(
    parser: argparse.ArgumentParser, action: Action, is_batch: Callable[[argparse.Namespace], bool] = lambda _: False
) -> Run:
    """A command that prints what `action` did to one skill or, if `is_batch`, to several."""
    add_catalog_options(parser)

    def run(options: argparse.Namespace) -> int:
        try:
            result, refused = action(SkillCatalog(user=options.user), options), False
        except RefusedError as refusal:
            result, refused = refusal.result if is_batch(options) else refusal.result["skills"][0], True
        batch = cast(BatchResult, result if is_batch(options) else {"skills": [result], "warnings": []})
        if options.json:
            say_json(result)
        for skill in batch["skills"]:
            if not options.json and (not refused or ("error" in skill and skill.get("facts"))):
                _show(skill)
            if "error" in skill:
                warn(f"{skill['name']}: {skill['error']}")
        failed = any("error" in skill for skill in batch["skills"])
        if failed and batch["skills"][1:] and getattr(options, "names", None):
            warn(f"nothing {'was' if refused else 'would be'} installed: it is all or none")
        elif not options.json:
            warn(*batch["warnings"], *["the lock file holds no skills"] * (not batch["skills"]))
        return int(failed)

    return run


def _installs_many(options: argparse.Namespace) -> bool:
    return options.fork is None and (len(options.names) != 1 or is_wildcard(options.names[0]))


def _install(catalog: SkillCatalog, options: argparse.Namespace) -> SkillChange | BatchResult:
    names, flags = options.names, {"force": options.force, "dry_run": options.dry_run}
    if _installs_many(options):
        return catalog.install_many(names, **flags) if names else catalog.pull_missing(**flags)
    if options.fork is None:
        return catalog.install(names[0], **flags)
    if len(names) > 1:
        raise InputError("--fork takes one skill")
    return catalog.fork(names[0], options.fork or None, **flags) if names else catalog.fork(options.fork, **flags)


def _show(skill: SkillChange) -> None:
    if "text" in skill:
        say_text(skill["text"].replace("\r\n", "\n").removesuffix("\n"))
        warn(*describe_facts(skill["facts"]))
    else:
        status: str = skill["status"]
        if outcome := skill.get("outcome"):
            status = "outdated, " * (status == "outdated") + _OUTCOMES.get(outcome, f"would be {outcome}")
        commits = " -> ".join(
            commit[:SHORT_COMMIT] for commit in (skill.get("previous_commit"), skill["commit"]) if commit
        )
        say(f"{skill['name']}: {status} ({skill['source']}, {commits})  {skill['path']}")
        _show_paths(changed=skill.get("changed", []), added=skill.get("added", []), removed=skill.get("removed", []))
        if skill.get("diff"):
            say_text(skill["diff"].removesuffix("\n"))
        new = skill.get("new_facts", [])
        for line in describe_facts(fact for fact in skill.get("facts", []) if fact not in new):
            say(f"  {line}")
        for line in describe_facts(new):
            say(f"  new: {line}")
        if skill["backup"]:
            say(f"  backup: {skill['backup']}")
    warn(*skill["warnings"])


def _show_paths(**kinds: list[str]) -> None:
    for kind, paths in kinds.items():
        for path in paths:
            say(f"  {kind}: {path}")


def _verify(options: argparse.Namespace) -> int:
    catalog = SkillCatalog(user=options.user)
    result, command = catalog.verify(), catalog.project.command
    if options.json:
        say_json(result)
        return int(not result["ok"])
    to_install = {
        skill["name"]: _TO_INSTALL[skill["status"]]
        for skill in result["skills"]
        if skill["status"] in ("missing", "not-in-lock") or skill.get("outdated")
    }
    for skill in result["skills"]:
        finding = to_install.get(skill["name"])
        say(f"{skill['name']}: " + (f"{finding}; run: {command('install')}" if finding else skill["status"]))
        _show_paths(changed=skill["changed"], missing=skill["missing"], added=skill["added"])
    for copy in result["exports"]:
        if "error" in copy:
            say(f"an exported copy cannot be checked: {copy['error']}")
        elif copy["status"] != "ok":
            finding, remedy = _EXPORT_FINDINGS[copy["status"]]
            if copy["name"] in to_install and remedy == "export":  # which would spread the wrong version
                remedy = "install"
            say(f"{copy['name']}: the exported copy {copy['path']} {finding}; run: {command(remedy)}")
    if good := sum(copy["status"] == "ok" for copy in result["exports"]):
        say(f"exported copies: {good} ok")
    if not result["skills"]:
        warn("the lock file holds no skills")
    return int(not result["ok"])
