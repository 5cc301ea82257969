import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from functools import partial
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
from skillsearch.state.usage import UsageLog
from tests.hosts.files import put, read

MODULE = ["-P", "-m", "skillsearch"]
OTHER_HOOK = {"hooks": [{"type": "command", "command": "echo café"}]}
SETTINGS = {"model": "opus", "hooks": {"Stop": [OTHER_HOOK], "UserPromptSubmit": [OTHER_HOOK]}}
TEXT = json.dumps(SETTINGS, indent=4, ensure_ascii=False)


@pytest.fixture(autouse=True)
def in_the_project(project, tmp_path, monkeypatch):
    """The home folder then holds nothing but the hosts' files. The index is by keyword, to be quick."""
    monkeypatch.chdir(project)
    monkeypatch.setattr("skillsearch.cli.setup.open_service", partial(open_service, embedder=None))
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(tmp_path / "state"))


@pytest.fixture
def many(skills, write_skill):
    """Enough skills to make a long listing in each host."""
    for number in range(100):
        write_skill(skills, f"a-skill-with-quite-a-long-name-{number:02}", "Does one of many things. " * 5)
    (skills.parents[1] / ".agents").mkdir()
    (skills.parents[1] / ".agents/skills").symlink_to(skills)


def setup(arguments):
    return main(["setup", *arguments.split()])


def files(*folders):
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


def texts(*folders):
    return {path: data for path, (data, _) in files(*folders).items()}


def hooks(path):
    return [hook for group in read(path)["hooks"]["UserPromptSubmit"] for hook in group["hooks"]]


def hook_commands(path):
    assert not any("args" in hook for hook in hooks(path))
    return [hook["command"] for hook in hooks(path)]


def change(path, edit):
    content = read(path)
    edit(content)
    put(path, content)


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
    [servers] = read(paths[0]).values()
    program = ["skillsearch"] if "--project" in arguments else [sys.executable, *MODULE]
    host = arguments.split()[0]
    words = [servers["skillsearch"]["command"], *servers["skillsearch"]["args"]]
    assert words[: len(program) + 2] == [*program, "mcp", f"--for={host}"]
    assert all(hook_commands(path) == [shlex.join([*program, "hook", f"--for={host}"])] for path in paths[1:])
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
    assert setup("claude-code") == setup("codex") == 0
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
        [command] = hook_commands(own_home / file)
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
    assert "skillsearch" in hook_commands(path)[1]
    assert setup("claude-code --undo") == 0
    assert path.read_bytes() == TEXT.replace("\n", newline).encode()


@pytest.mark.parametrize("data", [b"", b" \r\n", b"\xef\xbb\xbf", b"\xff\xfe", b'{"hooks": null}'])
def test_an_empty_file(own_home, data):
    path = put(own_home / ".claude" / "settings.json", data)
    assert setup("claude-code") == 0
    assert len(hook_commands(path)) == 1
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
    assert shlex.split(hook_commands(path)[0])[6:] == ["--min-score=0.9", "--scope=user", "-k=1"]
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
    put(own_home / ".claude" / "settings.json", {"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}})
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
        command, _ = hook_commands(claude)
        assert shlex.split(command)[-2:] == ["--for=claude-code", f"--root={root}"]
        assert not any(python.encode() in data for data in texts(folder).values())
    assert setup(f"claude-code {scope} --undo") == setup(f"codex {scope} --undo") == 0
    assert not any(b"skillsearch" in data for data in texts(folder).values())
    assert (read(claude), codex.read_text()) == ({"hooks": {"UserPromptSubmit": [OTHER_HOOK]}}, 'model = "a"\n')


def test_a_long_listing_is_trimmed_and_a_second_run_takes_in_new_skills(many, own_home, skills, write_skill, capsys):
    text = '{"skillOverrides": {"code-review": "on", "api-design": "off"}, "hooks": {}}'
    path = put(own_home / ".claude/settings.json", text)
    put(own_home / ".claude.json", '{"skillUsage": {"git-recovery": {"usageCount": 3}}}')
    put(skills.with_name("commands") / "ship.md", "Ships it.")
    write_skill(skills / "category", "unseen-by-the-host")
    before = texts(own_home)
    assert setup("claude-code") == 0
    overrides = read(path)["skillOverrides"]
    assert (overrides.pop("code-review"), overrides.pop("api-design"), overrides["ship"]) == ("on", "off", "name-only")
    assert len(overrides) == 111 and not {"git-recovery", "open-sluice", "unseen-by-the-host"} & overrides.keys()
    report = capsys.readouterr().out
    full, trimmed = map(int, re.search(r"about (\d+) characters to (\d+)", report.replace(",", "")).groups())
    assert full > 16_000 > 5_000 > trimmed and "each request saves" in report and "git-recovery" in report

    write_skill(skills, "newcomer")
    UsageLog().record("turn", "loaded", "db-ops-sop")
    assert setup("claude-code") == 0
    assert read(path)["skillOverrides"]["newcomer"] == "name-only" and "db-ops-sop" not in read(path)["skillOverrides"]
    assert setup("claude-code --keep-listing") == 0
    assert read(path)["skillOverrides"] == json.loads(text)["skillOverrides"]
    assert setup("claude-code") == setup("claude-code --undo") == 0
    assert texts(own_home) == before


def test_a_short_listing_is_left_alone(own_home, capsys):
    assert setup("claude-code") == setup("codex") == 0
    assert set(read(own_home / ".claude/settings.json")) == {"hooks"}
    assert set(read(own_home / ".codex/config.toml")) == {"mcp_servers"}
    assert capsys.readouterr().out.count("left alone") == 2


def test_only_skills_that_the_hook_can_offer_are_trimmed(many, own_home, write_skill, capsys):
    write_skill(own_home / ".claude/skills", "mine")
    plugin = write_skill(own_home / "plugin/skills", "theirs").parents[2]
    registry = {"plugins": {"kit@market": [{"installPath": str(plugin)}]}}
    put(own_home / ".claude/plugins/installed_plugins.json", registry)
    path = put(own_home / ".claude/settings.json", '{"enabledPlugins": {"kit@market": true}}')
    assert setup("claude-code --scope=user --scope=plugin") == setup("claude-code") == 0
    assert read(path)["skillOverrides"] == {"mine": "name-only"}
    assert "No setting trims" in capsys.readouterr().out
    assert setup("claude-code --scope=project") == 0
    assert "mine" not in read(path)["skillOverrides"]


def test_undo_keeps_what_the_user_changed_since(many, own_home):
    assert setup("claude-code") == 0
    path = own_home / ".claude/settings.json"
    servers = own_home / ".claude.json"
    change(path, lambda content: content["skillOverrides"].update({"code-review": "off", "mine": "name-only"}))
    change(path, lambda content: content["hooks"]["UserPromptSubmit"][0]["hooks"].extend(OTHER_HOOK["hooks"]))
    change(path, lambda content: content["hooks"]["PostCompact"][0]["hooks"][0].update(timeout=5))
    change(servers, lambda content: content["mcpServers"].update(other={"url": "x"}))
    change(servers, lambda content: content["mcpServers"]["skillsearch"].update(env={"A": "b"}))
    put(path, f"// mine\n{path.read_text()}")
    assert setup("claude-code --undo") == 0
    comment, _, rest = path.read_text().partition("\n")
    assert comment == "// mine" and read(servers) == {"mcpServers": {"other": {"url": "x"}}}
    assert json.loads(rest) == {
        "hooks": {"UserPromptSubmit": [OTHER_HOOK]},
        "skillOverrides": {"code-review": "off", "mine": "name-only"},
    }


def test_a_teams_files_get_nothing_of_this_machine(many, project, own_home, skills, tmp_path, capsys, monkeypatch):
    before = texts(project)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(skills)
    for host in ("claude-code", "codex", "cursor"):
        assert setup(f"{host} --project --root=.") == 0
    written = {path: data.decode() for path, data in texts(project).items() if path not in before}
    assert not any(str(tmp_path) in text or sys.prefix in text for text in written.values()) and not files(own_home)
    assert [path.name for path, text in written.items() if "name-only" in text] == ["settings.local.json"]
    assert "include_instructions" not in written[project / ".codex/config.toml"] and "PATH" in capsys.readouterr().err

    [command] = hook_commands(project / ".claude/settings.json")
    event = json.dumps({"prompt": "review a pull request", "cwd": str(skills)})
    assert "code-review" in subprocess.check_output(
        [sys.executable, *MODULE, *shlex.split(command)[1:], "--keyword"], input=event, text=True
    )
    assert main(["setup", "claude-code", "--project", f"--root={own_home}"]) == 1
    assert "only on this machine" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "flags", "is_dropped", "said"),
    [
        ("", "", True, "Every skill stays on"),
        ('[[skills.config]]\nname = "code-review"\nenabled = false\n', "", True, "each request saves"),
        ("[skills]\ninclude_instructions = true\n", "", False, "you have set"),
        ("mcp_servers = { docs = { url = 'x' } }  # ours\n\n# colours\n[tui]\ntheme = 'a'\n", "", True, "stays on"),
        ("", "--scope=user", False, "leaves out skills"),
        ("", "--keep-listing", False, "left whole"),
    ],
)
def test_codexs_long_listing(many, own_home, capsys, text, flags, is_dropped, said):
    path = put(own_home / ".codex/config.toml", f'model = "a"\n{text}')
    assert setup(f"codex {flags}") == setup(f"codex {flags}") == 0
    expected = tomllib.loads(text).get("skills", {}) | ({"include_instructions": False} if is_dropped else {})
    assert read(path).get("skills", {}) == expected and capsys.readouterr().out.count(said) == 2
    assert ("mcp_optional_startup_grace_ms" in read(path)) == is_dropped
    assert setup("codex --undo") == 0
    assert read(path) == tomllib.loads(f'model = "a"\n{text}') and path.read_text().count("#") == text.count("#")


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


@pytest.mark.parametrize(("text", "said"), [('{"version": 2}', "newer skillsearch"), ("", "Mend or delete it")])
def test_a_record_that_cannot_be_read_is_named(own_home, tmp_path, capsys, text, said):
    assert setup("cursor") == 0
    [record] = (tmp_path / "state/setup").iterdir()
    assert read(record)["version"] == 1
    before = files(own_home)
    put(record, text)
    assert setup("cursor --undo") == 1
    assert said in capsys.readouterr().err and files(own_home) == before


def test_a_file_of_examples_is_found_from_any_folder(project, own_home):
    put(project / "ours.jsonl", {"query": "make a pr", "relevant": ["code-review"]})
    assert setup("claude-code --examples ours.jsonl") == setup("claude-code --examples ours.jsonl --project") == 0
    assert (
        f"--examples={project / 'ours.jsonl'}" in read(own_home / ".claude.json")["mcpServers"]["skillsearch"]["args"]
    )
    assert "--examples=ours.jsonl" in read(project / ".mcp.json")["mcpServers"]["skillsearch"]["args"]
