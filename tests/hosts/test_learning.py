"""`learn`, the yes in `setup`, and the commands that record turns or rank by them."""

import io
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import httpx
import numpy as np
import pytest
from mcp import Client, StdioServerParameters

from skillsearch.cli.main import main
from skillsearch.cli.options import open_service
from skillsearch.state.consent import Consent
from skillsearch.state.turns import TurnStore, turns_folder
from tests.hosts.rows import (
    CLAUDE_DONE,
    append,
    claude_command,
    claude_session,
    claude_tool,
    claude_user,
    codex_read,
    codex_session,
    codex_typed,
)
from tests.servers.processes import COMMAND, listening, run, wait_until

IDIOM = "zorble the flumph"
NOTES = claude_tool("Skill", skill="release-notes")


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    monkeypatch.setattr("skillsearch.cli.setup.open_service", partial(open_service, embedder=None))


@pytest.fixture
def say(capsys):
    """Runs a command, and returns its output."""

    def say(words):
        assert main(words.split()) == 0
        return capsys.readouterr().out

    return say


@pytest.fixture
def learn(say):
    return lambda flags="--keyword": json.loads(say(f"learn --json {flags}"))


@pytest.fixture
def hook(project, say, monkeypatch):
    """What it would leave to a detached process is done before it returns."""
    started = []
    monkeypatch.setattr("skillsearch.cli.index.run_detached", lambda arguments, cwd: started.append(arguments))

    def hook(transcript=None, flags="--keyword --for=claude-code", **fields):
        event = {"session_id": os.urandom(8).hex(), "cwd": str(project), "transcript_path": str(transcript)} | fields
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(event).encode())))
        output = say(f"hook {flags}")
        while started:
            assert main(started.pop()) == 0
            say("list --keyword")  # takes that output away
        return output

    return hook


@pytest.fixture
def history(project, own_home):
    """Twenty sessions in which a team's own words needed one skill."""
    for number in range(20):
        rows = [claude_user(project, IDIOM), NOTES, claude_user(project, "fix the typo in main")]
        claude_session(own_home, number, *rows)


def stored():
    return [turn.skills for turn in TurnStore(turns_folder(), "keyword").read(0).turns.values()]


def now():
    return datetime.now(UTC).isoformat()


def on_a_terminal(monkeypatch, typed):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    for stream in (sys.stdin, sys.stdout):
        monkeypatch.setattr(stream, "isatty", lambda: True, raising=False)


@pytest.mark.parametrize("flags", ["--keyword", ""])
def test_what_is_learned_is_used_until_it_is_forgotten(history, learn, hook, say, model_cache, monkeypatch, flags):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    say(f"index --for=claude-code {flags}")
    assert "release-notes" not in hook(prompt=IDIOM, flags=flags)
    assert learn(flags)["learned"] == 40
    assert "release-notes" in hook(prompt=IDIOM, flags=flags)
    hit = json.loads(say(f"search {IDIOM} --min-score=0 --json {flags}"))["results"][0]
    assert hit["name"] == "release-notes"
    assert learn("--forget") == {"forgotten": True, "learning_in": []}
    assert not turns_folder().exists()
    assert "release-notes" not in hook(prompt=IDIOM, flags=flags)


def test_each_embedder_learns_each_turn_once(history, learn, model_cache, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    assert [learn(flags)["learned"] for flags in ("--keyword", "", "--keyword", "")] == [40, 40, 0, 0]
    learn("--forget --keyword")
    assert learn("")["learned"] == 40


def test_a_session_that_grows(project, own_home, learn):
    session = claude_session(own_home, "a", claude_user(project, "one"), claude_user(project, IDIOM, timestamp=now()))
    report = learn()
    assert (report["learned"], report["unfinished"]) == (1, 1)
    append(session, NOTES, CLAUDE_DONE)
    report = learn()
    assert (report["learned"], report["known"], report["unfinished"]) == (1, 1, 0)
    assert stored() == [(), ("release-notes",)]


def test_commands_folders_and_credentials(project, own_home, skills, learn):
    (skills / "code-review").rename(skills / "reviews")
    rows = [claude_command(project, "model", "opus"), claude_command(project, "reviews", "my \ud83d change")]
    claude_session(own_home, "a", *rows, claude_user(project, "the password is hunter2"), NOTES)
    codex_session(own_home, project, "b", *codex_typed("look at xyzzy"), codex_read("reviews"), codex_read("gone"))
    report = learn()
    assert (report["sessions"], report["turns"], report["learned"], report["skipped"]) == (2, 3, 2, 1)
    assert sorted(stored()) == [("code-review",), ("reviews",)]  # each by its host's name for it
    assert learn()["known"] == 3
    kept = b"".join(os.fsencode(path.name) + path.read_bytes() for path in (own_home / "state").rglob("*.*"))
    assert not any(text in kept for text in (b"xyzzy", b"hunter2", b"rollout", os.fsencode(project)))


def test_runs_at_the_same_time_learn_each_turn_once(history, project):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: run("learn", "--keyword", "--json", cwd=project), range(3)))
    assert sorted(json.loads(result.stdout)["learned"] for result in runs) == [0, 0, 40]
    assert len(stored()) == 40


@pytest.mark.parametrize("last_step", ["None", "add(*arguments)"], ids=["before storing", "after storing"])
@pytest.mark.parametrize("batch", [1, 2])
def test_a_kill_neither_loses_nor_repeats_a_turn(history, project, learn, last_step, batch):
    script = f"""
import itertools, os
from skillsearch.cli.main import main
from skillsearch.hosts import learning
from skillsearch.state.turns import TurnStore
add, calls = TurnStore.add, itertools.count(1)
TurnStore.add = lambda *arguments: ({last_step}, os._exit(9)) if next(calls) == {batch} else add(*arguments)
learning.BATCH_TURNS = 15
main(["learn", "--keyword"])
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=project).returncode == 9
    learn()
    assert stored() == [("release-notes",), ()] * 20


def test_a_deleted_store_is_learned_again(history, learn):
    learn()
    next(path for path in turns_folder().iterdir() if "ledger" not in path.name).unlink()
    assert [learn()["learned"], learn()["learned"]] == [40, 0]


def test_a_dry_run_reports_and_stores_nothing(project, own_home, learn, say):
    rows = [claude_user(project, "review a pull request"), claude_tool("Skill", skill="code-review")]
    rows += [
        claude_user(project, IDIOM),
        NOTES,
        claude_user(project, IDIOM),
        NOTES,
        claude_command(project, "api-design"),
    ]
    rows += [claude_user(project, "token: hunter2"), claude_tool("Skill", skill="meeting-minutes")]
    claude_session(own_home, "a", *rows)
    report = learn("--keyword --dry-run")
    counts = {skill["name"]: (skill["offered"], skill["loaded"], skill["missed"]) for skill in report["skills"]}
    assert [counts[name] for name in ("code-review", "release-notes", "api-design")] == [
        (1, 1, 0),
        (0, 1, 1),
        (0, 1, 0),
    ]
    assert report["missed"] == [
        {"skill": "release-notes", "message": IDIOM},
        {"skill": "meeting-minutes", "message": None},
    ]
    assert "git-recovery" in report["never_used"] and not {"api-design", "open-sluice"} & {*report["never_used"]}
    assert f"release-notes: {IDIOM}" in say("learn --keyword --dry-run")
    assert not (own_home / "state").exists()


@pytest.mark.parametrize("flags", ["", "--dry-run"])
def test_no_past_prompt_goes_to_a_remote_embedder(history, learn, monkeypatch, flags):
    sent = []

    class Remote:
        fingerprint = "remote"

        def embed_query(self, text):
            sent.append(text)
            return np.random.default_rng(len(text)).random(8, np.float32)

        def embed_documents(self, texts):
            return np.array(list(map(self.embed_query, texts)))

    monkeypatch.setattr("skillsearch.embedding.factory.open_embedder", lambda *_: Remote())
    assert learn(f"--embedder=openai:any {flags}")["turns"] == 40
    assert not any("flumph" in text for text in sent)


def test_with_nothing_to_learn_it_says_so(project, own_home, skills, say, capsys, no_model):
    assert "no past turns" in say("learn") and "no past turns" in say("learn --dry-run")
    assert not (own_home / "state").exists()
    assert "had learned nothing" in say("learn --forget")
    claude_session(own_home, "a", claude_user(project, IDIOM))
    shutil.rmtree(skills)
    assert main(["learn", "--keyword"]) == main(["learn", "--for=cursor"]) == 1
    assert "no skills here" in capsys.readouterr().err


@pytest.mark.parametrize(("typed", "answer"), [("y\n", True), (" YES\n", True), ("\n", False), ("yep?\n", False)])
def test_setup_asks_once_on_a_terminal(say, monkeypatch, typed, answer):
    on_a_terminal(monkeypatch, typed)
    output = say("setup claude-code")
    assert output.index("no text") < output.index("[y/N]")
    assert Consent("claude-code").answer() is answer
    on_a_terminal(monkeypatch, "n\n" if answer else "y\n")
    assert "[y/N]" not in say("setup claude-code") + say("setup claude-code --project") + say("setup cursor")
    assert Consent("claude-code").answer() is answer


def test_without_an_answer_learning_is_off(say, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    assert "Learning is off. To turn it on: skillsearch setup codex --learn" in say("setup codex")
    on_a_terminal(monkeypatch, "")
    assert "Learning is off." in say("setup codex")
    say("setup codex --learn --print")
    assert Consent("codex").answer() is None


@pytest.mark.parametrize(
    ("runs", "here", "elsewhere"),
    [
        (["--learn", ""], True, True),
        (["--learn", "--no-learn"], False, False),
        (["--learn", "--undo", ""], False, False),
        (["--project --learn"], True, False),
        (["--project --learn", "--project --undo"], False, False),
        (["--project --learn", "--no-learn"], False, False),
        (["--project --learn", "--undo"], False, False),
        (["--no-learn", "--project --learn"], True, False),
        (["--learn", "--project --no-learn", "--learn", "--project --undo"], False, True),
    ],
)
def test_where_an_answer_holds(say, tmp_path, runs, here, elsewhere):
    for flags in runs:
        say(f"setup claude-code {flags}")
    assert (bool(Consent("claude-code").answer()), bool(Consent("claude-code", tmp_path).answer())) == (here, elsewhere)
    assert not Consent("codex").answer()


def test_the_yes_is_in_no_file_of_the_project(project, say):
    say("setup claude-code --project --no-learn")
    before = {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}
    say("setup claude-code --project --learn")
    assert {path: path.read_bytes() for path in project.rglob("*") if path.is_file()} == before


def test_the_hook_records_nothing_without_a_yes_for_its_host(project, own_home, hook, say, learn):
    session = claude_session(own_home, "a", claude_user(project, "one"))
    learn()
    say("setup codex --learn")
    append(session, claude_user(project, IDIOM), NOTES)
    hook(session, prompt="next")
    hook(session, hook_event_name="SessionEnd")
    assert stored() == [()]


@pytest.mark.parametrize("is_written_first", [False, True])
def test_the_hook_records_each_finished_turn_once(project, own_home, hook, say, learn, is_written_first):
    say("setup claude-code --learn")
    session = claude_session(own_home, "a")
    expected = []
    for prompt, name in [(IDIOM, "release-notes"), ("look at this", "code-review"), ("and that", "api-design")]:
        row = claude_user(project, prompt, timestamp=now())
        if is_written_first:
            append(session, row)
        hook(session, prompt=prompt)
        if not is_written_first:
            append(session, row)
        hook(session, hook_event_name="PostCompact")
        assert stored() == expected
        append(session, claude_tool("Skill", skill=name))
        expected.append((name,))
    hook(session, hook_event_name="SessionEnd")
    append(session, CLAUDE_DONE)
    assert learn()["known"] == 3
    assert stored() == expected


def test_the_hook_does_not_bring_back_what_was_forgotten(project, own_home, hook, say):
    say("setup claude-code --learn")
    session = claude_session(own_home, "a", claude_user(project, IDIOM, timestamp=now()), NOTES)
    hook(session, prompt="next")
    assert "still on in claude-code" in say("learn --forget")
    append(session, claude_user(project, "next", timestamp=now()))
    hook(session, hook_event_name="SessionEnd")
    assert stored() == [()]


def test_the_hooks_own_process_leaves_the_work_to_another(project, own_home, say):
    say("setup codex --learn")
    session = codex_session(own_home, project, "a", *codex_typed(IDIOM), codex_read("release-notes"))
    event = {"hook_event_name": "SessionEnd", "cwd": str(project), "transcript_path": str(session)}
    assert run("hook", "--keyword", input=json.dumps(event).encode(), cwd=own_home).stderr == b""
    wait_until(stored, 60)
    assert json.loads(say("learn --keyword --json"))["known"] == 1


def test_an_idle_hook_does_nothing(project, own_home, hook, say, monkeypatch):
    say("setup claude-code --learn")
    session = claude_session(own_home, "a", claude_user(project, IDIOM), NOTES)
    before = sorted(own_home.rglob("*"))
    monkeypatch.setenv("SKILLSEARCH_IDLE", "1")
    assert hook(session, prompt="review a pull request") == ""
    assert sorted(own_home.rglob("*")) == before


async def test_only_the_server_on_stdio_ranks_by_what_is_learned(history, project, learn):
    async def found(client):
        result = await client.call_tool("skill_search", {"query": IDIOM, "min_score": 0})
        return [hit["name"] for hit in result.structured_content["results"]]

    arguments = [*COMMAND[1:], "mcp", "--keyword"]
    async with Client(StdioServerParameters(command=COMMAND[0], args=arguments, cwd=project, env=os.environ)) as client:
        assert await found(client) == []
        learn()
        assert await found(client) == ["release-notes"]
    with listening("mcp", "--keyword", cwd=project) as url:
        async with Client(url) as client:
            assert await found(client) == []
    with listening("serve", "--keyword", cwd=project) as url:
        assert httpx.get(f"{url}/v1/skills", params={"query": IDIOM, "min_score": 0}).json()["results"] == []
    assert len(stored()) == 40
