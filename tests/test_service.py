import copy
import json
import logging
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from skillsearch import Skill, SkillsService
from skillsearch.errors import EmbedderError, InputError, SkillSearchError, StoreUnavailableError
from skillsearch.index.documents import document_text
from skillsearch.skill import Reading, Scan
from skillsearch.stores.local import LocalStore
from tests.resilience.workers import WordHashes


@pytest.fixture
def root(keyword_service, tmp_path):
    return tmp_path / "skills"


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done


def test_the_shapes_of_the_three_functions(sample_services):
    service = sample_services["hybrid"]
    search = service.skill_search("review a PR", 3)
    got = service.skill_get("db-ops-sop")
    listed = service.skill_list()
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


async def test_the_async_forms_call_a_subclass_s_methods(sample_skills):
    calls = []

    class Audited(SkillsService):
        def skill_search(self, query, *arguments, **options):
            calls.append(query)
            return super().skill_search(query, *arguments, **options)

        def close(self):
            calls.append("closed")
            super().close()

    async with Audited(sample_skills, embedder=None) as service:
        assert (await service.askill_search("code-review", top_k=1))["count"] == 1
    assert (calls, service.status()["skills"]) == (["code-review", "closed"], 0)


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
        (lambda service: SkillsService("no/such/folder", embedder=None), "no.such.folder"),
        (lambda service: SkillsService(embedder=None, require_hybrid=True), "needs an embedder"),
        (lambda service: service.offer(None), "must be text"),
        (lambda service: service.offer("yes", history="deploy it"), "list"),
        (lambda service: service.offer("yes", history=[{"role": "user"}]), "must be text"),
        (lambda service: SkillsService(embedder="magic"), "magic"),
    ],
)
def test_bad_input_gets_a_clear_error(sample_services, call, message):
    with pytest.raises(InputError, match=message):
        call(sample_services["keyword"])


def test_the_longest_query_is_answered(sample_services):
    query = ("review the pull request " + " ".join(f"word{number}" for number in range(20_000)))[:100_000]
    assert sample_services["hybrid"].skill_search(query, min_score=0)["results"][0]["name"] == "code-review"


def test_no_default_folder_gives_no_skills_and_says_where_it_looked(tmp_path, caplog):
    with SkillsService(cwd=tmp_path) as service:
        (warning,) = service.load().warnings
    assert ".claude" in warning.message
    assert warning.message in caplog.text


@pytest.mark.parametrize("embedder", [None, "default"])
@pytest.mark.parametrize("why", ["never any", "all deleted", "all hidden", "no words"])
def test_every_function_answers_when_there_is_nothing_to_find(root, write_skill, model_cache, embedder, why):
    with SkillsService(root, model_cache, embedder) as service:
        if why == "no words":
            write_skill(root, "the", "The.", "")
        elif why != "never any":
            write_skill(root, "kubernetes", frontmatter="disable-model-invocation: true")
            service.load()
        if why == "all deleted":
            shutil.rmtree(root / "kubernetes")
        assert service.warmup().skills == service.status()["skills"] == (why in ("all hidden", "no words"))
        for query in ("kubernetes", "reviw code", "code-review", "查询", "?"):
            for found in (service.skill_search(query, min_score=0.9), service.offer(query, [query], min_score=0.9)):
                assert (found["count"], found["results"]) == (0, [])
        assert service.skill_get("kubelab") == {"found": False, "name": "kubelab", "candidates": []}
        assert service.skill_list("zzz")["items"] == []


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda skill: pickle.loads(pickle.dumps(skill))])
def test_a_copied_skill_holds_its_own_text_and_no_other(keyword_service, root, write_skill, duplicate):
    write_skill(root, "small", body="Six ch")
    write_skill(root, "vault", body="SECRET " * 200_000, frontmatter="disable-model-invocation: true")
    skill = keyword_service.skills["small"]
    assert (duplicate(skill), vars(duplicate(skill))["body"]) == (skill, "Six ch")
    assert len(pickle.dumps(skill)) < 2000


def test_a_body_comes_with_its_folder_and_the_placeholders_filled_in(root, write_skill, tmp_path):
    (tmp_path / ".git").mkdir()
    folder = write_skill(root, "build", body="Run ${CLAUDE_SKILL_DIR}/b.py in ${CLAUDE_PROJECT_DIR}.").parent
    (folder / "notes.md").write_text("${CLAUDE_SKILL_DIR}")
    with SkillsService(root, embedder=None, cwd=root) as service:
        found = service.view().skill_get("build")
        assert (found["folder"], found["body"]) == (str(folder), f"Run {folder}/b.py in {tmp_path}.")
        assert service.skill_get("build", file="notes.md")["body"] == "${CLAUDE_SKILL_DIR}"


def test_a_service_that_requires_hybrid_search_waits_for_it_or_raises(root, write_skill, monkeypatch):
    def refuse(*arguments):
        raise StoreUnavailableError("it is down")

    write_skill(root, "hedges", "Lay a hedge.")
    with SkillsService(root, embedder=WordHashes(pause=0.3), require_hybrid=True) as service:
        with pytest.raises(EmbedderError, match="no stored vector"):
            service.load(embed=False)
        service.load(timeout=0)
        assert service.skill_search("lay a hedge")["mode"] == "hybrid"
        monkeypatch.setattr("skillsearch.index.vectors.RETRY_AFTER_S", 0)
        with monkeypatch.context() as patch:
            patch.setattr(LocalStore, "select", refuse)
            write_skill(root, "walls", "Build a dry wall.")
            for call in (service.load, lambda: service.skill_search("wall")):
                with pytest.raises(StoreUnavailableError):
                    call()
        assert service.skill_search("wall")["mode"] == "hybrid"


@pytest.mark.parametrize(("auto_embed", "mode"), [(True, "hybrid"), (False, "keyword")])
def test_an_edit_after_a_load_that_embeds_nothing_is_embedded_unless_that_is_off(
    root, write_skill, monkeypatch, auto_embed, mode
):
    monkeypatch.setattr("skillsearch.index.vectors.CATCH_UP_S", 60)
    write_skill(root, "hedges", "Lay a hedge.")
    with SkillsService(root, embedder=WordHashes(), auto_embed=auto_embed) as service:
        assert service.load(embed=False).mode == service.skill_search("hedge")["mode"] == "keyword"
        assert service.load().mode == service.load(embed=False).mode == "hybrid"
        write_skill(root, "hedges", "Lay a hedge in the Devon style.")
        assert service.skill_search("lay a hedge")["mode"] == mode


def test_vectors_come_in_the_order_of_the_skills(root, write_skill, keyword_service):
    for name in ("walls", "hedges", "gates"):
        write_skill(root, name, f"Mend {name}.")
    embedder = WordHashes()
    with SkillsService(root, embedder=embedder) as service:
        vectors = service.vectors()
        plain = embedder.embed_documents(list(map(document_text, service.skills.values())))
    np.testing.assert_allclose(vectors, plain / np.linalg.norm(plain, axis=1, keepdims=True), atol=0.01)
    with pytest.raises(EmbedderError, match="no vectors"):
        keyword_service.vectors()


def test_a_body_is_read_on_in_pieces(keyword_service, root, write_skill):
    write_skill(root, "long", body="0123456789" * 5)
    pieces = []
    result = {"next_offset": 0}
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
    assert shown[1]["folder"] is None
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
