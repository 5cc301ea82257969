import os
import subprocess
import sys
from pathlib import Path

import pytest

from skillsearch import SkillsService
from skillsearch._util.paths import project_root
from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading import provider as folders
from skillsearch.loading.discovery import settle_clashes
from skillsearch.loading.hosts import SCOPES
from skillsearch.loading.provider import FolderProvider
from tests.hosts.files import put


def skills_of(provider):
    return [provider.read(location).skill for location in provider.scan().stat_keys]


def names_under(root):
    return [skill.name for skill in skills_of(FolderProvider(root))]


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo" / ".git").mkdir(parents=True)
    (tmp_path / "repo" / "app").mkdir()
    return tmp_path / "repo"


def test_default_folders_in_order_of_precedence(repo, own_home, write_skill):
    places = [repo / "app/.claude", repo / "app/.agents", repo / ".claude", repo / ".agents", repo / ".cline"]
    places += [own_home / ".claude", own_home / ".agents", own_home / ".codex", own_home / ".config/opencode"]
    paths = [write_skill(place / "skills", "a") for place in places]
    write_skill(repo.parent / ".claude/skills", "above-the-repository")
    skills = skills_of(FolderProvider(scopes=["user", "project"], cwd=repo / "app"))
    assert [skill.path for skill in skills] == paths
    assert [skill.scope for skill in skills] == ["project"] * 5 + ["user"] * 4
    assert [skill.path for skill in skills_of(FolderProvider(cwd=repo / "app"))] == paths[:5]


def test_outside_a_repository_the_project_is_cwd_alone(tmp_path, write_skill):
    write_skill(tmp_path / ".claude/skills", "a")
    (tmp_path / "below").mkdir()
    scan = FolderProvider(cwd=tmp_path / "below").scan()
    assert project_root(tmp_path / "below") == tmp_path / "below"
    assert not scan.stat_keys
    assert [str(tmp_path / "below/.agents/skills") in warning.message for warning in scan.warnings] == [True]


def test_claude_config_dir_moves_the_user_folder(repo, tmp_path, monkeypatch, write_skill):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    path = write_skill(tmp_path / "config/skills", "a")
    assert list(FolderProvider(scopes="user", cwd=repo).scan().stat_keys) == [str(path)]


def test_bad_arguments(tmp_path, write_skill):
    with pytest.raises(InputError, match="choose among"):
        FolderProvider(scopes="global")
    with pytest.raises(InputError, match="empty"):
        FolderProvider("")
    with pytest.raises(InputError, match="does not exist"):
        FolderProvider(tmp_path / "gone")
    with pytest.raises(InputError, match="not a folder"):
        FolderProvider(write_skill(tmp_path, "a"))


def test_the_key_follows_the_resolved_roots(repo, write_skill):
    before = FolderProvider(cwd=repo).key
    write_skill(repo / ".claude/skills", "a")
    (repo / "alias").symlink_to(repo / "app")
    assert FolderProvider(cwd=repo).key == before != FolderProvider(cwd=repo / "app").key
    assert FolderProvider("alias", cwd=repo).key == FolderProvider(repo / "app").key


def test_plugins(repo, own_home, write_skill):
    cache = own_home / ".claude/plugins/cache"
    for folder in ["tools/1", "tools/2", "off/1", "theirs/1", "ours/1", "ours/2"]:
        write_skill(cache / folder / "skills", "a", description=folder)
    write_skill(cache / "tools/2/extra", "b", description="declared")
    put(cache / "tools/2/.claude-plugin/plugin.json", {"skills": ["./extra/", "../1/skills"]})

    def install(folder, **more):
        return {"installPath": str(cache / folder), **more}

    plugins = {
        "tools@market": [install("tools/2", scope="user")],
        "off@market": [install("off/1")],
        "theirs@market": [install("theirs/1", scope="project", projectPath=str(own_home))],
        "ours@market": [install("ours/1"), install("ours/2", scope="local", projectPath=str(repo))],
        "odd@market": [None, {"installPath": 3}],
    }
    put(own_home / ".claude/plugins/installed_plugins.json", {"version": 2, "plugins": plugins})
    put(own_home / ".claude/settings.json", {"enabledPlugins": {"off@market": True, "tools@market": True}})
    put(repo / ".claude/settings.local.json", {"enabledPlugins": {"off@market": False}})
    skills = skills_of(FolderProvider(scopes="plugin", cwd=repo / "app"))
    assert {skill.name: skill.description for skill in skills} == {
        "ours:a": "ours/2",
        "tools:a": "tools/2",
        "tools:b": "declared",
    }
    assert {skill.scope for skill in skills} == {"plugin"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_skill_overrides_hide_skills_without_a_reload(repo, monkeypatch, write_skill, encoding):
    monkeypatch.chdir(repo)
    for name in "abcd":
        write_skill(repo / ".claude/skills", name)
    with SkillsService(embedder=None) as service:
        assert service.skill_list()["count"] == 4
        overrides = {"a": "off", "b": "user-invocable-only", "c": "name-only", "café": "on"}
        put(repo / ".claude/settings.json", {"skillOverrides": overrides}, encoding)
        assert [item["name"] for item in service.skill_list()["items"]] == ["c", "d"]
    assert [skill.hidden for skill in skills_of(FolderProvider(".claude/skills"))] == [True, True, False, False]


def test_the_project_scope_ignores_the_users_settings(repo, own_home, write_skill):
    write_skill(repo / ".claude/skills", "a")
    put(own_home / ".claude/settings.json", {"skillOverrides": {"a": "off"}})
    assert not skills_of(FolderProvider(cwd=repo))[0].hidden
    assert skills_of(FolderProvider(scopes=SCOPES, cwd=repo))[0].hidden


def test_broken_settings_are_reported_and_still_hide(repo, write_skill):
    write_skill(repo / ".claude/skills", "a")
    (repo / ".claude/settings.json").write_text('{\n// mine\n"skillOverrides": {"a": "off",},\n}')
    provider = FolderProvider(cwd=repo)
    assert [(warning.path.name, warning.line) for warning in provider.scan().warnings] == [("settings.json", 2)]
    assert skills_of(provider)[0].hidden


def test_what_is_and_is_not_searched(tmp_path, write_skill):
    root = tmp_path / "skills"
    for folder in ["z", "group/a", "venv", "z/skills/sub", ".experimental/new", "Café/é"]:
        write_skill(root, folder)
    for folder in ["z/templates/no", ".git/no", "node_modules/no", "env3/lib/no"]:
        write_skill(root, folder)
    (root / "env3/pyvenv.cfg").touch()
    assert names_under(root) == ["venv", "z", "new", "é", "a", "sub"]
    assert names_under(root / "z") == ["z", "sub"]
    write_skill(tmp_path, "skills")
    assert names_under(root) == ["skills", "venv", "z", "new", "é", "a", "sub"]


def test_a_stray_skill_file_in_a_named_root_hides_nothing(tmp_path, write_skill):
    for folder in ["catalog", "catalog/a", "catalog/references/template"]:
        write_skill(tmp_path, folder)
    assert names_under(tmp_path / "catalog") == ["catalog", "a"]


def test_links(tmp_path, write_skill):
    root = tmp_path / "skills"
    real = write_skill(tmp_path / "skills", "real")
    write_skill(tmp_path / "store", "folder")
    (tmp_path / "secret").write_text("Private.")
    links = {
        "alias": real.parent,
        "folder": tmp_path / "store/folder",
        "file/SKILL.md": write_skill(tmp_path / "store", "file"),
        "same/SKILL.md": real,
        "up": tmp_path,
        "loop": root / "loop",
        "dangling": tmp_path / "gone",
        "leak/SKILL.md": tmp_path / "secret",
        "lost/SKILL.md": tmp_path / "gone/SKILL.md",
    }
    for name, target in links.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).symlink_to(target)
    provider = FolderProvider(root)
    scan = provider.scan()
    assert [Path(location).parent.name for location in scan.stat_keys] == ["file", "real", "folder"]
    assert [problem.path.parent.name for problem in scan.problems] == ["leak", "lost"]
    assert [warning.path.name for warning in scan.warnings] == ["dangling", "loop"]
    assert {root, tmp_path / "store/folder", tmp_path / "store/file"} <= set(provider.watch_paths())


def test_depth_limit(tmp_path, write_skill):
    write_skill(tmp_path, "d/" * 7 + "eighth")
    write_skill(tmp_path, "d/" * 8 + "ninth")
    assert names_under(tmp_path) == ["eighth"]
    assert ["over 8 folders" in problem.message for problem in FolderProvider(tmp_path).scan().problems] == [True]


def make_huge(path):
    with path.open("wb") as file:
        file.truncate(11 << 20)


def link_to_private_file(path):
    path.with_name("private").write_text("Private.")
    path.symlink_to("private")


SPOILERS = {"10 MB": make_huge, "not a regular": Path.mkdir, "not named": link_to_private_file}
if hasattr(os, "mkfifo"):
    SPOILERS["pipe"] = os.mkfifo


@pytest.mark.parametrize(("cause", "spoil"), SPOILERS.items())
def test_an_unusable_file_is_refused_before_and_after_a_scan(tmp_path, write_skill, cause, spoil):
    bad = write_skill(tmp_path, "bad")
    good = write_skill(tmp_path, "good")
    provider = FolderProvider(tmp_path)
    provider.scan()
    bad.unlink()
    with pytest.raises(SkillFileError, match="disappeared"):
        provider.read(str(bad))
    spoil(bad)
    with pytest.raises(SkillFileError, match=cause):
        provider.read(str(bad))
    scan = provider.scan()
    assert list(scan.stat_keys) == [str(good)]
    assert [(problem.path, cause in problem.message) for problem in scan.problems] == [(bad, True)]


def test_what_may_not_be_read_is_reported(tmp_path, write_skill, monkeypatch):
    """Tests may run as root, whom modes do not stop, so the refusals are staged."""
    for name in ["closed-file", "closed-folder/a", "good"]:
        write_skill(tmp_path / "skills", name)

    def refusing(call):
        def refuse(path, *more, **options):
            if "closed-" in str(path):
                raise PermissionError(13, "Permission denied")
            return call(path, *more, **options)

        return refuse

    monkeypatch.setattr(os, "open", refusing(os.open))
    monkeypatch.setattr(os, "scandir", refusing(os.scandir))
    with SkillsService(tmp_path / "skills", embedder=None) as service:
        assert ["Permission denied" in problem.message for problem in service.load().problems] == [True, True]
        assert list(service.skills) == ["good"]


def test_stamps_and_revisions(tmp_path, write_skill, monkeypatch):
    path = write_skill(tmp_path, "a", "One.")
    provider = FolderProvider(tmp_path)
    assert provider.scan().stat_keys == {str(path): ""}
    revision = provider.read(str(path))[1]
    assert provider.read(str(path), unless=revision) is None

    monkeypatch.setattr(folders, "UNSETTLED_NS", -1)
    before = provider.scan().stat_keys
    status = path.stat()
    assert before == provider.scan().stat_keys != {str(path): ""}
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # until the file system's clock has ticked
        write_skill(tmp_path, "a", "Two.")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert provider.scan().stat_keys != before
    assert provider.read(str(path), unless=revision).skill.description == "Two."


def test_the_change_token_sees_a_new_root_and_a_new_skill(repo, write_skill):
    provider = FolderProvider(cwd=repo)
    tokens = [provider.change_token()]
    assert provider.change_token() == tokens[0]
    for name in "ab":
        write_skill(repo / ".agents/skills", name)
        assert provider.change_token() not in tokens
        os.utime(repo / ".agents/skills", (0, 0))  # so that the next change needs no tick of the clock
        tokens.append(provider.change_token())


def test_a_folder_name_stands_in_whatever_its_form(tmp_path):
    (tmp_path / "cafe\u0301").mkdir()
    (tmp_path / "cafe\u0301/SKILL.md").write_text("Text.")
    assert names_under(tmp_path) == ["café"]


def test_a_scan_imports_no_parser(repo, write_skill):
    write_skill(repo / ".claude/skills", "a")
    put(repo / ".claude/settings.json", {"skillOverrides": {"a": "off"}})
    code = "import sys, skillsearch.loading.provider as f; f.FolderProvider().scan(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], cwd=repo, capture_output=True, text=True, check=True).stdout
    assert not {"chardet", "numpy", "yaml", "skillsearch.frontmatter.yaml"} & set(modules.split())


def test_clashes():
    winners, warnings = settle_clashes([("1", "a", "x"), ("2", "b", "x"), ("3", "a", "x"), ("4", "a", "y")])
    assert winners == ["1", "2"]
    assert [(warning.path, warning.message[:11]) for warning in warnings] == [(Path("4"), "shadowed: 1")]
