"""Frontmatter that is not YAML gives what its author meant, with a warning."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillsearch.errors import SkillFileError
from skillsearch.frontmatter.document import parse_frontmatter
from skillsearch.loading.skill_file import parse_skill

PATH = Path("folder/SKILL.md")

DESCRIPTIONS = {
    "Use when: asked": "Use when: asked",
    "Use for:": "Use for:",
    "Use when: asked in #ops": "Use when: asked in #ops",
    "Use when:\n  - a: b\n  - c": "Use when: - a: b - c",
    "Wrapped\n  then: a colon": "Wrapped then: a colon",
    "Wrapped\n  name: no key": "Wrapped name: no key",
    "Wrapped #ops\n  onward": "Wrapped #ops onward",
    "Wrapped to the\nmargin": "Wrapped to the margin",
    "Wrapped to the\nmargin.\nUse when: asked": "Wrapped to the margin. Use when: asked",
    "\nBelow, at the margin": "Below, at the margin",
    "\n  Below. Use when: asked\n  or told": "Below. Use when: asked or told",
    "`code` first": "`code` first",
    "@mention first": "@mention first",
    "*Bold* first": "*Bold* first",
    "**Bold**: first": "**Bold**: first",
    "% of sales": "% of sales",
    "!important rule": "!important rule",
    "- a dash": "- a dash",
    "[Beta] Tag first": "[Beta] Tag first",
    "[link](url) first": "[link](url) first",
    "{name} first": "{name} first",
    '"Quoted" first': '"Quoted" first',
    '"One" and "two"': '"One" and "two"',
    "'One' and 'two'": "'One' and 'two'",
    '"Say "hi" twice"': 'Say "hi" twice',
    '"Say "hi""': 'Say "hi"',
    '"Say "hi" twice" # comment': 'Say "hi" twice',
    '"使用"审查"工具"': '使用"审查"工具',
    '"A 5" disk"': 'A 5" disk',
    "'The chef's menu'": "The chef's menu",
    "'The users' files'": "The users' files",
    "'Say 'hi' twice'": "Say 'hi' twice",
    "'The chef\\'s menu'": "The chef's menu",
    '"The chef\\\'s menu"': "The chef's menu",
    '"Never closed': "Never closed",
    '"Never closed, say "hi"': 'Never closed, say "hi"',
    "'Never closed, it's said": "Never closed, it's said",
    "\"Closed wrongly'": "Closed wrongly",
    '"Comma after",': "Comma after",
    '"""Like a docstring"""': "Like a docstring",
    '"Open C:\\new\\Users and \\d+"': "Open C:\\new\\Users and \\d+",
    "> On the same line": "On the same line",
    ">- On the same line\n  and below": "On the same line and below",
    ">\nAt the\nmargin": "At the margin",
    "|\nAt the\nmargin": "At the\nmargin",
    "|\n    Uneven\n  lines": "Uneven\nlines",
    ">\n\tTab\n\tindents": "Tab indents",
    ">\n\xa0\xa0Pasted\n\xa0\xa0indents": "Pasted indents",
}


@pytest.mark.parametrize(("typed", "meant"), DESCRIPTIONS.items())
def test_a_broken_description_costs_nothing(typed, meant):
    rest = 'tags: ["x", y]\ndisable-model-invocation: true\nlicense: "MIT"\ncontext: fork'
    skill, _, warnings = parse_skill(f"---\nname: a\ndescription: {typed}\n{rest}\n---\nBody.".encode(), PATH)
    assert (skill.name, skill.description, skill.keywords, skill.body) == ("a", meant, ("x", "y"), "Body.")
    assert (skill.hidden, skill.fork, skill.frontmatter["license"]) == (True, True, "MIT")
    assert [warning.line for warning in warnings] in ([3], [4])


FIELDS = {
    "hint: [file] [a|b]": {"hint": "[file] [a|b]"},
    "hint: [file] <n>": {"hint": "[file] <n>"},
    "hint: {{value}}": {"hint": "{{value}}"},
    "paths: **/*.py": {"paths": "**/*.py"},
    "tags: [@if, *.ts, #ops, c#]": {"tags": ["@if", "*.ts", "#ops", "c#"]},
    "tags: [a, b": {"tags": ["a", "b"]},
    'tags: ["a" "b",, c]': {"tags": ["a", "b", "c"]},
    "tags: ['it's', \"C:\\d\"]": {"tags": ["it's", "C:\\d"]},
    "tags:\n  - @a\n  - b: c: d\n  - 'e'\n  - Use it: so: often": {
        "tags": ["@a", {"b": "c: d"}, "e", "Use it: so: often"]
    },
    "tags:\n\t- a\n\t- b": {"tags": ["a", "b"]},
    "tags:\n    - a\n  - b": {"tags": ["a", "b"]},
    "tags:\n* a\n* b": {"tags": ["a", "b"]},
    "tags: []\n  - a": {"tags": ["a"]},
    'metadata:\n{\n"a": {"b": ["c",],},\n// note\n"d": 1\n}': {"metadata": {"a": {"b": ["c"]}, "d": "1"}},
    'metadata:\n{\n"a": "b"\n}': {"metadata": {"a": "b"}},
    'metadata: {"a": {"b": "c"}': {"metadata": {"a": {"b": "c"}}},
    'metadata: {"a": "b"}}': {"metadata": {"a": "b"}},
    "metadata:\n  a: b: c\n  tags: [x]": {"metadata": {"a": "b: c", "tags": ["x"]}},
    "metadata:\n  a: b\n   c: d\n e: f": {"metadata": {"a": "b", "c": "d", "e": "f"}},
    "metadata:\n\ta: b\n\tc:\n\t\t- d": {"metadata": {"a": "b", "c": ["d"]}},
    'description = "As in TOML"': {"description": "As in TOML"},
    "version:1.10": {"version": "1.10"},
    "description：中文": {"description": "中文"},
    "description:\xa0Pasted": {"description": "Pasted"},
    "description: Text\n  version: 2": {"description": "Text", "version": "2"},
    "version: 2\nstray words": {"version": "2"},
    "<<<<<<< HEAD\nx: 1\n=======\ny: 2\n>>>>>>> main": {"x": "1", "y": "2"},
    "x: 1\nx: 2": {"x": "2"},
}


@pytest.mark.parametrize(("typed", "meant"), FIELDS.items())
def test_a_broken_field_is_mended(typed, meant):
    document = parse_frontmatter(f"---\nname: a\n{typed}\nlast: z\n---\n")
    assert document.fields == {"name": "a", **meant, "last": "z"}
    assert document.repairs


HEAD = "name: a\ndescription: Text."


@pytest.mark.parametrize(
    "text",
    [
        f"\n \n---\n{HEAD}\n---\nBody.",
        f"<!-- a\n--- -->\n\n<!-- b -->\n---\n{HEAD}\n---\nBody.",
        f"\ufeff\ufeff---\n{HEAD}\n---\nBody.",
        f"# Title\n\n---\n{HEAD}\n---\nBody.",
        f"```markdown\n---\n{HEAD}\n---\nBody.\n```",
        f"```yaml\n{HEAD}\n```\nBody.",
        f"{HEAD}\n---\nBody.",
        f"{HEAD}\n\nBody.\n\n---\n\nMore.",
        f"----\n{HEAD}\n-----\nBody.",
        f"---\n{HEAD}\n-----\nBody.\n\n---\n\nMore.",
        f"—\n{HEAD}\n—\nBody.",
        f" ---\n{HEAD}\n---\nBody.",
        f"---\n{HEAD}\n ---\nBody.",
        "  ---\n  name: a\n  description: Text.\n  ---\nBody.",
    ],
)
def test_odd_fences(text):
    skill, _, warnings = parse_skill(text.encode(), PATH)
    assert skill.frontmatter == {"name": "a", "description": "Text."}
    assert "Body." in skill.body
    assert "name:" not in skill.body
    assert len(warnings) == 1


@pytest.mark.parametrize("closing", ["---", "--- \t", "...", "...\n---"])
def test_proper_fences(closing):
    skill, _, warnings = parse_skill(f"--- \n{HEAD}\n{closing}\nBody.".encode(), PATH)
    assert (skill.description, skill.body, warnings) == ("Text.", "Body.", [])


@pytest.mark.parametrize(
    "text", [f"# Title\n\nLike this:\n\n```\n---\n{HEAD}\n---\n```", "---\n# Title\nProse between rules.\n---\nMore."]
)
def test_an_example_or_a_rule_is_no_frontmatter(text):
    skill = parse_skill(text.encode(), PATH).skill
    assert (skill.name, skill.description, skill.body) == ("folder", "Title", text)


@pytest.mark.parametrize("rest", ["", "\n\nBody.", "\n\n# Title\n\nProse.\n\n---\n\nMore."])
def test_unclosed_frontmatter_is_refused(rest):
    with pytest.raises(SkillFileError, match="never closed"):
        parse_skill(f"---\n{HEAD}{rest}".encode(), PATH)


NOISE = st.lists(
    st.sampled_from(["a", "k: ", "\n", "\n  ", "\n- ", " ", "\t", "? ", *"'\"[]{},:#|>&*!\\@"]), max_size=12
)


@settings(max_examples=600)
@given(NOISE, NOISE)
def test_safety_flags_survive_any_neighbours(before, after):
    flags = "disable-model-invocation: true\ncontext: fork"
    skill = parse_skill(f"---\nx: {''.join(before)}\n{flags}\ny: {''.join(after)}\n---\n".encode(), PATH).skill
    assert (skill.hidden, skill.fork) == (True, True)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "metadata:\n{\nhost: {\nname: 'inner',\nbins: [\n'git',\n],\n},\nversion: 2,\n}\nlicense: MIT",
            {"metadata": {"host": {"name": "inner", "bins": ["git"]}, "version": "2"}, "license": "MIT"},
        ),
        (
            "description: Use it:\n<example>\nContext: a bug\nuser: fix it\n</example>\nmodel: small",
            {"description": "Use it: <example> Context: a bug user: fix it </example>", "model": "small"},
        ),
        (
            "tags: [a, b\ndescription: Takes <file>: one\nmetadata: {\nkind: x\n}",
            {"tags": ["a", "b"], "description": "Takes <file>: one", "metadata": {"kind": "x"}},
        ),
        (
            "description: Takes <file>: one\nlicense: MIT\ntags: a,\n]",
            {"description": "Takes <file>: one", "license": "MIT", "tags": "a, ]"},
        ),
    ],
)
def test_what_brackets_or_tags_enclose_at_the_margin_is_no_field(source, expected):
    assert parse_frontmatter(f"---\nname: outer\n{source}\n---\n").fields == {"name": "outer", **expected}
