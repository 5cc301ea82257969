import asyncio
import base64
import json
import os
import signal
import socket
import subprocess
import threading
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import httpx2
import jsonschema
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.shared.exceptions import MCPError

from skillsearch import SkillAgent, SkillCatalog, SkillsService
from skillsearch.servers.mcp.server import create_server
from skillsearch.servers.mcp.startup import Startup
from skillsearch.state.offers import OfferStore
from skillsearch.state.usage import UsageLog
from tests.servers.processes import BEARER, COMMAND, TOKEN, listening, run

KNOWLEDGE = {"skill_search", "skill_get", "skill_list"}
CODEX_LIMIT_BYTES = 40_000  # 10,000 tokens, as it counts them
CORPUS = {"search_skills", "list_skill_sources"}


def stdio(project, *flags):
    return StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp", *flags], cwd=project, env=os.environ)


def opened(project):
    agent = SkillAgent(SkillsService(cwd=project, embedder=None), code_skills=False)
    return agent, SkillCatalog(project, embedder=None)


@asynccontextmanager
async def in_process(project):
    with Startup(lambda: opened(project)) as startup:
        async with Client(create_server(startup), extensions=[SkillsClientExtension()]) as client:
            yield client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert json.loads(result.content[0].text) == result.structured_content
    assert len(result.content[0].text.encode()) <= CODEX_LIMIT_BYTES
    assert result.is_error == ("error" in result.structured_content)
    listed = (await tools(client)).get(tool)
    if listed:
        jsonschema.validate(result.structured_content, listed.output_schema)
    return result.structured_content


async def names(client, query):
    return [hit["name"] for hit in (await call(client, "skill_search", query=query))["results"]]


async def tools(client):
    return {tool.name: tool for tool in (await client.list_tools()).tools}


async def use_and_add_a_skill(client, skills, write_skill):
    listed = await tools(client)
    assert set(listed) == KNOWLEDGE
    assert all(tool.annotations.read_only_hint for tool in listed.values())
    assert (await names(client, "review a pull request"))[0] == "code-review"
    file = skills / "code-review" / "SKILL.md"
    assert (await call(client, "skill_get", name="code-review"))["body"] in file.read_text("utf-8")
    assert (await client.read_resource("skill://code-review/SKILL.md")).contents[0].text == file.read_bytes().decode()
    for folder, name in ((skills / "hobbies", "beehive"), (skills / "hobbies", "sourdough")):
        write_skill(folder, name, f"Looks after a {name}.")
        while name not in await names(client, f"look after my {name}"):
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_stdio(project, skills, write_skill, mode):
    async with Client(stdio(project, "--keyword"), mode=mode) as client:
        await use_and_add_a_skill(client, skills, write_skill)


@pytest.mark.parametrize(("flags", "loaded"), [([], "skill_search skill_get"), (["--for=claude-code"], "skill_search")])
async def test_which_tools_are_in_every_request(project, flags, loaded):
    async with Client(stdio(project, "--keyword", *flags)) as client:
        assert [name for name, tool in (await tools(client)).items() if tool.meta] == loaded.split()


async def test_over_http(project, skills, write_skill):
    with listening("mcp", "--http", "--keyword", cwd=project) as url:
        async with Client(url) as client:
            await use_and_add_a_skill(client, skills, write_skill)
        async with Client(url, mode="legacy") as client:
            assert "beehive" in await names(client, "beehive")
        assert httpx.post(url, json={}, headers={"Origin": "https://page.example"}).status_code == 403
        assert httpx.post(url, json={}, headers={"Host": "page.example"}).status_code == 403
        assert httpx.post(url, content=b" " * (2**20 + 1)).status_code == 413


async def test_it_turns_hybrid_by_itself(project, model_cache, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    async with Client(stdio(project)) as client, asyncio.timeout(300):
        while (found := await call(client, "skill_search", query="review a pull request"))["mode"] != "hybrid":
            assert found["results"][0]["name"] == "code-review"
            await asyncio.sleep(0.2)


async def test_with_no_model_and_no_network_the_first_search_answers(project, no_model):
    async with Client(stdio(project)) as client:
        found = await call(client, "skill_search", query="review a pull request")
    assert (found["mode"], found["results"][0]["name"]) == ("keyword", "code-review")


async def test_a_download_that_hangs_holds_up_no_search(project, no_model, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        async with Client(stdio(project)) as client, asyncio.timeout(120):
            assert (await names(client, "review a pull request"))[0] == "code-review"


async def test_the_handshake_waits_for_nothing(project):
    release = threading.Event()
    with Startup(lambda: release.wait() and opened(project)) as startup:
        async with Client(create_server(startup), mode="legacy") as client:
            assert "skill_search" in client.instructions
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.list_tools(), 0.1)
            release.set()
            assert set(await tools(client)) == KNOWLEDGE


def test_only_protocol_reaches_stdout_and_it_ends_with_stdin(project, skills, no_model):
    (skills / "code-review" / "SKILL.md").write_bytes(b"\x89PNG\0\0\0")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    search = {"name": "skill_search", "arguments": {"query": "kubernetes pod"}}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "mcp"], cwd=project, text=True, bufsize=1, **pipes) as server:
        for number, (method, params) in enumerate([("initialize", hello), ("tools/call", search)]):
            print(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}), file=server.stdin)
            assert "result" in json.loads(server.stdout.readline())
        rest, log = server.communicate(timeout=30)
    assert (server.returncode, rest) == (0, "")
    assert "code-review" in log


def test_ctrl_c_ends_it_while_stdin_is_open(project):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "mcp", "--keyword"], cwd=project, text=True, bufsize=1, **pipes) as server:
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), file=server.stdin)
        server.stdout.readline()
        server.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        assert server.wait(10) != 0


async def test_flags_add_tools_and_writing_over_http_needs_the_token(project):
    refused = run("mcp", "--http", "--port=0", "--allow-install", cwd=project)
    assert refused.returncode == 1 and b"SKILLSEARCH_TOKEN" in refused.stderr
    with listening("mcp", "--keyword", "--allow-install", "--code-skills", cwd=project, token=TOKEN) as url:
        assert httpx.post(url, json={}).status_code == 401
        async with (
            httpx2.AsyncClient(headers=BEARER) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            listed = await tools(client)
            assert (await call(client, "calculator", expression="2^10"))["result"] == 1024
    assert set(listed) > KNOWLEDGE | CORPUS
    writing = {name for name, tool in listed.items() if not tool.annotations.read_only_hint}
    assert writing == {"add_skill_source", "install_skill"}
    assert all(tool.output_schema["type"] == "object" for tool in listed.values())
    closed = {name for name, tool in listed.items() if tool.annotations.open_world_hint is False}
    assert set(listed) - closed == writing | {"search_skills"}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"found": True, "name": "no body"}, listed["skill_get"].output_schema)


@pytest.fixture
def source(tmp_path, write_skill):
    source = write_skill(tmp_path / "source", "beehive", "Looks after a beehive.").parent.parent
    for arguments in ("init -q", "add .", "-c user.name=Test -c user.email=test@example.com commit -qm Add"):
        subprocess.run(["git", *arguments.split()], cwd=source, check=True)
    return source


@pytest.mark.parametrize("transport", ["stdio", "http", "stdio before 2026"])
async def test_clients_are_told_when_a_list_changes(project, skills, source, write_skill, transport):
    told = asyncio.Queue()

    async def forward(events):
        async for event in events:
            await told.put(event)

    async with AsyncExitStack() as stack, asyncio.timeout(120):
        server = stdio(project, "--keyword")
        if transport == "http":
            server = stack.enter_context(listening("mcp", "--http", "--keyword", cwd=project))
        options = {"mode": "legacy", "message_handler": told.put} if "before" in transport else {}
        client = await stack.enter_async_context(Client(server, **options))
        assert client.server_capabilities.tools.list_changed and client.server_capabilities.resources.list_changed
        if not options:
            events = await stack.enter_async_context(
                client.listen(tools_list_changed=True, resources_list_changed=True)
            )
            stack.callback(asyncio.create_task(forward(events)).cancel)
        await client.list_resources()
        write_skill(skills, "sourdough")
        assert "Resource" in type(await told.get()).__name__
        assert "sourdough" in [resource.name for resource in (await client.list_resources()).resources]
        with SkillCatalog(project, embedder=None) as catalog:
            catalog.add_source(source.as_uri())
        assert "Tool" in type(await told.get()).__name__
        assert set(await tools(client)) == KNOWLEDGE | CORPUS


async def test_searches_and_loads_count_in_stats(project):
    log = UsageLog(project)
    OfferStore(project).claim("session", ["api-design"], log.record_turn(["api-design"]), 0)
    async with in_process(project) as client:
        await call(client, "skill_search", query="review a pull request", top_k=1)
        for name, more in [("code-review", {}), ("code-review", {"offset": 5}), ("api-design", {}), ("none", {})]:
            await call(client, "skill_get", name=name, **more)
        await client.read_resource("skill://git-recovery/SKILL.md")
    stats = log.stats()
    counts = {skill["name"]: (skill["offered"], skill["loaded"], skill["load_rate"]) for skill in stats["skills"]}
    assert counts == {"code-review": (1, 1, 1.0), "api-design": (1, 1, 1.0), "git-recovery": (0, 1, None)}
    assert stats["turns"] == 2


async def test_it_answers_the_prompt_hook_from_a_tool_that_it_does_not_list(project, tmp_path, write_skill):
    write_skill(tmp_path / "other/.agents/skills", "beehive", "Inspects a beehive for mites.")
    event = {"prompt": "review a pull request", "session_id": "one", "cwd": str(project), "transcript_path": None}
    async with Client(stdio(project, "--keyword", "--for=codex")) as client:

        async def hint(**fields):
            result = await client.call_tool("prompt_hook", event | fields)
            assert not result.is_error
            return result.content[0].text

        assert set(await tools(client)) == KNOWLEDGE
        as_command = run("hook", "--keyword", "--for=codex", input=json.dumps(event | {"session_id": "two"}).encode())
        assert await hint(source="${source}") == as_command.stdout.decode().strip() != ""
        assert await hint() == await hint(hook_event_name="PostCompact", prompt="") == ""
        assert await hint(min_score=1) == await hint(top_k="many") == await hint(prompt=3) == ""
        assert "- code-review:" in await hint(cwd="")
        assert "- beehive:" in await hint(prompt="inspect a beehive for mites", cwd=str(tmp_path / "other"))
    assert UsageLog(project).stats()["turns"] == 5


async def test_over_http_it_does_not_answer_the_hook(project):
    with listening("mcp", "--http", "--keyword", cwd=project) as url:
        async with Client(url) as client:
            assert (await client.call_tool("prompt_hook", {"prompt": "review a pull request"})).is_error


async def test_with_no_skills(tmp_path):
    async with in_process(tmp_path) as client:
        assert await names(client, "kubernetes") == (await call(client, "skill_list"))["items"] == []
        assert (await call(client, "skill_get", name="kubernetes"))["candidates"] == []
        assert (await client.list_resources()).resources == []


async def test_the_corpus_tools_come_with_the_first_source(project, source):
    async with in_process(project) as client:
        assert set(await tools(client)) == KNOWLEDGE
        with SkillCatalog(project, embedder=None) as catalog:
            catalog.add_source(source.as_uri())
        assert set(await tools(client)) == KNOWLEDGE | CORPUS
        assert (await call(client, "search_skills", query="beehive"))["results"][0]["name"] == "beehive"
        assert len((await call(client, "list_skill_sources"))["sources"]) == 1
        assert "no tool" in (await call(client, "install_skill", name="beehive"))["error"]


async def test_a_models_install_brings_the_siblings(project, tmp_path, write_skill):
    write_skill(tmp_path / "bees", "honey", body="Run `/smoke-hive` first.")
    write_skill(tmp_path / "bees", "smoke-hive")
    with SkillCatalog(project, embedder=None) as catalog:
        catalog.add_source(tmp_path / "bees")
    async with Client(stdio(project, "--keyword", "--allow-install")) as client:
        installed = await call(client, "install_skill", name="honey")
    assert [(each["name"], each["status"]) for each in installed["siblings"]] == [("smoke-hive", "installed")]


async def test_a_damaged_lock_file_leaves_the_other_tools(project):
    (project / "skillsearch.lock").write_text("<<<<<<< HEAD")
    async with in_process(project) as client:
        assert set(await tools(client)) == KNOWLEDGE
        assert "query" in (await call(client, "skill_search"))["error"]


async def test_bad_settings_are_named(project):
    missing = run("mcp", "--root=nowhere", cwd=project)
    assert (missing.returncode, missing.stdout) == (1, b"") and b"nowhere does not exist" in missing.stderr
    with Startup(lambda: SkillsService(embedder="typo")) as startup:
        async with Client(create_server(startup)) as client:
            with pytest.raises(MCPError, match="unknown embedder 'typo'"):
                await client.list_tools()


@pytest.mark.parametrize("unit", ["word ", "字", "🐝", '"\\'])
async def test_a_long_body_is_read_whole_in_parts(project, skills, write_skill, unit):
    body = (unit * 45_000)[:45_000].strip()
    write_skill(skills, "long", body=body)
    async with in_process(project) as client:
        part = await call(client, "skill_get", name="long")
        read = part["body"]
        while "next_offset" in part:
            assert f"offset={part['next_offset']}" in part["note"]
            part = await call(client, "skill_get", name="long", offset=part["next_offset"])
            read += part["body"]
    assert read == body


async def test_long_fields_and_many_hits_stay_under_the_limit(project, skills, write_skill):
    write_skill(skills, "giant", "Keeps zebras. " * 10_000)
    for number in range(50):
        write_skill(skills, f"zebra-{number}", "Keeps zebras. " + "斑马" * 500)
    async with in_process(project) as client:
        found = await call(client, "skill_search", query="zebras " * 12_000, top_k=50, min_score=0)
        assert 0 < found["count"] == len(found["results"]) < 50 and "left out" in found["note"]
        assert (await call(client, "skill_get", name="giant"))["body"] == "Follow the steps."
        page = {"next_cursor": ""}
        listed = []
        while page["next_cursor"] is not None:
            page = await call(client, "skill_list", cursor=page["next_cursor"])
            listed += [item["name"] for item in page["items"]]
    assert len(set(listed)) == page["count"] == 64


async def test_every_resource_and_digest_matches_its_file(project, skills, write_skill):
    (skills / "code-review" / "a logo#1.png").write_bytes(b"\x89PNG\0\xff")
    write_skill(skills, "typed", frontmatter="user-invocable: false\nversion: 2")
    write_skill(skills, "Not Standard")
    async with in_process(project) as client:
        listed = {resource.name: resource.uri for resource in (await client.list_resources()).resources}
        assert "db-ops-sop/references/diagnostic-queries.md" in listed
        logo = (await client.read_resource(listed["code-review/a logo#1.png"])).contents[0]
        assert (base64.b64decode(logo.blob), logo.mime_type) == (b"\x89PNG\0\xff", "image/png")
        assert "Follow the steps." in (await client.read_resource(listed["Not Standard"])).contents[0].text
        assert (await client.list_resource_templates()).resource_templates[0].uri_template.startswith("skill://")

        extension = client.extension(SkillsClientExtension)
        entries = {entry.name: entry for entry in (await extension.list_skills()).skills}
        assert {"typed", "code-review", "db-ops-sop"} <= set(entries) and "Not Standard" not in entries
        assert (await extension.get_skill("skill://typed/SKILL.md")).skill == entries["typed"]
        assert len(entries["code-review"].resources) == 3
        for entry in entries.values():
            for resource in entry.resources:
                assert len((await extension.read_file(entry, resource.uri)).content) == resource.size


async def test_what_a_model_may_not_see_reaches_it_by_no_path(project, skills, write_skill):
    with SkillCatalog(project) as catalog:
        catalog.promote_skill(catalog.record_learning("PRIVATE")["id"], "shared-lesson", "Fires a kiln.")
        catalog.promote_skill(catalog.record_learning("PRIVATE", "s1")["id"], "own-lesson", "PRIVATE kiln")
    closed = ["open-sluice", "audit-kiln", "shared-lesson", "own-lesson", "api-design"]
    uris = [f"skill://{name}/SKILL.md" for name in closed] + ["skill://audit-kiln/notes.md", "skill://db-ops-sop/.env"]
    uris += [f"skill://db-ops-sop/{up}/audit-kiln/notes.md" for up in ("..", "%2e%2e")] + ["skill://", "notes.md"]
    async with in_process(project) as client:
        await client.read_resource("skill://api-design/SKILL.md")
        write_skill(skills, "api-design", "PRIVATE", "PRIVATE", "disable-model-invocation: true")
        extension = client.extension(SkillsClientExtension)
        seen = []
        for uri in uris:
            for ask in (client.read_resource, extension.get_skill):
                with pytest.raises(MCPError) as refusal:
                    await ask(uri)
                seen.append(refusal.value)
        seen += [await client.list_resources(), await extension.list_skills(), await call(client, "skill_list")]
        seen += [await call(client, "skill_search", query="kiln sluice steps", top_k=50, min_score=0)]
        seen += [
            await call(client, "skill_get", name=name, file=file) for name in closed for file in (None, "notes.md")
        ]
    assert "shared-lesson" in repr(seen) and "PRIVATE" not in repr(seen)
