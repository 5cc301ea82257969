import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch.hosts.shell import join_posix, join_powershell, split_posix

WORDS = [
    *("--for=codex", "-k=2", "--min-score=0.90", "--root=.claude/skills", "--embedder=openai:a", "-a.b", "0.90", "1kb"),
    *(
        "--root=my skills",
        "it's",
        "Jo’s",
        '"a"',
        "$HOME",
        "`a`",
        "a,b",
        "@a",
        "a;b&c|d",
        "(a)",
        "#a",
        "*",
        "~a",
        "技能",
    ),
]


@pytest.mark.parametrize(("shell", "join"), [("sh", join_posix), ("pwsh", join_powershell)])
def test_the_shell_passes_each_word_unchanged(tmp_path, shell, join):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    python = tmp_path / "Jo's $python é"
    python.symlink_to(sys.executable)
    line = join([str(python), "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *WORDS])
    assert json.loads(subprocess.check_output([shell, "-c", line], stdin=subprocess.DEVNULL)) == WORDS


def test_powershell_gets_quotes_only_where_it_needs_them():
    assert join_powershell(["C:/bin/python.exe", "-P", "--root=a/b"]) == "C:/bin/python.exe -P --root=a/b"
    assert join_powershell(["C:/José/python.exe", "Jo’s", "$a", "a,b"]) == "& 'C:/José/python.exe' 'Jo’’s' '$a' 'a,b'"


@given(st.lists(st.text(st.characters(exclude_characters="\\")) | st.sampled_from(WORDS)))
def test_a_line_is_read_back(words):
    assert split_posix(join_posix(["/my python", *words])) == ["/my python", *words]
