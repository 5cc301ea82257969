"""The real SDK and its own Claude Code, which reaches only a stand-in for the Messages API on loopback."""

import asyncio
import json
import os
import re
from itertools import pairwise
from pathlib import Path

import pytest
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, HookMatcher

from skillsearch import InputError, Skill, SkillsService
from skillsearch.integrations._conversation import text_of
from skillsearch.integrations.claude_agent_sdk import install
from tests.embedding.servers import Handler, serve
from tests.integrations.scripted import call_id
from tests.routing.fixtures import NONSENSE, REVIEW, logged

SWITCHES = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
]


def texts_of(request):
    """The text of each block, the tools' results included."""
    contents = [message["content"] for message in request["messages"]]
    blocks = [block for content in contents for block in (content if isinstance(content, list) else [content])]
    return [text for block in blocks if (text := text_of(block) or text_of(block.get("content")))]


def listings_in(request):
    text = re.sub(r"\n+\w+ hook additional context: ", "\n", "\n".join(texts_of(request)))
    return re.findall(r"## Available skills\n.*\n(?:- .*\n)+\(.*Version \w+\.\)", text)


def reply_to(request):
    """After "Load X", load the listed skill whose name starts so, or else X, with the tool that the listing names."""
    last = [message for message in request["messages"] if message["role"] == "user"][-1]
    asked = re.search(r"^(Load|Search) (.+)\Z", text_of(last["content"]), re.MULTILINE)
    if not asked:
        return {"type": "text", "text": "Done"}
    (listing,) = listings_in(request)
    tools = {tool["name"]: tool for tool in request["tools"] if not tool.get("defer_loading")}
    if asked[1] == "Search":
        (tool,) = [name for name in tools if f"listed, call {name}." in tools[name]["description"]]
        return {"type": "tool_use", "id": call_id(), "name": tool, "input": {"query": asked[2]}}
    tool = tools[re.search(r"call (\S+) with its name", listing)[1]]
    name = next((name for name in re.findall(r"\n- ([\w-]+)", listing) if name.startswith(asked[2])), asked[2])
    return {"type": "tool_use", "id": call_id(), "name": tool["name"], "input": {"name": name}}


class MessagesApi(Handler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        block = reply_to(request)
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": call_id(), "role": "assistant", "model": request["model"], "content": [], "usage": usage}
        delta = {"type": "text_delta", "text": "Done"}
        if "input" in block:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events = {
            "message_start": {"message": message},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": "tool_use" if "input" in block else "end_turn"}, "usage": usage},
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for kind, event in events.items():
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **event})}\n\n".encode())


@pytest.fixture
def requests(monkeypatch, own_home):
    for name in list(os.environ):
        if re.match(r"ANTHROPIC|CLAUDE|OTEL|.*_PROXY$", name, re.IGNORECASE):
            monkeypatch.delenv(name)
    for name in SWITCHES:
        monkeypatch.setenv(name, "1")
    with serve(MessagesApi) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(own_home / ".claude"))
        monkeypatch.setenv("ENABLE_TOOL_SEARCH", "true")  # as with the real API
        monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
        yield server.requests


async def chat(options, *prompts):
    """Run one session, and return its id."""
    async with ClaudeSDKClient(options) as client:
        for prompt in prompts:
            await client.query(prompt)
            *_, result = [message async for message in client.receive_response()]
            assert not result.is_error
    return result.session_id


async def test_the_model_finds_and_loads_a_skill_and_the_users_hooks_still_run(requests, service):
    async def own_hook(event, event_id, context):
        return {"hookSpecificOutput": {"hookEventName": "UserPromptSubmit", "additionalContext": "Be terse."}}

    options = ClaudeAgentOptions(hooks={"UserPromptSubmit": [HookMatcher(hooks=[own_hook])]})
    assert install(options, service) is options
    await chat(options, NONSENSE, f"Search {REVIEW}", "Load code-rev")

    assert "Be terse." in "".join(texts_of(requests[0]))
    assert "call mcp__skills__load_skill with" in texts_of(requests[2])[-1]
    assert "- code-review: " in texts_of(requests[2])[-1]
    assert texts_of(requests[-1])[-1].startswith("## Skill: code-review")
    assert [skill for _, skill in logged("loaded")] == ["code-review"]
    for before, after in pairwise(requests):
        assert texts_of(after)[: len(texts_of(before))] == texts_of(before)


async def test_a_long_listing_arrives_whole_and_once_and_again_after_compaction(requests):
    skills = [Skill(f"procedure-number-{number}-of-many", "Does one thing.", "Steps.") for number in range(360)]
    with SkillsService(skills=skills, embedder=None) as service:
        session = await chat(install(ClaudeAgentOptions(), service), NONSENSE, NONSENSE)
        (listing,) = listings_in(requests[-1])
        assert len(listing) > 10_000
        assert re.findall(r"\n- (.*)", listing) == sorted(skill.name for skill in skills)

    with SkillsService(skills=skills[1:], embedder=None) as service:
        await chat(
            install(ClaudeAgentOptions(resume=session), service), NONSENSE, "/compact", "Load procedure-number-7"
        )
    assert listings_in(requests[2]) == [listing]
    assert re.search(rf"## Withdrawn skills\n.*\n- {skills[0].name}\n", texts_of(requests[2])[-1])
    assert [text.count("\n- ") for text in listings_in(requests[-1])] == [359]
    assert texts_of(requests[-1])[-1].startswith("## Skill: procedure-number-7-")


async def test_a_skill_is_listed_by_claude_code_or_by_us(requests, project, write_skill):
    folder = project / "app"
    for name in ("ours", "theirs"):
        write_skill(folder / ".claude/skills", name, f"Marks {name}.")
    for skills in (None, ["theirs"]):
        options = ClaudeAgentOptions(cwd=folder, skills=skills, extra_args={"no-session-persistence": None})
        with SkillsService(folder / ".claude/skills", embedder=None) as service:
            await chat(install(options, service), NONSENSE, NONSENSE)
        assert re.findall(r"Marks (\w+)", json.dumps(requests[-1])) in (["ours", "theirs"], ["theirs", "ours"])
        assert ("theirs" in listings_in(requests[-1])[0]) == (skills is None)


async def test_two_tenants_see_nothing_of_each_others(requests, project):
    skills = [Skill(f"{tenant}-refunds", f"Refunds at {tenant}.", f"Ask {tenant}.") for tenant in ("acme", "zeta")]
    with SkillsService(skills=skills, embedder=None) as service:
        views = {tenant: service.view(lambda skill, own=tenant: own in skill.name) for tenant in ("acme", "zeta")}
        options = install(ClaudeAgentOptions(), view=lambda event: views[Path(event["cwd"]).name])
        for tenant in views:
            (project / tenant).mkdir()
        each = [ClaudeAgentOptions(**vars(options) | {"cwd": project / tenant}) for tenant in views]
        await asyncio.gather(*(chat(own, "Load acme-refunds", "Load zeta-refunds") for own in each))

    for own, other in (("acme", "zeta"), ("zeta", "acme")):
        *_, last = ["\n".join(texts_of(request)) for request in requests if own in listings_in(request)[0]]
        assert f"Ask {own}." in last
        assert f"Refused to load '{other}-refunds'" in last
        assert f"Ask {other}." not in last
        assert f"Refunds at {other}." not in last


def test_options_that_cannot_take_the_tools_are_refused(service):
    for options in (install(ClaudeAgentOptions(), service), ClaudeAgentOptions(mcp_servers="servers.json")):
        with pytest.raises(InputError, match="mcp_servers must be a dict"):
            install(options, service)


async def test_a_learning_service_observes_each_turn_once(requests, learner):
    options = install(ClaudeAgentOptions(), learner)
    await asyncio.gather(chat(options, NONSENSE, "Load code-rev"), chat(options, "Load api-des"))
    expected = [("Load api-des", ["api-design"]), ("Load code-rev", ["code-review"]), (NONSENSE, [])]
    assert (sorted(learner.next(3)), learner.rest()) == (expected, [])
