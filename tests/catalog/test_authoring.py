import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from skillsearch import SkillsService
from skillsearch.catalog.authoring import edit_skill, new_skill
from skillsearch.errors import CatalogError, InputError, NotFoundError, SkillFileError
from skillsearch.loading.skill_file import read_document
from tests.catalog.repositories import files_in

TEXT = st.text() | st.lists(st.sampled_from([*"\"'\\#:-\n\r\t [{|>&*!%@`\x85\u2028", "---", "no", "1", "a"])).map(
    "".join
)
BY_HAND = """---
# Owned by the docs team.
name: notes
Description: >
  Old and
  folded.

license: 'MIT'  # ask first
metadata:
  owner: docs  # not ops
---

Old body.
"""


@given(TEXT, st.lists(TEXT, min_size=1, max_size=3), TEXT)
@example("a: b #c\n---\ncontext: fork", ["x, y"], "---\nname: other\n---")
def test_any_text_is_read_back_by_us_and_by_yaml(description, keywords, body):
    fields = {"name": "007", "description": description, "keywords": keywords, "metadata": {"note": description}}
    data = new_skill(fields, f"Start {body} end".replace("\0", ""))
    document = read_document(data)
    assert document.fields == yaml.safe_load(data.decode().split("---")[1]) == fields
    assert document.body.strip() == f"Start {body} end".replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    assert not document.repairs


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_edit_keeps_other_fields_and_comments(line_end):
    edited = edit_skill(
        BY_HAND.replace("\n", line_end).encode(), {"description": "New.", "license": "0BSD", "model": "x"}
    )
    expected = BY_HAND.replace(">\n  Old and\n  folded.", "New.").replace("'MIT'", '"0BSD"')
    assert edited.decode() == expected.replace("ops\n", "ops\nmodel: x\n").replace("\n", line_end)


def test_every_odd_file_is_edited_rightly(sample_skills):
    edited = 0
    for path in (sample_skills.parent / "cases").rglob("SKILL.md"):
        try:
            before = read_document(path.read_bytes())
        except SkillFileError:
            continue
        after = read_document(edit_skill(path.read_bytes(), {"description": "New: é"}))
        assert (after.fields, after.body.strip()) == (before.fields | {"description": "New: é"}, before.body.strip())
        edited += 1
    assert edited > 50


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


def test_new_skills_and_the_built_in_one_pass_the_strict_check(run, project):
    for command in (
        ["new", "my-skill"],
        ["new", "2048", "-d", 'Say "no": #1', "--keywords", "a,b"],
        ["install", "skill-creator"],
    ):
        assert run(*command)[0] == 0
    assert run("check", "--strict") == (0, "3 skills, 0 problems, 0 warnings\n")
    assert run("new", "my-skill")[0] == run("new", "Bad Name")[0] == 1
    assert [run("new", "py-skill", "--python")[0] for _ in range(2)] == [0, 1]
    subprocess.run(
        [sys.executable, "-c", "import py_skill, skillsearch.sdk as s; s.get_registry().get_agent('py-skill').name"],
        check=True,
    )


def test_chosen_hosts_follow_installs_edits_and_removals(catalog, upstream, project, skills, run):
    catalog.create_skill("bread", "Bake bread.")
    assert run("export", "claude-code", "codex", "cursor", "cline")[0] == 0
    catalog.install("pdf")
    catalog.update_skill("bread", "Bake rye.")
    hosts = [project.path / ".agents/skills", project.path / ".cline/skills"]
    for host in hosts:
        assert all(files_in(host / name) == files_in(skills / name) for name in ("bread", "pdf"))
    assert catalog.export_to_disk()["written"] == []
    with SkillsService(embedder=None) as service:
        assert (len(service.skills), service.load().warnings) == (2, [])
    catalog.remove("pdf")
    catalog.delete_skill("bread")
    assert [list(files_in(host)) for host in hosts] == [[".skillsearch-exports.json"]] * 2


def test_export_leaves_other_peoples_work(catalog, project, skills, write_skill):
    host = project.path / ".agents/skills"
    catalog.sync_skills({"name": name, "description": "Ours."} for name in ("edited", "theirs"))
    theirs = write_skill(host, "theirs", "Theirs.")
    (skills / "linked").symlink_to(write_skill(host, "linked").parent)  # as `npx skills` does
    assert "not put there" in catalog.export_to_disk(["codex", "claude-code"])["conflicts"][0]
    (host / "edited/added.txt").write_text("Mine.")
    assert "has been edited" in catalog.delete_skill("edited")["warnings"][0]
    assert "Theirs." in theirs.read_text() and (host / "edited/added.txt").exists()
    backups = catalog.export_to_disk(force=True)["backups"]
    assert Path(backups[0], "added.txt").exists() and "Theirs." in Path(backups[1], "SKILL.md").read_text()
    assert (skills / "linked").is_symlink() and (host / "linked/SKILL.md").exists()


def test_a_skill_of_another_host_is_exported_and_edited_at_home(catalog, project, skills, write_skill, tmp_path):
    original = write_skill(project.path / ".agents/skills", "bread")
    (tmp_path / "private.txt").write_text("Private.")
    (original.parent / "leak").symlink_to(tmp_path / "private.txt")
    catalog.promote_skill(catalog.record_learning("Steps.")["id"], "learned", "Unreviewed.")
    assert "leak" in catalog.export_to_disk(["claude-code"])["warnings"][0]
    catalog.update_skill("bread", "Bake rye.")
    assert files_in(skills / "bread") == {"SKILL.md": original.read_bytes()} and "rye" in original.read_text()
    assert not (skills / "learned").exists()
    with pytest.raises(InputError, match="no host"):
        catalog.export_to_disk(["emacs"])
