"""The `hook` command. It always exits 0: status 2 blocks the user's prompt, and any other shows an error."""

import argparse
import atexit
import gc
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from skillsearch.cli.learn import has_learned, learn_in_background
from skillsearch.cli.options import CommandParser, ServiceOptions, open_service
from skillsearch.hosts.prompt_hook import DEFAULT_TOP_K, HookEvent, HookSession, read_event
from skillsearch.state.consent import Consent

logger = logging.getLogger(__name__)

STORED_VECTORS_WAIT_S = 2  # it ends as soon as they are read, or found missing
DEADLINE_S = 10  # reached only by a first reading of very many skills, or a service that hangs


def hook_command(parser: CommandParser) -> None:
    parser.add_service_options()
    add_offer_options(parser)
    parser.exit = _exit_with_zero  # type: ignore[method-assign]
    args = parser.parse()
    if sys.argv[1:2] == ["hook"]:  # we own the process. The prompt would wait for the interpreter's teardown too
        atexit.register(os._exit, 0)
    if os.environ.get("SKILLSEARCH_IDLE") == "1":
        with _never_failing():
            sys.stdin.buffer.read()  # or the host's write could fail
        return
    gc.disable()  # collecting garbage during the imports only slows a process that is about to exit
    with _never_failing():
        event = read_event(sys.stdin.buffer.read(), args.for_host)
        options = ServiceOptions.from_args(args).in_project(event.project)
        options = options._replace(for_host=event.host.name or None)
        worker = threading.Thread(target=_answer, args=(event, options, args.top_k, args.min_score), daemon=True)
        worker.start()
        worker.join(DEADLINE_S)
        if worker.is_alive():
            from skillsearch.cli.index import index_in_background

            logger.warning("no answer in %d s; the index is being built for a later prompt", DEADLINE_S)
            index_in_background(options, event.project)
    gc.enable()


def add_offer_options(parser: CommandParser) -> None:
    """The options that only the hook takes. `setup` passes them on."""

    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError("it must be 1 or more")
        return int(text)

    def score(text: str) -> float:
        if not 0 <= float(text) <= 1:
            raise argparse.ArgumentTypeError("it must be from 0 to 1")
        return float(text)

    most = f"how many skills the hook adds to a prompt at most (default: {DEFAULT_TOP_K})"
    parser.add_argument("-k", "--top-k", type=count, default=DEFAULT_TOP_K, metavar="N", help=most)
    parser.add_argument("--min-score", type=score, metavar="S", help="add only skills with this score, from 0 to 1")


def offer_flags(args: argparse.Namespace) -> list[str]:
    """What `add_offer_options` has parsed, as flags again."""
    values = {"--min-score": args.min_score, "-k": args.top_k}
    return [f"{flag}={value}" for flag, value in values.items() if value is not None]


def _exit_with_zero(status: int = 0, message: str | None = None) -> NoReturn:
    with _never_failing():
        if message and sys.stderr:
            sys.stderr.write(message)
    sys.exit(0)


def _answer(event: HookEvent, options: ServiceOptions, top_k: int, min_score: float | None) -> None:
    with _never_failing():
        session = HookSession(event)
        if session.needs_skills:
            from skillsearch.cli.index import finish_in_background

            # Counting the skills that were used needs no model.
            needed = options if event.prompt else options._replace(keyword=True)
            learn = has_learned(event.project)
            service = open_service(needed, cwd=event.project, progress=None, auto_embed=False, learn=learn)
            service.load(STORED_VECTORS_WAIT_S, embed=False)
            output = session.answer(service, top_k, min_score)
            if output:
                print(output, flush=True)
            session.usage.flush()
            finish_in_background(service, needed, event.project)
        until = session.finished_until()
        if event.transcript and until and Consent(event.host.name, event.project).answer():
            learn_in_background(event.transcript, until, options, event.project)


@contextmanager
def _never_failing() -> Iterator[None]:
    """Log any error in place of raising it."""
    try:
        yield
    except BaseException as error:
        logger.warning("%s", error)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # the flush at exit would fail too, and set the status
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
