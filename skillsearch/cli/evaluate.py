"""`eval`: how well the skills get found."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from skillsearch.cli.options import PROJECT, CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import NO_SKILLS, CommandResult, counted, one_line, say, warn
from skillsearch.errors import InputError
from skillsearch.evaluation.cases import cases_of_file, cases_of_skills
from skillsearch.evaluation.scoring import Evaluation, evaluate
from skillsearch.hosts.prompt_hook import DEFAULT_TOP_K

MAX_NAMED_SKILLS = 5
NO_QUERIES = (
    'no query should find a skill. Give a skill an evals/evals.json like {"evals": [{"prompt": "..."}]}, '
    'or name a file with lines like {"query": "...", "relevant": ["skill-name"]}'
)
NO_SEARCHES = "--min-hit has nothing to judge: each request has a history, which a search lacks. Use --min-offered"
ONLY_EXAMPLES = "nothing is left to judge: each {} is also an example. Write others, in other words"


def eval_command(parser: CommandParser) -> CommandResult:
    cases_help = """JSON Lines of {"query", "relevant", "not", "history"} (default: each skill's evals/evals.json)"""
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help=cases_help)
    floor = "exit 1 if hit@1 is under this: 0.8, 80 or 80%%"
    parser.add_argument("--min-hit", type=_share, metavar="SHARE", help=floor)
    floor = "exit 1 if under this share of the requests would be offered a skill that they need: 0.8, 80 or 80%%"
    parser.add_argument("--min-offered", type=_share, metavar="SHARE", help=floor)
    ceiling = "exit 1 if over this share of the queries that rule out some or all skills would get one: 0.02 or 2%%"
    parser.add_argument("--max-false", type=_ceiling, metavar="SHARE", help=ceiling)
    parser.add_service_options(PROJECT)
    parser.add_json_option()
    args = parser.parse()
    options = ServiceOptions.from_args(args)
    warnings: list[str] = []
    # A broken file is refused without waiting for vectors.
    with open_service(options, embedder=None, examples=()) as service:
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
        evaluation = evaluate(service, cases, DEFAULT_TOP_K)
    failures = list(_failures(evaluation, args.min_hit, args.min_offered, args.max_false))
    show = partial(_show_evaluation, evaluation, failures)
    return CommandResult({**evaluation, "warnings": warnings}, show, bool(failures), failures)


def _share(text: str) -> float:
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if 0 <= number <= 100:
            return number / 100 if number > 1 or text.endswith("%") else number
    raise argparse.ArgumentTypeError(f"{text!r} is not a share like 0.8 or 80%")


def _ceiling(text: str) -> float:
    if text.strip() == "1":
        raise argparse.ArgumentTypeError(f"{text!r} could mean 1% or 100%; add the percent sign")
    return _share(text)


def _failures(
    evaluation: Evaluation, min_hit: float | None, min_offered: float | None, max_false: float | None
) -> Iterator[str]:
    offers = evaluation["offers"]
    left_out = evaluation["left_out"]
    if left_out["rows"] and not offers["requests"] and not evaluation["negatives"]:
        yield ONLY_EXAMPLES.format("row")
        return
    if not offers["requests"]:
        if min_hit is not None or min_offered is not None or max_false is None:
            yield ONLY_EXAMPLES.format("request") if left_out["requests"] else NO_QUERIES
    else:
        if min_hit is not None and not evaluation["queries"]:
            yield NO_SEARCHES
        elif min_hit is not None and evaluation["hit@1"] < min_hit:
            yield f"hit@1 is {evaluation['hit@1']:.1%}, under {min_hit:.1%}"
        if min_offered is not None and offers["share"] < min_offered:
            yield f"{offers['share']:.1%} of the requests would be offered their skill, under {min_offered:.1%}"
    if evaluation["negatives"]:
        share = evaluation["false_triggers"] / evaluation["negatives"]
        judged = "the queries that rule out a skill"
    else:
        share = evaluation["ordinary"]["share"]
        judged = "the built-in ordinary turns"
    if max_false is not None and left_out["negatives"] and not evaluation["negatives"]:
        yield ONLY_EXAMPLES.format("row that rules out a skill")
    elif max_false is not None and share > max_false:
        yield f"false triggers are {share:.1%} of {judged}, over {max_false:.1%}"


def _show_evaluation(evaluation: Evaluation, failures: list[str]) -> None:
    _show_faults(evaluation)
    _show_measures(evaluation)
    warn(*failures)


def _show_faults(evaluation: Evaluation) -> None:
    for miss in evaluation["misses"]:
        if miss["expected"]:
            place = f"rank {miss['rank']}" if miss["rank"] else "not found"
            outcome = f"wanted {' or '.join(miss['expected'])} ({place}), got {miss['won'] or 'nothing'}"
        else:
            outcome = f"should not have offered {miss['won']}"
        _show_query("miss", miss["query"], miss.get("history", ()), outcome)
    offers = evaluation["offers"]
    for label, requests in (("silent", offers["silent"]), ("only others", offers["only_others"])):
        for request in requests:
            offered = ", ".join(request["offered"]) or "nothing"
            outcome = f"wanted {' or '.join(request['expected'])}, offered {offered}"
            _show_query(label, request["query"], request["history"], outcome)
    for confusion in evaluation["confused"]:
        say(f"confused: {' and '.join(confusion['skills'])} ({confusion['count']})")


def _show_query(label: str, query: str, history: Sequence[str], outcome: str) -> None:
    say(one_line(f"{label}: ", query))
    if history:
        say(one_line("      after: ", history[-1]))
    say(f"      {outcome}")


def _show_measures(evaluation: Evaluation) -> None:
    if evaluation["left_out"]["rows"]:
        say(f"left out: {counted(evaluation['left_out']['rows'], 'row')}, also among the examples")
    if evaluation["queries"]:
        say(
            f"hit@1 {evaluation['hit@1']:.1%}  hit@5 {evaluation['hit@5']:.1%}  MRR {evaluation['mrr']:.3f}  "
            f"({evaluation['queries']} queries, {evaluation['mode']} search)"
        )
    offers = evaluation["offers"]
    if offers["requests"]:
        say(
            f"offered {offers['share']:.1%}  silent {len(offers['silent'])}  only others {len(offers['only_others'])}  "
            f"({counted(offers['requests'], 'request')})"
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
