import json
import subprocess
import sys

import pytest

from skillsearch import SkillsService
from skillsearch.errors import InputError, StoreError
from skillsearch.stores import chroma_server as client
from tests.resilience.scenarios import Counting, answers, share_a_server
from tests.resilience.workers import WordHashes, eventually, in_another_process, load_embedded
from tests.stores.chroma_server import ChromaServer

QUERY = "something went wrong and I would like it put right"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """One that a test may stop."""
    monkeypatch.setattr(client, "RETRY_AFTER_S", 0.3)
    with ChromaServer(tmp_path / "chroma") as server:
        yield server


def mode(service):
    return service.skill_search(QUERY)["mode"]


def test_a_second_worker_embeds_nothing_and_ranks_as_the_local_store_does(skills, queries, tmp_path, encoder, server):
    figures = share_a_server(skills, queries, tmp_path, encoder, server.spec)
    assert (figures["first"]["embedded"], figures["second"]["embedded"]) == (len(skills), 0)
    assert figures["queries"] == 200
    assert figures["same_first_result"] >= 0.99


def test_projects_commits_and_models_share_a_server(tmp_path, write_skill, server):
    other_model = WordHashes()
    other_model.fingerprint = "another"
    for project, names in {"old": ["both", "dropped"], "new": ["both", "added"]}.items():
        for name in names:
            write_skill(tmp_path / project, name, f"Herds zebras, {name}.")
    embedded = []
    for run, (project, model) in enumerate([("old", WordHashes()), ("new", WordHashes()), ("old", other_model)] * 2):
        counting = Counting(model)
        with SkillsService(tmp_path / project, tmp_path / str(run), counting, server.spec) as service:
            assert service.load().mode == "hybrid"
            found = {hit["name"] for hit in service.skill_search("herd zebras", min_score=0)["results"]}
        assert found == {path.name for path in (tmp_path / project).iterdir()}
        embedded.append(len(counting.texts))
    assert embedded == [2, 1, 2, 0, 0, 0]


def test_search_goes_on_by_keyword_and_recovers_by_itself(root, cache, server, tmp_path, caplog):
    server.stop()
    counting = Counting(WordHashes())
    with SkillsService(root, cache, counting, server.spec) as service:
        assert service.load().mode == mode(service) == "keyword"
        assert service.skill_search("git-recovery")["results"][0]["name"] == "git-recovery"
        server.start()
        assert eventually(lambda: mode(service) == "hybrid")
        expected = answers(service, [QUERY])
        count = len(counting.texts)

        with server.frozen():
            assert {mode(service) for _ in range(20)} == {"keyword"}
        assert eventually(lambda: mode(service) == "hybrid")
        assert len(counting.texts) == count

        server.stop()
        server.start(tmp_path / "empty")
        assert mode(service) == "keyword"
        assert eventually(lambda: mode(service) == "hybrid")
        assert answers(service, [QUERY]) == expected
    assert ["keyword only" in message for message in caplog.messages] == [True] * 3


def test_embedded_chroma_ranks_as_the_local_store_does_and_refuses_a_second_process(root, cache, queries):
    with (
        SkillsService(root, cache, WordHashes(), "chroma") as service,
        SkillsService(root, cache, WordHashes()) as local,
    ):
        assert service.load().mode == local.load().mode == "hybrid"
        with pytest.raises(StoreError, match="another process"):
            in_another_process(load_embedded, root, cache)
        assert answers(service, queries[::10]) == answers(local, queries[::10])


@pytest.mark.usefixtures("encoder")
def test_a_shared_store_is_pruned_only_on_command(tmp_path, model_cache, write_skill, server, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    monkeypatch.setenv("SKILLSEARCH_STORE", server.spec)
    command = [sys.executable, "-m", "skillsearch", "index", "--json", "--root", tmp_path / "skills"]
    write_skill(tmp_path / "skills", "herding", "Herds zebras.")
    assert "pruned" not in json.loads(subprocess.check_output(command))
    write_skill(tmp_path / "skills", "herding", "Herds llamas.")
    assert json.loads(subprocess.check_output([*command, "--prune"]))["pruned"] == 1


def test_an_empty_or_keyword_only_catalog_prunes_nothing(root, cache, tmp_path):
    (tmp_path / "empty").mkdir()
    with SkillsService(tmp_path / "empty", cache, WordHashes()) as service, pytest.raises(StoreError, match="nothing"):
        service.prune_vectors()
    with SkillsService(root, cache, None) as service, pytest.raises(InputError, match="keyword"):
        service.prune_vectors()
