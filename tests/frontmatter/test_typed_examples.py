"""Example requests are read as people type them."""

from textwrap import indent

import pytest

from skillsearch.frontmatter.document import parse_frontmatter
from skillsearch.loading.examples import skill_examples

REQUESTS = [
    "fix: the build",
    "Error: cannot find: x",
    "close issue #12",
    "#ops is down",
    'say "hi" twice',
    '"quoted" first',
    "what's up, doc?",
    "@bot review this",
    "`make` fails",
    "[urgent] site down",
    "see https://example.com/a#b",
    "fix: issue #3",
    "007",
    "修一下：构建",
]


def read(field, under_metadata):
    field = f"metadata:\n{indent(field, '  ')}\n  version: 2" if under_metadata else field
    fields = parse_frontmatter(f"---\nname: a\n{field}\ndescription: Last.\n---\n").fields
    assert fields["description"] == "Last."
    assert not under_metadata or fields["metadata"]["version"] == "2"
    return skill_examples(fields)


@pytest.mark.parametrize("under_metadata", [False, True])
@pytest.mark.parametrize(("head", "margin"), [("", "  - "), ("", "- "), (" |", "  "), (" |-", "  - "), ("", "  ")])
def test_each_line_is_a_request(head, margin, under_metadata):
    for request in REQUESTS:
        if request.startswith("#") and (head, margin) == ("", "  "):  # a comment
            continue
        for requests in ([request, "ship it"], ["ship it", request]):
            field = f"examples:{head}\n" + "\n".join(margin + each for each in requests)
            assert read(field, under_metadata) == requests


@pytest.mark.parametrize("under_metadata", [False, True])
@pytest.mark.parametrize(
    ("field", "requests"),
    [
        ("examples: close issue #12", ["close issue #12"]),
        ("examples: [ship it, 'fix: #3'] # two", ["ship it", "fix: #3"]),
        ("examples:\n  [ship it,\n  go]", ["ship it", "go"]),
        (
            "examples:\n  # ours\n  - ship it  # the usual\n\n  - \"a # b\"\n  - 'it''s #1'",
            ["ship it", "a # b", "it's #1"],
        ),
        ("examples:\n  - a request that\n    wraps\n  - and #2", ["a request that wraps", "and #2"]),
        ('examples: "one\\ntwo"', ["one", "two"]),
        ('examples:\n  "one\\ntwo\n  wraps"', ["one", "two wraps"]),
        ('examples:\n  "one"\n  "two"', ['"one"', '"two"']),
        ("examples:\n  basic: a\n  advanced: b", []),
    ],
)
def test_other_spellings(field, requests, under_metadata):
    assert read(field, under_metadata) == requests
