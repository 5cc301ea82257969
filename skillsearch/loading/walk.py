"""Walks the files of a folder, such as a skill's own. No link is followed: a link counts as a file."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from skillsearch._util.paths import StrPath


class Folder(NamedTuple):
    """One folder's entries, in order of name. The walk goes on into those that are left in `subfolders`."""

    path: str
    prefix: str  # its path from the top, with a slash after each name
    files: dict[str, os.DirEntry[str]]
    subfolders: list[str]


def walk_folders(top: StrPath, *, strict: bool = False) -> Iterator[Folder]:
    """`top` and each folder under it, the shallowest first. One that cannot be read is skipped, unless `strict`."""
    waiting = deque([Folder(os.fspath(top), "", {}, [])])
    while waiting:
        folder = waiting.popleft()
        try:
            with os.scandir(folder.path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            if strict:
                raise
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folder.subfolders.append(entry.name)
            else:
                folder.files[entry.name] = entry
        yield folder
        for name in folder.subfolders:
            waiting.append(Folder(os.path.join(folder.path, name), f"{folder.prefix}{name}/", {}, []))


def walk_files(
    top: StrPath, skip_folder: Callable[[str], bool] = lambda name: False, *, strict: bool = False
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each file of `walk_folders`, after its path from the top."""
    for folder in walk_folders(top, strict=strict):
        folder.subfolders[:] = [name for name in folder.subfolders if not skip_folder(name)]
        for name, entry in folder.files.items():
            yield folder.prefix + name, entry
