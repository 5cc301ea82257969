"""Time and memory against catalog size, each size in fresh processes. Writes scale.json and a plot.

    python -m benchmarks.scale [--data DIR] [--out DIR] [--sizes N ...]

Past the data's own size, skills are copied with a tenth of their words changed, and a copy's vector is its original's
with noise. Vectors are made beforehand, so "index" is all the work but the encoder's, which is the same for each skill.
"""

import argparse
import random
import re
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.data import FIXTURES, read_queries, read_skills, write_skills
from benchmarks.peers import peak_megabytes
from benchmarks.timing import RESULTS, markdown_table, milliseconds, save
from skillsearch import SkillsService
from skillsearch.embedding.factory import open_embedder
from skillsearch.index.documents import document_text

CHANGED_WORDS, NOISE, SETTLE_S = 0.1, 0.01, 2.5
COPY = " copy"


class PerturbedVectors:
    """The default encoder for queries, and remembered vectors for skills."""

    fingerprint = "perturbed"

    def __init__(self, work):
        self.embed_query = open_embedder("default", work / "model").embed_query
        self._path = work / "vectors.npz"

    def embed_documents(self, texts):
        if not hasattr(self, "_known"):
            with np.load(self._path) as saved:
                self._known = dict(zip(saved["titles"].tolist(), saved["vectors"], strict=True))
        return np.array([self._vector(text) for text in texts])

    def _vector(self, text):
        original, is_copy, _ = _title(text).partition(COPY)
        vector = self._known.get(original, next(iter(self._known.values())))
        return vector + np.random.default_rng(zlib.crc32(text.encode())).normal(0, NOISE * bool(is_copy), len(vector))


def _title(text):
    return text.partition(": ")[0]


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


def remember_vectors(skills, work):
    with SkillsService(write_skills(skills, work / "originals"), work / "model", embedder=None) as service:
        texts = [document_text(skill) for skill in service.skills.values()]
    vectors = open_embedder("default", work / "model").embed_documents(texts)
    np.savez(work / "vectors.npz", titles=[*map(_title, texts)], vectors=vectors)


def measure_indexing(root, work):
    with SkillsService(root, work / f"keyword-{root.name}", embedder=None) as service:
        figures = {"keyword index, ms": milliseconds(service.load), "peak memory indexing, MB": peak_megabytes()}
        reloads = []
        for skill in random.Random(0).choices(list(service.skills.values()), k=5):
            skill.path.write_bytes(skill.path.read_bytes() + b"\nOne more line.\n")
            reloads.append(milliseconds(service.load))
        figures["reload after one edit, ms"] = median(reloads)
    time.sleep(SETTLE_S)
    with SkillsService(root, work / f"hybrid-{root.name}", PerturbedVectors(work)) as service:
        return figures | {"index with vectors, ms": milliseconds(service.load)}


def measure_answering(root, work, sets):
    with SkillsService(root, work / f"hybrid-{root.name}", PerturbedVectors(work)) as service:
        figures = {"load unchanged, ms": milliseconds(service.load)}
        service.warmup()
        for name in ("short", "prompts"):
            times = [milliseconds(service.skill_search, row["query"]) for row in sets[name]]
            figures[f"p50 {name}, ms"] = median(times)
        figures["peak memory answering, MB"] = peak_megabytes()
        names = random.Random(0).choices(list(service.visible), k=200)
        return figures | {"get, ms": median(milliseconds(service.skill_get, name) for name in names)}


def main():
    from benchmarks.plots import plot_time_against_size  # here, so that the measured processes do not hold it

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 500, 4591, 50_000])
    options = parser.parse_args()
    skills, sets, results = read_skills(options.data), read_queries(options.data), {}
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        work = Path(folder)
        remember_vectors(skills, work)
        for size in options.sizes:
            root = write_skills(multiply(skills, size), work / str(size))
            time.sleep(SETTLE_S)  # a file saved moments ago is hashed at each load
            results[size] = fresh.submit(measure_indexing, root, work).result()
            results[size] |= fresh.submit(measure_answering, root, work, sets).result()
    print(markdown_table(results))
    save(options.out, "scale", results)
    plot_time_against_size(results, options.out / "time-size.png")


if __name__ == "__main__":
    main()
