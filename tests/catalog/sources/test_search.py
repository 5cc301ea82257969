import json
import shutil
import threading

import pytest

from skillsearch import SkillCatalog, SkillsService
from skillsearch.embedding.factory import open_embedder
from skillsearch.errors import CatalogError
from skillsearch.skill import no_progress
from tests.catalog.repositories import names, skill_text


def test_search_folds_copies_keeps_namesakes_and_marks_what_is_installed(catalog, upstream, repository):
    other = repository("other")
    copy = skill_text("pdf", "Merge PDF files.").replace("\n", "\r\n")
    other.commit({"copy/SKILL.md": copy, "own/SKILL.md": skill_text("pdf", "Sign PDF forms.")})
    catalog.add_source(other.url)
    with pytest.raises(CatalogError, match=r"other@\./copy, other@\./own, upstream@pdf"):
        catalog.install("pdf")
    with SkillsService(embedder=None) as service:
        assert service.skill_search("pdf")["results"] == []
        catalog.install("upstream@pdf")
        assert [hit["name"] for hit in service.skill_search("pdf")["results"]] == ["pdf"]
    hits = json.loads(json.dumps(catalog.search("pdf")))["results"]
    assert sorted((hit["name"], hit["id"], hit["installed"], hit["copies"]) for hit in hits) == [
        ("pdf", "other@./own", False, []),
        ("pdf", "upstream@pdf", True, ["other@./copy"]),
    ]
    assert catalog.install("pdf")["status"] == "unchanged"  # once locked, the name is no longer ambiguous


def test_a_sync_embeds_only_what_changed(project, upstream, model_cache):
    embedder = open_embedder("default", model_cache, no_progress)
    texts = []
    embed = embedder.embed_documents
    embedder.embed_documents = lambda batch: texts.extend(batch) or embed(batch)
    upstream.skill("pdf", "Sign forms.", folder="more")
    upstream.skill("bread", "Bake a sourdough loaf.")
    with SkillCatalog(project.path, embedder=embedder) as catalog:
        catalog.sync_sources()
        assert catalog.index_sources()["mode"] == "hybrid"
        assert sorted(text.partition(":")[0] for text in texts) == ["bread", "pdf", "pdf"]
        upstream.skill("bread", "Bake a rye loaf.")
        catalog.sync_sources()
        catalog.index_sources()
    assert len(texts) == 4
    with SkillCatalog(project.path, embedder=embedder) as catalog:
        result = catalog.search("how do I bake a loaf?")
    assert (result["mode"], result["results"][0]["name"]) == ("hybrid", "bread")


def test_a_source_that_failed_is_tried_again(catalog, upstream, own_home):
    shutil.rmtree(own_home / "cache")
    away = upstream.path.rename(upstream.path.with_name("away"))
    assert "cannot fetch" in catalog.search("pdf")["warnings"][0]
    away.rename(upstream.path)
    assert names(catalog, "pdf") == ["pdf"] and catalog.search("pdf")["warnings"] == []


def test_what_a_model_could_not_fetch_a_person_still_can(catalog, upstream, clone):
    with clone() as other:
        assert (names(other, "pdf", by_model=True), names(other, "pdf")) == ([], ["pdf"])


def test_searches_go_on_while_the_sources_are_embedded(project, upstream, model_cache):
    embedder = open_embedder("default", model_cache, no_progress)
    started = threading.Event()
    searched = threading.Event()
    embed = embedder.embed_documents
    embedder.embed_documents = lambda batch: started.set() or (searched.wait() and embed(batch))
    with SkillCatalog(project.path, embedder=embedder, background=False) as catalog:
        indexing = threading.Thread(target=catalog.index_sources)
        indexing.start()
        started.wait()
        assert names(catalog, "pdf") == ["pdf"]
        searched.set()
        indexing.join()
