import asyncio
import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch import ToolRegistry, ToolSpec
from skillsearch.errors import InputError
from skillsearch.tools.code_skills import CODE_SKILLS
from skillsearch.tools.registry import object_schema

NUMBER = object_schema({"n": {"type": "integer"}})


async def halve(n):
    return {"half": n / 2}


@pytest.fixture
def tools():
    return ToolRegistry([ToolSpec("invert", "1/n", NUMBER, lambda n: 1 / n), ToolSpec("halve", "n/2", NUMBER, halve)])


async def test_either_kind_of_handler_runs_from_either_kind_of_caller(tools):
    assert await tools.call("invert", {"n": 4}) == tools.call_sync("invert", '{"n": 4}') == {"result": 0.25}
    assert await tools.call("halve", {"n": 4}) == tools.call_sync("halve", {"n": 4}) == {"half": 2}


async def test_a_sync_handler_leaves_the_loop_free():
    released = threading.Event()
    tools = ToolRegistry([ToolSpec("wait", "", object_schema({}), lambda: released.wait(10))])
    asyncio.get_running_loop().call_later(0.05, released.set)
    assert await tools.call("wait") == {"result": True}


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("invret", {}, "the tools are: invert, halve"),
        ("invert", {}, "'n' is a required property"),
        ("invert", {"n": "4"}, "'n': '4' is not of type 'integer'"),
        ("invert", {"n": "x" * 10**6}, "is not of type 'integer'"),
        ("invert", {"n": 1, "m": 2}, "invert takes: n"),
        ("invert", "{n: 4", "not valid JSON"),
        ("invert", [4], "must be a JSON object"),
        ("invert", {"n": 0}, "ZeroDivisionError"),
    ],
    ids=range(8),
)
async def test_a_bad_call_says_what_to_mend(tools, name, arguments, advice):
    result = await tools.call(name, arguments)
    assert list(result) == ["error"]
    assert advice in result["error"]


def test_names_are_checked(tools):
    with pytest.raises(InputError, match="already"):
        tools.register(ToolSpec("halve", "", NUMBER, abs))
    with pytest.raises(InputError, match="cannot name"):
        ToolSpec("two words", "", NUMBER, abs)
    tools.register(ToolSpec("halve", "", NUMBER, lambda n: n // 2), replace=True)
    assert tools.call_sync("halve", {"n": 5}) == {"result": 2}


def test_exports(tools):
    function = {"name": "invert", "description": "1/n", "parameters": NUMBER}
    assert tools.to_anthropic()[0] == {"name": "invert", "description": "1/n", "input_schema": NUMBER}
    assert tools.to_openai()[0] == {"type": "function", "function": function}
    assert tools.to_openai(responses=True)[0] == {"type": "function", "strict": False, **function}
    tools.to_anthropic()[0]["input_schema"]["required"].clear()
    assert "required property" in tools.call_sync("invert", {})["error"]


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["km", "mi", "1+1"])


@given(st.data())
def test_a_code_skill_answers_any_call_with_json(data):
    spec = data.draw(st.sampled_from(CODE_SKILLS))
    arguments = {name: data.draw(VALUES) for name in spec.input_schema["properties"]}
    result = ToolRegistry(CODE_SKILLS).call_sync(spec.name, arguments)
    assert list(result) in (["result"], ["error"])
    assert f"{spec.name} failed" not in json.dumps(result, allow_nan=False)
