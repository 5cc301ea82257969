"""Benchmark data: a folder with `skills/` or `catalog.jsonl.gz`, and labelled queries in `queries/*.jsonl`."""

import gzip
import json
from pathlib import Path

FIXTURES = Path(__file__).parent.parent / "fixtures"
CATALOG = "catalog.jsonl.gz"


def read_rows(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
        return [json.loads(line) for line in lines]


def read_skills(data: Path) -> list[dict]:
    """Rows of `dir`, `source` (the publisher) and `text`."""
    if (data / CATALOG).exists():
        return read_rows(data / CATALOG)
    files = sorted(skills_folder(data, data).glob("*/SKILL.md"))
    return [{"dir": file.parent.name, "source": data.name, "text": file.read_bytes().decode()} for file in files]


def read_queries(data: Path) -> dict[str, list[dict]]:
    """Each set's rows of `query` and `relevant` (folder names)."""
    return {path.stem: read_rows(path) for path in sorted((data / "queries").glob("*.jsonl"))}


def write_skills(skills: list[dict], root: Path) -> Path:
    for skill in skills:
        file = root / skill["dir"] / "SKILL.md"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(skill["text"].encode())
    return root


def skills_folder(data: Path, work: Path) -> Path:
    """The data's skills as a folder, unpacked under `work` if need be."""
    if (data / CATALOG).exists():
        return write_skills(read_skills(data), work / "catalog")
    return data / "skills" if (data / "skills").is_dir() else data
