import json

import pytest

from tests.catalog.repositories import lock_of


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 3', "newer skillsearch"),
        ('"version": 1', '"version": 1,', "line"),
        ('  "skills"', '<<<<<<< HEAD\n  "skills"', "merge conflict"),
        ('"pdf": {', '"pdf": {}, "pdf": {', "two different entries"),
        ('"pdf": {', '"../../pdf": {', "not a name"),
        ('"skills/pdf"', '"../pdf"', "not a plain path"),
        ('"commit": "', '"commit": "--all ', "full commit"),
        ('"source": "', '"source": "no', "not among"),
        ('"url": "', '"ref": "--all", "url": "', "not a branch"),
        ('"url": "', '"url": "--upload-pack=', "not a git URL"),
        ('"url": "', '"url": "ext::', "not a git URL"),
        ('"url": "file://', '"url": "https://me:secret@example.com', "without credentials"),
        ('"hosts": []', '"hosts": ["../.."]', "hosts"),
    ],
)
def test_a_bad_lock_is_explained_and_never_overwritten(catalog, upstream, run, old, new, cause):
    catalog.install("pdf")
    path = catalog.project.lock_path
    text = path.read_text().replace(old, new)
    path.write_text(text)
    for command in (["install"], ["install", "skill-creator"]):
        status, printed = run(*command)
        assert status == 1 and cause in printed and "secret" not in printed
    assert path.read_text() == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_saved_by_hand_keeps_its_own_keys(catalog, upstream, project, encoding):
    catalog.install("pdf")
    lock = lock_of(project)
    lock["note"] = lock["skills"]["pdf"]["note"] = "Für alle"
    lock["skills"]["pdf"]["reviewed"] = False
    catalog.project.lock_path.write_text(json.dumps(lock, ensure_ascii=False), encoding)
    catalog.install("skill-creator")
    assert lock_of(project)["note"] == lock_of(project)["skills"]["pdf"]["note"] == "Für alle"
    assert lock_of(project)["skills"]["pdf"]["reviewed"] is False
