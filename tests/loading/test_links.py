import pytest

from skillsearch.loading.links import dead_links


def dead(body, **options):
    files = {"SKILL.md": body.encode(), "references/a b.md": b"", "scripts/run.py": b""}
    return [link.path for link in dead_links(files, **options)]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ("See [the guide](references/guide.md#top).", "references/guide.md"),
        ('![logo](./assets/logo.png "Logo")', "assets/logo.png"),
        ("[`style`](../../shared/style.md)", "../../shared/style.md"),
        ("[guide]: references/guide.md", "references/guide.md"),
        ("Read `../other/SKILL.md` first.", "../other/SKILL.md"),
        ("```sh\npython ${CLAUDE_SKILL_DIR}/scripts/build.py x\n```", "scripts/build.py"),
    ],
)
def test_a_dead_link(body, path):
    assert dead(body) == [path]
    assert dead(body, exists=lambda asked: asked == path) == []


@pytest.mark.parametrize(
    "body",
    [
        "[a](references/a%20b.md) [b](<references/a b.md>) [c](scripts/) [d](scripts\\run.py)",
        "`{baseDir}/scripts/run.py`",
        "[a](https://example.test/a.md) [b](mailto:a@example.test) [c](#top) [d](/docs/a.md) [e](www.example.test)",
        "[a](url) [b]({path}/a.md) [c](docs/<name>.md) [d](...) handlers[0](event.name) `[e](e.md)`",
        "````md\n```\n[a](a.md)\n```\n[b](b.md)\n````",
    ],
)
def test_no_dead_link(body):
    assert dead(body) == []


def test_links_are_followed_but_not_into_templates():
    files = {
        "SKILL.md": b"[a](references/a.md) [t](assets/t.md)",
        "references/a.md": b"[up](../SKILL.md)\r\n[b](b.md) [again](b.md)",
        "references/unlinked.md": b"[c](c.md)",
        "assets/t.md": b"[d](d.md)",
    }
    assert [link.message for link in dead_links(files)] == ["references/a.md:2 links to b.md, which is missing"]
