"""The median time of each feature through each interface that offers it. Writes features.json.

    python -m benchmarks.features [--data DIR] [--sizes N ...] [--work DIR] [--out DIR] [--only GROUP ...]

Each case runs once untimed, so caches are warm unless its name says "first". A command's time is its whole process.
Every case asks the same queries, so that sizes and interfaces compare; a process has met their words after its first.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.data import FIXTURES
from benchmarks.features.measuring import GROUPS, measure
from benchmarks.timing import RESULTS, markdown_table, save


def main() -> None:
    groups = [group.__name__ for group in GROUPS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 4591])
    parser.add_argument("--work", type=Path, help="keep the skills and vectors here, for the next run on the same data")
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        work = (options.work or Path(scratch)).absolute()
        results = {
            size: fresh.submit(measure, options.data.absolute(), size, work, options.only).result()
            for size in options.sizes
        }
    print(markdown_table(results))
    save(options.out, "features", results)


if __name__ == "__main__":
    main()
