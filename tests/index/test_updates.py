import os
import shutil

import pytest

from skillsearch import Skill, SkillsService
from skillsearch.errors import EmbedderError, SkillFileError
from skillsearch.loading.provider import FolderProvider
from skillsearch.skill import Reading, Scan
from tests.resilience.scenarios import Counting
from tests.resilience.workers import WordHashes


def work_of_loading(root, fingerprint="counting"):
    """Skills parsed and skills embedded, by a new service."""
    embedder = Counting(WordHashes())
    embedder.fingerprint = fingerprint
    with SkillsService(root, embedder=embedder) as service:
        report = service.load()
    assert report.mode == "hybrid"
    return report.parsed, len(embedder.texts)


@pytest.fixture
def root(tmp_path, write_skill):
    for name in ("brew", "knit", "sail"):
        write_skill(tmp_path / "project", name, f"Learn to {name}.")
    assert work_of_loading(tmp_path / "project") == (3, 3)
    return tmp_path / "project"


def test_an_unchanged_skill_is_never_parsed_or_embedded_twice(root, write_skill):
    assert work_of_loading(root) == (0, 0)
    (root / "brew" / "SKILL.md").touch()
    assert work_of_loading(root) == (0, 0)
    write_skill(root, "knit", "Learn to purl.")
    assert work_of_loading(root) == (1, 1)


def test_a_moved_folder_reuses_its_vectors_and_a_changed_model_does_not(root):
    moved = root.rename(root.with_name("elsewhere"))
    assert work_of_loading(moved)[1] == 0
    assert work_of_loading(moved, "another model")[1] == 3


def test_an_edit_of_the_same_size_and_time_shows(root):
    path = root / "brew" / "SKILL.md"
    with SkillsService(root, embedder=None) as service:
        service.load()
        before = path.stat()
        path.write_bytes(path.read_bytes().replace(b"Learn", b"Teach"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        service.warmup()
        assert service.skills["brew"].description == "Teach to brew."


def test_get_never_serves_a_stale_body(root, write_skill):
    with SkillsService(root, embedder=None) as service:
        service.load()
        write_skill(root, "brew", body="Boil the water.")
        assert service.skill_get("brew")["body"].strip() == "Boil the water."
        write_skill(root, "brew", frontmatter="disable-model-invocation: true")
        (root / "knit" / "SKILL.md").unlink()
        assert [service.skill_get(name)["found"] for name in ("brew", "knit", "sail")] == [False, False, True]


def test_two_projects_with_one_cache_never_see_each_other(root, tmp_path, write_skill):
    write_skill(tmp_path / "other", "brew", "Brew coffee.")
    with SkillsService(root, embedder=None) as one, SkillsService(tmp_path / "other", embedder=None) as other:
        assert list(other.skills) == ["brew"]
        assert (one.skills["brew"].description, other.skills["brew"].description) == ("Learn to brew.", "Brew coffee.")


def test_a_shadowed_skill_takes_over_when_the_winner_goes(root, tmp_path, write_skill):
    write_skill(tmp_path / "second", "brew", "Brew coffee.")
    with SkillsService([root, tmp_path / "second"], embedder=None) as service:
        assert [notice.path.parent.parent.name for notice in service.load().warnings] == ["second"]
        shutil.rmtree(root / "brew")
        assert service.load().warnings == []
        assert service.skills["brew"].description == "Brew coffee."


def test_a_file_that_could_not_be_read_is_tried_again(root, monkeypatch):
    def refuse(*arguments):
        raise SkillFileError("cannot be read") from OSError("too many open files")

    monkeypatch.setattr(FolderProvider, "scan", lambda self, scan=FolderProvider.scan: _settled(scan(self)))
    with SkillsService(root, embedder=None) as service:
        with monkeypatch.context() as patch:
            patch.setattr(FolderProvider, "read", refuse)
            assert len(service.load().problems) == 3
        assert service.load().skills == 3


def _settled(scan):
    """As if the files had been saved long ago."""
    return scan._replace(stat_keys=dict.fromkeys(scan.stat_keys, "old"))


def test_indexes_that_nobody_uses_are_removed(root, tmp_path, own_home):
    (old,) = (own_home / "cache" / "indexes").iterdir()
    os.utime(old, (0, 0))
    with SkillsService(tmp_path, embedder=None) as service:
        service.load()
    assert list(old.parent.iterdir()) == [service.index_folder]


@pytest.mark.parametrize("vectors", [[[float("nan")]], [[1.0], [2.0]], "no"])
def test_an_embedder_that_gives_nonsense_raises(root, vectors):
    embedder = WordHashes()
    embedder.embed_documents = lambda texts: vectors
    with SkillsService(root, embedder=embedder) as service, pytest.raises(EmbedderError, match="embedder"):
        service.load()


def test_an_evicted_index_goes_on_answering_and_comes_back_whole(root, write_skill):
    with SkillsService(root, embedder=None) as service:
        service.load()
        shutil.rmtree(service.index_folder)
        write_skill(root, "weave")
        assert service.load().parsed == 1
    with SkillsService(root, embedder=None) as service:
        assert (service.load().parsed, list(service.skills)) == (0, ["brew", "knit", "sail", "weave"])


def test_an_empty_provider_leaves_the_index_shared(root):
    class Notes:
        key = "notes"

        def __init__(self):
            self.skills = {}

        def scan(self):
            return Scan(dict.fromkeys(self.skills, "1"))

        def read(self, location, unless=None):
            return Reading(self.skills[location], "1")

        def change_token(self):
            return len(self.skills)

    with SkillsService(root, embedder=None) as plain, SkillsService(root, embedder=None) as service:
        notes = Notes()
        service.add_provider(notes)
        assert (plain.load().parsed, service.load().parsed, service.index_folder) == (0, 0, plain.index_folder)
        notes.skills["note:1"] = Skill("weave", "Learn to weave.")
        assert "weave" in service.skills
        assert "weave" not in plain.skills
