import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch.catalog.project import Project
from skillsearch.catalog.sources.spec import is_plain_name, parse_spelling
from skillsearch.catalog.validation import folder_name
from skillsearch.errors import InputError

HUB = "https://github.com/o/r.git"


@pytest.mark.parametrize(
    ("text", "url", "ref", "path", "skill"),
    [
        ("anthropic", "https://github.com/anthropics/skills.git", "", "skills", ""),
        ("anthropic@pdf", "https://github.com/anthropics/skills.git", "", "skills", "pdf"),
        ("k-dense-ai", "https://github.com/K-Dense-AI/scientific-agent-skills.git", "", "skills", ""),
        ("antigravity", "https://github.com/sickn33/antigravity-awesome-skills.git", "", "skills", ""),
        ("composio", "https://github.com/ComposioHQ/awesome-claude-skills.git", "", "", ""),
        ("genesis", "https://github.com/AI-ModCon/genesis-skills.git", "", "skills", ""),
        (" o/r\n", HUB, "", "", ""),
        ("o/r/sub/path/", HUB, "", "sub/path", ""),
        ("o/r@pdf", HUB, "", "", "pdf"),
        ("github.com/o/r", HUB, "", "", ""),
        ("https://www.github.com/o/r/?tab=readme#top", HUB, "", "", ""),
        ("https://github.com/o/r.git@pdf", HUB, "", "", "pdf"),
        ("https://github.com/o/r/tree/v1.2/my%20skills", HUB, "v1.2", "my skills", ""),
        ("https://github.com/o/r/blob/main/skills/pdf/SKILL.md", HUB, "main", "skills/pdf", ""),
        ("https://me:secret@github.com/o/r", HUB, "", "", ""),
        ("https://me@example.com:secret#x@github.com/o/r", HUB, "", "", ""),
        ("https://gitlab.com/g/sub/r/-/tree/dev/a/b?ref_type=heads", "https://gitlab.com/g/sub/r", "dev", "a/b", ""),
        ("https://gitlab.com/g/r/-/tree/dev", "https://gitlab.com/g/r", "dev", "", ""),
        ("git@example.com:o/r.git", "git@example.com:o/r.git", "", "", ""),
        ("git@example.com:r.git", "git@example.com:r.git", "", "", ""),
        ("git@example.com:o/r.git@pdf", "git@example.com:o/r.git", "", "", "pdf"),
        ("ssh://git:secret@example.com:2222/o/r.git", "ssh://git@example.com:2222/o/r.git", "", "", ""),
        ("file:///srv/my skills/", "file:///srv/my skills", "", "", ""),
    ],
)
def test_each_spelling(project, text, url, ref, path, skill):
    spelling = parse_spelling(text, Project())
    assert (spelling.source.url, spelling.source.ref, spelling.source.path, spelling.skill) == (url, ref, path, skill)
    assert "secret" not in repr(spelling.source)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "nonesuch",
        "./missing",
        "--upload-pack=touch x",
        "-u:o/r",
        "ext::sh -c true",
        "ssh://-oProxyCommand=true/r",
        "git@-host:r",
        "git@example.com:-r",
        "ftp://me:secret@example.com/r",
        "https://me:secret@example.com",
        "https://me:secret/x@example.com/r",
        "https://secret/x@example.com/r",
        "me:secret@example.com/r",
        "o/r/../../x",
        "https://example.com/a/%2e%2e/r",
        "https://github.com/o/r/tree/--all/x",
    ],
)
def test_what_is_no_source_is_refused_without_its_password(project, text):
    with pytest.raises(InputError) as refusal:
        parse_spelling(text, Project())
    assert "secret" not in str(refusal.value)


@given(
    st.lists(st.sampled_from([*"/:@-.?#% \\\0\n", "https://", "ssh://", "file://", "tree", "ab", "é", "~"])).map(
        "".join
    )
)
def test_any_text_gives_a_source_or_a_refusal(project, text):
    try:
        source = parse_spelling(text, Project()).source
    except InputError:
        return
    assert not source.url.startswith("-") and not source.ref.startswith("-")
    assert ".." not in source.path.split("/")


@given(st.text() | st.sampled_from(["..", "CON", "nul.txt", "venv", ".git", "a" * 63 + "-b", "C:x"]))
def test_a_folder_name_is_harmless_and_settled(name):
    folder = folder_name(name)
    assert is_plain_name(folder) and ":" not in folder
    assert folder_name(folder) == folder
