"""Which skills a project's lock file has named before.

A folder's PROVENANCE.txt cannot tell: it reads the same in a skill that somebody copied from another project.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from skillsearch._util.records import MALFORMED, RecordError, read_record, write_record
from skillsearch.catalog.git.run import run_git
from skillsearch.catalog.project import LOCK_FILE, Project
from skillsearch.errors import CatalogError

RECORD = "locked-skills.json"
FORMAT_VERSION = 1


def recorded_names(project: Project) -> set[str]:
    """The folders that were in the lock file when a command ran here. A lost record only keeps more skills."""
    with suppress(OSError, RecordError):
        names = read_record(project.state / RECORD, FORMAT_VERSION, lambda content: set(map(str, content["skills"])))
        return names or set()
    return set()


def record_names(project: Project, locked: Iterable[str]) -> None:
    """Add these names to the record, and forget those whose folders are gone."""
    before, folder = recorded_names(project), project.host_folder()
    if (names := {name for name in {*before, *locked} if os.path.lexists(folder / name)}) != before:
        with suppress(OSError):
            write_record(project.state / RECORD, FORMAT_VERSION, {"skills": sorted(names)})


def was_committed(project: Project, name: str, sha256: str) -> bool:
    """Whether a commit of the lock file held this version of a skill under this name."""
    git = partial(run_git, "-C", project.root)
    with suppress(CatalogError):  # no git, or no repository
        for commit in git(
            "log",
            "--no-show-signature",
            "--format=%H",
            "--full-history",
            "--no-textconv",
            f"-S{sha256}",
            "--",
            LOCK_FILE,
        ).split():
            with suppress(CatalogError, *MALFORMED):
                lock = json.loads(os.fsencode(git("cat-file", "blob", f"{commit}:./{LOCK_FILE}")))
                if lock["skills"][name]["sha256"] == sha256:
                    return True
    return False
