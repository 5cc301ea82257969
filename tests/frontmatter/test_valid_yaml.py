"""On valid YAML, the parser gives what YAML gives."""

import json

import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from skillsearch.errors import SkillFileError
from skillsearch.frontmatter.document import parse_frontmatter


def parse(source):
    return parse_frontmatter(f"---\n{source}---\nBody.\n")


@pytest.mark.parametrize(
    "source",
    [
        "a: plain text, with [brackets] and a:colon\n",
        "a: wrapped\n  over lines\n\n  and a gap\nb:\n  begins below\n",
        "a: 'it''s'\nb: \"\\t\\x41\\u00e9\\U0001F9C0\\\\\\\"\"\n",
        'a: "joined\\\n  here, folded\n  there"\n',
        'a: "at the\nmargin: too"\n',
        "a: |\n  kept\n    as is\n\n  ---\nb: |-\n  cut\n\nc: |+\n  all\n\n",
        "a: >\n  folded\n  text\n\n    indented\n  back\nb: >2-\n    lead\n  next\n",
        "a: > # why\n  text\n# between\nb: |\n",
        "a: x # comment\n# comment\nb: 'y' # comment\nc: c#\n",
        "a: [x, 'y, z', [n], {k: v}, k: v, ]\nb: {x: 1, y, \"z\":2}\nc: []\nd: {}\n",
        "a: [\n  x, # one\n  y z\n]\n",
        "a:\n- x\n- - y\n  - z\n- k: v\n  j: w\n-\n  deep: er\n-\nb: c\n",
        "a:\n  b:\n    c: d\n  e:\n  - f\n",
        "a:\n  \nb:\n",
        "  a: all\n  b: indented\n",
        '{"a": "JSON", "b": ["c"]}\n',
        "? long key\n: value\n'quoted key': x\nspaced key : y\n",
        "a: &x [1, 2]\nb: *x\nc: !!str 3\nd:\n  &y text\ne:\n- &z k: *y\n",
        "d:\n  &y key: *y\n",
        "a: |\n  \nb: >+\n  \n",
        "a: 007\nb: no\nc: 1.10\nd: 2026-01-02\ne: ~\n",
        "a: -x\nb: ?y\nc: :z\nd: http://x/y#z\n",
    ],
)
def test_agrees_with_pyyaml(source):
    document = parse(source)
    assert document.fields == yaml.load(source, yaml.BaseLoader)
    assert document.repairs == []
    assert document.body == "Body.\n"


@pytest.mark.parametrize("rule", ["-----", "----", "—", "–––", " ---", " -----", "---#x"])
@pytest.mark.parametrize("value", ['"One\n{}\ntwo"', "'One\n{}\ntwo'", "|\n One\n {}\n two", "One\n {}\n two"])
def test_a_rule_inside_a_value_is_no_fence(value, rule):
    source = f"a: {value.format(rule)}\nb: c\n"
    document = parse(source)
    assert (document.fields, document.repairs, document.body) == (yaml.load(source, yaml.BaseLoader), [], "Body.\n")


def test_a_rule_inside_quotes_is_no_fence_beside_a_broken_field():
    assert parse('a: "One\n-----\ntwo"\nb: c: d\n').fields == {"a": "One ----- two", "b": "c: d"}


def test_merge_keys():
    source = "base: &b {x: one, y: two}\nuse:\n  y: own\n  <<: *b\n"
    assert parse(source).fields == yaml.safe_load(source)


@pytest.mark.parametrize(
    ("source", "description"),
    [
        ("description: Post to #ops, see #12: done\n", "Post to #ops, see #12: done"),
        ("description:\n  Post to #ops\n", "Post to #ops"),
        ("description: #1 tool\n", "#1 tool"),
        ("description: 'Quoted' # comment\n", "Quoted"),
        ("description: # comment\n  Below\n", "Below"),
        ("description: Two\n  lines # comment\n", "Two lines"),
        ("description: One\n# comment\n", "One"),
    ],
)
def test_hash_is_text_only_in_a_one_line_description(source, description):
    assert parse(f"name: a # comment\n{source}").fields == {"name": "a", "description": description}


def test_surrogate_escapes_leave_text_that_can_be_stored():
    assert parse('a: "\\ud83e\\uddc0 \\ud83e"\n').fields == {"a": "🧀 \ufffd"}


TEXT = st.text() | st.text(" \n\t'\"\\#:-?,[]{}|>&*!%@`a.<\u2028\x85\xa0é") | st.text("ab c", min_size=1)
TREES = st.recursive(
    TEXT, lambda tree: st.lists(tree, max_size=4) | st.dictionaries(TEXT, tree, max_size=4), max_leaves=8
)
STYLES = st.fixed_dictionaries(
    {
        "default_style": st.sampled_from([None, None, "'", '"', "|", ">"]),
        "default_flow_style": st.sampled_from([None, False, True]),
        "allow_unicode": st.booleans(),
        "indent": st.integers(2, 6),
        "width": st.sampled_from([14, 80]),
        "canonical": st.sampled_from([False, False, False, True]),
    }
)


@settings(max_examples=400)
@given(st.dictionaries(TEXT, TREES, min_size=1, max_size=4), STYLES)
def test_whatever_pyyaml_dumps_reads_back(tree, style):
    source = yaml.dump(json.loads(json.dumps(tree)), **style).removeprefix("---\n")
    assume(yaml.load(source, yaml.BaseLoader) == tree)  # in narrow columns, PyYAML can write something else
    document = parse(source)
    assert (document.fields, document.repairs) == (tree, [])


SCALARS = [
    "a",
    "b c ",
    "a:b",
    "a # c",
    "c#",
    '""',
    '"a: b"',
    '"a\\tb"',
    "'a'",
    "a\n{}  wrapped",
    "a\n\n{}  gap",
    "[a]",
    "",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(SCALARS), min_size=3, max_size=3), st.sampled_from(["", "  "]))
def test_everyday_lines_read_as_in_pyyaml(scalars, indent):
    first, second, third = (scalar.format(indent) for scalar in scalars)
    source = f"list:\n{indent}- {first}\n{indent}- {second}\nmap:\n {indent}key: {third}\nlast: z\n"
    assert parse(source).fields == yaml.load(source, yaml.BaseLoader)


@pytest.mark.parametrize("name", ["a", "a: broken"])
def test_spans_and_fences(name):
    document = parse_frontmatter(f"\n---\nname: {name}\n# why\ntags:\n  - x\n\ndescription: |\n  a\n  # b\n---\n")
    assert document.fences == (2, 11)
    assert document.spans == {"name": (3, 3), "tags": (5, 6), "description": (8, 10)}


NESTINGS = {
    "brackets": lambda depth: f"a: {'[' * depth}{']' * depth}\n",
    "unclosed": lambda depth: f"a: {'[' * depth}\n",
    "dashes": lambda depth: f"a:\n{'- ' * depth}x\n",
    "maps": lambda depth: "".join(f"{' ' * level}a:\n" for level in range(depth + 1)),
    "broken maps": lambda depth: "".join(f"{' ' * level}a:\n" for level in range(depth + 1))[:-1] + " @\n",
    "aliases": lambda depth: "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(depth)),
}


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_nesting_limit(nest):
    assert parse(nest(32)).fields
    for depth in (33, 500):
        with pytest.raises(SkillFileError, match="over 32"):
            parse(nest(depth))


def test_size_limit_counts_bytes():
    assert parse(f"a: {'x' * 260_000}\n").fields
    with pytest.raises(SkillFileError, match="256 KB"):
        parse(f"a: {'é' * 140_000}\n")


def test_an_alias_bomb_is_refused():
    source = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    with pytest.raises(SkillFileError, match="aliases"):
        parse(source)
