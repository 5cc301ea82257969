"""The `Source` record, and the checks that keep one from being read as anything but an address."""

import os
import re
from dataclasses import dataclass

from skillsearch.catalog.git import redact
from skillsearch.errors import InputError

BUILT_IN = "built-in"  # stands for the skills inside this package

_HOST = r"(?:\w[\w.-]*|\[[0-9a-fA-F:.]+\])"
_USER = r"(?:\w[\w.+-]*@)?"
_REMOTE = re.compile(
    rf"(?:https?://|git://|ssh://{_USER}){_HOST}(?::\d+)?/[^\s?#]+|{_USER}(?=..[^:]*:)(?!.:){_HOST}:(?![:-]|//)\S+"
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_REF = re.compile(r"(?![-+/.])(?!.*\.\.)[^\s:~^?*\[\\]*")
_NAME = re.compile(r"\w[\w./-]{0,199}")


@dataclass(frozen=True)
class Source:
    """`url` holds no credentials. An empty `ref` is the default branch; an empty `path`, the whole repository."""

    name: str
    url: str
    ref: str = ""
    path: str = ""

    def __post_init__(self) -> None:
        if _CONTROL.search(self.url + self.ref) or not (self.is_local or _REMOTE.fullmatch(self.url)):
            raise InputError(f"{redact(self.url)!r} is not a git URL without credentials, nor a local path")
        if not self.is_local and re.search(r"(?i)[/\\](\.|%2e){2}([/\\]|%2f|$)", self.url):
            raise InputError(f"{self.url!r} holds '..'; give the repository's own URL")
        if not _NAME.fullmatch(self.name) or self.name == BUILT_IN:
            raise InputError(f"cannot name a source {redact(self.name)!r}; use letters, digits, '-', '.' and '/'")
        if not _REF.fullmatch(self.ref):
            raise InputError(f"{self.ref!r} is not a branch, tag or commit")
        check_path(self.path)

    @property
    def is_local(self) -> bool:
        return self.url.startswith(("file:///", "./", "../")) or os.path.isabs(self.url)  # noqa: PTH117

    @property
    def identity(self) -> str:
        """What is fetched, whatever it is called. Trust and the local copy hang on this."""
        return "\n".join([self.url if self.is_local else self.url.removesuffix(".git"), self.ref, self.path])


def is_plain_name(name: str) -> bool:
    """Whether a name from a repository stays one path component, and one that git leaves alone, on every system."""
    return not (re.fullmatch(r"(?i)(\.git|git~1)?[. ]*", name) or re.search(r"[/\\]", name) or _CONTROL.search(name))


def check_path(path: str) -> str:
    if path and not all(map(is_plain_name, path.split("/"))):
        raise InputError(f"{path!r} is not a plain path inside a repository")
    return path
