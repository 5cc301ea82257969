"""The skills that each host sees, and the ways in which a user switches one off."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch.cli.main import main
from skillsearch.errors import InputError
from skillsearch.loading import provider
from skillsearch.loading.discovery import settle_clashes
from skillsearch.loading.hosts import SCOPES, claude_code, codex
from skillsearch.loading.hosts.settings import blank_comments
from skillsearch.loading.provider import FolderProvider, disabled_skills
from tests.hosts.files import put


@pytest.fixture
def repo(tmp_path, monkeypatch):
    (tmp_path / "repo" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "repo")
    monkeypatch.setattr(claude_code, "MANAGED", tmp_path / "managed")
    monkeypatch.setattr(codex, "MANAGED", tmp_path / "managed-codex")
    return tmp_path / "repo"


def seen(host, **options):
    """Name to description, for the skills that the host's model may use."""
    folders = FolderProvider(scopes=SCOPES, host=host, **options)
    skills = {location: folders.read(location).skill for location in folders.scan().stat_keys}
    winners, _ = settle_clashes((location, skill.name, skill.digest) for location, skill in skills.items())
    return {skills[location].name: skills[location].description for location in winners if not skills[location].hidden}


def rename(path, name):
    path.write_text(path.read_text().replace(f"name: {path.parent.name}", f"name: {name}"))


def test_each_host_reads_its_own_folders(repo, own_home, tmp_path, write_skill, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    for name in ("claude", "agents", "codex", "cursor"):
        write_skill(repo / f".{name}/skills", name)
        write_skill(own_home / f".{name}/skills", f"my-{name}")
    write_skill(tmp_path / "moved/skills", "moved")
    put(repo / ".claude/commands/ship.md", "Ships it.")
    assert set(seen("claude-code")) == {"claude", "my-claude", "ship"}
    assert set(seen("codex")) == {"agents", "codex", "my-agents", "moved", "claude"}
    everything = {"claude", "agents", "codex", "cursor", "my-claude", "my-agents", "my-cursor", "moved"}
    assert set(seen("cursor")) == set(seen(None)) == everything
    with pytest.raises(InputError, match="choose among claude-code"):
        FolderProvider(host="claude")


@pytest.mark.parametrize(
    ("host", "in_project", "in_home"),
    [
        ("gemini-cli", ".agents .gemini", ".agents .gemini"),
        ("github-copilot", ".github .agents .claude", ".copilot .agents .claude"),
        ("opencode", ".opencode .agents .claude", ".config/opencode .opencode .agents .claude"),
        ("cursor", ".cursor .agents .claude .codex .grok", ".cursor .agents .claude .codex .grok"),
    ],
)
def test_a_hosts_folders_in_its_order_of_precedence(repo, own_home, write_skill, host, in_project, in_home):
    places = [repo / name for name in in_project.split()] + [own_home / name for name in in_home.split()]
    paths = [str(write_skill(place / "skills", "a")) for place in places]
    write_skill(repo / ".cline/skills", "another-hosts")
    assert list(FolderProvider(scopes=SCOPES, host=host).scan().stat_keys) == paths
    assert set(paths) < set(FolderProvider(scopes=SCOPES).scan().stat_keys)


def test_folders_with_another_spelling_or_place(repo, tmp_path, write_skill, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("COPILOT_HOME", str(tmp_path / "copilot"))
    write_skill(repo / ".opencode/skill", "a")
    write_skill(tmp_path / "config/opencode/skill", "b")
    write_skill(tmp_path / "copilot/skills", "c")
    assert [set(seen(host)) for host in ("opencode", "github-copilot", None)] == [{"a", "b"}, {"c"}, {"a", "b", "c"}]


@pytest.mark.parametrize("scope", ["project", "user"])
@pytest.mark.parametrize("host", ["gemini-cli", "github-copilot", "opencode", "cursor"])
def test_an_exported_copy_is_no_clash(repo, own_home, write_skill, capsys, host, scope):
    write_skill((repo if scope == "project" else own_home) / ".claude/skills", "tea", "Brew green tea in a pot.")
    write_skill(repo / ".github/skills", "rye", "Bake a rye loaf with seeds.")
    flags = ["--user"] if scope == "user" else []
    assert main(["export", host, *flags]) == main(["export", *flags]) == main(["verify", *flags]) == 0
    assert sum("/tea/" in path for path in FolderProvider(scopes=SCOPES).scan().stat_keys) == 2
    assert "tea" in seen(host)
    for view in ([], [f"--for={host}"]):
        assert main(["check", "--strict", "--scope=project", "--scope=user", *view]) == 0, capsys.readouterr()


def test_a_name_clash_goes_as_the_host_decides(repo, own_home, tmp_path, write_skill):
    for folder in (".claude/skills", ".agents/skills"):
        write_skill(repo / folder, "deploy", "project")
        write_skill(own_home / folder, "deploy", "user")
    put(own_home / ".claude/commands/deploy.md", "command")
    assert [seen(host)["deploy"] for host in ("claude-code", "codex", None)] == ["user", "project", "project"]
    write_skill(tmp_path / "managed/.claude/skills", "deploy", "managed")
    assert seen("claude-code") == {"deploy": "managed"}


def test_claude_code_names_skills_and_commands_by_their_paths(repo, tmp_path, write_skill):
    rename(write_skill(repo / ".claude/skills", "folder"), "declared")
    put(repo / ".claude/commands/git/push.md", "---\nname: other\ndescription: Pushes.\n---\nSteps.")
    put(repo / ".claude/commands/wipe.md", "---\ndescription: Wipes.\ndisable-model-invocation: true\n---\nSteps.")
    put(repo / ".claude/commands/notes.txt", "Not a command.")
    (repo / ".claude/commands/leak.md").symlink_to(put(tmp_path / "secret.md", "Private."))
    assert seen("claude-code") == {"folder": "Does one thing.", "git:push": "Pushes."}
    assert set(seen(None)) == {"declared"}


def test_which_skills_a_host_finds_by_itself(repo, write_skill):
    for folder in (".claude/skills/top", ".claude/skills/group/nested", ".agents/skills/group/shared"):
        write_skill(repo, folder)
    for host, roots, expected in [("claude-code", None, ["top"]), ("codex", None, ["shared"]), ("codex", ".", [])]:
        folders = FolderProvider(roots, host=host)
        skills = [folders.read(location).skill for location in folders.scan().stat_keys]
        assert [skill.name for skill in skills if folders.is_seen_by_host(skill)] == expected


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({"permissions": {"deny": ["Skill(deploy)", "Bash(review)"]}}, "deploy-prod review"),
        ({"permissions": {"deny": ["Skill(deploy *)"]}}, "review"),
        ({"permissions": {"deny": ["Skill(deploy:*)"]}}, "review"),
        ({"permissions": {"deny": ["Skill(skill:deploy-*)", "Skill(/review)"]}}, "deploy"),
        ({"permissions": {"deny": ["Skill"]}}, ""),
        ({"permissions": {"deny": [3, None, "SkillX"], "allow": ["Skill(deploy)"]}}, "deploy deploy-prod review"),
        ({"skillOverrides": {"review": "off", "deploy": "name-only"}}, "deploy deploy-prod"),
        ({"skillOverrides": {"declared": "user-invocable-only"}}, "deploy deploy-prod"),
    ],
)
@pytest.mark.parametrize(
    "file",
    ["repo/.claude/settings.local.json", "managed/managed-settings.json", "managed/managed-settings.d/10-team.json"],
)
def test_claude_codes_switches(repo, tmp_path, write_skill, settings, left, file):
    for name in ("deploy", "deploy-prod"):
        write_skill(repo / ".claude/skills", name)
    rename(write_skill(repo / ".claude/skills", "review"), "declared")
    put(tmp_path / file, settings)
    assert list(seen("claude-code")) == left.split()
    assert list(seen(None)) == list(seen("codex")) == left.replace("review", "declared").split()


def test_managed_settings_win_and_deny_rules_add_up(repo, own_home, tmp_path, write_skill):
    for name in "abcd":
        write_skill(repo / ".claude/skills", name)
    put(tmp_path / "managed/managed-settings.json", {"skillOverrides": {"a": "off"}})
    put(own_home / ".claude/settings.json", {"skillOverrides": {"d": "off"}, "permissions": {"deny": ["Skill(b)"]}})
    project = {"skillOverrides": {"a": "on", "d": "on"}, "permissions": {"deny": ["Skill(c)"]}}
    put(repo / ".claude/settings.json", project)
    assert list(seen("claude-code")) == list(seen("claude-code", roots=".claude/skills")) == ["d"]
    assert [disabled_skills().hides([name]) for name in ("a", "plugin:b", "c", "d")] == [True, True, True, False]


@pytest.mark.parametrize(
    "text",
    [
        '// ask first\n{"skillOverrides": {"a": "off"}}',
        '// ask first\r{"skillOverrides": {"a": "off"}}',
        '/* it\'s "ours" {\n */ {"skillOverrides": /* here */ {"a": "off",},} // end',
        '# ask first\r\n{"url": "https://example.test/#x",\r\n"permissions": {"deny": ["Skill(a)", // why\r\n]}}',
        '{"skillOverrides": {"a": "off"}} /* never closed',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_with_comments_still_count(repo, write_skill, text, encoding):
    write_skill(repo / ".claude/skills", "a")
    put(repo / ".claude/settings.json", text, encoding)
    assert seen("claude-code") == {}


@given(st.dictionaries(st.text('/*#,]}"\\ a'), st.lists(st.text('/*#,]}"\\ a'))))
def test_text_in_a_string_is_no_comment(value):
    text = f"// {value}\n{json.dumps(value, indent=1)} /* end */"
    assert json.loads(blank_comments(text)) == value and len(blank_comments(text)) == len(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_codexs_switches(repo, own_home, tmp_path, write_skill, encoding):
    paths = {name: write_skill(own_home / ".agents/skills", name) for name in "abcdefg"}
    (tmp_path / "alias").symlink_to(paths["b"].parent)
    off = [f"path = '{paths['a']}'", f"path = '{tmp_path / 'alias'}'", 'name = "c"', "path = '~/.agents/skills/d'"]
    entries = [f"{entry}\nenabled = false" for entry in (*off, 'name = "f"')] + ['name = "f"\nenabled = true']
    put(own_home / ".codex/config.toml", "".join(f"[[skills.config]]\n{entry}\n" for entry in entries), encoding)
    put(paths["e"].parent / "agents/openai.yaml", "policy:\r\n  allow_implicit_invocation: False # ask\r\n", encoding)
    put(paths["g"].parent / "agents/openai.yaml", "policy:\n  # allow_implicit_invocation: false\n", encoding)
    assert list(seen("codex")) == list(seen(None)) == ["f", "g"]


@pytest.mark.parametrize("rule", ['name = "a"', "path = '~/.agents/skills/a/SKILL.md'"])
def test_only_the_users_file_switches_codexs_skills(repo, own_home, write_skill, rule):
    for name in "ab":
        write_skill(own_home / ".agents/skills", name)
    write_skill(own_home / ".codex/plugins/cache/acme/toys/1/skills", "c")
    text = '[[skills.config]]\n{0}\nenabled = {1}\n[plugins."toys@acme"]\nenabled = {1}\n'
    put(own_home / ".codex/config.toml", text.format(rule, "false"))
    put(repo / ".codex/config.toml", text.format(rule, "true") + '[[skills.config]]\nname = "b"\nenabled = false')
    assert list(seen("codex")) == list(seen(None)) == ["b"]
    assert disabled_skills().hides(["a"], str(own_home / ".agents/skills/a/SKILL.md"))


@pytest.mark.parametrize(
    ("settings", "hidden"),
    [
        ({}, "shy"),
        ({"enabledPlugins": {"quiet@skills-dir": True, "kit@elsewhere": False}}, ""),
        ({"enabledPlugins": {"kit@skills-dir": False}}, "shy kit-folder deploy"),
        ({"enabledPlugins": {"kit-folder@skills-dir": False}}, "shy kit-folder deploy"),
        ({"permissions": {"deny": ["Skill(kit:deploy)", "Skill(anthropic-skills:pdf)"]}}, "shy deploy pdf"),
        ({"permissions": {"deny": ["Skill(anthropic-skills:*)"]}}, "shy pdf xlsx"),
        ({"skillOverrides": {"anthropic-skills:pdf": "off", "anthropic-skills:plain": "off"}}, "shy pdf"),
        ({"skillOverrides": {"xlsx": "user-invocable-only"}}, "shy xlsx"),
        ({"syncClaudeAiSkills": False}, "shy pdf xlsx"),
    ],
)
@pytest.mark.parametrize("place", ["project", "home", "moved", "linked"])
def test_switches_of_synced_skills_and_of_plugins_in_the_skills_folder(
    repo, own_home, tmp_path, write_skill, monkeypatch, place, settings, hidden
):
    base = {"project": repo / ".claude", "home": own_home / ".claude"}.get(place, tmp_path / "dotfiles")
    for folder in ("plain", "kit-folder", "kit-folder/skills/deploy", "quiet/skills/shy"):
        write_skill(base / "skills", folder)
    for name in ("pdf", "xlsx"):
        write_skill(base / "skills/synced/org_account", name)
    put(base / "skills/kit-folder/.claude-plugin/plugin.json", {"name": "kit"})
    put(base / "skills/quiet/.claude-plugin/plugin.json", {"defaultEnabled": False})
    put(base / "settings.json", settings)
    if place == "moved":
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(base))
    elif place == "linked":
        (own_home / ".claude").symlink_to(base)
    left = {"plain", "kit-folder", "deploy", "shy", "pdf", "xlsx"} - set(hidden.split())
    assert [set(seen(host)) for host in ("claude-code", "cursor", None)] == [left] * 3


def test_switching_off_a_synced_or_plugin_skill_spares_its_namesake(repo, own_home, write_skill):
    skills = own_home / ".claude/skills"
    write_skill(repo / ".claude/skills", "pdf", "ours")
    write_skill(skills / "synced/org_account", "pdf", "synced")
    for plugin in ("a", "b"):
        write_skill(skills / plugin / "skills", "deploy", plugin)
        put(skills / plugin / ".claude-plugin/plugin.json", {"name": plugin})
    settings = {"skillOverrides": {"anthropic-skills:pdf": "off"}, "enabledPlugins": {"a@skills-dir": False}}
    put(own_home / ".claude/settings.json", settings)
    assert seen("claude-code") == {"pdf": "ours", "deploy": "b"}


def test_a_plugins_new_switch_is_noticed(repo, write_skill, monkeypatch):
    monkeypatch.setattr(provider, "UNSETTLED_NS", -1)
    write_skill(repo / ".claude/skills/kit/skills", "a")
    put(repo / ".claude/skills/kit/.claude-plugin/plugin.json", {})
    folders = FolderProvider()
    [(location, stat_key)] = folders.scan().stat_keys.items()
    content_hash = folders.read(location)[1]
    put(repo / ".claude/settings.local.json", {"enabledPlugins": {"kit@skills-dir": False}})
    assert folders.scan().stat_keys[location] != stat_key
    assert folders.read(location, unless=content_hash).skill.hidden


def test_one_hosts_switch_does_not_reach_into_anothers_folder(repo, own_home, write_skill):
    for folder in (".claude/skills", ".agents/skills"):
        for name in "ab":
            write_skill(repo / folder, name)
    put(own_home / ".claude/settings.json", {"skillOverrides": {"a": "off"}})
    put(own_home / ".codex/config.toml", '[[skills.config]]\nname = "b"\nenabled = false')
    assert [list(seen(host)) for host in ("claude-code", "codex", None)] == [["b"], ["a"], []]


def test_an_edit_of_the_policy_file_alone_is_noticed(repo, write_skill, monkeypatch):
    monkeypatch.setattr(provider, "UNSETTLED_NS", -1)
    path = write_skill(repo / ".agents/skills", "a")
    folders = FolderProvider()
    [(location, stat_key)] = folders.scan().stat_keys.items()
    before = folders.read(location)
    assert folders.stat_key(location) == stat_key != ""
    put(path.parent / "agents/openai.yaml", "policy: {allow_implicit_invocation: false}")
    assert folders.stat_key(location) == folders.scan().stat_keys[location] != stat_key
    assert folders.read(location, unless=before[1]).skill.hidden
    path.unlink()
    assert folders.stat_key(location) == ""


def test_claude_codes_plugins(repo, own_home, write_skill):
    base = own_home / ".claude/plugins"
    entries = [
        {"name": "office", "source": "./", "skills": ["./skills/pdf", "./extra/sheets", "../toys/skills/gif"]},
        {"name": "toys", "source": "./", "skills": ["./skills/gif"]},
        {"name": "shy", "source": "./shy", "defaultEnabled": False},
    ]
    put(base / "marketplaces/acme/.claude-plugin/marketplace.json", {"plugins": entries})
    for plugin in ("office", "toys", "shy", "unnamed"):
        for folder in ("skills/pdf", "skills/gif", "extra/sheets"):
            write_skill(base / "cache" / plugin, folder)
    rename(write_skill(base / "cache", "single"), "solo")
    put(base / "cache/single/.claude-plugin/plugin.json", {"name": "one"})
    put(base / "cache/office/commands/print.md", "Prints.")
    installs = {f"{folder.name}@acme": [{"installPath": str(folder)}] for folder in (base / "cache").iterdir()}
    put(base / "installed_plugins.json", {"version": 2, "plugins": installs})
    enabled = {"office@acme": True, "toys@acme": False, "single@acme": True}
    put(own_home / ".claude/settings.json", {"enabledPlugins": enabled, "skillOverrides": {"pdf": "off"}})
    assert set(seen("claude-code")) == {"office:pdf", "office:sheets", "office:print", "one:solo"}
    assert set(seen(None)) == {"office:pdf", "office:sheets", "one:solo", "unnamed:pdf", "unnamed:gif"}
    assert seen("codex") == {}


def test_codexs_plugins(repo, own_home, write_skill):
    cache = own_home / ".codex/plugins/cache/acme"
    for folder in ("office/1", "office/2", "toys/1"):
        write_skill(cache / folder / "skills", "a", folder)
    os.utime(cache / "office/1", (0, 0))
    put(own_home / ".codex/config.toml", '[plugins."toys@acme"]\nenabled = false')
    assert seen("codex") == {"office:a": "office/2"}
