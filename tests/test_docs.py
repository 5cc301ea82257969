"""The tutorial and every Python example in the manual run, and every link leads somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillsearch.cli.main import COMMANDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NO_TELEMETRY = ("DO_NOT_TRACK", "PYDANTIC_AI_NO_VERSION_CHECK", "OPENAI_AGENTS_DISABLE_TRACING")
RUN = """
import ast, asyncio, sys
code = compile(sys.stdin.buffer.read(), "example", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if running := eval(code, {"__name__": "example"}):
    asyncio.run(running)
"""


def examples(page, language="python"):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, sample_skills, sample_services, model_cache):
    shutil.copytree(sample_skills, tmp_path / ("fixtures" if page.name == "README.md" else ".claude") / "skills")
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    environment = os.environ | dict.fromkeys(NO_TELEMETRY, "1") | {"SKILLSEARCH_CACHE_DIR": str(model_cache)}
    command = [sys.executable, "-c", RUN]
    done = subprocess.run(command, input=examples(page).encode(), cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_the_tutorial_runs_and_its_gate_needs_the_teaching(tmp_path, sample_services, model_cache):
    def run(command):
        arguments = shlex.split(command)
        if arguments[0] == "skillsearch":
            arguments = [sys.executable, "-m", *arguments]
        environment = os.environ | {"SKILLSEARCH_CACHE_DIR": str(model_cache)}
        return subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)

    page = ROOT / "docs" / "tutorial.md"
    (tmp_path / "requests.jsonl").write_text(examples(page, "json"))
    steps = re.findall(r"^\$ (.*)\n([^$]*)", examples(page, "console"), re.MULTILINE)
    for command, shown in steps:
        done = run(command)
        assert done.returncode == 0, done.stderr
        pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
        assert re.search(pattern, done.stdout, re.DOTALL), done.stdout
    (tmp_path / "skillsearch.examples.jsonl").unlink()
    assert run(steps[-1][0]).returncode == 1


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
        assert not anchor or anchor in anchors(page.parent / target if target else page), anchor


def test_every_command_and_variable_is_in_the_manual():
    manual = (ROOT / "docs" / "cli.md").read_text("utf-8")
    source = "".join(path.read_text("utf-8") for path in (ROOT / "skillsearch").rglob("*.py"))
    assert [
        name for name in [*COMMANDS, *re.findall(r'"(SKILLSEARCH_[A-Z_]+)"', source)] if f"`{name}" not in manual
    ] == []


def test_nothing_tells_users_to_install_the_bare_name():
    files = [*PAGES, *(ROOT / "skillsearch").rglob("*.py"), *(ROOT / "skillsearch").rglob("*.md")]
    assert [file.name for file in files if re.search(r"install [\"']?skillsearch\b", file.read_text("utf-8"))] == []
