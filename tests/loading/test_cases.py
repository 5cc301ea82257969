"""The trees in fixtures/cases, each of which has broken another loader."""

import json
import shutil
from pathlib import Path

import pytest

from skillsearch import SkillsService

CASES = sorted(path.parent for path in (Path(__file__).parents[2] / "fixtures" / "cases").glob("*/expected.json"))
REPAIRED = {
    "argument-hint-brackets",
    "comment-before-fence",
    "cp1252-file",
    "json5-metadata-column-zero",
    "missing-description",
    "missing-name",
    "no-frontmatter",
    "traversal-name",
    "unindented-continuation",
    "unquoted-colon",
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, tmp_path):
    expected = json.loads((case / "expected.json").read_bytes())
    tree = shutil.copytree(case, tmp_path / "case")
    for link in expected.get("symlinks", []):
        (tree / link["path"]).parent.mkdir(parents=True, exist_ok=True)
        (tree / link["path"]).symlink_to(link["target"], target_is_directory=True)

    with SkillsService(tree / "skills", embedder=None) as service:
        report = service.load()
        assert len(report.problems) == expected["problems"]
        assert bool(report.warnings) == (case.name in REPAIRED)
        assert sorted(service.skills) == sorted(want["name"] for want in expected["skills"])
        listed = {item["name"] for item in service.skill_list()["items"]}
        for want in expected["skills"]:
            name, skill = want["name"], service.skills[want["name"]]
            assert skill.description == want["description"]
            assert list(skill.keywords) == want.get("keywords", list(skill.keywords))
            assert want.get("body_contains", "") in skill.body
            visible = name not in expected.get("hidden_from_model", [])
            assert service.skill_get(name)["found"] == (name in listed) == visible
            if not visible:
                assert name not in [hit["name"] for hit in service.skill_search(skill.description)["results"]]
                assert name not in service.skill_get(name[:-1])["candidates"]
        for row in expected.get("queries", []):
            assert next((hit["name"] for hit in service.skill_search(row["query"])["results"]), None) == row["top"]
