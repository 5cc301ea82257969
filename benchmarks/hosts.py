"""What a working day in Claude Code costs in context, with its own listing of 200 skills and after `setup`.

A day has 50 turns in one session: 40 real turns in the order they were typed, and 10 requests for one of the skills.
Run `python -m benchmarks.hosts --data DIR`, where DIR holds the catalog, its prompts and `projects/*/traffic.jsonl`.

Without `--claude`, the listing's size is `setup`'s estimate. With it, the size is read from the first request of the
real program, sent to a stand-in for the API. That needs a network namespace with nothing but loopback:

    unshare -rn python -m benchmarks.hosts --data DIR --claude PATH [--codex PATH]
"""

import argparse
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import mean

from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.data import read_queries, read_rows, read_skills, write_skills
from benchmarks.servers import SKILLSEARCH, report
from skillsearch._util.paths import cache_folder

SKILLS, TURNS, NEEDING_TURNS = 200, 50, 10
HOOK_WRAPPER = "\n\nUserPromptSubmit hook additional context: "  # what Claude Code puts before the hook's text
ESTIMATE = """
import json
from skillsearch.hosts.listing import SERVER_CHARS, plan_trim
from skillsearch.loading.provider import FolderProvider
trim = plan_trim("claude-code", FolderProvider(host="claude-code"), {}, False)
print(json.dumps([trim.before, trim.after + SERVER_CHARS["claude-code"]]))
"""


class StandIn(BaseHTTPRequestHandler):
    """Keeps each request that carries tools or input, and refuses it, which ends the host's run."""

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if body.get("tools") or "input" in body:
            self.server.requests.append(body)
        self.send_error(400)

    def log_message(self, *arguments) -> None:
        pass


class Machine:
    """An empty home folder and a project, with an environment that holds nothing of this user's but the model."""

    def __init__(self, folder: Path) -> None:
        self.project = folder / "project"
        (self.project / ".git").mkdir(parents=True)
        (folder / "home").mkdir()
        self.env = {
            "HOME": str(folder / "home"),
            "PATH": os.defpath,
            "PYTHONPATH": str(Path(__file__).parent.parent),
            "HF_HUB_CACHE": HF_HUB_CACHE,
            "SKILLSEARCH_CACHE_DIR": str(cache_folder()),
        }

    def run(self, *command, **options) -> str:
        options = {"env": self.env, "check": True, "input": ""} | options
        return subprocess.run(command, cwd=self.project, capture_output=True, encoding="utf-8", **options).stdout

    def first_request(self, host: str, program: Path) -> str:
        """The host's first request, as JSON."""
        with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
            server.requests, url = [], f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, daemon=True).start()
            env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", "DUMMY_KEY": "dummy"}
            env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "30000"}
            provider = f'model_providers.local={{name="local", base_url="{url}/v1", env_key="DUMMY_KEY"}}'
            arguments = ["-p"]
            if host == "codex":
                arguments = ["exec", "--skip-git-repo-check", "-c", 'model_provider="local"', "-c", provider]
            self.run(program, *arguments, "hello", env=self.env | env, check=False, timeout=120)
            server.shutdown()
        return json.dumps(server.requests[0], ensure_ascii=False)


def make_day(data: Path, seed: int) -> tuple[list[dict], list[dict]]:
    """The skills and the turns."""
    chance, catalog = random.Random(seed), read_skills(data)
    prompts = {prompt["relevant"][0]: prompt for prompt in read_queries(data)["prompts"]}
    needing = [prompts[name] for name in chance.sample(sorted(prompts), NEEDING_TURNS)]
    wanted = {prompt["relevant"][0] for prompt in needing}
    skills = sorted(chance.sample(catalog, len(catalog)), key=lambda skill: skill["dir"] not in wanted)[:SKILLS]
    traffic = read_rows(min(data.glob("projects/*/traffic.jsonl")))
    start = chance.randrange(len(traffic) - TURNS)
    turns = traffic[start : start + TURNS - NEEDING_TURNS]
    for prompt in needing:
        turns.insert(chance.randrange(len(turns) + 1), prompt)
    return skills, turns


def measure_listing(machine: Machine, skills: list[dict], host: str, program: Path | None) -> dict:
    """Writes the skills and runs `setup`. The host's built-in skills are in every request, so they count nowhere."""
    empty = program and len(machine.first_request(host, program))
    write_skills(skills, machine.project / (".agents" if host == "codex" else ".claude") / "skills")
    if not program:
        own, after = json.loads(machine.run(sys.executable, "-c", ESTIMATE))
        machine.run(*SKILLSEARCH, "setup", host)
        return {"own_listing": own, "listing_and_server": after}
    before = len(machine.first_request(host, program))
    machine.run(*SKILLSEARCH, "setup", host)
    request = machine.first_request(host, program)
    assert "skill_search" in request, "the host did not wait for our server, so its cost would not be counted"
    after = len(request)
    requests = {"request_without_skills": empty, "request_before": before, "request_after": after}
    return requests | {"own_listing": before - empty, "listing_and_server": after - empty}


def measure_hook(machine: Machine, turns: list[dict]) -> dict:
    """Runs the command that `setup` wrote, for each turn."""
    settings = json.loads((Path(machine.env["HOME"]) / ".claude" / "settings.json").read_bytes())
    [hook] = settings["hooks"]["UserPromptSubmit"][0]["hooks"]
    transcript, offered = machine.project.with_name("transcript.jsonl"), set()
    figures = {"hook": 0, "needs_met": 0, "other_turns_with_an_offer": 0}
    for turn in turns:
        event = {"prompt": turn["query"], "session_id": "day", "transcript_path": str(transcript)}
        if output := machine.run(hook["command"], *hook["args"], input=json.dumps(event)):
            context = json.loads(output)["hookSpecificOutput"]["additionalContext"]
            offered |= {line[2:].partition(": ")[0] for line in context.splitlines()[1:]}
            figures["hook"] += len(HOOK_WRAPPER + context)
            figures["other_turns_with_an_offer"] += not turn["relevant"]
        figures["needs_met"] += bool(offered & set(turn["relevant"]))
        with transcript.open("a") as file:
            print(json.dumps({"type": "user", "message": {"role": "user", "content": turn["query"]}}), file=file)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--days", type=int, default=3, help="each has other skills and turns (default: 3)")
    parser.add_argument("--claude", type=Path, help="the Claude Code program")
    parser.add_argument("--codex", type=Path, help="the Codex program, whose first request is measured too")
    options = parser.parse_args()
    if options.claude or options.codex:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            parser.error("a real host runs only where it can reach nothing but loopback; start this with `unshare -rn`")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    days = []
    for seed in range(options.days):
        skills, turns = make_day(options.data, seed)
        with tempfile.TemporaryDirectory() as scratch:
            machine = Machine(Path(scratch, "claude"))
            day = measure_listing(machine, skills, "claude-code", options.claude) | measure_hook(machine, turns)
            days.append(day | {"share": (day["listing_and_server"] + day["hook"]) / day["own_listing"]})
            report(f"day {seed + 1}", days[-1])
            if options.codex and not seed:
                report("codex", measure_listing(Machine(Path(scratch, "codex")), skills, "codex", options.codex))
    report("mean", {name: mean(day[name] for day in days) for name in days[0]})


if __name__ == "__main__":
    main()
