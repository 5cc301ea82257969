"""What a session in the real Claude Code costs in context and in waiting, with its own listing and after `setup`.

Each project in the data's `sessions/` gets 200 skills, half of them in plugins: its own, and others from the catalog.
Its session is 50 consecutive turns, from the start of its longest one. Sizes are characters of the requests' JSON.

    unshare -rn python -m benchmarks.context --data DIR --claude-code PATH
"""

import json
import random
import re
import tempfile
from itertools import groupby
from pathlib import Path
from statistics import mean, median

from benchmarks.data import read_rows, read_sessions, read_skills, write_skills
from benchmarks.harness import argument_parser
from benchmarks.machines import ClaudeCode, write_json
from benchmarks.reports import print_figures, print_table
from benchmarks.stand_in import isolated_stand_in

SKILLS = 200
TURNS = 50
HINT_OPENING = "Skills that may fit:"


def choose_skills(project: Path, catalog: list[dict], built_in: list[str]) -> list[dict]:
    """The project's own come first. The data holds copies of built-in skills, which would replace the host's."""
    own = [skill for skill in read_rows(project / "skills.jsonl.gz") if skill["dir"] not in built_in]
    taken = {skill["dir"] for skill in own}.union(built_in)
    others = [skill for skill in catalog if skill["dir"] not in taken]
    return own + random.Random(project.name).sample(others, SKILLS - len(own))


def choose_prompts(project: Path) -> list[str]:
    sessions = read_sessions(project)
    opening = max(sessions, key=len)[0]
    turns = [turn for session in sessions for turn in session if not turn["query"].startswith("!")]  # shell commands
    start = min(turns.index(opening), len(turns) - TURNS)
    return [_prompt(turn) for turn in turns[start : start + TURNS]]


def _prompt(turn: dict) -> str:
    """A typed command is spelled as its skill's folder is in the data."""
    return re.sub(r"^/\S+", f"/{turn['command']}", turn["query"]) if turn["command"] else turn["query"]


def install_skills(machine: ClaudeCode, skills: list[dict]) -> None:
    """The first half in the project, and the rest in one plugin for each repository, named as that is."""
    write_skills(skills[: SKILLS // 2], machine.project / machine.skills_folder)
    market = machine.home / "market"
    plugins = []
    for name, members in groupby(sorted(skills[SKILLS // 2 :], key=_plugin_name), _plugin_name):
        write_skills(members, market / name / "skills")
        write_json(market / name / ".claude-plugin/plugin.json", {"name": name})
        plugins.append({"name": name, "source": f"./{name}"})
    manifest = {"name": "market", "owner": {"name": "Benchmark"}, "plugins": plugins}
    write_json(market / ".claude-plugin/marketplace.json", manifest)
    machine.run(machine.program, "plugin", "marketplace", "add", market)
    for plugin in plugins:
        machine.run(machine.program, "plugin", "install", f"{plugin['name']}@market")


def _plugin_name(skill: dict) -> str:
    return skill["source"].rpartition("/")[2].lower()


def newest_listing(machine: ClaudeCode) -> dict:
    """The host's own record of it, with `content` and `names`."""
    transcript = max(machine.home.glob(".claude/projects/*/*.jsonl"), key=lambda file: file.stat().st_mtime)
    attachments = (row.get("attachment", {}) for row in read_rows(transcript))
    return next(attachment for attachment in attachments if attachment.get("type") == "skill_listing")


def run_hook_as_command(machine: ClaudeCode) -> None:
    """The entry for the end of a session is the command that other hosts run for each prompt."""
    settings = json.loads(machine.settings.read_bytes())
    [entry] = settings["hooks"]["SessionEnd"][0]["hooks"]
    settings["hooks"]["UserPromptSubmit"] = [{"hooks": [{"type": "command", "command": entry["command"]}]}]
    write_json(machine.settings, settings)


def measure_session(machine: ClaudeCode, prompts: list[str]) -> dict:
    [greeting] = machine.ask("hello")
    listing = newest_listing(machine)
    requests, waits = machine.converse(prompts)
    whole = max((request.text for request in requests), key=len)
    return {
        "greeting": len(greeting.text),
        "names": set(listing["names"]),
        "described": {name for name in listing["names"] if f"- {name}: " in listing["content"]},
        "whole": len(whole),
        "hints": whole.count(HINT_OPENING),
        "first_wait": waits[0],
        "wait": median(waits[1:]),
    }


def measure(machine: ClaudeCode, project: Path, catalog: list[dict]) -> dict:
    """All that we add is the difference between the same session with and without `setup`."""
    [empty] = machine.ask("hello")
    built_in = newest_listing(machine)
    install_skills(machine, choose_skills(project, catalog, built_in["names"]))
    prompts = choose_prompts(project)
    before = measure_session(machine, prompts)
    machine.setup()
    after = measure_session(machine, prompts)
    run_hook_as_command(machine)
    command = measure_session(machine, prompts)
    assert after["names"] == before["names"], "`setup` cost the listing a name"
    own_listing = before["greeting"] - len(empty.text)
    listing_and_server = after["greeting"] - len(empty.text)
    ours = own_listing + after["whole"] - before["whole"]
    built_in_size = len(built_in["content"])
    return {
        "skills listed": len(before["names"].difference(built_in["names"])),
        "described before": len(before["described"].difference(built_in["names"])),
        "described after": len(after["described"].difference(built_in["names"])),
        "built-in skills": built_in_size,
        "own listing": own_listing,
        "listing and server": listing_and_server,
        "hints": ours - listing_and_server,
        "share, %": 100 * ours / own_listing,
        "share with built-in skills, %": 100 * (ours + built_in_size) / (own_listing + built_in_size),
        "turns with a hint, server": after["hints"],
        "turns with a hint, command": command["hints"],
        "prompt to request, no hook, ms": before["wait"],
        "prompt to request, server, ms": after["wait"],
        "prompt to request, command, ms": command["wait"],
        "start to request, no hook, ms": before["first_wait"],
        "start to request, server, ms": after["first_wait"],
        "start to request, command, ms": command["first_wait"],
    }


def main() -> None:
    parser = argument_parser(__doc__, runs_on_fixtures=False)
    parser.add_argument("--claude-code", type=Path, required=True, metavar="PATH", help="the host's program")
    parser.add_argument("--small-window", action="store_true", help="200K tokens, and not the default model's 1M")
    options = parser.parse_args()
    catalog = read_skills(options.data)
    columns = {}
    with isolated_stand_in() as api:
        for project in sorted((options.data / "sessions").iterdir()):
            with tempfile.TemporaryDirectory() as scratch:
                machine = ClaudeCode(Path(scratch), options.claude_code, api)
                if options.small_window:
                    machine.env["CLAUDE_CODE_DISABLE_1M_CONTEXT"] = "1"
                columns[project.name] = measure(machine, project, catalog)
            print_figures(project.name, columns[project.name])
    rows = columns[project.name]
    print_table(columns | {"mean": {row: mean(column[row] for column in columns.values()) for row in rows}})


if __name__ == "__main__":
    main()
