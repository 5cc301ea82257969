"""The `setup` command."""

import argparse
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from skillsearch._util.paths import project_root
from skillsearch.cli.hook import add_offer_options, offer_flags
from skillsearch.cli.learn import learn_past_sessions
from skillsearch.cli.options import SERVICE_FLAGS, CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import counted, say, say_text, warn
from skillsearch.errors import InputError, SkillSearchError, needs_extra
from skillsearch.hosts.listing import plan_trim
from skillsearch.hosts.setup import Setup
from skillsearch.loading.hosts import HOSTS
from skillsearch.loading.hosts.base import SEARCH_TOOL, Trim
from skillsearch.loading.provider import FolderProvider
from skillsearch.state.consent import Consent

WHAT_IS_KEPT = (
    "skillsearch can learn from your prompts which skills they need. It would keep no text: only each prompt's vector,",
    "hashes of the words that recur, and the names of the skills that were loaded. A short prompt can be guessed from",
    "its vector. It is kept on this machine, for each project apart, until you run `skillsearch learn --forget`.",
    "A yes also learns from this project's past sessions.",
)


def setup_command(parser: CommandParser) -> None:
    parser.add_argument("host", choices=[name for name, host in HOSTS.items() if host.servers_file])
    parser.add_flag("--project", "use this project's settings, not the user's")
    parser.add_flag("--keep-listing", "leave the host's own listing of skills whole")
    learn = "let the hook learn from your prompts, or not, without being asked"
    parser.add_argument("--learn", action=argparse.BooleanOptionalAction, help=learn)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--print", action="store_true", help="show what would be added, and change nothing")
    mode.add_argument("--undo", action="store_true", help="remove what setup added")
    parser.add_service_options()
    add_offer_options(parser)
    next(action for action in parser._actions if action.dest == "for_host").help = argparse.SUPPRESS  # that is `host`
    parser.set_defaults(default_scopes=(), embedder=None, store=None, top_k=None)  # only what is typed goes into a file
    args = parser.parse()
    if args.learn and args.undo:
        parser.error("--undo ends learning; leave out --learn")
    host = HOSTS[args.host]
    project = project_root() if args.project else None
    if project and project == Path.home().resolve():
        raise InputError("the home folder is not a project; leave out --project, or run this in one")
    typed = ServiceOptions.from_args(args)
    typed = typed._replace(roots=_absolute(typed.roots), examples=_absolute(typed.examples), for_host=None)
    setup = Setup(host, project, SERVICE_FLAGS.values(), typed.to_argv(), offer_flags(args), blank=args.print)
    if args.undo:
        _undo(setup, args)
    else:
        _connect(setup, args)


def _absolute(paths: list[str] | None) -> list[str]:
    return [str(Path(path).expanduser().absolute()) for path in paths or ()]


def service_options(flags: Sequence[str]) -> ServiceOptions:
    """What an entry's `flags` ask for in this project."""

    def refuse(message: str) -> NoReturn:
        raise InputError(f"an entry has a flag that cannot be used: {message}")

    parser = CommandParser(add_help=False)
    parser.error = refuse  # type: ignore[method-assign]
    parser.add_service_options()
    return ServiceOptions.from_args(parser.parse_known_args(flags)[0]).in_project(None)


def _connect(setup: Setup, args: argparse.Namespace) -> None:
    host = setup.host
    options = service_options(setup.flags())
    searched = FolderProvider(options.roots, options.scopes, host=host.name)
    if args.keep_listing:
        trim = Trim([], ["The listing of skills is left whole."])
    else:
        trim = plan_trim(host, searched, setup.added_trim(), setup.project)
    if args.print:
        files = [f"# {path}\n{text}" for path, text in setup.preview(trim.settings).items()]
        say_text("\n".join(files).rstrip())
        return
    with needs_extra("mcp"):
        import mcp_types  # noqa: F401  (the server that is being registered could not start without it)
    setup.check(trim.settings)
    with open_service(options) as service:
        report = service.load()
    outdated = setup.outdated_files()
    changed = setup.save(trim.settings)

    say(f"Indexed {counted(report.skills, 'skill')} for {report.mode} search.")
    for path in dict.fromkeys(setup.paths + changed):
        ours_there = setup.describe(path, trim.settings)
        if path in changed:
            say(f"Updated {path} ({ours_there or 'restored'})")
        elif ours_there:
            say(f"Already set up: {path} ({ours_there})")
    if set(outdated) & set(changed):
        say("Took back the settings with which an earlier release trimmed the listing.")
    _show_backups(setup)
    _show_permission(setup)
    _show_trim(trim, host.server_chars)
    for switch in host.switched_off():
        warn(f"{switch.name} in {switch.file} keeps {host.name} from running our {switch.part}")
    if args.project and not shutil.which("skillsearch"):
        warn("the project's entries start `skillsearch` from the PATH, which does not have it; install it as a tool")
    if host.hooks_file and host.session_files:
        _settle_learning(host.name, options, args)
    elif args.learn:
        warn(f"the sessions of {host.name} cannot be read, so --learn does nothing")
    if changed:
        say(f"Restart {host.name}, and {host.after_restart}." if host.after_restart else f"Restart {host.name}.")
        say("To check that it works: skillsearch doctor")
        say(f"To undo: skillsearch setup {host.name} {'--project --undo' if args.project else '--undo'}")


def _settle_learning(host: str, options: ServiceOptions, args: argparse.Namespace) -> None:
    consent = Consent(host)
    answer = args.learn
    earlier = consent.answer(args.project)
    if not earlier and (answer or (answer is None and earlier is None)):
        say(*WHAT_IS_KEPT)
    if answer is None and earlier is None:
        answer = _ask(f"Learn from your prompts in {host}{', in this project' if args.project else ''}? [y/N] ")
    if answer is not None:
        consent.record(answer, args.project)
    is_on = bool(consent.answer())
    # A project's own answer comes before the user's.
    has_own = args.project or is_on != bool(consent.answer(in_project=False))
    command = f"skillsearch setup {host}{' --project' if has_own else ''}"
    state = f"Learning is {'on' if is_on else 'off'}{' in this project' if has_own else ''}."
    if is_on:
        say(f"{state} To end it: {command} --no-learn")
    else:
        say(f"{state} To turn it on: {command} --learn")
    if answer and is_on:
        try:
            learn_past_sessions(options)
        except (SkillSearchError, OSError) as error:
            warn(f"the past sessions were not learned: {error}", "to try again: skillsearch learn")


def _ask(question: str) -> bool | None:
    """None if nobody is there to answer."""
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        return None
    try:
        return input(question).strip().lower() in ("y", "yes")
    except EOFError:
        return None


def _undo(setup: Setup, args: argparse.Namespace) -> None:
    consent = Consent(args.host)
    was_learning = consent.withdraw(args.project)
    if consent.answer():
        say(f"Learning stays on for all your projects. To end it: skillsearch setup {args.host} --no-learn")
    elif was_learning:
        say("Learning has ended. To delete what a project has learned, run there: skillsearch learn --forget")
    changed = setup.save(None)
    for path in changed:
        say(f"{'Restored' if path.exists() else 'Removed'} {path}")
    _show_backups(setup)
    path_left = setup.wrapped_hook()
    if path_left:
        warn(f"{path_left} still runs the hook inside a command of your own; remove that by hand")
    other = "For the user's settings, leave out" if args.project else "For a project's settings, add"
    if changed:
        say(f"Restart {args.host}.")
    elif not was_learning:
        say(f"Nothing to undo. {other} --project.")


def _show_backups(setup: Setup) -> None:
    say(*(f"The entries that were removed may hold changes of yours. A copy is in {path}" for path in setup.backups))


def _show_permission(setup: Setup) -> None:
    host = setup.host
    if setup.restricted_in:
        say(f"Your rule in {setup.restricted_in} restricts {SEARCH_TOOL}, and stays in force.")
    elif setup.rules_path:
        say(f"The model may call {SEARCH_TOOL}, which only reads, without asking. No other tool was allowed.")
    elif host.asks_to_search:
        say(f"{host.name} asks before the model calls {SEARCH_TOOL}, until you allow it there.")


def _show_trim(trim: Trim, server_chars: int) -> None:
    say(*trim.notes)
    if trim.after < trim.before:
        saved = trim.before - trim.after - server_chars
        result = f"each request saves about {saved:,}" if saved > 0 else "this saves nothing yet"
        say(
            f"In a window of 1M tokens, the listing goes from about {trim.before:,} characters to {trim.after:,}.",
            f"With the {server_chars:,} that the server adds, {result}. A smaller window saves less, or nothing.",
        )
