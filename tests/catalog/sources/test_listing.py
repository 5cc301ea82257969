from skillsearch import SkillsService
from tests.catalog.repositories import skill_text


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
