"""`skillsearch check`."""

import argparse
from pathlib import Path

from skillsearch.cli.options import (
    PROJECT,
    Run,
    accept_keyword_option,
    add_folder_options,
    add_json_option,
    chosen_scopes,
)
from skillsearch.cli.output import say, say_json
from skillsearch.loading.lint import CheckReport, check_paths, check_skills
from skillsearch.loading.provider import FolderProvider


def check_command(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="check only these SKILL.md files or folders")
    parser.add_argument("--strict", action="store_true", help="exit with 1 on warnings too")
    add_folder_options(parser, PROJECT)
    add_json_option(parser)
    accept_keyword_option(parser)

    def run(options: argparse.Namespace) -> int:
        provider = FolderProvider(options.root, chosen_scopes(options), host=options.for_host)
        report = check_paths(options.paths, provider) if options.paths else check_skills(provider)
        findings = {"problems": report.problems, "warnings": report.warnings, "notes": report.notes}
        if options.json:
            listed = {kind: [notice._asdict() for notice in notices] for kind, notices in findings.items()}
            say_json({"count": len(report.skills), **listed})
        else:
            _print(report)
        return int(bool(report.problems or (options.strict and report.warnings)))

    return run


def _print(report: CheckReport) -> None:
    here = Path.cwd()
    for label, notices in (("note", report.notes), ("warning", report.warnings), ("problem", report.problems)):
        for path, message, line in notices:
            shown = path.relative_to(here) if path.is_relative_to(here) else path
            say(f"{shown}:{line}: {label}: {message}".replace("\n", "\\n"))
    counts = {"skill": len(report.skills), "problem": len(report.problems), "warning": len(report.warnings)}
    say(", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items()))
