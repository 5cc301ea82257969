"""`check`: what is wrong with the skills."""

import argparse
import logging
import os
import shlex
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from skillsearch.cli.options import PROJECT, CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import CommandResult, counted, say, warn
from skillsearch.errors import CatalogError, SkillSearchError
from skillsearch.loading.check import Catalog, check_paths, check_skills, split_paths
from skillsearch.loading.examples import examples_file
from skillsearch.loading.provider import FolderProvider
from skillsearch.skill import Notice

if TYPE_CHECKING:
    from skillsearch.catalog.sources.mirror import SourceListing


def check_command(parser: CommandParser) -> CommandResult:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="check only these SKILL.md files or folders")
    parser.add_flag("--strict", "exit with 1 on warnings and overlaps too")
    parser.add_flag("--overlaps", "list the skills that are copies or compete for the same requests")
    parser.add_service_options(PROJECT)
    parser.add_json_option()
    args = parser.parse()
    options = ServiceOptions.from_args(args)
    provider = FolderProvider(options.roots, options.scopes, host=options.for_host)
    if args.overlaps:
        return _overlaps(args, options, provider)
    catalog = _ProjectCatalog()
    report = check_paths(args.paths, provider, catalog) if args.paths else check_skills(provider, catalog)
    if not args.paths:
        report.warnings.extend(_skipped_examples(options))
    findings = {"problem": report.problems, "warning": report.warnings, "note": report.notes}

    def show() -> None:
        here = os.path.join(Path.cwd(), "")  # noqa: PTH118
        for label, notices in reversed(findings.items()):
            say(*[f"{str(path).removeprefix(here)}:{line}: {label}: {message}" for path, message, line in notices])
        counts = {"skill": len(report.skills), "problem": len(report.problems), "warning": len(report.warnings)}
        say(", ".join(counted(count, noun) for noun, count in counts.items()))

    listed = {f"{label}s": [notice._asdict() for notice in notices] for label, notices in findings.items()}
    failed = bool(report.problems or (args.strict and report.warnings))
    return CommandResult({"count": len(report.skills), **listed}, show, failed)


def _skipped_examples(options: ServiceOptions) -> list[Notice]:
    """The rows that a service with these options skips."""
    if not options.examples and not any(os.path.lexists(examples_file(scope)) for scope in ("project", "user")):
        return []
    logger = logging.getLogger("skillsearch.index.examples")
    logger.disabled = True  # or each would be on stderr too
    try:
        with open_service(options, embedder=None) as service:
            return [notice for notice in service.load().warnings if notice.path in service.example_files]
    finally:
        logger.disabled = False


class _ProjectCatalog(Catalog):
    """The package manager is slow to import, and most checks never ask it. Nothing is fetched."""

    def is_export(self, folder: Path) -> bool:
        from skillsearch.catalog.export import read_manifest

        with suppress(CatalogError, OSError):
            return folder.name in read_manifest(folder.parent)
        return False

    def install_command(self, folder: Path, name: str) -> str | None:
        if (folder / "PROVENANCE.txt").exists() and folder in self._origins:
            source, listing = self._origins[folder]
            if listing and listing.named(name):
                return f"skillsearch install {shlex.quote(f'{source}@{name}')}"
        return None

    @cached_property
    def _origins(self) -> "dict[Path, tuple[str, SourceListing | None]]":
        """Each installed skill's source, and what that held when it was last fetched."""
        from skillsearch.catalog.lockfile import read_lock
        from skillsearch.catalog.project import Project
        from skillsearch.catalog.sources.manager import Sources

        project = Project()
        with suppress(SkillSearchError):
            lock = read_lock(project.lock_path)
            listings = {name: Sources(project).mirror(source).listing() for name, source in lock.sources.items()}
            root = project.host_folder().resolve()
            return {root / name: (skill.source, listings.get(skill.source)) for name, skill in lock.skills.items()}
        return {}


def _overlaps(args: argparse.Namespace, options: ServiceOptions, provider: FolderProvider) -> CommandResult:
    from skillsearch.evaluation.overlaps import find_overlaps

    inside, outside = split_paths(args.paths, provider)
    roots = [*filter(os.path.isdir, provider.watch_paths()), *outside] if outside else options.roots
    with open_service(options, require_hybrid=not options.keyword, roots=roots, examples=()) as service:
        service.load()
        rows = [row for row, skill in enumerate(service.skills.values()) if not skill.hidden]
        skills = list(service.visible.values())
        vectors = None if options.keyword or not skills else service.vectors()[rows]
        overlaps = find_overlaps(skills, vectors, options.embedder == "default")
    wanted = {*inside, *outside}
    if wanted:
        overlaps = [
            pair for pair in overlaps if any(wanted & set(Path(path).resolve().parents) for path in pair["paths"])
        ]

    def show() -> None:
        for overlap in overlaps:
            say(f"{overlap['similarity']:.2f}  {'  '.join(overlap['skills'])}  ({overlap['kind']})")
        warn(f"{counted(len(overlaps), 'overlap')} among {counted(len(skills), 'skill')}")

    return CommandResult({"count": len(skills), "overlaps": overlaps}, show, failed=args.strict and bool(overlaps))
