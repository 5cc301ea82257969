import json
import os
import tracemalloc
from datetime import UTC, datetime

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from skillsearch import Skill
from skillsearch.hosts import sessions
from skillsearch.hosts.sessions import read_turns, session_files
from skillsearch.loading.hosts import HOSTS
from skillsearch.teaching.prompt import write_prompt
from tests.hosts.files import put
from tests.hosts.rows import (
    CLAUDE_DONE,
    append,
    claude,
    claude_command,
    claude_session,
    claude_tool,
    claude_user,
    codex,
    codex_read,
    codex_session,
    codex_typed,
    codex_user,
)


def read(project):
    return read_turns(session_files(HOSTS.values()), project)


def turns(project):
    return [(turn.message, *turn.uses) for turn in read(project)]


def day(number):
    return f"2026-01-{number:02}T10:00:00.000Z"


def test_claude_codes_turns_and_each_kind_of_load(project, own_home):
    queued = {"type": "queued_command", "prompt": [{"type": "text", "text": "and this too"}]}
    claude_session(
        own_home,
        "one",
        {"type": "queue-operation", "content": "make a pr"},
        claude_user(project, "make a pr"),
        claude_tool("Skill", skill="yeet"),
        claude_user(project, [{"type": "tool_result", "content": "Launching skill: yeet"}]),
        claude_user(project, "Base directory for this skill: /a", isMeta=True),
        claude_user(project, "Skills that may fit:\n- lint: Lints. (/a/lint/SKILL.md)"),
        claude_user(project, "a child's task", isSidechain=True),
        claude_tool("Read", file_path="/a/docs/SKILL.md"),
        {"type": "attachment", "attachment": queued},
        claude_tool("mcp__skillsearch__skill_get", name="notes"),
        CLAUDE_DONE,
        claude_user(project, "from another agent", origin={"kind": "peer"}),
        claude_user(project, "<task-notification>done</task-notification>"),
        claude_tool("Skill", skill="for-the-notification"),
        claude_command(project, "qa", "390"),
        claude_command(project, "ship"),
        claude_user(project, "A summary.", isCompactSummary=True),
        claude_user(project, "[Request interrupted by user]"),
        claude_user(project, "yes"),
        claude_user(project, "yes"),
    )
    assert turns(project) == [
        ("make a pr", "yeet", "docs"),
        ("and this too", "notes"),
        ("390", "qa"),
        ("ship", "ship"),
        ("yes",),
        ("yes",),
    ]


def test_codexs_turns_and_each_kind_of_load(project, own_home):
    def kinds(kind):
        return {"internal_chat_message_metadata_passthrough": {"content_item_kinds": [kind]}}

    codex_session(
        own_home,
        project,
        "one",
        codex_user("# AGENTS.md instructions for /a"),
        codex_user("<environment_context>x</environment_context>"),
        *codex_typed("# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nmake a pr"),
        codex(type="message", role="developer", content=[{"text": "Skills that may fit:\n- a (/a/lint/SKILL.md)"}]),
        codex_read("yeet"),
        codex(type="function_call_output", output="/a/listed/SKILL.md"),
        codex(type="custom_tool_call", input="*** Begin Patch\n*** Update File: /a/edited/SKILL.md"),
        *codex_typed("yes"),
        *reversed(codex_typed("yes")),
        codex_user("$qa 390", id="msg_1", **kinds("user.text")),
        codex_user("<skill>\n<name>qa</name>", **kinds("skills.selected_skill_instructions")),
        codex_user("A reminder of the goal.", **kinds("goals.reminder")),
        codex(type="function_call", name="skill_get", arguments='{"name": "notes"}'),
        codex(type="custom_tool_call", name="exec", input="await tools.mcp__skillsearch__skill_get({name: 'docs'})"),
    )
    codex_session(own_home, project, "child", *codex_typed("a child's task"), source={"subagent": "review"})
    assert turns(project) == [("make a pr", "yeet"), ("yes",), ("yes",), ("$qa 390", "qa", "notes", "docs")]


def test_the_prompt_that_asks_a_model_for_examples_is_no_turn(project, own_home):
    prompt = write_prompt(Skill("beehive", "Inspects a beehive."), [])
    claude_session(own_home, "a", claude_user(project, prompt))
    codex_session(own_home, project, "b", *codex_typed(prompt))
    assert turns(project) == []


def test_a_session_belongs_to_the_project_in_which_it_began(project, own_home, tmp_path):
    (project / "vendor/.git").mkdir(parents=True)
    (tmp_path / "link").symlink_to(project)
    ours = [project, project / "deleted/folder", tmp_path / "link"]
    others = [f"{project}-2", str(project).replace(" ", "-"), project.parent, project / "vendor/lib", project / ".."]
    for number, cwd in enumerate([*ours, *others, ".", "", "/\0", "/\ud800"]):
        claude_session(own_home, number, claude_user(cwd, f"{number}"))
        codex_session(own_home, cwd, f"{number}", *codex_typed(f"{number}"))
    claude_session(own_home, "leaves", claude_user(project, "here"), claude_user(tmp_path, "away"))
    claude_session(own_home, "enters", claude_user(tmp_path, "outside"), claude_user(project, "inside"))
    assert sorted(message for (message,) in turns(project)) == ["0", "0", "1", "1", "2", "2", "away", "here"]


def test_moved_archived_and_compressed_sessions_are_read_oldest_first(project, own_home, tmp_path, monkeypatch):
    claude_session(own_home, "a", *(claude_user(project, f"{n}", timestamp=day(n)) for n in (1, 4)))
    archived = codex_session(own_home, project, "b", codex_user("3") | {"timestamp": day(3)})
    put(own_home / ".codex/archived_sessions" / archived.name, archived.read_bytes())
    archived.unlink()
    packed = codex_session(own_home, project, "c", codex_user("2") | {"timestamp": day(2)})
    keys = [turn.key for turn in read(project)]
    put(packed.with_suffix(".jsonl.zst"), b"".join(map(zstandard.compress, packed.read_bytes().splitlines(True))))
    packed.unlink()
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str((own_home / ".claude").rename(tmp_path / "claude [2]")))
    monkeypatch.setenv("CODEX_HOME", str((own_home / ".codex").rename(tmp_path / "codex")))
    assert turns(project) == [("1",), ("2",), ("3",), ("4",)]
    assert [turn.key for turn in read(project)] == keys


def test_the_copies_in_a_fork_are_no_turns(project, own_home):
    first = claude_user(project, "first")
    claude_session(own_home, "a", first, claude_tool("Skill", skill="yeet"))
    claude_session(own_home, "b", first, claude_user(project, "forked"))
    claude_session(own_home, "c", claude_user(project, "first", forkedFrom={"sessionId": "a"}))
    parent = codex_session(own_home, project, "d", *codex_typed("start"), codex_read("qa"), *codex_typed("left"))
    replayed = map(json.loads, parent.read_text().splitlines()[:4])
    codex_session(own_home, project, "e", *replayed, *codex_typed("right"), forked_from_id="d")
    codex_session(own_home, project, "f", *codex_typed("start"))
    expected = [("first", "yeet"), ("forked",), ("left",), ("right",), ("start",), ("start", "qa")]
    assert sorted(turns(project)) == expected


def test_a_recent_turn_is_over_when_its_host_says_so(project, own_home):
    now = datetime.now(UTC).isoformat()
    in_claude = claude_session(own_home, "a", claude_user(project, "one", timestamp=now))
    in_codex = codex_session(own_home, project, "b", codex_user("two") | {"timestamp": now})
    claude_session(own_home, "c", claude_user(project, "abandoned", timestamp=day(1)))
    assert [turn.is_over for turn in read(project)] == [True, False, False]
    append(in_claude, CLAUDE_DONE)
    append(in_codex, codex("event_msg", type="task_complete"))
    assert [turn.is_over for turn in read(project)] == [True, True, True]


def test_damaged_files_and_lines_cost_only_themselves(project, own_home, caplog):
    good = claude_session(own_home, "a", claude_user(project, "before"))
    with good.open("ab") as file:
        file.write(b'\xff"user"\n["user"]\n{"type": "user", "message": 3}\n"user"' + b"[" * 100_000 + b"\n")
    append(good, claude_user(project, "after", timestamp="soon"))
    with good.open("ab") as file:
        file.write(b'{"type": "user", "half')
    put(own_home / ".codex/sessions/b.jsonl.zst", "not compressed")
    (good.parent / "folder.jsonl").mkdir()
    (good.parent / "dangling.jsonl").symlink_to("gone")
    if hasattr(os, "mkfifo"):
        os.mkfifo(good.parent / "pipe.jsonl")
    assert turns(project) == [("before",), ("after",)]
    assert "b.jsonl.zst" in caplog.text


def test_huge_sessions_take_little_memory(project, own_home, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_TURNS", 10)
    plain = codex_session(own_home, project, "a")
    with zstandard.open(plain.with_suffix(".jsonl.zst"), "wb") as file:
        file.write(plain.read_bytes())
        for _ in range(200):
            file.write(b'"user" ' * 150_000)
        for number in range(100):
            file.write(b"\n" + json.dumps(codex_user(f"{'word ' * 100_000}{number}")).encode())
    tracemalloc.start()
    found = read(project)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [turn.message[-2:] for turn in found] == [f"{number}" for number in range(90, 100)]
    assert peak < 5 * sessions.MAX_LINE_BYTES


WORDS = st.sampled_from(
    """type user assistant message content text payload role session_meta response_item event_msg user_message cwd id
    attachment queued_command prompt origin timestamp source uuid""".split()  # noqa: SIM905
)
VALUES = st.recursive(
    WORDS | st.none() | st.integers(), lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner)
)


@settings(max_examples=60)
@given(changes=st.dictionaries(WORDS, VALUES, max_size=4))
def test_no_shape_of_a_row_stops_the_reading(tmp_path_factory, changes):
    project = tmp_path_factory.mktemp("project").resolve()
    odd = [claude("user", "x") | changes, {"type": "attachment", "attachment": {"type": "queued_command"} | changes}]
    odd += [row | {"payload": row["payload"] | changes} for row in [*codex_typed("x"), codex("session_meta")]]
    path = append(project / "log", claude_user(project, "first"), *odd, claude_user(project, "last"))
    assert read_turns([sessions.SessionFile("codex", path)], project)[-1].message == "last"


@pytest.mark.parametrize("text", ["\ud83d half", "a\u2028b", "审查代码"], ids=ascii)
def test_a_message_is_read_as_typed(project, own_home, text):
    claude_session(own_home, "a", claude_user(project, text))
    assert turns(project) == [(text,)]
