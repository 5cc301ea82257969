"""Time and memory against the number of skills, each step in a fresh process. Writes scale.json and a plot.

Past the data's own size, skills are copied with a tenth of their words changed. Queries use the real encoder, but the
skills' vectors are random ones of the same width: "index with vectors" is all the work but the encoder's, which is the
same for each skill. "The scan" is listing every file with its stat key. Memory is the peak resident size, with that
of any worker processes. It is measured on Linux only.
"""

import logging
import random
import subprocess
import sys
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.data import SETTLE_S, multiply, read_queries, read_skills, write_skills
from benchmarks.harness import argument_parser, in_fresh_process, milliseconds, work_folder
from benchmarks.peers import peak_megabytes
from benchmarks.reports import plot_time_against_size, print_table, save
from skillsearch import SkillsService
from skillsearch.embedding.factory import open_embedder

EDITS = 7
STARTS = 3
QUERIES = 200
FIRST_ANSWER = """
import sys
from skillsearch import SkillsService
SkillsService(sys.argv[1], embedder=None).skill_search("review a pull request")
"""


class RandomVectors:
    """The default encoder for queries, and a stand-in for skills."""

    fingerprint = "random"

    def __init__(self, work):
        self.embed_query = open_embedder("default", work / "model").embed_query
        self._width = len(self.embed_query("width"))

    def embed_documents(self, texts):
        return np.array([np.random.default_rng(zlib.crc32(text.encode())).normal(size=self._width) for text in texts])


def build_model(work):
    RandomVectors(work)


def measure_load(service, name):
    """The time of a first load, and the peak memory of this process together with its workers at the time."""
    peaks = []
    done = threading.Event()

    def watch_memory():
        while not done.wait(0.2):
            with suppress(OSError, IndexError, TypeError):  # a worker has just ended
                files = Path("/proc/self/task").glob("*/children")
                workers = [pid for file in files for pid in file.read_text().split()]
                peaks.append(sum(map(peak_megabytes, ["self", *workers])))

    threading.Thread(target=watch_memory, daemon=True).start()
    with service:
        taken = milliseconds(service.load)
    done.set()
    return {f"{name}, ms": taken, f"peak memory, {name}, MB": max([peak_megabytes() or 0, *peaks])}


def measure_keyword_index(root):
    return measure_load(SkillsService(root, embedder=None), "keyword index")


def measure_index_with_vectors(root, work):
    return measure_load(SkillsService(root, embedder=RandomVectors(work)), "index with vectors")


def measure_answering(root, work, sets):
    with SkillsService(root, embedder=RandomVectors(work)) as service:
        figures = {"load unchanged, ms": milliseconds(service.load)}
        service.warmup()
        for name in ("short", "prompts"):
            times = [milliseconds(service.skill_search, row["query"]) for row in sets[name][:QUERIES]]
            figures[f"p50 {name}, ms"] = median(times)
            figures[f"p95 {name}, ms"] = float(np.percentile(times, 95))
        figures["peak memory answering, MB"] = peak_megabytes()
        names = random.Random(0).choices(list(service.visible), k=QUERIES)
        figures["get, ms"] = median(milliseconds(service.skill_get, name) for name in names)
    return figures


def measure_edits(root, work):
    """Each edit changes a word near the start, so that the skill usually needs a new vector too."""
    reloads = []
    beyond_scans = []
    with SkillsService(root, embedder=RandomVectors(work)) as service:
        service.load()
        for path in random.Random(0).choices(sorted(root.glob("*/SKILL.md")), k=EDITS):
            text = path.read_bytes()
            path.write_bytes(text.replace(b" the ", b" a ", 1) + b"\nOne more line.\n")
            start = time.perf_counter()
            scan_seconds = service._index.load(None).scan_seconds
            seconds = time.perf_counter() - start
            reloads.append(1000 * seconds)
            beyond_scans.append(1000 * (seconds - scan_seconds))
            path.write_bytes(text)
            service.load()
    return {"reload after one edit, ms": median(reloads), "the same beyond the scan, ms": median(beyond_scans)}


def measure_first_answer(root):
    command = [sys.executable, "-c", FIRST_ANSWER, root]
    times = [milliseconds(subprocess.run, command, check=True, stderr=subprocess.DEVNULL) for _ in range(STARTS)]
    return {"process start to a keyword answer, ms": median(times)}


def quietly(measure, *arguments):
    logging.disable()  # about the data's broken skills
    return measure(*arguments)


def measure_size(root, work, sets):
    """Each of the two indexes starts from an empty cache."""
    with work_folder():
        figures = in_fresh_process(quietly, measure_keyword_index, root)
        figures |= measure_first_answer(root)
    with work_folder():
        figures |= in_fresh_process(quietly, measure_index_with_vectors, root, work)
        figures |= in_fresh_process(quietly, measure_answering, root, work, sets)
        figures |= in_fresh_process(quietly, measure_edits, root, work)
    return figures


def main():
    parser = argument_parser(__doc__, "--work", "--out")
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 500, 5000])
    options = parser.parse_args()
    skills = read_skills(options.data)
    sets = read_queries(options.data)
    results = {}
    with work_folder(options.work) as work:
        in_fresh_process(build_model, work)
        for size in options.sizes:
            root = work / str(size)
            if not root.exists():
                write_skills(multiply(skills, size), work / "unfinished").rename(root)
            time.sleep(SETTLE_S)
            results[size] = measure_size(root, work, sets)
    print_table(results)
    save(results, options.out / "scale.json")
    plot_time_against_size(results, options.out / "time-size.png")


if __name__ == "__main__":
    main()
