"""Reading a commit straight from git's objects. Nothing is checked out, so no link, filter or hook can act."""

import os
import re
import stat
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from skillsearch.catalog.git.run import start_git
from skillsearch.errors import CatalogError

MAX_TREE_BYTES = 64 << 20
MAX_LINK_BYTES = 4096
MAX_LINK_HOPS = 40
SUBMODULE_MODE = 0o160000
_TREE_ENTRY = re.compile(rb"([0-7]+) ([^\0]*)\0(.{20})", re.DOTALL)


class TooLargeError(CatalogError):
    """An object, or a skill, past its limit."""


class Node(NamedTuple):
    """An entry of a git tree."""

    mode: int
    id: str

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_submodule(self) -> bool:
        return self.mode == SUBMODULE_MODE

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Resolved(NamedTuple):
    path: str  # without links
    node: Node


class Objects:
    """Reads objects through one `git cat-file`, started at the first read and kept until `close`."""

    def __init__(self, repository: Path) -> None:
        self._repository = repository
        self._git: subprocess.Popen[bytes] | None = None

    def read(self, name: str, limit: int) -> bytes:
        git = self._git = self._git or start_git("--git-dir", self._repository, "cat-file", "--batch")
        assert git.stdin and git.stdout
        with suppress(OSError):  # if git has exited, its empty answer is reported below
            git.stdin.write(f"{name}\n".encode())
            git.stdin.flush()
        header = git.stdout.readline().split()
        size = int(header[2]) if len(header) == 3 else -1
        if 0 <= size <= limit:
            data = git.stdout.read(size + 1)  # a line end follows the object
            if len(data) > size:
                return data[:size]
        self.close()
        if size > limit:
            raise TooLargeError(f"it has {size:,} bytes, over the limit of {limit:,}")
        raise CatalogError(f"the copy of a source in {self._repository} is damaged; run: skillsearch source sync")

    def close(self) -> None:
        git = self._git
        self._git = None
        if git:
            with suppress(OSError), git:
                git.kill()


class Tree:
    """The files of one commit."""

    def __init__(self, objects: Objects, commit: str) -> None:
        self.objects = objects
        self.commit = commit
        self._root = Node(stat.S_IFDIR, f"{commit}^{{tree}}")
        self._folders: dict[str, dict[str, Node]] = {}

    def entries(self, folder: Node) -> dict[str, Node]:
        if folder.id not in self._folders:
            found = _TREE_ENTRY.findall(self.objects.read(folder.id, MAX_TREE_BYTES))
            self._folders[folder.id] = {os.fsdecode(name): Node(int(mode, 8), id.hex()) for mode, name, id in found}
        return self._folders[folder.id]

    def resolve(self, path: str) -> Resolved | None:
        """Follow the links in `path`. None if it leads to nothing, or out of the repository."""
        trail = [Resolved("", self._root)]
        waiting = path.split("/")[::-1]
        hops = 0
        while waiting:
            name = waiting.pop()
            here = trail[-1]
            if name in ("", "."):
                continue
            if name == ".." and len(trail) > 1:
                trail.pop()
                continue
            if name == ".." or not here.node.is_folder or name not in self.entries(here.node):
                return None
            node = self.entries(here.node)[name]
            if not node.is_link:
                trail.append(Resolved(join(here.path, name), node))
                continue
            try:
                target = os.fsdecode(self.objects.read(node.id, MAX_LINK_BYTES))
            except TooLargeError:
                return None
            hops += 1
            if target.startswith("/") or hops > MAX_LINK_HOPS:
                return None
            waiting += target.split("/")[::-1]
        return trail[-1]


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name
