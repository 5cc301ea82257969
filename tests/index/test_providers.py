"""A program's own providers: each service has its own skills, and an outage takes nothing down."""

import shutil

import numpy as np
import pytest

from skillsearch import Reading, Scan, Skill, SkillsService
from skillsearch.catalog.sources.search import SourceProvider
from skillsearch.index import live
from skillsearch.index.providers import may_be_stored
from skillsearch.loading.provider import FolderProvider
from tests.resilience.scenarios import Counting
from tests.resilience.workers import WordHashes


class Runbooks:
    """Its stat keys and content hashes are row versions, so those of two tenants are equal."""

    key = "runbooks"

    def __init__(self, **texts):
        self.texts = texts
        self.version = 1
        self.down = ()
        self.error = ConnectionError

    def edit(self, **texts):
        self.texts = self.texts | texts
        self.version += 1

    def scan(self):
        self._connect("scan")
        return Scan(dict.fromkeys(self.texts, str(self.version)))

    def read(self, location, unless=None):
        self._connect("read")
        self._connect(location)
        if unless == str(self.version):
            return None
        return Reading(Skill(location, self.texts[location], self.texts[location]), str(self.version))

    def change_token(self):
        self._connect("change_token")
        return self.version

    def _connect(self, purpose):
        if purpose in self.down:
            raise self.error("the database is down")


@pytest.fixture
def root(tmp_path, write_skill):
    for number in range(20):
        write_skill(tmp_path / "skills", f"herd-{number}", f"Herds {number} zebras.")
    return tmp_path / "skills"


def descriptions(service):
    return {item["name"]: item["description"] for item in service.skill_list()["items"]}


@pytest.mark.parametrize("has_folders", [False, True])
def test_tenants_get_their_own_skills_and_none_is_stored(root, cache, has_folders, monkeypatch):
    monkeypatch.setattr("skillsearch.index.parsing.MAX_HELD_BYTES", 0)
    roots = [root] if has_folders else []

    def assert_nothing_is_stored(*_):
        assert not any(b"ACME" in path.read_bytes() for path in cache.rglob("*.arrays"))
        assert not any(b"ACME" in path.read_bytes() for path in cache.glob("indexes/*/segments/*/*"))

    provider = Runbooks(refund="ACME refunds.")
    with SkillsService(roots, cache, None, providers=[provider], progress=assert_nothing_is_stored) as acme:
        acme.load()
        with SkillsService(roots, cache, None) as globex:
            assert "refund" not in globex.skills
            globex.add_provider(Runbooks(refund="Globex does not."))
            assert globex.skill_get("refund")["body"] == "Globex does not."
        acme.load()
        assert acme.skill_get("refund")["body"] == "ACME refunds."
    assert_nothing_is_stored()


def test_tenants_share_vectors_and_the_folders_index_and_add_no_files(root, cache):
    def files():
        return sorted(cache.glob("vectors/catalogs/*/*")) + sorted(cache.glob("indexes/*/segments/*/*"))

    def load(text):
        counting = Counting(WordHashes())
        with SkillsService(root, cache, counting, providers=[Runbooks(refund=text)]) as made:
            report = made.load()
        return report.mode, report.parsed, len(counting.texts)

    assert load("Tenant 0.") == ("hybrid", 21, 21)
    before = files()
    assert [load(f"Tenant {number}.") for number in (1, 2, 0)] == [("hybrid", 1, 1), ("hybrid", 1, 1), ("hybrid", 1, 0)]
    assert files() == before


@pytest.mark.parametrize("count", [1, 30])
def test_a_provider_s_skills_rank_as_they_would_in_folders(root, cache, tmp_path, write_skill, count):
    texts = {f"{'az'[number % 2]}-{number}": f"Herds {number} llamas." for number in range(count)}
    for name, text in texts.items():
        write_skill(tmp_path / "more", name, text, text)
    with (
        SkillsService(root, cache, WordHashes(), providers=[Runbooks(**texts)]) as mixed,
        SkillsService([root, tmp_path / "more"], cache, WordHashes()) as plain,
    ):
        for step in range(2):
            np.testing.assert_allclose(mixed.vectors(), plain.vectors(), atol=1e-6)
            for query in ("herd llamas", "7 zebras"):
                ours, theirs = (
                    {hit["name"]: hit["score"] for hit in service.skill_search(query, min_score=0)["results"]}
                    for service in (mixed, plain)
                )
                assert ours == pytest.approx(theirs, abs=1e-3)
            write_skill(root, "herd-7", f"Herds 7 zebras and llamas, step {step}.")


def test_only_the_library_s_providers_of_files_are_stored():
    class Subclass(FolderProvider):
        pass

    assert may_be_stored(FolderProvider([]))
    assert may_be_stored(object.__new__(SourceProvider))
    assert not may_be_stored(Subclass([]))
    assert not may_be_stored(Runbooks())


def test_two_providers_of_one_class_both_count_and_one_added_twice_counts_once():
    first = Runbooks(refund="Refund it.")
    with SkillsService([], embedder=None, providers=[first, Runbooks(ship="Ship it.")]) as service:
        service.add_provider(first)
        service.add_provider(Runbooks(bill="Bill it."))
        assert list(service.skills) == ["bill", "refund", "ship"]
        assert not [notice for notice in service.load().warnings if "refund" in notice.message]


@pytest.mark.parametrize("error", [ConnectionError, KeyError])
@pytest.mark.parametrize("down", [["change_token"], ["scan"], ["read"], ["change_token", "scan", "read"]], ids=str)
def test_an_outage_is_logged_once_hides_no_other_edit_and_ends(root, write_skill, monkeypatch, caplog, down, error):
    monkeypatch.setattr(live, "RESCAN_AFTER_S", 0)
    provider = Runbooks(refund="Refund an order.")
    provider.error = error
    with SkillsService(root, embedder=None, providers=[provider]) as service:
        service.load()
        for outage in (1, 2):
            provider.down = down
            for step in range(2):
                write_skill(root, "herd-0", f"Herds llamas, step {step}.")
                assert descriptions(service)["herd-0"] == f"Herds llamas, step {step}."
                assert service.skill_search("refund an order")["results"][0]["name"] == "refund"
                assert service.offer("refund an order", min_score=0)["results"][0]["name"] == "refund"
                assert service.skill_get("refund")["found"]
            provider.edit(ship=f"Ship {outage} parcels.")
            descriptions(service)
            assert caplog.text.count("the database is down") == outage
            provider.down = ()
            assert descriptions(service)["ship"] == f"Ship {outage} parcels."


def test_a_skill_that_cannot_be_read_holds_up_no_other_and_a_load_raises():
    provider = Runbooks(refund="Old.", ship="Old.")
    with SkillsService([], embedder=None, providers=[provider]) as service:
        service.load()
        provider.down = ["refund"]
        provider.edit(refund="New.", ship="New.")
        assert descriptions(service) == {"refund": "Old.", "ship": "New."}
        with pytest.raises(ConnectionError):
            service.load()
        provider.down = ()
        assert descriptions(service) == {"refund": "New.", "ship": "New."}


def test_a_shadowed_skill_that_is_uncovered_during_an_outage_shows_after_it(root):
    provider = Runbooks(**{"herd-0": "The provider's."})
    with SkillsService(root, embedder=None, providers=[provider]) as service:
        service.load()
        provider.down = ["read"]
        shutil.rmtree(root / "herd-0")
        assert "herd-0" not in descriptions(service)
        provider.down = ()
        service.load()
        assert descriptions(service)["herd-0"] == "The provider's."
