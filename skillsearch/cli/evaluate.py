"""`eval`: scores the project's skills on labelled queries, and can gate a build on the result."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from skillsearch.cli.options import PROJECT, Run, add_json_option, add_service_options, open_service
from skillsearch.cli.output import NO_SKILLS, one_line, say, say_json, warn
from skillsearch.errors import InputError

if TYPE_CHECKING:
    from skillsearch.evaluation.scoring import Evaluation

MAX_NAMED_SKILLS = 5
NO_QUERIES = (
    'no query should find a skill. Give a skill an evals/evals.json like {"evals": [{"prompt": "..."}]}, '
    'or name a file with lines like {"query": "...", "relevant": ["skill-name"]}'
)


def eval_command(parser: argparse.ArgumentParser) -> Run:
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


def _evaluate(options: argparse.Namespace) -> int:
    from skillsearch.evaluation.cases import cases_of_file, cases_of_skills
    from skillsearch.evaluation.scoring import evaluate

    with open_service(options, embedder=None) as service:  # a broken file is refused without waiting for vectors
        skills = service.visible.values()
        if not skills:
            raise InputError(NO_SKILLS)
        cases, warnings = (cases_of_file(options.file, skills), []) if options.file else cases_of_skills(skills)
    warn(*warnings)
    with open_service(options, require_hybrid=not options.keyword) as service:
        service.load()
        evaluation = evaluate(service, cases)
    if options.json:
        say_json({**evaluation, "warnings": warnings})
    else:
        _show(evaluation)
    failures = list(_failures(evaluation, options.min_hit, options.max_false))
    warn(*failures)
    return int(bool(failures))


def _failures(evaluation: "Evaluation", min_hit: float | None, max_false: float | None) -> Iterator[str]:
    if not evaluation["queries"]:
        if min_hit is not None or max_false is None:
            yield NO_QUERIES
    elif min_hit is not None and evaluation["hit@1"] < min_hit:
        yield f"hit@1 is {evaluation['hit@1']:.1%}, under {min_hit:.1%}"
    share, judged = evaluation["ordinary"]["share"], "the built-in ordinary turns"
    if evaluation["negatives"]:
        share, judged = evaluation["false_triggers"] / evaluation["negatives"], "the queries that should get no skill"
    if max_false is not None and share > max_false:
        yield f"false triggers are {share:.1%} of {judged}, over {max_false:.1%}"


def _show(evaluation: "Evaluation") -> None:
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
    if negatives := evaluation["negatives"]:
        false = evaluation["false_triggers"]
        say(f"false triggers: {false} of {negatives} ({false / negatives:.1%})")
    ordinary = evaluation["ordinary"]
    most = ", ".join(f"{name} {count}" for name, count in list(ordinary["skills"].items())[:MAX_NAMED_SKILLS])
    counts = f"{ordinary['offered']} of {ordinary['turns']} ({ordinary['share']:.1%})"
    say(f"ordinary turns that would be offered a skill: {counts}" + f"; most often {most}" * bool(most))
