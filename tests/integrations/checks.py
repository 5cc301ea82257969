"""Checks of tenants, listings and attachments that several frameworks' tests share."""

import asyncio
from itertools import pairwise

import pytest

from skillsearch import SkillRouter
from skillsearch.integrations._base import UNAVAILABLE
from skillsearch.routing.prompt import MENU_HEADING

LOOK = "have a look at this"
REFUND = "refund my damaged parcel"
TENANTS = ("acme", "zenith")
LOOKUPS = {REFUND: [("skill_search", {"query": REFUND}), "refund-a", "refund-b", "refund-c"]}


def as_async(function):
    async def call(context):
        await asyncio.sleep(0)
        return function(context)

    return call


each_kind_of_function = pytest.mark.parametrize("as_kind", [lambda function: function, as_async], ids=["sync", "async"])
each_failure = pytest.mark.parametrize("view", [lambda context: None, lambda context: {}[0]], ids=["none", "raises"])


@pytest.fixture
def views(service, add_skill):
    """Each tenant has one skill, whose description and body hold the tenant's name."""
    names = dict(zip(TENANTS, ["refund-a", "refund-b"], strict=True))
    for tenant, name in names.items():
        add_skill(name, f"Refund a damaged parcel for {tenant}.", f"Ask {tenant}.")
    return {tenant: service.view(lambda skill, name=name: skill.name == name) for tenant, name in names.items()}


@pytest.fixture
def routed(add_skill, monkeypatch):
    """The messages that were routed, among skills with one for PDF files."""

    def smart_route(self, query, *args, **options):
        queries.append(query)
        return original(self, query, *args, **options)

    add_skill("pdf", "Read, fill in and merge PDF files. Use it for any .pdf file.")
    queries = []
    original = SkillRouter.smart_route
    monkeypatch.setattr(SkillRouter, "smart_route", smart_route)
    return queries


def listings(script):
    return [request.text.count(MENU_HEADING) for request in script.log]


def assert_grows(requests):
    assert len(requests) > 1
    for earlier, later in pairwise(requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages


async def check_tenants(script, chat):
    """`chat(tenant)` gives a function that says a message. All say the same words, and get the same replies."""
    conversations = [chat(tenant) for tenant in TENANTS]
    for message in ("hello", REFUND, "thanks"):
        await asyncio.gather(*(say(message) for say in conversations))
    for tenant, other, name, hidden in [(*TENANTS, "refund-a", "refund-b"), (*TENANTS[::-1], "refund-b", "refund-a")]:
        requests = [request for request in script.log if tenant in request.text]
        assert len(requests) == len(script.log) / 2 == 7
        assert not any(other in request.text or f"- {hidden}" in request.text for request in requests)
        assert_grows(requests[:-1])
        assert_grows([requests[1], requests[-1]])
        found, *loads, misspelled = requests[-2].results
        assert (requests[1].hinted, f"- {name}: " in found) == ([name], True)
        assert [load.partition("\n")[0] for load in loads if not load.startswith("Refused")] == [f"## Skill: {name}"]
        assert misspelled.endswith(f"Did you mean: {name}.")


async def check_no_skills(script, chat):
    await chat("nobody")(REFUND)
    assert "<skills>" not in script.log[-1].text
    assert script.log[-1].results == [UNAVAILABLE] * 4
