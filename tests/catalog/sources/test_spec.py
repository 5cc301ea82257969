from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch import SkillCatalog
from skillsearch.catalog.project import Project
from skillsearch.catalog.sources.spec import parse_spec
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
        ("o/r#release/v1@c#", HUB, "release/v1", "", "c#"),
        ("o/r/sub#v1", HUB, "v1", "sub", ""),
        ("o/r@*", HUB, "", "", "*"),
        ("anthropic#v1@pdf", "https://github.com/anthropics/skills.git", "v1", "skills", "pdf"),
        ("https://me:secret@github.com/o/r.git#v1.0.0", HUB, "v1.0.0", "", ""),
        ("https://github.com/o/r?ref=v1", HUB, "v1", "", ""),
        ("https://github.com/o/r#readme", HUB, "", "", ""),
        ("https://github.com/o/r/blob/main/pdf/SKILL.md#L3", HUB, "main", "pdf", ""),
        ("git@example.com:r.git#v1@./a/b", "git@example.com:r.git", "v1", "", "./a/b"),
        ("file:///srv/r#v1", "file:///srv/r", "v1", "", ""),
        ("git@example.com:r.git", "git@example.com:r.git", "", "", ""),
        ("git@example.com:o/r.git@pdf", "git@example.com:o/r.git", "", "", "pdf"),
        ("ssh://git:secret@example.com:2222/o/r.git", "ssh://git@example.com:2222/o/r.git", "", "", ""),
        ("file:///srv/my skills/", "file:///srv/my skills", "", "", ""),
    ],
)
def test_each_spelling(project, text, url, ref, path, skill):
    spelling = parse_spec(text, Project())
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
        "https://me:secret/x@example.com",
        "https://me:secret/x#y@example.com/r",
        "o/r/../../x",
        "https://example.com/a/%2e%2e/r",
        "https://github.com/o/r/tree/--all/x",
    ],
)
def test_what_is_no_source_is_refused_without_its_password(project, text):
    with pytest.raises(InputError) as refusal:
        parse_spec(text, Project())
    assert "secret" not in str(refusal.value)


@given(
    st.lists(st.sampled_from([*"/:@-.?#% \\\0\n", "https://", "ssh://", "file://", "tree", "ab", "é", "~"])).map(
        "".join
    )
)
def test_any_text_gives_a_source_or_a_refusal(project, text):
    try:
        source = parse_spec(text, Project()).source
    except InputError:
        return
    assert not source.url.startswith("-") and not source.ref.startswith("-")
    assert ".." not in source.path.split("/")


def test_a_path_object_is_a_folder(catalog, project, upstream, write_skill, tmp_path):
    write_skill(project.path / "vendor/shelf", "bread", "Bake bread.")
    assert catalog.add_source(Path("vendor/shelf"))["url"] == "./vendor/shelf"
    assert catalog.sync_source(Path("vendor/shelf"))["skill_count"] == 1
    assert catalog.install(upstream.path / "skills/pdf")["name"] == "pdf"
    assert SkillCatalog(tmp_path / "not/yet").add_source(upstream.path)["skill_count"] == 1
