import subprocess
import sys

import pytest

from skillsearch import SkillCatalog, SkillsService
from skillsearch.catalog.learned import LearningProvider
from skillsearch.errors import CatalogError, InputError, NotFoundError


def promote(catalog, name, session_id=None):
    learning = catalog.record_learning("Delete the wheel folder, then build twice.", session_id)
    return catalog.promote_skill(learning["id"], name, "Mend a stale wheel build.")


@pytest.fixture
def service(project):
    with SkillsService([], embedder=None, providers=[LearningProvider(project.path)]) as made:
        yield made


def test_no_file_is_made_while_there_are_none(service, catalog, own_home):
    assert service.skill_list()["count"] == 0
    assert catalog.list_learning_skills() == []
    assert not (own_home / "state").exists()


def test_a_running_service_follows_promotion_and_another_process_revoking(service, catalog):
    assert service.skill_list()["count"] == 0
    promote(catalog, "stale-wheel")
    skill = service.skills["stale-wheel"]
    assert (skill.scope, skill.path, skill.fork) == ("learned", None, True)
    assert "build twice" not in str([service.skill_get("stale-wheel"), service.skill_search("stale wheel")])
    subprocess.run(
        [sys.executable, "-c", "import skillsearch as s; s.SkillCatalog().revoke('stale-wheel')"], check=True
    )
    assert service.skill_list()["count"] == 0
    with pytest.raises(NotFoundError):
        catalog.get_learning_skill("stale-wheel")
    assert promote(catalog, "stale-wheel")["status"] == "active"


def test_a_sessions_skill_is_its_own(service, catalog, repository):
    promote(catalog, "shared")
    promote(catalog, "mine", "one")
    for session, names in [(None, ["shared"]), ("one", ["mine", "shared"]), ("two", ["shared"])]:
        assert [skill["name"] for skill in catalog.list_learning_skills(session)] == names
        assert list(service.view(session_id=session).visible) == names
    for attempt in (catalog.get_learning_skill, catalog.revoke):
        with pytest.raises(NotFoundError):
            attempt("mine", "two")
    assert SkillCatalog(repository("other").path).list_learning_skills("one") == []
    assert catalog.revoke("mine")["status"] == "revoked"


def test_each_refusal_has_its_kind(catalog, skills, write_skill):
    write_skill(skills, "written")
    first = promote(catalog, "first")["learning_id"]
    spare = catalog.record_learning("Steps.")["id"]
    for error, arguments in [
        (NotFoundError, ("missing", "name", "Text.")),
        (InputError, (spare, "../Name", "Text.")),
        (InputError, (spare, "name", " ")),
        (InputError, (spare, "name", "\ud800")),
        (CatalogError, (spare, "first", "Text.")),
        (CatalogError, (spare, "written", "Text.")),
        (CatalogError, (first, "second", "Text.")),
    ]:
        with pytest.raises(error):
            catalog.promote_skill(*arguments)
