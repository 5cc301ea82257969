import stat
import subprocess
import sys
from pathlib import Path

import pytest

from skillsearch import SkillsService
from skillsearch.errors import CatalogError, InputError, NotFoundError
from skillsearch.loading.skill_file import read_document
from tests.catalog.repositories import files_in


def test_each_write_shows_in_the_next_search(catalog, skills):
    with SkillsService(embedder=None) as service:

        def found():
            return {item["name"]: item["description"] for item in service.skill_list()["items"]}

        assert found() == {}
        catalog.create_skill("bread", "Bake bread.", "Knead.", ["loaf"])
        assert found() == {"bread": "Bake bread."}
        catalog.update_skill("bread", "Bake rye.")
        assert found() == {"bread": "Bake rye."}
        assert (service.skills["bread"].body, service.skills["bread"].keywords) == ("Knead.", ("loaf",))
        (skills / "bread/mine.txt").write_text("Mine.")
        backup = catalog.delete_skill("bread")["backup"]
        assert found() == {}
    assert Path(backup, "mine.txt").read_text() == "Mine."


def test_sync_adds_and_updates_and_never_deletes(catalog, skills, write_skill):
    write_skill(skills, "kept")
    nested = write_skill(skills / "kinds", "old", body="Old body.")
    drafts = [{"name": "old", "body": "New body."}, {"name": "new", "description": "New."}]
    before = files_in(skills)
    for bad in ({"name": "../up", "description": "No."}, {"name": "bare"}, {"nam": "typo"}, drafts[0]):
        with pytest.raises(InputError):
            catalog.sync_skills([*drafts, bad])
    assert files_in(skills.parent) == {f"skills/{name}": data for name, data in before.items()}
    updated, created = catalog.sync_skills(drafts)
    assert (updated["status"], created["status"]) == ("updated", "created")
    assert "New body." in nested.read_text() and "Old body." in Path(updated["backup"]).read_text()
    assert [result["status"] for result in catalog.sync_skills(drafts)] == ["unchanged"] * 2
    assert (skills / "kept/SKILL.md").exists()


def test_refusals(catalog, skills, write_skill, tmp_path):
    write_skill(skills, "taken")
    outside = write_skill(tmp_path, "linked")
    (skills / "linked").symlink_to(outside.parent)
    for error, operation in [
        (CatalogError, lambda: catalog.create_skill("taken", "Again.")),
        (InputError, lambda: catalog.create_skill("long", "x" * 1025)),
        (NotFoundError, lambda: catalog.update_skill("missing", "New.")),
        (NotFoundError, lambda: catalog.delete_skill("..")),
        (CatalogError, lambda: catalog.update_skill("linked", "New.")),
    ]:
        with pytest.raises(error):
            operation()
    catalog.delete_skill("linked")
    assert outside.exists() and not (skills / "linked").exists()


def test_check_faults_only_the_template_text_of_new_skills(run, project):
    for command in (
        ["new", "my-skill"],
        ["new", "2048", "-d", 'Say "no": #1', "--keywords", "a,b"],
        ["install", "skill-creator"],
    ):
        assert run(*command)[0] == 0
    *warnings, total = [line for line in run("check", "--strict")[1].splitlines() if line]
    assert total.startswith("3 skills, 0 problems") and all("template" in warning for warning in warnings)
    assert run("new", "my-skill")[0] == run("new", "Bad Name")[0] == 1
    assert [run("new", "py-skill", "--python")[0] for _ in range(2)] == [0, 1]
    subprocess.run(
        [sys.executable, "-c", "import py_skill, skillsearch.sdk as s; s.get_registry().get_agent('py-skill').name"],
        check=True,
    )


def test_replacing_metadata_keeps_the_keywords(catalog):
    catalog.create_skill("bread", "Bake bread.", keywords=["loaf"], frontmatter={"metadata": {"owner": "docs"}})
    path = Path(catalog.update_skill("bread", frontmatter={"metadata": {"owner": "ops"}})["path"])
    assert read_document(path.read_bytes()).fields["metadata"] == {"owner": "ops", "keywords": "loaf"}
    assert catalog.update_skill("bread", keywords=["loaf"])["status"] == "unchanged"


def test_an_edit_keeps_the_files_permissions(catalog):
    path = Path(catalog.create_skill("bread", "Bake bread.")["path"])
    path.chmod(0o640)
    catalog.update_skill("bread", "Bake rye.")
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.parametrize(("name", "advice"), [("c#", "c-sharp"), ("C++", "c-plus-plus")])
def test_the_name_that_is_advised_keeps_its_symbols(run, name, advice):
    assert f"use '{advice}'" in run("new", name)[1]
