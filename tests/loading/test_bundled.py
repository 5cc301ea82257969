import os

import pytest

from skillsearch.errors import InputError, NotFoundError
from skillsearch.loading.bundled import MAX_LISTED_FILES, list_files, read_bundled, read_skill_folder, resolve_bundled


@pytest.fixture
def skill(tmp_path, write_skill):
    path = write_skill(tmp_path, "a")
    write_skill(path.parent / "skills", "hidden", frontmatter="disable-model-invocation: true")
    files = {
        "references/guide.md": "Crème\r\n".encode("utf-16"),
        "empty.txt": b"",
        "logo.png": b"\x89PNG\r\n\x1a\n\0\0",
        "data.bin": b"mostly text with one \0 in the middle of it all",
        **dict.fromkeys([".env", ".git/config", "node_modules/x/i.js", "skills/hidden/notes.md"], b"Private."),
        "../a-private/key": b"Private.",
    }
    for name, content in files.items():
        (path.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (path.parent / name).write_bytes(content)
    links = {"in.md": "references/guide.md", "out": "../a-private", "key": "../a-private/key", "env": ".env"}
    for name, target in (links | {"self.md": "SKILL.md", "sub": "skills/hidden", "loop": "loop"}).items():
        (path.parent / name).symlink_to(target)
    return path


def test_lists_only_what_may_be_read(skill):
    assert list_files(skill) == ["data.bin", "empty.txt", "in.md", "logo.png", "references/guide.md"]


@pytest.mark.parametrize("file", ["references/guide.md", "./references/guide.md", "references\\guide.md", "in.md"])
def test_reads_text(skill, file):
    assert read_bundled(skill, file) == "Crème\n"


def test_reads_through_a_linked_skill_folder(skill, tmp_path):
    (tmp_path / "link").symlink_to(skill.parent)
    assert read_bundled(tmp_path / "link/SKILL.md", "empty.txt") == ""


REFUSED = {
    "outside": [
        "../a-private/key",
        "../a-private/none",
        "out/key",
        "key",
        "references/../../a-private/key",
        os.devnull,
    ],
    "dotfiles": [".env", ".git/config", "env"],
    "by its name": ["SKILL.md", "self.md", "skills/hidden/SKILL.md"],
    "another skill": ["skills/hidden/notes.md", "sub/notes.md"],
    "dependency": ["node_modules/x/i.js"],
    "is a folder": ["references", ""],
    "cannot read": ["a\0b", "loop", "x" * 4000, "\ud800"],
    "the limit is 4,096": ["a/" * 200_000],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals(skill, cause):
    for file in REFUSED[cause]:
        with pytest.raises(InputError, match=cause):
            resolve_bundled(skill, file)


@pytest.mark.parametrize("file", ["logo.png", "data.bin"])
def test_a_binary_file_resolves_but_is_no_text(skill, file):
    assert resolve_bundled(skill, file) == skill.with_name(file)
    with pytest.raises(InputError, match="binary"):
        read_bundled(skill, file)


@pytest.mark.parametrize("file", ["none.md", "none/x.md", "empty.txt/x"])
def test_a_missing_file(skill, file):
    with pytest.raises(NotFoundError, match="has no file"):
        read_bundled(skill, file)


def test_the_cap_drops_the_deepest_files(skill):
    for number in range(MAX_LISTED_FILES):
        (skill.parent / f"references/{number}.md").touch()
    files = list_files(skill)
    assert len(files) == MAX_LISTED_FILES
    assert "logo.png" in files


def test_a_command_has_no_files(skill):
    command = skill.rename(skill.with_name("deploy.md"))
    assert (list_files(command), list(read_skill_folder(command))) == ([], ["SKILL.md"])
    with pytest.raises(NotFoundError):
        read_bundled(command, "empty.txt")


def test_reading_the_folder_takes_nested_skills_but_nothing_private(skill):
    files = read_skill_folder(skill)
    assert files["SKILL.md"] == skill.read_bytes()
    assert {"skills/hidden/SKILL.md", "references/guide.md"} <= files.keys()
    assert files.keys().isdisjoint([".env", "env", ".git/config", "node_modules/x/i.js", "key", "out/key"])


def test_reading_the_folder_takes_a_plugins_dotfiles(skill):
    skill.with_name(".mcp.json").write_text("{}")
    assert ".mcp.json" in read_skill_folder(skill) and ".mcp.json" not in list_files(skill)
