"""What a working day in Claude Code costs in context, with its own listing of 200 skills and after `setup`.

A day has 50 turns in one session: 40 real turns in the order they were typed, and 10 requests for one of the skills.
The data holds the catalog, its prompts and `projects/*/traffic.jsonl`.

Without `--claude`, the listing's size is `setup`'s estimate. With it, the size is read from the first request of the
real program, sent to a stand-in for the API. That needs a network namespace with nothing but loopback:

    unshare -rn python -m benchmarks.hosts --data DIR --claude PATH [--codex PATH]
"""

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

from benchmarks.data import REPOSITORY, read_queries, read_rows, read_skills, sample_skills, write_skills
from benchmarks.harness import SKILLSEARCH, argument_parser, run
from benchmarks.reports import print_figures
from skillsearch._util.paths import cache_folder

SKILLS = 200
TURNS = 50
NEEDING_TURNS = 10
SKILL_FOLDERS = {"claude-code": ".claude/skills", "codex": ".agents/skills"}
HOOK_WRAPPER = "\n\nUserPromptSubmit hook additional context: "  # what Claude Code puts before the hook's text
ESTIMATE = """
import json
from skillsearch.hosts.listing import plan_trim
from skillsearch.loading.hosts import HOSTS
from skillsearch.loading.provider import FolderProvider
trim = plan_trim(HOSTS["claude-code"], FolderProvider(host="claude-code"), {}, None)
print(json.dumps({"own_listing": trim.before, "listing_and_server": trim.after + HOSTS["claude-code"].server_chars}))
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
        self.home = folder / "home"
        (self.project / ".git").mkdir(parents=True)
        self.home.mkdir()
        self._env = {
            "HOME": str(self.home),
            "PATH": os.defpath,
            "PYTHONPATH": str(REPOSITORY),
            "HF_HUB_CACHE": HF_HUB_CACHE,
            "SKILLSEARCH_CACHE_DIR": str(cache_folder()),
        }

    def run(self, *command, stdin: str = "") -> str:
        return run(*command, cwd=self.project, env=self._env, input=stdin).output

    def first_request(self, host: str, program: Path) -> str:
        """The host's first request, as JSON."""
        with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
            server.requests = []
            threading.Thread(target=server.serve_forever, daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}"
            env = self._env | {
                "ANTHROPIC_BASE_URL": url,
                "ANTHROPIC_API_KEY": "dummy",
                "DUMMY_KEY": "dummy",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "30000",
            }
            arguments = ["-p"]
            if host == "codex":
                provider = f'model_providers.local={{name="local", base_url="{url}/v1", env_key="DUMMY_KEY"}}'
                arguments = ["exec", "--skip-git-repo-check", "-c", 'model_provider="local"', "-c", provider]
            command = [program, *arguments, "hello"]
            subprocess.run(command, cwd=self.project, env=env, input=b"", capture_output=True, timeout=120)
            server.shutdown()
        return json.dumps(server.requests[0], ensure_ascii=False)


def make_day(data: Path, seed: int) -> tuple[list[dict], list[dict]]:
    """The skills and the turns."""
    chance = random.Random(seed)
    prompts = {prompt["relevant"][0]: prompt for prompt in read_queries(data)["prompts"]}
    wanted = chance.sample(sorted(prompts), NEEDING_TURNS)
    skills = sample_skills(read_skills(data), set(wanted), SKILLS, chance)
    traffic = read_rows(min(data.glob("projects/*/traffic.jsonl")))
    start = chance.randrange(len(traffic) - TURNS)
    turns = traffic[start : start + TURNS - NEEDING_TURNS]
    for name in wanted:
        turns.insert(chance.randrange(len(turns) + 1), prompts[name])
    return skills, turns


def estimate_listing(machine: Machine, skills: list[dict]) -> dict:
    """Writes the skills and runs `setup`."""
    write_skills(skills, machine.project / SKILL_FOLDERS["claude-code"])
    figures = json.loads(machine.run(sys.executable, "-c", ESTIMATE))
    machine.run(*SKILLSEARCH, "setup", "claude-code")
    return figures


def measure_listing(machine: Machine, skills: list[dict], host: str, program: Path) -> dict:
    """Writes the skills and runs `setup`. The host's built-in skills are in every request, so they count nowhere."""
    empty = machine.first_request(host, program)
    write_skills(skills, machine.project / SKILL_FOLDERS[host])
    before = machine.first_request(host, program)
    machine.run(*SKILLSEARCH, "setup", host)
    after = machine.first_request(host, program)
    assert "skill_search" in after, "the host did not wait for our server, so its cost would not be counted"
    return {
        "request_without_skills": len(empty),
        "request_before": len(before),
        "request_after": len(after),
        "own_listing": len(before) - len(empty),
        "listing_and_server": len(after) - len(empty),
    }


def measure_hook(machine: Machine, turns: list[dict]) -> dict:
    """Runs the command that `setup` wrote, for each turn."""
    settings = json.loads((machine.home / ".claude" / "settings.json").read_bytes())
    [hook] = settings["hooks"]["SessionEnd"][0]["hooks"]  # the server answers prompts as this command does
    transcript = machine.project.with_name("transcript.jsonl")
    offered = set()
    figures = {"hook": 0, "needs_met": 0, "other_turns_with_an_offer": 0}
    for turn in turns:
        event = {"prompt": turn["query"], "session_id": "day", "transcript_path": str(transcript)}
        output = machine.run("sh", "-c", hook["command"], stdin=json.dumps(event))
        if output:
            context = json.loads(output)["hookSpecificOutput"]["additionalContext"]
            offered.update(line.removeprefix("- ").partition(": ")[0] for line in context.splitlines()[1:])
            figures["hook"] += len(HOOK_WRAPPER + context)
            if not turn["relevant"]:
                figures["other_turns_with_an_offer"] += 1
        if offered.intersection(turn["relevant"]):
            figures["needs_met"] += 1
        with transcript.open("a") as file:
            print(json.dumps({"type": "user", "message": {"role": "user", "content": turn["query"]}}), file=file)
    return figures


def measure_day(machine: Machine, skills: list[dict], turns: list[dict], claude: Path | None) -> dict:
    day = measure_listing(machine, skills, "claude-code", claude) if claude else estimate_listing(machine, skills)
    day |= measure_hook(machine, turns)
    return day | {"share": (day["listing_and_server"] + day["hook"]) / day["own_listing"]}


def main() -> None:
    parser = argument_parser(__doc__, runs_on_fixtures=False)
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
            days.append(measure_day(Machine(Path(scratch, "claude")), skills, turns, options.claude))
            print_figures(f"day {seed + 1}", days[-1])
            if options.codex and seed == 0:
                print_figures("codex", measure_listing(Machine(Path(scratch, "codex")), skills, "codex", options.codex))
    print_figures("mean", {name: mean(day[name] for day in days) for name in days[0]})


if __name__ == "__main__":
    main()
