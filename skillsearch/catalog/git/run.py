"""Running the user's git with no prompts, a time limit, and no credentials in its messages."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from skillsearch.errors import CatalogError, InputError
from skillsearch.state.trust import TrustRecord

DEFAULT_TIMEOUT_S = 300.0
MAX_MESSAGE_CHARS = 600
REMOTE = "skillsearch-source"  # its URL is set in the environment, so it is never stored or taken for an option
GIT = "git.exe" if os.name == "nt" else "git"
# Set inside a git hook or alias, these would point our commands at the user's repository.
_ANOTHER_REPOSITORY = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|PREFIX|(ALTERNATE_)?OBJECT_DIRECTOR\w+|\w+_FILE|QUARANTINE_PATH)"
)
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
}
_SETTINGS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", "-c", "maintenance.auto=false")
# Variables that can lead git to the user's credentials.
_PERSONAL = re.compile(r"(?!GIT_(SSL_(CAINFO|CAPATH|NO_VERIFY)|EXEC_PATH|TERMINAL_PROMPT)$)(GIT_|SSH_|XDG_|NETRC).*")
_STALL_LIMIT = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "30"}
_NETWORK_SETTINGS = ("http.proxy", "http.sslcainfo", "http.sslcapath", "http.sslverify", "http.sslbackend")


class GitError(CatalogError):
    """Git ran, and failed. If it is missing or runs out of time, the error is a plain `CatalogError`."""


def run_git(*arguments: str | Path, env: Mapping[str, str] | None = None, stdin: str = "", login: str = "") -> str:
    """What git printed, without the last line end. No part of `login` is in a `GitError`'s message."""
    status, output, errors = call_git(*arguments, env=env, stdin=os.fsencode(stdin))
    if status:
        message = redact(" ".join(errors.decode(errors="replace").split()), login)
        raise GitError(message[:MAX_MESSAGE_CHARS] or "git failed")
    return os.fsdecode(output).removesuffix("\n")


def call_git(
    *arguments: str | Path, env: Mapping[str, str] | None = None, stdin: bytes = b""
) -> tuple[int, bytes, bytes]:
    """Git's exit status, output and error output, for a command whose status is an answer."""
    timeout = time_limit()
    with start_git(*arguments, env=env) as process, _ending_with_us(process):
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            raise CatalogError(f"git timed out after {timeout:g} s; SKILLSEARCH_GIT_TIMEOUT sets the limit") from None
        finally:
            if process.poll() is None:
                with suppress(AttributeError, OSError):  # its helpers too, where the system has process groups
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
    return process.returncode, output, errors


def start_git(*arguments: str | Path, env: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [find_git(), *_SETTINGS, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=env or _git_environment(),
        start_new_session=True,  # with no terminal, ssh cannot ask for a passphrase either
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def find_git() -> str:
    """Git's absolute path. Given a bare name, Windows would prefer a program in the working folder."""
    for folder in map(Path, os.get_exec_path()):
        found = folder.is_absolute() and shutil.which(str(folder / GIT))
        if found:
            return found
    raise CatalogError("git was not found; install it and put it on the PATH")


def redact(text: str, login: str = "") -> str:
    """Remove the credentials from each URL, and both parts of `login` anywhere: either can be a token."""
    text = re.sub(r"://\S*@", "://", text)
    secrets = {spelling for part in login.split(":") if part for spelling in (part, unquote(part))}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) > 7:
            text = text.replace(secret, "***")
        else:  # only as a word, or `me` would garble "name"
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return text


@contextmanager
def _ending_with_us(git: subprocess.Popen[bytes]) -> Iterator[None]:
    """Kill git if this process dies. Git has a session of its own, so it does not get our signals."""
    if os.name != "posix":
        yield
        return
    script = f"read _; kill -s KILL -- -{git.pid}"  # `read` returns when our end of its pipe closes
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        script, shell=True, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def time_limit() -> float:
    given = os.environ.get("SKILLSEARCH_GIT_TIMEOUT") or str(DEFAULT_TIMEOUT_S)
    if not re.fullmatch(r"\d{1,6}(\.\d*)?", given.strip()):
        raise InputError(f"SKILLSEARCH_GIT_TIMEOUT must be a number of seconds, not {given!r}")
    return float(given)


def _git_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _ANOTHER_REPOSITORY.fullmatch(name)} | _NO_PROMPTS


def neutral_environment() -> dict[str, str]:
    """For local work that must give the same result for everybody: no user's settings, ignore list or attributes."""
    environment = {name: value for name, value in _git_environment().items() if not name.startswith("GIT_CONFIG")}
    environment |= dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"), os.devnull)
    return environment | {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


def fetch_environment(url: str, record: TrustRecord, repository: Path) -> dict[str, str]:
    """The environment in which `REMOTE` is `url`. A source that a model named is fetched anonymously."""
    if record.named_by == "model":
        return _anonymous_environment(url, repository)
    if record.login:
        url = url.replace("://", f"://{record.login}@", 1)
    return _configured(_git_environment(), {f"remote.{REMOTE}.url": url, **_STALL_LIMIT})


def _anonymous_environment(url: str, repository: Path) -> dict[str, str]:
    """No credential helper, .netrc, header, cookie, certificate or key; only the user's mirrors, proxy and CA."""
    mirror = redact(run_git("--git-dir", repository, "ls-remote", "--get-url", url))
    on_disk = mirror.startswith(("file://", "/"))
    url = mirror if on_disk or mirror.startswith("https://") else url
    settings = {f"remote.{REMOTE}.url": url, "http.emptyAuth": "false", **_STALL_LIMIT}
    with suppress(GitError):  # git fails when there is no such setting
        for line in run_git("--git-dir", repository, "config", "--get-urlmatch", "http", url).splitlines():
            key, _, value = line.partition(" ")
            if key in _NETWORK_SETTINGS:
                settings[key] = os.path.expanduser(value)  # noqa: PTH111
    environment = {name: value for name, value in _git_environment().items() if not _PERSONAL.fullmatch(name)}
    environment |= dict.fromkeys(("HOME", "USERPROFILE"), str(repository))
    environment |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ALLOW_PROTOCOL": "file" if on_disk else "https"}
    return _configured(environment, settings)


def _configured(environment: dict[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    first = int(environment.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(settings.items(), first):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return environment | {"GIT_CONFIG_COUNT": str(first + len(settings))}
