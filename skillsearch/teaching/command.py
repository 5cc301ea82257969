"""Runs the user's command for a model: the prompt goes to its stdin, and its stdout is the answer."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO

from skillsearch.errors import SkillSearchError

MAX_OUTPUT_BYTES = 1 << 20
MAX_QUOTED_CHARS = 300
POLL_S = 0.1


class ModelError(SkillSearchError):
    """The command gave no answer that can be used."""


def ask(command: str, prompt: str, timeout: float) -> str:
    """Run a shell command. Its streams are files, since a pipe stays open while any process that it started lives."""
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(prompt.encode(errors="replace"))
        stdin.seek(0)
        environment = os.environ | {"SKILLSEARCH_IDLE": "1"}
        with subprocess.Popen(
            command, shell=True, stdin=stdin, stdout=stdout, stderr=stderr, env=environment, start_new_session=True
        ) as process:
            try:
                _wait(process, [stdout, stderr], timeout)
            finally:
                if process.poll() is None:
                    with suppress(AttributeError, OSError):  # its children too, where the system has process groups
                        os.killpg(process.pid, signal.SIGKILL)
                    process.kill()
        if process.returncode:
            said = excerpt(_read(stderr).strip() or _read(stdout))
            raise ModelError(f"the command failed with status {process.returncode}, and printed {said}")
        return _read(stdout)


def excerpt(output: str) -> str:
    """The end of a command's output, for an error's message."""
    text = " ".join(output.split())
    return repr(text[-MAX_QUOTED_CHARS:]) if text else "nothing"


def _wait(process: subprocess.Popen[bytes], outputs: list[IO[bytes]], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while process.returncode is None:
        if time.monotonic() > deadline:
            raise ModelError(f"the command gave no answer in {timeout:g} s; --timeout sets the limit")
        with suppress(subprocess.TimeoutExpired):
            process.wait(POLL_S)
        if any(os.fstat(output.fileno()).st_size > MAX_OUTPUT_BYTES for output in outputs):
            raise ModelError(f"the command printed over {MAX_OUTPUT_BYTES >> 20} MB")


def _read(output: IO[bytes]) -> str:
    output.seek(0)
    return output.read().decode("utf-8-sig", "replace")
