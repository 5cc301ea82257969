"""`check`: reports what is wrong with each skill, or with `--overlaps`, which skills are too alike."""

import argparse
import os
from contextlib import suppress
from pathlib import Path

from skillsearch.cli.options import PROJECT, Run, add_json_option, add_service_options, chosen_scopes, open_service
from skillsearch.cli.output import counted, say, say_json, warn
from skillsearch.errors import CatalogError
from skillsearch.loading.lint import CheckReport, check_paths, check_skills, split_paths
from skillsearch.loading.provider import FolderProvider


def check_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="check only these SKILL.md files or folders")
    parser.add_argument("--strict", action="store_true", help="exit with 1 on warnings and overlaps too")
    parser.add_argument(
        "--overlaps", action="store_true", help="list the skills that are copies or compete for the same requests"
    )
    add_service_options(parser, PROJECT)
    add_json_option(parser)
    return _check


def _check(options: argparse.Namespace) -> int:
    provider = FolderProvider(options.root, chosen_scopes(options), host=options.for_host)
    if options.overlaps:
        return _overlaps(options, provider)
    report = check_paths(options.paths, provider, _is_export) if options.paths else check_skills(provider, _is_export)
    if options.json:
        findings = {"problems": report.problems, "warnings": report.warnings, "notes": report.notes}
        listed = {kind: [notice._asdict() for notice in notices] for kind, notices in findings.items()}
        say_json({"count": len(report.skills), **listed})
    else:
        _show(report)
    return int(bool(report.problems or (options.strict and report.warnings)))


def _is_export(folder: Path) -> bool:
    from skillsearch.catalog.export import read_manifest  # slow to import, and needed only when names clash

    with suppress(CatalogError, OSError):
        return folder.name in read_manifest(folder.parent)
    return False


def _show(report: CheckReport) -> None:
    here = Path.cwd()
    for label, notices in (("note", report.notes), ("warning", report.warnings), ("problem", report.problems)):
        for path, message, line in notices:
            shown = path.relative_to(here) if path.is_relative_to(here) else path
            say(f"{shown}:{line}: {label}: {message}")
    counts = {"skill": len(report.skills), "problem": len(report.problems), "warning": len(report.warnings)}
    say(", ".join(counted(count, noun) for noun, count in counts.items()))


def _overlaps(options: argparse.Namespace, provider: FolderProvider) -> int:
    from skillsearch.evaluation.overlaps import find_overlaps

    inside, outside = split_paths(options.paths, provider)
    roots = {"roots": [*filter(os.path.isdir, provider.watch_paths()), *outside]} if outside else {}
    with open_service(options, require_hybrid=not options.keyword, **roots) as service:
        service.load()
        rows = [row for row, skill in enumerate(service.skills.values()) if not skill.hidden]
        skills = list(service.visible.values())
        vectors = None if options.keyword or not skills else service.vectors()[rows]
        overlaps = find_overlaps(skills, vectors, options.embedder == "default")
    if wanted := {*inside, *outside}:
        overlaps = [
            pair for pair in overlaps if any(wanted & set(Path(path).resolve().parents) for path in pair["paths"])
        ]
    if options.json:
        say_json({"count": len(skills), "overlaps": overlaps})
    else:
        for overlap in overlaps:
            say(f"{overlap['similarity']:.2f}  {'  '.join(overlap['skills'])}  ({overlap['kind']})")
        warn(f"{counted(len(overlaps), 'overlap')} among {counted(len(skills), 'skill')}")
    return int(bool(options.strict and overlaps))
