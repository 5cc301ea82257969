"""Time a git source's first keyword answer beside `git clone` plus bm25s, then the commands that tend its skills.

python -m benchmarks.sources --data DIR
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import FIXTURES, read_skills, write_skills
from benchmarks.timing import milliseconds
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


class CountingEmbedder:
    """Stands in for the model, since only the number of texts is measured."""

    fingerprint = "counting"
    texts = 0

    def embed_documents(self, texts):
        self.texts += len(texts)
        return np.random.default_rng(self.texts).normal(size=(len(texts), 16))

    def embed_query(self, text):
        return np.ones(16)


def commit(repository: Path) -> None:
    author = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for command in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "Skills"], ["repack", "-adq"]):
        subprocess.run(["git", "-c", "core.autocrlf=false", *command], cwd=repository, check=True)


def cold_start(script: str, url: str, work: Path) -> float:
    """A whole process, with an empty cache."""
    folder = Path(tempfile.mkdtemp(dir=work))
    environment = os.environ | {"SKILLSEARCH_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": str(FIXTURES.parent)}
    command = [sys.executable, "-c", script, url, QUERY]
    return milliseconds(subprocess.run, command, cwd=folder, env=environment, check=True)


def measure(data: Path, rounds: int, work: Path) -> bool:
    os.environ["SKILLSEARCH_STATE_DIR"] = str(work / "state")
    skills, source = read_skills(data), work / "source"
    write_skills(skills, source / "skills")
    commit(source)
    times = [[cold_start(script, source.as_uri(), work) for script in (PEER, OURS)] for _ in range(rounds)]
    peer, ours = map(statistics.median, zip(*times, strict=True))
    print(f"{len(skills):,} skills, median of {rounds}")
    print(f"git clone + bm25s, to the first answer  {peer:6.0f} ms")
    print(f"add_source, to the first answer         {ours:6.0f} ms  {ours / peer:.2f}x (target: {TARGET_RATIO}x)")

    embedder = CountingEmbedder()
    (work / "project").mkdir()
    with SkillCatalog(work / "project", work / "cache", embedder) as catalog:
        catalog.add_source(source.as_uri())
        catalog.index_sources()
        changed = source / "skills" / skills[0]["dir"] / "SKILL.md"
        changed.write_text(f"---\nname: {changed.parent.name}\ndescription: Something else.\n---\n", "utf-8")
        commit(source)
        before = embedder.texts
        sync = milliseconds(catalog.sync_sources) + milliseconds(catalog.index_sources)
        embedded = embedder.texts - before
        print(f"sync and index, one skill changed       {sync:6.0f} ms  {embedded} embedded (target: 1)")
    return ours <= TARGET_RATIO * peer and embedded == 1


def measure_team(data: Path, work: Path) -> None:
    """In-process times for a team's skills, exported to a second host."""
    skills, source = read_skills(data), work / "team-source"
    skills = skills[:: max(len(skills) // TEAM_SKILLS, 1)][:TEAM_SKILLS]
    write_skills(skills, source / "skills")
    table, numbers = source / "skills" / skills[0]["dir"] / "values.csv", random.Random(0)
    rows = [str(numbers.randrange(150)) for _ in range(58_000)]  # few distinct lines: the worst case for a diff
    table.write_text("\n".join(rows))
    commit(source)
    catalog = SkillCatalog(work / "team", work / "cache", embedder=None)
    catalog.add_source(source.as_uri(), name="team")
    catalog.export_to_disk(["codex"])

    def report(job: str, action, *arguments) -> None:
        print(f"{job:39} {milliseconds(action, *arguments):6.0f} ms")

    report(f"install {len(skills)} skills", catalog.install_many, ["team@*"], True)
    report("verify them and their copies", catalog.verify)
    report("update, nothing changed", catalog.update)
    rows[::10] = [str(numbers.randrange(150)) for _ in rows[::10]]
    table.write_text("\n".join(rows))
    commit(source)
    report("update, a 190 KB table changed", catalog.update)
    for path in source.glob("skills/*/SKILL.md"):
        path.write_bytes(path.read_bytes() + b"\nOne more line.\n")
    commit(source)
    report("update, every skill changed", catalog.update)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        on_target = measure(options.data, options.rounds, Path(work))
        measure_team(options.data, Path(work))
    return 0 if on_target else 1


if __name__ == "__main__":
    sys.exit(main())
