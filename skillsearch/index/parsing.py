"""Reads skills into runs, a batch at a time, with the help of worker processes when there are many.

A worker is a new interpreter that imports only this module, so the host program is neither forked nor run again. Each
process claims a batch by making its folder, and leaves the result there. If a result is late, the parent reads
that batch itself, so a worker that fails costs only time.
"""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from skillsearch._util.arrays import ArrayFile, UnmappedFile, arrays_in_memory, write_arrays
from skillsearch._util.files import write_atomically
from skillsearch._util.paths import make_private
from skillsearch._util.process import usable_cores
from skillsearch.errors import SkillFileError
from skillsearch.index.builder import build_run
from skillsearch.index.manifest import Entry
from skillsearch.index.segment import FORMAT_VERSION
from skillsearch.index.terms import TermCounter
from skillsearch.loading.provider import FolderProvider
from skillsearch.skill import Reading, SkillProvider

BATCH_SKILLS = 200
MAX_RUN_CHARS = 4_000_000  # a batch of large skills makes several runs
MAX_HELD_BYTES = 16 << 20  # further runs go to the disk
SKILLS_PER_WORKER = 1000  # fewer would be read before it had started
WORKER_WAIT_S = 0.3  # about one batch
MAX_WORKERS = 3  # each takes up to 200 MB


class Task(NamedTuple):
    """A location to read."""

    position: int  # in the scan
    location: str
    unless: str | None  # its content hash when it was last read


class ParsedRun(NamedTuple):
    """What was new or changed among some tasks."""

    entries: list[tuple[int, Entry]]  # by position
    indexed: list[int]  # the position of each skill in `file`
    file: ArrayFile | UnmappedFile | None


class SkillReader:
    """Reads for one update. `scratch` is a new folder, which the caller removes. With None, nothing is written."""

    def __init__(self, scratch: Path | None) -> None:
        self._scratch = scratch
        self._counter = TermCounter()
        self._held_bytes = 0

    def read(self, provider: SkillProvider, tasks: Sequence[Task], report: Callable[[int], None]) -> list[ParsedRun]:
        """Read the tasks, and call `report` with the number done."""
        batches = [tasks[start : start + BATCH_SKILLS] for start in range(0, len(tasks), BATCH_SKILLS)]
        first_with_name: dict[str, int] = {}

        def read_here(batch: Sequence[Task]) -> list[ParsedRun]:
            parsed = _parse(provider, batch, first_with_name)
            return [ParsedRun(entries, list(readings), self._store(readings)) for entries, readings in parsed]

        results: dict[int, list[ParsedRun]] = {}
        with ExitStack() as stack:
            folder = self._scratch and _start_workers(provider, batches, self._scratch, stack)
            for number, batch in enumerate(batches):
                report(number * BATCH_SKILLS)
                if folder is None or _claim(folder / str(number)):
                    results[number] = read_here(batch)
            deadline = time.monotonic() + WORKER_WAIT_S
            for number, batch in enumerate(batches):
                if folder and number not in results:
                    results[number] = _worker_result(folder / str(number), deadline) or read_here(batch)
        return [run for number in sorted(results) for run in results[number]]

    def _store(self, readings: dict[int, Reading]) -> ArrayFile | UnmappedFile | None:
        if not readings:
            return None
        arrays = build_run(list(readings.values()), self._counter)
        self._held_bytes += sum(array.nbytes for array in arrays.values())
        if self._scratch and self._held_bytes > MAX_HELD_BYTES:
            path = self._scratch / os.urandom(8).hex()
            with suppress(OSError):
                write_arrays(path, FORMAT_VERSION, arrays, {})
                return UnmappedFile(path)
        return arrays_in_memory(FORMAT_VERSION, arrays, {})


def _parse(
    provider: SkillProvider, tasks: Sequence[Task], first_with_name: dict[str, int]
) -> Iterator[tuple[list[tuple[int, Entry]], dict[int, Reading]]]:
    """For each run, its entries and the skills to index. One that an earlier skill shadows is not indexed."""
    entries: list[tuple[int, Entry]] = []
    readings: dict[int, Reading] = {}
    chars = 0
    for position, location, unless in tasks:
        try:
            reading = provider.read(location, unless)
        except SkillFileError as error:
            is_transient = isinstance(error.__cause__, OSError)
            entries.append((position, Entry(None, "", "", [(location, str(error), error.line)], is_transient)))
            continue
        if reading is None or reading.content_hash == unless:
            continue
        skill = reading.skill
        notices = [(str(path), message, line) for path, message, line in reading.warnings]
        entries.append((position, Entry(reading.content_hash, skill.name, skill.digest, notices)))
        if first_with_name.setdefault(skill.name, position) >= position:
            readings[position] = reading
            chars += len(skill.body) + len(skill.description)
        if chars > MAX_RUN_CHARS:
            yield entries, readings
            entries = []
            readings = {}
            chars = 0
    yield entries, readings


def _start_workers(
    provider: SkillProvider, batches: list[Sequence[Task]], scratch: Path, stack: ExitStack
) -> Path | None:
    """Start as many as will help, to be ended by `stack`. Returns the folder that they work in, if there are any."""
    count = min(usable_cores() - 1, MAX_WORKERS, sum(map(len, batches)) // SKILLS_PER_WORKER)
    # In a frozen or embedded interpreter, `sys.executable` is the host program. A user's provider may be defined in it.
    is_python = Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")
    if count < 1 or not is_python or type(provider) is not FolderProvider:
        return None
    import subprocess

    folder = scratch / os.urandom(4).hex()
    try:
        job = make_private(folder) / "job"
        job.write_bytes(pickle.dumps((FORMAT_VERSION, provider, batches, folder)))
        for _ in range(count):
            with job.open("rb") as stdin:
                worker = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"from {__name__} import work; work()"],
                    stdin=stdin,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
            stack.enter_context(worker)
            stack.callback(worker.kill)
    except (OSError, pickle.PicklingError, AttributeError, TypeError):  # pickle raises the last two as well
        return None
    return folder


def _claim(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700)
    except OSError:
        return False
    return True


def _worker_result(folder: Path, deadline: float) -> list[ParsedRun] | None:
    while True:
        with suppress(OSError):
            runs = []
            for number, (stored, indexed) in enumerate(json.loads((folder / "result").read_bytes())):
                entries = [(position, Entry(*entry)) for position, entry in stored]
                runs.append(ParsedRun(entries, indexed, UnmappedFile(folder / str(number))))
            return runs
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.005)


def work() -> None:
    """The main function of a worker, which gets its job on stdin."""
    version, provider, batches, folder = pickle.load(sys.stdin.buffer)
    counter = TermCounter()
    first_with_name: dict[str, int] = {}
    parent = os.getppid()
    for number, batch in enumerate(batches):
        if version != FORMAT_VERSION or os.getppid() != parent:  # the package was upgraded, or the parent killed
            return
        claimed = folder / str(number)
        if _claim(claimed):
            result: list[object] = []
            for entries, readings in _parse(provider, batch, first_with_name):
                write_arrays(claimed / str(len(result)), version, build_run(list(readings.values()), counter), {})
                result.append((entries, list(readings)))
            write_atomically(claimed / "result", [json.dumps(result).encode()], private=True, durable=False)
