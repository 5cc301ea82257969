"""Running the user's own git: never at a prompt, never for ever, and never telling a secret."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from skillsearch.errors import CatalogError, InputError
from skillsearch.state.trust import TrustRecord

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


REMOTE = "skillsearch-source"  # the URL is set in the environment, where it is no option and is not stored

_PERSONAL = re.compile(r"(?!GIT_(SSL_(CAINFO|CAPATH|NO_VERIFY)|EXEC_PATH|TERMINAL_PROMPT)$)(GIT_|SSH_|XDG_|NETRC).*")
_GIVE_UP_ON_SILENCE = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "30"}
_NETWORK_SETTINGS = ("http.proxy", "http.sslcainfo", "http.sslcapath", "http.sslverify", "http.sslbackend")


def fetch_environment(url: str, standing: TrustRecord, repository: Path) -> dict[str, str]:
    if standing.named_by == "model":
        return _as_nobody(url, repository)
    if standing.login:
        url = url.replace("://", f"://{standing.login}@", 1)
    return _configured(git_environment(), {f"remote.{REMOTE}.url": url, **_GIVE_UP_ON_SILENCE})


def _as_nobody(url: str, repository: Path) -> dict[str, str]:
    """No credential helper, .netrc, header, cookie, certificate or key. The user's mirrors, proxy and CA still hold."""
    mirror = redact(run_git("--git-dir", repository, "ls-remote", "--get-url", url))
    on_disk = mirror.startswith(("file://", "/"))
    url = mirror if on_disk or mirror.startswith("https://") else url
    settings = {f"remote.{REMOTE}.url": url, "http.emptyAuth": "false", **_GIVE_UP_ON_SILENCE}
    with suppress(GitError):  # which is how git says "none"
        for line in run_git("--git-dir", repository, "config", "--get-urlmatch", "http", url).splitlines():
            key, _, value = line.partition(" ")
            if key in _NETWORK_SETTINGS:
                settings[key] = os.path.expanduser(value)  # noqa: PTH111
    environment = {name: value for name, value in git_environment().items() if not _PERSONAL.fullmatch(name)}
    environment |= dict.fromkeys(("HOME", "USERPROFILE"), str(repository))
    environment |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ALLOW_PROTOCOL": "file" if on_disk else "https"}
    return _configured(environment, settings)


def _configured(environment: dict[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    first = int(environment.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(settings.items(), first):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return environment | {"GIT_CONFIG_COUNT": str(first + len(settings))}
