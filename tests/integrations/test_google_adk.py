"""The real ADK around a scripted model."""

import asyncio
import json
import re
from itertools import pairwise

import pytest
from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools.skill_toolset import SkillToolset
from google.genai import types

from skillsearch import InputError, Skill, SkillsService
from skillsearch.integrations.google_adk import SkillSearchRegistry, install
from tests.integrations.checks import listings
from tests.integrations.scripted import Script
from tests.routing.fixtures import KUBERNETES, NONSENSE, REVIEW, logged

pytestmark = pytest.mark.filterwarnings(r"ignore:\[EXPERIMENTAL\]")


def load(name):
    return "load_skill", {"skill_name": name}


def read(name, path):
    return "load_skill_resource", {"skill_name": name, "file_path": path}


def message_of(content):
    part = content.parts[0]
    if part.function_response:
        return "tool", json.dumps(part.function_response.response, ensure_ascii=False)
    return content.role, str(part.function_call.args) if part.function_call else part.text or ""


class Model(BaseLlm):
    model: str = "scripted"
    script: object = lambda system, tools, messages: None

    async def generate_content_async(self, llm_request, stream=False):
        messages = [message_of(content) for content in llm_request.contents]
        call = self.script(llm_request.config.system_instruction, list(llm_request.tools_dict), messages)
        part = types.Part.from_function_call(name=call[0], args=call[1]) if call else types.Part(text="Done")
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=100)
        yield LlmResponse(content=types.Content(role="model", parts=[part]), usage_metadata=usage)


def agent_of(script, **settings):
    return LlmAgent(name="helper", model=Model(script=script), **settings)


async def chat(agent, *messages, user="ann", sessions=None, **compaction):
    config = EventsCompactionConfig(summarizer=LlmEventSummarizer(Model()), **compaction) if compaction else None
    app = App(name="app", root_agent=agent, events_compaction_config=config)
    runner = Runner(app=app, session_service=sessions or InMemorySessionService(), auto_create_session=True)
    for message in messages:
        async for _ in runner.run_async(user_id=user, session_id="1", new_message=types.UserContent(message)):
            pass


@pytest.mark.parametrize("count", [25, 300])
async def test_a_model_that_reads_only_its_request_loads_a_skill_after_a_silent_turn(count):
    def model(system, tools, messages):
        sent.append(messages)
        assert "<available_skills>" not in system
        return None if messages[-1][0] == "tool" else load(re.search(r"\n- (refund[\w-]*)", messages[-1][1])[1])

    sent = []
    skills = [Skill(f"task-{number}", f"Does task {number}.", "Steps.") for number in range(count - 1)]
    with SkillsService(skills=[*skills, Skill("refund-policy", "Returns.", "Ask why.")], embedder=None) as service:
        await chat(install(agent_of(model), service), "I want my money back")
    assert "## Skills that may fit" not in sent[0][-1][1]
    assert json.loads(sent[-1][-1][1])["instructions"] == "Ask why."


async def test_requests_only_grow_with_one_listing_then_hints_and_notices(service, add_skill):
    script = Script({REVIEW: [load("code-review")]})
    sessions = InMemorySessionService()
    await chat(install(agent_of(script), service), NONSENSE, REVIEW, REVIEW + " again", sessions=sessions)
    add_skill("zebra-care")
    await chat(install(agent_of(script), service), KUBERNETES, NONSENSE, sessions=sessions)

    assert set(listings(script)) == {1}
    assert script.requests[REVIEW][0].hinted[0] == "code-review"
    assert "code-review" not in script.requests[REVIEW + " again"][0].menu
    assert re.search(r"## New skills\n.*\n- zebra-care", script.requests[KUBERNETES][0].menu)
    assert "## Changed" not in script.log[-1].text
    assert [skill for _, skill in logged("loaded")] == ["code-review"]
    for before, after in pairwise(script.log):
        assert after._replace(messages=after.messages[: len(before.messages)]) == before


async def test_an_instruction_that_adk_moves_about_is_not_the_users_message(service):
    script = Script()
    await chat(install(agent_of(script, static_instruction="Hi.", instruction=KUBERNETES), service), NONSENSE, "yes")
    assert script.log[1].messages[:2] == script.log[0].messages[1:]
    assert listings(script)[1] == 1
    assert "## Skills that may fit" not in script.log[1].text


async def test_an_agent_that_is_handed_the_conversation_routes_the_users_words(service):
    script = Script()
    model = Model(script=lambda *request: ("transfer_to_agent", {"agent_name": "helper"}))
    await chat(LlmAgent(name="desk", model=model, sub_agents=[install(agent_of(script), service)]), REVIEW)
    assert script.log[0].messages[0] == ("user", REVIEW)
    assert re.search(r"## Skills that may fit\n.*\n- code-review", script.log[0].messages[1][1])


@pytest.mark.parametrize(
    "compaction", [{"compaction_interval": 1, "overlap_size": 0}, {"token_threshold": 1, "event_retention_size": 2}]
)
async def test_the_listing_comes_back_after_compaction(service, compaction):
    def model(system, tools, messages):
        sent.append("\n".join(text for _, text in messages))
        return load("code-review") if len(sent) % 3 else None

    sent = []
    await chat(install(agent_of(model), service), NONSENSE, REVIEW, **compaction)
    assert NONSENSE not in sent[-1]
    assert [text.count("## Available skills") for text in sent] == [1] * 6


@pytest.mark.parametrize(
    "part",
    [
        types.Part(inline_data=types.Blob(data=b"zzz", mime_type="application/pdf", display_name="invoice")),
        types.Part.from_uri(file_uri="gs://bucket/invoice", mime_type="application/pdf"),
    ],
)
async def test_an_attachment_counts_as_part_of_the_message(service, add_skill, part):
    add_skill("invoice-pdf", "Read an invoice from a PDF file.")
    script = Script()
    await chat(install(agent_of(script), service), [part])
    assert script.log[0].hinted[0] == "invoice-pdf"


async def test_two_tenants_see_nothing_of_each_others():
    calls = [("search_skills", {"query": "refunds"}), load("acme-refunds"), load("zeta-refunds")]
    script = Script({"help": [*calls, read("acme-refunds", "assets/a"), read("zeta-refunds", "assets/a")]})
    skills = [Skill(f"{tenant}-refunds", f"Refunds at {tenant}.", f"Ask {tenant}.") for tenant in ("acme", "zeta")]
    with SkillsService(skills=skills, embedder=None) as service:
        agent = install(
            agent_of(script), view=lambda context: service.view(lambda skill: context.user_id in skill.name)
        )
        await asyncio.gather(chat(agent, "help", user="acme"), chat(agent, "help", user="zeta"))

    for own, other in (("acme", "zeta"), ("zeta", "acme")):
        *_, last = [request for request in script.log if own in request.menu]
        assert f"Refunds at {own}." in last.results[0]
        assert f"Ask {own}." in last.text
        assert f"Skill '{other}-refunds' not found" in last.text
        assert f"Ask {other}." not in last.text
        assert f"Refunds at {other}." not in last.text


async def test_a_run_whose_view_cannot_be_found_goes_on_without_skills():
    script = Script()
    await chat(install(agent_of(script), view=lambda context: context.state["tenant"]), REVIEW)
    assert script.log[0].tools == []
    assert script.log[0].messages == [("user", REVIEW)]


async def test_loads_keep_to_the_turns_budget_and_the_users_callbacks_still_run():
    seen = []
    script = Script({REVIEW: [load("code-review"), load("code-review-2")], "more": [load("code-review-2")]})
    skills = [Skill(name, "Reviews.", "Read it.") for name in ("code-review", "code-review-2")]
    callbacks = {
        "before_model_callback": lambda callback_context, llm_request: seen.append("model"),
        "before_tool_callback": lambda tool, args, tool_context: seen.append("tool"),
    }
    with SkillsService(skills=skills, embedder=None) as service:
        await chat(install(agent_of(script, **callbacks), service, max_loaded_bodies=1), REVIEW, "more")
    assert "max_loaded_bodies" in script.requests[REVIEW][-1].results[1]
    assert "Read it." in script.log[-1].results[0]
    assert seen[:3] == ["model", "tool", "model"]


async def test_the_registry_alone_serves_skills_that_adk_would_reject():
    odd = {"metadata": {"adk_additional_tools": [{}], "adk_inject_state": "yes"}, "license": 2, "allowed-tools": ["a"]}
    skills = [
        Skill("Zebra Care_2", "Zebra care.", "One."),
        Skill("plugin:" + "zebra" * 20, "Zebra care. " * 200, "Two."),
        Skill("../zebra", "Zebra care.", "Three.", frontmatter=odd),
        Skill("zebra-hidden", "Zebra care.", "SECRET", hidden=True),
        Skill("zebra-fork", "Zebra care.", "SECRET", fork=True),
    ]
    script = Script({"go": [("search_skills", {"query": "zebra care"}), *(load(skill.name) for skill in skills)]})
    with SkillsService(skills=skills, embedder=None) as service:
        registry = SkillSearchRegistry(service)
        await chat(agent_of(script, tools=[SkillToolset(registry=registry)]), "go")
        assert (await registry.get_skill(name="../zebra")).name == "-.-zebra"

    found, *loads = map(json.loads, script.log[-1].results)
    assert {hit["name"] for hit in found["result"]} == {skill.name for skill in skills[:3]}
    assert [result.get("instructions") for result in loads] == ["One.", "Two.", "Three.", None, None]
    assert "SECRET" not in script.log[-1].text


async def test_bundled_files_are_readable_and_private_ones_are_not(service, add_skill, project):
    folder = add_skill("zebra-care").parent
    files = ["assets/form.txt", "forms.md", "references/deep/diet.md", "scripts/feed.py"]
    for file in [*files, "references/.env", "../outside.md"]:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(file if file in files else "SECRET")
    (folder / "assets/link.md").symlink_to(folder / "../outside.md")
    paths = ["assets/form.txt", "references/forms.md", "references/deep/diet.md", "scripts/feed.py"]
    private = ["references/.env", "references/../../outside.md", "assets/link.md"]
    script = Script({"go": [load("zebra-care"), *(read("zebra-care", path) for path in paths + private)]})
    await chat(install(agent_of(script), service), "go")

    loaded, *results = map(json.loads, script.log[-1].results)
    assert sorted(loaded["resources"]) == sorted(paths)
    assert [result.get("content") for result in results] == [*files, None, None, None]


async def test_the_tools_outlive_a_loaded_skill_that_is_withdrawn(service, add_skill):
    path = add_skill("zebra-care")
    script = Script({"go": [load("zebra-care")]})
    agent = install(agent_of(script), service)
    sessions = InMemorySessionService()
    await chat(agent, "go", sessions=sessions)
    path.unlink()
    service.load()
    await chat(agent, NONSENSE, sessions=sessions)
    assert script.log[-1].tools == script.log[0].tools
    assert "## Withdrawn skills" in script.log[-1].menu


async def test_bodies_can_be_sent_in_place_of_tools(service):
    script = Script()
    await chat(install(agent_of(script), service, enable_skill_loader=False, inject_skill_body=True), REVIEW)
    assert script.log[0].tools == []
    assert "## Skill: code-review" in script.log[0].menu


def test_what_adk_cannot_offer_is_refused(service):
    with pytest.raises(InputError, match="load_skill clashes"):
        install(install(agent_of(None), service), service)
    with pytest.raises(InputError, match="no use_skill"):
        install(agent_of(None), service, enable_use_skill=True)
