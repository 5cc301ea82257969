"""What comes with `install`: the siblings that a skill needs, what `@*` means, and which build."""

import pytest

from skillsearch.errors import CatalogError
from tests.catalog.repositories import HIDDEN_TEXT, files_in, lock_of, skill_text

INTERNAL = "For maintainers.\nmetadata:\n  internal: true"


@pytest.fixture
def shelf(repository, catalog):
    """`quiz` invokes `loop`, which links to `tone`, which invokes `quiz`."""
    made = repository("shelf")
    bodies = {"quiz": "Run `/loop`, not /clear.", "loop": "See [it](../tone/rules.md).", "tone": "/quiz", "other": ""}
    files = {f"skills/{name}/SKILL.md": skill_text(name, "Ask hard questions.", body) for name, body in bodies.items()}
    made.commit(files | {"skills/tone/rules.md": "Be brief."})
    catalog.add_source(made.url)
    return made


def paths(project):
    return {name: entry["path"] for name, entry in lock_of(project)["skills"].items()}


def test_a_skill_brings_those_that_it_needs(shelf, project, skills, run, run_json):
    assert run("install", "quiz", "--dry-run")[1].count("would be installed") == 3 and not skills.exists()
    status, printed = run("install", "quiz")
    assert printed.startswith("quiz needs loop, from the same source\nloop needs tone, from the same source\n")
    assert status == 0 and list(paths(project)) == ["loop", "quiz", "tone"] and lock_of(project)["version"] == 1
    assert run("check", "--strict")[0] == 0 and "siblings" not in run_json("install", "quiz")[1]

    assert "tone is still needed by loop" in run("remove", "tone")[1]
    assert "loop is still needed by quiz" in run("remove", "loop")[1]
    status, printed = run("check", "--strict")
    assert status == 1 and "SKILL.md:6: warning: it invokes loop, which is not installed" in printed
    assert "run: skillsearch install shelf@loop" in printed and "clear" not in printed
    siblings = run_json("install", "quiz")[1]["siblings"]
    assert [(each["name"], each["needed_by"]) for each in siblings] == [("loop", "quiz"), ("tone", "loop")]
    assert "needed by" not in run("remove", "quiz", "loop", "tone")[1]


def test_alone_or_beside_a_skill_of_that_name(shelf, project, skills, write_skill, run):
    assert "quiz needs loop, which is not installed" in run("install", "quiz", "--alone")[1]
    own = write_skill(skills, "loop", "Our own.").read_text()
    assert run("install", "quiz", "--force")[0] == 0
    assert list(paths(project)) == ["quiz"] and (skills / "loop/SKILL.md").read_text() == own


def test_a_sibling_is_reviewed_like_any_other(shelf, catalog, project, run):
    shelf.skill("tone", "Set the tone.\nallowed-tools: Bash(*)")
    catalog.sync_sources()
    before = files_in(project.path)
    with pytest.raises(CatalogError, match="pre-approves tools"):
        catalog.install("quiz", by_model=True)
    shelf.skill("tone", "Set the tone.", HIDDEN_TEXT)
    catalog.sync_sources()
    status, printed = run("install", "quiz")
    assert status == 1 and "tone: it holds invisible text" in printed and "--alone" in printed
    assert files_in(project.path) == before


def test_check_warns_of_a_missing_skill_that_has_no_source(skills, own_home, write_skill, run):
    write_skill(skills, "release", "Tag and publish a version.", body="Run /write-notes, then run /tag-it. See /docs.")
    (skills.parent / "commands").mkdir()
    (skills.parent / "commands/tag-it.md").write_text("Tag it.")
    [warning, _] = run("check")[1].splitlines()
    assert "it invokes write-notes, which is not installed" in warning
    write_skill(own_home / ".claude/skills", "write-notes", "Write release notes.")
    assert run("check", "--strict")[0] == 0


def test_a_wildcard_takes_what_is_published(repository, project, run):
    published = ["skills/api", "skills/test", "skills/tests/jest", "testing/pytest"]
    others = ["tests/fixtures/api", "cli/test/sample", "skills/x/testdata/broken"]
    files = {f"{path}/SKILL.md": skill_text(path.rpartition("/")[2], path) for path in published + others}
    source = repository("product")
    source.commit(files | {".claude/skills/release/SKILL.md": skill_text("release", INTERNAL)})
    status, printed = run("install", f"{source.url}@*")
    assert status == 0 and "left out as internal or as test fixtures: broken, release, sample" in printed
    assert sorted(paths(project).values()) == published
    assert run("install", "api", "--force")[0] == run("install", "release", "product@./cli/test/*")[0] == 0
    assert paths(project).keys() >= {"release", "sample"} and paths(project)["api"] == "skills/api"


@pytest.mark.parametrize("wanted", ["polish", "*"])
@pytest.mark.parametrize("layout", [".{}/skills", "dist/{}/skills"])
@pytest.mark.parametrize("differs_in", ["SKILL.md", "go.sh"])
def test_the_build_for_our_folder_is_taken(repository, project, run, wanted, layout, differs_in):
    files = {"source/skills/polish/SKILL.md": skill_text("polish", body="A template for {{host}}.")}
    for host in ("agents", "claude", "cursor"):
        folder = f"{layout.format(host)}/polish"
        files |= {f"{folder}/SKILL.md": skill_text("polish"), f"{folder}/{differs_in}": skill_text("polish", host)}
    source = repository("builds")
    source.commit(files)
    assert run("install", f"{source.url}@{wanted}")[0] == 0
    assert paths(project) == {"polish": f"{layout.format('claude')}/polish"}

    cursors = f"{layout.format('cursor')}/polish"
    assert run("install", f"builds@./{cursors}", "--force")[0] == run("install", f"builds@{wanted}")[0] == 0
    assert paths(project) == {"polish": cursors}
