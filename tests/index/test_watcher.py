import math
import os
import shutil
import threading

import pytest
import watchfiles

from skillsearch import SkillsService
from skillsearch.index import live
from tests.resilience.workers import WordHashes, eventually, record_scans


@pytest.fixture(autouse=True)
def no_rescans(monkeypatch):
    monkeypatch.setattr(live, "RESCAN_AFTER_S", math.inf)


@pytest.fixture(autouse=True)
def settle(monkeypatch):
    """A function that waits until the watcher has dealt with everything, so that only a new event can wake it."""
    idle = threading.Semaphore(0)

    def watch(*paths, watch=watchfiles.watch, **options):
        for changes in watch(*paths, **options):
            yield changes
            if not changes:
                idle.release()

    def settle():
        while idle.acquire(blocking=False):
            pass
        for _ in range(2):  # the first round may have begun before this call
            assert idle.acquire(timeout=60)

    monkeypatch.setattr(watchfiles, "watch", watch)
    return settle


def shows(service, *descriptions):
    """Through `visible`, which checks no file, so that only the watcher can have noticed."""
    return eventually(lambda: tuple(skill.description for skill in service.visible.values()) == descriptions)


@pytest.fixture
def root(tmp_path, write_skill):
    """The skill is in a category, so that no edit changes the root itself: only the watcher can notice."""
    write_skill(tmp_path / "skills" / "animals", "herding", "Herds zebras.")
    return tmp_path / "skills"


@pytest.fixture
def service(root, cache):
    with SkillsService(root, cache, WordHashes(), watch=True) as service:
        service.load()
        yield service


def test_it_follows_an_edit_an_atomic_save_an_addition_a_move_and_a_deletion(service, root, tmp_path, write_skill):
    path = write_skill(root / "animals", "herding", "Herds llamas.")
    assert shows(service, "Herds llamas.")
    for animal in ("camels", "horses"):
        draft = path.with_name(".SKILL.md.swp")
        draft.write_text(f"---\nname: herding\ndescription: Herds {animal}.\n---\nWalk.\n")
        draft.replace(path)
        assert shows(service, f"Herds {animal}.")
    write_skill(root / "animals" / "birds", "ringing", "Rings storks.")
    assert shows(service, "Herds horses.", "Rings storks.")
    (root / "animals" / "birds").rename(tmp_path / "birds")
    assert shows(service, "Herds horses.")
    write_skill(root / "animals", "shearing", "Shears sheep.")
    shutil.rmtree(path.parent)
    assert shows(service, "Shears sheep.")
    assert eventually(lambda: service.skill_search("sheep")["mode"] == "hybrid")


def test_a_root_that_is_removed_and_made_again_is_still_followed(service, root, write_skill, settle):
    write_skill(root / "animals", "herding", "Herds llamas.")
    assert shows(service, "Herds llamas.")
    shutil.rmtree(root)
    write_skill(root / "animals", "herding", "Herds camels.")
    assert shows(service, "Herds camels.")
    settle()
    write_skill(root / "animals", "herding", "Herds horses.")
    assert shows(service, "Herds horses.")


def test_a_skills_folder_created_later_is_followed(tmp_path, cache, write_skill):
    (tmp_path / ".git").mkdir()
    with SkillsService(cache_dir=cache, embedder=None, watch=True, cwd=tmp_path) as service:
        assert service.load().skills == 0
        write_skill(tmp_path / ".claude" / "skills", "herding", "Herds zebras.")
        assert eventually(lambda: service.status()["skills"] == 1)
        write_skill(tmp_path / ".claude" / "skills", "herding", "Herds llamas.")
        assert shows(service, "Herds llamas.")
        shutil.rmtree(tmp_path / ".claude")
        assert eventually(lambda: service.status()["skills"] == 0)


def test_a_linked_skill_is_followed_where_it_lives(service, root, tmp_path, write_skill, settle):
    (root / "animals" / "ringing").symlink_to(write_skill(tmp_path / "far", "ringing", "Rings storks.").parent)
    assert shows(service, "Herds zebras.", "Rings storks.")
    settle()
    write_skill(tmp_path / "far", "ringing", "Rings herons.")
    assert shows(service, "Herds zebras.", "Rings herons.")


def test_calls_scan_for_edits_when_the_system_cannot_report_them(root, cache, write_skill, caplog, monkeypatch):
    def refuse(*paths, **options):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watchfiles, "watch", refuse)
    monkeypatch.setattr(live, "RESCAN_AFTER_S", 0)
    with SkillsService(root, cache, None, watch=True) as service:
        service.load()
        assert eventually(lambda: "cannot follow edits" in caplog.text)
        for animal in ("llamas", "camels"):
            write_skill(root / "animals", "herding", f"Herds {animal}.")
            assert service.visible["herding"].description == f"Herds {animal}."
    assert caplog.text.count("cannot follow edits") == 1


def test_edits_show_beside_a_name_that_is_not_utf_8(root, cache, write_skill, monkeypatch):
    """Such a name can stop the watching library."""
    monkeypatch.setattr(live, "RESCAN_AFTER_S", 0)
    write_skill(root / os.fsdecode(b"caf\xe9"), "roasting", "Roasts beans.")
    with SkillsService(root, cache, None, watch=True) as service:
        service.load()
        write_skill(root / "animals", "herding", "Herds llamas.")
        assert shows(service, "Herds llamas.", "Roasts beans.")


def test_a_cache_inside_the_root_does_not_set_it_off(root, monkeypatch, settle):
    with SkillsService(root, root / ".cache", None, watch=True) as service:
        service.load()
        settle()
        scans = record_scans(service, monkeypatch)
        (service.index_folder / "written").touch()
        settle()
    assert scans == []


def test_a_root_inside_the_cache_is_followed(root, write_skill, settle):
    with SkillsService(root, root.parent, None, watch=True) as service:
        service.load()
        settle()
        write_skill(root / "animals", "herding", "Herds llamas.")
        assert shows(service, "Herds llamas.")


def test_a_closed_service_follows_nothing_until_it_is_used_again(service, root, write_skill):
    service.close()
    write_skill(root / "animals", "herding", "Herds llamas.")
    assert eventually(lambda: "skillsearch-watch" not in [thread.name for thread in threading.enumerate()])
    assert service.status()["skills"] == 0
    assert shows(service, "Herds llamas.")
    write_skill(root / "animals", "herding", "Herds camels.")
    assert shows(service, "Herds camels.")


def test_a_reload_that_fails_is_logged_and_watching_goes_on(service, root, write_skill, caplog, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(service.folders, "scan", lambda: 1 / 0)
        write_skill(root / "animals", "herding", "Herds llamas.")
        assert eventually(lambda: "cannot reload" in caplog.text and "ZeroDivisionError" in caplog.text)
    write_skill(root / "animals", "herding", "Herds camels.")
    assert shows(service, "Herds camels.")
