"""A service follows edits without `watch`. The clock is the tests' own."""

import gc
import shutil
import threading
import time
import weakref
from types import SimpleNamespace

import pytest

from skillsearch import Skill, SkillsService
from skillsearch.index import cache, live
from skillsearch.skill import Reading, Scan
from tests.resilience.workers import Held, WordHashes, eventually, record_scans

HIDDEN = "disable-model-invocation: true"
CALLS = {
    "search": lambda view: [hit["name"] for hit in view.skill_search("wipe the database", min_score=0)["results"]],
    "offer": lambda view: [hit["name"] for hit in view.offer("wipe the database", min_score=0)["results"]],
    "list": lambda view: [item["name"] for item in view.skill_list()["items"]],
    "get": lambda view: [name for name in ("wipe-all", "wipe-one") if view.skill_get(name)["found"]],
    "near names": lambda view: view.skill_get("wipe-")["candidates"],
}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(live, "time", clock)
    monkeypatch.setattr(cache, "time", clock)
    return clock


@pytest.fixture
def folder(tmp_path, write_skill):
    """A category, so that no edit changes the root's own modification time."""
    for name in ("wipe-all", "wipe-one"):
        write_skill(tmp_path / "skills" / "data", name, "Wipe the database.")
    return tmp_path / "skills" / "data"


@pytest.fixture(params=["just saved", "saved long ago"])
def service(folder, clock, request, monkeypatch):
    if request.param == "saved long ago":
        monkeypatch.setattr("skillsearch.loading.provider.UNSETTLED_NS", -1)
    with SkillsService(folder.parent, embedder=None) as service:
        service.load()
        yield service


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("edit", ["hidden", "deleted", "emptied"])
def test_a_skill_that_has_just_gone_is_in_no_result(service, folder, write_skill, call, edit):
    assert sorted(CALLS[call](service)) == ["wipe-all", "wipe-one"]
    if edit == "hidden":
        write_skill(folder, "wipe-all", "Wipe the database.", frontmatter=HIDDEN)
    elif edit == "deleted":
        shutil.rmtree(folder / "wipe-all")
    else:
        (folder / "wipe-all" / "SKILL.md").write_bytes(b"")
    assert CALLS[call](service) == ["wipe-one"]


@pytest.mark.parametrize("idle_s", [2, 3600])
def test_a_new_skill_shows_in_the_first_call_two_seconds_later(service, folder, write_skill, clock, idle_s):
    (folder / "bake").mkdir()
    service.load()
    write_skill(folder, "bake", "Bake a rye loaf.")
    clock.now += idle_s
    assert service.skill_search("bake a rye loaf")["results"][0]["name"] == "bake"


def test_calls_in_quick_succession_share_a_scan_and_the_same_mapping(service, clock, monkeypatch):
    scans = record_scans(service, monkeypatch)
    visible = service.visible
    for _ in range(40):
        clock.now += 0.1
        CALLS["search"](service)
    assert (len(scans), service.visible is visible) == (2, True)


@pytest.mark.parametrize("limit", ["MAX_SKILLS_SCANNED_IN_A_CALL", "SLOW_SCAN_S"])
def test_a_large_or_slow_index_scans_in_the_background_for_a_bounded_share_of_the_time(
    service, folder, write_skill, clock, monkeypatch, limit
):
    monkeypatch.setattr(live, limit, 0.5)
    scans = record_scans(service, monkeypatch, also=lambda: setattr(clock, "now", clock.now + 1))
    service.load()
    service.load()
    write_skill(folder, "bake")
    clock.now += 15
    assert ("bake" in service.visible, len(scans)) == (False, 2)
    clock.now += 5
    assert eventually(lambda: "bake" in service.visible)
    assert [thread is threading.current_thread() for thread in scans] == [True, True, False]


def test_a_background_scan_does_not_wait_for_the_embedding(folder, write_skill, clock, monkeypatch):
    monkeypatch.setattr(live, "MAX_SKILLS_SCANNED_IN_A_CALL", 0)
    held = Held()
    with SkillsService(folder.parent, embedder=held) as service:
        service.load(timeout=0)
        assert held.inside.wait(60)
        write_skill(folder, "bake")
        clock.now += 2
        assert eventually(lambda: "bake" in service.visible)
        assert not held.has_finished
        held.go.set()


def test_a_failed_reload_is_logged_once_offers_nothing_that_is_gone_and_recovers(service, folder, clock, caplog):
    aside = folder.parent.rename(folder.parent.with_name("aside"))
    for _ in range(3):
        assert CALLS["search"](service) == CALLS["get"](service) == []
        clock.now += 2
    assert ["cannot reload" in message for message in caplog.messages] == [True]
    aside.rename(folder.parent)
    assert len(CALLS["search"](service)) == 2


def test_a_provider_s_edit_shows_without_a_new_token_and_its_outage_loses_nothing(service, clock, caplog):
    class Runbooks:
        text = "Defrost the freezer."

        def scan(self):
            return Scan({"7": str(len(self.text.split()))})

        def read(self, location, unless=None):
            return Reading(Skill("defrost", self.text.strip()), self.text)

        def change_token(self):
            return 1

    runbooks = Runbooks()
    service.add_provider(runbooks)
    assert service.skill_get("defrost")["description"] == "Defrost the freezer."
    runbooks.text = "Defrost the fridge."
    assert service.skill_search("defrost")["results"][0]["description"] == "Defrost the fridge."
    runbooks.text = None
    clock.now += 2
    assert service.skill_get("defrost")["found"]
    assert "AttributeError" in caplog.text


def test_a_search_after_an_edit_waits_for_the_new_vector(folder, write_skill, monkeypatch):
    monkeypatch.setattr("skillsearch.index.vectors.CATCH_UP_S", 60)
    with SkillsService(folder.parent, embedder=WordHashes(pause=0.05)) as service:
        service.load()
        write_skill(folder, "wipe-all", "Wipe the database, and every copy.")
        found = service.skill_search("wipe the database", min_score=0)
    assert (found["mode"], "every copy" in str(found)) == ("hybrid", True)


def test_idle_views_hold_no_old_index(service, folder, write_skill):
    views = []
    files = []
    gc.disable()  # it must be freed at once, not at some later collection
    try:
        for number in range(5):
            views.append(service.view(lambda skill: skill.name != "edited"))
            CALLS["search"](views[-1])
            files.append(weakref.ref(service._index.current().segments[-1]))
            write_skill(folder, "edited", f"Version {number} at {time.time_ns()}.")
            service.load()
        assert [file() for file in files] == [None] * 5
    finally:
        gc.enable()
