"""`teach` and `examples`, which write to the project's file of examples or to the user's."""

import argparse
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from skillsearch.catalog.project import Project
from skillsearch.cli.options import PROJECT, CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import NO_SKILLS, CommandResult, ProgressBars, counted, say, warn
from skillsearch.errors import InputError, SkillSearchError
from skillsearch.hosts.prompt_hook import DEFAULT_TOP_K
from skillsearch.hosts.shell import join_powershell
from skillsearch.loading.examples import examples_file
from skillsearch.loading.hosts import SCOPES
from skillsearch.ranking.analyzer import name_id
from skillsearch.render import reveal
from skillsearch.service import SkillsService
from skillsearch.state.credentials import may_hold_credential
from skillsearch.teaching.command import ask
from skillsearch.teaching.examples_file import ExamplesFile
from skillsearch.teaching.teach import own_names, teach
from skillsearch.teaching.writer import Writing, gone_skills, write_examples

DEFAULT_TIMEOUT_S = 180
MAX_ADVISED_CHARS = 1000
MAX_NAMED_SKILLS = 5
USER_HELP = "write to your own file of examples, not the project's"


def teach_command(parser: CommandParser) -> CommandResult:
    parser.add_argument("request", metavar="REQUEST", help="a message as you would send it, in quotes")
    parser.add_argument("skills", nargs="*", metavar="SKILL", help="the skills to offer for it")
    parser.add_flag("--none", "offer no skill for it")
    never = "never offer this skill for it; repeatable"
    parser.add_argument("--not", dest="unwanted", action="append", default=[], metavar="NAME", help=never)
    parser.add_flag("--force", "write the request even if it looks as if it holds a credential")
    parser.add_flag("--user", USER_HELP)
    parser.add_service_options()
    parser.add_json_option()
    args = parser.parse()
    if args.none == bool(args.skills or args.unwanted):
        parser.error("give either the skills that the request does or does --not need, or --none")
    if may_hold_credential(args.request) and not args.force:
        raise InputError("the request may hold a credential, and the file keeps its text; if it has none, add --force")
    options = ServiceOptions.from_args(args)._replace(scopes=args.scopes or SCOPES)  # all that the hook sees
    scope = _file_scope(args.user, options)
    file = _open_file(scope, options)
    with open_service(options, embedder=None, examples=()) as service:
        row = teach(service, file, args.request, args.skills, args.unwanted)
    wanted = row.get("relevant", [])
    with open_service(options) as service:
        service.load()
        offer = service.offer(args.request, top_k=max(len(wanted), DEFAULT_TOP_K))
        skills = service.visible
        files = service.example_files
    offered = [hit["name"] for hit in offer["results"]]
    warnings = []
    for name in wanted:
        if not options.examples and name in skills and (skills[name].scope == "project") != (scope == "project"):
            others = "teammates who lack it" if scope == "project" else "other projects"
            warnings.append(f"{name} is a {skills[name].scope} skill, so {others} will skip this row with a warning")
    if args.request.lstrip().startswith("/"):
        warnings.append("if this is a slash command, the prompt hook offers nothing for it")
    is_met = set(offered) == set(wanted) if "relevant" in row else set(offered).isdisjoint(row["not"])
    if file.path not in [path.resolve() for path in files]:
        warnings.append(f"these scopes do not read that file; add --scope {scope}")
    elif not is_met:
        warnings.append(f"your own row in {files[-1]} overrides this one; to change that one, add --user")

    def show() -> None:
        say(f"Taught in {file.path}", "It is now offered:" if offered else "It is now offered no skill.")
        say(*(f"{hit['score']:.2f}  {hit['name']}" for hit in offer["results"]))
        warn(*warnings)

    return CommandResult({"file": file.path, "row": row, "offer": offer, "warnings": warnings}, show, not is_met)


def teach_line(service: SkillsService, options: ServiceOptions, message: str, name: str) -> str | None:
    """A command line that gets a message the skill `name` from this service, if there is one that can be printed."""
    request = " ".join("".join(char if reveal(char) == char else " " for char in message).split())
    if not service.example_files or len(request) > MAX_ADVISED_CHARS or name_id(request) != name_id(message):
        return None
    try:
        scope = _file_scope(False, options)
        if not options.examples and "user" in options.scopes and _open_file("user", options).taught(request):
            scope = "user"  # its rows override the project's
        _open_file(scope, options).require_writable()
    except (SkillSearchError, OSError):
        return None
    if set(options.scopes) == set(SCOPES):
        options = options._replace(scopes=())
    flags = [word for word in options.to_argv() if word not in ("--embedder=default", "--store=local")]
    if scope == "user":
        flags.append("--user")
    if may_hold_credential(request):
        flags.append("--force")
    words = [*flags, "--", request, name] if "-" in (request[0], name[0]) else [request, name, *flags]
    return (join_powershell if os.name == "nt" else shlex.join)(["skillsearch", "teach", *words])


def examples_command(parser: CommandParser) -> CommandResult:
    parser.add_argument("skills", nargs="*", metavar="SKILL", help="only these skills")
    model = "a shell command that takes a prompt on stdin and answers on stdout. Turn the model's tools off in it"
    parser.add_argument("--with", dest="command", metavar="COMMAND", help=model)
    wait = f"how long to wait for each answer (default: {DEFAULT_TIMEOUT_S})"
    parser.add_argument("--timeout", type=_seconds, default=DEFAULT_TIMEOUT_S, metavar="SECONDS", help=wait)
    parser.add_flag("--prune", "remove the model-written rows of skills that are not here")
    parser.add_flag("--user", "your own skills and file of examples, not the project's")
    parser.add_service_options(PROJECT)
    parser.add_json_option()
    args = parser.parse()
    if not (args.command or args.prune):
        parser.error("name the model's command, as in: --with llm")
    options = ServiceOptions.from_args(args)
    file = _open_file(_file_scope(args.user, options), options)
    file.require_writable()
    with open_service(options, examples=()) as service:
        if not service.visible:
            raise InputError(NO_SKILLS)
        names = own_names(service, args.skills) or list(service.visible)
        service.load()
        model_call = partial(ask, args.command, timeout=args.timeout)
        writing = write_examples(service, file, names if args.command else [], model_call, ProgressBars())
        gone = gone_skills(service, file)
    pruned = file.drop_written(lambda written: written.name in gone) if args.prune else 0
    if writing["written"] and not options.keyword:
        with open_service(options) as service:
            service.load()  # makes the new rows' vectors
    errors = list(_failures(writing))

    def show() -> None:
        rows = counted(sum(writing["written"].values()), "example")
        say(
            f"{rows} for {counted(len(writing['written']), 'skill')} in {file.path}; {writing['unchanged']:,} unchanged"
        )
        if args.prune:
            say(f"{counted(pruned, 'row')} removed")
        elif gone:
            some = ", ".join(sorted(gone)[:MAX_NAMED_SKILLS])
            warn(f"the file has rows for {counted(len(gone), 'missing skill')}, such as {some}; --prune removes those")
        warn(*errors)

    return CommandResult(
        {"file": file.path, **writing, "gone": sorted(gone), "pruned": pruned}, show, bool(errors), errors
    )


def _failures(writing: Writing) -> Iterator[str]:
    for name, reason in writing["failed"].items():
        yield f"{name}: {reason}"
    if writing["not_tried"]:
        yield f"stopped, with {counted(writing['not_tried'], 'skill')} not tried; run it again to go on"


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def _file_scope(is_user: bool, options: ServiceOptions) -> str:
    return "user" if is_user or ("user" in options.scopes and "project" not in options.scopes) else "project"


def _open_file(scope: str, options: ServiceOptions) -> ExamplesFile:
    """The last of `--examples`, whose rows override the others', or else the scope's file."""
    path = examples_file(scope)
    if options.examples:
        path = Path(os.path.normpath(Path(options.examples[-1]).expanduser().absolute()))
    project = Project()
    may_be_cloned = path.is_relative_to(project.root) and path != examples_file("user")
    return ExamplesFile(project.confine(path) if may_be_cloned else Path(os.path.realpath(path)))
