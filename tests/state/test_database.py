import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from skillsearch._util import process
from skillsearch.errors import StateError
from skillsearch.state.database import Database, project_key

FIRST = [["CREATE TABLE notes (text TEXT)"]]
SECOND = [*FIRST, ["ALTER TABLE notes ADD COLUMN stars INTEGER DEFAULT 3"]]


def add_notes(count=1):
    for _ in range(count):
        with Database("notes", FIRST).write() as connection:
            connection.execute("INSERT INTO notes VALUES ('kept')")


def notes(migrations=FIRST):
    return [tuple(row) for row in Database("notes", migrations).read("SELECT * FROM notes")]


def test_reading_makes_no_file(own_home):
    assert notes() == []
    assert not (own_home / "state").exists()


def test_an_older_file_is_migrated_and_keeps_its_rows():
    add_notes()
    before = Database("notes", FIRST).path.read_bytes()
    assert notes(SECOND) == [("kept", 3)]
    assert Database("notes", FIRST).path.read_bytes() == before  # so a read-only file can be read too
    with Database("notes", SECOND).write() as connection:
        connection.execute("UPDATE notes SET stars = stars + 1")
    assert notes(SECOND) == [("kept", 4)]


def test_a_folder_that_cannot_be_read_is_a_state_error(own_home):
    (own_home / "state").symlink_to("state")  # a loop, since permissions do not stop root
    for use in (notes, add_notes):
        with pytest.raises(StateError, match="SKILLSEARCH_STATE_DIR"):
            use()


def test_a_newer_file_is_refused_and_untouched():
    with Database("notes", SECOND).write():
        pass
    path = Database("notes", FIRST).path
    before = path.read_bytes()
    for use in (notes, add_notes):
        with pytest.raises(StateError, match="newer"):
            use()
    assert path.read_bytes() == before


def test_a_failed_migration_changes_nothing():
    add_notes()
    with pytest.raises(StateError):
        notes([*FIRST, ["DROP TABLE notes", "NOT SQL"]])
    assert notes() == [("kept",)]


def test_a_block_that_raises_is_rolled_back():
    add_notes()
    with pytest.raises(KeyError), Database("notes", FIRST).write() as connection:
        connection.execute("DELETE FROM notes")
        raise KeyError
    assert notes() == [("kept",)]


def test_a_damaged_file_is_named_and_kept():
    add_notes()
    path = Database("notes", FIRST).path
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(StateError, match=r"notes\.sqlite3"):
        add_notes()
    assert path.read_bytes() == b"not a database" * 100


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_processes_lose_no_write():
    workers = [multiprocessing.get_context("fork").Process(target=add_notes, args=[10]) for _ in range(2)]
    for worker in workers:
        worker.start()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(add_notes, [10] * 3))
    for worker in workers:
        worker.join()
    assert len(notes()) == 50


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_transaction_can_write(monkeypatch):
    started = threading.Event()
    fork_waits = threading.Event()
    monkeypatch.setattr(process, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: fork_waits.set()))

    def write_slowly():
        with Database("notes", FIRST).write():
            started.set()
            assert fork_waits.wait(60)

    writer = threading.Thread(target=write_slowly)
    writer.start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=add_notes)
    child.start()
    child.join()
    writer.join()
    assert notes() == [("kept",)]


def test_the_file_is_private():
    add_notes()
    path = Database("notes", FIRST).path
    assert os.name == "nt" or (path.stat().st_mode & 0o077, path.parent.stat().st_mode & 0o077) == (0, 0)


def test_a_project_has_one_key_however_it_is_reached(tmp_path):
    (tmp_path / "repo" / ".git").mkdir(parents=True)
    (tmp_path / "repo" / "src").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "repo")
    assert project_key(tmp_path / "link" / "src") == project_key(tmp_path / "repo") != project_key(tmp_path)
