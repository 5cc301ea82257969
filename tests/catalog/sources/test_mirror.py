import os
import shutil

from skillsearch import SkillCatalog, SkillsService
from tests.catalog.repositories import files_in, names, skill_text, write


def test_a_failed_sync_keeps_the_last_good_copy(catalog, upstream, run):
    before = catalog.list_sources()
    shutil.move(upstream.path, upstream.path.with_name("gone"))
    status, printed = run("source", "sync", "--keyword")
    assert status == 1 and "cannot fetch" in printed
    assert catalog.list_sources() == before
    assert catalog.install("pdf")["status"] == "installed"


def test_a_cleared_or_damaged_cache_is_made_again(catalog, upstream, own_home):
    shutil.rmtree(own_home / "cache")
    assert names(catalog, "pdf") == ["pdf"]
    shutil.rmtree(next((own_home / "cache").glob("sources/*/*/objects")))
    catalog.sync_sources()
    assert catalog.install("pdf")["status"] == "installed"


def test_local_folders(catalog, upstream, tmp_path, skills, write_skill):
    assert catalog.add_source(str(upstream.path / "skills"))["path"] == "skills"
    write_skill(tmp_path / "plain", "loose")
    catalog.install("../plain@loose")
    write_skill(tmp_path / "plain", "loose", body="Newer.")
    catalog.update("loose")
    assert "Newer." in (skills / "loose/SKILL.md").read_text()
    assert list(files_in(tmp_path / "plain")) == ["loose/SKILL.md"]


def test_an_old_commit_is_restored_from_a_server_that_hands_out_only_tips(server, catalog, repository, clone):
    catalog.install(f"https://{server.host}/public/tools@public-skill")
    repository("public/tools").skill("public-skill", "Changed.")
    assert clone().pull_missing()["skills"][0]["status"] == "restored"


def test_a_plain_folder_is_read_alike_whatever_the_users_git_settings(catalog, project, tmp_path, own_home, skills):
    files = {
        "SKILL.md": skill_text("report"),
        "sample.log": "$Id: 1 $",
        ".env": "KEY=1",
        "out/a": "",
        ".gitignore": "out",
    }
    write(tmp_path / "shelf/report", files)
    write(own_home, {".config/git/attributes": "* ident\n", "ignore": "*.log\n"})
    project.git("config", "--global", "core.excludesFile", own_home / "ignore")
    warnings = catalog.install(tmp_path / "shelf/report")["warnings"]
    assert (skills / "report/sample.log").read_text() == files["sample.log"]
    assert [warning.split()[1] for warning in warnings] == [".env:", "out/:"] and not (skills / "report/.env").exists()


def test_old_commits_leave_the_cache_and_locked_ones_stay(catalog, upstream, skills):
    catalog.install("pdf")
    for _ in range(10):
        upstream.commit({"skills/pdf/data.bin": os.urandom(100_000)})
        catalog.sync_sources()
    assert sum(map(len, files_in(catalog.project.mirrors).values())) < 500_000
    shutil.rmtree(upstream.path)
    shutil.rmtree(skills)
    assert catalog.pull_missing()["skills"][0]["status"] == "restored"


def test_the_mirrors_of_a_long_unused_project_are_deleted(catalog, upstream, tmp_path):
    other = SkillCatalog(tmp_path / "other")
    other.add_source(upstream.url)
    os.utime(other.project.mirrors, (0, 0))
    catalog.sync_sources()
    assert list(catalog.project.mirrors.parent.iterdir()) == [catalog.project.mirrors]


def test_skills_are_found_as_in_folders(catalog, repository):
    source = repository("layouts")
    found = ["a", "kinds/b", "a/skills/c", ".claude/skills/d", "skills/.curated/e"]
    passed_over = ["a/references/f", "node_modules/g", ".archive/h"]
    (source.path / "loop").symlink_to(".")
    source.commit({f"{path}/SKILL.md": skill_text(path[-1], "Tidy up.") for path in found + passed_over})
    source.commit({"broken/SKILL.md": "---\nname: broken\n"})
    assert "broken/SKILL.md" in catalog.add_source(source.url)["problems"][0]
    assert sorted(hit["path"] for hit in catalog.search("tidy", 20, 0)["results"]) == sorted(found)


def test_one_folder_gives_the_same_skills_as_a_root_and_as_a_source(catalog, repository):
    source = repository("shelf")
    paths = [".", "a", "kinds/b", "a/inner/c", "templates/d", "skills", "skills/e", "venv/f"]
    source.commit({f"{path}/SKILL.md": skill_text(f"skill-{number}") for number, path in enumerate(paths)})
    with SkillsService(source.path, embedder=None) as service:
        assert [item["name"] for item in catalog.list_source_skills(source.url)["items"]] == list(service.skills)
        assert len(service.skills) == 5
