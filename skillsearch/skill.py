"""The `Skill` record, and the protocol of anything that supplies skills."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

Progress = Callable[[str, int, int], None]
"""Called with a stage ("download" in bytes; "read" or "embed" in skills), the amount done and the total."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The default callback."""


class _OnDemand:
    """A text field that also takes a function, so that a stored skill's body is read only when asked for."""

    def __get__(self, skill: "Skill | None", owner: type | None = None) -> str:
        text: str | Callable[[], str] = vars(skill)["body"] if skill else ""
        return text if isinstance(text, str) else text()

    def __set__(self, skill: "Skill", text: str | Callable[[], str]) -> None:
        vars(skill)["body"] = text


@dataclass(frozen=True)
class Skill:
    """One skill. `path` is its SKILL.md, or None when it has no file."""

    name: str
    description: str
    body: _OnDemand = _OnDemand()
    keywords: tuple[str, ...] = ()
    path: Path | None = None
    scope: str = "project"
    version: str | None = None
    digest: str = ""  # SHA-256 of the file, in hex
    frontmatter: Mapping[str, Any] = field(default_factory=dict, hash=False)  # all of it, JSON-ready
    when_to_use: str = ""
    hidden: bool = False  # from the model, not from the program
    fork: bool = False  # runs only in a child agent; a model never gets its body
    requires_tools: tuple[str, ...] = ()
    session_id: str | None = None  # when set, only that session sees it

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name.strip())
        object.__setattr__(self, "description", self.description.strip())


class Notice(NamedTuple):
    """Something to tell a skill's author: why a file was skipped, repaired or shadowed, and the fix."""

    path: Path
    message: str
    line: int = 1


class Scan(NamedTuple):
    """What a provider holds now, found without reading it.

    `stamps` maps each skill's location, earliest winning a name clash, to text that changes whenever the skill
    may have. An empty stamp means "cannot tell": the location is read on every load.
    """

    stat_keys: Mapping[str, str]
    problems: Sequence[Notice] = ()
    warnings: Sequence[Notice] = ()

    @property
    def stamps(self) -> Mapping[str, str]:
        return self.stat_keys


class Reading(NamedTuple):
    """A skill as read. `revision` changes exactly when something in `skill` or `warnings` does."""

    skill: Skill
    revision: str
    warnings: Sequence[Notice] = ()


class SkillProvider(Protocol):
    """A supply of skills: folders, Python classes, promoted learnings."""

    @property
    def key(self) -> str:
        """Names this supply, the same in every process. Services share an index when their keys are equal."""

    def scan(self) -> Scan:
        """List the locations."""

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        """Read one skill, or return None without parsing if its revision is `unless`. Raises `SkillFileError`."""

    def change_token(self) -> object:
        """A value that differs after skills were added or removed. Asked before each call, so it takes microseconds."""
