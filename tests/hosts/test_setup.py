import json
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from skillsearch import SkillsService
from skillsearch.cli.main import main
from skillsearch.cli.options import open_service
from skillsearch.hosts import settings_file
from skillsearch.loading.hosts import SCOPES
from skillsearch.loading.hosts.codex import SERVER_VARIABLES
from tests.hosts.files import put, read
from tests.hosts.setups import MODULE, change, files, hooks, in_the_project, many, setup, texts  # noqa: F401

OTHER_HOOK = {"hooks": [{"type": "command", "command": "echo café"}]}
SETTINGS = {"model": "opus", "hooks": {"Stop": [OTHER_HOOK], "UserPromptSubmit": [OTHER_HOOK]}}
TEXT = json.dumps(SETTINGS, indent=4, ensure_ascii=False)


def hook_commands(path, event="UserPromptSubmit"):
    assert not any("args" in hook for hook in hooks(path, event))
    return [hook["command"] for hook in hooks(path, event)]


@pytest.mark.parametrize(
    ("arguments", "written"),
    [
        ("claude-code", [".claude.json", ".claude/settings.json"]),
        ("claude-code --project", [".mcp.json", ".claude/settings.json"]),
        ("codex", [".codex/config.toml", ".codex/hooks.json"]),
        ("codex --project", [".codex/config.toml", ".codex/hooks.json"]),
        ("cursor", [".cursor/mcp.json", ".cursor/hooks.json"]),
        ("cursor --project", [".cursor/mcp.json", ".cursor/hooks.json"]),
        ("gemini-cli", [".gemini/settings.json", ".gemini/policies/skillsearch.toml"]),
        ("gemini-cli --project", [".gemini/settings.json"]),
        ("github-copilot", [".copilot/mcp-config.json", ".copilot/hooks/skillsearch.json"]),
        ("github-copilot --project", [".github/mcp.json", ".github/hooks/skillsearch.json"]),
        ("opencode", [".config/opencode/opencode.json"]),
        ("opencode --project", ["opencode.json"]),
    ],
)
def test_print_then_set_up_twice_then_undo(arguments, written, own_home, project, capsys):
    paths = [(project if "--project" in arguments else own_home) / name for name in written]
    before = files(own_home, project)
    assert setup(f"{arguments} --print") == 0
    printed = capsys.readouterr().out
    assert files(own_home, project) == before

    assert setup(arguments) == 0
    after = files(own_home, project)
    assert set(after) - set(before) == set(paths)
    assert all(path.read_text("utf-8").strip() in printed for path in paths)
    servers = next(iter(read(paths[0]).values()))
    program = ["skillsearch"] if "--project" in arguments else [sys.executable, *MODULE]
    host = arguments.split()[0]
    command = servers["skillsearch"]["command"]
    words = command if host == "opencode" else [command, *servers["skillsearch"]["args"]]
    assert words[: len(program) + 2] == [*program, "mcp", f"--for={host}"]
    assert (shlex.join([*program, "hook", f"--for={host}"]) in printed) == (host != "opencode")
    assert ("mcp_tool" in printed) == (arguments in ("claude-code", "codex"))
    assert ("SKILLSEARCH_CACHE_DIR" in servers["skillsearch"].get("env_vars", ())) == (host == "codex")
    assert "Indexed 14 skills" in capsys.readouterr().out

    assert setup(arguments) == 0
    assert files(own_home, project) == after
    assert setup(f"{arguments} --undo") == setup(f"{arguments} --undo") == 0
    assert files(own_home, project) == before and "Nothing to undo" in capsys.readouterr().out


def test_it_builds_the_index_that_the_hook_reads(model_cache, monkeypatch):
    monkeypatch.setattr("skillsearch.cli.setup.open_service", open_service)
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    assert setup("claude-code") == 0
    with SkillsService(scopes=SCOPES, host="claude-code") as service:
        report = service.load(embed=False)
    assert (report.mode, report.skills, report.parsed) == ("hybrid", 14, 0)


def test_the_hosts_variables_move_their_files(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "moved"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path / "above"))
    assert setup("claude-code") == setup("codex") == setup("gemini-cli") == 0
    assert (tmp_path / "above/.gemini/settings.json").exists()
    written = {path.name for path in files(tmp_path / "moved")}
    assert written == {".claude.json", "settings.json", "config.toml", "hooks.json"}


async def test_the_commands_work_off_the_path_and_with_spaces(tmp_path, own_home, project, monkeypatch):
    venv = tmp_path / 'it\'s my "$venv" café'
    venv.symlink_to(sys.prefix, target_is_directory=True)
    monkeypatch.setattr(sys, "executable", str(venv / Path(sys.executable).relative_to(sys.prefix)))
    put(project / "skillsearch" / "__init__.py", "raise SystemExit(2)")
    for _ in range(2):
        assert setup("claude-code --keyword") == setup("codex --keyword") == setup("cursor --keyword") == 0
    monkeypatch.setenv("PATH", str(tmp_path))

    event = json.dumps({"prompt": "review a pull request", "cwd": str(project)})
    for file in (".codex/hooks.json", ".claude/settings.json"):
        [command] = hook_commands(own_home / file, "SessionEnd")
        assert "code-review" in subprocess.check_output(command, shell=True, input=event, text=True)
    entry = read(own_home / ".cursor" / "mcp.json")["mcpServers"]["skillsearch"]
    args = [arg.replace("${workspaceFolder}", str(project)) for arg in entry["args"]]
    async with Client(StdioServerParameters(command=entry["command"], args=args, env=os.environ, cwd=own_home)) as host:
        assert (await host.call_tool("skill_get", {"name": "code-review"})).structured_content["found"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_settings_are_kept_however_they_were_saved(own_home, encoding, newline):
    path = put(own_home / ".claude" / "settings.json", TEXT.replace("\n", newline).encode(encoding))
    assert setup("claude-code") == 0
    assert path.read_bytes().startswith(f'{{{newline}    "model": "opus",{newline}'.encode())
    assert hooks(path)[1]["server"] == "skillsearch"
    assert setup("claude-code --undo") == 0
    assert path.read_bytes() == TEXT.replace("\n", newline).encode()


@pytest.mark.parametrize("data", [b"", b" \r\n", b"\xef\xbb\xbf", b"\xff\xfe", b'{"hooks": null}'])
def test_an_empty_file(own_home, data):
    path = put(own_home / ".claude" / "settings.json", data)
    assert setup("claude-code") == 0
    assert len(hooks(path)) == 1
    assert setup("claude-code --undo") == 0
    assert read(path) == ({"hooks": None} if b"hooks" in data else {})


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=15)
@given(value=VALUES | st.just("half an emoji: \ud83d"))
def test_any_other_setting_survives(own_home, value):
    text = json.dumps({"other": value}, ensure_ascii=False).encode(errors="backslashreplace")
    path = put(own_home / ".cursor" / "mcp.json", text)
    assert setup("cursor --keyword") == 0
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
    assert setup(host) == 1
    message = capsys.readouterr().err
    assert str(path) in message and named in message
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
    assert setup("codex") == 0
    expected = tomllib.loads(text)
    entry = {"command": sys.executable, "args": [*MODULE, "mcp", "--for=codex"], "env_vars": SERVER_VARIABLES}
    expected.setdefault("mcp_servers", {}).setdefault("skillsearch", {}).update(entry)
    assert read(path) == expected
    assert path.read_bytes().count(b"#") == text.count("#") and b"# my settings\r\n" in path.read_bytes()
    put(path, path.read_bytes() + b"\r\n# added later\r\n")
    assert setup("codex --undo") == 0
    assert read(path) == tomllib.loads(text) and path.read_bytes().count(b"#") == text.count("#") + 1


def test_a_link_stays_a_link_and_a_private_file_private(own_home, tmp_path):
    real = put(tmp_path / "dotfiles" / "claude.json", '{"theme": "dark"}')
    real.chmod(0o600)
    mode = real.stat().st_mode
    (own_home / ".claude.json").symlink_to(real)
    assert setup("claude-code") == 0
    assert (own_home / ".claude.json").is_symlink() and set(read(real)) == {"theme", "mcpServers"}
    assert real.stat().st_mode == mode


def test_a_moved_install_is_mended_and_keeps_the_users_flags(own_home):
    old = {"command": "/old/skillsearch", "args": ["mcp", "--code-skills"], "env": {"A": "b"}}
    servers = put(own_home / ".claude.json", {"mcpServers": {"skillsearch": old}})
    hook = {"type": "command", "command": "'/old one/python' -P -m skillsearch hook --keyword"}
    path = put(own_home / ".claude" / "settings.json", {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})
    assert setup("claude-code") == 0
    assert read(servers)["mcpServers"]["skillsearch"] == old | {
        "command": sys.executable,
        "args": [*MODULE, "mcp", "--for=claude-code", "--code-skills"],
    }
    [command] = hook_commands(path)
    assert "/old" not in command and command.endswith(" hook --for=claude-code --keyword")
    assert setup("claude-code --min-score=0.9 -k 2") == setup("claude-code -k 1 --scope user") == 0
    assert shlex.split(hook_commands(path, "SessionEnd")[0])[6:] == ["--min-score=0.9", "--scope=user", "-k=1"]
    [hook] = hooks(path)
    assert (hook["input"]["min_score"], hook["input"]["top_k"]) == (0.9, 1)
    assert read(servers)["mcpServers"]["skillsearch"]["args"][5:] == ["--code-skills", "--scope=user"]
    assert setup("claude-code --undo") == 0
    assert read(servers)["mcpServers"]["skillsearch"] == old and not path.exists()


def test_a_teams_codex_hook_has_a_line_for_powershell_where_that_differs(project, write_skill):
    path = project / ".codex/hooks.json"
    write_skill(project / "Jo's $kills", "a")
    for _ in range(2):
        assert main(["setup", "codex", "--project", "--root=Jo's $kills"]) == 0
    [hook] = hooks(path)
    assert shlex.split(hook["command"]) == ["skillsearch", "hook", "--for=codex", "--root=Jo's $kills"]
    assert hook["commandWindows"] == "skillsearch hook --for=codex '--root=Jo''s $kills'"
    assert setup("codex --project --keyword") == 0
    assert hooks(path) == [{"type": "command", "command": "skillsearch hook --for=codex --keyword", "timeout": 30}]
    change(path, lambda content: content["hooks"]["UserPromptSubmit"][0]["hooks"][0].update(commandWindows="mine.cmd"))
    assert setup("codex --project -k=1") == 0
    assert hooks(path)[0]["commandWindows"] == "mine.cmd"


@pytest.mark.parametrize("python", ['"C:/My Tools/python.exe"', "C:/Users/O'Neil/python.exe", '"C:/a $b/python.exe"'])
def test_a_codex_hook_that_was_quoted_for_cmd_is_upgraded(own_home, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", "C:/Jo's Tools/python.exe")
    arguments = "-P -m skillsearch hook --for=codex --keyword"
    old = {"hooks": [{"type": "command", "command": f"{python} {arguments}"}]}
    path = put(own_home / ".codex/hooks.json", {"hooks": {"UserPromptSubmit": [old]}})
    assert setup("codex") == 0
    assert [hook["commandWindows"] for hook in hooks(path)] == [f"& 'C:/Jo''s Tools/python.exe' {arguments}"]
    assert setup("codex --undo") == 0 and not path.exists()


def test_a_hook_that_the_user_wrote_with_args_gets_them_back(own_home):
    hook = {"type": "command", "command": "/my tools/skillsearch", "args": ["hook", "--keyword"]}
    path = put(own_home / ".claude/settings.json", {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})
    assert setup("claude-code") == setup("claude-code") == 0
    assert hook_commands(path) == [shlex.join([sys.executable, *MODULE, "hook", "--for=claude-code", "--keyword"])]
    assert setup("claude-code --undo") == 0
    assert hooks(path) == [hook]


def test_entries_of_the_users_own_making_are_left(own_home, capsys):
    put(own_home / ".claude.json", '{"mcpServers": {"skillsearch": {"url": "http://localhost:8751/mcp"}}}')
    hook = {"type": "command", "command": "A=b uv run skillsearch hook"}
    allowed = {"permissions": {"allow": ["mcp__skillsearch__skill_search"]}}
    put(own_home / ".claude" / "settings.json", {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}, **allowed})
    before = files(own_home)
    assert setup("claude-code") == setup("claude-code --undo") == 0
    assert files(own_home) == before and "remove that by hand" in capsys.readouterr().err


@pytest.mark.parametrize("upgrade", [False, True])
@pytest.mark.parametrize("scope", ["", "--project"])
def test_what_version_0_1_wrote_can_be_upgraded_and_undone(own_home, project, upgrade, scope):
    folder = project if scope else own_home
    python = "/my tools/bin/python"
    server = {"command": python, "args": [*MODULE, "mcp", f"--root={project}/.claude/skills"]}
    command = f"'{python}' -P -m skillsearch hook '--root={project}/.claude/skills'"
    ours = {"hooks": [{"type": "command", "command": command, "timeout": 30}]}
    put(folder / (".mcp.json" if scope else ".claude.json"), {"mcpServers": {"skillsearch": server}})
    claude = put(folder / ".claude/settings.json", {"hooks": {"UserPromptSubmit": [ours, OTHER_HOOK]}})
    put(folder / ".codex/hooks.json", {"hooks": {"UserPromptSubmit": [ours]}})
    toml = f'model = "a"\n\n[mcp_servers.skillsearch]\ncommand = "{python}"\nargs = {json.dumps(server["args"])}\n'
    codex = put(folder / ".codex/config.toml", toml)
    if upgrade:
        assert setup(f"claude-code {scope}") == setup(f"codex {scope}") == 0
        root = ".claude/skills" if scope else project / ".claude/skills"
        [command] = hook_commands(claude, "SessionEnd")
        assert len(hooks(claude)) == 2
        assert shlex.split(command)[-2:] == ["--for=claude-code", f"--root={root}"]
        assert not any(python.encode() in data for data in texts(folder).values())
    assert setup(f"claude-code {scope} --undo") == setup(f"codex {scope} --undo") == 0
    assert not any(b"skillsearch" in data for data in texts(folder).values())
    assert (read(claude), codex.read_text()) == ({"hooks": {"UserPromptSubmit": [OTHER_HOOK]}}, 'model = "a"\n')


@pytest.mark.usefixtures("many")
def test_a_teams_files_get_nothing_of_this_machine(project, own_home, skills, tmp_path, capsys, monkeypatch):
    before = texts(project)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(skills)
    for host in ("claude-code", "codex", "cursor", "gemini-cli", "github-copilot", "opencode"):
        assert setup(f"{host} --project --root=.") == 0
    written = {path: data.decode() for path, data in texts(project).items() if path not in before}
    assert not any(str(tmp_path) in text or sys.prefix in text for text in written.values()) and not files(own_home)
    assert [path.name for path, text in written.items() if "Budget" in text] == ["settings.local.json"]
    assert not any("mcp_tool" in text for text in written.values()) and "PATH" in capsys.readouterr().err

    [command] = hook_commands(project / ".claude/settings.json")
    event = json.dumps({"prompt": "review a pull request", "cwd": str(skills)})
    assert "code-review" in subprocess.check_output(
        [sys.executable, *MODULE, *shlex.split(command)[1:], "--keyword"], input=event, text=True
    )
    assert main(["setup", "claude-code", "--project", f"--root={own_home}"]) == 1
    assert "only on this machine" in capsys.readouterr().err


def test_what_the_host_saves_meanwhile_is_kept(own_home, monkeypatch, capsys):
    path = put(own_home / ".claude.json", "{}")
    saves = list("abc")
    write = settings_file.write_atomically

    def write_while_the_host_saves(*arguments, **options):
        write(*arguments, **options)
        if saves:
            change(path, lambda content: content.update({saves.pop(): 1}))

    monkeypatch.setattr(settings_file, "write_atomically", write_while_the_host_saves)
    assert setup("claude-code") == 0
    assert set(read(path)) == {*"abc", "mcpServers"}
    saves += map(str, range(100))
    assert setup("claude-code --undo") == 1 and "keeps changing" in capsys.readouterr().err
    assert len(read(path)) == 104 - len(saves) and {file.name for file in own_home.iterdir()} == {".claude", path.name}


def test_it_waits_for_claude_codes_own_lock(own_home, monkeypatch):
    path = put(own_home / ".claude.json", "{}")
    lock = own_home / ".claude.json.lock"
    lock.mkdir()

    def save_and_unlock(seconds):
        put(path, {"a": 1})
        lock.rmdir()

    monkeypatch.setattr(settings_file, "time", SimpleNamespace(sleep=save_and_unlock))
    assert setup("claude-code") == 0
    assert set(read(path)) == {"a", "mcpServers"} and not lock.exists()


@pytest.mark.parametrize(("text", "said"), [('{"version": 3}', "newer skillsearch"), ("", "Mend or delete it")])
def test_a_record_that_cannot_be_read_is_named(own_home, tmp_path, capsys, text, said):
    assert setup("opencode") == 0
    [record] = (tmp_path / "state/setup").iterdir()
    assert read(record)["version"] == 2
    before = files(own_home)
    put(record, text)
    assert setup("opencode --undo") == 1
    assert said in capsys.readouterr().err and files(own_home) == before


def test_a_file_of_examples_is_found_from_any_folder(project, own_home):
    put(project / "ours.jsonl", {"query": "make a pr", "relevant": ["code-review"]})
    assert setup("claude-code --examples ours.jsonl") == setup("claude-code --examples ours.jsonl --project") == 0
    assert (
        f"--examples={project / 'ours.jsonl'}" in read(own_home / ".claude.json")["mcpServers"]["skillsearch"]["args"]
    )
    assert "--examples=ours.jsonl" in read(project / ".mcp.json")["mcpServers"]["skillsearch"]["args"]
