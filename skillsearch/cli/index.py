"""The `index` command, and running it in the background to finish what a short-lived command began."""

import argparse
import stat
import sys
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from skillsearch._util.files import file_lock
from skillsearch._util.paths import StrPath, cache_folder
from skillsearch.cli.options import PROJECT, CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import CommandResult, counted, say, warn
from skillsearch.errors import InputError, StoreError

if TYPE_CHECKING:
    from skillsearch.service import SkillsService


def index_command(parser: CommandParser) -> CommandResult | None:
    prune = "then remove this model's other vectors from the store; projects that share it embed theirs again"
    parser.add_flag("--prune", prune)
    shared = "then let every user read this index and the model, as an image needs; the default scope is project"
    parser.add_flag("--shared", shared)
    parser.add_flag("--detached", argparse.SUPPRESS)
    parser.add_service_options()
    parser.add_json_option()
    args = parser.parse()
    options = ServiceOptions.from_args(args)
    if args.shared:
        if options.store == "chroma" and not options.keyword:
            raise InputError("embedded Chroma cannot be shared or read-only; use --store local, or chroma:URL")
        # As in a program, and nothing from the home of whoever builds the image.
        options = options._replace(scopes=args.scopes or PROJECT)
        cache_folder().mkdir(parents=True, exist_ok=True)  # otherwise its missing parents would be made private
    with open_service(options, require_hybrid=not options.keyword) as service:
        if args.detached:
            with suppress(TimeoutError), file_lock(service.index_folder / "detached.lock", timeout=0):
                service.load()
            return None
        report = service.load()
        data = asdict(report)
        data["problems"] = [notice._asdict() for notice in report.problems]
        data["warnings"] = [notice._asdict() for notice in report.warnings]
        lines = [f"{counted(report.skills, 'skill')} ({report.parsed} new or changed), {report.mode} search"]
        if args.prune:
            data["pruned"] = service.prune_vectors()
            lines.append(f"{counted(data['pruned'], 'vector')} removed")
    if report.problems or report.warnings:
        problems, warnings = counted(len(report.problems), "problem"), counted(len(report.warnings), "warning")
        lines.append(f"{problems}, {warnings}; see: skillsearch check")
    if args.shared:
        _share(options)
    return CommandResult(data, partial(say, *lines))


def _share(options: ServiceOptions) -> None:
    """Check that a new process would find everything stored, then open it to all. Other indexes stay private."""
    with open_service(options, require_hybrid=not options.keyword) as service:
        cache = service.cache_dir
        index = service.index_folder
        if service.load(embed=False).parsed or not index.is_dir():
            raise StoreError(f"the index could not be stored in {cache}; set SKILLSEARCH_CACHE_DIR to another folder")
    trees = [tree for tree in (index, cache / "encoder", cache / "vectors", cache / "examples") if tree.exists()]
    for path in [cache, index.parent, *trees, *(path for tree in trees for path in tree.rglob("*"))]:
        with suppress(FileNotFoundError):  # a draft of another process
            path.chmod(path.stat().st_mode | (0o055 if path.is_dir() else 0o044))
    private = [folder for folder in cache.parents if not folder.stat().st_mode & stat.S_IXOTH]
    if private:
        warn(f"other users cannot enter {private[-1]}; set SKILLSEARCH_CACHE_DIR to a folder outside it")


def finish_in_background(service: "SkillsService", options: ServiceOptions, cwd: StrPath | None = None) -> None:
    """Call this last in a short-lived process, so that the next one finds the vectors that this one lacked."""
    if service.lacks_vectors:
        index_in_background(options, cwd)


def index_in_background(options: ServiceOptions, cwd: StrPath | None = None) -> None:
    run_detached(["index", "--detached", *options.to_argv()], cwd)


def run_detached(arguments: list[str], cwd: StrPath | None = None) -> None:
    """Start a skillsearch command with no terminal, in a process that outlives this one."""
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
