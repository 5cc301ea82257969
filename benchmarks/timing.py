"""Taking times, and writing them down."""

import json
import time
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def milliseconds(call, *arguments, **options) -> float:
    start = time.perf_counter()
    call(*arguments, **options)
    return (time.perf_counter() - start) * 1000


def save(folder: Path, name: str, results: dict) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps(results, indent=2) + "\n")


def markdown_table(columns: dict[str, dict]) -> str:
    """A column for each outer key, and a row for each inner one."""

    def cell(value):
        return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [["", *map(str, columns)], ["---"] * (len(columns) + 1)]
    rows += [[name, *(cell(column.get(name)) for column in columns.values())] for name in names]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
