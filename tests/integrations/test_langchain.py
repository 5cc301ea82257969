"""LangChain's tenants, streams, trimming and attachments."""

import asyncio
import json
from dataclasses import dataclass
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    after_model,
    before_model,
    wrap_model_call,
)
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    messages_from_dict,
    messages_to_dict,
    trim_messages,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import Runtime

from skillsearch import SkillsService
from skillsearch.integrations._base import UNAVAILABLE
from skillsearch.integrations.langchain import install
from skillsearch.routing.listing import CHANGED
from tests.integrations.scripted import STABLE, Script, langchain_model
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW, logged

THREAD = {"configurable": {"thread_id": "chat"}}
REFUND = "refund this customer's order"
PROBES = [("skill_search", {"query": REFUND}), "acme-refunds", "zeta-refunds", "refunds"]
LOOK = "have a look at this"
PDF_SKILL = ("pdf", "Read, fill in and merge PDF files.")


@dataclass
class Tenant:
    name: str


def tenant_service():
    skills = [
        {"name": f"{name}-refunds", "description": f"Refund a customer's order at {name}.", "body": f"{name} steps"}
        for name in ("acme", "zeta")
    ]
    return SkillsService([], embedder=None, skills=skills)


def tenant_views(service):
    return {name: service.view(lambda skill, name=name: skill.name.startswith(name)) for name in ("acme", "zeta")}


def assert_sees_only(own, text):
    """`text` is all of a last request after PROBES. The other's name is only in the refusal of that very name."""
    other = "zeta" if own == "acme" else "acme"
    assert f"{own} steps" in text and f"Did you mean: {own}-refunds" in text
    assert text.count(other) == text.count(f"Refused to load '{other}-refunds'") == 1


def listings(request):
    return request.text.count("(Version ")


def extends(earlier, later):
    return later.messages[: len(earlier.messages)] == earlier.messages


@wrap_model_call
def drop_marks(request, handler):
    """Of summaries. The scripted model takes no `additional_kwargs`."""
    messages = [message.model_copy(deep=True) for message in request.messages]
    for message in messages:
        message.additional_kwargs.pop("lc_source", None)
    return handler(request.override(messages=messages))


def agent_with(script, *middleware, **options):
    return create_agent(langchain_model(script), system_prompt=STABLE, middleware=middleware, **options)


def say(agent, content, history=()):
    return agent.invoke({"messages": [*history, HumanMessage(content)]}, THREAD)["messages"]


class Working(Script):
    """Makes a few searches in each turn, however much of it the request holds."""

    def __call__(self, system, tools, messages):
        super().__call__(system, tools, [("user", ""), *messages])
        return ("skill_search", {"query": NONSENSE}) if len(self.log) % 4 else None


@pytest.mark.parametrize("is_async", [False, True])
async def test_two_tenants_see_nothing_of_each_other_s(is_async):
    kinds = set()

    def view(runtime):
        kinds.add(type(runtime))
        return views[runtime.context.name]

    async def chat(name):
        history = []
        for message in (REFUND, "thanks"):
            given = {"messages": [*history, ("user", message)]}
            run = (
                agent.ainvoke
                if is_async
                else lambda *given, **options: asyncio.to_thread(agent.invoke, *given, **options)
            )
            history = (await run(given, context=Tenant(name)))["messages"]

    with tenant_service() as service:
        views = tenant_views(service)
        script = Script({REFUND: PROBES})
        agent = agent_with(script, install(view=view), context_schema=Tenant)
        await asyncio.gather(chat("acme"), chat("zeta"))
    acme, zeta = sorted((request.text for request in script.requests["thanks"]), key=lambda text: "zeta steps" in text)
    assert_sees_only("acme", acme)
    assert_sees_only("zeta", zeta)
    assert kinds == {Runtime}


@pytest.mark.parametrize("view", [lambda runtime: None, lambda runtime: runtime.context.name])
def test_a_run_without_a_view_gets_no_skills(view):
    script = Script({REFUND: PROBES})
    say(agent_with(script, install(view=view)), REFUND)
    assert (script.log[-1].menu, set(script.log[-1].results)) == ("", {UNAVAILABLE})


def test_no_stream_echoes_the_user(service):
    agent = agent_with(Script({REVIEW: ["code-review"]}), install(service=service))
    history = [("user", REVIEW)]
    for _ in range(2):  # the second time, a menu is restored too
        kinds = {"updates": [], "messages": []}
        for mode, chunk in agent.stream({"messages": history}, stream_mode=list(kinds)):
            messages = chunk[:1] if mode == "messages" else next(iter(chunk.values())).get("messages", [])
            kinds[mode] += [message.type for message in messages]
        assert kinds == {"updates": ["ai", "tool", "ai"], "messages": ["ai", "tool", "ai"]}
        history += [("assistant", "done"), ("user", REVIEW)]


def test_a_run_goes_on_elsewhere_from_a_checkpoint_before_its_first_reply(service):
    script = Script({REVIEW: ["code-review"]})
    saver = InMemorySaver()
    say(agent_with(script, install(service=service), checkpointer=saver, interrupt_before=["model"]), REVIEW)
    agent_with(script, install(service=service), checkpointer=saver).invoke(None, THREAD)
    say(agent_with(script, install(service=service), checkpointer=saver), "thanks")
    assert (script.log[0].hinted, len(logged("routed"))) == (["code-review"], 2)
    assert [extends(*pair) for pair in pairwise(script.log)] == [True, True]


def test_menus_restored_into_a_plain_list_are_stored_too(service):
    script = Script()
    agent = agent_with(script, install(service=service))
    say(agent, REVIEW)
    stored = json.dumps(messages_to_dict(say(agent, KUBERNETES, [("user", REVIEW), ("assistant", "done")])))
    say(agent_with(script, install(service=service)), "thanks", messages_from_dict(json.loads(stored)))
    assert [extends(*pair) for pair in pairwise(script.log)] == [True, True]


def test_a_history_with_the_menu_on_the_user_s_message_is_read(service):
    menu = "<skills>\n## Available skills\n- code-review: Review code.\n</skills>"
    script = Script()
    history = [HumanMessage(REVIEW, additional_kwargs={"skillsearch_menu": menu}), AIMessage("done")]
    say(agent_with(script, install(service=service)), REVIEW, history)
    [request] = script.log
    assert (request.messages[0], request.hinted, listings(request)) == (("user", f"{REVIEW}\n\n{menu}"), [], 1)


def last_turns(messages):
    return trim_messages(messages, max_tokens=10, token_counter=len, start_on="human")


@before_model
def trim_state(state, runtime):
    return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *last_turns(state["messages"])]}


@before_model
def remove_oldest(state, runtime):
    """It cuts into a turn, so that a request may have no message of the user's."""
    return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-4]]}


@wrap_model_call
def trim_request(request, handler):
    return handler(request.override(messages=last_turns(request.messages)))


def summarization():
    return SummarizationMiddleware(
        FakeListChatModel(responses=["So far."]), trigger=("messages", 11), keep=("messages", 2)
    )


def context_editing():
    return ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1, clear_tool_inputs=True)])


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("trimmer", "is_first"),
    [
        *(
            (kind, is_first)
            for kind in (trim_state, remove_oldest, summarization(), context_editing())
            for is_first in (0, 1)
        ),
        (trim_request, True),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_each_request_has_one_listing_however_it_is_trimmed(service, trimmer, is_first, restarts):
    def make():
        ours = install(service=service)
        return agent_with(script, *([trimmer, ours] if is_first else [ours, trimmer]), drop_marks)

    script = Working()
    agent = make()
    history = []
    for message in (REVIEW, "thanks", KUBERNETES, "thanks"):
        history = say(make() if restarts else agent, message, history)
    assert [listings(request) for request in script.log] == [1] * 16
    for earlier, later in pairwise(script.log):
        roles = [role for role, _ in later.messages]
        assert all(before == "assistant" for before, role in pairwise(roles) if role == "tool")
        if len(later.messages) == len(earlier.messages) + 2 and trimmer.name not in (
            "remove_oldest",
            "ContextEditingMiddleware",
        ):
            assert extends(earlier, later)


def test_a_listing_that_came_back_is_kept_up_to_date_and_hints_come_again(service, add_skill):
    script = Script()
    agent = agent_with(script, trim_request, install(service=service))
    history = []
    for message in (REVIEW, *["thanks"] * 5, REVIEW):
        history = say(agent, message, history)
    assert script.log[-1].hinted == ["code-review"]
    add_skill("code-review", "Review a pull request, NEW.")
    say(agent, "thanks", history)
    assert CHANGED in script.log[-1].menu


def test_the_listing_is_sent_once_when_trimmed_messages_return(service):
    @wrap_model_call
    def trim_once(request, handler):
        return handler(request.override(messages=request.messages[2:]) if len(script.log) == 1 else request)

    script = Script()
    agent = agent_with(script, trim_once, install(service=service), checkpointer=InMemorySaver())
    for message in (REVIEW, "thanks", "bye"):
        say(agent, message)
    assert [listings(request) for request in script.log] == [1, 1, 1]


def test_a_request_that_is_trimmed_after_ours_keeps_its_turn_s_hint(service):
    script = Script()
    agent = agent_with(script, install(service=service), trim_request, checkpointer=InMemorySaver())
    for message in (*["thanks"] * 5, REVIEW):
        say(agent, message)
    assert (max(map(listings, script.log)), script.log[-1].hinted) == (1, ["code-review"])


def test_a_menu_outlasts_a_retry_and_a_rewritten_reply(service):
    @wrap_model_call
    def fail_once(request, handler):
        response = handler(request)
        if len(script.log) == 1:
            raise TimeoutError
        return response

    @after_model
    def rewrite(state, runtime):
        reply = state["messages"][-1]
        return {"messages": [AIMessage("", id=reply.id, tool_calls=reply.tool_calls)]} if reply.tool_calls else None

    script = Script({REVIEW: ["code-review"]})
    retry = ModelRetryMiddleware(initial_delay=0, jitter=False)
    history = say(agent_with(script, retry, install(service=service), fail_once, rewrite), REVIEW)
    say(agent_with(script, install(service=service)), "thanks", history)
    assert ([extends(*pair) for pair in pairwise(script.log)], len(logged("routed"))) == ([True] * 3, 2)


@pytest.mark.parametrize("text", [LOOK, ""])
@pytest.mark.parametrize(
    "block",
    [
        {"type": "file", "base64": "AAAA", "mime_type": "application/pdf"},
        {"type": "file", "file_id": "1", "extras": {"filename": "report.pdf"}},
        {"type": "file", "url": "https://example.com/report.pdf"},
        {"type": "file", "source_type": "id", "id": "1", "metadata": {"filename": "report.pdf"}},
        {"type": "file", "file": {"filename": "report.pdf", "file_data": "data:application/pdf;base64,AAAA"}},
        {"type": "input_file", "filename": "report.pdf", "file_id": "1"},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}},
        {"type": "media", "mime_type": "application/pdf", "data": b"%PDF"},
        {"document": {"format": "pdf", "name": "report", "source": {"bytes": b"%PDF"}}},
    ],
)
def test_an_attachment_counts_as_part_of_the_message(service, add_skill, text, block):
    add_skill(*PDF_SKILL)
    say(agent_with(lambda *request: None, install(service=service)), [{"type": "text", "text": text}, block])
    assert logged("offered")[0][1] == "pdf"


def test_an_attachment_s_text_is_not_routed(service):
    block = {"type": "text-plain", "text": KUBERNETES, "mime_type": "text/plain"}
    say(agent_with(Script(), install(service=service)), [{"type": "text", "text": LOOK}, block])
    assert (len(logged("routed")), logged("offered")) == (1, [])
