"""Kills, crowds and a shared Chroma server."""

import logging
import multiprocessing
import random
import shutil
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

from skillsearch import SkillsService

PROCESSES = multiprocessing.get_context("forkserver" if "fork" in multiprocessing.get_all_start_methods() else "spawn")
PROCESSES.set_forkserver_preload(
    ["filelock", "skillsearch.service", "skillsearch.index.vectors", "skillsearch.index.update", "httpx", "pytest"]
)
PASSING = "---\nname: passing-{0}\ndescription: Herds zebras across the savanna, number {0}.\n---\nWalk slowly.\n"


class Counting:
    """An embedder that notes which texts it was given."""

    def __init__(self, embedder):
        self._embedder = embedder
        self.texts = []
        self.fingerprint = embedder.fingerprint
        self.embed_query = embedder.embed_query

    def embed_documents(self, texts):
        self.texts += texts
        return self._embedder.embed_documents(texts)


def write_skills(skills, root):
    for skill in skills:
        file = root / skill["dir"] / "SKILL.md"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(skill["text"].encode())
    return root


def answers(service, queries):
    return [service.skill_search(query, min_score=0) for query in queries]


def forget_index(cache):
    for name in ("indexes", "vectors"):
        shutil.rmtree(cache / name, ignore_errors=True)


def kill_while_indexing(skills, queries, work, embedder, kills):
    """Half the runs start from nothing. The rest start from an index that lacks, or still has, some of the skills."""
    root = work / "skills"
    cache = work / "cache"
    chance = random.Random(0)
    optional = skills[::10]

    def arrange(whole):
        write_skills(skills, root)
        if not whole:
            for skill in optional:
                shutil.rmtree(root / skill["dir"])

    def outcome():
        with SkillsService(root, cache, embedder) as service:
            return service.load().mode, service.skill_list(), answers(service, queries)

    def index(kill_after=None):
        started = PROCESSES.Event()
        process = PROCESSES.Process(target=_index, args=(root, cache, embedder, started))
        process.start()
        started.wait(60)
        start = time.monotonic()
        process.join(kill_after)
        process.kill()
        process.join()
        return time.monotonic() - start, process.exitcode

    clean = {}
    seconds = {}
    for whole in (False, True):
        arrange(whole)
        forget_index(cache)
        clean[whole] = outcome()
    killed = wrong = 0
    while killed < kills:
        cold = killed % 2 == 0
        whole = not whole
        arrange(whole)
        if cold:
            forget_index(cache)
        known = seconds.get((cold, whole))
        took, code = index(known and chance.uniform(0, known))
        if code == 0:
            seconds[cold, whole] = took
        else:
            killed += 1
        if code == 1 or outcome() != clean[whole]:
            wrong += 1
    return {"kills": killed, "wrong": wrong, "mode": clean[True][0]}


def _index(root, cache, embedder, started):
    started.set()
    SkillsService(root, cache, embedder).load()


def search_during_edits(skills, queries, work, embedder, edits, searchers=8):
    """Each edit adds a skill and deletes the one before it. An error in any process is raised here."""
    root = write_skills(skills, work / "skills")
    cache = work / "cache"
    deleted = PROCESSES.Value("i", 0)
    ready = PROCESSES.Barrier(searchers + 1)
    with (
        SkillsService(root, cache, embedder) as editor,
        ProcessPoolExecutor(searchers, PROCESSES, _share, (deleted, ready)) as pool,
    ):
        editor.load()
        names = {*editor.skills, *(f"passing-{number}" for number in range(edits + 1))}
        runs = [pool.submit(_search, root, cache, embedder, queries, names) for _ in range(searchers)]
        try:
            ready.wait(120)
            for number in range(edits + 1):
                write_skills([{"dir": f"passing-{number}", "text": PASSING.format(number)}], root)
                shutil.rmtree(root / f"passing-{number - 1}", ignore_errors=True)
                editor.load()
                deleted.value = number
        finally:
            deleted.value = -1
        counts = [run.result() for run in runs]
    return {key: sum(run[key] for run in counts) for key in counts[0]}


_shared = []


def _share(*values):
    _shared.extend(values)


def _search(root, cache, embedder, queries, names):
    logging.disable(logging.WARNING)  # a skill that is deleted while it is read is reported
    deleted, ready = _shared
    counts = dict.fromkeys(["saw_new", "never_existed", "deleted_yet_seen"], 0)
    ready.wait(120)
    with SkillsService(root, cache, embedder) as service:
        while (gone := deleted.value) >= 0:
            service.load(timeout=0)
            for query in ("herd zebras across the savanna", random.choice(queries)):
                found = [hit["name"] for hit in service.skill_search(query)["results"]]
                passing = [int(name.removeprefix("passing-")) for name in found if name.startswith("passing-")]
                if passing:
                    counts["saw_new"] += 1
                counts["never_existed"] += len(set(found) - names)
                counts["deleted_yet_seen"] += sum(number < gone for number in passing)
    return counts


def share_a_server(skills, queries, work, embedder, spec):
    """Two workers with empty caches and their own copies of the skills, then the local store."""
    figures = {"queries": len(queries)}
    firsts = {}
    for name, store in (("first", spec), ("second", spec), ("local", "local")):
        counting = Counting(embedder)
        with SkillsService(write_skills(skills, work / name), work / f"{name}-cache", counting, store) as service:
            service.load()
            figures[name] = {"embedded": len(counting.texts)}
            results = answers(service, queries)
        firsts[name] = [(result["mode"], [hit["name"] for hit in result["results"][:1]]) for result in results]
    same = [
        ours == theirs and ours[0] == "hybrid" for ours, theirs in zip(firsts["local"], firsts["second"], strict=True)
    ]
    return figures | {"same_first_result": statistics.fmean(same)}
