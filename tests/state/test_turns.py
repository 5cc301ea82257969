"""The store of remembered turns, through the services that use it."""

import multiprocessing
import os
import shutil
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import chromadb
import numpy as np
import pytest

from skillsearch import SkillRouter, SkillsService
from skillsearch.errors import StateError
from skillsearch.ranking.memory import MAX_WORDS, request_words, word_hashes
from skillsearch.state import turns
from skillsearch.state.turns import MAX_TURNS, WORDS_BYTES, SkillMark, StoredTurn, TurnStore, turns_folder
from skillsearch.state.usage import UsageLog
from skillsearch.view import remember
from tests.embedding.servers import Embeddings, count_words, serve
from tests.stores.conftest import chroma_server  # noqa: F401

IDIOM = "zap the gizmo"
BODY = "Push the branch, open a pull request, and ask two people to read it."
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


class Words:
    is_local = True

    def __init__(self, fingerprint, width=256):
        self.fingerprint = fingerprint
        self.width = width

    def embed_query(self, text):
        return count_words(text)[: self.width].astype(np.float32)

    def embed_documents(self, texts):
        return np.array(list(map(self.embed_query, texts)))


@pytest.fixture
def skills(tmp_path, sample_skills, write_skill):
    shutil.copytree(sample_skills, tmp_path / "skills")
    write_skill(tmp_path / "skills", "yeet", "Publish a branch.", BODY)
    return tmp_path / "skills"


@pytest.fixture
def open_service(skills):
    def open_service(embedder=None, **options):
        services.append(SkillsService(skills, embedder=embedder, **{"learn": True} | options))
        services[-1].load()
        return services[-1]

    services = []
    yield open_service
    for service in services:
        service.close()


def teach(service, name="yeet"):
    assert remember(service, [(IDIOM, [name])] * 20) == 20


def offered(service):
    return [hit["name"] for hit in service.offer(IDIOM)["results"]]


def files():
    return {path: path.read_bytes() for path in turns_folder().iterdir()}


def stored(space="keyword"):
    return list(TurnStore(turns_folder(), space).read(0).turns.values())


def stored_hashes():
    return {hash_ for turn in stored() for hash_ in np.frombuffer(turn.words, "<u2").tolist()}


def in_process(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def full_turns(count, name="yeet"):
    return [StoredTurn(bytes(WORDS_BYTES), os.urandom(384), (name,)) for _ in range(count)]


@pytest.mark.parametrize("embedder", [None, "default"])
def test_no_file_holds_a_word_of_a_message(open_service, own_home, model_cache, sample_services, embedder):
    words = ["quillfeather", "marzipanic", "zugzwanger"]
    router = SkillRouter(open_service(embedder, cache_dir=model_cache), session_id="chat")
    for _ in range(3):
        router.smart_route(f"{words[0]} the {words[1]} for {words[2]}")
        router.load_skill("yeet")
    router.service.close()
    UsageLog().flush()
    assert len(files()) == 1
    for path in filter(os.path.isfile, [*own_home.rglob("*"), *model_cache.rglob("*")]):
        data = path.read_bytes()
        assert not any(word[:9].encode(encoding) in data for word in words for encoding in ("utf-8", "utf-16-le")), path


def test_a_word_is_hashed_only_if_a_skill_has_it_or_it_is_plain_and_recurs(open_service):
    service = open_service()
    service.observe("quillfeather quillfeather marzipanic x7y9z kubernetes")
    open_service().observe("zugzwanger")
    service.observe("marzipanic x7y9z")
    assert stored_hashes() == {0, *word_hashes(request_words("marzipanic kubernetes"))}
    assert WORDS_BYTES == 2 * MAX_WORDS


def test_a_turn_with_a_credential_leaves_no_trace(open_service):
    service = open_service()
    for _ in range(2):
        service.observe("quillfeather needs the password hunter2", ["yeet"])
    assert not turns_folder().exists()
    service.observe("quillfeather")
    assert stored_hashes() == {0}


@pytest.mark.skipif(os.name == "nt", reason="needs modes")
def test_the_store_is_private_whatever_the_umask(open_service, own_home):
    umask = os.umask(0)
    try:
        teach(open_service())
    finally:
        os.umask(umask)
    assert {path.stat().st_mode & 0o077 for path in [own_home / "state", *(own_home / "state").rglob("*")]} == {0}


def test_the_store_is_bounded_and_wipes_what_it_drops():
    store = TurnStore(turns_folder(), "keyword")
    first = full_turns(100, "first-skill")
    store.add(first, {"first-skill": SkillMark("first-skill", 1, "", 1, "")})
    for name in "abcd":
        store.add(full_turns(MAX_TURNS // 2, name), {name: SkillMark(name, 1, "", 1, "")})
    [data] = files().values()
    assert (len(stored()), list(store.read(0).marks)) == (MAX_TURNS, ["c", "d"])
    assert len(data) < 4_000_000
    assert b"first-skill" not in data and not any(turn.vector[:16] in data for turn in first)


def test_a_running_service_drops_the_oldest_turns_too(open_service, monkeypatch):
    monkeypatch.setattr(turns, "MAX_TURNS", 20)
    service = open_service()
    teach(service)
    teach(open_service(), "api-design")
    assert offered(service) == ["api-design"]


def test_a_kill_in_the_middle_of_a_write_loses_only_that_write(open_service):
    class Fatal(dict):
        def items(self):
            os.kill(os.getpid(), signal.SIGKILL)

    service = open_service()
    teach(service)
    [before] = files().values()
    in_process(TurnStore(turns_folder(), "keyword").add, full_turns(MAX_TURNS), Fatal()).join()
    assert len(files()) == 2 and before not in files().values()  # it is half written, beside its journal
    assert {path.stat().st_mode & 0o077 for path in files()} == {0}
    assert offered(service) == offered(open_service()) == ["yeet"]
    service.observe("hello")
    assert (len(stored()), len(files())) == (21, 1)


def test_many_writers_lose_no_turn_and_readers_follow_them(open_service, caplog):
    def write(service):
        for _ in range(10):
            service.observe(IDIOM, ["yeet"])
            offered(service)

    reader = open_service()
    shared = open_service()
    assert offered(reader) == []
    processes = [in_process(write, shared) for _ in range(3)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, [shared, shared, open_service(), open_service()]))
    for process in processes:
        process.join()
    assert (len(stored()), offered(reader), caplog.text) == (70, ["yeet"], "")


def test_an_offer_does_not_wait_for_a_write(open_service, monkeypatch):
    def add(*arguments):
        began.set()
        assert answered.wait(30)

    began = threading.Event()
    answered = threading.Event()
    service = open_service()
    monkeypatch.setattr(TurnStore, "add", add)
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(service.observe, IDIOM)
        assert began.wait(30) and offered(service) == []
        answered.set()
        writing.result()


def test_every_write_changes_the_token():
    store = TurnStore(turns_folder(), "keyword")
    tokens = set()
    for turn in full_turns(20):
        store.add([turn], {})
        tokens.add(store.change_token())
    assert len(tokens) == 20


def test_a_running_service_follows_a_deletion_and_what_is_learned_after_it(open_service):
    services = [open_service(), open_service()]
    in_process(teach, services[0]).join()
    assert list(map(offered, services)) == [["yeet"], ["yeet"]]
    shutil.rmtree(turns_folder())
    assert offered(services[0]) == [] and not turns_folder().exists()
    teach(services[0], "api-design")
    assert list(map(offered, services)) == [["api-design"], ["api-design"]]


def run_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(statement)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        run_sql("PRAGMA user_version = 99"),
        run_sql("DROP TABLE skills"),
        run_sql("UPDATE turns SET words = x'01'"),
        run_sql("UPDATE turns SET vector = 7"),
        run_sql("UPDATE turns SET skills = '[\"yee'"),
        run_sql("UPDATE turns SET skills = '[[1]]'"),
        run_sql("UPDATE skills SET body_bytes = 'many'"),
    ],
)
def test_a_damaged_or_newer_file_is_named_and_kept_and_ranking_goes_on(open_service, caplog, damage):
    teach(open_service())
    [path] = files()
    damage(path)
    before = files()
    service = open_service()
    assert offered(service) == []
    assert service.offer("review this pull request")["results"][0]["name"] == "code-review"
    assert caplog.text.count(path.name) == 1
    with pytest.raises(StateError, match=path.name):
        service.observe("hello", ["api-design"])
    assert files() == before


def test_each_embedder_has_its_own_store_and_a_mismatch_deletes_nothing(open_service, tmp_path):
    teach(open_service(Words("one")))
    before = files()
    for embedder in (Words("two"), None):
        service = open_service(embedder)
        assert offered(service) == []
        teach(service, "api-design")
    assert files().items() > before.items()
    narrow = open_service(Words("one", width=64), cache_dir=tmp_path / "other-cache")
    assert set(offered(narrow)) <= {"yeet"}
    narrow.observe("hello")
    assert [len(turn.vector) for turn in stored("one")] == [256] * 20 + [64]
    assert offered(open_service(Words("one"))) == ["yeet"]


def test_only_the_same_project_shares_what_was_learned(open_service, tmp_path):
    for folder in ("a/.git", "a/src", "b/.git"):
        (tmp_path / folder).mkdir(parents=True)
    teach(open_service(cwd=tmp_path / "a"))
    assert offered(open_service(cwd=tmp_path / "a/src")) == ["yeet"]
    assert offered(open_service(cwd=tmp_path / "b")) == offered(open_service(cwd=tmp_path / "a", learn=False)) == []


@pytest.mark.parametrize(
    "edits",
    [
        [{}],
        [{"body": "Rewritten."}],
        [{"description": "Send work off."}],
        [{}, {"description": "Send work off.", "body": "Rewritten."}],
    ],
    ids=["renamed", "with a new body", "with a new description", "and then edited"],
)
def test_a_renamed_skill_keeps_its_turns(open_service, skills, write_skill, edits):
    service = open_service()
    teach(service)
    shutil.rmtree(skills / "yeet")
    for edit in edits:
        write_skill(skills, "ship", **{"description": "Publish a branch.", "body": BODY} | edit)
        service.load()
        assert offered(service) == ["ship"]
        service.observe("hello")
    assert offered(open_service()) == ["ship"]


def test_a_remote_embedder_is_never_sent_a_remembered_turn(open_service, monkeypatch):
    with serve(Embeddings, script=[], max_texts=100, max_chars=10_000) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        teach(open_service("openai:words"))
        service = open_service("openai:words")
        assert service.offer("review this pull request")["mode"] == "hybrid"
        assert server.requests and "gizmo" not in str(server.requests)
        assert offered(service) == ["yeet"]


def test_a_chroma_server_is_never_sent_a_remembered_turn(open_service, chroma_server):  # noqa: F811
    def held():
        return {each.name: sorted(each.get()["ids"]) for each in client.list_collections()}

    client = chromadb.HttpClient(
        "127.0.0.1", chroma_server.port, settings=chromadb.Settings(anonymized_telemetry=False)
    )
    service = open_service(Words("remembering"), store=chroma_server.spec)
    before = held()
    teach(service)
    assert service.load().mode == "hybrid" and offered(service) == ["yeet"]
    assert any(before.values()) and held() == before
