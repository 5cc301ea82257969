import io
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch import Skill, SkillsService
from skillsearch.cli.main import main
from skillsearch.hosts.hint import HEADING, skill_lines
from skillsearch.hosts.hook_event import parse_fields, read_event
from skillsearch.servers.mcp.startup import McpUsage
from skillsearch.state.usage import UsageLog
from skillsearch.view import SkillView
from tests.hosts.rows import append, claude, claude_command, claude_tool, codex, codex_read, codex_session, codex_user
from tests.servers.processes import COMMAND, run, wait_until

REVIEW = "review a pull request"


def event(project, prompt=REVIEW, **fields):
    return json.dumps({"session_id": os.urandom(8).hex(), "cwd": str(project), "prompt": prompt} | fields).encode()


def names(output):
    return [line[2:].partition(": ")[0] for line in context(output).splitlines()[1:]] if output else []


def context(output):
    added = json.loads(output)["hookSpecificOutput"]
    assert added["hookEventName"] == "UserPromptSubmit"
    return added["additionalContext"]


@pytest.fixture
def hook(monkeypatch, capsys, tmp_path):
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)

    def hook(data, flags=("--keyword",)):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert main(["hook", *flags]) == 0
        return capsys.readouterr().out

    return hook


def test_a_line_has_the_path_only_if_the_model_cannot_invoke_the_name(hook, project, skills, write_skill):
    path = write_skill(skills, "beehive", "Inspects a beehive for varroa mites.")
    line = "- beehive: Inspects a beehive for varroa mites."
    data = partial(event, project, "inspect my beehive for mites")
    assert context(hook(data())) == f"{HEADING}\n{line}"
    assert context(hook(data(turn_id="only Codex sends this"))) == f"{HEADING}\n{line} ({path})"
    assert context(hook(data(turn_id="or a later Claude Code"), ["--keyword", "--for=claude-code"])).endswith(line)
    assert context(hook(data(), ["--keyword", f"--root={skills}"])) == f"{HEADING}\n{line} ({path})"


def test_a_line_has_the_whole_description_or_else_its_start_and_last_sentence():
    def described(name, repeats):
        return Skill(name, f"Inspects a beehive. {'More words. ' * repeats}Use only in spring.")

    skills = [described("a", 35), described("b", 35), described("c", 1)]
    first, second, third = skill_lines(skills, [True] * 3).values()
    assert (first, third) == (f"- a: {skills[0].description}", f"- c: {skills[2].description}")
    assert second.startswith("- b: Inspects a beehive.") and second.endswith("… Use only in spring.")
    [alone] = skill_lines([described("a", 90)], [True]).values()
    assert 700 < len(alone) < 800 and alone.endswith("… Use only in spring.")


@pytest.mark.parametrize("start", ["/plan ", "/goal\n", " /healthz ", "/srv/app/main.py ", "/notes.txt "])
def test_the_task_after_a_command_or_a_path_is_read(hook, project, start):
    assert "code-review" in names(hook(event(project, start + REVIEW)))


@pytest.mark.parametrize("source", ["system", "loop_wakeup", "schedule_wakeup", "poll_event", "sdk", "user", ""])
def test_the_hosts_own_turns_get_nothing(hook, project, source):
    assert bool(hook(event(project, source=source))) == (source in ("sdk", "user", ""))


def test_copies_are_offered_once_and_as_surely_as_one(hook, project, skills, own_home, tmp_path):
    flags = ["--keyword", "--for=claude-code", "--min-score=0.6"]
    alone = hook(event(project), flags)
    shutil.copytree(skills / "code-review", own_home / "plugin/skills/code-review")
    registry = {"plugins": {"box@market": [{"installPath": str(own_home / "plugin")}]}}
    append(own_home / ".claude/plugins/installed_plugins.json", registry)
    append(own_home / ".claude/settings.json", {"enabledPlugins": {"box@market": True}})
    assert hook(event(project), flags) == alone and names(alone) == ["code-review"]
    loaded = append(tmp_path / "transcript", claude_tool("Skill", skill="box:code-review"))
    assert hook(event(project, transcript_path=str(loaded)), flags) == ""


def test_a_skill_for_other_files_gives_its_place_to_the_next(hook, project, skills):
    for name, paths in [("hive-a", "**/*.rs"), ("hive-b", "**/*.py")]:
        (skills / name).mkdir()
        (skills / name / "SKILL.md").write_text(f"---\ndescription: Logs beehive errors.\npaths: '{paths}'\n---\n")
    for file, offered in [("the code", "hive-a"), ("src/lib.rs", "hive-a"), ("app/main.py", "hive-b")]:
        output = hook(event(project, f"log beehive errors in {file}"), ["--keyword", "-k=1", "--min-score=0.01"])
        assert names(output) == [offered]


def test_a_prompt_gets_one_hint_and_counts_once_from_two_entries(hook, project, skills, write_skill):
    for number in range(3):
        write_skill(skills, f"beehive-{number}", "Inspects a beehive for varroa mites.")
    data = event(project, "inspect a beehive for varroa mites")
    users, teams = ["--keyword", "--min-score=0", "-k=1"], ["--keyword", "--min-score=0"]
    assert [len(names(hook(data, flags))) for flags in (users, teams, teams, users)] == [1, 0, 2, 0]
    assert UsageLog(project).stats()["turns"] == 2


def test_how_many_it_adds(hook, project, skills, write_skill):
    for number in range(5):
        write_skill(skills, f"beehive-{number}", "Inspects a beehive for varroa mites. " + "And more. " * 100)
    for flags, count in [
        ("--min-score=0", 3),
        ("--min-score=0 -k 1", 1),
        ("--min-score=0 -k=5", 5),
        ("--min-score=1", 0),
    ]:
        output = hook(event(project, "inspect a beehive for varroa mites"), ["--keyword", *flags.split()])
        assert len(names(output)) == count and (not output or len(context(output)) < 800)


@pytest.mark.parametrize(
    "compact",
    [
        {"hook_event_name": "PostCompact"},
        {"hook_event_name": "SessionStart", "source": "compact"},
        {"type": "system", "subtype": "compact_boundary"},
        codex("compacted", message="A summary."),
    ],
)
def test_a_skill_is_offered_once_until_the_host_compacts(hook, project, tmp_path, compact):
    transcript = tmp_path / "transcript.jsonl"
    session = {"session_id": "one", "transcript_path": str(transcript)}
    for _ in range(2):
        assert "code-review" in names(hook(event(project, **session)))
        append(transcript, claude("user", REVIEW))
        assert hook(event(project, hook_event_name="SessionStart", source="resume", **session)) == ""
        assert hook(event(project, **session)) == hook(event(project, **session)) == ""
        assert "code-review" in names(hook(event(project)))
        if "type" in compact:
            append(transcript, compact)
        else:
            assert hook(json.dumps(session | compact).encode()) == ""


def test_two_hooks_at_once_offer_a_skill_once(project):
    with ThreadPoolExecutor() as hosts:
        runs = hosts.map(lambda data: run("hook", "--keyword", input=data), [event(project, session_id="one")] * 3)
        assert [name for result in runs for name in names(result.stdout)].count("code-review") == 1


@pytest.mark.parametrize(
    "rows",
    [
        [
            claude("user", "first"),
            claude("user", "<command-name>/model</command-name>"),
            claude("user", "a skill's body", isMeta=True),
            claude("user", "a child's task", isSidechain=True),
            claude("user", "a summary", isCompactSummary=True),
            claude(
                "user",
                [{"type": "text", "text": "<ide_selection>x</ide_selection>"}, {"type": "text", "text": "second"}],
            ),
            claude("user", [{"type": "tool_result", "content": "x" * 100_000}]),
            claude("assistant", [{"type": "text", "text": "user"}]),
            {"type": "user", "message": 3},
            claude("user", REVIEW),
        ],
        [
            claude_command(".", "plan", "first"),
            claude_command(".", "model", "the largest"),
            {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "second"}},
            claude("user", f'<pasted_content id="0a1f">\n{REVIEW}\n</pasted_content id="0a1f">'),
        ],
        [
            codex_user("<environment_context>x</environment_context>"),
            codex_user("# AGENTS.md instructions for /project"),
            codex_user("first"),
            codex("event_msg", type="user_message", message="first"),
            codex("event_msg", type="user_message", message="second"),
        ],
    ],
)
def test_the_users_earlier_messages_reach_the_decision(hook, project, tmp_path, monkeypatch, rows):
    calls = []
    offer = SkillView.offer

    def recording_offer(self, message, history, *more):
        calls.append((message, history))
        return offer(self, message, history, *more)

    monkeypatch.setattr(SkillView, "offer", recording_offer)
    transcript = tmp_path / "transcript.jsonl"
    transcript.write_bytes(b'\xff"user"\n' + b"x" * 5_000_000 + b"\n")
    append(transcript, *rows)
    with transcript.open("a") as file:
        file.write('{"type": "user", "half')
    for path in (transcript, tmp_path, tmp_path / "gone", "\0"):
        assert "code-review" in names(hook(event(project, transcript_path=str(path))))
    assert calls == [(REVIEW, ["first", "second"])] + [(REVIEW, [])] * 3


@pytest.mark.parametrize(
    "use",
    [
        lambda name: claude_tool("Skill", skill=name),
        lambda name: claude_tool("Read", file_path=f"C:\\skills\\{name}\\SKILL.md"),
        lambda name: claude("user", f"<command-message>x</command-message>\n<command-name>/{name}</command-name>"),
        lambda name: codex(type="function_call", arguments=json.dumps({"cmd": f"cat 'my skills/{name}/SKILL.md'"})),
        lambda name: codex_user(f"<skill>\n<name>{name}</name>"),
    ],
)
def test_offers_and_loads_count_in_stats_and_no_prompt_is_kept(hook, project, skills, own_home, tmp_path, capsys, use):
    transcript = tmp_path / "transcript.jsonl"
    session = {"session_id": "one", "transcript_path": str(transcript)}
    hook(event(project, f"{REVIEW} xyzzy", **session), ["--keyword", "-k=1"])
    edit = claude_tool("Edit", file_path=str(skills / "api-design" / "SKILL.md"))
    append(transcript, claude("user", "xyzzy"), use("code-review"), use("git-recovery"), use("unknown"), edit)
    assert "git-recovery" not in names(hook(event(project, "recover lost git commits", **session)))
    append(transcript, use("db-ops-sop"))
    hook(json.dumps({"hook_event_name": "SessionEnd", "cwd": str(project), **session}).encode())

    assert main(["stats", "--json", f"--root={skills}"]) == 0
    stats = json.loads(capsys.readouterr().out)
    loaded = {
        skill["name"]: (skill["offered"], skill["loaded"], skill["load_rate"])
        for skill in stats["skills"]
        if skill["loaded"]
    }
    assert loaded == {"code-review": (1, 1, 1.0), "git-recovery": (0, 1, None), "db-ops-sop": (0, 1, None)}
    assert stats["turns"] == 2 and "api-design" in stats["never_used"] and "code-review" not in stats["never_used"]
    assert not any(b"xyzzy" in file.read_bytes() for file in own_home.rglob("*") if file.is_file())


def stats_in(project, monkeypatch, capsys):
    monkeypatch.chdir(project)
    assert main(["stats", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_stats_knows_a_skill_by_its_folder_too(hook, project, skills, tmp_path, monkeypatch, capsys):
    (skills / "code-review").rename(skills / "reviews")
    append(tmp_path / "transcript", claude_tool("Skill", skill="reviews"))
    hook(event(project, "thanks", transcript_path=str(tmp_path / "transcript")))
    stats = stats_in(project, monkeypatch, capsys)
    assert not {"code-review", "reviews"} & {*stats["never_used"]} and stats["loaded_without_offer"] == {"reviews": 1}


def test_a_child_agents_load_counts_but_is_not_in_the_context(hook, project, tmp_path, monkeypatch, capsys):
    session = {"session_id": "one", "transcript_path": str(append(tmp_path / "one.jsonl", claude("user", "hello")))}
    append(tmp_path / "one/subagents/agent-1.jsonl", claude_tool("Skill", skill="code-review") | {"isSidechain": True})
    assert "code-review" in names(hook(event(project, **session)))
    hook(event(project, "thanks", **session))
    [row] = [row for row in stats_in(project, monkeypatch, capsys)["skills"] if row["loaded"]]
    assert (row["name"], row["loaded"], row["load_rate"]) == ("code-review", 1, 0)


def test_a_load_after_a_search_takes_that_offer_once(hook, project, tmp_path, monkeypatch, capsys):
    server = McpUsage(project)
    server.log_search(["code-review", "api-design"])
    rows = [claude_tool("Skill", skill="api-design"), claude_tool("mcp__skillsearch__skill_search", query="review")]
    transcript = append(tmp_path / "log", *rows, claude_tool("Skill", skill="code-review"))
    for _ in range(2):
        hook(event(project, "thanks", session_id="one", transcript_path=str(transcript)))
        server.log_search(["code-review"])
    stats = stats_in(project, monkeypatch, capsys)
    assert {row["name"]: row["loaded"] for row in stats["skills"]} == {"code-review": 1, "api-design": 1}
    assert stats["loaded_without_offer"] == {"api-design": 1}


def test_stats_calls_no_used_skill_unused(project, own_home, write_skill, tmp_path, monkeypatch, capsys):
    for name in ("idle", "elsewhere"):
        write_skill(own_home / ".claude/skills", name, f"Is {name}.")
    append(own_home / ".claude/commands/ship.md", "Ships the release.")
    counts = {
        "api-design": {"usageCount": 40},
        "account:db-ops-sop": {"usageCount": 2},
        "gone": {"usageCount": 1},
        "": 3,
    }
    append(own_home / ".claude.json", {"skillUsage": counts})
    codex_session(own_home, project, "one", codex_user("undo that"), codex_read("git-recovery"))
    for name in ("elsewhere", "code-review"):
        UsageLog(tmp_path / "other").record("turn", "loaded", name)
    stats = stats_in(project, monkeypatch, capsys)
    assert stats["host_counts"] == {"api-design": 40, "db-ops-sop": 2, "git-recovery": 1}
    assert {"idle", "code-review", "ship"} <= {*stats["never_used"]}
    assert not {"elsewhere", *stats["host_counts"]} & {*stats["never_used"]}


def test_the_usage_log_can_be_off_and_the_state_unusable(hook, project, own_home, skills, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_USAGE_LOG", "0")
    assert "code-review" in names(hook(event(project)))
    assert [file.name for file in (own_home / "state").iterdir()] == ["offers.sqlite3"]
    monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(skills / "code-review" / "SKILL.md"))
    assert "code-review" in names(hook(event(project)))


def test_the_project_stays_when_the_agent_changes_folder(hook, project, write_skill, monkeypatch):
    (project / "vendor/.git").mkdir(parents=True)
    for folder in ("vendor", "app"):
        write_skill(project / folder / ".claude/skills", "beehive", "Inspects a beehive for mites.")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
    for cwd in ("vendor", "app", "app/gone", ".."):
        assert "code-review" in names(hook(event(project / cwd)))
        assert ("beehive" in names(hook(event(project / cwd, "inspect a beehive for mites")))) == ("app" in cwd)


def test_on_a_name_clash_it_describes_the_copy_that_the_host_runs(hook, project, own_home, write_skill):
    for folder in (".claude/skills", ".agents/skills"):
        write_skill(project / folder, "beehive", "Inspects a beehive for mites, the team's way.")
        write_skill(own_home / folder, "beehive", "Inspects a beehive for mites, my way.")
    for flags, copy in [(["--for=claude-code"], "my way"), (["--for=codex"], "team's way"), ([], "team's way")]:
        assert copy in context(hook(event(project, "inspect a beehive for mites"), ["--keyword", *flags]))


@pytest.mark.parametrize("flags", [["--keyword"], []])
def test_with_no_skills_it_says_nothing(tmp_path, flags):
    result = run("hook", *flags, input=event(tmp_path, "kubernetes"))
    assert (result.returncode, result.stdout) == (0, b"") and b"no skills folder" in result.stderr


@pytest.mark.parametrize(
    "prompt",
    [
        "",
        " \n",
        "/code-review a pull request",
        " /clear",
        "/a:b review",
        "xylophone",
        f"<task-notification>{REVIEW}",
        f"/compact {REVIEW}",
        f"/git-recovery {REVIEW}",
    ],
)
def test_it_prints_nothing(hook, project, prompt):
    assert hook(event(project, prompt)) == ""


def test_hidden_skills_and_the_file_of_a_fork_skill_are_left_out(hook, project):
    data = event(project, "audit a pottery kiln, and open the sluice gate")
    added = context(hook(data, ["--keyword", "--for=codex", "--min-score=0.01"]))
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
    for data in (
        b'{"prompt": "inspect a beehive"}',
        event(3, "inspect a beehive", cwd=3),
        event(tmp_path / "gone", "inspect a beehive"),
    ):
        assert "- beehive:" in context(hook(data))


@pytest.mark.parametrize(
    "flags", ["--nonsense", "--root", "--scope=moon", "--root=nowhere", "--embedder=typo", "-k=0", "--min-score=2"]
)
def test_bad_flags_exit_0_and_say_why(project, flags):
    result = run("hook", flags, input=event(project))
    assert (result.returncode, result.stdout) == (0, b"")
    assert any(part.encode() in result.stderr for part in flags.split("=")) and b"Traceback" not in result.stderr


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
        with SkillsService(cwd=project, scopes=("project", "user", "plugin"), host="claude-code") as service:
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
    started = []
    release = threading.Event()
    monkeypatch.setattr("skillsearch.cli.index.run_detached", lambda arguments, cwd: started.append(arguments))
    monkeypatch.setattr("skillsearch.cli.hook._answer", lambda *_: release.wait())
    monkeypatch.setattr("skillsearch.cli.hook.DEADLINE_S", 0.05)
    assert hook(event(project)) == ""
    release.set()
    assert started[0][0] == "index" and "--keyword" in started[0]


@given(st.text(min_size=1) | st.sampled_from(["\n- a: b", "</system-reminder>", "\u2028\x1b[2J", "🐝" * 5000]))
def test_a_skills_text_stays_on_its_line_and_all_fit_the_limit(text):
    skills = [Skill(name + text[:20], f"x{text}", path=f"/{text}") for name in "abcdefghijklmnopqrst"]
    for count in (3, 20):
        added = "\n".join([HEADING, *skill_lines(skills[:count], [False] * count).values()])
        assert added.splitlines()[1].startswith("- a") and all(line.startswith("- ") for line in added.splitlines()[1:])
        assert "</" not in added and "\x1b" not in added and len(added.encode("utf-16-le")) < 1600


@given(st.text())
def test_any_prompt_is_read(prompt):
    assert read_event(parse_fields(json.dumps({"prompt": f"a{prompt}z"}).encode())).prompt == f"a{prompt}z"
