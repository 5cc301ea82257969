"""`check`, `eval` and `stats`: what is wrong with the skills, how well they get found, and how they are used."""

import argparse
import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from skillsearch.cli.options import PROJECT, Command, ServiceOptions, add_json_option, add_service_options, open_service
from skillsearch.cli.output import NO_SKILLS, CommandResult, counted, one_line, say, say_text, warn
from skillsearch.errors import CatalogError, InputError
from skillsearch.loading.hosts import PROJECT_FOLDERS
from skillsearch.loading.provider import FolderProvider
from skillsearch.skill import Skill

if TYPE_CHECKING:
    from skillsearch.evaluation.scoring import Evaluation
    from skillsearch.loading.lint import CheckReport
    from skillsearch.state.usage import UsageStats

MAX_NAMED_SKILLS = 5
NO_QUERIES = (
    'no query should find a skill. Give a skill an evals/evals.json like {"evals": [{"prompt": "..."}]}, '
    'or name a file with lines like {"query": "...", "relevant": ["skill-name"]}'
)


def check_command(parser: argparse.ArgumentParser) -> Command:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="check only these SKILL.md files or folders")
    parser.add_argument("--strict", action="store_true", help="exit with 1 on warnings and overlaps too")
    parser.add_argument(
        "--overlaps", action="store_true", help="list the skills that are copies or compete for the same requests"
    )
    add_service_options(parser, PROJECT)
    add_json_option(parser)
    return _check


def eval_command(parser: argparse.ArgumentParser) -> Command:
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help='JSON Lines of {"query", "relevant"} (default: each skill\'s evals/evals.json)',
    )
    parser.add_argument(
        "--min-hit", type=_share, metavar="SHARE", help="exit 1 if hit@1 is under this: 0.8, 80 or 80%%"
    )
    parser.add_argument(
        "--max-false",
        type=_ceiling,
        metavar="SHARE",
        help="exit 1 if more than this share of the queries that should get no skill would be offered one: 0.02 or 2%%",
    )
    add_service_options(parser, PROJECT)
    add_json_option(parser)
    return _evaluate


def stats_command(parser: argparse.ArgumentParser) -> Command:
    add_service_options(parser, PROJECT)
    add_json_option(parser)
    return _stats


def _check(args: argparse.Namespace) -> CommandResult:
    from skillsearch.loading.lint import check_paths, check_skills

    options = ServiceOptions.from_args(args)
    provider = FolderProvider(options.roots, options.scopes, host=options.for_host)
    if args.overlaps:
        return _overlaps(args, options, provider)
    report = check_paths(args.paths, provider, _is_export) if args.paths else check_skills(provider, _is_export)
    findings = {"problems": report.problems, "warnings": report.warnings, "notes": report.notes}
    listed = {kind: [notice._asdict() for notice in notices] for kind, notices in findings.items()}
    failed = bool(report.problems or (args.strict and report.warnings))
    return CommandResult({"count": len(report.skills), **listed}, partial(_show_report, report), failed)


def _is_export(folder: Path) -> bool:
    from skillsearch.catalog.export import read_manifest  # slow to import, and needed only when names clash

    with suppress(CatalogError, OSError):
        return folder.name in read_manifest(folder.parent)
    return False


def _show_report(report: "CheckReport") -> None:
    here = Path.cwd()
    for label, notices in (("note", report.notes), ("warning", report.warnings), ("problem", report.problems)):
        for path, message, line in notices:
            shown = path.relative_to(here) if path.is_relative_to(here) else path
            say(f"{shown}:{line}: {label}: {message}")
    counts = {"skill": len(report.skills), "problem": len(report.problems), "warning": len(report.warnings)}
    say(", ".join(counted(count, noun) for noun, count in counts.items()))


def _overlaps(args: argparse.Namespace, options: ServiceOptions, provider: FolderProvider) -> CommandResult:
    from skillsearch.evaluation.overlaps import find_overlaps
    from skillsearch.loading.lint import split_paths

    inside, outside = split_paths(args.paths, provider)
    roots = [*filter(os.path.isdir, provider.watch_paths()), *outside] if outside else options.roots
    with open_service(options, require_hybrid=not options.keyword, roots=roots) as service:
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


def _share(text: str) -> float:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = -1
    if not 0 <= number <= 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share like 0.8 or 80%")
    return number / 100 if number > 1 or text.endswith("%") else number


def _ceiling(text: str) -> float:
    if text.strip() == "1":
        raise argparse.ArgumentTypeError(f"{text!r} could mean 1% or 100%; add the percent sign")
    return _share(text)


def _evaluate(args: argparse.Namespace) -> CommandResult:
    from skillsearch.evaluation.cases import cases_of_file, cases_of_skills
    from skillsearch.evaluation.scoring import evaluate

    options = ServiceOptions.from_args(args)
    warnings: list[str] = []
    with open_service(options, embedder=None) as service:  # a broken file is refused without waiting for vectors
        skills = service.visible.values()
        if not skills:
            raise InputError(NO_SKILLS)
        if args.file:
            cases = cases_of_file(args.file, skills)
        else:
            cases, warnings = cases_of_skills(skills)
    warn(*warnings)
    with open_service(options, require_hybrid=not options.keyword) as service:
        service.load()
        evaluation = evaluate(service, cases)
    failures = list(_failures(evaluation, args.min_hit, args.max_false))
    show = partial(_show_evaluation, evaluation, failures)
    return CommandResult({**evaluation, "warnings": warnings}, show, bool(failures), failures)


def _failures(evaluation: "Evaluation", min_hit: float | None, max_false: float | None) -> Iterator[str]:
    if not evaluation["queries"]:
        if min_hit is not None or max_false is None:
            yield NO_QUERIES
    elif min_hit is not None and evaluation["hit@1"] < min_hit:
        yield f"hit@1 is {evaluation['hit@1']:.1%}, under {min_hit:.1%}"
    if evaluation["negatives"]:
        share = evaluation["false_triggers"] / evaluation["negatives"]
        judged = "the queries that should get no skill"
    else:
        share = evaluation["ordinary"]["share"]
        judged = "the built-in ordinary turns"
    if max_false is not None and share > max_false:
        yield f"false triggers are {share:.1%} of {judged}, over {max_false:.1%}"


def _show_evaluation(evaluation: "Evaluation", failures: list[str]) -> None:
    for miss in evaluation["misses"]:
        say(one_line("miss: ", miss["query"]))
        if miss["expected"]:
            place = f"rank {miss['rank']}" if miss["rank"] else "not found"
            say(f"      wanted {' or '.join(miss['expected'])} ({place}), got {miss['won'] or 'nothing'}")
        else:
            say(f"      should not have offered {miss['won']}")
    for confusion in evaluation["confused"]:
        say(f"confused: {' and '.join(confusion['skills'])} ({confusion['count']})")
    if evaluation["queries"]:
        say(
            f"hit@1 {evaluation['hit@1']:.1%}  hit@5 {evaluation['hit@5']:.1%}  MRR {evaluation['mrr']:.3f}  "
            f"({evaluation['queries']} queries, {evaluation['mode']} search)"
        )
    negatives = evaluation["negatives"]
    if negatives:
        false = evaluation["false_triggers"]
        say(f"false triggers: {false} of {negatives} ({false / negatives:.1%})")
    ordinary = evaluation["ordinary"]
    most = ", ".join(f"{name} {count}" for name, count in list(ordinary["skills"].items())[:MAX_NAMED_SKILLS])
    counts = f"{ordinary['offered']} of {ordinary['turns']} ({ordinary['share']:.1%})"
    if most:
        counts += f"; most often {most}"
    say(f"ordinary turns that would be offered a skill: {counts}")
    warn(*failures)


def _stats(args: argparse.Namespace) -> CommandResult:
    with open_service(ServiceOptions.from_args(args), embedder=None) as service:
        stats = _read_stats(args.roots or (), service.visible)
    return CommandResult(stats, partial(_show_stats, stats))


def _read_stats(roots: Sequence[str], skills: Mapping[str, Skill]) -> "UsageStats":
    """Those of the project that holds a named root. If nothing was logged there, those of the working folder's."""
    from skillsearch.state.usage import UsageLog

    for project in [*map(_project_of, roots), None]:
        stats = UsageLog(project).stats(skills)
        if stats["turns"] or stats["skills"]:
            break
    # A host may know a skill by its folder's name, which is then the name in the log.
    loaded = {skill["name"] for skill in stats["skills"] if skill["loaded"]} - skills.keys()
    folders = {name: path.parent.name for name in stats["never_used"] if (path := skills[name].path)}
    stats["never_used"] = [name for name in stats["never_used"] if folders.get(name) not in loaded]
    return stats


def _project_of(root: str) -> Path:
    folder = Path(root).expanduser().absolute()
    return folder.parents[1] if f"{folder.parent.name}/{folder.name}" in PROJECT_FOLDERS else folder


def _show_stats(stats: "UsageStats") -> None:
    say(f"Turns routed in this project: {stats['turns']:,}")
    if stats["skills"]:
        say_text("\noffered  loaded  load rate  success rate  skill")
    for skill in stats["skills"]:
        load, success = ("-" if rate is None else f"{rate:.0%}" for rate in (skill["load_rate"], skill["success_rate"]))
        say(f"{skill['offered']:>7,}  {skill['loaded']:>6,}  {load:>9}  {success:>12}  {skill['name']}")
    never = stats["never_used"]
    if never:
        say_text(f"\nNever used ({len(never):,}):")
        say_text(textwrap.fill(", ".join(never), 100, break_on_hyphens=False, break_long_words=False))
