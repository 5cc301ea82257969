"""Turning a source's skill into the project's own."""

import os
from dataclasses import replace

from skillsearch._util.files import write_atomically
from skillsearch.catalog.authoring import edit_skill
from skillsearch.catalog.install.installer import Installs, find_locked
from skillsearch.catalog.install.package import provenance
from skillsearch.catalog.install.resolve import find_offer
from skillsearch.catalog.lockfile import Locked
from skillsearch.catalog.project import Result
from skillsearch.catalog.skill_files import PROVENANCE, File, Files, LocalWorkError, file_digest, read_folder
from skillsearch.catalog.transaction import changing, current_lock
from skillsearch.catalog.validation import check_new_name
from skillsearch.errors import NotFoundError
from skillsearch.loading.io import is_skill_file


def fork_skill(installs: Installs, text: str, new_name: str | None) -> Result:
    """An installed skill is forked as it is now, edits and all; any other comes from its source."""
    if new_name is not None:
        check_new_name(new_name)
    try:
        name, origin = find_locked(current_lock(installs.project), text)
        is_installed = installs.folder(name).is_dir() and not installs.folder(name).is_symlink()
    except NotFoundError:
        is_installed = False
    offer = None if is_installed else find_offer(installs.project, installs.sources, text)
    with changing(installs.project) as change:
        if offer:
            name, (files, origin, warnings) = offer.name, installs.add_to_lock(change, offer)
        else:
            files, warnings = read_folder(installs.folder(name))
        source = change.lock.sources.get(origin.source)
        note = provenance(source.url if source else "skillsearch", origin.commit, origin.path, None)
        if not _has_own_provenance(files, origin):
            files[PROVENANCE] = note
        folder = installs.folder(new_name or name)
        if not offer and folder.name == name:
            write_atomically(folder / PROVENANCE, [files[PROVENANCE].data])
        elif os.path.lexists(folder) or (folder.name != name and folder.name in change.lock.skills):
            raise LocalWorkError(f"there is already a skill at {folder}; give the fork another name")
        else:
            change.put(folder, _renamed(files, new_name) if new_name else files)
        change.lock.skills[folder.name] = replace(origin, fork=True, files={})
    return installs.finish(installs.describe(folder.name, origin, "forked") | {"warnings": warnings}, offer)


def _has_own_provenance(files: Files, origin: Locked) -> bool:
    return PROVENANCE in files and file_digest(files[PROVENANCE].data) != origin.files.get(PROVENANCE)


def _renamed(files: Files, name: str) -> Files:
    return {
        path: File(edit_skill(file.data, {"name": name})) if is_skill_file(path) else file
        for path, file in files.items()
    }
