import json

from skillsearch import SkillsService, ToolRegistry
from skillsearch.tools.output_limits import MAX_RESULT_BYTES
from skillsearch.tools.skill_tools import MAX_TEXT_CHARS, knowledge_tools


def test_the_knowledge_tools_answer_as_the_service_does(sample_skills):
    service = SkillsService(sample_skills, embedder=None)
    tools = ToolRegistry(knowledge_tools(service))
    assert tools.call_sync("skill_search", {"query": "kubernetes", "top_k": 1}) == service.skill_search("kubernetes", 1)
    assert tools.call_sync("skill_get", {"name": "code-review"}) == service.skill_get("code-review")
    assert tools.call_sync("skill_get", {"name": "code-reveiw"})["candidates"][0] == "code-review"
    assert tools.call_sync("skill_list") == service.skill_list()
    assert all(spec.metadata["read_only"] for spec in tools)


def test_a_long_body_is_read_in_parts(tmp_path, write_skill):
    body = "0123456789" * 2500
    write_skill(tmp_path, "long", body=body)
    tools = ToolRegistry(knowledge_tools(SkillsService(tmp_path, embedder=None)))
    first = tools.call_sync("skill_get", {"name": "long", "max_chars": 10**6})
    assert f"offset={MAX_TEXT_CHARS}" in first["note"]
    rest = tools.call_sync("skill_get", {"name": "long", "offset": first["next_offset"]})
    assert (first["body"] + rest["body"], "note" in rest) == (body, False)


def test_long_descriptions_make_short_pages(tmp_path, write_skill):
    for number in range(40):
        write_skill(tmp_path, f"skill-{number:02}", "长" * 1000)
    tools = ToolRegistry(knowledge_tools(SkillsService(tmp_path, embedder=None)))
    names = []
    cursor = ""
    while cursor is not None:
        page = tools.call_sync("skill_list", {"cursor": cursor})
        assert len(json.dumps(page, ensure_ascii=False).encode()) <= MAX_RESULT_BYTES
        names = names + [item["name"] for item in page["items"]]
        cursor = page["next_cursor"]
    assert names == [f"skill-{number:02}" for number in range(40)]


def test_a_whole_float_is_an_integer_and_an_empty_file_is_none(sample_skills):
    with SkillsService(sample_skills, embedder=None) as service:
        tools = ToolRegistry(knowledge_tools(service))
        found = tools.call_sync("skill_get", {"name": "code-review", "file": "", "max_chars": 5.0})
        assert found["body"] == service.skills["code-review"].body[:5]
        assert "integer" in tools.call_sync("skill_get", {"name": "code-review", "max_chars": 5.5})["error"]
