"""How often each fact and each of check's warnings fires, and how long checking takes.

python -m benchmarks.upkeep --data FOLDER [--work FOLDER] [--keyword]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.data import FIXTURES, skills_folder
from skillsearch.loading.bundled import read_skill_folder
from skillsearch.loading.discovery import Walker
from skillsearch.loading.facts import LABELS, find_facts

WARNINGS = ("too thin to route on", "still the template's")


def run(work: Path, *arguments: str | Path) -> tuple[float, list[str]]:
    """A whole process's seconds, and its lines."""
    environment, start = os.environ | {"SKILLSEARCH_CACHE_DIR": str(work / "cache")}, time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "skillsearch", *arguments], capture_output=True, env=environment)
    if not done.stdout and done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - start, done.stdout.decode().splitlines()


def show_facts(root: Path) -> None:
    skills = [{fact["kind"] for fact in find_facts(read_skill_folder(Path(path)))} for path, _ in Walker().walk(root)]
    counts = Counter(kind for kinds in skills for kind in kinds) | Counter(none=skills.count(set()))
    for kind in (*LABELS, "none"):
        print(f"{kind:22}{counts[kind]:6,} of {len(skills):,} skills ({counts[kind] / len(skills):.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=FIXTURES, help="a skills folder, or one with catalog.jsonl.gz")
    parser.add_argument("--work", type=Path, help="keeps the unpacked skills and their index between runs")
    parser.add_argument("--keyword", action="store_true", help="find overlaps without the model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = options.work or Path(temporary)
        root = skills_folder(options.data, work)
        show_facts(root)
        seconds, lines = run(work, "check", "--root", root)
        print(f"check: {seconds:.2f} s;", ", ".join(f"{sum(w in line for line in lines)} {w}" for w in WARNINGS))
        shared = ["--root", root, *["--keyword"] * options.keyword]
        run(work, "index", *shared)
        seconds, lines = run(work, "check", "--overlaps", *shared)
        copies = sum(line.endswith("(copies)") for line in lines)
        print(f"check --overlaps, once indexed: {seconds:.2f} s; {len(lines):,} pairs, of which {copies} are copies")


if __name__ == "__main__":
    main()
