import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch import Skill
from skillsearch.loading.file_patterns import is_for_other_files


def rules_out(paths, message, project):
    return is_for_other_files(Skill("hive-style", "Style.", frontmatter={"paths": paths}), message, [project])


@pytest.mark.parametrize(
    ("paths", "fitting", "other"),
    [
        ("**/*.rs", "fix src/lib.rs.", "fix app/main.py."),
        ("*.rs", "fix `src/lib.rs:12` and main.py", "fix @app/main.py, please"),
        ("**/*.go, *.{ts,tsx}", "fix ./web/Button.tsx", "fix (web/button.css)"),
        (["src/api/**"], "fix src\\api\\users.ts", "fix src/web/users.ts"),
        (["src/api/"], "fix users.ts", "fix web/users.ts"),
        (["src/**/*.ts"], "fix users.ts", "fix users.py"),
        (["src/**", "!src/old/**"], "fix src/new/a.py", "fix src/old/a.py"),
        (["/web/*.ts"], "fix PROJECT/web/a.ts", "fix PROJECT/lib/web/a.ts"),
        (["Dockerfile", "*.bzl"], "copy main.py in the Dockerfile", "fix notes.odd"),
        (["web/**"], "move web/ to main/a.py", "修复 main/a.py 里的错误"),
    ],
)
def test_only_a_message_about_other_files_rules_a_skill_out(tmp_path, paths, fitting, other):
    (tmp_path / "notes.odd").touch()
    assert not rules_out(paths, fitting.replace("PROJECT", str(tmp_path)), tmp_path)
    assert rules_out(paths, other.replace("PROJECT", str(tmp_path)), tmp_path)


@pytest.mark.parametrize(
    "message",
    [
        "use errors.Is, e.g. in v1.2 and/or later",
        "port the Node.js service that calls res.json()",
        "see https://example.com/guide.html and github.com/spf13/cobra",
        "apply hive-style to main.py",
    ],
)
def test_what_only_looks_like_a_file_rules_nothing_out(tmp_path, message):
    assert not rules_out("**/*.go", message, tmp_path)


@given(st.text("*{},![]/\\.a") | st.lists(st.text()) | st.just("{a,b}" * 40), st.text())
def test_any_patterns_and_message_get_an_answer(tmp_path_factory, paths, text):
    assert rules_out(paths, f"{text} a/b.py", tmp_path_factory.getbasetemp()) in (True, False)
