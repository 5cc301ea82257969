"""`eval`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from skillsearch.cli.options import PROJECT, Run, add_json_option, add_service_options, open_service
from skillsearch.cli.output import one_line, say, say_json

if TYPE_CHECKING:
    from skillsearch.evaluation import Evaluation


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


def _evaluate(options: argparse.Namespace) -> int:
    from skillsearch.evaluation import cases_of_file, cases_of_skills, evaluate

    with open_service(options) as service:
        service.load(timeout=0)  # a broken file is refused without waiting for vectors
        skills = service.visible.values()
        cases = cases_of_file(options.file, skills) if options.file else cases_of_skills(skills)
        service.load()
        evaluation = evaluate(service, cases)
    if options.json:
        say_json(evaluation)
    else:
        _show(evaluation)
    if options.min_hit is not None and evaluation["hit@1"] < options.min_hit:
        print(f"skillsearch: hit@1 is {evaluation['hit@1']:.1%}, under {options.min_hit:.1%}", file=sys.stderr)
        return 1
    return 0


def _show(evaluation: "Evaluation") -> None:
    for miss in evaluation["misses"]:
        say(one_line("miss: ", miss["query"]))
        if miss["expected"]:
            place = f"rank {miss['rank']}" if miss["rank"] else "not found"
            say(f"      wanted {' or '.join(miss['expected'])} ({place}), got {miss['won'] or 'nothing'}")
        else:
            say(f"      should not have found {miss['won']}")
    for confusion in evaluation["confused"]:
        say(f"confused: {' and '.join(confusion['skills'])} ({confusion['count']})")
    say(
        f"hit@1 {evaluation['hit@1']:.1%}  hit@5 {evaluation['hit@5']:.1%}  MRR {evaluation['mrr']:.3f}  "
        f"({evaluation['queries']} queries, {evaluation['mode']} search)"
    )
    if evaluation["negatives"]:
        say(f"false triggers: {evaluation['false_triggers']} of {evaluation['negatives']}")
