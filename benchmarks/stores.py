"""The local store alone: what its approximate search saves and loses, and what an edit costs, at several sizes.

python -m benchmarks.stores [--data DIR] [--sizes N ...]

The skills of --data are embedded. Larger sizes are filled with blends of their vectors, each with some noise.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.data import FIXTURES, read_queries, read_skills
from benchmarks.timing import markdown_table
from skillsearch.embedding.factory import open_embedder
from skillsearch.stores.base import Keys
from skillsearch.stores.local import LocalStore
from skillsearch.stores.matrix import ExactMatrix

QUERIES, RESULTS, CHECKED, EDITS, BATCH = 200, 30, 10, 9, 2000


def filled(real: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    pairs = random.integers(len(real), size=(2, max(size - len(real), 0)))
    noise = random.standard_normal((pairs.shape[1], real.shape[1]), np.float32) * real.std(axis=0)
    vectors = np.concatenate([real[:size], 0.7 * real[pairs[0]] + 0.3 * real[pairs[1]] + 0.6 * noise])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def milliseconds(work, *arguments) -> float:
    started = time.thread_time()
    work(*arguments)
    return 1000 * (time.thread_time() - started)


def measure(vectors: np.ndarray, queries: np.ndarray, folder: Path, random: np.random.Generator) -> dict:
    store, exact = LocalStore(folder), ExactMatrix(vectors)
    keys = np.frombuffer(random.bytes(16 * len(vectors)).hex().encode(), "S32")
    for start in range(0, len(keys), BATCH):
        store.put("model", Keys(keys[start : start + BATCH]), vectors[start : start + BATCH])
    writing = milliseconds(store.select, "model", Keys(keys), "catalog")
    chosen = store.select("model", Keys(keys), "catalog")

    def edit():
        key = random.bytes(16).hex()
        store.put("model", [key], vectors[:1])
        assert store.select("model", Keys(np.insert(keys, random.integers(len(keys)), key)), "catalog")

    found = [np.isin(exact.nearest(query, CHECKED), chosen.nearest(query, RESULTS)) for query in queries]
    return {
        "exact search, ms": median(milliseconds(exact.nearest, query, RESULTS) for query in queries),
        "the store's search, ms": median(milliseconds(chosen.nearest, query, RESULTS) for query in queries),
        f"of the true top {CHECKED} found, %": 100 * float(np.mean(found)),
        "exact search reads, MB": vectors.nbytes / 1e6,
        "writing the matrix, ms": writing,
        "one edit, ms": median(milliseconds(edit) for _ in range(EDITS)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--sizes", type=int, nargs="+", default=[5000, 50_000])
    options, random = parser.parse_args(), np.random.default_rng(0)
    requests = [row["query"] for rows in read_queries(options.data).values() for row in rows]
    with tempfile.TemporaryDirectory() as work:
        encoder = open_embedder("default", Path(work))
        real = encoder.embed_documents([skill["text"][:1200] for skill in read_skills(options.data)])
        queries = np.array([encoder.embed_query(text) for text in requests[:: max(len(requests) // QUERIES, 1)]])
        queries -= queries.mean(axis=0)  # as the ranker centres a query
        report = {
            f"{size:,} skills": measure(filled(real, size, random), queries, Path(work, str(size)), random)
            for size in options.sizes
        }
    print(markdown_table(report))


if __name__ == "__main__":
    main()
