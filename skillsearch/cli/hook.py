"""The prompt hook, as a command and as a tool of the MCP server.

Neither ever fails. Status 2 would block the user's prompt, and any other failure shows an error.
"""

import argparse
import atexit
import gc
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn
from zlib import crc32

from skillsearch._util.paths import project_levels
from skillsearch.cli.learn import has_learned, learn_in_background
from skillsearch.cli.options import CommandParser, ServiceOptions, open_service
from skillsearch.hosts.hook_event import HookEvent, parse_fields, read_event
from skillsearch.hosts.prompt_hook import DEFAULT_TOP_K, HookSession
from skillsearch.state.consent import Consent

if TYPE_CHECKING:
    from skillsearch.service import SkillsService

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
        gc.disable()  # collecting garbage only slows a process that is about to exit
    if _is_idle():
        with _never_failing():
            sys.stdin.buffer.read()  # or the host's write could fail
        return
    with _never_failing():
        event = read_event(parse_fields(sys.stdin.buffer.read()), args.for_host)
        options = _for_event(ServiceOptions.from_args(args), event)
        worker = threading.Thread(target=_answer, args=(event, options, args.top_k, args.min_score), daemon=True)
        worker.start()
        worker.join(DEADLINE_S)
        if worker.is_alive():
            from skillsearch.cli.index import index_in_background

            logger.warning("no answer in %d s; the index is being built for a later prompt", DEADLINE_S)
            index_in_background(options, event.project)


class ServedHook:
    """Answers events from the MCP server's own service, which saves starting Python for each prompt."""

    def __init__(self, options: ServiceOptions) -> None:
        self._options = options
        self._lock = threading.Lock()
        self._other: SkillsService | None = None  # for the last event from another folder than the server's

    def answer(self, service: "SkillsService", arguments: dict[str, Any]) -> tuple[str, Callable[[], None]]:
        """The hook's output, and the work that it need not wait for. `arguments` may hold `top_k` and `min_score`."""
        with _never_failing(), self._lock:
            if not _is_idle():
                fields = {key: value for key, value in arguments.items() if value != f"${{{key}}}"}  # not filled in
                event = read_event(fields, self._options.for_host)
                event = event._replace(project=event.project or str(service.cwd))
                options = _for_event(self._options, event)
                service = self._service_for(event, options, service)
                session = HookSession(event, entry="server")
                output = session.answer(service, fields.get("top_k", DEFAULT_TOP_K), fields.get("min_score"))
                return output, partial(self._finish, session, service, event, options)
        return "", lambda: None

    def _service_for(self, event: HookEvent, options: ServiceOptions, own: "SkillsService") -> "SkillsService":
        folder = project_levels(event.project)[0]
        if folder == own.cwd.resolve() and options.for_host == self._options.for_host:
            return own
        if self._other and self._other.cwd == folder:
            return self._other
        if self._other:
            self._other.close()
        self._other = open_service(options, cwd=folder, progress=None, learn=True)
        self._other.load(STORED_VECTORS_WAIT_S)
        return self._other

    def _finish(
        self, session: HookSession, service: "SkillsService", event: HookEvent, options: ServiceOptions
    ) -> None:
        with _never_failing(), self._lock:
            session.record(service.visible)
            session.usage.flush()
            _learn_earlier_turns(session, event, options)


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
        entry = crc32(ascii([sys.argv[0], options, top_k, min_score]).encode())
        session = HookSession(event, f"{entry:x}")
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
            session.record(service.visible)
            session.usage.flush()
            finish_in_background(service, needed, event.project)
        _learn_earlier_turns(session, event, options)


def _is_idle() -> bool:
    return os.environ.get("SKILLSEARCH_IDLE") == "1"


def _for_event(options: ServiceOptions, event: HookEvent) -> ServiceOptions:
    return options.in_project(event.project)._replace(for_host=event.host.name or None)


def _learn_earlier_turns(session: HookSession, event: HookEvent, options: ServiceOptions) -> None:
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
