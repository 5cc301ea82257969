"""Running the user's own git: never at a prompt, never for ever, and never telling a secret."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from skillsearch.errors import CatalogError, InputError

DEFAULT_TIMEOUT_S = 300.0
MAX_MESSAGE_CHARS = 600
# Set inside a git hook or alias, these would turn our commands on the user's repository.
_ANOTHER_REPOSITORY = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|PREFIX|(ALTERNATE_)?OBJECT_DIRECTOR\w+|\w+_FILE|QUARANTINE_PATH)"
)
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
}
_SETTINGS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "gc.autoDetach=false")


class GitError(CatalogError):
    """Git ran, and failed."""


def git_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _ANOTHER_REPOSITORY.fullmatch(name)} | _NO_PROMPTS


def start_git(*arguments: str | Path, env: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            ["git", *_SETTINGS, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=env or git_environment(),
            start_new_session=True,  # with no terminal, ssh cannot ask for a passphrase either
        )
    except FileNotFoundError:
        raise CatalogError("git was not found; install it and put it on the PATH") from None


def run_git(*arguments: str | Path, env: Mapping[str, str] | None = None) -> str:
    """What git printed, without the last line end. Raises `GitError`, or `CatalogError` if it ran out of time."""
    timeout = _timeout()
    with start_git(*arguments, env=env) as process:
        try:
            output, complaint = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise CatalogError(f"git timed out after {timeout:g} s; SKILLSEARCH_GIT_TIMEOUT sets the limit") from None
        finally:
            if process.poll() is None:
                _stop(process)
    if process.returncode:
        raise GitError(redact(" ".join(complaint.decode(errors="replace").split()))[:MAX_MESSAGE_CHARS] or "git failed")
    return os.fsdecode(output).removesuffix("\n")


def redact(text: str) -> str:
    return re.sub(r"://\S*@", "://", text)


def _timeout() -> float:
    given = os.environ.get("SKILLSEARCH_GIT_TIMEOUT") or str(DEFAULT_TIMEOUT_S)
    if not re.fullmatch(r"\d{1,6}(\.\d*)?", given.strip()):
        raise InputError(f"SKILLSEARCH_GIT_TIMEOUT must be a number of seconds, not {given!r}")
    return float(given)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With the helpers that it started, where the system has process groups."""
    with suppress(AttributeError, OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
