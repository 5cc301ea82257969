"""Quick embedders, ways to observe a service, and what the tests run in other processes."""

import logging.handlers
import os
import re
import subprocess
import threading
import time
import zlib
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from skillsearch import SkillsService
from tests.resilience.scenarios import PROCESSES, Counting, answers

NOBODY = 65534


class WordHashes:
    """A user's own embedder, for tests that index many times over. It takes `pause` seconds for each skill."""

    fingerprint = "word-hashes"

    def __init__(self, pause=0.0):
        self.pause = pause

    def embed_documents(self, texts):
        time.sleep(self.pause * len(texts))
        return np.array([self.embed_query(text) for text in texts])

    def embed_query(self, text):
        slots = [zlib.crc32(word.encode()) % 64 for word in re.findall(r"\w+", text.lower())]
        return np.bincount(slots, minlength=64).astype(np.float32) + 1


class Held(WordHashes):
    """Stays inside its first batch until it is let go."""

    def __init__(self):
        super().__init__()
        self.inside = threading.Event()
        self.go = threading.Event()
        self.has_finished = False

    def embed_documents(self, texts):
        self.inside.set()
        self.go.wait(60)
        self.has_finished = True
        return super().embed_documents(texts)


def eventually(condition):
    """The limit only ends a test that would hang."""
    deadline = time.monotonic() + 60
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met


def record_scans(service, monkeypatch, also=lambda: None):
    """The thread of each scan from now on."""
    threads = []
    real_scan = service.folders.scan

    def scan():
        threads.append(threading.current_thread())
        also()
        return real_scan()

    monkeypatch.setattr(service.folders, "scan", scan)
    return threads


def record_processes(monkeypatch):
    """Each process that is started from now on."""
    started = []

    def start(*arguments, popen=subprocess.Popen, **options):
        started.append(popen(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", start)
    return started


def in_another_process(function, *arguments):
    with ProcessPoolExecutor(1, PROCESSES) as pool:
        return pool.submit(function, *arguments).result()


def load_and_count(root, cache, pause):
    counting = Counting(WordHashes(pause))
    with SkillsService(root, cache, counting) as service:
        return service.load().mode, counting.texts


def load_embedded(root, cache):
    with SkillsService(root, cache, WordHashes(), "chroma") as service:
        return service.load().mode


def load_until_killed(root, cache, stored, enough):
    def progress(stage, done, total):
        if stage == "embed" and done:
            stored.value = done
            enough.set()
            time.sleep(60)

    SkillsService(root, cache, WordHashes(), progress=progress).load()


def answer_with_full_disk(root, cache, queries, largest_file):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    return _answer_and_edit(root, cache, queries)


def answer_with_read_only_cache(root, cache, queries):
    if os.geteuid() == 0:  # root ignores permissions, and nobody else may be able to read this Python's modules
        _answer_and_edit(root, cache.with_name("to import everything"), queries)
        for path in [root.parent, *root.parent.rglob("*")]:
            os.chown(path, NOBODY, -1)
        os.seteuid(NOBODY)
    for path in [cache, *cache.rglob("*")]:
        path.chmod(0o500)
    return _answer_and_edit(root, cache, queries)


def _answer_and_edit(root, cache, queries):
    """The answers, the mode and whether a skill outlives its deletion, and what was logged."""
    log = logging.handlers.BufferingHandler(100)
    logging.getLogger("skillsearch").addHandler(log)
    edited = root / "git-recovery" / "SKILL.md"
    with SkillsService(root, cache, WordHashes()) as service:
        service.load()
        before = answers(service, queries)
        aside = edited.rename(root.with_name("aside"))
        report = service.load()
        after = report.mode, "git-recovery" in service.skills
        aside.rename(edited)
    return before, after, [record.getMessage() for record in log.buffer]
