"""What users stored with a release opens whole. That release wrote each folder of fixtures/stored: never edit one."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from skillsearch import SkillCatalog, SkillRouter, SkillsService
from skillsearch.routing.session import session_view
from skillsearch.state.usage import UsageLog

RELEASES = sorted((Path(__file__).parent.parent / "fixtures" / "stored").iterdir())
UNPROMOTED_LEARNING = "6f5e9d8304d14bea985e63405588e23d"


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def project(request, tmp_path, own_home, monkeypatch):
    """The release's project and state. Rows are keyed by the project's path, so that alone is rewritten."""
    project, upstream = tmp_path.resolve() / "project", tmp_path / "upstream"
    shutil.copytree(request.param / "project", project)
    shutil.copytree(request.param / "state", own_home / "state")
    for path in (own_home / "state").iterdir():
        with closing(sqlite3.connect(path)) as database, database:
            for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                database.execute(f"UPDATE {table} SET project = ?", [str(project)])
    subprocess.run(["git", "init", "-q", project], check=True)
    subprocess.run(["git", "clone", "-q", request.param / "upstream.bundle", upstream], check=True)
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
    skills, lock = project / ".claude" / "skills", project / "skillsearch.lock"
    before = files_in(skills), lock.read_bytes()
    statuses = {skill["name"]: skill["status"] for skill in catalog.verify()["skills"]}
    assert statuses == {"onion-soup": "fork", "pickles": "ok", "plum-jam": "ok", "rye-bread": "ok"}
    assert catalog.verify()["ok"]
    for name in ("pickles", "plum-jam", "rye-bread"):
        shutil.rmtree(skills / name)
    assert catalog.pull_missing()["ok"]
    assert (files_in(skills), lock.read_bytes()) == before


def test_the_export_manifest_tells_untouched_copies_from_edited_ones(project, catalog):
    originals, copies = project / ".claude" / "skills", project / ".agents" / "skills"
    assert catalog.export_to_disk()["written"] == []
    for skill, text in (
        (originals / "wash-up", "Dry."),
        (originals / "onion-soup", "Stir."),
        (copies / "onion-soup", "Mine."),
    ):
        with (skill / "SKILL.md").open("a") as file:
            file.write(text)
    assert catalog.export_to_disk()["written"] == [str(copies / "wash-up")]
    assert (copies / "onion-soup" / "SKILL.md").read_text().endswith("Mine.")


def test_trust_and_credentials_stand(project, catalog):
    trust = {source["name"]: source["trust"] for source in catalog.list_sources()}
    assert trust == {"kitchen": "trusted", "market": "untrusted", "pantry": "trusted", "private": "trusted"}
    assert catalog.sync_source("private")["skill_count"] == 4  # reachable only with the stored token
    with SkillCatalog(project / "service", embedder=None) as inner:
        assert [(source["ref"], source["trust"]) for source in inner.list_sources()] == [("v1", "trusted")]


def test_learnings_keep_their_sessions_and_states(catalog):
    assert [skill["name"] for skill in catalog.list_learning_skills()] == ["quick-rise"]
    assert catalog.get_learning_skill("seasoning", "chat-1")["body"] == "Salt last."
    catalog.promote_skill(UNPROMOTED_LEARNING, "no-lid", "Make flaky pastry.")  # the name of a revoked one is free
    assert catalog.get_learning_skill("no-lid")["body"] == "Chill the butter."


def test_sessions_keep_their_rules_and_active_skills(project):
    with SkillsService(embedder=None) as service:
        router = SkillRouter(service, "chat-1")
        assert (router.agent_name, router.active_skills) == ("cook", ["wash-up"])
        assert list(router.view.visible) == [
            "onion-soup",
            "plum-jam",
            "quick-rise",
            "rye-bread",
            "seasoning",
            "wash-up",
        ]
        assert list(session_view(service, "chat-2").visible) == ["plum-jam"]


def test_the_usage_log_keeps_its_counts_and_takes_more(project):
    def counts():
        stats, keys = UsageLog().stats(), ("offered", "loaded", "load_rate", "succeeded", "failed")
        return stats["turns"], {skill["name"]: tuple(skill[key] for key in keys) for skill in stats["skills"]}

    stored = {"rye-bread": (3, 2, 2 / 3, 1, 1), "plum-jam": (1, 1, 1.0, 0, 0), "wash-up": (0, 1, None, 0, 0)}
    assert counts() == (5, stored)
    with SkillsService(embedder=None) as service:
        SkillRouter(service).smart_route("plum-jam")
    assert counts() == (6, stored | {"plum-jam": (2, 1, 0.5, 0, 0)})
