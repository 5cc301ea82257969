import pytest

from skillsearch import SkillCatalog
from skillsearch.errors import CatalogError, NotFoundError
from skillsearch.loading.skill_file import read_document
from tests.catalog.repositories import skill_text


@pytest.mark.parametrize(("name", "folder"), [("team:review", "team-review"), ("Team Review", "team-review")])
def test_an_odd_name_is_not_taken_for_a_source(catalog, upstream, name, folder):
    upstream.commit({"skills/review/SKILL.md": skill_text(name)})
    catalog.sync_sources()
    for typed in (name, f"upstream@{name}"):
        assert catalog.install(typed)["name"] == catalog.remove(typed)["name"] == folder


def test_names_that_differ_only_in_symbols_are_different_skills(catalog, upstream, skills):
    upstream.commit({"skills/cpp/SKILL.md": skill_text("c++")})
    catalog.sync_sources()
    for name in ("c#", "c", "c--", "c*"):
        with pytest.raises(NotFoundError):
            catalog.install(name)
    catalog.install("c++")
    with pytest.raises(NotFoundError):
        catalog.remove("c#")
    upstream.commit({"skills/csharp/SKILL.md": skill_text("c#")})
    catalog.sync_sources()
    catalog.install("upstream@C#")
    catalog.remove("c++")
    assert [read_document(path.read_bytes()).fields["name"] for path in skills.glob("*/SKILL.md")] == ["c#"]


def test_a_locked_skill_keeps_its_folder(catalog, upstream, skills):
    upstream.commit({"skills/cpp/SKILL.md": skill_text("c++")})
    catalog.sync_sources()
    folder = catalog.install("c++")["name"]
    lock = catalog.project.lock_path
    (skills / folder).rename(skills / "c")
    lock.write_text(lock.read_text().replace(f'"{folder}"', '"c"'))
    assert (catalog.install("c++")["status"], catalog.remove("c++")["name"]) == ("unchanged", "c")


def test_a_sources_skill_creator_competes_with_the_built_in_one(catalog, upstream):
    upstream.skill("skill-creator")
    catalog.sync_sources()
    with pytest.raises(CatalogError, match="built-in@skill-creator, upstream@skill-creator"):
        catalog.install("skill-creator")
    assert catalog.install("built-in@skill-creator")["source"] == "built-in"


def test_a_folder_of_a_new_ssh_source(catalog, project, repository, tmp_path, skills):
    source = repository("host/team/mono.git")
    for place in ("kitchen", "office"):
        source.skill("tea", f"Brew tea in the {place}.", folder=f"libs/{place}")
    project.git("config", "--global", f"url.{(tmp_path / 'host').as_uri()}/.insteadOf", "git@example.test:")
    catalog.install("git@example.test:team/mono.git@./libs/kitchen/tea")
    assert "kitchen" in (skills / "tea/SKILL.md").read_text()
    added = catalog.add_source("git@example.test:team/mono.git@./libs/office")
    assert (added["path"], added["skill_count"]) == ("libs/office", 1)


def test_a_cloned_projects_sources_cannot_supply_the_users_skills(upstream, clone):
    with pytest.raises(NotFoundError):
        SkillCatalog(clone().project.root, user=True).install("pdf")


def test_a_locked_name_is_not_ambiguous(catalog, upstream, repository):
    catalog.install_many(["pdf", "skill-creator"])
    other = repository("other")
    other.commit({f"{name}/SKILL.md": skill_text(name) for name in ("pdf", "skill-creator")})
    catalog.add_source(other.url)
    again = catalog.install_many(["pdf", "skill-creator"])["skills"]
    assert [(skill["source"], skill["status"]) for skill in again] == [
        ("upstream", "unchanged"),
        ("built-in", "unchanged"),
    ]


def test_a_ref_follows_a_sources_name(catalog, upstream):
    upstream.git("tag", "v1")
    tagged = upstream.git("rev-parse", "HEAD")
    upstream.skill("pdf", "Newer.")
    assert catalog.install("upstream#v1@pdf")["commit"] == tagged


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("upstream@pdf#v1", "SOURCE#v1@pdf"),
        ("pdf#v1", "SOURCE#v1@pdf"),
        ("upstream", "install 'upstream@*'"),
        ("upstream@", "after the '@'"),
    ],
)
def test_a_near_spelling_gets_the_right_one(upstream, run, typed, advice):
    status, printed = run("install", typed)
    assert status == 1 and advice in printed
