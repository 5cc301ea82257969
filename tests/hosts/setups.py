"""What the tests of `setup` and `doctor` share."""

from functools import partial

import pytest

from skillsearch.cli.main import main
from skillsearch.cli.options import open_service
from tests.hosts.files import put, read

MODULE = ["-P", "-m", "skillsearch"]


@pytest.fixture(autouse=True)
def in_the_project(project, tmp_path, monkeypatch):
    """The home folder then holds nothing but the hosts' files. The index is by keyword, to be quick."""
    monkeypatch.chdir(project)
    monkeypatch.setattr("skillsearch.cli.setup.open_service", partial(open_service, embedder=None))
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(tmp_path / "state"))
    for name in ("SLASH_COMMAND_TOOL_CHAR_BUDGET", "GEMINI_CLI_HOME", "CLAUDE_PROJECT_DIR", "COPILOT_CLI"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def many(skills, write_skill):
    """Enough skills to make a long listing."""
    for number in range(100):
        write_skill(skills, f"a-skill-with-quite-a-long-name-{number:02}", "Does one of many things. " * 5)


def setup(arguments):
    return main(["setup", *arguments.split()])


def files(*folders):
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


def texts(*folders):
    return {path: data for path, (data, _) in files(*folders).items()}


def hooks(path, event="UserPromptSubmit"):
    return [hook for group in read(path)["hooks"][event] for hook in group.get("hooks", [group])]


def change(path, edit):
    content = read(path)
    edit(content)
    put(path, content)
