"""Our frontmatter parser against PyYAML: do they agree, and which is faster? The data may be any folder of skills."""

import re
from functools import partial
from pathlib import Path

import yaml

from benchmarks.data import skills_folder
from benchmarks.harness import argument_parser, milliseconds, take_turns, work_folder
from skillsearch.errors import SkillFileError
from skillsearch.frontmatter.document import parse_frontmatter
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
    if key == "description" and re.match(rf"{re.escape(theirs)}\s+#", ours):
        return True
    return ours == theirs.strip()


def show_agreement(texts: dict[Path, str]) -> None:
    same_fields = 0
    differing = []
    for path, text in texts.items():
        theirs = pyyaml(text, yaml.CBaseLoader)
        skill = parse_skill(path.read_bytes(), path).skill
        if skill.frontmatter == theirs:
            same_fields += 1
        if not all(agrees(key, getattr(skill, key), theirs.get(key)) for key in ("name", "description")):
            differing.append(f"  {path.parent.name}: named {theirs.get('name')!r}, loaded as {skill.name!r}")
    for label, count in (("Every parsed field", same_fields), ("Name and description", len(texts) - len(differing))):
        print(f"{label} equal to PyYAML's: {count:,} of {len(texts):,} ({count / len(texts):.2%})")
    print(*differing, sep="\n")


def show_speed(texts: list[str]) -> None:
    """Each parser gets the whole text and finds the fences itself. They take turns, and the best round counts."""
    parsers = {
        "skillsearch": parse_frontmatter,
        "PyYAML CSafeLoader": partial(pyyaml, loader=yaml.CSafeLoader),
        "PyYAML CBaseLoader": partial(pyyaml, loader=yaml.CBaseLoader),
    }

    def microseconds_a_file(parse):
        return 1000 * milliseconds(list, map(parse, texts)) / len(texts)

    rounds = take_turns({name: partial(microseconds_a_file, parse) for name, parse in parsers.items()}, ROUNDS)
    for name, times in rounds.items():
        print(f"{name:20}{min(times):7.1f} µs a file {min(times) / min(rounds['skillsearch']):6.2f}x")


def loads(path: Path) -> bool:
    try:
        return bool(parse_skill(path.read_bytes(), path))
    except SkillFileError:
        return False


def main() -> None:
    parser = argument_parser(__doc__)
    data = parser.parse_args().data
    with work_folder() as work:
        paths = sorted(skills_folder(data, work).rglob("SKILL.md"))
        texts = {path: unify_newlines(decode_text(path.read_bytes())) for path in paths}
        accepted = {path: text for path, text in texts.items() if is_accepted(text)}
        if not accepted:
            parser.error("found no skill whose frontmatter PyYAML accepts")
        print(f"{len(paths):,} files; PyYAML accepts {len(accepted):,}; skillsearch loads {sum(map(loads, paths)):,}")
        show_agreement(accepted)
        show_speed(list(accepted.values()))


if __name__ == "__main__":
    main()
