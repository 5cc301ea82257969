"""PROVENANCE.txt, the note in a skill's folder that says where it came from."""

import re
from pathlib import Path
from typing import NamedTuple

from skillsearch.catalog.skill_files import PROVENANCE, Digests, File, skill_digest

INSTALLED, PULLED = "Installed by skillsearch.", "Pulled with skillsearch."
FORKED = "Forked with skillsearch. This copy takes no updates."
_NOTE = re.compile(r"(.*)\n\nSource: (.*)\nCommit: ([0-9a-f]{40})\nPath: (.*)\nSHA-256: ([0-9a-f]{64})\n")


class Provenance(NamedTuple):
    heading: str
    url: str
    commit: str
    path: str
    sha256: str = ""  # a fork has none

    def to_file(self) -> File:
        """It holds no date, so that every machine writes the same file."""
        text = f"{self.heading}\n\nSource: {self.url}\nCommit: {self.commit}\nPath: {self.path or '.'}\n"
        return File((text + (f"SHA-256: {self.sha256}\n" if self.sha256 else "")).encode(errors="backslashreplace"))


def read_provenance(folder: Path) -> Provenance | None:
    """The note of an installed or pulled skill; None if there is none, or somebody has changed it."""
    path = folder / PROVENANCE
    if folder.is_symlink() or path.is_symlink() or not path.is_file():
        return None
    with path.open(encoding="utf-8", errors="replace") as file:
        match = _NOTE.fullmatch(file.read(10_000))
    if match is None or match[1] not in (INSTALLED, PULLED):
        return None
    heading, url, commit, skill_path, sha256 = match.groups()
    return Provenance(heading, url, commit, "" if skill_path == "." else skill_path, sha256)


def is_unedited(folder: Path, digests: Digests) -> bool:
    """Whether the folder holds exactly the version that its own note names, which need not be the locked one."""
    note = read_provenance(folder)
    return note is not None and note.sha256 == skill_digest(digests)
