"""Our frontmatter parser against PyYAML: do they agree, and which is faster?

python -m benchmarks.parser --data FOLDER
"""

import argparse
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml

from benchmarks.data import FIXTURES, skills_folder
from benchmarks.timing import milliseconds
from skillsearch.errors import SkillFileError
from skillsearch.frontmatter.document import parse_frontmatter
from skillsearch.loading.discovery import Walker
from skillsearch.loading.io import decode_text, unify_newlines
from skillsearch.loading.skill_file import parse_skill

ROUNDS = 7
CLOSING = re.compile(r"\n---[ \t]*(?:\n|\Z)")


def pyyaml(text: str, loader: type) -> object:
    closing = CLOSING.search(text) if text.startswith("---") else None
    return yaml.load(text[3 : closing.start() + 1], loader) if closing else None


def is_accepted(text: str) -> bool:
    try:
        return isinstance(pyyaml(text, yaml.CSafeLoader), dict)
    except (yaml.YAMLError, ValueError):
        return False


def agrees(key: str, ours: str, theirs: object) -> bool:
    """`theirs` comes from the loader that keeps scalars as text. We also keep ` #` in a description."""
    if not isinstance(theirs, str) or not theirs.strip():
        return not theirs  # a stand-in takes the place of a missing field
    return ours == theirs.strip() or (key == "description" and bool(re.match(rf"{re.escape(theirs)}\s+#", ours)))


def show_agreement(texts: dict[Path, str]) -> None:
    same_fields, differing = 0, []
    for path, text in texts.items():
        theirs, skill = pyyaml(text, yaml.CBaseLoader), parse_skill(path.read_bytes(), path).skill
        same_fields += skill.frontmatter == theirs
        if not all(agrees(key, getattr(skill, key), theirs.get(key)) for key in ("name", "description")):
            differing.append(f"  {path.parent.name}: named {theirs.get('name')!r}, loaded as {skill.name!r}")
    for label, count in (("Every parsed field", same_fields), ("Name and description", len(texts) - len(differing))):
        print(f"{label} equal to PyYAML's: {count:,} of {len(texts):,} ({count / len(texts):.2%})")
    print(*differing, sep="\n")


def show_speed(texts: list[str]) -> None:
    """Each parser gets the whole text and finds the fences itself. They take turns, and the best round counts."""
    parsers: dict[str, Callable[[str], object]] = {
        "skillsearch": parse_frontmatter,
        "PyYAML CSafeLoader": partial(pyyaml, loader=yaml.CSafeLoader),
        "PyYAML CBaseLoader": partial(pyyaml, loader=yaml.CBaseLoader),
    }
    best = dict.fromkeys(parsers, float("inf"))
    for _ in range(ROUNDS):
        for name, parse in parsers.items():
            best[name] = min(best[name], milliseconds(list, map(parse, texts)) / 1000)
    for name, seconds in best.items():
        print(f"{name:20}{seconds / len(texts) * 1e6:7.1f} µs a file {seconds / best['skillsearch']:6.2f}x")


def loads(path: Path) -> bool:
    try:
        return bool(parse_skill(path.read_bytes(), path))
    except SkillFileError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=FIXTURES, help="a skills folder, or one with catalog.jsonl.gz")
    with tempfile.TemporaryDirectory() as work:
        paths = [Path(path) for path, _ in Walker().walk(skills_folder(parser.parse_args().data, Path(work)))]
        texts = {path: unify_newlines(decode_text(path.read_bytes())) for path in paths}
        accepted = {path: text for path, text in texts.items() if is_accepted(text)}
        if not accepted:
            parser.error("found no skill whose frontmatter PyYAML accepts")
        print(f"{len(paths):,} files; PyYAML accepts {len(accepted):,}; skillsearch loads {sum(map(loads, paths)):,}")
        show_agreement(accepted)
        show_speed(list(accepted.values()))


if __name__ == "__main__":
    main()
