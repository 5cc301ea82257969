import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from skillsearch.cli.main import main

ARGS = ["-P", "-m", "skillsearch", "mcp"]
OTHER_HOOK = {"hooks": [{"type": "command", "command": "echo café"}]}
SETTINGS = {"model": "opus", "hooks": {"Stop": [OTHER_HOOK], "UserPromptSubmit": [OTHER_HOOK]}}
TEXT = json.dumps(SETTINGS, indent=4, ensure_ascii=False)


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_bytes().decode())


def files(*folders):
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


def hook_commands(path):
    return [hook["command"] for group in read(path)["hooks"]["UserPromptSubmit"] for hook in group["hooks"]]


@pytest.mark.parametrize(
    ("arguments", "written"),
    [
        ("claude-code", [".claude.json", ".claude/settings.json"]),
        ("claude-code --project", [".mcp.json", ".claude/settings.json"]),
        ("codex", [".codex/config.toml", ".codex/hooks.json"]),
        ("codex --project", [".codex/config.toml", ".codex/hooks.json"]),
        ("cursor", [".cursor/mcp.json"]),
        ("cursor --project", [".cursor/mcp.json"]),
    ],
)
def test_print_then_set_up_then_nothing_changes(arguments, written, own_home, project, capsys):
    paths = [(project if "--project" in arguments else own_home) / name for name in written]
    before = files(own_home, project)
    assert main(["setup", *arguments.split(), "--print"]) == 0
    printed = capsys.readouterr().out
    assert files(own_home, project) == before

    assert main(["setup", *arguments.split()]) == 0
    after = files(own_home, project)
    assert set(after) - set(before) == set(paths)
    assert all(path.read_text("utf-8").strip() in printed for path in paths)
    [servers] = read(paths[0]).values()
    assert (servers["skillsearch"]["command"], servers["skillsearch"]["args"][:4]) == (sys.executable, ARGS)
    assert all(hook_commands(path)[0].endswith("skillsearch hook") for path in paths[1:])

    assert main(["setup", *arguments.split()]) == 0
    assert files(own_home, project) == after


def test_the_hosts_variables_move_their_files(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "moved"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    assert main(["setup", "claude-code"]) == main(["setup", "codex"]) == 0
    written = {path.name for path in files(tmp_path / "moved")}
    assert written == {".claude.json", "settings.json", "config.toml", "hooks.json"}


async def test_the_commands_work_off_the_path_and_with_spaces(tmp_path, own_home, project, monkeypatch):
    venv = tmp_path / "it's my $venv"
    venv.symlink_to(sys.prefix, target_is_directory=True)
    monkeypatch.setattr(sys, "executable", str(venv / Path(sys.executable).relative_to(sys.prefix)))
    put(project / "skillsearch" / "__init__.py", "raise SystemExit(2)")
    for _ in range(2):
        assert main(["setup", "claude-code", "--keyword"]) == main(["setup", "cursor", "--keyword"]) == 0
    monkeypatch.setenv("PATH", str(tmp_path))

    [command] = hook_commands(own_home / ".claude" / "settings.json")
    event = json.dumps({"prompt": "review a pull request", "cwd": str(project)})
    assert "code-review" in subprocess.check_output(command, shell=True, input=event, text=True)
    entry = read(own_home / ".cursor" / "mcp.json")["mcpServers"]["skillsearch"]
    args = [arg.replace("${workspaceFolder}", str(project)) for arg in entry["args"]]
    async with Client(StdioServerParameters(command=entry["command"], args=args, env=os.environ, cwd=own_home)) as host:
        assert (await host.call_tool("skill_get", {"name": "code-review"})).structured_content["found"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_settings_are_kept_however_they_were_saved(own_home, encoding, newline):
    path = put(own_home / ".claude" / "settings.json", TEXT.replace("\n", newline).encode(encoding))
    assert main(["setup", "claude-code"]) == 0
    assert path.read_bytes().startswith(f'{{{newline}    "model": "opus",{newline}'.encode())
    settings = read(path)
    assert "skillsearch" in settings["hooks"]["UserPromptSubmit"].pop()["hooks"][0]["command"]
    assert settings == SETTINGS


@pytest.mark.parametrize("data", [b"", b" \r\n", b"\xef\xbb\xbf", b"\xff\xfe", b'{"hooks": null}'])
def test_an_empty_file(own_home, data):
    path = put(own_home / ".claude" / "settings.json", data)
    assert main(["setup", "claude-code"]) == 0
    assert len(hook_commands(path)) == 1


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(value=VALUES | st.just("half an emoji: \ud83d"))
def test_any_other_setting_survives(own_home, value):
    text = json.dumps({"other": value}, ensure_ascii=False).encode(errors="backslashreplace")
    path = put(own_home / ".cursor" / "mcp.json", text)
    assert main(["setup", "cursor"]) == 0
    assert read(path)["other"] == value


@pytest.mark.parametrize(
    ("host", "name", "content", "named"),
    [
        ("claude-code", ".claude/settings.json", '{\n  // mine\n  "a": 1\n}', "line 2 has a comment"),
        ("claude-code", ".claude/settings.json", '{\n  "a": 1,\n  "b" 2\n}', "line 3 is not valid JSON"),
        ("claude-code", ".claude/settings.json", '{"env": {}, "env": {}}', "'env' twice"),
        ("claude-code", ".claude/settings.json", "[]", "not a JSON object"),
        ("claude-code", ".claude/settings.json", '{"hooks": []}', "'hooks' must be an object"),
        ("claude-code", ".claude/settings.json", '{"hooks": {"UserPromptSubmit": ["a"]}}', "each entry"),
        ("claude-code", ".claude/settings.json", '{"a": "crème brûlée"}'.encode("cp1252"), "UTF-8"),
        ("cursor", ".cursor/mcp.json", '{"mcpServers": {"skillsearch": {"args": "mcp"}}}', "'args' must be a list"),
        ("codex", ".codex/config.toml", 'model = "a"\n[broken\n', "line 2"),
        ("codex", ".codex/config.toml", "mcp_servers = 3", "'mcp_servers' must be"),
    ],
)
def test_a_file_that_cannot_be_kept_is_refused_and_nothing_is_written(own_home, capsys, host, name, content, named):
    path = put(own_home / name, content)
    before = files(own_home)
    assert main(["setup", host]) == 1
    assert str(path) in (message := capsys.readouterr().err) and named in message
    assert files(own_home) == before
    assert main(["setup", host, "--print"]) == 0


@pytest.mark.parametrize(
    "servers",
    [
        "",
        '[mcp_servers.docs]  # ours\ncommand = "docs"\n\n[tui]\ntheme = "dark"',
        'mcp_servers = { docs = { command = "docs" } }\n',
        'mcp_servers.docs.command = "docs"\nafter = 1\n[tui]\ntheme = "dark"\n',
        '[mcp_servers.a]\ncommand = "a"\n[tui]\ntheme = "dark"\n[mcp_servers.b]\ncommand = "b"\n',
        '[mcp_servers.skillsearch.env]  # ours\nA = "b"\n',
        '[mcp_servers.skillsearch]  # ours\ncommand = "/old"  # moved\nenabled = true\n[tui]\n[mcp_servers.b]\n',
    ],
)
def test_toml_keeps_its_comments_and_values(own_home, servers):
    text = f'# my settings\nmodel = "gpt"  # the best\n{servers}'
    path = put(own_home / ".codex" / "config.toml", text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert main(["setup", "codex"]) == 0
    expected = tomllib.loads(text)
    expected.setdefault("mcp_servers", {}).setdefault("skillsearch", {}).update(command=sys.executable, args=ARGS)
    assert read(path) == expected
    assert path.read_bytes().count(b"#") == text.count("#") and b"# my settings\r\n" in path.read_bytes()


def test_a_link_stays_a_link_and_a_private_file_private(own_home, tmp_path):
    real = put(tmp_path / "dotfiles" / "claude.json", '{"theme": "dark"}')
    real.chmod(0o600)
    mode = real.stat().st_mode
    (own_home / ".claude.json").symlink_to(real)
    assert main(["setup", "claude-code"]) == 0
    assert (own_home / ".claude.json").is_symlink() and set(read(real)) == {"theme", "mcpServers"}
    assert real.stat().st_mode == mode


def test_a_moved_install_is_mended_and_keeps_the_users_flags(own_home):
    old = {"command": "/old/skillsearch", "args": ["mcp", "--code-skills"], "env": {"A": "b"}}
    servers = put(own_home / ".claude.json", json.dumps({"mcpServers": {"skillsearch": old}}))
    hook = {"type": "command", "command": "'/old one/python' -P -m skillsearch hook --keyword"}
    hooks = put(
        own_home / ".claude" / "settings.json", json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})
    )
    assert main(["setup", "claude-code"]) == 0
    assert read(servers)["mcpServers"]["skillsearch"] == old | {
        "command": sys.executable,
        "args": [*ARGS, "--code-skills"],
    }
    [command] = hook_commands(hooks)
    assert "/old" not in command and command.endswith(" hook --keyword")


def test_entries_of_the_users_own_making_are_left(own_home):
    put(own_home / ".claude.json", '{"mcpServers": {"skillsearch": {"url": "http://localhost:8751/mcp"}}}')
    hook = {"type": "command", "command": "A=b uv run skillsearch hook"}
    put(own_home / ".claude" / "settings.json", json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}))
    before = files(own_home)
    assert main(["setup", "claude-code"]) == 0
    assert files(own_home) == before
