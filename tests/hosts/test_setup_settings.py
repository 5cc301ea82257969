"""The listing's budget, the permission to search, the tool hook, and learning."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.hosts.files import put, read
from tests.hosts.rows import CLAUDE_DONE, claude_session, claude_tool, claude_user
from tests.hosts.setups import MODULE, change, hooks, in_the_project, many, setup  # noqa: F401

BUDGET = "skillListingBudgetFraction"
RULE = "mcp__skillsearch__skill_search"
HOOK_FILES = [("claude-code", ".claude/settings.json"), ("codex", ".codex/hooks.json")]


@pytest.fixture
def own(own_home):
    return own_home / ".claude/settings.json"


def test_the_budget_holds_every_name_and_a_few_descriptions(own, own_home, skills, write_skill, capsys):
    shutil.rmtree(skills)
    for number in range(100):
        write_skill(skills, f"my-own-skill-{number:03}", "d" * 298)
        write_skill(own_home / "plugin/skills", f"of-plugin{number:03}", "d" * 298)
    registry = {"plugins": {"kit@market": [{"installPath": str(own_home / "plugin")}]}}
    put(own_home / ".claude/plugins/installed_plugins.json", registry)
    put(own, {"enabledPlugins": {"kit@market": True}})
    assert setup("claude-code") == 0
    assert read(own)[BUDGET] == 0.00383 and "skillOverrides" not in read(own)
    assert "from about 23,500 characters to 4,990" in capsys.readouterr().out


@pytest.mark.usefixtures("many")
def test_the_users_budget_grows_but_a_smaller_project_does_not_lower_it(
    own, skills, write_skill, tmp_path, monkeypatch
):
    assert setup("claude-code") == 0
    first = read(own)[BUDGET]
    for number in range(50):
        write_skill(skills, f"another-skill-with-a-long-name-{number}", "Does one of many things. " * 5)
    assert setup("claude-code") == 0
    second = read(own)[BUDGET]
    monkeypatch.chdir(tmp_path)
    assert setup("claude-code") == 0
    assert first < second == read(own)[BUDGET] < 0.01
    assert setup("claude-code --keep-listing") == 0 and BUDGET not in read(own)


@pytest.mark.usefixtures("many")
def test_a_projects_budget_is_in_the_local_file_and_yields_to_the_teams(own, project):
    local = project / ".claude/settings.local.json"
    assert setup("claude-code") == setup("claude-code --project") == setup("claude-code") == 0
    assert read(local) == {BUDGET: read(own)[BUDGET]}
    change(project / ".claude/settings.json", lambda content: content.update({BUDGET: 0.02}))
    assert setup("claude-code --project") == setup("claude-code") == 0
    assert not local.exists() and BUDGET in read(own)


@pytest.mark.usefixtures("many")
@pytest.mark.parametrize("scope", ["", "--project"])
@pytest.mark.parametrize("place", ["user", "project", "local", "env", "variable"])
def test_a_budget_of_the_users_is_respected(own, project, monkeypatch, capsys, scope, place):
    local = project / ".claude/settings.local.json"
    if place == "variable":
        monkeypatch.setenv("SLASH_COMMAND_TOOL_CHAR_BUDGET", "9000")
    elif place == "env":
        put(own, {"env": {"SLASH_COMMAND_TOOL_CHAR_BUDGET": "9000"}})
    else:
        put({"user": own, "project": project / ".claude/settings.json", "local": local}[place], {BUDGET: 0.05})
    for flags in (scope, f"{scope} --undo"):
        assert setup(f"claude-code {flags}") == 0
        found = [read(path).get(BUDGET) for path in (own, local, project / ".claude/settings.json") if path.exists()]
        assert list(filter(None, found)) == ([] if place in ("env", "variable") else [0.05])
    said = capsys.readouterr().out
    assert "budget that you set" in said and "saves" not in said


@pytest.mark.usefixtures("many")
def test_a_budget_that_the_user_changed_is_theirs(own):
    assert setup("claude-code") == 0
    change(own, lambda content: content.update({BUDGET: 0.002}))
    assert setup("claude-code") == setup("claude-code --undo") == 0
    assert read(own) == {BUDGET: 0.002}


@pytest.mark.parametrize(
    ("count", "flags", "said"), [(0, "", "left alone"), (100, "--scope=user", "left whole"), (400, "", "names")]
)
def test_no_budget_where_it_would_not_help(own, skills, write_skill, capsys, count, flags, said):
    for number in range(count):
        write_skill(skills, f"{'long-' * 11}{number}", "Does one of many things. " * 5)
    assert setup(f"claude-code {flags}") == 0
    output = capsys.readouterr().out
    assert BUDGET not in read(own) and said in output and "saves" not in output


@pytest.mark.usefixtures("many")
def test_codex_keeps_its_listing(own_home):
    assert setup("codex") == 0
    assert list(read(own_home / ".codex/config.toml")) == ["mcp_servers"]


@pytest.mark.parametrize("allowed", [[], ["Bash(ls)"], [RULE, "Bash(ls)"]])
def test_the_search_tool_is_allowed_and_only_our_rule_is_undone(own, capsys, allowed):
    put(own, {"permissions": {"allow": allowed}})
    assert setup("claude-code") == setup("claude-code") == 0
    assert read(own)["permissions"]["allow"] == list(dict.fromkeys([*allowed, RULE]))
    assert "may call skill_search" in capsys.readouterr().out
    assert setup("claude-code --undo") == 0
    assert read(own) == {"permissions": {"allow": allowed}}


@pytest.mark.parametrize("kind", ["deny", "ask"])
@pytest.mark.parametrize("rule", [RULE, "mcp__skillsearch", "mcp__skillsearch__*", "mcp__*"])
def test_no_rule_is_added_against_the_users(own, project, capsys, kind, rule):
    local = put(project / ".claude/settings.local.json", {"permissions": {kind: [rule]}})
    assert setup("claude-code") == 0
    assert "permissions" not in read(own) and f"Your rule in {local}" in capsys.readouterr().out


def test_a_later_rule_of_one_project_leaves_ours_for_the_others(own, project):
    assert setup("claude-code") == 0
    put(project / ".claude/settings.json", {"permissions": {"ask": [RULE]}})
    assert setup("claude-code") == 0 and read(own)["permissions"] == {"allow": [RULE]}
    (project / ".claude/settings.json").unlink()
    change(own, lambda content: content["permissions"].update(deny=[RULE]))
    assert setup("claude-code") == 0 and read(own)["permissions"] == {"deny": [RULE]}


@pytest.mark.parametrize(
    ("rule", "is_allowed"),
    [
        ('mcpName = "skillsearch"', False),
        ('toolName = ["mcp_*"]', False),
        ('mcpName = "other"', True),
        ('toolName = "run_shell_command"', True),
    ],
)
def test_geminis_policy_yields_to_the_users(own_home, rule, is_allowed):
    put(own_home / ".gemini/policies/mine.toml", f'[[rule]]\n{rule}\ndecision = "ask_user"\npriority = 0\n')
    assert setup("gemini-cli") == 0
    assert (own_home / ".gemini/policies/skillsearch.toml").exists() == is_allowed


@pytest.mark.parametrize(("host", "file"), HOOK_FILES)
async def test_the_server_answers_the_tool_hook(own_home, project, host, file):
    assert setup(f"{host} --keyword -k=1") == 0
    [hook] = hooks(own_home / file)
    event = {"hook_event_name": "UserPromptSubmit", "prompt": "review a pull request", "cwd": str(project)}
    arguments = json.loads(re.sub(r"\$\{(\w+)\}", lambda match: event.get(match[1], ""), json.dumps(hook["input"])))
    assert ("source" in arguments) == (host == "claude-code")
    args = [*MODULE, "mcp", f"--for={host}", "--keyword"]
    async with Client(StdioServerParameters(command=sys.executable, args=args, env=os.environ)) as client:
        [answer] = (await client.call_tool(hook["tool"], arguments)).content
    assert "- code-review" in json.loads(answer.text)["hookSpecificOutput"]["additionalContext"]


@pytest.mark.parametrize(("host", "file"), HOOK_FILES)
def test_our_command_becomes_the_tool_hook_and_keeps_what_the_user_added(own_home, host, file):
    assert setup(f"{host} --keyword") == 0
    path = own_home / file
    command = f"/old/python -P -m skillsearch hook --for={host} --keyword --top-k 2"
    old = {"hooks": [{"type": "command", "command": command, "timeout": 9, "statusMessage": "Looking"}]}
    change(path, lambda content: content["hooks"]["UserPromptSubmit"].insert(0, old))
    assert setup(host) == 0
    [hook] = hooks(path)
    assert (hook["type"], hook["input"]["top_k"], hook["timeout"]) == ("mcp_tool", 2, 9)
    assert hook["statusMessage"] == "Looking" and "command" not in hook


@pytest.mark.parametrize("added", [{"command": "skillsearch hook --keyword"}, {"shell": "powershell"}])
def test_a_hook_that_the_server_cannot_stand_in_for_stays_a_command(own, added):
    hook = {"type": "command", "command": "skillsearch hook"} | added
    put(own, {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})
    assert setup("claude-code") == setup("claude-code") == 0
    assert [hook["type"] for hook in hooks(own)] == ["command"]


@pytest.mark.parametrize(
    "line", ['url = "http://localhost:8751/mcp"', "enabled = false", 'enabled_tools = ["skill_search"]']
)
def test_the_tool_hook_becomes_a_command_when_the_server_cannot_answer(own_home, line):
    assert setup("codex --keyword -k=2") == 0
    config = own_home / ".codex/config.toml"
    put(config, f"{config.read_text()}{line}\n")
    assert setup("codex") == 0
    command = shlex.join([sys.executable, *MODULE, "hook", "--for=codex", "--keyword", "-k=2"])
    assert hooks(own_home / ".codex/hooks.json") == [{"type": "command", "command": command, "timeout": 30}]


def test_a_yes_learns_this_projects_past_sessions(own_home, project, capsys):
    rows = [claude_user(project, "look it over please"), claude_tool("Skill", skill="code-review"), CLAUDE_DONE]
    claude_session(own_home, "one", *rows)
    assert setup("claude-code --keyword --no-learn") == 0 and "Learned" not in capsys.readouterr().out
    assert setup("claude-code --learn") == 0 and "Learned 1." in capsys.readouterr().out
    assert setup("codex --keyword --learn") == 0 and "no past turns" in capsys.readouterr().out


def test_a_failure_to_learn_does_not_fail_setup(own_home, project, capsys):
    claude_session(own_home, "one", claude_user(project, "look it over please"), CLAUDE_DONE)
    put(Path(os.environ["SKILLSEARCH_STATE_DIR"], "turns"), "not a folder")
    assert setup("claude-code --keyword --learn") == 0
    assert "past sessions were not learned" in capsys.readouterr().err
