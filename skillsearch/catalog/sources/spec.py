"""The ways that people spell a source."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from skillsearch.catalog.git.run import GitError, redact, run_git
from skillsearch.catalog.project import Project
from skillsearch.catalog.validation import check_text
from skillsearch.errors import InputError
from skillsearch.loading.io import is_skill_file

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


MAX_SPELLING_CHARS = 2000
NAMED_SOURCES = {
    "anthropic": ("anthropics/skills", "skills"),
    "k-dense-ai": ("K-Dense-AI/scientific-agent-skills", "skills"),
    "antigravity": ("sickn33/antigravity-awesome-skills", "skills"),
    "composio": ("ComposioHQ/awesome-claude-skills", ""),
    "genesis": ("AI-ModCon/genesis-skills", "skills"),
}

_WITH_SKILL = re.compile(r"(?P<source>.*[/:\\][^/:\\@]+/?|[\w-]+)@(?P<skill>[^/:\\@]+)")
_URL = re.compile(r"(?P<scheme>[a-zA-Z]+)://(?:(?P<login>[^/]*)@)?(?P<host>[^/@]*)/(?P<path>[^?#]*)(?:[?#].*)?")
_SHORTHAND = re.compile(r"(?:github:)?([A-Za-z0-9][\w-]*/[\w.-]+(?:/.*)?)")
_PAGE = re.compile(r"(?P<repo>[^/]+/[^/]+|.+?(?=/-/))(?:/-)?/(?:tree|blob)/(?P<ref>[^/]+)(?:/(?P<path>.*))?")


class SourceSpec(NamedTuple):
    source: Source
    skill: str = ""  # what followed an `@`
    login: str = ""  # the credentials in the URL


def is_skill_name(text: str) -> bool:
    """Rather than a source or a path. `team:review` is a name, not a host and a repository."""
    return not re.search(r"[@/\\]|^\.|:.*\.git$", text)


def parse_spelling(text: str, project: Project) -> SourceSpec:
    text = check_text("source", text, MAX_SPELLING_CHARS).strip()
    skill = ""
    if (parts := _WITH_SKILL.fullmatch(text)) and not re.fullmatch(r"\w+://[^/]*", text) and not _is_dir(text, project):
        text, skill = parts["source"], parts["skill"]
    if named := NAMED_SOURCES.get(text.lower()):
        return SourceSpec(Source(text.lower(), f"https://github.com/{named[0]}.git", "", named[1]), skill)
    if shorthand := _SHORTHAND.fullmatch(text):  # even if such a folder exists: a cloned project could bring one
        text = f"https://github.com/{shorthand[1]}"
    elif re.match(r"(?i)(www\.)?git(hub|lab)\.com/", text):
        text = f"https://{text}"
    if text.startswith("file://"):
        url = re.sub(r"^file://([^/]*@)?(localhost)?/", "file:///", text).rstrip("/")
        return SourceSpec(Source(_name(unquote(url).rpartition("/")[2]), url), skill)
    if match := _URL.fullmatch(text):
        return _remote(match)._replace(skill=skill)
    if _is_dir(text, project):
        return SourceSpec(_local((project.base / Path(text).expanduser()).resolve(), project), skill)
    if re.fullmatch(r"(?:[^/:@]+@)?[^/:@]{2,}:[^@]+", text):
        return SourceSpec(Source(_name(text.partition(":")[2]), text.rstrip("/")), skill)
    raise InputError(
        f"{redact(text).rpartition('@')[2]!r} is no source and no folder; give owner/repo, a git URL, a local path "
        f"or one of {', '.join(NAMED_SOURCES)}"
    )


def _remote(match: re.Match[str]) -> SourceSpec:
    scheme, login, host = match["scheme"].lower(), match["login"] or "", match["host"].lower()
    repo, ref, path = match["path"].strip("/"), "", ""
    on_github = scheme.startswith("http") and host in ("github.com", "www.github.com")
    if page := _PAGE.fullmatch(repo):
        repo, ref, path = page["repo"], unquote(page["ref"]), unquote(page["path"] or "")
    elif on_github and repo.count("/") > 1:
        owner, name, path = unquote(repo).split("/", 2)
        repo = f"{owner}/{name}"
    if "@" in repo or (not on_github and "@" in match.string[match.end("path") :]):
        raise InputError("the URL has an '@' in its path; in a password, write '/' as %2F, '?' as %3F and '#' as %23")
    if is_skill_file(path.rpartition("/")[2]):
        path = path.rpartition("/")[0]
    if on_github:
        scheme, host, repo = "https", "github.com", f"{repo.removesuffix('.git')}.git"
    if scheme == "ssh" and login:  # its user is an address, not a secret, and it takes no password
        host, login = f"{login.partition(':')[0]}@{host}", ""
    name = _name(f"{repo.removesuffix('.git')}/{path}")
    return SourceSpec(Source(name, f"{scheme}://{host}/{repo}", ref, path), login=quote(login, safe=":%"))


def _local(folder: Path, project: Project) -> Source:
    """A committed folder is a path in its repository; any other stands alone."""
    top = folder
    with suppress(GitError):
        if run_git("-C", folder, "ls-tree", "HEAD"):
            top = Path(run_git("-C", folder, "rev-parse", "--show-toplevel")).resolve()
    url = f"./{top.relative_to(project.root).as_posix()}" if top.is_relative_to(project.root) else str(top)
    path = "/".join(folder.relative_to(top).parts)
    return Source(_name(f"{top.name}/{path}"), url, "", path)


def _is_dir(text: str, project: Project) -> bool:
    return not text.startswith("-") and os.path.isdir(project.base / os.path.expanduser(text))  # noqa: PTH111, PTH112


def _name(path: str) -> str:
    return re.sub(r"[^\w./]+", "-", path.rstrip("/").removesuffix(".git")).strip("-./")[:150] or "source"
