import errno
import os
import stat
import subprocess
import sys
import time

from skillsearch._util.files import KEEP_FOLDERS, evict_unused, is_draft, remove_tree, write_atomically

KILLED = """
import os, pathlib, sys
from skillsearch._util.files import write_atomically
write_atomically(pathlib.Path(sys.argv[1]), (os._exit(9) for _ in "x"))
"""


def test_a_killed_write_leaves_the_old_file_and_a_draft_that_a_later_write_removes(tmp_path):
    path = tmp_path / "SKILL.md"
    path.write_text("old")
    own = tmp_path / ".notes.tmp"
    own.write_text("the user's")
    subprocess.run([sys.executable, "-c", KILLED, path], check=False)
    (draft,) = (file for file in tmp_path.iterdir() if is_draft(file.name))
    assert path.read_text() == "old"
    write_atomically(path, [b"new"])
    assert draft.exists()  # it may belong to a running process
    for file in (draft, own):
        os.utime(file, (0, 0))
    write_atomically(path, [b"newer"])
    assert set(tmp_path.iterdir()) == {path, own}


def test_eviction_spares_what_was_used_today_however_much_that_is(tmp_path):
    def make(name, days):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (time.time() - days * 86_400,) * 2)

    make("last week", 7)
    make("last year", 365)
    evict_unused(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["last week"]
    for number in range(KEEP_FOLDERS + 5):
        make(str(number), 0.5)
    evict_unused(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == set(map(str, range(KEEP_FOLDERS + 5)))


def test_read_only_files_are_removed_as_on_windows(tmp_path, monkeypatch):
    unlink = os.unlink

    def unlink_if_writable(path, *, dir_fd=None):
        if not os.stat(path, dir_fd=dir_fd).st_mode & stat.S_IWUSR:
            raise PermissionError(errno.EACCES, "Access is denied")
        unlink(path, dir_fd=dir_fd)

    (tmp_path / "mirror/objects").mkdir(parents=True)
    (tmp_path / "mirror/objects/pack").touch(0o444)
    (tmp_path / "outside").touch(0o444)
    (tmp_path / "mirror/link").symlink_to(tmp_path)
    monkeypatch.setattr(os, "unlink", unlink_if_writable)
    remove_tree(tmp_path / "mirror")
    assert [(path.name, stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.iterdir()] == [("outside", 0o444)]
