"""Times a git source's first keyword answer beside `git clone` plus bm25s, then the commands that tend its skills.

It fails if the first answer takes over twice the peer's time.
"""

import os
import random
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.data import REPOSITORY, commit, read_skills, write_skills
from benchmarks.harness import argument_parser, milliseconds, run, take_turns, work_folder
from skillsearch import SkillCatalog

QUERY = "review a pull request"
TARGET_RATIO = 2
TEAM_SKILLS = 200
PEER = """
import subprocess, sys
from pathlib import Path
from benchmarks.peers import Bm25s
url, query = sys.argv[1:]
subprocess.run(["git", "clone", "--quiet", "--depth=1", url, "clone"], check=True)
peer = Bm25s(Path("clone/skills"), Path("index"))
peer.index()
peer.open()
assert peer.search(query)
"""
OURS = """
import sys
from skillsearch import SkillCatalog
url, query = sys.argv[1:]
catalog = SkillCatalog(embedder=None)
catalog.add_source(url)
assert catalog.search(query, min_score=0)["results"]
"""


def measure_first_answer(skills: list[dict], rounds: int, work: Path) -> float:
    """Whole processes, each with an empty cache. Returns our time over the peer's."""
    source = work / "source"
    write_skills(skills, source / "skills")
    commit(source)

    def cold_start(script):
        folder = Path(tempfile.mkdtemp(dir=work))
        environment = os.environ | {"SKILLSEARCH_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": str(REPOSITORY)}
        return run(sys.executable, "-c", script, source.as_uri(), QUERY, cwd=folder, env=environment).milliseconds

    times = take_turns({"peer": partial(cold_start, PEER), "ours": partial(cold_start, OURS)}, rounds)
    peer = median(times["peer"])
    ours = median(times["ours"])
    print(f"{len(skills):,} skills, median of {rounds}")
    print(f"git clone + bm25s, to the first answer  {peer:6.0f} ms")
    print(f"add_source, to the first answer         {ours:6.0f} ms  {ours / peer:.2f}x (target: {TARGET_RATIO}x)")
    return ours / peer


def measure_team(skills: list[dict], work: Path) -> None:
    """In-process times for a team's skills, exported to a second host."""
    skills = skills[:: max(len(skills) // TEAM_SKILLS, 1)][:TEAM_SKILLS]
    source = work / "team-source"
    write_skills(skills, source / "skills")
    chance = random.Random(0)
    rows = [str(chance.randrange(150)) for _ in range(58_000)]  # few distinct lines: the worst case for a diff
    table = source / "skills" / skills[0]["dir"] / "values.csv"
    table.write_text("\n".join(rows))
    commit(source)
    catalog = SkillCatalog(work / "team", embedder=None)
    catalog.add_source(source.as_uri(), name="team")
    catalog.export_to_disk(["codex"])

    def report(job: str, action, *arguments) -> None:
        print(f"{job:39} {milliseconds(action, *arguments):6.0f} ms")

    report(f"install {len(skills)} skills", catalog.install_many, ["team@*"], True)
    report("verify them and their copies", catalog.verify)
    report("update, nothing changed", catalog.update)
    rows[::10] = [str(chance.randrange(150)) for _ in rows[::10]]
    table.write_text("\n".join(rows))
    commit(source)
    report("update, a 190 KB table changed", catalog.update)
    for path in source.glob("skills/*/SKILL.md"):
        path.write_bytes(path.read_bytes() + b"\nOne more line.\n")
    commit(source)
    report("update, every skill changed", catalog.update)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    skills = read_skills(options.data)
    with work_folder() as work:
        ratio = measure_first_answer(skills, options.rounds, work)
        measure_team(skills, work)
    return 0 if ratio <= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
