"""One skill's `skill://` addresses, and the bytes behind them."""

import hashlib
import mimetypes
from contextlib import suppress
from typing import TYPE_CHECKING, Self
from urllib.parse import quote, unquote

from mcp.extensions.skills import types as extension
from mcp.extensions.skills.catalog import SkillCatalog as StandardSkills

from skillsearch.errors import InputError, NotFoundError, SkillSearchError
from skillsearch.loading.bundled import MAX_LISTED_FILES, list_files, resolve_bundled
from skillsearch.loading.files import SKILL_FILE, read_regular_file, read_skill_bytes
from skillsearch.loading.text import decode_text
from skillsearch.skill import Skill

if TYPE_CHECKING:
    from skillsearch.view import SkillView

SCHEME = "skill://"
UNUSABLE = (SkillSearchError, OSError)


class ServedSkill:
    """A skill whose files a model may read. Raises for any other."""

    def __init__(self, name: str, skill: Skill | None) -> None:
        if skill is None or skill.path is None:
            raise NotFoundError(f"there is no skill named {name[:200]!r}; find one with skill_search")
        if skill.fork:
            raise InputError(f"the skill {name!r} runs only in a child agent, so its files are not served")
        self.skill, self._path = skill, skill.path

    @classmethod
    def at(cls, view: "SkillView", uri: str) -> tuple[Self, str]:
        """The skill that `uri` names, and the file within it."""
        if not uri.startswith(SCHEME):
            raise InputError(f"cannot read {uri[:200]!r}; resources are at {SCHEME}NAME/{SKILL_FILE}")
        name, _, file = map(unquote, uri.removeprefix(SCHEME).partition("/"))
        return cls(name, view.find(name)), file or SKILL_FILE

    def uri(self, file: str = SKILL_FILE) -> str:
        return f"{SCHEME}{quote(self.skill.name, safe='')}/{quote(file)}"

    def mime(self, file: str = SKILL_FILE) -> str | None:
        return "text/markdown" if file.endswith(".md") else mimetypes.guess_type(file)[0]

    def files(self) -> list[str]:
        """The bundled files whose names can be part of a URI."""
        return [file for file in list_files(self._path) if file.isprintable() and "\\" not in file]

    def read(self, file: str = SKILL_FILE) -> bytes:
        if file != SKILL_FILE:
            return read_regular_file(str(resolve_bundled(self._path, file)))
        data = read_skill_bytes(str(self._path))
        if hashlib.sha256(data).hexdigest() != self.skill.digest:  # the edit may be one that hides it
            raise InputError(f"the skill {self.skill.name!r} is being edited; ask again")
        return decode_text(data).encode()

    def entry(self) -> extension.Skill:
        """Its frontmatter as the extension's clients read it, and a digest of each file."""
        try:
            [entry] = StandardSkills({f"{self.skill.name}/{SKILL_FILE}": self.read()}).skills.values()
        except ValueError as error:
            raise InputError(f"the skills extension cannot carry {error}. Read it with skill_get") from error
        files = self.files()
        if len(files) >= MAX_LISTED_FILES:  # there may be more, and a list of digests must be whole
            entry.resources = "dynamic"
        if isinstance(entry.resources, list):
            for file in files:
                with suppress(*UNUSABLE):
                    data = self.read(file)
                    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
                    entry.resources.append(extension.SkillResource(uri=self.uri(file), digest=digest, size=len(data)))
        return entry
