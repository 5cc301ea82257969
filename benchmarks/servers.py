"""The MCP handshake, the prompt hook and the HTTP server, each beside its baseline in one run.

Run `python -m benchmarks.servers --data DIR`. The hook has 200 skills, and the servers 500.
"""

import argparse
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median, quantiles
from unittest.mock import patch
from urllib.parse import quote

from benchmarks.data import FIXTURES, read_queries, read_skills, write_skills
from benchmarks.routing import sample
from benchmarks.timing import milliseconds
from skillsearch import SkillsService
from skillsearch.embedding.granite.encoder import DefaultEncoder
from skillsearch.loading.provider import UNSETTLED_NS

SKILLS, HOOK_SKILLS = 500, 200
ROUNDS = 9
HOOK_ROUNDS, PEER_ROUNDS = 31, 3
CLIENTS = 32
SKILLSEARCH = [sys.executable, "-P", "-m", "skillsearch"]
USUAL = [sys.executable, "-m", "benchmarks.peers", "usual"]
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
EMPTY_HTTP = """
import sys
from fastapi import FastAPI, Request
from benchmarks.timing import milliseconds
from skillsearch import SkillsService
from skillsearch.servers.listener import Listener
app, listener = FastAPI(), Listener("127.0.0.1", 0)
@app.get("/v1/skills")
async def empty():
    return {}
service = SkillsService(scopes=("project", "user", "plugin"))
service.warmup(None)
@app.get("/call")
async def only_the_call(request: Request):
    service.skill_search(request.query_params["query"])
    return {}
print(listener.url, file=sys.stderr)
listener.run(app)
"""


def skills_and_queries(data: Path, size: int) -> tuple[list[dict], list[str]]:
    skills, prompts = sample(read_skills(data), read_queries(data)["prompts"], size)
    return skills, [prompt["query"] for prompt in prompts]


@contextmanager
def mcp_client(command: list[str], project: Path):
    """Starts a stdio server and shakes hands. Gives `ask(method, params)`, which returns the result."""
    numbers, pipes = count(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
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


def answer_times(command: list[str], project: Path, *requests: tuple[str, dict]) -> list[float]:
    """From the start of a stdio server to the handshake, and to each answer."""
    start = time.perf_counter()
    with mcp_client(command, project) as ask:
        times = [(time.perf_counter() - start) * 1000]
        for request in requests:
            times.append(times[-1] + milliseconds(ask, *request))
    return times


def measure_mcp(project: Path, query: str) -> dict:
    search = ("tools/call", {"name": "skill_search", "arguments": {"query": query}})
    rounds = [
        answer_times([sys.executable, "-c", EMPTY_MCP], project) + answer_times([*SKILLSEARCH, "mcp"], project, search)
        for _ in range(ROUNDS)
    ]
    empty, ours, first = map(median, zip(*rounds, strict=True))
    return {"empty_ms": empty, "handshake_ms": ours, "ratio": ours / empty, "first_result_ms": first}


def by_path(service: SkillsService, queries: list[str]) -> dict[str, list[str]]:
    """The queries that keywords decide, and those for which the encoder runs."""
    paths: dict[str, list[str]] = {}
    with patch.object(DefaultEncoder, "embed_query", autospec=True, side_effect=DefaultEncoder.embed_query) as embed:
        for query in queries:
            embed.reset_mock()
            service.skill_search(query, 3)
            paths.setdefault("encoder" if embed.called else "keywords", []).append(query)
    return paths


def measure_hook(data: Path, work: Path, with_peer: bool) -> dict:
    """The whole process, with a new prompt and session each time, beside a process that only imports numpy."""
    skills, queries = skills_and_queries(data, HOOK_SKILLS)
    root = write_skills(skills, work / "hook-project" / ".claude" / "skills")
    # An installed package has its bytecode.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    env["PYTHONPYCACHEPREFIX"] = str(work / "bytecode")

    def run(command: list, prompt: str = "") -> float:
        event = json.dumps({"prompt": prompt, "cwd": str(root.parents[1]), "session_id": os.urandom(8).hex()})
        return milliseconds(subprocess.run, command, input=event, env=env, check=True, capture_output=True, text=True)

    time.sleep(UNSETTLED_NS / 1e9)  # newer files are read again at each start
    subprocess.run([*SKILLSEARCH, "index", "--for=claude-code"], cwd=root.parents[1], check=True, capture_output=True)
    hook = [*SKILLSEARCH, "hook", "--for=claude-code"]
    commands = {"numpy": [sys.executable, "-c", "import numpy"], "encoder": hook, "keyword": [*hook, "--keyword"]}
    rounds = [[run(command, query) for command in commands.values()] for query in islice(cycle(queries), HOOK_ROUNDS)]
    figures = {f"{name}_ms": median(times) for name, times in zip(commands, zip(*rounds[1:], strict=True), strict=True)}
    figures["encoder_over_numpy"] = figures["encoder_ms"] / figures["numpy_ms"]
    if with_peer:
        run([*USUAL, "index", root, work / "usual"])
        figures["usual_ms"] = median(run([*USUAL, "answer", root, work / "usual", q]) for q in queries[:PEER_ROUNDS])
    return figures


@contextmanager
def serving(command: list[str], project: Path):
    """The server's port."""
    with subprocess.Popen(command, cwd=project, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(int(port[1]) for line in server.stderr if (port := re.search(r"http://[\d.]+:(\d+)", line)))
        finally:
            server.terminate()


def connect(port: int):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30))


def get(connection: http.client.HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    response = connection.getresponse()
    if not (body := response.read()) or response.status != 200:
        raise http.client.HTTPException(response.status)
    return body


def search(connection: http.client.HTTPConnection, query: str, path: str = "/v1/skills") -> None:
    get(connection, f"{path}?query={quote(query)}")


def measure_http(project: Path, port: int, service: SkillsService, paths: dict[str, list[str]]) -> dict:
    """Two baselines: an empty endpoint and the library call timed apart, and that endpoint making the call."""
    figures = {}
    with serving([sys.executable, "-c", EMPTY_HTTP], project) as other, connect(other) as bare, connect(port) as ours:
        calls = {
            "empty": partial(search, bare),
            "library": service.skill_search,
            "together": partial(search, bare, path="/call"),
            "http": partial(search, ours),
        }
        for path, queries in paths.items():
            rounds = [[[milliseconds(call, q) for q in queries] for call in calls.values()] for _ in range(ROUNDS)]
            rows = [row for times in rounds[1:] for row in zip(*times, strict=True)]
            for name, times in zip(calls, zip(*rows, strict=True), strict=True):
                figures[f"{path}_{name}_ms"] = median(times)
            figures[f"{path}_over_apart_ms"] = median(whole - empty - library for empty, library, _, whole in rows)
            figures[f"{path}_over_together_ms"] = median(whole - together for _, _, together, whole in rows)
    return figures


def measure_load(project: Path, port: int, queries: list[str], seconds: float) -> dict:
    """Every client searches without pause, while a skill is rewritten twice a second."""
    end, errors = time.monotonic() + seconds, Counter()

    def keep_searching(number: int) -> list[float]:
        times = []
        with connect(port) as connection:
            while time.monotonic() < end:
                try:
                    times.append(milliseconds(search, connection, queries[(number + len(times)) % len(queries)]))
                except (OSError, http.client.HTTPException) as error:
                    errors[repr(error)] += 1
                    connection.close()
        return times

    file = project / ".claude" / "skills" / "changing" / "SKILL.md"
    file.parent.mkdir(exist_ok=True)
    edits, versions_served = 0, set()
    with ThreadPoolExecutor(CLIENTS) as clients, connect(port) as checker:
        answers = clients.map(keep_searching, range(CLIENTS))
        while time.monotonic() < end:
            edits += 1
            file.write_text(f"---\nname: changing\ndescription: Edit number {edits}.\n---\nChanges.\n")
            time.sleep(0.5)
            versions_served.add(json.loads(get(checker, "/v1/skills?cursor=changinf&limit=1"))["items"][0]["digest"])
    file.unlink()
    times = [each for client in answers for each in client]
    figures = {"requests": len(times), "errors": errors, "edits": edits, "versions_served": len(versions_served)}
    return figures | {
        "per_second": len(times) / seconds,
        "p50_ms": median(times),
        "p99_ms": quantiles(times, n=100)[-1],
    }


def report(part: str, figures: dict) -> None:
    rounded = {name: round(value, 2) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps({part: rounded}), flush=True)


def measure(data: Path, work: Path, parts: list[str], seconds: float) -> None:
    os.environ.update(SKILLSEARCH_CACHE_DIR=str(work / "cache"), SKILLSEARCH_STATE_DIR=str(work / "state"))
    if "hook" in parts:
        report("hook", measure_hook(data, work, with_peer="peer" in parts))
    if not {"mcp", "http", "load"} & set(parts):
        return
    skills, queries = skills_and_queries(data, SKILLS)
    project = work / "project"
    write_skills(skills, project / ".claude" / "skills")
    with SkillsService(cwd=project, scopes=("project", "user", "plugin")) as service:
        assert service.warmup(None).mode == "hybrid"
        paths = by_path(service, queries)
        report("data", {"skills": len(service.skills), **{f"{path}_queries": len(paths[path]) for path in paths}})
        if "mcp" in parts:
            report("mcp", measure_mcp(project, queries[0]))
        with serving([*SKILLSEARCH, "serve", "--port=0"], project) as port:
            if "http" in parts:
                report("http", measure_http(project, port, service, paths))
            if "load" in parts:
                report("load", measure_load(project, port, queries, seconds))


def main() -> None:
    parts = ["hook", "mcp", "http", "load"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--work", type=Path, help="keep the indexes here, for the next run on the same data")
    parser.add_argument(
        "--only", nargs="*", choices=[*parts, "peer"], default=parts, help="peer: the usual recipe, beside hook"
    )
    parser.add_argument("--seconds", type=float, default=10, help="how long the load test runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.data, (options.work or Path(scratch)).absolute(), options.only, options.seconds)


if __name__ == "__main__":
    main()
