import os
import subprocess
import sys

import pytest

from skillsearch.cli.main import COMMANDS, main


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", " "], "the query is empty"),
        (["search", "x", "-k", "0"], "top_k"),
        (["get", "code-reveiw"], "Did you mean code-review?"),
        (["get", "db-ops-sop", "--file", "../code-review/SKILL.md"], "../code-review/SKILL.md"),
        (["list", "--root", "nowhere"], "nowhere"),
        (["eval", "nowhere.jsonl"], "nowhere.jsonl"),
    ],
)
def test_an_error_is_one_line(cli, arguments, message):
    status, out, error = cli(*arguments)
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert message in error


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    assert f"skillsearch {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("", 0),
        ("--for codex hook", 0),
        ("--keyword hook --nonsense", 0),
        ("hook stray", 0),
        ("--for codex", 1),
        ("--keyword search hook", 2),
        ("serach", 2),
        ("list --nonsense", 2),
    ],
)
def test_wrong_usage_exits_2_unless_a_host_may_run_it_as_the_hook(arguments, status, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments.split())
    out, error = capsys.readouterr()
    assert (stop.value.code, out) == (status, "") and error.startswith("usage: skillsearch")


@pytest.mark.parametrize(
    ("commands", "scopes"),
    [("check eval serve", "project"), ("search get list index mcp hook", "project, user, plugin")],
)
def test_default_scopes(commands, scopes, capsys):
    for command in commands.split():
        with pytest.raises(SystemExit):
            main([command, "--help"])
        assert f"repeatable (default: {scopes})" in " ".join(capsys.readouterr().out.split()), command


def test_a_pipe_gets_utf8_whatever_the_code_page(tmp_path, write_skill):
    write_skill(tmp_path, "tea", "泡茶 → café")
    command = [sys.executable, "-m", "skillsearch", "list", "--root", tmp_path]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.stdout.decode().split() == ["tea", "(project)", "泡茶", "→", "café"]


@pytest.mark.parametrize("arguments", [["search", "kubernetes"], ["list"], ["get", "tea"], ["eval"]])
def test_a_first_run_without_skills_says_what_to_do(cli, tmp_path, arguments):
    status, out, error = cli(*arguments, root=tmp_path)
    assert (status, out) == (int(arguments[0] in ("get", "eval")), "")
    assert "no skills here yet" in error
