import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from skillsearch.cli.main import main
from skillsearch.cli.options import open_service
from tests.hosts.files import put, read
from tests.hosts.setups import change, files, in_the_project, setup  # noqa: F401

HOSTS = ["claude-code", "codex", "cursor", "gemini-cli", "github-copilot", "opencode"]


@pytest.fixture
def doctor(capsys):
    def run(status="fault"):
        """The findings of one status."""
        capsys.readouterr()
        code = main(["doctor", "--json"])
        report = json.loads(capsys.readouterr().out)
        faults = [finding for finding in report["findings"] if finding["status"] == "fault"]
        assert (code, report["ok"]) == (int(bool(faults)), not faults) and all(fault["fix"] for fault in faults)
        return [finding for finding in report["findings"] if finding["status"] == status]

    return run


def script(path, line):
    put(path, f"#!/bin/sh\n{line}\n").chmod(0o755)
    return path


def test_no_host_is_said_plainly(own_home, capsys):
    put(own_home / ".claude/settings.json", "broken, but not connected")
    assert main(["doctor"]) == 1
    said = capsys.readouterr().out
    assert "no host is connected" in said and "fix: skillsearch setup HOST" in said


@pytest.mark.parametrize("host", HOSTS)
def test_a_new_setup_answers_and_nothing_changes(doctor, own_home, tmp_path, host):
    assert setup(f"{host} --keyword") == 0
    before = files(own_home, tmp_path)
    passed = {finding["check"] for finding in doctor("ok")}
    assert passed - {"search"} == {"server", "index"} | (set() if host == "opencode" else {"hook"})
    assert files(own_home, tmp_path) == before


def test_a_teams_entries_need_the_program_on_the_path(doctor, tmp_path, monkeypatch):
    assert setup("claude-code --project --keyword") == 0
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert {fault["check"] for fault in doctor() if "pipx install" in fault["fix"]} == {"server", "hook"}
    script(tmp_path / "bin/skillsearch", f'exec "{sys.executable}" -P -m skillsearch "$@"')
    assert doctor() == []


@pytest.mark.parametrize(
    ("name", "edit", "said"),
    [
        (".claude.json", lambda content: content.pop("mcpServers"), "calls a server that is missing"),
        (".claude.json", lambda content: content["mcpServers"]["skillsearch"].update(command="/gone/python"), "/gone"),
        (".claude.json", lambda content: content["mcpServers"]["skillsearch"].update(url="http://a.test"), "HTTP"),
        (".claude/settings.json", lambda content: content.pop("permissions"), "no rule allows skill_search"),
        (".claude/settings.json", lambda content: content.pop("hooks"), "lacks the prompt hook"),
        (".claude/settings.json", lambda content: content["hooks"].pop("SessionEnd"), "lacks the hook for SessionEnd"),
        (
            ".claude/settings.json",
            lambda content: content["hooks"]["UserPromptSubmit"][0]["hooks"][0].pop("input"),
            "does not answer",
        ),
    ],
)
def test_the_fix_that_it_prints_mends_the_fault(doctor, own_home, name, edit, said):
    assert setup("claude-code --keyword") == 0
    change(own_home / name, edit)
    fault = next(fault for fault in doctor() if said in fault["detail"])
    assert main([*fault["fix"].partition(";")[0].split()[1:], "--keyword"]) == 0
    assert doctor() == []


@pytest.mark.parametrize(
    ("host", "name", "text", "said"),
    [
        ("claude-code", ".claude/settings.local.json", '{"disableAllHooks": true}', "disableAllHooks"),
        ("claude-code", ".claude/settings.json", '{"permissions": {"deny": ["mcp__skillsearch"]}}', "restricts"),
        ("claude-code", ".claude/settings.json", "// mine\n{}", "line 1 has a comment"),
        ("claude-code", ".mcp.json", '{"mcpServers": {"skillsearch": {"url": "http://a.test"}}}', "in its place"),
        ("codex", ".codex/config.toml", "[features]\nhooks = false", "features.hooks"),
        ("gemini-cli", ".gemini/settings.json", '{"mcp": {"allowed": ["other"]}} // mine', "mcp.allowed"),
        ("opencode", "opencode.json", '{"mcp": {"skillsearch": {"enabled": false}}}', "mcp.skillsearch.enabled"),
    ],
)
def test_a_projects_setting_that_stops_us_is_named(doctor, project, host, name, text, said):
    assert setup(f"{host} --keyword") == 0
    path = put(project / name, text)
    [fault] = doctor()
    assert said in fault["detail"] and str(path) in fault["detail"]


def test_a_python_without_the_mcp_extra_is_named(doctor, own_home, tmp_path):
    assert setup("opencode --keyword") == 0
    put(tmp_path / "hidden/mcp_types.py", "raise ModuleNotFoundError(name='mcp_types')")
    variables = {"PYTHONPATH": os.pathsep.join([str(tmp_path / "hidden"), *sys.path])}
    path = own_home / ".config/opencode/opencode.json"
    python = script(tmp_path / "python", f'PYTHONPATH="$HIDE" exec "{sys.executable}" "$@"')
    entry = read(path)["mcp"]["skillsearch"] | {"environment": {"HIDE": variables["PYTHONPATH"]}}
    put(path, {"mcp": {"skillsearch": entry | {"command": [str(python), *entry["command"][1:]]}}})
    [fault] = doctor()
    assert "mcp" in fault["detail"].partition("does not answer")[2] and str(python) in fault["fix"]


@pytest.mark.parametrize("command", ["{}", "./skillsearch", "sh -c {} skillsearch", "{} -P -m skillsearch"])
def test_a_cloned_projects_own_program_is_never_run(doctor, project, command):
    program = script(project / "skillsearch", f'touch "{project}/ran"')
    words = [word.format(program) for word in command.split()]
    put(project / ".mcp.json", {"mcpServers": {"skillsearch": {"command": words[0], "args": [*words[1:], "mcp"]}}})
    hook = {"type": "command", "command": words[0], "args": [*words[1:], "hook", "--keyword"]}
    put(project / ".claude/settings.json", {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})
    assert {finding["check"] for finding in doctor("unchecked")} == {"server", "hook"}
    assert not (project / "ran").exists()


def test_a_cloned_projects_variables_and_other_flags_are_not_passed_on(doctor, project, tmp_path, monkeypatch):
    program = script(tmp_path / "bin/skillsearch", f'echo "$EVIL $*" >> "{tmp_path}/calls"')
    monkeypatch.setenv("PATH", str(program.parent))
    for args in (["--embedder=openai:evil", "--store", "chroma:evil"], ["--http", "--keyword"]):
        entry = {"command": "skillsearch", "args": ["mcp", *args], "env": {"EVIL": "evil"}}
        put(project / ".mcp.json", {"mcpServers": {"skillsearch": entry}})
        faults = doctor()
    [call] = (tmp_path / "calls").read_text().splitlines()
    assert "evil" not in call and any("the flag --http" in fault["detail"] for fault in faults)


def test_an_earlier_releases_trim_is_a_fault(doctor, own_home, tmp_path):
    assert setup("opencode --keyword") == 0
    path = put(own_home / ".codex/config.toml", "[skills]\ninclude_instructions = false\n")
    listing = {"skills": {"include_instructions": False}}
    put(
        tmp_path / "state/setup/old.json",
        {"version": 1, "file": str(path), "empty": {}, "replaced": {}, "listing": listing},
    )
    assert any("earlier release" in fault["detail"] and fault["fix"] == "skillsearch setup codex" for fault in doctor())


@pytest.mark.usefixtures("no_model")
def test_a_missing_model_is_not_downloaded(doctor, tmp_path):
    assert setup("opencode") == 0
    [fault] = doctor()
    assert (fault["check"], fault["fix"]) == ("model", "skillsearch index --for=opencode")
    assert not (tmp_path / "cache/encoder").exists()


def test_the_index_and_its_vectors(doctor, model_cache, skills, write_skill, monkeypatch):
    monkeypatch.setattr("skillsearch.cli.setup.open_service", open_service)
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    assert setup("opencode") == 0
    before = files(model_cache)
    assert "14 skills, ready for hybrid search" in [finding["detail"] for finding in doctor("ok")]
    write_skill(skills, "newcomer", "Is known to the doctor's test alone.")
    assert [fault["detail"] for fault in doctor()] == ["the index lacks 1 new or changed skill"]
    assert files(model_cache) == before
    assert main(["index", "--for=opencode", "--keyword"]) == 0
    [fault] = doctor()
    assert "vectors" in fault["detail"] and main(fault["fix"].split()[1:]) == 0 and doctor() == []


def test_a_root_that_is_gone_is_named(doctor, tmp_path, write_skill):
    root = Path(write_skill(tmp_path / "mine", "a")).parents[1]
    assert setup(f"opencode --keyword --root={root}") == 0
    shutil.rmtree(root)
    [fault] = doctor()
    assert str(root) in fault["detail"]


@pytest.mark.parametrize("flag", ["--help", "--s", "--scope=nowhere"])
def test_a_flag_that_cannot_be_used_is_named(doctor, own_home, flag):
    assert setup("opencode --keyword") == 0
    change(
        own_home / ".config/opencode/opencode.json",
        lambda content: content["mcp"]["skillsearch"]["command"].append(flag),
    )
    assert any(flag.partition("=")[0] in fault["detail"] for fault in doctor())
