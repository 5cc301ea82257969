import shutil

import pytest

from skillsearch import SkillCatalog
from skillsearch._util.paths import state_folder
from skillsearch.errors import CatalogError, InputError, NotFoundError
from tests.catalog.git_server import LOGIN
from tests.catalog.repositories import files_in, names


def test_list_sync_and_remove(catalog, upstream, repository, run):
    other = repository("other")
    other.skill("bread", "Bake bread.")
    catalog.add_source(str(other.path))
    before = catalog.list_sources()[0]
    other.skill("cake", "Bake a cake.")
    head = upstream.skill("docx", "Edit Word documents.")
    synced = catalog.sync_source("upstream")
    assert (synced["commit"], synced["skill_count"], synced["added"], synced["changed"]) == (head, 2, 1, 0)
    assert catalog.list_sources()[0] == before
    assert names(SkillCatalog(embedder=None), "docx") == names(catalog, "docx") == ["docx"]
    status, printed = run("source", "list")
    assert status == 0 and head[:10] in printed and synced["last_sync"] in printed
    catalog.remove_source(upstream.url)
    assert names(catalog, "docx") == []
    with pytest.raises(NotFoundError):
        catalog.sync_source("upstream")


def test_a_source_that_fails_is_not_added(catalog, project, repository):
    empty = repository("empty")
    empty.commit({"README.md": "Nothing."})
    for url in (empty.url, f"{empty.url}-missing"):
        with pytest.raises((CatalogError, NotFoundError)):
            catalog.add_source(url)
    assert not (project.path / "skillsearch.lock").exists()


def test_github_spellings_through_the_users_own_config(catalog, project, repository, tmp_path):
    hub = repository("hub/anthropics/skills.git")
    hub.skill("pdf")
    hub.skill("copy", folder="plugins")
    hub.git("checkout", "-b", "release/v2")
    hub.skill("next")
    hub.git("checkout", "trunk")
    project.git("config", "--global", f"url.{(tmp_path / 'hub').as_uri()}/.insteadOf", "https://github.com/")
    assert catalog.add_source("anthropic")["skill_count"] == 1
    page = catalog.add_source("https://github.com/anthropics/skills/tree/release/v2/skills")
    assert (page["ref"], page["path"], page["skill_count"]) == ("release/v2", "skills", 2)
    assert catalog.install("anthropics/skills@copy")["source"] == "anthropics/skills"
    assert catalog.add_source("https://github.com/anthropics/skills.git")["name"] == "anthropics/skills"
    assert [source["trust"] for source in catalog.list_sources()] == ["trusted"] * 3


def test_each_way_to_pin_a_source(catalog, repository, skills):
    source = repository("pinned")
    commit = source.skill("tea", "Reviewed.")
    source.git("tag", "-a", "release/v1", "-m", "Release")
    source.skill("tea", "Unreviewed.")
    for ref, stored in (("release/v1", "release/v1"), (commit[:7], commit), (commit, commit)):
        for added in (catalog.add_source(f"{source.url}#{ref}"), catalog.add_source(source.path, ref=ref)):
            assert (added["ref"], added["commit"]) == (stored, commit)
        assert catalog.install(f"{source.url}#{ref}@tea", force=True)["commit"] == commit
    for error, typed, ref in [
        (NotFoundError, f"{source.url}#v9", None),
        (NotFoundError, f"{source.url}#abcdef1", None),
        (NotFoundError, f"{source.url}@v1", None),
        (InputError, f"{source.url}#release/v1", "trunk"),
        (InputError, str(skills), "v1"),
    ]:
        with pytest.raises(error, match=r"ref|commit"):
            catalog.add_source(typed, ref=ref)


def test_a_short_commit_from_a_server_that_hands_out_only_tips(server, catalog, repository):
    commit = repository("public/tools").git("rev-parse", "HEAD")
    repository("public/tools").skill("later")
    assert catalog.add_source(f"https://{server.host}/public/tools#{commit[:10]}")["commit"] == commit


@pytest.mark.parametrize("command", ["remove URL", "remove other", "sync", "another project"])
def test_a_password_does_not_outlive_its_source(server, catalog, project, run, tmp_path, command):
    url = f"https://{LOGIN}@{server.host}/private/tools"
    if command == "another project":
        SkillCatalog(tmp_path / "gone").add_source(url)
        shutil.rmtree(tmp_path / "gone")
        catalog.sync_sources()
    else:
        catalog.add_source(url)
        catalog.project.lock_path.unlink()
        status, _ = run("source", *command.replace("URL", url).split(), "--keyword")
        assert status == (command == "remove other") and not list(catalog.project.mirrors.glob("*/"))
    assert "s3cret" not in str(files_in(state_folder()))


def test_projects_in_one_repository_keep_their_trust_apart(project, upstream):
    one, two, three = (SkillCatalog(project.path / name) for name in ("one", "two", "three"))
    one.add_source(upstream.url)
    two.add_source(upstream.url)
    shutil.copytree(one.project.root, three.project.root)
    one.remove_source("upstream")
    assert [catalog.list_sources()[0]["trust"] for catalog in (two, three)] == ["trusted", "untrusted"]


def test_adding_a_source_under_a_new_name_renames_it(catalog, upstream, repository):
    catalog.install("pdf")
    assert catalog.add_source(upstream.url, name="office")["name"] == "office"
    assert catalog.update("office@pdf")["skills"][0]["source"] == "office"
    other = repository("other")
    other.skill("bread")
    with pytest.raises(CatalogError, match="another source named"):
        catalog.add_source(other.url, name="office")
    assert [source["name"] for source in catalog.list_sources()] == ["office"]
