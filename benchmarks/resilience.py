"""Kills, crowds and a shared Chroma server, at length: python -m benchmarks.resilience [--data DIR]"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from benchmarks.data import FIXTURES, read_queries, read_skills
from skillsearch.embedding.factory import open_embedder
from tests.resilience.scenarios import kill_while_indexing, search_during_edits, share_a_server
from tests.stores.chroma_server import ChromaServer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--skills", type=int, default=200, help="how many to use for the kills and the crowd")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--edits", type=int, default=100)
    options = parser.parse_args()
    skills, chance = read_skills(options.data), random.Random(0)
    some = chance.sample(skills, min(options.skills, len(skills)))
    queries = [row["query"] for rows in read_queries(options.data).values() for row in rows]
    queries = chance.sample(queries, min(200, len(queries)))
    with tempfile.TemporaryDirectory() as folder, ChromaServer(Path(folder, "chroma")) as server:
        work = Path(folder)
        figures = {
            "kills": kill_while_indexing(some, queries[:20], work / "kills", "default", options.kills),
            "crowd": search_during_edits(some, queries, work / "crowd", "default", options.edits),
            "server": share_a_server(skills, queries, work, open_embedder("default", work / "model"), server.spec),
        }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
