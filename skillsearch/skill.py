"""The `Skill` record, and the protocols of anything that supplies skills.

Three kinds of mark tell that something changed, from the cheapest to the surest:

- A provider's *change token* is asked before each call. A new one causes a scan.
- A location's *stat key* comes from a scan. A new one causes the location to be read.
- A skill's *content hash* comes from reading it. A new one causes it to be parsed and indexed.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

Progress = Callable[[str, int, int], None]
"""Called with a stage ("download" in bytes; "read" or "embed" in skills), the amount done and the total."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The default callback."""


class _LazyText:
    """A text field that also takes a function, so that a stored skill's body is read only when asked for."""

    def __get__(self, skill: "Skill | None", owner: type | None = None) -> str:
        text: str | Callable[[], str] = vars(skill)["body"] if skill else ""
        return text if isinstance(text, str) else text()

    def __set__(self, skill: "Skill", text: str | Callable[[], str]) -> None:
        vars(skill)["body"] = text


@dataclass(frozen=True)
class Skill:
    """One skill. It never changes, and a pickled or copied one holds only its own text.

    Attributes:
        name: Unique within a service.
        description: What it does and when to use it.
        body: The instructions, without the frontmatter.
        keywords: Further words to find it by.
        path: Its SKILL.md, or None if it has no file.
        scope: Where it comes from, such as "project", "user" or "plugin".
        version: The version that its author gave it, if any.
        digest: The SHA-256 of its file, in hexadecimal.
        frontmatter: Every field of the frontmatter, JSON-ready.
        when_to_use: The field of that name, which is searched with the description.
        hidden: A model never sees it, though the program may.
        fork: It runs only in a child agent, so a model can find it but never gets its body.
        requires_tools: The tools without which it is not offered.
        session_id: If set, only that session sees it.
    """

    name: str
    description: str
    body: _LazyText = _LazyText()
    keywords: tuple[str, ...] = ()
    path: Path | None = None
    scope: str = "project"
    version: str | None = None
    digest: str = ""
    frontmatter: Mapping[str, Any] = field(default_factory=dict, hash=False)
    when_to_use: str = ""
    hidden: bool = False
    fork: bool = False
    requires_tools: tuple[str, ...] = ()
    session_id: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name.strip())
        object.__setattr__(self, "description", self.description.strip())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"body": self.body}  # the function that reads it refers to the whole index


class Notice(NamedTuple):
    """Something to tell a skill's author: why a file was skipped, repaired or shadowed, and the fix."""

    path: Path
    message: str
    line: int = 1


class Scan(NamedTuple):
    """What a provider holds now, found without reading it.

    Attributes:
        stat_keys: For each skill's location, text that changes whenever the skill may have. Empty text means "cannot
            tell", and the location is read at every scan. On a name clash the earlier location wins.
        problems: What could not be used.
        warnings: What was used, but should be mended.
    """

    stat_keys: Mapping[str, str]
    problems: Sequence[Notice] = ()
    warnings: Sequence[Notice] = ()


class Reading(NamedTuple):
    """A skill as read.

    Attributes:
        content_hash: Text that changes exactly when something in `skill` or `warnings` does.
        warnings: What was repaired, or should be.
    """

    skill: Skill
    content_hash: str
    warnings: Sequence[Notice] = ()


class SkillProvider(Protocol):
    """A source of skills, such as folders, Python classes or a database. Any thread may call it.

    Its skills are indexed in the memory of the service that has it, and only their vectors are stored.
    """

    def scan(self) -> Scan:
        """List the locations. It is called at each load, and every second or two while a service is in use."""

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        """Read the skill at a `location` of the last scan, or give None if its content hash is still `unless`.

        It is also called to check each skill that a call is about to return. Raise `SkillFileError` if the skill is
        gone or cannot be used.
        """

    def change_token(self) -> object:
        """Any value: a new one causes a scan at once. It is asked before each call, so it should take microseconds."""


@runtime_checkable
class FileProvider(SkillProvider, Protocol):
    """The optional members of a provider whose skills are files."""

    def stat_key(self, location: str) -> str:
        """The stat key that a scan would give one location now. While it is unchanged, no check reads the skill."""

    def watch_paths(self) -> list[Path]:
        """The folders to follow with `watch=True`, whether they exist or not."""
