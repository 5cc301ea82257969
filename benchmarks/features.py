"""The median time of each feature through each interface that offers it. Writes features.json.

Each case runs once untimed, so caches are warm unless its name says "first". A command's time is its whole process.
Every case asks the same queries, so that sizes and interfaces compare; a process has met their words after its first.
"""

import asyncio
import inspect
import json
import logging
import shutil
import sys
import tempfile
import time
from contextlib import chdir, closing
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from statistics import median
from urllib.parse import quote

from benchmarks import harness, scripted, servers
from benchmarks.reports import print_table, save
from benchmarks.workload import ROUNDS, Workload
from skillsearch import SkillAgent, SkillRouter, SkillsService, UsageLog
from skillsearch.hosts.prompt_hook import HOOK_TOOL

LEAST_ROUNDS = 3
CASE_S = 1.0  # a case stops early once it has taken so long
START_UPS = 15
PAUSE_S = 1.6  # long enough that the next call looks for edits
READY_S = 60
FOLLOW_UP = "yes, do that"
CLI = "command line"
SCOPE = "--scope=project"


def command(*arguments, **options):
    return harness.run(*harness.SKILLSEARCH, *arguments, **options)


def pasted_log(lines):
    return "".join(f"\n2026-03-01 12:00:{n % 60:02} WARN worker-{n} retrying upload (status=503)" for n in range(lines))


def each_after(prepare, inputs):
    for each in inputs:
        prepare()
        yield each


def wait_for_vectors(ask_server):
    end = time.monotonic() + READY_S
    while ask_server()["mode"] != "hybrid":
        assert time.monotonic() < end, "the server's vectors were not ready in time"
        time.sleep(0.05)


# A group yields each case as (feature, interface, call), or with the call's input for each round as a fourth item.
def service(workload: Workload):
    def first_load(_):
        with tempfile.TemporaryDirectory() as cache, SkillsService(cache_dir=cache, embedder=None) as fresh:
            fresh.load()

    def load(_):
        with SkillsService() as fresh:
            fresh.load()

    async def aload(_):
        with SkillsService() as fresh:
            await fresh.aload()

    yield "load, first, by keyword", "sync", first_load
    yield "load", "sync", load
    yield "load", "async", aload
    running = workload.service
    paused = each_after(partial(time.sleep, PAUSE_S), workload.prompts[:4])
    yield "search after a pause", "sync", running.skill_search, paused
    for lines in (30, 1000):
        yield f"offer, {lines:,} pasted lines", "sync", running.offer, workload.unseen(paste=pasted_log(lines))
    follow_up = partial(running.offer, FOLLOW_UP)
    yield "offer, follow-up", "sync", follow_up, ([query] for query in workload.unseen())
    yield "offer, follow-up after 12 unseen turns", "sync", follow_up, workload.histories()
    interfaces = {
        "sync": (running.skill_search, running.skill_get, running.offer, running.skill_list, running.load),
        "async": (running.askill_search, running.askill_get, running.aoffer, running.askill_list, running.aload),
    }
    for interface, (search, get, offer, page, reload) in interfaces.items():
        yield "search, short query", interface, search, workload.unseen(workload.short)
        yield "search", interface, search, workload.unseen()
        yield "get", interface, get, workload.names
        yield "offer", interface, offer, workload.unseen()
        yield "list", interface, page
        yield "reload, unchanged", interface, reload
        yield "reload, one edit", interface, reload, workload.edits()


def commands(workload: Workload):
    events = (json.dumps({"prompt": query, "cwd": str(workload.folder)}) for query in workload.prompts)
    yield "search by keyword", CLI, partial(command, "search", SCOPE, "--keyword", "--"), workload.prompts
    yield "get", CLI, partial(command, "get", SCOPE), workload.names
    yield "offer", "hook", lambda event: command("hook", SCOPE, input=event), events
    yield "search", CLI, partial(command, "search", SCOPE, "--"), workload.prompts
    yield "list", CLI, lambda _: command("list", SCOPE)
    yield "load", CLI, lambda _: command("index", SCOPE)
    yield "reload, one edit", CLI, lambda _: command("index", SCOPE), workload.edits()


def mcp(workload: Workload):
    calls = workload.tool_calls()
    server = [*harness.SKILLSEARCH, "mcp", "--code-skills", "--allow-install", SCOPE]
    with servers.mcp_client(server, workload.folder) as ask:

        def call(name, arguments):
            return ask("tools/call", {"name": name, "arguments": arguments})["structuredContent"]

        for name in ("skill_search", "search_skills"):
            wait_for_vectors(partial(call, name, {"query": "warm up"}))
        yield "search", "MCP", partial(call, "skill_search"), calls.pop("skill_search")
        yield "get", "MCP", partial(call, "skill_get"), calls.pop("skill_get")
        yield "list", "MCP", partial(call, "skill_list"), calls.pop("skill_list")
        events = ({"name": HOOK_TOOL, "arguments": {"prompt": prompt}} for prompt in workload.unseen())
        yield "offer", "hook, from the MCP server", partial(ask, "tools/call"), events
        yield "list resources", "MCP", lambda _: ask("resources/list", {})
        for name, arguments in calls.items():
            yield f"tool {name}", "MCP", partial(call, name), arguments


def http(workload: Workload):
    with servers.http_server(workload.folder, SCOPE) as port, servers.connect(port) as server:
        wait_for_vectors(lambda: json.loads(servers.get(server, "/healthz")))
        yield "search", "HTTP", partial(servers.search, server), workload.unseen()
        yield "get", "HTTP", lambda name: servers.get(server, f"/v1/skills/{quote(name)}"), workload.names
        yield "list", "HTTP", lambda _: servers.get(server, "/v1/skills")


def agents(workload: Workload):
    agent = SkillAgent(workload.service, catalog=workload.catalog, allow_install=True)
    for interface, call in (("sync", agent.tools.call_sync), ("async", agent.tools.call)):
        for name, arguments in workload.tool_calls().items():
            yield f"tool {name}", interface, partial(call, name), arguments
    router = agent.router("benchmark")
    new_turn = partial(router.smart_route, workload.short[0])
    yield "routing, new router", "sync", lambda query: agent.router(deny="x-*").smart_route(query), workload.unseen()
    yield "routing", "sync", router.smart_route, workload.unseen()
    yield "routing", "async", router.asmart_route, workload.unseen()
    yield "routing, with the listing", "sync", partial(router.smart_route, listing=True), workload.unseen()
    yield "routing, menu", "sync", router.get_menu
    yield "tool list_skills", "sync", router.list_skills
    yield "tool load_skill", "sync", router.load_skill, each_after(new_turn, workload.names)
    yield "tool load_skill", "async", router.aload_skill, each_after(new_turn, workload.names)
    yield "tool use_skill", "async", router.use_skill, each_after(new_turn, workload.names)


def reports(workload: Workload):
    yield "check", CLI, lambda _: command("check", reports_findings=True)
    yield f"eval of {ROUNDS} queries", CLI, lambda _: command("eval", workload.eval_file)
    yield "stats", "sync", lambda _: UsageLog().stats(workload.service.visible)
    yield "stats", CLI, lambda _: command("stats")


def teaching(workload: Workload):
    name = workload.names[0]
    examples = workload.folder.with_name("taught.jsonl")
    examples.write_text("")
    taught = (SCOPE, f"--examples={examples}")
    yield "teach", CLI, lambda request: command("teach", *taught, "--", request, name), workload.unseen(workload.short)
    yield "search --why", CLI, partial(command, "search", *taught, f"--why={name}", "--"), workload.prompts
    with SkillsService(examples=examples, learn=True) as learning:
        learning.warmup(None)
        yield "observe", "sync", lambda message: learning.observe(message, [name]), workload.unseen()
        yield "offer, with examples and turns", "sync", learning.offer, workload.unseen()
    rows = [{"name": s.name, "description": s.description, "body": s.body} for s in workload.service.skills.values()]
    with SkillsService(skills=rows, embedder=None) as given:

        def replace_one(text):
            given.replace_skills([rows[0] | {"body": text}, *rows[1:]])
            given.load()

        yield "replace_skills, one change, by keyword", "sync", replace_one, workload.unseen()


def hosts(workload: Workload):
    """In the project alone, so that the user's own files are left as they are."""
    setup = partial(command, "setup", "claude-code", "--project")
    yield "setup", CLI, lambda _: setup("--no-learn")
    yield "doctor", CLI, lambda _: command("doctor", reports_findings=True)
    setup("--undo")


def catalog(workload: Workload):
    library = workload.catalog
    yield "corpus search", "sync", library.search, workload.prompts
    yield "corpus search", CLI, partial(command, "search", "--corpus", "--"), workload.prompts
    yield "source sync, unchanged", "sync", lambda _: library.sync_sources()[0]
    yield "source sync, unchanged", CLI, lambda _: command("source", "sync")
    yield "source sync, one change", "sync", lambda _: library.sync_sources()[0], workload.commits()
    yield "source sync, one change", CLI, lambda _: command("source", "sync"), workload.commits()
    yield "install", "sync", library.install, workload.removals()
    yield "install", CLI, partial(command, "install"), workload.removals()
    yield "verify one skill", "sync", lambda _: library.verify()
    yield "verify one skill", CLI, lambda _: command("verify")
    yield "export, unchanged", "sync", lambda _: library.export_to_disk(["codex"])
    yield "export, unchanged", CLI, lambda _: command("export", "codex")
    shutil.rmtree(workload.folder / ".agents")  # or the project would hold each skill twice


def adapters(workload: Workload):
    """A whole turn, the framework's own work included."""
    script = scripted.Script()
    for (name, interface), turn in scripted.framework_turns(script, partial(SkillRouter, workload.service)).items():
        queries = list(workload.unseen(workload.prompts[:ROUNDS]))
        yield f"adapter {name}", interface, turn, script.plan(queries, workload.names)


# The adapters go last: their frameworks stay in memory, and slow every garbage collection.
GROUPS = {
    group.__name__: group
    for group in (service, commands, mcp, http, agents, reports, teaching, hosts, catalog, adapters)
}


def median_ms(loop, call, inputs=None) -> float:
    """Making the next input is not timed, so it can edit a file or undo the last call."""
    times = []
    for argument in islice(inputs or repeat(None), ROUNDS + 1):
        start = time.perf_counter()
        result = call(argument)
        if inspect.isawaitable(result):
            result = loop.run_until_complete(result)
        times.append(time.perf_counter() - start)
        if isinstance(result, dict):
            assert not result.get("error") and result.get("found", True), result
        if len(times) > LEAST_ROUNDS and sum(times[1:]) > CASE_S:
            break
    return 1000 * median(times[1:])


def start_up_ratios() -> dict:
    starts = {
        "import numpy": partial(harness.run, *harness.IMPORT_NUMPY),
        "--help": partial(command, "--help"),
        "search by keyword": partial(command, "search", "--keyword", SCOPE, "write unit tests"),
    }
    rounds = harness.take_turns(starts, START_UPS)
    times = {name: median(process.milliseconds for process in processes) for name, processes in rounds.items()}
    numpy = times.pop("import numpy")
    return {"import numpy, ms": numpy} | {f"{name} ÷ import numpy": taken / numpy for name, taken in times.items()}


def measure(data: Path, size: int, work: Path, groups: list[str]) -> dict:
    logging.disable(logging.WARNING)  # about the data's broken skills, at every load
    harness.keep_bytecode(work)
    figures = {}
    with (
        harness.work_folder(work),  # again, so that each size starts with no state
        asyncio.Runner() as runner,
        closing(Workload(data, size, work)) as workload,
        chdir(workload.folder),
    ):
        for group in groups:
            for feature, interface, *case in GROUPS[group](workload):
                taken = median_ms(runner.get_loop(), *case)
                figures[f"{feature} ({interface}), ms"] = taken
                print(f"{size:,} skills, {feature} ({interface}): {taken:.3f} ms", file=sys.stderr)
        ratios = start_up_ratios() if "commands" in groups else {}
    return dict(sorted(figures.items())) | ratios


def main() -> None:
    parser = harness.argument_parser(__doc__, "--work", "--out")
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 4591])
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    options = parser.parse_args()
    data = options.data.absolute()
    groups = [group for group in GROUPS if group in options.only]
    with harness.work_folder(options.work) as work:
        results = {size: harness.in_fresh_process(measure, data, size, work, groups) for size in options.sizes}
    print_table(results)
    save(results, options.out / "features.json")


if __name__ == "__main__":
    main()
