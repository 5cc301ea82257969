"""Time and memory against the number of skills, each step in a fresh process. Writes scale.json and a plot.

    python -m benchmarks.scale [--data DIR] [--out DIR] [--work DIR] [--sizes N ...]

Past the data's own size, skills are copied with a tenth of their words changed. Queries use the real encoder, but the
skills' vectors are random ones of the same width: "index with vectors" is all the work but the encoder's, which is the
same for each skill. "The scan" is listing every file with its stat key. Memory is the peak resident size, with that
of any worker processes. It is measured on Linux only.
"""

import argparse
import logging
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.data import FIXTURES, read_queries, read_skills, write_skills
from benchmarks.peers import peak_megabytes
from benchmarks.timing import RESULTS, markdown_table, milliseconds, save
from skillsearch import SkillsService
from skillsearch.embedding.factory import open_embedder

CHANGED_WORDS = 0.1
SETTLE_S = 2.5  # a file saved moments ago is hashed at each load
EDITS, STARTS, QUERIES = 7, 3, 200
FIRST_ANSWER = """
import sys
from skillsearch import SkillsService
SkillsService(*sys.argv[1:], embedder=None).skill_search("review a pull request")
"""


class RandomVectors:
    """The default encoder for queries, and a stand-in for skills."""

    fingerprint = "random"

    def __init__(self, work):
        self.embed_query = open_embedder("default", work / "model").embed_query
        self._width = len(self.embed_query("width"))

    def embed_documents(self, texts):
        return np.array([np.random.default_rng(zlib.crc32(text.encode())).normal(size=self._width) for text in texts])


def multiply(skills, size):
    chance = random.Random(0)
    yield from chance.sample(skills, min(size, len(skills)))
    for number in range(len(skills), size):
        skill, suffix = skills[number % len(skills)], f"-copy{number // len(skills)}"
        words = skill["text"].split(" ")
        for place in chance.sample(range(len(words)), int(CHANGED_WORDS * len(words))):
            if words[place].isalpha():  # mostly to another of its words, and sometimes to a new one
                other = chance.choice(words)
                words[place] = (
                    other if other.isalpha() and chance.random() < 0.9 else words[place] + chance.choice("qxz")
                )
        text = re.sub(r"""(?m)^(name: *["']?[^"'\r\n]*)""", rf"\1{suffix}", " ".join(words), count=1)
        yield {"dir": skill["dir"] + suffix, "text": text}


def measure_load(service, name):
    """The time of a first load, and the peak memory of this process together with its workers at the time."""
    peaks, done = [], threading.Event()

    def sample():
        while not done.wait(0.2):
            with suppress(OSError, IndexError):  # a worker has just ended
                files = Path("/proc/self/task").glob("*/children")
                pids = ["self", *(pid for file in files for pid in file.read_text().split())]
                statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
                peaks.append(sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024)

    threading.Thread(target=sample, daemon=True).start()
    with service:
        took = milliseconds(service.load)
    done.set()
    return {f"{name}, ms": took, f"peak memory, {name}, MB": max([peak_megabytes() or 0, *peaks])}


def measure_keyword_index(root, cache):
    return measure_load(SkillsService(root, cache, embedder=None), "keyword index")


def measure_index_with_vectors(root, cache, work):
    return measure_load(SkillsService(root, cache, RandomVectors(work)), "index with vectors")


def measure_answering(root, cache, work, sets):
    with SkillsService(root, cache, RandomVectors(work)) as service:
        figures = {"load unchanged, ms": milliseconds(service.load)}
        service.warmup()
        for name in ("short", "prompts"):
            times = [milliseconds(service.skill_search, row["query"]) for row in sets[name][:QUERIES]]
            figures |= {f"p50 {name}, ms": median(times), f"p95 {name}, ms": float(np.percentile(times, 95))}
        figures["peak memory answering, MB"] = peak_megabytes()
        names = random.Random(0).choices(list(service.visible), k=QUERIES)
        return figures | {"get, ms": median(milliseconds(service.skill_get, name) for name in names)}


def measure_edits(root, cache, work):
    """Each edit changes a word near the start, so that the skill usually needs a new vector too."""
    reloads, beyond = [], []
    with SkillsService(root, cache, RandomVectors(work)) as service:
        service.load()
        for path in random.Random(0).choices(sorted(root.glob("*/SKILL.md")), k=EDITS):
            text = path.read_bytes()
            path.write_bytes(text.replace(b" the ", b" a ", 1) + b"\nOne more line.\n")
            start = time.perf_counter()
            scan_seconds = service._index.load(None).scan_seconds
            reloads.append(1000 * (time.perf_counter() - start))
            beyond.append(reloads[-1] - 1000 * scan_seconds)
            path.write_bytes(text)
            service.load()
    return {"reload after one edit, ms": median(reloads), "the same beyond the scan, ms": median(beyond)}


def measure_first_answer(root, cache):
    command = [sys.executable, "-c", FIRST_ANSWER, root, cache]
    times = [milliseconds(subprocess.run, command, check=True, stderr=subprocess.DEVNULL) for _ in range(STARTS)]
    return {"process start to a keyword answer, ms": median(times)}


def main():
    from benchmarks.plots import plot_time_against_size  # here, so that the measured processes do not hold it

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--work", type=Path, help="keep the generated skills here, for the next run")
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 500, 5000])
    options = parser.parse_args()
    skills, sets, results = read_skills(options.data), read_queries(options.data), {}
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), logging.disable, max_tasks_per_child=1) as fresh,
    ):
        work, cache = options.work or Path(folder), Path(folder, "cache")
        fresh.submit(build_model, work).result()
        for size in options.sizes:
            root = work / str(size)
            if not root.exists():
                write_skills(multiply(skills, size), work / "unfinished").rename(root)
            time.sleep(SETTLE_S)
            results[size] = fresh.submit(measure_keyword_index, root, cache).result()
            results[size] |= measure_first_answer(root, cache)
            shutil.rmtree(cache)
            results[size] |= fresh.submit(measure_index_with_vectors, root, cache, work).result()
            results[size] |= fresh.submit(measure_answering, root, cache, work, sets).result()
            results[size] |= fresh.submit(measure_edits, root, cache, work).result()
            shutil.rmtree(cache)
    print(markdown_table(results))
    save(options.out, "scale", results)
    plot_time_against_size(results, options.out / "time-size.png")


def build_model(work):
    RandomVectors(work)


if __name__ == "__main__":
    main()
