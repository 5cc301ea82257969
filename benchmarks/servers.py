"""The prompt hook and the MCP handshake, each beside its baseline in one run; the HTTP server and chats under load.

The hook has 200 skills, and the others 500.
"""

import http.client
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median, quantiles
from subprocess import DEVNULL, PIPE
from urllib.parse import quote

from benchmarks import harness
from benchmarks.data import SETTLE_S, skills_with_prompts, write_skills
from benchmarks.harness import SKILLSEARCH, milliseconds, run, take_turns
from benchmarks.reports import print_figures
from skillsearch import SkillsService
from skillsearch.hosts.prompt_hook import HOOK_TOOL

HOOK_SKILLS = 200
HOOK_ROUNDS = 31
SERVER_SKILLS = 500
HANDSHAKES = 9
CLIENTS = 32
CHATS = 50
CHAT_TURNS = 20
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
EMPTY_MCP = """
import asyncio
from mcp.server import Server
from mcp.server.stdio import stdio_server
async def serve(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())
asyncio.run(serve(Server("empty")))
"""


@contextmanager
def mcp_client(command: list[str], project: Path):
    """Starts a stdio server and shakes hands. Gives `ask(method, params)`, which returns the result."""
    numbers = count()
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": DEVNULL}
    with subprocess.Popen(command, cwd=project, encoding="utf-8", bufsize=1, **pipes) as server:

        def ask(method: str, params: dict) -> dict:
            request = {"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": params}
            print(json.dumps(request), file=server.stdin)
            answer = next(answer for answer in map(json.loads, server.stdout) if "id" in answer)
            assert "result" in answer and not answer["result"].get("isError"), answer
            return answer["result"]

        ask("initialize", HELLO)
        yield ask
        server.communicate()


@contextmanager
def http_server(project: Path, *flags: str):
    """Starts `skillsearch serve`, and gives its port."""
    with subprocess.Popen([*SKILLSEARCH, "serve", "--port=0", *flags], cwd=project, stderr=PIPE, text=True) as server:
        try:
            addresses = (re.search(r"http://[\d.]+:(\d+)", line) for line in server.stderr)
            yield next(int(address[1]) for address in addresses if address)
        finally:
            server.terminate()


def connect(port: int):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30))


def get(connection: http.client.HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    response = connection.getresponse()
    body = response.read()
    if not body or response.status != 200:
        raise http.client.HTTPException(response.status)
    return body


def search(connection: http.client.HTTPConnection, query: str) -> None:
    get(connection, f"/v1/skills?query={quote(query)}")


def index_project(project: Path, data: Path, size: int, *flags: str) -> list[str]:
    """Writes and indexes `size` skills. Returns queries that they answer."""
    skills, prompts = skills_with_prompts(data, size)
    write_skills(skills, project / ".claude" / "skills")
    time.sleep(SETTLE_S)
    run(*SKILLSEARCH, "index", *flags, cwd=project)
    return [prompt["query"] for prompt in prompts]


def hook_events(project: Path, prompts: list[str]):
    return ({"prompt": prompt, "cwd": str(project), "session_id": os.urandom(8).hex()} for prompt in cycle(prompts))


def measure_hook(data: Path, work: Path) -> dict:
    """The whole process and the running server, with a new prompt and session each time, beside `import numpy`."""
    project = work / "hook-project"
    queries = index_project(project, data, HOOK_SKILLS, "--for=claude-code")

    def run_hook(command, events):
        return run(*command, input=json.dumps(next(events))).milliseconds

    hook = [*SKILLSEARCH, "hook", "--for=claude-code"]
    commands = {"numpy_ms": harness.IMPORT_NUMPY, "encoder_ms": hook, "keyword_ms": [*hook, "--keyword"]}
    measures = {name: partial(run_hook, command, hook_events(project, queries)) for name, command in commands.items()}
    with mcp_client([*SKILLSEARCH, "mcp", "--for=claude-code"], project) as ask:
        events = hook_events(project, queries)
        measures["served_ms"] = lambda: milliseconds(ask, "tools/call", {"name": HOOK_TOOL, "arguments": next(events)})
        figures = {name: median(times[1:]) for name, times in take_turns(measures, HOOK_ROUNDS).items()}
    return figures | {"encoder_over_numpy": figures["encoder_ms"] / figures["numpy_ms"]}


def measure_mcp(project: Path, queries: list[str]) -> dict:
    """From the start of a server to its handshake, beside one that serves nothing, and to our first result."""
    first_search = {"name": "skill_search", "arguments": {"query": queries[0]}}
    times = {"empty_ms": [], "handshake_ms": [], "first_result_ms": []}

    def note(name, start):
        times[name].append(1000 * (time.perf_counter() - start))

    for _ in range(HANDSHAKES):
        start = time.perf_counter()
        with mcp_client([sys.executable, "-c", EMPTY_MCP], project):
            note("empty_ms", start)
        start = time.perf_counter()
        with mcp_client([*SKILLSEARCH, "mcp"], project) as ask:
            note("handshake_ms", start)
            ask("tools/call", first_search)
            note("first_result_ms", start)
    figures = {name: median(values) for name, values in times.items()}
    return figures | {"ratio": figures["handshake_ms"] / figures["empty_ms"]}


def measure_load(project: Path, queries: list[str], seconds: float) -> dict:
    """Every client searches without pause, while a skill is rewritten twice a second."""
    file = project / ".claude" / "skills" / "changing" / "SKILL.md"
    file.parent.mkdir(exist_ok=True)
    errors = Counter()
    edits = 0
    versions_served = set()

    def keep_searching(client: int) -> list[float]:
        times = []
        with connect(port) as connection:
            while time.monotonic() < end:
                try:
                    times.append(milliseconds(search, connection, queries[(client + len(times)) % len(queries)]))
                except (OSError, http.client.HTTPException) as error:
                    errors[repr(error)] += 1
                    connection.close()
        return times

    with http_server(project) as port, connect(port) as checker, ThreadPoolExecutor(CLIENTS) as clients:
        search(checker, queries[0])  # the server's start is not part of the load
        end = time.monotonic() + seconds
        answers = clients.map(keep_searching, range(CLIENTS))
        while time.monotonic() < end:
            edits += 1
            file.write_text(f"---\nname: changing\ndescription: Edit number {edits}.\n---\nChanges.\n")
            time.sleep(0.5)
            page = json.loads(get(checker, "/v1/skills?cursor=changinf&limit=1"))  # the name just before it
            versions_served.add(page["items"][0]["digest"])
    file.unlink()
    times = [taken for client in answers for taken in client]
    return {
        "requests": len(times),
        "errors": errors,
        "edits": edits,
        "versions_served": len(versions_served),
        "per_second": len(times) / seconds,
        "p50_ms": median(times),
        "p99_ms": quantiles(times, n=100)[-1],
    }


def measure_chats(project: Path, messages: list[str]) -> dict:
    """The same conversations through `offer`, one after another and then all at once, each on a thread."""
    texts = (f"{message} ({number})" for number, message in enumerate(cycle(messages)))
    chats = [list(islice(texts, CHAT_TURNS)) for _ in range(CHATS)]
    figures = {}
    for threads in (1, CHATS):
        with SkillsService(cwd=project) as service, ThreadPoolExecutor(threads) as pool:
            service.warmup(None)
            start, processor_start = time.perf_counter(), time.process_time()
            list(pool.map(lambda chat: [service.offer(text, chat[:turn]) for turn, text in enumerate(chat)], chats))
            seconds = time.perf_counter() - start
            figures[f"turns_per_second_{threads}"] = CHATS * CHAT_TURNS / seconds
            figures[f"cores_busy_{threads}"] = (time.process_time() - processor_start) / seconds
    return figures


def main() -> None:
    parts = ["hook", "mcp", "load", "chats"]
    parser = harness.argument_parser(__doc__, "--work")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seconds", type=float, default=10, help="how long the load test runs")
    options = parser.parse_args()
    with harness.work_folder(options.work) as work:
        harness.keep_bytecode(work)
        if "hook" in options.only:
            print_figures("hook", measure_hook(options.data, work))
        if {"mcp", "load", "chats"} & set(options.only):
            project = work / "project"
            queries = index_project(project, options.data, SERVER_SKILLS)
            if "mcp" in options.only:
                print_figures("mcp", measure_mcp(project, queries))
            if "load" in options.only:
                print_figures("load", measure_load(project, queries, options.seconds))
            if "chats" in options.only:
                print_figures("chats", measure_chats(project, queries))


if __name__ == "__main__":
    main()
