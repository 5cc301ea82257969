"""`hook`. Exit status 2 blocks the user's prompt and any other shows an error, so it is always 0."""

import argparse
import gc
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from skillsearch.cli.options import EVERY_SCOPE, Run, add_service_options, open_service
from skillsearch.hosts.prompt_hook import Event, read_event, suggest

logger = logging.getLogger(__name__)

STORED_VECTORS_WAIT_S = 0.5
DEADLINE_S = 10  # reached only by a first reading of very many skills, or a service that hangs


def hook_command(parser: argparse.ArgumentParser) -> Run:
    add_service_options(parser, EVERY_SCOPE)
    parser.exit = _exit_with_zero  # type: ignore[method-assign]
    return _hook


def _exit_with_zero(status: int = 0, message: str | None = None) -> NoReturn:
    with _whatever_happens():
        if message and sys.stderr:
            sys.stderr.write(message)
    sys.exit(0)


def _hook(options: argparse.Namespace) -> int:
    with _whatever_happens(), _short_lived():
        event = read_event(sys.stdin.buffer.read())
        if event.prompt:
            worker = threading.Thread(target=_answer, args=(options, event), daemon=True)
            worker.start()
            worker.join(DEADLINE_S)
            if worker.is_alive():
                from skillsearch.cli.index import index_in_background

                logger.warning("no answer in %d s; the index is being built for a later prompt", DEADLINE_S)
                index_in_background(options, event.cwd)
    return 0


def _answer(options: argparse.Namespace, event: Event) -> None:
    with _whatever_happens():
        from skillsearch.cli.index import finish_in_background

        service = open_service(options, cwd=event.cwd, progress=None)
        service.load(STORED_VECTORS_WAIT_S, embed=False)
        if output := suggest(service, event.prompt):
            print(output, flush=True)
        finish_in_background(service, options, event.cwd)


@contextmanager
def _short_lived() -> Iterator[None]:
    """Collecting garbage during the imports only slows a process that is about to exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def _whatever_happens() -> Iterator[None]:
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
