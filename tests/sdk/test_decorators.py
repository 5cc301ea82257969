import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest

from skillsearch import SkillRouter
from skillsearch.errors import InputError
from skillsearch.sdk import agent, get_registry, hook, tool
from tests.routing.fixtures import REVIEW


class Place(TypedDict):
    city: str
    floor: NotRequired[int]


def test_a_tool_s_schema_comes_from_its_signature():
    @tool("book", "Book a room.")
    def book(
        who: Annotated[str, "The guest."],
        nights: "list[int]",
        place: Place,
        extra,
        bed: Literal["one", "two"] = "one",
        price: float | None = None,
    ):
        return who

    schema = get_registry().get_tool("book").input_schema
    assert (schema["required"], schema["additionalProperties"]) == (["who", "nights", "place", "extra"], False)
    assert schema["$defs"]["Place"]["required"] == ["city"]
    assert schema["properties"] == {
        "who": {"type": "string", "description": "The guest."},
        "nights": {"type": "array", "items": {"type": "integer"}},
        "place": {"$ref": "#/$defs/Place"},
        "extra": {},
        "bed": {"type": "string", "enum": ["one", "two"], "default": "one"},
        "price": {"anyOf": [{"type": "number"}, {"type": "null"}], "default": None},
    }
    assert book("Ada", [], {}, None) == "Ada"


class Bed(Enum):
    ONE = "one"


@dataclass
class Guest:
    name: str


async def test_arguments_arrive_as_their_declared_types():
    @tool()
    async def book(guest: Guest, day: date, bed: Bed, places: Iterable[Place], json: int = 1, **more):
        return [guest, day, bed, places, json, more]

    sent = {"guest": {"name": "Ada"}, "day": "2020-02-29", "bed": "one", "places": [{"city": "Oslo"}], "tip": 2}
    got = (await get_registry().tools.call("book", sent))["result"]
    assert got == [Guest("Ada"), date(2020, 2, 29), Bed.ONE, [{"city": "Oslo"}], 1, {"tip": 2}]
    assert "bad argument 'day'" in (await get_registry().tools.call("book", sent | {"day": "soon"}))["error"]


def test_mistakes_are_named_where_they_are_made():
    def read(file: subprocess.Popen):
        pass

    for mistake, reason in [
        (lambda: tool()(read), "cannot send the parameters of read.*Popen"),
        (lambda: tool(read), "brackets"),
        (lambda: agent("a", "b")(Place), "on_message"),
        (lambda: agent(" ", "b"), "name"),
        (lambda: agent("a", "b", tools=[read]), "not a tool"),
        (lambda: hook("finished"), "routed, loaded, tool_called"),
    ]:
        with pytest.raises(InputError, match=reason):
            mistake()


async def test_hooks_hear_each_event_and_a_broken_one_stops_nothing(service):
    heard = []

    async def listen(event):
        heard.append(event)

    for event in ("routed", "loaded", "tool_called"):
        hook(event)(lambda event: 1 / 0)
        hook(event)(listen)
    router = SkillRouter(service, top_k=1)
    route = router.smart_route(REVIEW)
    result = await router.tools.call("use_skill", {"name": "code-review"})
    turn = {"routing_id": route["routing_id"], "session_id": None, "agent_name": None}
    facts = {"scores": [route["skills"][0]["score"]], "mode": "keyword", "silence": None, "listed": 0}
    assert heard == [
        {"event": "routed", "query": REVIEW, "skills": ["code-review"], **facts, **turn},
        {"event": "loaded", "name": "code-review", **turn},
        {"event": "tool_called", "tool": "use_skill", "arguments": {"name": "code-review"}, "result": result},
    ]
