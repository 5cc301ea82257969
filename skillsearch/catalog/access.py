"""How git reaches a source: as the user, or as nobody."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from skillsearch.catalog.git import GitError, git_environment, redact, run_git
from skillsearch.state.trust import Standing

REMOTE = "skillsearch-source"  # the URL is set in the environment, where it is no option and is not stored

_PERSONAL = re.compile(r"(?!GIT_(SSL_(CAINFO|CAPATH|NO_VERIFY)|EXEC_PATH|TERMINAL_PROMPT)$)(GIT_|SSH_|XDG_|NETRC).*")
_GIVE_UP_ON_SILENCE = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "30"}
_NETWORK_SETTINGS = ("http.proxy", "http.sslcainfo", "http.sslcapath", "http.sslverify", "http.sslbackend")


def fetch_environment(url: str, standing: Standing, repository: Path) -> dict[str, str]:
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
