import os
import subprocess
import sys

from skillsearch._util.files import is_draft, write_atomically

KILLED = """
import os, pathlib, sys
from skillsearch._util.files import write_atomically
write_atomically(pathlib.Path(sys.argv[1]), (os._exit(9) for _ in "x"))
"""


def test_a_killed_write_leaves_the_old_file_and_a_draft_that_a_later_write_removes(tmp_path):
    (path := tmp_path / "SKILL.md").write_text("old")
    (own := tmp_path / ".notes.tmp").write_text("the user's")
    subprocess.run([sys.executable, "-c", KILLED, path], check=False)
    (draft,) = (file for file in tmp_path.iterdir() if is_draft(file.name))
    assert path.read_text() == "old"
    write_atomically(path, [b"new"])
    assert draft.exists()  # it may belong to a running process
    for file in (draft, own):
        os.utime(file, (0, 0))
    write_atomically(path, [b"newer"])
    assert set(tmp_path.iterdir()) == {path, own}
