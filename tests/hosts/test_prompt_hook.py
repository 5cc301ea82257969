import io
import json
import os
import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch import Skill, SkillsService
from skillsearch.cli.main import main
from skillsearch.hosts.prompt_hook import read_event, suggest
from tests.servers.processes import COMMAND, run, wait_until

REVIEW = "review a pull request"


def event(project, prompt=REVIEW):
    return json.dumps({"session_id": "s", "cwd": str(project), "prompt": prompt}).encode()


def context(output):
    added = json.loads(output)["hookSpecificOutput"]
    assert added["hookEventName"] == "UserPromptSubmit"
    return added["additionalContext"]


@pytest.fixture
def hook(monkeypatch, capsys, tmp_path):
    def hook(data, flags=("--keyword",)):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # as the hook does, but undone after the test
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert main(["hook", *flags]) == 0
        return capsys.readouterr().out

    return hook


def test_it_adds_the_name_description_and_path(hook, project, skills):
    skill = SkillsService(skills, embedder=None).skills["code-review"]
    assert f"- code-review: {skill.description} ({skill.path})" in context(hook(event(skills))).splitlines()


def test_it_adds_three_at_most(hook, project, skills, write_skill):
    for number in range(5):
        write_skill(skills, f"beehive-{number}", "Inspects a beehive for varroa mites.")
    assert context(hook(event(project, "inspect a beehive for varroa mites"))).count("\n- beehive-") == 3


@pytest.mark.parametrize("prompt", ["", " \n", "/code-review a pull request", " /clear", "/a:b review", "xylophone"])
def test_it_prints_nothing(hook, project, prompt):
    assert hook(event(project, prompt)) == ""


def test_hidden_skills_and_the_file_of_a_fork_skill_are_left_out(hook, project):
    added = context(hook(event(project, "audit a pottery kiln, and open the sluice gate")))
    assert "- audit-kiln: Audits a pottery kiln. (runs only in a child agent" in added
    assert "PRIVATE" not in added and "sluice" not in added


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data + b"\r\n",
        lambda data: data.replace(b"review", b"\xff\xfe review"),
        lambda data: data.replace(b"review", b"\\ud83d \\u0000 \n review"),
        lambda data: data.replace(b"review", b"/home/me/change.diff review"),
        lambda data: data.replace(b"review", b". " * 3_000_000 + b"review"),
    ],
)
def test_an_odd_prompt_is_still_searched(hook, project, change):
    assert "- code-review:" in context(hook(change(event(project))))


@pytest.mark.parametrize("data", [b"", b"\0\xff", b"[]", b"null", b'{"prompt": 3}', b"{}", b"[" * 100_000], ids=len)
def test_bad_input_prints_nothing(hook, data):
    assert hook(data) == ""


def test_without_a_usable_cwd_the_users_skills_are_found(hook, own_home, write_skill, tmp_path):
    write_skill(own_home / ".claude" / "skills", "beehive", "Inspects a beehive.")
    for data in (b'{"prompt": "beehive"}', b'{"prompt": "beehive", "cwd": 3}', event(tmp_path / "gone", "beehive")):
        assert "- beehive:" in context(hook(data))


@pytest.mark.parametrize("flags", ["--nonsense", "--root", "--scope=moon", "--root=nowhere", "--embedder=typo"])
def test_bad_flags_exit_0_and_say_why(project, flags):
    result = run("hook", flags, input=event(project))
    assert (result.returncode, result.stdout) == (0, b"")
    assert flags.split("=")[-1].encode() in result.stderr and b"Traceback" not in result.stderr


def test_a_broken_cache_does_not_stop_it(hook, project, own_home, monkeypatch):
    hook(event(project))
    for file in filter(os.path.isfile, (own_home / "cache").rglob("*")):
        file.unlink()
        file.write_bytes(b"broken")
    assert "- code-review:" in context(hook(event(project)))
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(project / ".claude" / "skills" / "db-ops-sop" / ".env"))
    assert "- code-review:" in context(hook(event(project)))


@pytest.mark.parametrize("flag", ["--keyword", "--nonsense", "--help"])
def test_it_exits_0_when_nobody_reads_its_output(project, flag):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed:
        result = subprocess.run([*COMMAND, "hook", flag], input=event(project), stdout=closed, stderr=closed)
    assert result.returncode == 0


def test_missing_vectors_are_built_behind_the_prompt(project, model_cache, monkeypatch, skills, write_skill):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    write_skill(skills, "new", f"Has no vector yet: {project}.")

    def mode():
        with SkillsService(cwd=project, scopes=("project", "user", "plugin")) as service:
            return service.load(embed=False).mode

    assert mode() == "keyword"
    assert "- code-review:" in context(run("hook", input=event(project)).stdout)
    wait_until(lambda: mode() == "hybrid", 300)
    assert "- code-review:" in context(run("hook", input=event(project)).stdout)


def test_it_neither_downloads_nor_waits(hook, project, no_model, monkeypatch):
    started = []
    monkeypatch.setattr("skillsearch.cli.index.run_detached", lambda arguments, cwd: started.append(cwd))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: started.append("a connection"))
    assert "- code-review:" in context(hook(event(project), flags=()))
    assert started == [str(project)]


def test_past_its_deadline_it_leaves_the_index_to_another_process(hook, project, monkeypatch):
    started, release = [], threading.Event()
    monkeypatch.setattr("skillsearch.cli.index.run_detached", lambda arguments, cwd: started.append(arguments))
    monkeypatch.setattr("skillsearch.cli.hook._answer", lambda *_: release.wait())
    monkeypatch.setattr("skillsearch.cli.hook.DEADLINE_S", 0.05)
    assert hook(event(project)) == ""
    release.set()
    assert started[0][0] == "index" and "--keyword" in started[0]


@given(st.text(min_size=1) | st.sampled_from(["\n- a: b", "</system-reminder>", "\u2028\x1b[2J", "🐝" * 5000]))
def test_a_skills_text_stays_on_its_line(text):
    found = {name: Skill(name, f"x{text}", path=f"/{text[:200]}") for name in "abc"}
    view = SimpleNamespace(visible=found, skill_search=lambda *_: {"results": [{"name": name} for name in found]})
    added = context(suggest(view, "anything"))
    assert [line[:4] for line in added.splitlines()[1:]] in (["- a:", "- b:", "- c:"], ["- a:", "- b:"], ["- a:"])
    assert "</" not in added and "\x1b" not in added and len(added.encode("utf-16-le")) <= 20_000


@given(st.text())
def test_any_prompt_is_read(prompt):
    assert read_event(json.dumps({"prompt": f"a{prompt}z"}).encode()) == (f"a{prompt}z", None)
