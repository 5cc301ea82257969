"""What running a benchmark takes: its command line, folders, processes and clock."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import skillsearch
from benchmarks.data import FIXTURES

SKILLSEARCH = [sys.executable, "-P", "-m", "skillsearch"]
IMPORT_NUMPY = [sys.executable, "-c", "import numpy"]  # the baseline for a start
SHARED_FLAGS = {
    "--work": {"type": Path, "help": "keep the skills and indexes here, for the next run on the same data"},
    "--out": {"type": Path, "default": Path(__file__).with_name("results"), "help": "write the results here"},
    "--keyword": {
        "dest": "embedder",
        "action": "store_const",
        "const": None,
        "default": "default",
        "help": "run without the model",
    },
}


class Finished(NamedTuple):
    output: str
    milliseconds: float  # of the whole process


def argument_parser(description: str, *flags: str, runs_on_fixtures: bool = True) -> argparse.ArgumentParser:
    """A parser with `--data`, and the named `SHARED_FLAGS`."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=FIXTURES, required=not runs_on_fixtures, help="the data's folder")
    for flag in flags:
        parser.add_argument(flag, **SHARED_FLAGS[flag])
    return parser


@contextmanager
def work_folder(kept: Path | None = None) -> Iterator[Path]:
    """`kept`, or a temporary folder. From here on skillsearch has its cache there, and starts with no state."""
    with tempfile.TemporaryDirectory() as scratch:
        work = (kept or Path(scratch)).absolute()
        work.mkdir(parents=True, exist_ok=True)
        os.environ["SKILLSEARCH_CACHE_DIR"] = str(work / "cache")
        os.environ["SKILLSEARCH_STATE_DIR"] = str(Path(scratch, "state"))
        yield work


def keep_bytecode(work: Path) -> None:
    """An installed package is not compiled again at each start, so the processes started from here on are not."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(work / "bytecode")


@contextmanager
def loaded_service(root: Path, embedder, examples=(), learn=False) -> "Iterator[skillsearch.SkillsService]":
    """One that learns starts having learned nothing."""
    with (
        tempfile.TemporaryDirectory() as project,
        skillsearch.SkillsService(
            root.absolute(), embedder=embedder, examples=examples, learn=learn, cwd=project
        ) as service,
    ):
        service.load()
        yield service


def run(*command: str | Path, reports_findings: bool = False, **options) -> Finished:
    """A failure ends the benchmark. With `reports_findings`, a command that printed something has not failed."""
    start = time.perf_counter()
    process = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    taken = 1000 * (time.perf_counter() - start)
    if process.returncode and not (reports_findings and process.stdout):
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{process.stderr}")
    return Finished(process.stdout, taken)


def in_fresh_process(function: Callable, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def milliseconds(call: Callable, *arguments, **options) -> float:
    start = time.perf_counter()
    call(*arguments, **options)
    return 1000 * (time.perf_counter() - start)


def take_turns(measures: dict[str, Callable], rounds: int) -> dict[str, list]:
    """What each measure gave in each round. They alternate, so that a busy moment slows all of them."""
    results = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            results[name].append(measure())
    return results
