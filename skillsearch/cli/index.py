"""The `index` command, and running it in the background to finish what a short-lived command began."""

import argparse
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

from skillsearch._util.files import file_lock
from skillsearch._util.paths import StrPath, cache_folder
from skillsearch.cli.options import (
    EVERY_SCOPE,
    PROJECT,
    Run,
    add_json_option,
    add_service_options,
    chosen_scopes,
    open_service,
)
from skillsearch.cli.output import say, say_json, warn
from skillsearch.errors import InputError, StoreError

if TYPE_CHECKING:
    from skillsearch.service import SkillsService


def index_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument(
        "--prune",
        action="store_true",
        help="then remove this model's other vectors from the store; projects that share it embed theirs again",
    )
    parser.add_argument(
        "--shared",
        action="store_true",
        help="then let every user read this index and the model, as an image needs; the default scope is project",
    )
    parser.add_argument("--detached", action="store_true", help=argparse.SUPPRESS)
    add_service_options(parser, EVERY_SCOPE)
    add_json_option(parser)
    return _index


def finish_in_background(service: "SkillsService", options: argparse.Namespace, cwd: StrPath | None = None) -> None:
    """Call this last in a short-lived process, so that the next one finds the vectors that this one lacked."""
    status = service.status()
    if not options.keyword and status["mode"] != "hybrid" and status["skills"]:
        index_in_background(options, cwd)


def index_in_background(options: argparse.Namespace, cwd: StrPath | None = None, command: Sequence[str] = ()) -> None:
    """Start `index` on the folders of `options`, or another indexing `command`, in a process that outlives this one."""
    if not command:
        command = ["index", *(f"--root={root}" for root in options.root or [])]
        command += [f"--scope={scope}" for scope in chosen_scopes(options)]
        command += [f"--for={options.for_host}"] if options.for_host else []
    model = [f"--embedder={options.embedder}", f"--store={options.store}", *["--keyword"] * options.keyword]
    run_detached([*command, "--detached", *model], cwd)


def run_detached(arguments: list[str], cwd: StrPath | None = None) -> None:
    """Start a skillsearch command with no terminal, and do not wait for it."""
    import subprocess

    process = subprocess.Popen(
        # -P: a folder named skillsearch in the user's project must not be imported in our place.
        [sys.executable, "-P", "-m", "skillsearch", *arguments],
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        # Windows. With DETACHED_PROCESS, the interpreter that a virtual environment's launcher starts opens a window.
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    process.returncode = 0  # nobody will wait for it


def _index(options: argparse.Namespace) -> int:
    if options.shared:
        _prepare_to_share(options)
    with open_service(options, require_hybrid=not options.keyword) as service:
        if options.detached:
            with suppress(TimeoutError), file_lock(service.index_folder / "detached.lock", timeout=0):
                service.load()
            return 0
        report = service.load()
        pruned = {"pruned": service.prune_vectors()} if options.prune else {}
    if options.shared:
        _share(options)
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


def _prepare_to_share(options: argparse.Namespace) -> None:
    if options.store == "chroma" and not options.keyword:
        raise InputError("embedded Chroma cannot be shared or read-only; use --store local, or chroma:URL")
    options.default_scopes = PROJECT  # as in a program, and nothing from the home of whoever builds the image
    cache_folder().mkdir(parents=True, exist_ok=True)  # otherwise its missing parents would be made private


def _share(options: argparse.Namespace) -> None:
    """Check that a new process would find everything stored, then open it to all. Other indexes stay private."""
    with open_service(options, require_hybrid=not options.keyword) as service:
        cache, index = service.cache_dir, service.index_folder
        if service.load(embed=False).parsed or not index.is_dir():
            raise StoreError(f"the index could not be stored in {cache}; set SKILLSEARCH_CACHE_DIR to another folder")
    trees = [tree for tree in (index, cache / "encoder", cache / "vectors") if tree.exists()]
    for path in [cache, index.parent, *trees, *(path for tree in trees for path in tree.rglob("*"))]:
        with suppress(FileNotFoundError):  # a draft of another process
            path.chmod(path.stat().st_mode | (0o055 if path.is_dir() else 0o044))
    if private := [folder for folder in cache.parents if not folder.stat().st_mode & stat.S_IXOTH]:
        warn(f"other users cannot enter {private[-1]}; set SKILLSEARCH_CACHE_DIR to a folder outside it")
