"""`index`, and leaving unfinished embedding to a detached run of it."""

import argparse
import sys
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

from skillsearch._util.files import file_lock
from skillsearch._util.paths import StrPath
from skillsearch.cli.main import Run
from skillsearch.cli.options import EVERY_SCOPE, add_json_option, add_service_options, chosen_scopes, open_service
from skillsearch.cli.output import say, say_json

if TYPE_CHECKING:
    from skillsearch.service import SkillsService


def index_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument(
        "--prune",
        action="store_true",
        help="then remove this model's other vectors from the store; projects that share it embed theirs again",
    )
    parser.add_argument("--detached", action="store_true", help=argparse.SUPPRESS)
    add_service_options(parser, EVERY_SCOPE)
    add_json_option(parser)
    return _index


def finish_in_background(service: "SkillsService", options: argparse.Namespace, cwd: StrPath | None = None) -> None:
    """A short-lived process calls this last, so that the next one finds the vectors that this one lacked."""
    status = service.status()
    if not options.keyword and status["mode"] != "hybrid" and status["skills"]:
        index_in_background(options, cwd)


def index_in_background(options: argparse.Namespace, cwd: StrPath | None = None) -> None:
    arguments = ["index", "--detached", f"--embedder={options.embedder}", f"--store={options.store}"]
    arguments += [f"--root={root}" for root in options.root or []] + [f"--scope={s}" for s in chosen_scopes(options)]
    run_detached(arguments + ["--keyword"] * options.keyword, cwd)


def run_detached(arguments: list[str], cwd: StrPath | None = None) -> None:
    """Start a skillsearch command that outlives this process."""
    import subprocess

    process = subprocess.Popen(
        # -P: a folder named skillsearch in the user's project must not be imported in our place.
        [sys.executable, "-P", "-m", "skillsearch", *arguments],
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
    )
    process.returncode = 0  # nobody will wait for it


def _index(options: argparse.Namespace) -> int:
    with open_service(options) as service:
        if options.detached:
            with suppress(TimeoutError), file_lock(service.index_folder / "detached.lock", timeout=0):
                service.load()
            return 0
        report = service.load()
        pruned = {"pruned": service.prune_vectors()} if options.prune else {}
    if options.json:
        notices = {kind: [notice._asdict() for notice in getattr(report, kind)] for kind in ("problems", "warnings")}
        say_json(asdict(report) | notices | pruned)
    else:
        say(f"{report.skills} skills ({report.parsed} new or changed), {report.mode} search")
        if pruned:
            say(f"{pruned['pruned']} vectors removed")
        if report.problems or report.warnings:
            say(f"{len(report.problems)} problems, {len(report.warnings)} warnings; see: skillsearch check")
    return 0
