"""What users stored with a release opens whole. A release or a format wrote each of fixtures/stored: never edit one."""

import hashlib
import io
import json
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from xxhash import xxh3_128_hexdigest

from skillsearch import SkillCatalog, SkillRouter, SkillsService
from skillsearch.cli.main import main
from skillsearch.loading.hosts import HOSTS
from skillsearch.routing.session import session_view
from skillsearch.state.offers import OfferStore
from skillsearch.state.turns import TurnStore, turns_folder
from skillsearch.state.usage import UsageLog
from tests.catalog.repositories import append, files_in
from tests.hosts.files import read
from tests.state.test_turns import Words

STORED = Path(__file__).parent.parent / "fixtures" / "stored"
RELEASES = sorted(STORED.glob("[0-9]*"))
UNPROMOTED_LEARNING = {"0.1.0": "6f5e9d8304d14bea985e63405588e23d", "0.2.0": "a2a6c17524ef46ff96895320b4cc8954"}
STORED_PROJECT = "/srv/example/project"
STORED_HOME = "/srv/example/home"

since_0_2 = pytest.mark.parametrize("release", RELEASES[1:], ids=lambda release: release.name)


def digest(path):
    return hashlib.sha256(str(path).encode()).hexdigest()


def hooks_in(path):
    events = read(path)["hooks"]
    return {event: [hook for group in groups for hook in group["hooks"]] for event, groups in events.items()}


def move_state(state, project, home):
    """Rows and files are keyed by a path, so that alone is rewritten."""
    for path in state.glob("*.sqlite3"):
        with closing(sqlite3.connect(path)) as database, database:
            for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                database.execute(f"UPDATE {table} SET project = replace(project, ?, ?)", [STORED_PROJECT, str(project)])
    for folder in list(state.glob(f"projects/{digest(STORED_PROJECT)[:24]}")):
        folder.rename(folder.with_name(digest(project)[:24]))
    for record in list(state.glob("setup/*.json")):
        settings = read(record)["file"].replace(STORED_PROJECT, str(project)).replace(STORED_HOME, str(home))
        record.rename(record.with_stem(digest(settings)[:32]))


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
def project(release, tmp_path, own_home, monkeypatch):
    """The release's project, home folder and state."""
    project = tmp_path.resolve() / "project"
    upstream = tmp_path / "upstream"
    shutil.copytree(release / "project", project)
    shutil.copytree(release / "state", own_home / "state")
    if (release / "home").exists():
        shutil.copytree(release / "home", own_home, dirs_exist_ok=True)
    move_state(own_home / "state", project, own_home.resolve())
    subprocess.run(["git", "init", "-q", project], check=True)
    subprocess.run(["git", "clone", "-q", release / "upstream.bundle", upstream], check=True)
    urls = [f"git.example.com/team/{name}.git" for name in ("kitchen", "pantry", "cellar", "market")]
    urls.append("reader:sample-token@git.example.com/team/private.git")
    rules = "".join(f"\tinsteadOf = https://{url}\n" for url in urls)
    (own_home / ".gitconfig").write_text(f'[url "{upstream.as_uri()}"]\n{rules}')
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.chdir(project)
    return project


@pytest.fixture
def catalog(project):
    with SkillCatalog(project, embedder=None) as catalog:
        yield catalog


def test_the_lock_verifies_and_restores_the_same_bytes(project, catalog):
    skills = project / ".claude" / "skills"
    lock = project / "skillsearch.lock"
    before = files_in(skills), lock.read_bytes()
    statuses = {skill["name"]: skill["status"] for skill in catalog.verify()["skills"]}
    assert statuses == {"onion-soup": "fork", "pickles": "ok", "plum-jam": "ok", "rye-bread": "ok"}
    assert catalog.verify()["ok"]
    for name in ("pickles", "plum-jam", "rye-bread"):
        shutil.rmtree(skills / name)
    assert catalog.pull_missing()["ok"]
    assert (files_in(skills), lock.read_bytes()) == before


def test_the_export_manifest_tells_untouched_copies_from_edited_ones(project, catalog):
    originals = project / ".claude" / "skills"
    copies = project / ".agents" / "skills"
    assert catalog.export_to_disk()["written"] == []
    append(originals / "wash-up/SKILL.md", "Dry.")
    append(originals / "onion-soup/SKILL.md", "Stir.")
    append(copies / "onion-soup/SKILL.md", "Mine.")
    assert catalog.export_to_disk()["written"] == [str(copies / "wash-up")]
    assert (copies / "onion-soup" / "SKILL.md").read_text().endswith("Mine.")


def test_trust_and_credentials_stand(project, catalog):
    trust = {source["name"]: source["trust"] for source in catalog.list_sources()}
    assert trust == {"kitchen": "trusted", "market": "untrusted", "pantry": "trusted", "private": "trusted"}
    assert catalog.sync_source("private")["skill_count"] == 4  # reachable only with the stored token
    with SkillCatalog(project / "service", embedder=None) as inner:
        assert [(source["ref"], source["trust"]) for source in inner.list_sources()] == [("v1", "trusted")]


def test_learnings_keep_their_sessions_and_states(catalog, release):
    assert [skill["name"] for skill in catalog.list_learning_skills()] == ["quick-rise"]
    assert catalog.get_learning_skill("seasoning", "chat-1")["body"] == "Salt last."
    learning = UNPROMOTED_LEARNING[release.name]
    catalog.promote_skill(learning, "no-lid", "Make flaky pastry.")  # the name of a revoked one is free
    assert catalog.get_learning_skill("no-lid")["body"] == "Chill the butter."


def test_sessions_keep_their_rules_and_active_skills(project):
    with SkillsService(embedder=None) as service:
        router = SkillRouter(service, "chat-1")
        assert (router.agent_name, router.active_skills) == ("cook", ["wash-up"])
        visible = list(router.view.visible)
        assert visible == ["onion-soup", "plum-jam", "quick-rise", "rye-bread", "seasoning", "wash-up"]
        assert list(session_view(service, "chat-2").visible) == ["plum-jam"]


def test_the_usage_log_keeps_its_counts_and_takes_more(project):
    def counts():
        stats = UsageLog().stats()
        keys = ("offered", "loaded", "load_rate", "succeeded", "failed")
        return stats["turns"], {skill["name"]: tuple(skill[key] for key in keys) for skill in stats["skills"]}

    stored = {"rye-bread": (3, 2, 2 / 3, 1, 1), "plum-jam": (1, 1, 1.0, 0, 0), "wash-up": (0, 1, None, 0, 0)}
    assert counts() == (5, stored)
    with SkillsService(embedder=None) as service:
        SkillRouter(service).smart_route("plum-jam")
    assert counts() == (6, stored | {"plum-jam": (2, 1, 0.5, 0, 0)})


@pytest.mark.parametrize("release", [STORED / "0.2.0"], ids=["turns-1"])
@pytest.mark.parametrize("embedder", [None, Words("words:1")], ids=["keyword", "vectors"])
def test_remembered_turns_still_decide_and_take_more(project, own_home, embedder):
    def offered(message):
        return [hit["name"] for hit in service.offer(message)["results"]]

    folder = own_home / "state/turns" / xxh3_128_hexdigest(bytes(project))
    shutil.copytree(STORED / "turns-1", folder)
    with SkillsService(embedder=embedder, learn=True) as service:
        service.load()
        assert offered("do the sunday thing") == ["rye-bread"]
        assert offered("zap the gizmo") == ["wash-up"]  # it was loaded as "dishes"
        service.observe("do the sunday thing", ["rye-bread"])
    turns = list(TurnStore(turns_folder(), "words:1" if embedder else "keyword").read(0).turns.values())
    assert [turn.skills for turn in turns] == [("rye-bread",), ("dishes",), ()] * 12 + [("rye-bread",)]
    assert turns[-1] == turns[0] and len(turns[0].vector) == (256 if embedder else 0)


@since_0_2
def test_a_skill_that_left_the_lock_is_known_to_have_been_in_it(project, catalog):
    lock = read(project / "skillsearch.lock")
    del lock["skills"]["plum-jam"]
    (project / "skillsearch.lock").write_text(json.dumps(lock))
    assert catalog.pull_missing()["ok"]
    left = {folder.name for folder in (project / ".claude/skills").iterdir()}
    assert left == {"onion-soup", "pickles", "rye-bread", "wash-up"}


@since_0_2
def test_the_hook_remembers_what_it_offered(project, monkeypatch, capsys):
    assert OfferStore().of_session("host-1") == {"rye-bread": ("18f6f6465fa3cfebfb8e2674ac7a", 0, True)}
    for session, is_offered in (("host-1", False), ("host-2", True)):
        event = json.dumps({"session_id": session, "cwd": str(project), "prompt": "use rye-bread"})
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(event.encode())))
        assert main(["hook", "--keyword", "--for=claude-code"]) == 0
        assert ("- rye-bread: Bake a rye loaf." in capsys.readouterr().out) == is_offered


@since_0_2
@pytest.mark.parametrize(("host", "file"), [("claude-code", ".claude/settings.json"), ("codex", ".codex/hooks.json")])
def test_setup_upgrades_its_hooks_in_place(project, own_home, host, file):
    assert main(["setup", host]) == main(["setup", host, "--project"]) == 0
    for folder, words in [
        (own_home, [sys.executable, "-P", "-m", "skillsearch", "hook", f"--for={host}", "--keyword", "-k=2"]),
        (project, ["skillsearch", "hook", f"--for={host}", "--root=.claude/skills", "--keyword"]),
    ]:
        hooks = hooks_in(folder / file)
        assert list(hooks) == ["UserPromptSubmit", "PostCompact", "SessionEnd"]
        for event, [hook] in hooks.items():
            if folder == own_home and event in HOSTS[host].tool_events:
                assert (hook["type"], hook["input"]["top_k"], hook["timeout"]) == ("mcp_tool", 2, 5)
                assert not hook.keys() & {"command", "args"}
            else:
                assert shlex.split(hook["command"]) == words and "args" not in hook


@since_0_2
def test_setup_takes_back_the_overrides_and_the_switch_but_not_the_users_changes(project, own_home):
    path = own_home / ".claude/settings.json"
    path.write_text(path.read_text().replace('"long-2": "name-only"', '"long-2": "off"'))
    assert main(["setup", "claude-code"]) == main(["setup", "codex"]) == 0
    assert read(path)["skillOverrides"] == {"long-1": "on", "long-2": "off"}
    assert list(read(own_home / ".codex/config.toml")) == ["features", "mcp_servers"]

    path.write_text(path.read_text().replace('"long-2": "off"', '"long-2": "name-only"'))
    assert main(["setup", "claude-code"]) == main(["setup", "claude-code", "--undo"]) == 0
    assert read(path)["skillOverrides"] == {"long-1": "on", "long-2": "name-only"}


@since_0_2
@pytest.mark.parametrize("flags", [[], ["--undo"], ["--project"], ["--project", "--undo"]])
def test_setup_takes_back_the_overrides_in_a_projects_local_settings(project, own_home, flags):
    stored = STORED / "setup-1"
    local = shutil.copy(stored / "settings.local.json", project / ".claude/settings.local.json")
    record = read(stored / "record.json") | {"file": str(local)}
    (own_home / "state/setup" / f"{digest(local)[:32]}.json").write_text(json.dumps(record))
    assert main(["setup", "claude-code", *flags]) == 0
    assert read(local)["skillOverrides"] == {"mine": "off"}


@since_0_2
@pytest.mark.parametrize("runs", [[["--undo"]], [[], ["--undo"]]], ids=["as stored", "after a new setup"])
def test_setup_is_undone_by_its_record(project, own_home, monkeypatch, runs):
    monkeypatch.setattr(sys, "executable", "/srv/example/new tools/python")  # Codex's hook then gains a field
    for flags in runs:
        for host in ("claude-code", "codex", "cursor"):
            assert main(["setup", host, *flags]) == main(["setup", host, "--project", *flags]) == 0
    by_hand = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "skillsearch hook"}]}]}}
    assert read(own_home / ".claude/settings.json") == {"model": "opus", "skillOverrides": {"long-1": "on"}, **by_hand}
    assert read(own_home / ".claude.json") == {"theme": "dark", "mcpServers": {}}
    assert read(own_home / ".codex/hooks.json") == by_hand
    assert read(own_home / ".codex/config.toml") == {"features": {"omit_skill_descriptions": False}}
    assert (own_home / ".codex/config.toml").read_text().startswith("# mine\n")
    assert read(own_home / ".cursor/mcp.json")["mcpServers"] == {
        "skillsearch": {"command": "skillsearch", "args": ["mcp"]}
    }
    assert [path for name in (".mcp.json", ".c*/*.json", ".c*/*.toml") for path in project.glob(name)] == []
    assert list((own_home / "state/setup").iterdir()) == []
