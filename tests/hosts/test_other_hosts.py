"""Gemini CLI, Cursor, Copilot CLI and OpenCode: the entries that `setup` writes, put to the hosts' own events."""

import json
import os
import subprocess

import pytest

from skillsearch.hosts.transcript import Transcript
from tests.hosts.files import put, read
from tests.hosts.rows import append
from tests.hosts.setups import hooks, in_the_project, setup  # noqa: F401

PROMPT = "review a pull request"


def answer(command, event, cwd, **variables):
    text = json.dumps({"prompt": PROMPT, "session_id": "one", **event})
    return json.loads(
        subprocess.check_output(command, shell=True, input=text, text=True, cwd=cwd, env=os.environ | variables)
    )


def test_gemini(own_home, project):
    assert setup("gemini-cli --keyword") == 0
    [hook] = hooks(own_home / ".gemini/settings.json", "BeforeAgent")
    output = answer(hook["command"], {"hook_event_name": "BeforeAgent", "cwd": str(project)}, project)
    assert output["hookSpecificOutput"]["hookEventName"] == "BeforeAgent" and hook["timeout"] == 30_000
    assert "- code-review" in output["hookSpecificOutput"]["additionalContext"]


@pytest.mark.parametrize("imported", [False, True], ids=["its own hook", "Claude Code's"])
def test_cursor(own_home, project, imported):
    assert setup("cursor --keyword") == 0
    path = own_home / ".cursor/hooks.json"
    [hook] = read(path)["hooks"]["beforeSubmitPrompt"]
    command = hook["command"].replace("--for=cursor", "--for=claude-code") if imported else hook["command"]
    event = {"hook_event_name": "beforeSubmitPrompt", "cursor_version": "3", "workspace_roots": [str(project)]}
    output = answer(command, event | {"transcript_path": None}, path.parent, CLAUDE_PROJECT_DIR=str(project))
    assert "- code-review" in output["additional_context"] and read(path)["version"] == 1


@pytest.mark.parametrize("imported", [False, True], ids=["its own hook", "Claude Code's"])
def test_copilot(own_home, project, imported):
    assert setup("github-copilot --keyword") == 0
    path = own_home / ".copilot/hooks/skillsearch.json"
    [hook] = read(path)["hooks"]["UserPromptSubmit"]
    command = hook["command"].replace("--for=github-copilot", "--for=claude-code") if imported else hook["command"]
    event = {"hook_event_name": "UserPromptSubmit", "timestamp": "2026-01-02T03:04:05Z", "cwd": str(project)}
    assert "- code-review" in answer(command, event, project, COPILOT_CLI="1")["additionalContext"]
    assert (read(path)["version"], hook["timeoutSec"]) == (1, 30)
    inside = {"hook_event_name": "UserPromptSubmit", "transcript_path": "none.jsonl", "session_id": "two"}
    assert ("hookSpecificOutput" in answer(command, inside, project, COPILOT_CLI="1")) == imported


def test_cursors_hooks_file_has_nothing_that_it_would_take_for_a_comment(capsys):
    assert setup("cursor --print --embedder=openai:a//b") == 0
    printed = capsys.readouterr().out.rpartition("hooks.json\n")[2]
    assert "//" not in printed and "openai:a//b" in json.loads(printed)["hooks"]["beforeSubmitPrompt"][0]["command"]


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("gemini-cli", ".gemini/settings.json"),
        ("cursor", ".cursor/hooks.json"),
        ("github-copilot", ".copilot/mcp-config.json"),
        ("opencode", ".config/opencode/opencode.jsonc"),
        ("opencode", ".config/opencode/config.json"),
    ],
)
def test_a_file_with_comments_is_edited_and_given_back(own_home, host, name):
    text = '// mine\n{\n  "version": 1, // first\n  /* dark */\n  "theme": "a", // last\n}\n'
    path = put(own_home / name, text)
    assert setup(host) == 0
    assert "skillsearch" in path.read_text() and path.read_text().startswith(text.removesuffix("\n}\n"))
    assert setup(f"{host} --undo") == 0
    assert path.read_text() == text


def test_opencodes_entry_is_found_after_a_stronger_file_appears(own_home):
    assert setup("opencode") == 0
    later = put(own_home / ".config/opencode/opencode.jsonc", "{}")
    assert setup("opencode") == setup("opencode --undo") == 0
    assert list(later.parent.iterdir()) == [later] and later.read_text() == "{}"


def test_geminis_transcript_gives_typed_messages_and_loads(tmp_path):
    def load(name, status):
        return {
            "id": name,
            "type": "gemini",
            "toolCalls": [{"name": "activate_skill", "args": {"name": name}, "status": status}],
        }

    typed = {"id": "1", "type": "user", "content": [{"text": PROMPT}, {"text": "<hook_context>Skills</hook_context>"}]}
    rows = [
        {"sessionId": "one"},
        {"id": "0", "type": "user", "content": [{"text": "<session_context>This is the CLI"}]},
        typed,
        typed | {"displayContent": [{"text": PROMPT}]},
        load("refused", "cancelled"),
        load("code-review", "scheduled"),
        load("code-review", "success"),
        {"id": "2", "type": "user", "content": [{"functionResponse": {"name": "activate_skill"}}]},
        {"$set": {"lastUpdated": "now"}},
    ]
    transcript = Transcript(str(append(tmp_path / "session.jsonl", *rows)))
    assert (transcript.messages, [use.name for use in transcript.uses]) == ([PROMPT], ["code-review"])
