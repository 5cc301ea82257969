"""The `setup` command."""

import argparse
import shutil
from pathlib import Path

from skillsearch._util.paths import project_root
from skillsearch.cli.hook import add_offer_options, roots_in_project
from skillsearch.cli.options import EVERY_SCOPE, Run, add_service_options, chosen_scopes, open_service
from skillsearch.cli.output import say, say_text, warn
from skillsearch.errors import InputError, needs_extra
from skillsearch.hosts.listing import SERVER_CHARS, SHORT_LISTING_CHARS, Trim, plan_trim
from skillsearch.hosts.setup import Setup
from skillsearch.loading.hosts import CODEX, HOSTS
from skillsearch.loading.provider import FolderProvider


def setup_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("host", choices=[name for name, host in HOSTS.items() if host.servers_files])
    parser.add_argument("--project", action="store_true", help="use this project's settings, not the user's")
    parser.add_argument("--keep-listing", action="store_true", help="leave the host's own listing of skills whole")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--print", action="store_true", help="show what would be added, and change nothing")
    mode.add_argument("--undo", action="store_true", help="remove what setup added")
    add_service_options(parser, EVERY_SCOPE)
    add_offer_options(parser)
    next(action for action in parser._actions if action.dest == "for_host").help = argparse.SUPPRESS  # that is `host`
    parser.set_defaults(embedder=None, store=None, top_k=None)  # only what is typed goes into a file
    return _setup


def _setup(options: argparse.Namespace) -> int:
    host, project = options.host, project_root() if options.project else None
    if options.project and project == Path.home().resolve():
        raise InputError("the home folder is not a project; leave out --project, or run this in one")
    setup = Setup(host, project, _typed_flags(options))
    if options.undo:
        return _undo(setup, options)
    started = _parse_flags(setup.flags(blank=options.print))
    searched = FolderProvider(started.root, chosen_scopes(started), host=host)
    ours = {} if options.print else setup.added_listing()
    trim = Trim(0, 0, {}, []) if options.keep_listing else plan_trim(host, searched, ours, options.project)
    if options.print:
        say_text("\n".join(f"# {path}\n{text}" for path, text in setup.preview(trim.settings).items()).rstrip())
        return 0
    with needs_extra("mcp"):
        import mcp_types  # noqa: F401  (the server that is being registered could not start without it)
    setup.check(trim.settings)
    with open_service(started) as service:
        report = service.load()
    changed = setup.save(trim.settings)

    say(f"Indexed {report.skills:,} skills for {report.mode} search.")
    for path in setup.paths:
        if (ours_there := setup.describe(path, trim.settings)) or path in changed:
            say(f"{'Updated' if path in changed else 'Already set up:'} {path} ({ours_there or 'restored'})")
    for line in ["The listing of skills is left whole."] if options.keep_listing else _describe_trim(trim, host):
        say(line)
    if options.project and not shutil.which("skillsearch"):
        warn("the project's entries start `skillsearch` from the PATH, which does not have it; install it as a tool")
    if changed:
        say(f"Restart {host}{', and approve the hooks in /hooks' if host == CODEX else ''}.")
        say(f"To undo: skillsearch setup {host}{' --project' * options.project} --undo")
    return 0


def _undo(setup: Setup, options: argparse.Namespace) -> int:
    changed = setup.save(None)
    for path in changed:
        say(f"{'Restored' if path.exists() else 'Removed'} {path}")
    if path_left := setup.wrapped_hook():
        warn(f"{path_left} still runs the hook inside a command of your own; remove that by hand")
    other = "For the user's settings, leave out" if options.project else "For a project's settings, add"
    say(f"Restart {options.host}." if changed else f"Nothing to undo. {other} --project.")
    return 0


def _describe_trim(trim: Trim, host: str) -> list[str]:
    added = SERVER_CHARS.get(host, 0)
    if trim.after < trim.before:
        saved = trim.before - trim.after - added
        lines = [f"The listing of skills goes from about {trim.before:,} characters to {trim.after:,}."]
        result = f"each request saves up to {saved:,}" if saved > 0 else "this saves nothing yet"
        return [*lines, *trim.notes, f"With the {added:,} that the server adds, {result}."]
    if trim.notes:
        return [f"The listing of skills stays at about {trim.before:,} characters."] * bool(trim.before) + trim.notes
    return [
        f"The listing of skills takes about {trim.before:,} characters. Up to {SHORT_LISTING_CHARS:,} it is left "
        f"alone, so nothing is saved; the server adds {added:,} to each request."
    ]


def _typed_flags(options: argparse.Namespace) -> list[str]:
    flags = [f"--root={Path(root).expanduser().absolute()}" for root in options.root or ()]
    flags += [f"--scope={scope}" for scope in options.scope or ()] + ["--keyword"] * options.keyword
    named = {"--embedder": options.embedder, "--store": options.store, "--min-score": options.min_score}
    return flags + [f"{name}={value}" for name, value in (named | {"-k": options.top_k}).items() if value is not None]


def _parse_flags(flags: list[str]) -> argparse.Namespace:
    """The options as the hook will read them."""
    parser = argparse.ArgumentParser(prog="skillsearch hook")
    add_service_options(parser, EVERY_SCOPE)
    options, _ = parser.parse_known_args(flags)
    options.root = roots_in_project(options.root, None)
    return options
