import os
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import pytest

from skillsearch.errors import InputError, MissingExtraError, StoreError, StoreUnavailableError
from skillsearch.stores import chroma
from skillsearch.stores import chroma_server as client
from skillsearch.stores.base import open_store
from tests.embedding.servers import Handler, serve
from tests.resilience.workers import eventually
from tests.stores.chroma_server import ChromaServer
from tests.stores.samples import keys_for, unit_vectors

VECTORS = unit_vectors(50)
KEYS = keys_for(50)
TOKEN = "s3cret-t0ken"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(client, "READ_TIMEOUT_S", 0.7)
    monkeypatch.setattr(client, "RETRY_AFTER_S", 0.5)


@pytest.fixture
def shared(chroma_server, tmp_path):
    with closing(open_store(chroma_server.spec, tmp_path)) as store:
        yield store


@pytest.fixture
def proxy():
    """Stands where an authenticating proxy would. It records each request, and answers as it is told."""

    class Proxy(Handler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((self.path, self.headers))
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            with suppress(ConnectionError):
                for byte in server.body.encode():
                    self.wfile.write(bytes([byte]))
                    time.sleep(server.pause)

    with serve(Proxy, status=200, body=f"<p>you sent {TOKEN}</p>", pause=0) as server:
        yield server


@pytest.mark.parametrize(
    "address",
    [
        "",
        "localhost:8000",
        "ftp://localhost",
        "http://",
        "http://localhost:port",
        "http://localhost:99999",
        f"http://me:{TOKEN}@localhost",
        f"http://localhost?token={TOKEN}",
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(address, tmp_path):
    with pytest.raises(InputError, match="host:port") as error:
        open_store(f"chroma:{address}", tmp_path)
    assert TOKEN not in str(error.value)


def test_a_token_is_for_https_or_this_machine(tmp_path, monkeypatch):
    open_store("chroma:http://chroma.invalid", tmp_path)  # opening connects to nothing
    monkeypatch.setenv(client.TOKEN_VARIABLE, TOKEN)
    for address in ("https://chroma.invalid", "http://localhost:8000", "http://[::1]:8000"):
        open_store(f"chroma:{address}", tmp_path)
    for address in ("http://chroma.invalid", "http://localhost.invalid"):
        with pytest.raises(InputError, match="unencrypted"):
            open_store(f"chroma:{address}", tmp_path)
    monkeypatch.setenv(client.TOKEN_VARIABLE, f"{TOKEN}\nmore")
    with pytest.raises(InputError, match="line break"):
        open_store("chroma:https://chroma.invalid", tmp_path)


@pytest.mark.parametrize("status", [200, 307, 400, 401, 403, 404, 429, 500, 503])
def test_a_refusal_says_why_and_never_shows_the_token(proxy, status, tmp_path, monkeypatch):
    monkeypatch.setenv(client.TOKEN_VARIABLE, f"{TOKEN}\n")
    proxy.status = status
    with closing(open_store(f"chroma:{proxy.url}/behind/", tmp_path)) as store, pytest.raises(StoreError) as error:
        store.get("model", KEYS)
    assert isinstance(error.value, StoreUnavailableError) == (status >= 429)
    assert str(status) in str(error.value)
    assert TOKEN not in str(error.value)
    [(path, headers)] = proxy.requests
    assert path.startswith("/behind/api/v2/")
    assert (headers["Authorization"], headers["X-Chroma-Token"]) == (f"Bearer {TOKEN}", TOKEN)


def test_this_machine_is_not_reached_through_a_proxy(shared, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert shared.get("unused", KEYS) == {}
    assert proxy.requests == []


def test_a_stalled_answer_times_out_and_the_next_call_fails_without_asking(proxy, impatient, tmp_path):
    proxy.body = "{}"
    proxy.pause = 2
    with closing(open_store(f"chroma:{proxy.url}", tmp_path)) as store:
        for _ in range(3):
            with pytest.raises(StoreUnavailableError, match=r"no answer in 0\.7 s"):
                store.get("model", KEYS)
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("width", [8, 384, 1536, 4096])
def test_no_request_passes_a_proxys_limit(proxy, tmp_path, width):
    proxy.body = '{"id": "collection", "ids": [["key"]], "distances": [[0]]}'
    longest = np.full((120, width), -1.2345678e-20, np.float32)
    with closing(open_store(f"chroma:{proxy.url}", tmp_path)) as store:
        store.put("model", keys_for(120), longest)
        store.nearest_keys("model", keys_for(45_000), longest[0], 1)
    assert max(int(headers["Content-Length"]) for _, headers in proxy.requests) < 1_000_000


def test_a_server_that_dies_comes_back_and_comes_back_empty(impatient, tmp_path):
    def nearest():
        with suppress(StoreUnavailableError):
            return chosen.nearest(VECTORS[3], 1).tolist()

    with ChromaServer(tmp_path / "first") as server, closing(open_store(server.spec, tmp_path)) as store:
        store.put("model", KEYS, VECTORS)
        chosen = store.select("model", KEYS, "catalog")
        server.stop()
        with pytest.raises(StoreUnavailableError, match="cannot reach Chroma"):
            chosen.nearest(VECTORS[3], 1)
        server.start()
        assert eventually(nearest) == [3]

        server.stop()
        server.start(tmp_path / "second")
        with pytest.raises(StoreUnavailableError, match="no longer has"):
            chosen.nearest(VECTORS[3], 1)
        with pytest.raises(StoreUnavailableError, match="no longer has"):
            chosen.vectors(np.arange(3))
        assert store.select("model", KEYS, "catalog") is None


def test_a_prune_by_another_project_is_noticed(shared):
    shared.put("pruned", KEYS, VECTORS)
    chosen = shared.select("pruned", KEYS, "catalog")
    shared.prune("pruned", KEYS[1:])
    with pytest.raises(StoreUnavailableError):
        chosen.nearest(VECTORS[0], 1)
    assert shared.select("pruned", KEYS, "catalog") is None


def test_a_catalog_of_many_batches_is_searched_and_pruned_whole(shared, monkeypatch):
    monkeypatch.setattr(chroma, "KEYS_PER_CALL", 7)
    shared.put("paged", KEYS, VECTORS)
    rows = shared.select("paged", KEYS, "catalog").nearest(VECTORS[0], 10)
    assert set(rows) == set(np.argsort(VECTORS @ VECTORS[0])[-10:])
    assert shared.prune("paged", KEYS[:3]) == 47


def test_a_vector_is_fetched_once(shared, caplog):
    shared.put("counted", KEYS, VECTORS)
    chosen = shared.select("counted", KEYS, "catalog")
    caplog.set_level("INFO", "httpx")
    for _ in range(3):
        chosen.vectors(chosen.nearest(VECTORS[0], 10))
    assert [record.args[1].path.rpartition("/")[2] for record in caplog.records] == ["query", "get", "query", "query"]


def test_embedded_chroma_refuses_a_second_process_until_the_first_closes(tmp_path):
    code = (
        "import sys, pathlib; from skillsearch.stores.base import open_store\n"
        "print(len(open_store('chroma', pathlib.Path(sys.argv[1])).get('model', sys.argv[2:])))"
    )
    command = [sys.executable, "-c", code, tmp_path, *KEYS]
    with closing(open_store("chroma", tmp_path)) as store:
        store.put("model", KEYS, VECTORS)
        assert "StoreError: another process" in subprocess.run(command, capture_output=True, text=True).stderr
    assert subprocess.check_output(command, text=True).split() == ["50"]


FORKING = """
import faulthandler, os, pathlib, sys
from skillsearch.stores.base import open_store

store = open_store("chroma", pathlib.Path(sys.argv[1]))
store.get("model", ["key"])
if os.fork() == 0:
    faulthandler.dump_traceback_later(30, exit=True)
    store.get("model", ["key"])
else:
    print(os.waitstatus_to_exitcode(os.wait()[1]), store.get("model", ["key"]))
"""


def test_embedded_chroma_refuses_a_forked_child_which_can_still_exit(tmp_path):
    run = subprocess.run([sys.executable, "-c", FORKING, tmp_path], capture_output=True, text=True, timeout=60)
    assert "StoreError: another process" in run.stderr
    assert "Timeout" not in run.stderr
    assert run.stdout == "1 {}\n"


def test_embedded_chroma_saves_no_pickle(tmp_path):
    with closing(open_store("chroma", tmp_path)) as store:
        store.put("model", keys_for(1100), unit_vectors(1100))  # Chroma would save its graph from 1,000 on
    assert not list(tmp_path.rglob("*.pickle"))


def test_a_damaged_embedded_folder_is_named(tmp_path):
    (tmp_path / "chroma" / "data").mkdir(parents=True)
    (tmp_path / "chroma" / "data" / "chroma.sqlite3").write_bytes(os.urandom(9000))
    with closing(open_store("chroma", tmp_path)) as store, pytest.raises(StoreUnavailableError, match=r"delete .*data"):
        store.get("model", KEYS)


def test_embedded_chroma_keeps_telemetry_off_whatever_the_environment_says(tmp_path, monkeypatch):
    from chromadb.api.shared_system_client import SharedSystemClient

    monkeypatch.setenv("ANONYMIZED_TELEMETRY", "True")
    with closing(open_store("chroma", tmp_path)) as store:
        store.get("model", KEYS)
        system = SharedSystemClient._identifier_to_system[str(tmp_path / "chroma" / "data")]
        assert not system.settings.anonymized_telemetry


def test_without_chromadb_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "chromadb", None)
    with pytest.raises(MissingExtraError, match=r"\.\[chroma\]"):
        open_store("chroma", tmp_path).get("model", KEYS)
