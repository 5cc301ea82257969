"""pydantic-ai: tenants, trimmed histories and attachments."""

from dataclasses import replace

import pytest
from pydantic_ai import (
    Agent,
    AudioUrl,
    BinaryContent,
    CachePoint,
    DocumentUrl,
    ImageUrl,
    ModelRequest,
    ModelResponse,
    RunContext,
    TextPart,
    UploadedFile,
)
from pydantic_ai.capabilities import AbstractCapability, CompactionResult, Hooks, ProcessHistory
from pydantic_ai.messages import CompactionPart

from skillsearch.integrations.pydantic_ai import install
from tests.integrations import checks
from tests.integrations.checks import (
    LOOK,
    LOOKUPS,
    assert_grows,
    check_no_skills,
    check_tenants,
    each_failure,
    each_kind_of_function,
    listings,
)
from tests.integrations.scripted import Script, pydantic_model
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW

routed = checks.routed
views = checks.views


def chat_of(script, view, plain_list=False):
    agent = install(Agent(pydantic_model(script)), view=view)

    def chat(tenant):
        history = []

        async def say(message):
            result = await agent.run(message, message_history=history, deps=tenant)
            plain = [ModelRequest.user_text_prompt(message), ModelResponse([TextPart(result.output)])]
            history.extend(plain if plain_list else result.new_messages())

        return say

    return chat


@each_kind_of_function
@pytest.mark.parametrize("plain_list", [False, True])
async def test_tenants_see_nothing_of_each_other_s(views, as_kind, plain_list):
    def view(context):
        assert isinstance(context, RunContext)
        return views[context.deps]

    script = Script(LOOKUPS)
    await check_tenants(script, chat_of(script, as_kind(view), plain_list))


@each_failure
async def test_a_run_with_no_view_gets_no_skills(view):
    script = Script(LOOKUPS)
    await check_no_skills(script, chat_of(script, view))


def processor(trim):
    return ProcessHistory(lambda messages: trim(messages))


def request_hook(name):
    def make(trim):
        return Hooks(**{name: lambda context, request: replace(request, messages=trim(request.messages))})

    return make


class Compactor(AbstractCapability):
    """Summarises all but the last message at one step."""

    def __init__(self, length):
        self.length = length

    async def before_model_request(self, ctx, request_context):
        if len(request_context.messages) == self.length:
            self.length = None
            ctx.request_compaction()
        return request_context

    async def compact_history(self, ctx, request):
        part = CompactionPart("They talked.")
        is_tool_result = request.messages[-1].parts[0].part_kind == "tool-return"
        kept = request.messages[-2 if is_tool_result else -1 :]
        return CompactionResult(messages=[ModelRequest([part]), *kept], part=part, handler="test")


async def talk(agent, messages, streamed=False, history=(), **settings):
    for message in messages:
        if streamed:
            async with agent.run_stream(message, message_history=history, **settings) as result:
                await result.get_output()
        else:
            result = await agent.run(message, message_history=history, **settings)
        history = result.all_messages()
    return history


@pytest.mark.parametrize("make", [processor, *map(request_hook, ["before_model_request", "prepare_model_request"])])
@pytest.mark.parametrize("keep", [1, 3, 5])
async def test_a_sliding_window_always_holds_one_listing(service, make, keep):
    script = Script()
    agent = install(Agent(pydantic_model(script), capabilities=[make(lambda messages: messages[-keep:])]), service)
    await talk(agent, [REVIEW, "thanks", KUBERNETES, NONSENSE, "yes", "no"])
    assert listings(script) == [1] * 6
    assert script.log[-1].query == "no"


@pytest.mark.parametrize("make", [processor, request_hook("before_model_request")])
async def test_a_listing_that_is_trimmed_in_the_middle_of_a_turn_follows_the_tool_s_result(service, make):
    def trim(messages):
        is_due = len(messages) >= 5 and messages[0].parts[0].content == NONSENSE
        return messages[2:] if is_due else messages

    script = Script({REVIEW: ["code-review", "api-design"]})
    agent = install(Agent(pydantic_model(script), capabilities=[make(trim)]), service)
    await talk(agent, [NONSENSE, REVIEW, "thanks"])
    assert listings(script) == [1] * 5
    assert [role for role, _ in script.log[2].messages[-3:]] == ["assistant", "tool", "user"]
    assert_grows(script.log[2:])


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("length", [3, 5])
async def test_the_listing_follows_a_compaction(service, streamed, length):
    script = Script({REVIEW: ["code-review"]})

    def respond(system, tools, messages):  # the user's message may be compacted too
        return script(system, tools, messages if length == 3 else [("user", ""), *messages])

    agent = install(Agent(pydantic_model(respond), capabilities=[Compactor(length)]), service)
    await talk(agent, [NONSENSE, REVIEW, "thanks", "bye"], streamed)
    compacted = [request for request in script.log if "They talked." in request.text]
    assert (listings(script), len(compacted)) == ([1] * 5, 4 if length == 3 else 3)
    assert_grows(compacted)


async def test_a_listing_before_the_provider_s_compaction_does_not_count(service):
    script = Script()
    agent = install(Agent(pydantic_model(script)), service)
    request, reply = await talk(agent, [NONSENSE])
    reply.parts = [CompactionPart("They talked.", provider_name="anthropic"), *reply.parts]
    await talk(agent, [REVIEW], history=[request, reply])
    assert "- api-design: " in script.log[-1].menu


async def test_a_history_that_is_no_longer_trimmed_has_one_listing(service):
    script = Script()
    agent = install(Agent(pydantic_model(script)), service)
    trimming = [request_hook("before_model_request")(lambda messages: messages[-1:])]
    history = await talk(agent, [NONSENSE, REVIEW], capabilities=trimming)
    await talk(agent, ["thanks", "bye"], history=history)
    assert listings(script) == [1] * 4
    assert_grows(script.log[2:])


async def test_a_model_is_not_wrapped_where_nothing_compacts(service):
    used = []

    def note(context, *, request_context, response):
        used.append(request_context.model)
        return response

    model = pydantic_model(Script())
    await install(Agent(model), service).run(REVIEW, capabilities=[Hooks(after_model_request=note)])
    assert used[0] is model


@pytest.mark.parametrize(
    ("file", "line"),
    [
        (BinaryContent(b"SECRET", media_type="application/pdf", identifier="report.pdf"), "report.pdf"),
        (BinaryContent(b"SECRET", media_type="application/pdf"), ".pdf"),
        (DocumentUrl("https://example.com/report.pdf?key=SECRET"), "report.pdf"),
        (UploadedFile("file-1", "openai", media_type="application/pdf"), ".pdf"),
        (ImageUrl("https://example.com/chart"), "image chart"),
        (ImageUrl("data:image/png;base64,U0VDUkVU"), "image .png"),
        (AudioUrl("https://example.com/call.mp3"), "audio call.mp3"),
    ],
)
@pytest.mark.parametrize("words", [[LOOK], []])
async def test_an_attachment_is_part_of_the_message(service, routed, file, line, words):
    script = Script()
    await install(Agent(pydantic_model(script)), service).run([*words, file, CachePoint()])
    assert routed == ["\n".join([*words, line])]
    assert ("- pdf\n" in script.log[0].text) == line.endswith(".pdf")
