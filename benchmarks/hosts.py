"""Whether `setup` works in each real host: a prompt gets one hint, and the model can search without a permission.

The hosts talk to a stand-in for their API, in a network namespace with nothing but loopback. Exits 1 if a check fails.

    unshare -rn python -m benchmarks.hosts --claude-code PATH --codex PATH --gemini-cli PATH
"""

import argparse
import re
import shutil
import tempfile
from pathlib import Path

from benchmarks.data import FIXTURES
from benchmarks.machines import ClaudeCode, Codex, CopilotCli, GeminiCli, Machine, OpenCode
from benchmarks.reports import print_figures
from benchmarks.stand_in import isolated_stand_in

MACHINES = [ClaudeCode, Codex, GeminiCli, CopilotCli, OpenCode]
PROMPT = "review this pull request for bugs"
HINT = r"Skills that may fit:\n- code-review"  # as it is in a request's JSON
QUERY = "I lost my commits after a reset"
FOUND = "git-recovery"
MODEL_TOOLS = {"skill_search", "skill_get", "skill_list"}


def check(machine: Machine) -> dict[str, bool]:
    shutil.copytree(FIXTURES / "skills", machine.project / machine.skills_folder)
    machine.setup()
    first, last = machine.ask(PROMPT, machine.search_call(QUERY))
    tools = set(re.findall(r"skillsearch[_-]+([a-z_]*[a-z])", last.text))
    checks = {
        "search_answered": last.text.count(FOUND) > first.text.count(FOUND),
        "hook_tool_hidden": "skill_search" in tools and tools <= MODEL_TOOLS,
    }
    if not isinstance(machine, OpenCode):  # it has no hook that runs a command
        checks["one_hint"] = first.text.count(HINT) == 1
    return checks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for kind in MACHINES:
        parser.add_argument(f"--{kind.host}", dest=kind.host, type=Path, metavar="PATH", help="that host's program")
    options = vars(parser.parse_args())
    chosen = [kind for kind in MACHINES if options[kind.host]]
    if not chosen:
        parser.error("name the program of at least one host")
    outcomes = []
    with isolated_stand_in() as api, tempfile.TemporaryDirectory() as scratch:
        for kind in chosen:
            machine = kind(Path(scratch, kind.host), options[kind.host], api)
            checks = check(machine)
            version = machine.run(machine.program, "--version").splitlines()[0]
            print_figures(kind.host, {"version": version} | checks)
            outcomes += checks.values()
    if not all(outcomes):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
