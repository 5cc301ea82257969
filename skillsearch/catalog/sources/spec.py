"""A source of skills, and parsing the ways that people spell one."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote

from skillsearch.catalog.git.run import GitError, redact, run_git
from skillsearch.catalog.project import Project
from skillsearch.catalog.validation import MAX_SPELLING_CHARS, check_utf8
from skillsearch.errors import InputError
from skillsearch.loading.io import is_skill_file

BUILT_IN = "built-in"  # stands for the skills inside this package
ARCHIVE_SUFFIXES = (".skill", ".zip")
NAMED_SOURCES = {
    "anthropic": ("anthropics/skills", "skills"),
    "k-dense-ai": ("K-Dense-AI/scientific-agent-skills", "skills"),
    "antigravity": ("sickn33/antigravity-awesome-skills", "skills"),
    "composio": ("ComposioHQ/awesome-claude-skills", ""),
    "genesis": ("AI-ModCon/genesis-skills", "skills"),
}

_HOST = r"(?:\w[\w.-]*|\[[0-9a-fA-F:.]+\])"
_USER = r"(?:\w[\w.+-]*@)?"
_REMOTE = re.compile(
    rf"(?:https?://|git://|ssh://{_USER}){_HOST}(?::\d+)?/[^\s?#]+|{_USER}(?=..[^:]*:)(?!.:){_HOST}:(?![:-]|//)\S+"
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_REF = re.compile(r"(?![-+/.])(?!.*\.\.)[^\s:~^?*\[\\]*")
_NAME = re.compile(r"\w[\w./-]{0,199}")
_LOGIN = re.compile(r"([a-zA-Z+]+://)([^/]*)@")
_WITH_SKILL = re.compile(
    r"(?P<source>.*[/:\\#][^/:\\@]+/?|[\w-]+|[^@]+\.(?i:skill|zip)|\.+/?)@(?P<skill>\./.*|[^/:\\@]+)"
)
_URL = re.compile(r"(?P<scheme>[a-zA-Z]+)://(?P<host>[^/@]*)/(?P<path>[^?]*)(?:\?(?P<query>.*))?")
_SHORTHAND = re.compile(r"(?:github:)?([A-Za-z0-9][\w-]*/[\w.-]+(?:/.*)?)")
_PAGE = re.compile(r"(?P<repo>[^/]+/[^/]+|.+?(?=/-/))(?:/-)?/(?:tree|blob)/(?P<ref>[^/]+)(?:/(?P<path>.*))?")
# After the address of a web page, `#` starts a place on that page and not a ref.
_ANCHOR = re.compile(r"https?://.*(?:/(?:tree|blob)/|[?&]tab=|#readme$)")
_GITHUB_FILE = re.compile(r"[^/]+/[^/]+/(?:blob|raw|archive|releases|files)/|user-attachments/")
_STRAY_AT_SIGN = "the URL has an '@' in its path; in a password, write '/' as %2F, '?' as %3F and '#' as %23"


@dataclass(frozen=True)
class Source:
    """`url` holds no credentials. An empty `ref` is the default branch; an empty `path`, the whole repository."""

    name: str
    url: str
    ref: str = ""
    path: str = ""
    is_archive: bool = False  # `url` is a zip file, and no repository

    def __post_init__(self) -> None:
        if self.is_archive and (self.ref or not (self.is_local or self.url.startswith("https://"))):
            raise InputError("an archive is a file or an https address, and has no branch, tag or commit")
        if _CONTROL.search(self.url + self.ref) or not (self.is_local or _REMOTE.fullmatch(self.url)):
            raise InputError("the address is not a git URL without credentials, nor a local path")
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
        """What is fetched, whatever it is called. It is the key of the trust record and of the mirror's folder."""
        return "\n".join([self.url if self.is_local else self.url.removesuffix(".git"), self.ref, self.path])


class SourceSpec(NamedTuple):
    """What somebody typed: `[LOGIN@]SOURCE[#REF][@SKILL]`."""

    source: Source
    skill: str = ""  # a name, `./PATH` or `*`
    login: str = ""  # the credentials in the URL


def is_plain_name(name: str) -> bool:
    """Whether a name from a repository stays one path component, and one that git leaves alone, on every system."""
    return not (re.fullmatch(r"(?i)(\.git|git~1)?[. ]*", name) or re.search(r"[/\\]", name) or _CONTROL.search(name))


def check_path(path: str) -> str:
    if path and not all(map(is_plain_name, path.split("/"))):
        raise InputError(f"{path!r} is not a plain path inside a repository")
    return path


def is_skill_name(text: str) -> bool:
    """Whether `text` names a skill, and not a source or a path. `team:review` is a name, not a host and a path."""
    return not re.search(r"[@/\\]|^\.|:.*\.git(#|$)", text)


def is_archive_file(text: str, project: Project) -> bool:
    return text.lower().endswith(ARCHIVE_SUFFIXES) and os.path.isfile(_on_disk(text, project))  # noqa: PTH113


def is_wildcard(text: object) -> bool:
    """Whether `text` asks for all the skills of a source, or of a folder in it."""
    return isinstance(text, str) and text.strip().endswith(("@*", "/*"))


def without_login(text: str) -> str:
    return _LOGIN.sub(r"\1", text)


def parse_spec(text: str, project: Project) -> SourceSpec:
    """Parse any spelling of a source. Raises `InputError`, whose message holds no credentials."""
    text = check_utf8("source", text, MAX_SPELLING_CHARS).strip()
    with_login = _LOGIN.match(text)
    login = with_login[2] if with_login else ""
    text = without_login(text)
    skill = ""
    ref = ""
    with_skill = _WITH_SKILL.fullmatch(text)
    if with_skill and not _exists(text, project):
        text, skill = with_skill.group("source", "skill")
    if "#" in text and not _exists(text, project) and not _exists(unquote(text).removeprefix("file://"), project):
        is_anchor = _ANCHOR.match(text)
        text, _, ref = text.rpartition("#")
        if "@" in ref:
            raise InputError(_STRAY_AT_SIGN)
        ref = "" if is_anchor else unquote(ref)
    source = _parse_source(text, project)
    if source.url.startswith("ssh://") and login:  # its user is part of the address, and it takes no password
        source = replace(source, url=source.url.replace("://", f"://{login.partition(':')[0]}@", 1))
        login = ""
    return SourceSpec(replace(source, ref=ref or source.ref), skill, "" if source.is_local else quote(login, safe=":%"))


def _parse_source(text: str, project: Project) -> Source:
    if text.lower() in NAMED_SOURCES:
        repo, path = NAMED_SOURCES[text.lower()]
        return Source(text.lower(), f"https://github.com/{repo}.git", "", path)
    file = unquote(text.removeprefix("file://")) if text.startswith("file:///") else text
    if is_archive_file(file, project):
        archive = _on_disk(file, project).resolve()
        return Source(_name(archive.stem), _local_url(archive, project), is_archive=True)
    if shorthand := _SHORTHAND.fullmatch(text):  # even if such a folder exists: a cloned project could bring one
        text = f"https://github.com/{shorthand[1]}"
    elif re.match(r"(?i)(www\.)?git(hub|lab)\.com/", text):
        text = f"https://{text}"
    if text.startswith("file://"):
        url = text.replace("file://localhost/", "file:///").rstrip("/")
        return Source(_name(unquote(url).rpartition("/")[2]), url)
    if match := _URL.fullmatch(text):
        return _remote(match)
    if _is_dir(text, project):
        return _local(_on_disk(text, project).resolve(), project)
    if re.fullmatch(r"(?!https?:)(?:[^/:@]+@)?[^/:@]{2,}:[^@]+", text):
        return Source(_name(text.partition(":")[2]), text.rstrip("/"))
    shown = "that" if ":" in text else repr(text.rpartition("@")[2])  # a mistyped URL may hold a password anywhere
    if text.lower().endswith(ARCHIVE_SUFFIXES):
        raise InputError(f"{shown} is no file")
    known = ", ".join(NAMED_SOURCES)
    raise InputError(f"{shown} is no source and no folder; give owner/repo, a git URL, a local path or one of {known}")


def _remote(match: re.Match[str]) -> Source:
    scheme = match["scheme"].lower()
    host = match["host"].lower()
    query = match["query"] or ""
    repo = match["path"].strip("/")
    ref = parse_qs(query).get("ref", [""])[0]
    path = ""
    on_github = scheme.startswith("http") and host in ("github.com", "www.github.com")
    page = _PAGE.fullmatch(repo)
    # A repository on GitHub, or a folder in one, may have such a name too.
    is_folder = (page and "/tree/" in repo) or (on_github and not _GITHUB_FILE.match(repo))
    if scheme.startswith("http") and repo.lower().endswith(ARCHIVE_SUFFIXES) and not is_folder:
        if query and not page:
            raise InputError("the address has a query, which may be a secret; download the file, and install that")
        url = f"{scheme}://{host}/{repo.replace('/blob/', '/raw/', 1) if page else repo}"
        return Source(_name(PurePosixPath(unquote(repo)).stem), url, is_archive=True)
    if page:
        repo = page["repo"]
        ref = unquote(page["ref"])
        path = unquote(page["path"] or "")
    elif on_github and repo.count("/") > 1:
        owner, name, path = unquote(repo).split("/", 2)
        repo = f"{owner}/{name}"
    if "@" in repo or (not on_github and "@" in query):
        raise InputError(_STRAY_AT_SIGN)
    if is_skill_file(path.rpartition("/")[2]):
        path = path.rpartition("/")[0]
    bare_repo = repo.removesuffix(".git")
    url = f"https://github.com/{bare_repo}.git" if on_github else f"{scheme}://{host}/{repo}"
    return Source(_name(f"{bare_repo}/{path}"), url, ref, path)


def _local(folder: Path, project: Project) -> Source:
    """A committed folder becomes a path in its repository; any other is a source by itself."""
    top = folder
    with suppress(GitError):
        if run_git("-C", folder, "ls-tree", "HEAD"):
            top = Path(run_git("-C", folder, "rev-parse", "--show-toplevel")).resolve()
    path = "/".join(folder.relative_to(top).parts)
    return Source(_name(f"{top.name}/{path}"), _local_url(top, project), "", path)


def _local_url(path: Path, project: Project) -> str:
    return f"./{path.relative_to(project.root).as_posix()}" if path.is_relative_to(project.root) else str(path)


def _on_disk(text: str, project: Project) -> Path:
    return project.base / os.path.expanduser(text)  # noqa: PTH111


def _is_dir(text: str, project: Project) -> bool:
    return not text.startswith("-") and os.path.isdir(_on_disk(text, project))  # noqa: PTH112


def _exists(text: str, project: Project) -> bool:
    return _is_dir(text, project) or is_archive_file(text, project)


def _name(path: str) -> str:
    return re.sub(r"[^\w./]+", "-", path.rstrip("/").removesuffix(".git")).strip("-./")[:150] or "source"
