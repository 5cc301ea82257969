"""The command line, the hook and the servers. A feature that has a command sits beside the call under it."""

import json
import shutil
import subprocess
import sys
import time
from functools import partial
from statistics import median
from urllib.parse import quote

from benchmarks.features.project import ROUNDS, Project
from benchmarks.servers import SKILLSEARCH, connect, get, mcp_client, search, serving
from benchmarks.timing import milliseconds
from skillsearch.evaluation import cases_of_file, evaluate
from skillsearch.loading.lint import check_skills
from skillsearch.loading.provider import FolderProvider
from skillsearch.state.usage import UsageLog

START_UPS = 15
CLI = "command line"


def run(*arguments, stdin=None, statuses=(0,)) -> None:
    done = subprocess.run([*SKILLSEARCH, *arguments], input=stdin, capture_output=True, text=True, encoding="utf-8")
    assert done.returncode in statuses, done.stderr


def start_up_ratios() -> dict:
    """They take turns with the baseline, so that a busy moment slows both."""
    calls = {
        "import numpy": partial(subprocess.run, [sys.executable, "-c", "import numpy"], check=True),
        "--help": partial(run, "--help"),
        "search by keyword": partial(run, "search", "--keyword", "--scope=project", "write unit tests"),
    }
    rounds = [[milliseconds(call) for call in calls.values()] for _ in range(START_UPS)]
    times = dict(zip(calls, map(median, zip(*rounds, strict=True)), strict=True))
    numpy = times.pop("import numpy")
    return {"import numpy, ms": numpy} | {f"{name} ÷ import numpy": each / numpy for name, each in times.items()}


def commands(project: Project):
    flags = project.flags
    events = (json.dumps({"prompt": query, "cwd": str(project.folder)}) for query in project.prompts)
    yield "search by keyword", CLI, partial(run, "search", *flags, "--keyword", "--"), project.prompts
    yield "get", CLI, partial(run, "get", *flags), project.names
    yield "offer", "hook", lambda event: run("hook", *flags, stdin=event), events
    yield "search", CLI, partial(run, "search", *flags, "--"), project.prompts
    yield "list", CLI, lambda _: run("list", *flags)
    yield "load", CLI, lambda _: run("index", *flags)
    yield "reload, one edit", CLI, lambda _: run("index", *flags), project.edits()


def mcp(project: Project):
    calls = project.tool_calls()
    with mcp_client([*SKILLSEARCH, "mcp", "--code-skills", "--allow-install", *project.flags], project.folder) as ask:

        def call(name, arguments):
            return ask("tools/call", {"name": name, "arguments": arguments})["structuredContent"]

        for name in ("skill_search", "search_skills"):
            wait_until(lambda name=name: call(name, {"query": "warm up"})["mode"] == "hybrid")
        yield "search", "MCP", partial(call, "skill_search"), calls.pop("skill_search")
        yield "get", "MCP", partial(call, "skill_get"), calls.pop("skill_get")
        yield "list", "MCP", partial(call, "skill_list"), calls.pop("skill_list")
        yield "list resources", "MCP", lambda _: ask("resources/list", {})
        for name, arguments in calls.items():
            yield f"tool {name}", "MCP", partial(call, name), arguments


def http(project: Project):
    with serving([*SKILLSEARCH, "serve", "--port=0", *project.flags], project.folder) as port, connect(port) as server:
        wait_until(lambda: json.loads(get(server, "/healthz"))["mode"] == "hybrid")
        yield "search", "HTTP", partial(search, server), project.unseen(project.prompts)
        yield "get", "HTTP", lambda name: get(server, f"/v1/skills/{quote(name)}"), project.names
        yield "list", "HTTP", lambda _: get(server, "/v1/skills")


def reports(project: Project):
    service, evaluation = project.service, f"eval of {ROUNDS} queries"
    yield "check", "sync", lambda _: check_skills(FolderProvider())
    yield "check", CLI, lambda _: run("check", statuses=(0, 1))
    yield evaluation, "sync", lambda _: evaluate(service, cases_of_file(project.cases, service.visible.values()))
    yield evaluation, CLI, lambda _: run("eval", project.cases)
    yield "stats", "sync", lambda _: UsageLog().stats(service.visible)
    yield "stats", CLI, lambda _: run("stats")


def catalog(project: Project):
    library = project.catalog
    yield "corpus search", "sync", library.search, project.prompts
    yield "corpus search", CLI, partial(run, "search", "--corpus", "--"), project.prompts
    for feature, inputs in (("source sync, unchanged", lambda: None), ("source sync, one change", project.commits)):
        yield feature, "sync", lambda _: library.sync_sources()[0], inputs()
        yield feature, CLI, lambda _: run("source", "sync"), inputs()
    yield "install", "sync", library.install, project.removals()
    yield "install", CLI, partial(run, "install"), project.removals()
    yield "verify one skill", "sync", lambda _: library.verify()
    yield "verify one skill", CLI, lambda _: run("verify")
    yield "export, unchanged", "sync", lambda _: library.export_to_disk(["codex"])
    yield "export, unchanged", CLI, lambda _: run("export", "codex")
    shutil.rmtree(project.folder / ".agents")  # or the project would hold each skill twice


def wait_until(is_ready, seconds: float = 60) -> None:
    end = time.monotonic() + seconds
    while not is_ready():
        assert time.monotonic() < end, "the server's vectors were not ready in time"
        time.sleep(0.05)
