"""The Anthropic SDK's tenants, dropped and compacted messages, token counts and attachments."""

import asyncio
import json
import logging
from contextvars import ContextVar
from functools import partial
from itertools import count, pairwise

import httpx2
import pytest
from anthropic import Anthropic, APIRequest, AsyncAnthropic

from skillsearch import SkillRouter
from skillsearch.integrations._base import UNAVAILABLE
from skillsearch.integrations._conversation import text_of
from skillsearch.integrations.anthropic import install
from tests.integrations.scripted import anthropic_client, blocks_of, call_id, recording_client
from tests.integrations.test_langchain import (
    LOOK,
    PDF_SKILL,
    PROBES,
    REFUND,
    assert_sees_only,
    tenant_service,
    tenant_views,
)
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW, logged

SETTINGS = {"model": "scripted", "max_tokens": 9}
DONE = {"type": "text", "text": "done"}
SUMMARY = {"type": "compaction", "content": "So far."}
tenant = ContextVar("tenant")


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def call(step=("skill_search", {"query": NONSENSE}), block_id=None):
    name, arguments = ("load_skill", {"name": step}) if isinstance(step, str) else step
    return {"type": "tool_use", "id": block_id or call_id(), "name": name, "input": arguments}


def text_in(messages):
    blocks = [block for message in messages for block in blocks_of(message)]
    return "\n".join(text_of(block.get("content", block)) for block in blocks)


def read_by_model(body):
    messages = body["messages"]
    return messages[max((i for i, message in enumerate(messages) if SUMMARY in blocks_of(message)), default=0) :]


def listings(body):
    return text_in(read_by_model(body)).count("(Version ")


def extends(earlier, later):
    before = read_by_model(earlier)
    return read_by_model(later)[: len(before)] == before


def step(client, messages, **settings):
    """Send one request, and add its reply and any tool results to `messages`."""
    reply = client.beta.messages.create(messages=messages, **SETTINGS, **settings)
    messages.append(assistant([block.to_dict() for block in reply.content]))
    results = list(filter(None, map(client.answer, reply.content)))
    if results:
        messages.append(user(results))


@pytest.fixture
def views():
    with tenant_service() as service:
        yield tenant_views(service)


def user_id(request):
    assert isinstance(request, APIRequest)
    return request.json["metadata"]["user_id"]


@pytest.mark.parametrize("way", ["runner", "streamed", "threads", "own loop"])
@pytest.mark.parametrize(
    "name_of", [user_id, lambda request: request.headers["x-tenant"], lambda request: tenant.get()]
)
async def test_two_tenants_with_the_same_words_and_ids_see_nothing_of_each_other_s(views, way, name_of):
    def respond(body):
        last[body["metadata"]["user_id"]] = body
        number = len(body["messages"]) // 2
        return [call(PROBES[number], str(number))] if number < len(PROBES) else [DONE]

    def settings_of(name):
        tenant.set(name)
        return {**SETTINGS, "metadata": {"user_id": name}, "extra_headers": {"x-tenant": name}}

    def sync_chat(name):
        runner = client.beta.messages.tool_runner(messages=[user(REFUND)], tools=client.tools, **settings_of(name))
        runner.until_done()

    async def chat(name):
        if way == "threads":
            return await asyncio.to_thread(sync_chat, name)
        settings = settings_of(name)
        messages = [user(REFUND)]
        if way != "own loop":
            runner = client.beta.messages.tool_runner
            return await runner(
                messages=messages, tools=client.tools, stream=way == "streamed", **settings
            ).until_done()
        while (reply := await client.messages.create(messages=messages, **settings)).stop_reason == "tool_use":
            await asyncio.sleep(0)
            messages += [assistant(reply.content), user([await client.aanswer(reply.content[0])])]
        assert_sees_only(name, text_in(client.with_menus([*messages, assistant(reply.content)])))
        assert f"- {name}-refunds: " in text_in(client.with_menus(messages)[:1])
        return None

    last = {}
    plain = anthropic_client(respond, Anthropic if way == "threads" else AsyncAnthropic)
    client = install(plain, view=lambda request: views[name_of(request)])
    await asyncio.gather(*map(chat, views))
    for name in views:
        assert_sees_only(name, text_in(last[name]["messages"]))
        assert f"- {name}-refunds: " in text_in(last[name]["messages"][:1])


@pytest.mark.parametrize("in_tasks", [False, True])
async def test_a_reply_is_answered_and_stored_with_its_own_request_s_view(views, in_tasks):
    plain = anthropic_client(lambda body: [call("refunds")], AsyncAnthropic)
    client = install(plain, view=lambda request: views[user_id(request)])
    requests = [
        client.messages.create(messages=[user(REFUND)], metadata={"user_id": name}, **SETTINGS) for name in views
    ]
    replies = await asyncio.gather(*requests) if in_tasks else [await request for request in requests]
    for name, reply in zip(views, replies, strict=True):
        result = await client.aanswer(reply.content[0])
        text = text_in(client.with_menus([user(REFUND), assistant(reply.content), user([result])]))
        assert f"- {name}-refunds: " in text and f"Did you mean: {name}-refunds" in text
        assert [other for other in views if other in text] == [name]
    stranger = replies[0].content[0].model_copy(update={"id": "from another process"})
    assert client.answer(stranger)["content"] == UNAVAILABLE


@pytest.mark.parametrize("view", [lambda request: None, user_id])
def test_a_request_without_a_view_gets_no_skills(view):
    plain, bodies = recording_client([call("code-review")])
    messages = [user(REVIEW)]
    step(install(plain, view=view), messages)
    assert (bodies[0]["messages"], text_in(messages[2:])) == ([user(REVIEW)], UNAVAILABLE)


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("in_mid_turn", [False, True])
def test_the_listing_comes_back_after_old_messages_are_dropped(service, in_mid_turn, is_stored):
    plain, bodies = recording_client([DONE], [call()], [call()], [call()])
    client = install(plain, service)
    messages = [user(REVIEW)]
    step(client, messages)
    messages.append(user(KUBERNETES))
    if in_mid_turn:
        step(client, messages)
    messages = (client.with_menus(messages) if is_stored else messages)[2:]
    cut = len(bodies)
    while messages[-1]["role"] == "user":
        step(client, messages)
    step(install(plain, service), [*client.with_menus(messages), user("thanks")])
    assert [listings(body) for body in bodies] == [1] * 6
    assert all(extends(*pair) for pair in pairwise(bodies[cut:]))


@pytest.mark.parametrize("is_dropped", [False, True])
@pytest.mark.parametrize("rest", [[DONE], [call()], []], ids=["answer", "call", "pause"])
def test_the_listing_comes_back_after_a_compaction(service, rest, is_dropped):
    plain, bodies = recording_client([SUMMARY, *rest], [call()])
    client = install(plain, service)
    messages = [user(REVIEW)]
    step(client, messages)
    messages = messages[is_dropped:]
    if rest == [DONE]:
        messages.append(user("go on"))
    step(client, messages)
    step(client, messages)
    messages.append(user("thanks"))
    step(client, messages)
    step(install(plain, service), [*client.with_menus(messages), user("bye")])
    assert [listings(body) for body in bodies] == [json.dumps(body).count("(Version ") for body in bodies] == [1] * 5
    assert all(extends(*pair) for pair in pairwise(bodies[1:]))
    if rest and rest != [DONE]:
        assert [block["type"] for block in bodies[1]["messages"][-1]["content"]] == ["tool_result", "text"]


def test_the_listing_comes_back_after_the_tool_runner_compacts(service):
    plain, bodies = recording_client([call()], [SUMMARY], [call()])
    client = install(plain, service)
    runner = client.beta.messages.tool_runner(messages=[user(REVIEW)], tools=client.tools, **SETTINGS)
    for number, _ in enumerate(runner):
        if number == 0:
            runner.compact_before_next_turn()
    assert ([listings(body) for body in bodies], len(logged("routed"))) == ([1] * 4, 1)
    assert SUMMARY in bodies[2]["messages"][0]["content"] and extends(*bodies[2:])


def test_a_failed_compaction_and_a_request_for_one_change_nothing(service):
    plain, bodies = recording_client([{"type": "compaction", "content": None}, DONE])
    client = install(plain, service)
    messages = [user(REVIEW)]
    step(client, messages)
    messages.append(user("thanks"))
    step(client, messages)
    step(client, messages, compaction={"type": "summarize"})
    assert ([extends(*pair) for pair in pairwise(bodies)], len(logged("routed"))) == ([True, True], 2)
    assert [listings(body) for body in bodies] == [1] * 3


@pytest.mark.parametrize("second", [[DONE], [SUMMARY, DONE], [SUMMARY, call()]], ids=["plain", "answer", "call"])
def test_a_thread_gets_the_listing_once_and_again_after_a_compaction(service, second):
    plain, bodies = recording_client([DONE], second)
    client = install(plain, service)
    thread = client.beta.messages.thread(**SETTINGS)
    for message in (REVIEW, KUBERNETES, "thanks", "bye"):
        result = client.answer(thread.send(user(message)).content[-1])
        if result:
            thread.send(user([result]))
    assert {listings(body) for body in bodies} == {1}


def test_each_turn_of_a_thread_has_a_budget_of_its_own(service):
    plain, _ = recording_client([call("code-review")], [call("api-design")], [DONE], [call("api-design")])
    client = install(plain, service, max_loaded_bodies=1)
    thread = client.beta.messages.thread(**SETTINGS)
    results = []
    for message in (REVIEW, KUBERNETES):
        while result := client.answer(thread.send(user(message)).content[0]):
            results.append(result["content"][:8])
            message = [result]
    assert results == ["## Skill", "Refused ", "## Skill"]


def counting_client(kind=Anthropic):
    """A client whose API calls load_skill once in each turn, and the bodies of its requests."""
    bodies = []
    numbers = count()

    def handle(request):
        bodies.append(json.loads(request.content))
        if request.url.path.endswith("count_tokens"):
            return httpx2.Response(200, json={"input_tokens": len(request.content)})
        is_result = "tool_use_id" in blocks_of(bodies[-1]["messages"][-1])[0]
        content = [DONE if is_result else call("release-notes")]
        return httpx2.Response(200, json={"id": f"m{next(numbers)}", "role": "assistant", "content": content})

    http = httpx2.Client if kind is Anthropic else httpx2.AsyncClient
    return kind(
        api_key="unused", http_client=http(transport=httpx2.MockTransport(handle)), open_telemetry=False
    ), bodies


@pytest.mark.parametrize("kind", [Anthropic, AsyncAnthropic])
@pytest.mark.parametrize("is_beta", [False, True])
@pytest.mark.parametrize("inject", [False, True])
async def test_a_count_is_of_what_would_be_sent_and_starts_no_turn(service, caplog, kind, is_beta, inject):
    async def ask(method, **settings):
        result = method(model="scripted", system="Be brief.", messages=messages, **settings)
        return await result if kind is AsyncAnthropic else result

    def reported():
        return (logged("routed"), logged("offered"), logged("loaded"), list(turns), caplog.text.count("routing_id"))

    caplog.set_level(logging.DEBUG, "skillsearch")
    plain, bodies = counting_client(kind)
    router = SkillRouter(service, top_k=1)
    router.smart_route(NONSENSE)  # so that there is a log
    client = install(plain, router=router, inject_skill_body=inject)
    api = client.beta.messages if is_beta else client.messages
    messages = []
    with router.track() as turns:
        for query in (REVIEW, KUBERNETES):
            messages.append(user(query))
            while messages[-1]["role"] == "user":
                before = reported()
                await ask(api.count_tokens)
                assert reported() == before
                reply = await ask(api.create, max_tokens=9)
                assert bodies[-2] | {"max_tokens": 9} == bodies[-1]
                await ask(api.count_tokens)
                result = await client.aanswer(reply.content[0])
                messages += [assistant(reply.content), *([user([result])] if result else [])]
    assert text_in(bodies[-1]["messages"]).count("<skills>") == len(turns) == 2
    assert [turn for turn, name in logged("loaded") if name == "release-notes"] == turns


def test_a_count_takes_its_tenant_from_metadata_that_is_not_sent(views):
    plain, bodies = counting_client()
    client = install(plain, view=lambda request: views[user_id(request)])
    count_tokens = partial(client.messages.count_tokens, model="scripted", messages=[user(REFUND)])
    count_tokens(extra_body={"metadata": {"user_id": "acme"}})
    assert ("metadata" in bodies[0], "acme" in str(bodies), "zeta" in str(bodies)) == (False, True, False)


@pytest.mark.parametrize("text", [[{"type": "text", "text": LOOK}], []])
@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ({"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}, ["pdf"]),
        ({"type": "document", "source": {"type": "file", "file_id": "1"}, "title": "report.pdf"}, ["pdf"]),
        ({"type": "document", "source": {"type": "url", "url": "https://example.com/report.pdf?v=1"}}, ["pdf"]),
        ({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}, ["image"]),
        ({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": KUBERNETES}}, []),
    ],
)
def test_an_attachment_counts_as_part_of_the_message(service, add_skill, text, block, expected):
    add_skill(*PDF_SKILL)
    add_skill("image", "Crop and resize a PNG or JPEG image.")
    plain, _ = recording_client()
    step(install(plain, service), [user([block, *text])])
    assert [name for _, name in logged("offered")][:1] == expected
