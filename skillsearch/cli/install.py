"""The commands that put skills in place and check them: `install`, `update`, `remove`, `pull`, `export`, `verify`."""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

from skillsearch.catalog.catalog import SkillCatalog
from skillsearch.catalog.install.installer import InstallRefusedError, with_siblings
from skillsearch.catalog.results import BatchResult, Change, SkillChange
from skillsearch.catalog.sources.spec import is_wildcard
from skillsearch.cli.options import CommandParser
from skillsearch.cli.output import SHORT_COMMIT, CommandResult, counted, say, say_text, warn
from skillsearch.errors import InputError
from skillsearch.loading.facts import describe_facts
from skillsearch.loading.hosts import HOSTS

MAX_PATHS_SHOWN = 5  # of each kind of edit, by `verify`
_FORCE_HELP = "go on despite local edits, and keep a backup of them"
_EMPTY_LOCK = "the lock file holds no skills"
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


def install_command(parser: CommandParser) -> CommandResult:
    forms = "NAME, SOURCE@NAME, 'SOURCE@*', or a .skill or .zip file (default: restore the lock file)"
    parser.add_argument("names", nargs="*", metavar="NAME", help=forms)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--accept", action="store_true", help="record its local edits in the lock, so that verify passes")
    mode.add_argument("--fork", nargs="?", const="", metavar="NEW_NAME", help="make it your own: it takes no updates")
    parser.add_flag("--alone", "do not bring the skills that it invokes or links to")
    _add_install_options(parser)
    args = parser.parse()
    names = args.names
    flags = {"force": args.force, "dry_run": args.dry_run}
    if args.accept:
        if not names:
            raise InputError("name the skills whose edits to accept")
        return _change_many(args, lambda catalog: catalog.accept(names, **flags), "accepted")
    if args.fork is not None:
        if len(names) > 1:
            raise InputError("--fork takes one skill")
        if names:
            return _change_one(args, lambda catalog: catalog.fork(names[0], args.fork or None, **flags))
        return _change_one(args, lambda catalog: catalog.fork(args.fork, **flags))  # `--fork NAME` took the name
    if not names:
        return _change_many(args, lambda catalog: catalog.pull_missing(**flags))
    if len(names) == 1 and not is_wildcard(names[0]):
        return _change_one(args, lambda catalog: catalog.install(names[0], alone=args.alone, **flags))
    return _change_many(args, lambda catalog: catalog.install_many(names, alone=args.alone, **flags), "installed")


def update_command(parser: CommandParser) -> CommandResult:
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every installed skill")
    _add_install_options(parser)
    args = parser.parse()
    names = args.names or None
    return _change_many(args, lambda catalog: catalog.update(names, args.force, args.dry_run), names and "updated")


def remove_command(parser: CommandParser) -> CommandResult:
    parser.add_argument("names", nargs="+", metavar="NAME")
    parser.add_flag("--force", _FORCE_HELP)
    parser.add_catalog_options()
    args = parser.parse()
    if len(args.names) == 1:
        return _change_one(args, lambda catalog: catalog.remove(args.names[0], args.force))
    return _change_many(args, lambda catalog: catalog.remove_many(args.names, args.force), "removed")


def pull_command(parser: CommandParser) -> CommandResult:
    parser.add_argument("name", metavar="NAME", help="NAME, or SOURCE@NAME")
    parser.add_flag("--stdout", "print its SKILL.md instead of writing ./NAME/")
    parser.add_catalog_options()
    args = parser.parse()
    return _change_one(args, lambda catalog: catalog.pull(args.name, args.stdout))


def _add_install_options(parser: CommandParser) -> None:
    parser.add_flag("--dry-run", "show what would be done, and write nothing")
    parser.add_flag("--force", "accept hidden text, and replace local edits after a backup")
    parser.add_catalog_options()


def _change_one(args: argparse.Namespace, action: Callable[[SkillCatalog], SkillChange]) -> CommandResult:
    refused = False
    try:
        skill = action(SkillCatalog(user=args.user))
    except InstallRefusedError as refusal:
        skill = with_siblings(refusal.result)
        refused = True
    return _report(skill, [skill, *skill.get("siblings", [])], [], refused, "installed")


def _change_many(
    args: argparse.Namespace, action: Callable[[SkillCatalog], BatchResult], all_or_none: str | None = None
) -> CommandResult:
    refused = False
    try:
        batch = action(SkillCatalog(user=args.user))
    except InstallRefusedError as refusal:
        batch = refusal.result
        refused = True
    skills = batch["skills"]
    warnings = batch["warnings"] if skills else [*batch["warnings"], _EMPTY_LOCK]
    return _report(batch, skills, warnings, refused, all_or_none)


def _report(
    data: object, skills: Sequence[Change], warnings: list[str], refused: bool, all_or_none: str | None
) -> CommandResult:
    """`all_or_none` is what is done to the skills, if one's error stops all."""
    errors = _errors(skills)
    if errors and all_or_none and len(skills) > 1:
        warnings = [f"nothing {'was' if refused else 'would be'} {all_or_none}: it is all or none"]
        if any("error" in skill and "needed_by" in skill for skill in skills):
            warnings.append("to go without the skills that were not named, use --alone")
        errors += warnings
    return CommandResult(data, partial(_show_changes, skills, refused, warnings), bool(errors), errors)


def _errors(skills: Sequence[Change]) -> list[str]:
    return [f"{skill['name']}: {skill['error']}" for skill in skills if "error" in skill]


def _show_changes(skills: Sequence[Change], refused: bool, warnings: list[str]) -> None:
    """After a refusal nothing has changed, so a skill is shown only if its facts may explain its error."""
    for caller, siblings in groupby(skills, lambda skill: skill.get("needed_by")):
        if caller:
            say(f"{caller} needs {', '.join(skill['name'] for skill in siblings)}, from the same source")
    for skill in skills:
        if not refused or ("error" in skill and skill.get("facts")):
            _show_change(skill)
            warn(*skill["warnings"])
        warn(*_errors([skill]))
    warn(*warnings)


def _show_change(skill: Change) -> None:
    if "text" in skill:
        say_text(skill["text"].replace("\r\n", "\n").removesuffix("\n"))
        warn(*describe_facts(skill["facts"]))
        return
    commits = [commit[:SHORT_COMMIT] for commit in (skill.get("previous_commit"), skill["commit"]) if commit]
    say(f"{skill['name']}: {_status(skill)} ({skill['source']}, {' -> '.join(commits)})  {skill['path']}")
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


def _status(skill: Change) -> str:
    outcome = skill.get("outcome")
    if not outcome:
        return skill["status"]
    planned = _OUTCOMES.get(outcome, f"would be {outcome}")
    return f"outdated, {planned}" if skill["status"] == "outdated" else planned


def _show_paths(most: int | None = None, **kinds: list[str]) -> None:
    for kind, paths in kinds.items():
        say(*(f"  {kind}: {path}" for path in paths[:most]))
        if most and len(paths) > most:
            say(f"  {kind}: {len(paths) - most:,} more; --json lists all")


def export_command(parser: CommandParser) -> CommandResult:
    parser.add_argument("hosts", nargs="*", metavar="HOST", help=f"{', '.join(HOSTS)} (default: those chosen before)")
    parser.add_flag("--force", _FORCE_HELP)
    parser.add_catalog_options()
    args = parser.parse()
    hosts = [host for given in args.hosts for host in given.split(",") if host]
    result = SkillCatalog(user=args.user).export_to_disk(hosts, args.force)

    def show() -> None:
        kinds = {"written": result["written"], "removed": result["removed"], "backup": result["backups"]}
        lines = [f"{kind}: {path}" for kind, paths in kinds.items() for path in paths]
        say(*lines)
        if not lines:
            say(f"nothing to write for {', '.join(result['agents'])}")
        warn(*result["warnings"], *result["conflicts"])

    return CommandResult(result, show, failed=not result["ok"])


def verify_command(parser: CommandParser) -> CommandResult:
    parser.add_catalog_options()
    args = parser.parse()
    catalog = SkillCatalog(user=args.user)
    result = catalog.verify()
    command = catalog.project.command

    def show() -> None:
        to_install = set()
        for skill in result["skills"]:
            if skill["status"] in ("missing", "not-in-lock") or skill.get("outdated"):
                to_install.add(skill["name"])
                say(f"{skill['name']}: {_TO_INSTALL[skill['status']]}; run: {command('install')}")
            else:
                say(f"{skill['name']}: {skill['status']}{'; it has accepted edits' if 'accepted' in skill else ''}")
            if skill["status"] == "modified":
                _show_paths(MAX_PATHS_SHOWN, changed=skill["changed"], missing=skill["missing"], added=skill["added"])
        for copy in result["exports"]:
            if "error" in copy:
                say(f"an exported copy cannot be checked: {copy['error']}")
            elif copy["status"] != "ok":
                finding, remedy = _EXPORT_FINDINGS[copy["status"]]
                if copy["name"] in to_install and remedy == "export":  # which would spread the wrong version
                    remedy = "install"
                say(f"{copy['name']}: the exported copy {copy['path']} {finding}; run: {command(remedy)}")
        good = [copy for copy in result["exports"] if copy["status"] == "ok"]
        if good:
            say(f"exported copies: {len(good)} ok")
        statuses = Counter(skill["status"] for skill in result["skills"])
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
        if statuses.total() > 1:
            say(f"{counted(statuses.total(), 'skill')}: {counts}")
        if not statuses:
            warn(_EMPTY_LOCK)

    return CommandResult(result, show, failed=not result["ok"])
