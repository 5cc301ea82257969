import random

import pytest

from skillsearch import SkillAgent, SkillRouter, SkillsService, ToolSpec
from skillsearch.sdk import get_registry, hook
from skillsearch.tools.output_limits import MAX_RESULT_BYTES, limit_result, to_json
from skillsearch.tools.paging import Pager


def size(result):
    return len(to_json(result).encode())


@pytest.mark.parametrize("letter", ["a", "长", "😀", "\U000e0041"])
def test_every_skill_tool_keeps_to_the_limit_and_runs_once(tmp_path, write_skill, letter):
    keywords = ", ".join(f"{letter * 20}{number}" for number in range(400))
    body = "".join(f"## {letter * 60} {number}\n{letter * 300}\n" for number in range(200))
    for number in range(8):
        write_skill(tmp_path, f"bake-{number}", f"Bake bread. {letter * 9000}", body, f"keywords: [{keywords}]")
    service = SkillsService(tmp_path, embedder=None)
    calls = []
    tools = SkillAgent(service).tools
    routed = SkillRouter(service, min_score=0).tools
    hook("tool_called")(calls.append)
    results = [
        tools.call_sync("skill_search", {"query": "bake bread " * 5000, "top_k": 8, "min_score": 0}),
        tools.call_sync("skill_get", {"name": "bake-0"}),
        tools.call_sync("skill_get", {"name": letter * 90_000}),
        tools.call_sync("skill_list"),
        routed.call_sync("list_skills", {"query": "bake bread"}),
        routed.call_sync("list_skills"),
    ]
    get_registry().clear()
    assert all(size(result) <= MAX_RESULT_BYTES and result["note"] for result in results)
    assert (len(calls), results[0]["count"]) == (len(results), len(results[0]["results"]))


def test_a_result_that_cannot_be_shortened_is_an_error():
    assert "ask for less" in limit_result({str(number): "x" * 1000 for number in range(40)})["error"]


def test_a_program_s_own_tool_is_left_alone(keyword_service):
    tools = SkillAgent(keyword_service).tools
    tools.register(ToolSpec("page", "", {}, lambda: "<html>" * 10_000))
    assert tools.call_sync("page") == {"result": "<html>" * 10_000}


def test_a_heading_in_a_code_block_or_a_script_starts_no_section():
    text = "# A\n````md\n```\n# no\n```\n````\n```inline```\n## B\n~~~\n# no\n"
    assert [heading.title for heading in Pager(text).headings] == ["A", "B"]
    assert Pager("# a comment", file="run.py").headings == []


def test_many_sections_are_named_by_their_top_level():
    text = "".join(f"## Part {part}\n" + "### Step\n" * 9 for part in range(3))
    assert Pager(text).remaining(1) == "Sections that remain: Part 1; Part 2. "


def test_a_cut_makes_progress_and_splits_no_word_and_no_section_that_fits():
    rng = random.Random(0)
    for _ in range(300):
        parts = [f"# Title\n{'word ' * rng.randrange(40)}\n" for _ in range(rng.randrange(1, 9))]
        text = "".join(parts)
        start = 0
        length = rng.randrange(20, 300)
        while (end := Pager(text, start).cut_point(length)) < len(text):
            assert start < end <= start + length and text[end - 1].isspace()
            assert text[end] == "#" or max(map(len, parts)) > length
            start = end
