"""What `SkillCatalog` returns. Every result is ready for JSON."""

from typing import Literal, NotRequired, TypedDict

from skillsearch.loading.facts import Fact
from skillsearch.results import Mode, SearchHit

Trust = Literal["trusted", "untrusted"]
EditStatus = Literal["created", "updated", "unchanged", "deleted"]
ExportStatus = Literal["ok", "missing", "stale", "edited", "foreign", "orphaned", "unreadable"]
ChangeStatus = Literal[
    "installed", "restored", "updated", "merged", "forked", "pulled", "removed", "accepted",  # something was written
    "unchanged", "kept", "fork", "failed",  # nothing was
    "outdated", "planned",  # a dry run of an update, or of anything else
]  # fmt: skip


class SourceInfo(TypedDict):
    """One git source. `commit` and `last_sync` are None until it has been fetched."""

    name: str
    url: str
    ref: str | None
    path: str
    trust: Trust
    commit: str | None
    skill_count: int
    last_sync: str | None
    problems: list[str]  # what it holds that cannot be used, and why
    skill: NotRequired[str]  # the skill that was named after an `@`
    added: NotRequired[int]  # these three count skills, after a sync
    changed: NotRequired[int]
    removed: NotRequired[int]
    error: NotRequired[str]  # why the sync failed


class RemovedSource(TypedDict):
    """A source that was removed, and the skills from it that stay."""

    name: str
    still_installed: list[str]


class _InSource(TypedDict):
    id: str  # what `install` takes
    source: str
    commit: str
    trust: Trust
    installed: bool


class SourceItem(_InSource):
    """A skill in a source. `path` is its folder in the repository."""

    name: str
    description: str
    path: str


class SourceList(TypedDict):
    """The skills of one source, or of all. `warnings` names the sources that could not be read."""

    count: int
    items: list[SourceItem]
    warnings: list[str]


class SourceHit(SearchHit, _InSource):
    """A skill that a search of the sources found. `copies` holds the ids of skills with the same text."""

    copies: list[str]


class SourceSearchResult(TypedDict):
    """The best skills of all sources. `warnings` names the sources that could not be read."""

    query: str
    mode: Mode
    count: int
    results: list[SourceHit]
    warnings: list[str]


class Change(TypedDict):
    """What was done to one skill."""

    name: str
    status: ChangeStatus
    path: str | None
    source: str
    commit: str
    sha256: str
    backup: str | None
    warnings: list[str]
    facts: NotRequired[list[Fact]]  # what the skill can do
    outcome: NotRequired[ChangeStatus]  # in a dry run, the status that the real run will give
    error: NotRequired[str]  # why it failed, or will fail
    text: NotRequired[str]  # its SKILL.md, from `pull(stdout=True)`
    needed_by: NotRequired[str]  # the skill that brought this one along
    previous_commit: NotRequired[str]  # this and the rest come from an update
    new_facts: NotRequired[list[Fact]]
    changed: NotRequired[list[str]]
    added: NotRequired[list[str]]
    removed: NotRequired[list[str]]
    diff: NotRequired[str]


class SkillChange(Change):
    """What an install, update, fork, pull or removal did to one skill."""

    siblings: NotRequired[list[Change]]  # from `install`: the skills that it brought along


class BatchResult(TypedDict):
    """What was done to several skills. `ok` is false if one of them has an `error`."""

    ok: bool
    skills: list[SkillChange]
    warnings: list[str]


class SkillCheck(TypedDict):
    """An installed skill, compared with the lock file. "not-in-lock" is one whose entry has been removed."""

    name: str
    status: Literal["ok", "fork", "missing", "modified", "not-in-lock"]
    changed: list[str]
    missing: list[str]
    added: list[str]
    accepted: NotRequired[list[str]]  # the files whose edits the lock file accepts
    outdated: NotRequired[bool]  # it is modified only in that it is another version than the locked one


class ExportCheck(TypedDict):
    """A copy in another host's folder, compared with its original."""

    name: str
    path: str
    status: ExportStatus
    error: NotRequired[str]


class VerifyResult(TypedDict):
    """`ok` is true if every status is "ok" or "fork"."""

    ok: bool
    skills: list[SkillCheck]
    exports: list[ExportCheck]


class EditResult(TypedDict):
    """What was done to one of the project's own skills."""

    name: str
    status: EditStatus
    path: str
    backup: str | None
    warnings: list[str]


class ExportResult(TypedDict):
    """The copies that an export wrote and removed. `ok` is false if there are `conflicts`."""

    ok: bool
    agents: list[str]  # the chosen hosts
    written: list[str]
    removed: list[str]
    conflicts: list[str]
    backups: list[str]
    warnings: list[str]


class Learning(TypedDict):
    """A recorded procedure. `promote_skill` takes its `id`."""

    id: str
    session_id: str | None
    text: str
    created_at: str


class LearnedSkill(TypedDict):
    """A learning that was promoted to a skill."""

    name: str
    description: str
    body: str
    learning_id: str
    session_id: str | None
    promoted_at: str
    status: Literal["active", "revoked"]
