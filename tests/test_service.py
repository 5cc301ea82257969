import json
import logging
import os
import subprocess
import sys

import pytest

import skillsearch
from skillsearch import Skill, SkillsService
from skillsearch.errors import InputError, SkillSearchError
from skillsearch.skill import Reading, Scan


@pytest.fixture
def root(keyword_service, tmp_path):
    return tmp_path / "skills"


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done


def test_the_public_names():
    assert skillsearch.__all__ == [
        "Embedder",
        "Skill",
        "SkillAgent",
        "SkillCatalog",
        "SkillProvider",
        "SkillRouter",
        "SkillSearchError",
        "SkillsService",
        "ToolRegistry",
        "ToolSpec",
        "VectorStore",
    ]
    assert [getattr(skillsearch, name).__name__ for name in skillsearch.__all__] == skillsearch.__all__


def test_the_shapes_of_the_three_functions(sample_services):
    service = sample_services["hybrid"]
    search, got, listed = service.skill_search("review a PR", 3), service.skill_get("db-ops-sop"), service.skill_list()
    assert json.loads(json.dumps([search, got, listed])) == [search, got, listed]
    assert set(search) == {"query", "mode", "count", "results"}
    assert set(search["results"][0]) == {"name", "score", "description", "keywords", "snippet", "path"}
    assert search["results"][0]["keywords"] == ["code review", "代码审查", "PR", "pull request", "review"]
    assert set(got) == {"found", "name", "description", "keywords", "body", "path", "folder", "files"}
    assert (listed["count"], listed["next_cursor"]) == (12, None)
    assert set(listed["items"][0]) == {"name", "description", "keywords", "path"}
    assert service.skill_get("code-reveiw") == {"found": False, "name": "code-reveiw", "candidates": ["code-review"]}


async def test_the_awaitable_forms_give_the_same(sample_services):
    service = sample_services["keyword"]
    assert (await service.aload()).skills == 12
    assert await service.askill_search("slow query") == service.skill_search("slow query")
    assert await service.askill_get("code-review") == service.skill_get("code-review")
    assert await service.askill_list(limit=2) == service.skill_list(limit=2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda service: service.skill_search(" \n"), "query is empty"),
        (lambda service: service.skill_search(None), "must be text"),
        (lambda service: service.skill_search("x" * 100_001), "limit is 100,000"),
        (lambda service: service.skill_search("x", top_k=0), "top_k"),
        (lambda service: service.skill_search("x", min_score=float("nan")), "min_score"),
        (lambda service: service.skill_get("code-review", offset=-1), "offset"),
        (lambda service: service.skill_get("code-review", max_chars=0), "max_chars"),
        (lambda service: service.skill_list(limit=0), "limit"),
        (lambda service: SkillsService("no/such/folder", embedder=None).load(), "no.such.folder"),
        (lambda service: SkillsService(embedder="magic"), "magic"),
    ],
)
def test_bad_input_gets_a_clear_error(sample_services, call, message):
    with pytest.raises(InputError, match=message):
        call(sample_services["keyword"])


def test_the_longest_query_is_answered(sample_services):
    query = ("review the pull request " + " ".join(f"word{number}" for number in range(20_000)))[:100_000]
    assert sample_services["hybrid"].skill_search(query, min_score=0)["results"][0]["name"] == "code-review"


def test_no_default_folder_gives_an_empty_catalog_and_says_where_it_looked(tmp_path, caplog):
    with SkillsService(cwd=tmp_path) as service:
        (warning,) = service.load().warnings
        assert service.skill_search("anything")["results"] == service.skill_list()["items"] == []
    assert ".claude" in warning.message
    assert warning.message in caplog.text


def test_a_body_is_read_on_in_pieces(keyword_service, root, write_skill):
    write_skill(root, "long", body="0123456789" * 5)
    pieces, result = [], {"next_offset": 0}
    while "next_offset" in result:
        result = keyword_service.skill_get("long", offset=result["next_offset"], max_chars=17)
        pieces.append(result["body"])
    assert "".join(pieces) == keyword_service.skills["long"].body
    assert len(pieces) >= 3


def test_paging_neither_skips_nor_repeats_while_the_catalog_changes(keyword_service, root, write_skill):
    for name in "bcdef":
        write_skill(root, name)
    first = keyword_service.skill_list(limit=3)
    write_skill(root, "a")
    keyword_service.load()
    second = keyword_service.skill_list(first["next_cursor"], limit=3)
    assert [item["name"] for item in first["items"] + second["items"]] == list("bcdef")
    assert (second["count"], second["next_cursor"]) == (6, None)


def test_a_view_filters_before_the_top_is_cut(keyword_service, root, write_skill):
    for number in range(80):
        write_skill(root, f"kiln-{number}", "Fire the kiln. " * 3)
    write_skill(root, "pottery", "Throw a pot, then fire it in a kiln with the others.")
    view = keyword_service.view(lambda skill: skill.name == "pottery")
    assert [hit["name"] for hit in view.skill_search("fire kiln", 1, min_score=0)["results"]] == ["pottery"]
    assert view.skill_get("kiln-1") == {"found": False, "name": "kiln-1", "candidates": []}
    assert view.skill_list()["count"] == 1


@pytest.mark.parametrize("embedder", [None, "default"])
def test_a_hidden_skill_is_in_no_result_for_a_model(root, write_skill, model_cache, embedder):
    write_skill(root, "open-sluice", "Open the sluice gate.", frontmatter="disable-model-invocation: true")
    write_skill(root, "paint-gate", "Paint the gate.")
    with SkillsService(root, model_cache, embedder) as service:
        service.load()
        results = [
            service.skill_search(q, min_score=0)["results"] for q in ("open-sluice", "open-sluic", "let water in")
        ]
        results += [service.skill_list(), service.skill_get("open-sluic")["candidates"]]
        assert "sluice" not in json.dumps(results, default=str).replace(str(root), "")
        assert not service.skill_get("open-sluice")["found"]
        assert service.view(include_hidden=True).skill_get("open-sluice")["found"]


def test_a_model_never_gets_the_body_or_files_of_a_fork_only_skill(keyword_service, root, write_skill):
    path = write_skill(root, "audit", "Audit the vault.", "Audit with the SECRET steps.", "context: fork")
    (path.parent / "notes.md").write_text("SECRET")
    shown = [keyword_service.skill_search("audit secret steps", explain=True), keyword_service.skill_get("audit")]
    assert shown[0]["count"] == 1
    assert "SECRET" not in json.dumps(shown)
    with pytest.raises(SkillSearchError, match="child agent"):
        keyword_service.skill_get("audit", file="notes.md")


def test_a_provider_supplies_skills_without_files(keyword_service):
    class Tides:
        key = "tides"

        def scan(self):
            return Scan({"tide:1": "1"})

        def read(self, location, unless=None):
            return None if unless == "1" else Reading(Skill("tides", "Predict high tide.", "Use the table."), "1")

        def change_token(self):
            return None

    keyword_service.load()
    keyword_service.add_provider(Tides())
    assert keyword_service.skill_search("high tide")["results"][0]["path"] is None
    assert keyword_service.skill_get("tides")["body"] == "Use the table."


def test_progress_is_reported_and_nothing_is_printed(root, write_skill, model_cache, capfd, caplog):
    write_skill(root, "hedges", "Lay a hedge in the Devon style.")
    reports = []
    with (
        caplog.at_level(logging.WARNING),
        SkillsService(root, model_cache, progress=lambda *r: reports.append(r)) as service,
    ):
        service.load()
    assert {("read", 1, 1), ("embed", 1, 1)} <= set(reports)
    assert (tuple(capfd.readouterr()), caplog.text) == (("", ""), "")


def test_imports_stay_light(sample_skills):
    code = """
import sys, skillsearch
assert "numpy" not in sys.modules
print(skillsearch.SkillsService(sys.argv[1], embedder=None).skill_search("slow query")["mode"])
print(sorted({"onnxruntime", "huggingface_hub", "torch", "yaml", "chromadb", "scipy"} & set(sys.modules)))
"""
    assert python(code, sample_skills).stdout.split() == ["keyword", "[]"]


def test_without_the_model_search_answers_by_keyword_and_a_later_load_tries_again(
    sample_skills, sample_services, tmp_path
):
    code = """
import os, shutil, sys, skillsearch
service = skillsearch.SkillsService(sys.argv[1])
for _ in range(2):
    result = service.skill_search("slow query")
    print(service.load().mode, result["mode"], result["results"][0]["name"])
shutil.rmtree(os.environ["HF_HUB_CACHE"], ignore_errors=True)
os.symlink(sys.argv[2], os.environ["HF_HUB_CACHE"])
print(service.load().mode)
"""
    cached = os.environ["HF_HUB_CACHE"]
    done = python(code, sample_skills, cached, HF_HUB_CACHE=str(tmp_path / "hub"), HF_HUB_OFFLINE="1")
    assert done.stdout.splitlines() == ["keyword keyword db-ops-sop"] * 2 + ["hybrid"]
    assert done.stderr.count("searching by keyword only") == 1
