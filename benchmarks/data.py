"""Benchmark data: a folder with `skills/` or `catalog.jsonl.gz`, and labelled queries in `queries/*.jsonl`."""

import gzip
import json
import random
import re
import subprocess
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

OWN_DATA = Path(__file__).parent  # its `queries/` and `turns/` are model-written and model-labelled
REPOSITORY = OWN_DATA.parent
FIXTURES = REPOSITORY / "fixtures"
CATALOG = "catalog.jsonl.gz"
MAX_PROMPTS = 100
CHANGED_WORDS = 0.1
SETTLE_S = 2.5  # the wait after writing skills, since a file that was saved moments ago is hashed at each load


def read_rows(path: Path) -> list[dict]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rb") as lines:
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


def write_skills(skills: Iterable[dict], root: Path) -> Path:
    """A file that is there already stays as it is, so that an earlier run's index still holds."""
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


def unpack_project(project: Path, work: Path) -> Path:
    return write_skills(read_rows(project / "skills.jsonl.gz"), work / project.name)


def read_sessions(project: Path) -> list[list[dict]]:
    """Each session's turns, oldest first."""
    return [list(turns) for _, turns in groupby(read_rows(project / "turns.jsonl.gz"), lambda turn: turn["session"])]


def read_examples(project: Path) -> list[dict]:
    """Rows of `query` and `relevant`: those of the project's file, or of its skills. Most projects have none."""
    if (project / "examples.jsonl").exists():
        return read_rows(project / "examples.jsonl")
    skills = read_rows(project / "skills.jsonl.gz")
    return [{"query": text, "relevant": [skill["dir"]]} for skill in skills for text in skill.get("examples", [])]


def write_rows(rows: Iterable[dict], file: Path) -> Path:
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def commit(repository: Path) -> None:
    author = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for command in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "Skills"], ["repack", "-adq"]):
        subprocess.run(["git", "-c", "core.autocrlf=false", *command], cwd=repository, check=True)


def sample(rows: list, most: int, chance: random.Random) -> list:
    return chance.sample(rows, min(most, len(rows)))


def sample_skills(skills: list[dict], wanted: set[str], size: int, chance: random.Random) -> list[dict]:
    """`size` skills: those in the `wanted` folders first, and then any others."""
    shuffled = chance.sample(skills, len(skills))
    return sorted(shuffled, key=lambda skill: skill["dir"] not in wanted)[:size]


def skills_with_prompts(data: Path, size: int) -> tuple[list[dict], list[dict]]:
    """`size` skills, and prompts that they answer, so that most turns have a menu."""
    prompts = sample(read_queries(data)["prompts"], MAX_PROMPTS, random.Random(0))
    asked_for = dict.fromkeys(name for prompt in prompts for name in prompt["relevant"])
    wanted = set(list(asked_for)[:size])
    skills = sample_skills(read_skills(data), wanted, size, random.Random(0))
    return skills, [prompt for prompt in prompts if wanted.intersection(prompt["relevant"])]


def multiply(skills: list[dict], size: int) -> Iterator[dict]:
    """`size` skills. Past the given ones, they are copies with some words changed."""
    chance = random.Random(0)
    yield from sample(skills, size, chance)
    for number in range(len(skills), size):
        skill = skills[number % len(skills)]
        suffix = f"-copy{number // len(skills)}"
        text = _change_words(skill["text"], chance)
        text = re.sub(r"""(?m)^(name: *["']?[^"'\r\n]*)""", rf"\1{suffix}", text, count=1)
        yield {"dir": skill["dir"] + suffix, "text": text}


def _change_words(text: str, chance: random.Random) -> str:
    """A word mostly becomes another of the text's words, and sometimes a new one."""
    words = text.split(" ")
    for place in chance.sample(range(len(words)), int(CHANGED_WORDS * len(words))):
        if not words[place].isalpha():
            continue
        other = chance.choice(words)
        if other.isalpha() and chance.random() < 0.9:
            words[place] = other
        else:
            words[place] += chance.choice("qxz")
    return " ".join(words)
