"""OpenAI Agents: tenants, trimmed histories, handoffs, histories on the server, and attachments."""

import json
from contextlib import closing

import httpx2
import pytest
from agents import (
    Agent,
    OpenAIResponsesCompactionSession,
    OpenAIResponsesModel,
    RunConfig,
    RunContextWrapper,
    Runner,
    SessionSettings,
    SQLiteSession,
    handoff,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.run import ModelInputData
from agents.testing import assistant_message, function_call
from openai import AsyncOpenAI

from skillsearch.integrations._conversation import text_of
from skillsearch.integrations.openai_agents import AGENT_KEY, install
from skillsearch.routing.listing import NEW, WITHDRAWN
from tests.integrations import checks
from tests.integrations.checks import (
    LOOK,
    LOOKUPS,
    REFUND,
    assert_grows,
    check_no_skills,
    check_tenants,
    each_failure,
    each_kind_of_function,
    listings,
)
from tests.integrations.scripted import Script, call_id, openai_model
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW

routed = checks.routed
views = checks.views
HANDOFF = ("transfer_to_expert", {})


def agent_of(script, name="front", **settings):
    return Agent(name, model=openai_model(script), **settings)


def user(content):
    return {"role": "user", "content": content}


def chat_of(script, view, plain_list=False):
    agent = install(agent_of(script), view=view)

    def chat(tenant):
        history = []

        async def say(message):
            history.append(user(message))
            result = await Runner.run(agent, history, context=tenant)
            history[:] = [*history, {"role": "assistant", "content": "done"}] if plain_list else result.to_input_list()

        return say

    return chat


@each_kind_of_function
@pytest.mark.parametrize("plain_list", [False, True])
async def test_tenants_see_nothing_of_each_other_s(views, as_kind, plain_list):
    def view(context):
        assert isinstance(context, RunContextWrapper)
        return views[context.context]

    script = Script(LOOKUPS)
    await check_tenants(script, chat_of(script, as_kind(view), plain_list))


@each_failure
async def test_a_run_with_no_view_gets_no_skills(view):
    script = Script(LOOKUPS)
    await check_no_skills(script, chat_of(script, view))


@pytest.fixture
def session():
    with closing(SQLiteSession("chat")) as session:
        yield session


def filtered(trim):
    def keep(data):
        return ModelInputData(trim(data.model_data.input), data.model_data.instructions)

    return RunConfig(call_model_input_filter=keep)


@pytest.mark.parametrize("keep", [1, 2, 3, 5])
@pytest.mark.parametrize("by_session", [False, True])
async def test_a_sliding_window_always_holds_one_listing_and_so_does_the_whole(service, session, keep, by_session):
    script = Script()
    agent = install(agent_of(script), service)
    config = RunConfig(session_settings=SessionSettings(limit=keep)) if by_session else filtered(lambda it: it[-keep:])
    for message in (REVIEW, "thanks", KUBERNETES, NONSENSE, "yes"):
        await Runner.run(agent, message, session=session, run_config=config)
    for message in ("no", "bye"):
        await Runner.run(agent, message, session=session)
    assert listings(script) == [1] * 7
    assert_grows(script.log[-2:])


async def test_a_listing_that_is_trimmed_in_the_middle_of_a_turn_follows_the_tool_s_result(service, session):
    script = Script({REVIEW: ["code-review", "api-design"]})
    agent = install(agent_of(script), service)
    config = filtered(lambda items: items[2:] if len(items) >= 5 else items)
    for message in (NONSENSE, REVIEW, "thanks"):
        await Runner.run(agent, message, session=session, run_config=config)
    assert listings(script) == [1] * 5
    assert [role for role, _ in script.log[2].messages[-3:]] == ["assistant", "tool", "user"]
    assert_grows(script.log[2:])


@pytest.mark.parametrize("how", ["whole", "no tools", "nested"])
@pytest.mark.parametrize("tenant", ["acme", "zenith"])
async def test_after_a_handoff_each_agent_has_one_listing_of_its_own_skills(views, session, how, tenant):
    before = Script({REFUND: [HANDOFF]})
    after = Script()
    expert = agent_of(lambda system, tools, messages: after(system, tools, [("user", ""), *messages]), "expert")
    route = handoff(install(expert, views[tenant]), input_filter=remove_all_tools if how == "no tools" else None)
    front = install(agent_of(before, handoffs=[route]), views["acme"])
    config = RunConfig(nest_handoff_history=how == "nested")
    for agent, message in [(front, REFUND), (expert, "thanks"), (front, "bye")]:
        await Runner.run(agent, message, session=session, run_config=config)
    assert listings(before) == listings(after) == [1, 1]
    for script, own in [(before, "acme"), (after, tenant)]:
        assert [[name for name in views if name in request.text] for request in script.log] == [[own]] * 2
    if how != "no tools":  # that filter drops the reply which holds the menu
        assert_grows(before.log)


async def test_a_stored_menu_that_names_no_agent_is_sent(service):
    script = Script()
    history = (await Runner.run(install(agent_of(script), service), REVIEW)).to_input_list()
    del history[1]["provider_data"][AGENT_KEY]
    await Runner.run(install(agent_of(script, "renamed"), service), [*history, user("thanks")])
    assert_grows(script.log)


class Server:
    """The real client on a mock transport that holds histories. The script gets all that the model would read."""

    def __init__(self, script):
        self.script = script
        self.held = {}
        self.compacts = False
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(self.respond))
        self.client = AsyncOpenAI(api_key="unused", http_client=http)

    def agent(self, name="front", **settings):
        return Agent(name, model=OpenAIResponsesModel("m", self.client), **settings)

    def respond(self, request):
        assert b"skillsearch" not in request.content
        body = json.loads(request.content)
        compaction = {"type": "compaction", "id": call_id(), "encrypted_content": "short"}
        if request.url.path.endswith("compact"):
            return httpx2.Response(200, json={"id": call_id(), "output": [compaction]})
        items = self.held.get(body.get("conversation") or body.get("previous_response_id"), []) + body["input"]
        items = items[max((i for i, item in enumerate(items) if item.get("type") == "compaction"), default=0) :]
        sent = [
            ("tool", item["output"]) if "output" in item else (item.get("role"), text_of(item.get("content")))
            for item in items
        ]
        step = self.script("", {}, sent)
        reply = function_call(*step, call_id=call_id()) if step else assistant_message("done", item_id=call_id())
        output = [*([compaction] if self.compacts else []), reply.model_dump(exclude_none=True)]
        response = {"id": call_id(), "object": "response", "status": "completed", "output": output}
        self.held[body.get("conversation") or response["id"]] = items + output
        if not body.get("stream"):
            return httpx2.Response(200, json=response)
        event = json.dumps({"type": "response.completed", "sequence_number": 0, "response": response})
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, text=f"data: {event}\n\n")


def on_server(how, streamed=False):
    """A function that says a message to an agent, in one conversation."""
    settings = {"conversation_id": call_id()} if how == "conversation" else {"auto_previous_response_id": how == "auto"}

    async def say(agent, message):
        if streamed:
            result = Runner.run_streamed(agent, message, **settings)
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(agent, message, **settings)
        if how != "conversation":
            settings["previous_response_id"] = result.last_response_id

    return say


each_way_to_hold = pytest.mark.parametrize("how", ["previous", "auto", "conversation"])


@each_way_to_hold
@pytest.mark.parametrize("streamed", [False, True])
async def test_the_server_gets_one_listing_and_then_notices(service, add_skill, how, streamed):
    script = Script({REVIEW: ["code-review"]})
    agent = install(Server(script).agent(), service)
    say = on_server(how, streamed)
    await say(agent, REVIEW)
    await say(agent, KUBERNETES)
    add_skill("tides", "Print the tide table for a harbour.")
    await say(agent, "thanks")
    await say(agent, "bye")
    await on_server(how, streamed)(agent, "hello")
    assert listings(script) == [1] * 6
    assert script.log[2].hinted == ["kubernetes-debugging"]
    assert [NEW in request.menu for request in script.log] == [False, False, False, True, False, False]


async def test_a_chain_from_another_process_gets_hints_and_no_second_listing(service):
    script = Script({KUBERNETES: ["kubernetes-debugging"]})
    agent = install(Server(script).agent(), service)
    result = await Runner.run(agent, KUBERNETES, previous_response_id=call_id())
    await Runner.run(agent, "thanks", previous_response_id=result.last_response_id)
    assert "- kubernetes-debugging: " in script.log[0].menu
    assert "api-design" not in script.log[-1].text


@each_way_to_hold
@pytest.mark.parametrize("front_view", [None, "zenith", "acme"])
async def test_a_handoff_on_the_server_has_one_listing(views, how, front_view):
    script = Script({REFUND: [HANDOFF]})
    server = Server(script)
    expert = install(server.agent("expert"), views["zenith"])
    front = server.agent(handoffs=[expert])
    if front_view:
        install(front, views[front_view])
    say = on_server(how)
    await say(front, "hello")
    await say(front, REFUND)
    await say(expert, "thanks")
    assert listings(script)[2:] == [1, 1]
    assert (script.log[2].text.count("- refund-b: "), WITHDRAWN in script.log[2].text) == (1, front_view == "acme")


@pytest.mark.parametrize("how", ["previous", "conversation", "session"])
async def test_the_listing_follows_the_server_s_compaction(service, session, how):
    script = Script()
    server = Server(script)
    agent = install(server.agent(), service)
    say = (lambda *args: Runner.run(*args, session=session)) if how == "session" else on_server(how)
    for message in (REVIEW, "thanks", KUBERNETES, "bye"):
        server.compacts = message == "thanks"
        await say(agent, message)
    assert (listings(script), REVIEW in script.log[2].text) == ([1] * 4, False)
    assert_grows(script.log[2:])


@pytest.mark.parametrize("mode", ["input", "previous_response_id"])
async def test_the_listing_follows_a_session_s_compaction(service, session, mode):
    script = Script()
    server = Server(script)
    agent = install(server.agent(), service)
    compacting = OpenAIResponsesCompactionSession(
        "chat",
        session,
        client=server.client,
        compaction_mode=mode,
        should_trigger_compaction=lambda state: len(state["session_items"]) == 4,
    )
    for message in (REVIEW, "thanks", KUBERNETES, "bye"):
        await Runner.run(agent, message, session=compacting)
    assert (listings(script), REVIEW in script.log[2].text) == ([1] * 4, False)
    assert_grows(script.log[2:])


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ({"type": "input_file", "filename": "report.pdf", "file_data": "U0VDUkVU"}, "report.pdf"),
        ({"type": "input_file", "file_data": "data:application/pdf;base64,U0VDUkVU"}, ".pdf"),
        ({"type": "input_file", "file_url": "https://example.com/report.pdf?key=SECRET"}, "report.pdf"),
        ({"type": "input_image", "image_url": "data:image/png;base64,U0VDUkVU", "detail": "low"}, "image .png"),
        ({"type": "input_image", "file_id": "file-1", "detail": "low"}, "image"),
    ],
)
@pytest.mark.parametrize("words", [[LOOK], []])
async def test_an_attachment_is_part_of_the_message(service, routed, file, line, words):
    script = Script()
    agent = install(Server(script).agent(), service)
    await Runner.run(agent, [user([*({"type": "input_text", "text": text} for text in words), file])])
    assert routed == ["\n".join([*words, line])]
    assert ("- pdf\n" in script.log[0].text) == line.endswith(".pdf")
