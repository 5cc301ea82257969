"""The exception tree. Every message states what was wrong and how to mend it."""

from collections.abc import Iterator
from contextlib import contextmanager


class SkillSearchError(Exception):
    """The root of every error that this library raises."""


class InputError(SkillSearchError, ValueError):
    """An argument that cannot be used."""


class NotFoundError(SkillSearchError, LookupError):
    """A named thing that does not exist."""


class SkillFileError(SkillSearchError):
    """A skill's file that cannot be used. `line` is where the fault is, from 1."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


class EmbedderError(SkillSearchError):
    """An embedder that cannot make vectors."""


class StoreError(SkillSearchError):
    """A vector store that cannot be used."""


class StoreUnavailableError(StoreError):
    """A vector store that is down or slow, and may come back."""


class StateError(SkillSearchError):
    """Stored sessions, usage, learnings or trust that cannot be read or written."""


class CatalogError(SkillSearchError):
    """A source, install or edit that failed or was refused."""


class MissingExtraError(SkillSearchError, ImportError):
    """An optional dependency that is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency, so that its absence names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs the '{extra}' extra ({error}). In your clone of skillsearch, run: pip install \".[{extra}]\""
        ) from error
