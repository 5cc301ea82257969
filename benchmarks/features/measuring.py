"""Runs the cases. A group yields each as (feature, interface, call) or (feature, interface, call, inputs)."""

import asyncio
import inspect
import logging
import os
import sys
import tempfile
import time
from contextlib import chdir
from itertools import islice, repeat
from pathlib import Path
from statistics import median

from benchmarks.features import in_process, processes
from benchmarks.features.project import ROUNDS, Project

LEAST_ROUNDS, CASE_S = 3, 1.0
# The adapters go last: their frameworks stay in memory, and slow every garbage collection.
GROUPS = [in_process.service, processes.commands, processes.mcp, processes.http]
GROUPS += [in_process.agents, processes.reports, processes.catalog, in_process.adapters]


def median_ms(loop, call, inputs=None) -> float:
    """Making the next input is not timed, so it can edit a file or undo the last call."""
    times = []
    for argument in islice(repeat(None) if inputs is None else inputs, ROUNDS + 1):
        start = time.perf_counter()
        result = call(argument)
        if inspect.isawaitable(result):
            result = loop.run_until_complete(result)
        times.append(time.perf_counter() - start)
        assert not (isinstance(result, dict) and (result.get("error") or result.get("found") is False)), result
        if len(times) > LEAST_ROUNDS and sum(times[1:]) > CASE_S:
            break
    return 1000 * median(times[1:])


def measure(data: Path, size: int, work: Path, only: list[str]) -> dict:
    logging.disable(logging.WARNING)  # about the data's broken skills, at every load
    figures = {}
    with tempfile.TemporaryDirectory() as state, asyncio.Runner() as runner:
        os.environ.update(SKILLSEARCH_CACHE_DIR=str(work / "cache"), SKILLSEARCH_STATE_DIR=state)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is not compiled again at each start
        os.environ["PYTHONPYCACHEPREFIX"] = str(work / "bytecode")
        project = Project(data, size, work)
        with chdir(project.folder):
            for group in GROUPS:
                for feature, interface, *case in group(project) if group.__name__ in only else ():
                    figures[f"{feature} ({interface}), ms"] = taken = median_ms(runner.get_loop(), *case)
                    print(f"{size:,} skills, {feature} ({interface}): {taken:.3f} ms", file=sys.stderr)
            ratios = processes.start_up_ratios() if "commands" in only else {}
        project.close()
    return dict(sorted(figures.items())) | ratios
