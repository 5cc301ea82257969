"""The `learn` command, and running it in the background for the hook. A search imports this, so it stays light."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillsearch._util.paths import StrPath, cache_folder, project_root, state_folder
from skillsearch.cli.options import CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import NO_SKILLS, CommandResult, ProgressBars, counted, one_line, say, say_text
from skillsearch.errors import InputError
from skillsearch.loading.hosts import HOSTS

if TYPE_CHECKING:
    from skillsearch.hosts.learning import ServiceFor
    from skillsearch.hosts.sessions import SessionTurn

BACKGROUND_WAIT_S = 120  # for another run. The session's next prompt tries again
SHOWN_MISSES = 20

Report = dict[str, Any]


def has_learned(project: StrPath | None = None) -> bool:
    """Whether a service for this project has any turns to rank by."""
    try:
        (state_folder() / "turns").stat()  # most users have none, and are spared the import of SQLite
        from skillsearch.state.turns import turns_folder

        return turns_folder(project).is_dir()
    except OSError:
        return False


def learn_in_background(transcript: str, until: int, options: ServiceOptions, project: StrPath | None) -> None:
    """Learn the turns of one session that begin before the position `until`. A host waits for its hook's exit."""
    from skillsearch.cli.index import run_detached

    run_detached(["learn", f"--session={Path(transcript).absolute()}", f"--until={until}", *options.to_argv()], project)


def learn_command(parser: CommandParser) -> CommandResult:
    mode = parser.add_mutually_exclusive_group()
    dry_run = "store nothing; report what would have been offered or missed, and which skills were never used"
    mode.add_argument("--dry-run", action="store_true", help=dry_run)
    mode.add_argument("--forget", action="store_true", help="delete all that this project has learned")
    mode.add_argument("--session", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--until", type=int, help=argparse.SUPPRESS)
    parser.add_service_options()
    parser.add_json_option()
    args = parser.parse()
    options = ServiceOptions.from_args(args)
    if args.forget:
        report = _forget()
        return CommandResult(report, partial(_show_forgotten, report))
    turns = _read_turns(args)
    if args.dry_run:
        report = _replay(turns, options)
        return CommandResult(report, partial(_show_replay, report))
    report = _learn(turns, options, for_hook=bool(args.session))
    return CommandResult(report, partial(_show_learned, report))


def learn_past_sessions(options: ServiceOptions) -> None:
    """Do and say what a plain `learn` with these options would."""
    turns = _read_turns(argparse.Namespace(session=None, for_host=options.for_host))
    _show_learned(_learn(turns, options, for_hook=False))


def _read_turns(args: argparse.Namespace) -> "list[SessionTurn]":
    from skillsearch.hosts.sessions import SessionFile, read_turns, session_files

    if args.session:
        return read_turns([SessionFile(args.for_host, args.session, args.until)], project_root())
    hosts = [HOSTS[args.for_host]] if args.for_host else HOSTS.values()
    if not any(host.session_files for host in hosts):
        raise InputError(f"the sessions of {args.for_host} cannot be read; leave out --for")
    with _bar("read", "sessions", iterable=session_files(hosts)) as files:
        return read_turns(files, project_root())


def _learn(turns: "list[SessionTurn]", options: ServiceOptions, for_hook: bool) -> Report:
    from skillsearch.hosts.learning import learn_turns
    from skillsearch.state.consent import forgotten_at
    from skillsearch.state.ledger import Ledger, learning_lock
    from skillsearch.state.turns import turns_folder

    report: Report = {"sessions": 0, "turns": 0, "learned": 0, "known": 0, "skipped": 0, "unfinished": 0}
    with ExitStack() as stack:
        if turns:
            stack.enter_context(learning_lock(turns_folder(), BACKGROUND_WAIT_S if for_hook else -1))
        if for_hook:  # the user may have changed their mind during the wait
            since = forgotten_at()
            is_allowed = options.for_host in _learning_hosts()
            turns = [turn for turn in turns if is_allowed and (since is None or turn.time > since)]
        if turns:
            service_for, space = stack.enter_context(_services(options, learn=True))
            turns = _requests(turns, service_for)
            ledger = Ledger(turns_folder(), space)
            known = ledger.keys()
            over = [turn for turn in turns if turn.is_over]
            new = [turn for turn in over if turn.key not in known]
            report |= _sizes(turns) | {"known": len(over) - len(new), "unfinished": len(turns) - len(over)}
            bar = stack.enter_context(_bar("learn", "turns", total=len(new)))
            earlier = [turn for turn in over if turn.key in known]
            for size, stored in learn_turns(new, earlier, service_for, ledger):
                bar.update(size)
                report["learned"] += stored
                report["skipped"] += size - stored
    return report | {"learning_in": _learning_hosts()}


def _replay(turns: "list[SessionTurn]", options: ServiceOptions) -> Report:
    """Without what was learned, since that may hold these very turns."""
    from skillsearch.hosts.learning import replay_turns

    if not turns:
        options = options._replace(keyword=True)
    with _services(options, learn=False) as (service_for, space):
        turns = _requests(turns, service_for)
        with _bar("replay", "turns", iterable=turns) as each:
            replay = replay_turns(each, service_for)
    return {**_sizes(turns), "mode": "keyword" if space == "keyword" else "hybrid", **replay}


def _forget() -> Report:
    from skillsearch.state.consent import note_forgetting
    from skillsearch.state.ledger import forget, learning_lock
    from skillsearch.state.turns import turns_folder

    with learning_lock(turns_folder()):
        was_there = forget(turns_folder())
        note_forgetting()
    return {"forgotten": was_there, "learning_in": _learning_hosts()}


@contextmanager
def _services(options: ServiceOptions, learn: bool) -> Iterator[tuple["ServiceFor", str]]:
    """A service for each host, made when it is first needed, and the fingerprint of the embedder that they share."""
    from skillsearch.embedding.base import Closeable
    from skillsearch.embedding.factory import open_embedder
    from skillsearch.ranking.semantic import space_of
    from skillsearch.service import SkillsService

    with ExitStack() as stack:
        embedder = None
        if not options.keyword:
            embedder = open_embedder(options.embedder or "default", cache_folder(), ProgressBars())
            if isinstance(embedder, Closeable):
                stack.callback(embedder.close)
            if not learn and not getattr(embedder, "is_local", False):  # a replay would send it every past prompt
                embedder = None

        @cache
        def service_for(host: str) -> SkillsService:
            as_host = options._replace(for_host=host)
            service = open_service(as_host, embedder=embedder, require_hybrid=embedder is not None, learn=learn)
            stack.enter_context(service).load()
            return service

        yield service_for, space_of(embedder)


def _requests(turns: "list[SessionTurn]", service_for: "ServiceFor") -> "list[SessionTurn]":
    """The turns that could have needed a skill."""
    skills = {host: service_for(host).skills for host in {turn.file.host for turn in turns}}
    if turns and not any(skills.values()):
        raise InputError(NO_SKILLS)
    return [turn for turn in turns if skills[turn.file.host] and turn.is_request(skills[turn.file.host])]


def _sizes(turns: "list[SessionTurn]") -> Report:
    return {"sessions": len({turn.file for turn in turns}), "turns": len(turns)}


def _learning_hosts() -> list[str]:
    from skillsearch.state.consent import Consent

    return [name for name, host in HOSTS.items() if host.session_files and Consent(name).answer()]


def _bar(stage: str, unit: str, **settings: Any) -> Any:
    from tqdm import tqdm

    return tqdm(desc=stage, unit=f" {unit}", delay=0.3, leave=False, disable=None, **settings)


def _show_found(report: Report) -> None:
    if report["turns"]:
        say(f"Found {counted(report['turns'], 'turn')} in {counted(report['sessions'], 'session')}.")
    else:
        say(f"Found no past turns in {project_root()}.")


def _show_learned(report: Report) -> None:
    _show_found(report)
    if report["learned"]:
        say(f"Learned {report['learned']:,}. In this project, the hook, `search` and the MCP server now rank by them.")
    others = {
        "known": "Read before",
        "skipped": "Left out, since they may hold a credential or hold no request",
        "unfinished": "Still under way, and left for the next run",
    }
    say(*(f"{label}: {report[key]:,}" for key, label in others.items() if report[key]))
    if report["learning_in"]:
        say(f"New prompts are learned in {' and '.join(report['learning_in'])}.")
    else:
        say("New prompts are not recorded. Run this again later, or turn that on: skillsearch setup HOST --learn")


def _show_forgotten(report: Report) -> None:
    say("Deleted all that this project had learned." if report["forgotten"] else "This project had learned nothing.")
    for host in report["learning_in"]:
        say(f"Learning is still on in {host}, from the next prompt. To end it: skillsearch setup {host} --no-learn")
    if not report["learning_in"]:
        say("Learning is off.")


def _show_replay(report: Report) -> None:
    import textwrap

    _show_found(report)
    if not report["turns"]:
        return
    say(f"Without learning, and by {report['mode']} search, {report['turns_with_offer']:,} would have had an offer.")
    if report["skills"]:
        say_text("\nSessions in which each skill was\noffered  loaded  missed")
    for skill in report["skills"]:
        say(f"{skill['offered']:>7,}  {skill['loaded']:>6,}  {skill['missed']:>6,}  {skill['name']}")
    missed = report["missed"]
    if missed:
        part = f"; these are the last {SHOWN_MISSES}, and --json has all" if len(missed) > SHOWN_MISSES else ""
        say_text(f"\nLoaded by the model without an offer ({len(missed):,}{part}):")
    for load in missed[-SHOWN_MISSES:]:
        say(one_line(f"{load['skill']}: ", load["message"] or "(a message that may hold a credential)"))
    never = report["never_used"]
    if never:
        say_text(f"\nNever used ({len(never):,}):")
        say_text(textwrap.fill(", ".join(never), 100, break_on_hyphens=False, break_long_words=False))
    say_text("\nNothing was stored.")
