import hashlib
import shutil
import stat
import zipfile

import pytest

from skillsearch.catalog.project import Project
from skillsearch.catalog.sources.spec import parse_spec
from tests.catalog.git_server import LOGIN
from tests.catalog.repositories import HIDDEN_TEXT, files_in, lock_of, pack, skill_text

TEA = {"tea/SKILL.md": skill_text("tea", "Brew tea."), "tea/notes.md": "Warm the pot."}


def entry(name, mode):
    info = zipfile.ZipInfo(name)
    info.external_attr = mode << 16
    return info


@pytest.fixture
def forget(skills, monkeypatch, tmp_path_factory):
    """Leaves only the lock, as a clone has."""

    def forget():
        shutil.rmtree(skills)
        monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))

    return forget


@pytest.mark.parametrize("name", ["tea.skill", "dist/tea.skill", "My Tea #2.ZIP"])
def test_a_file_is_installed_pinned_restored_and_updated(project, skills, run, forget, name):
    path = pack(project.path / name, TEA | {entry("tea/go.sh", 0o100755): "date"})
    status, printed = run("install", name)
    assert status == 0 and "scripts: go.sh" in printed and (skills / "tea/go.sh").stat().st_mode & stat.S_IXUSR
    lock = lock_of(project)
    assert (lock["version"], lock["skills"]["tea"]["archive_sha256"]) == (
        2,
        hashlib.sha256(path.read_bytes()).hexdigest(),
    )
    installed = files_in(skills)
    forget()
    assert run("install")[0] == run("verify")[0] == 0 and files_in(skills) == installed and lock_of(project) == lock

    pack(path, TEA | {"tea/notes.md": "Changed."})
    forget()
    status, printed = run("install")
    assert status == 1 and "does not have the SHA-256 in the lock" in printed and not (skills / "tea").exists()
    assert run("update")[0] == 0 and (skills / "tea/notes.md").read_text() == "Changed."

    assert run("remove", "tea")[0] == 0
    pack(path, TEA)
    assert run("install", name)[0] == 0 and (skills / "tea/notes.md").read_text() == "Warm the pot."
    [source] = lock_of(project)["sources"]
    assert run("remove", "tea")[0] == run("source", "remove", source)[0] == 0 and lock_of(project)["version"] == 1


def test_an_address_is_fetched_over_https_alone(server, project, skills, run, forget):
    pack(server.root / "private/tea.skill", TEA)
    server.redirects = {"/latest.zip": "/private/tea.skill", "/plain.zip": f"http://{server.host}/private/tea.skill"}
    for address, cause in [
        (f"https://{server.host}/latest.zip", "401"),
        (f"https://{server.host}/plain.zip", "not https"),
        (f"http://{server.host}/latest.zip", "an https address"),
        (f"https://{server.host}/latest.zip?token=abc", "download the file"),
    ]:
        status, printed = run("install", address)
        assert status == 1 and cause in printed and "abc" not in printed
    assert run("install", f"https://{LOGIN}@{server.host}/latest.zip")[0] == 0
    assert lock_of(project)["sources"] == {"latest": {"url": f"https://{server.host}/latest.zip", "is_archive": True}}
    forget()
    assert run("install")[0] == 0 and (skills / "tea/notes.md").exists()


def test_archives_as_each_system_makes_them(project, skills, run):
    files = {"SKILL.md": skill_text("tea"), "docs\\a.md": "A.", "cafe\u0301.md": "B.", "gr__n.md": "C.", 'say "x"': ""}
    path = pack(project.path / "tea.zip", files | {"__MACOSX/._SKILL.md": "", ".git/config": "", "empty/": ""})
    path.write_bytes(path.read_bytes().replace(b"gr__n", "grün".encode()))  # UTF-8, without the flag that says so
    assert run("install", "tea.zip")[0] == 0
    assert set(files_in(skills / "tea")) == {"SKILL.md", "PROVENANCE.txt", "docs/a.md", "café.md", "grün.md", 'say "x"'}


def test_one_of_several_skills_is_named(project, skills, run):
    pack(project.path / "kit.zip", TEA | {"jam/SKILL.md": skill_text("jam")})
    assert "Choose one: kit@jam, kit@tea" in run("install", "kit.zip")[1]
    assert run("install", "kit.zip@jam")[0] == 0 and [path.name for path in skills.iterdir()] == ["jam"]


def test_no_link_leads_out(project, skills, tmp_path, run):
    (tmp_path / "secret").write_text("Secret.")
    links = {"tea/a": str(tmp_path / "secret"), "tea/b": "../../../secret", "tea/c": "notes.md"}
    pack(project.path / "tea.zip", TEA | {entry(name, 0o120777): target for name, target in links.items()})
    assert run("install", "tea.zip")[1].count("links to nothing, or out of") == 2
    assert set(files_in(skills / "tea")) == {"SKILL.md", "PROVENANCE.txt", "notes.md", "c"}
    assert not (skills / "tea/c").is_symlink()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        *(({name: "x"}, "leads out") for name in ("../x", "tea/../../x", "/x", "C:\\x", "tea\\..\\..\\x")),
        ({"tea/a\nM 100644 inline b": "x"}, "not a safe name"),
        ({"./tea/notes.md": "Other."}, "two entries"),
        ({"tea/large": bytes(51 << 20)}, "over the limit for a skill"),
        ({f"tea/{number}": "" for number in range(2000)}, "over the limit for a skill"),
        ({f"other/{number}": "" for number in range(20_000)}, "over the limit for an archive"),
        ({"tea/more.md": HIDDEN_TEXT}, "invisible text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_archive_writes_nothing(project, run, files, cause):
    pack(project.path / "tea.zip", TEA | files)
    before = files_in(project.path)
    status, printed = run("install", "tea.zip")
    assert status == 1 and cause in printed and files_in(project.path) == before


def test_a_damaged_archive_gets_a_message_or_gives_the_same_files(project, skills, run):
    whole = pack(project.path / "tea.zip", TEA).read_bytes()
    for position in range(0, len(whole), 9):
        (project.path / "tea.zip").write_bytes(whole[:position] + b"\xff" + whole[position + 1 :])
        status, printed = run("pull", "tea.zip", "--stdout")
        assert printed.startswith("skillsearch: " if status else TEA["tea/SKILL.md"])


@pytest.mark.parametrize(
    ("typed", "archive"),
    [
        ("https://github.com/o/r/blob/main/a.skill?raw=true", "https://github.com/o/r/raw/main/a.skill"),
        ("https://github.com/o/r/releases/download/v1/a.zip", "https://github.com/o/r/releases/download/v1/a.zip"),
        ("https://github.com/o/r.skill", None),
        ("o/r.skill", None),
        ("https://github.com/o/r/tree/main/a.skill", None),
        ("https://example.com/o/r.skill.git", None),
    ],
)
def test_an_archive_is_told_from_a_repository(project, typed, archive):
    source = parse_spec(typed, Project(project.path)).source
    assert (source.url if source.is_archive else None) == archive
