import shutil
from pathlib import Path

import pytest

from skillsearch.catalog.install.local import merge_text, unified_diff
from tests.catalog.repositories import append, files_in, write


def test_a_diff_names_each_file_and_skips_binary_ones():
    diff = unified_diff(
        {"a b.md": (b"One.\r\nTwo.\r\n", b"One.\n\xe9\n"), "x.bin": (b"\0", b"\0\0"), "new": (b"", b"-- x\n")}
    )
    assert diff.splitlines() == [
        *("--- a/a b.md", "+++ b/a b.md", "@@ -1,2 +1,2 @@", " One.", "-Two.", "+\ufffd"),
        *("--- a/new", "+++ b/new", "@@ -0,0 +1 @@", "+-- x"),
    ]


def test_the_users_settings_do_not_change_a_diff(project):
    plain = unified_diff({"a": (b"1\n", b"2\n")})
    for setting in (("color.ui", "always"), ("diff.noprefix", "true"), ("diff.external", "false")):
        project.git("config", "--global", *setting)
    assert unified_diff({"a": (b"1\n", b"2\n")}) == plain


def test_a_merge_keeps_the_local_line_ends():
    assert merge_text(b"mine\r\n2\r\n3\r\n", b"1\n2\n3\n", b"1\n2\ntheirs\n") == b"mine\r\n2\r\ntheirs\r\n"
    assert merge_text(b"mine\n", b"1\n", b"theirs\n") is None
    assert merge_text(b"mine\n2\n3\n\0", b"1\n2\n3\n\0", b"1\n2\n3\n\0\0") is None


@pytest.mark.parametrize(
    ("mine", "theirs", "expected"),
    [
        ({"a": "mine"}, {"b": "theirs"}, {"a": "mine", "b": "theirs"}),
        ({"a": None, "new": "mine"}, {"b": None}, {"new": "mine"}),
        ({"a": "same", "new": "same"}, {"a": "same", "new": "same", "b": "x"}, {"a": "same", "new": "same", "b": "x"}),
        ({"a": "mine"}, {"a": "theirs"}, None),
        ({"a": "mine"}, {"a": None}, None),
        ({"a": None}, {"a": "theirs"}, None),
        ({"new": "mine"}, {"new": "theirs"}, None),
        ({"new/file": "mine"}, {"new": "theirs"}, None),
        ({"new": "mine"}, {"new/file": "theirs"}, None),
    ],
)
def test_each_pair_of_changes(catalog, upstream, skills, mine, theirs, expected):
    upstream.commit({"skills/pdf/x/a": "old", "skills/pdf/x/b": "old"})
    catalog.sync_sources()
    folder = Path(catalog.install("pdf")["path"], "x")
    write(folder, mine)
    upstream.commit({f"skills/pdf/x/{name}": text for name, text in theirs.items()})
    before = files_in(folder)
    outcome = catalog.update(dry_run=True)["skills"][0]["outcome"]
    assert outcome == catalog.update()["skills"][0]["status"] == ("merged" if expected else "failed")
    assert files_in(folder) == ({name: text.encode() for name, text in expected.items()} if expected else before)


def test_a_link_is_kept_and_never_written_through(catalog, upstream, skills, tmp_path):
    catalog.install("pdf")
    (tmp_path / "outside").mkdir()
    (skills / "pdf/link").symlink_to(tmp_path / "outside")
    upstream.skill("pdf", "Newer.")
    assert catalog.update()["skills"][0]["status"] == "merged" and (skills / "pdf/link").is_symlink()
    upstream.commit({"skills/pdf/link/file": "Theirs."})
    assert not catalog.update()["ok"] and not files_in(tmp_path / "outside")


def test_an_edit_of_an_older_version_merges_with_a_colleagues_update(catalog, upstream, skills, tmp_path):
    catalog.install("pdf")
    shutil.copytree(skills, tmp_path / "mine")
    upstream.commit({"skills/pdf/notes.md": "Zero.\nOne.\nTwo.\n"})
    catalog.update()
    shutil.copytree(tmp_path / "mine", skills, dirs_exist_ok=True)
    append(skills / "pdf/notes.md", "Mine.\n")
    assert catalog.pull_missing()["skills"][0]["status"] == "kept"
    assert [catalog.update()["skills"][0]["status"] for _ in range(2)] == ["merged", "unchanged"]
    assert (skills / "pdf/notes.md").read_text() == "Zero.\nOne.\nTwo.\nMine.\n"


def test_a_merged_file_stays_private(catalog, upstream, skills):
    catalog.install("pdf")
    append(skills / "pdf/notes.md", "My key.\n")
    (skills / "pdf/notes.md").chmod(0o600)
    upstream.commit({"skills/pdf/notes.md": "Zero.\nOne.\nTwo.\n"})
    assert catalog.update()["ok"] and not (skills / "pdf/notes.md").stat().st_mode & 0o077


def mode_of(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize(
    ("base", "mine", "theirs", "expected"),
    [
        (0o644, 0o750, 0o644, 0o750),
        (0o755, 0o640, 0o755, 0o640),
        (0o644, 0o600, 0o755, 0o700),
        (0o755, 0o755, 0o644, 0o644),
        (0o644, 0o555, 0o755, 0o555),
    ],
)
@pytest.mark.parametrize("edited", [(), ("mine",), ("theirs",), ("mine", "theirs")])
def test_modes_are_merged_whoever_edits_the_text(catalog, upstream, skills, base, mine, theirs, expected, edited):
    source = upstream.path / "skills/pdf/notes.md"
    local = skills / "pdf/notes.md"
    source.chmod(base)
    upstream.commit()
    catalog.sync_sources()
    catalog.install("pdf")
    if "mine" in edited:
        append(local, "Mine.\n")
    local.chmod(mine)
    source.chmod(theirs)
    upstream.commit({"skills/pdf/notes.md": "Theirs.\nOne.\nTwo.\n"} if "theirs" in edited else {})
    assert catalog.update()["ok"] and mode_of(local) == expected
    assert all(side.title() in local.read_text() for side in edited)
    assert catalog.update()["skills"][0]["status"] == "unchanged"


def test_a_mode_outlives_a_colleagues_update(catalog, upstream, skills, tmp_path):
    catalog.install("pdf")
    shutil.copytree(skills, tmp_path / "mine")
    upstream.skill("pdf", "Newer.")
    catalog.update()
    shutil.copytree(tmp_path / "mine", skills, dirs_exist_ok=True)
    (skills / "pdf/notes.md").chmod(0o700)
    assert catalog.pull_missing()["skills"][0]["status"] == "restored" and mode_of(skills / "pdf/notes.md") == 0o700


@pytest.mark.parametrize("fixed", [0o644, 0o755])
def test_updates_settle_where_files_have_one_fixed_mode(catalog, upstream, skills, fixed):
    catalog.install("pdf")
    (upstream.path / "skills/pdf/notes.md").chmod(0o755)
    upstream.commit()
    for _ in range(2):
        for path in (skills / "pdf").iterdir():
            path.chmod(fixed)
        status = catalog.update()["skills"][0]["status"]
    assert status == "unchanged" and catalog.verify()["ok"]
