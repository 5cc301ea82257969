"""The cases that `eval` judges: each skill's `evals/evals.json`, a file of their own, and the ordinary turns."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from skillsearch.errors import InputError
from skillsearch.frontmatter.fields import FALSE_WORDS, TRUE_WORDS
from skillsearch.loading.labelled import Case, parse_case, read_cases, read_json
from skillsearch.skill import Skill
from skillsearch.view import fit_query

EVALS = Path("evals", "evals.json")


def ordinary_turns() -> list[str]:
    """Model-written messages to a coding agent that need no skill. The ranker is never fitted on them."""
    return Path(__file__).with_name("ordinary_turns.txt").read_text("utf-8").strip().split("\n\n")


def cases_of_skills(skills: Collection[Skill]) -> tuple[list[Case], list[str]]:
    """The queries in the skills' own files, and a warning for each file that was skipped, whole or in part."""
    names = names_by_label(skills)
    cases = []
    warnings = []
    for skill in skills:
        if not (skill.path and (skill.path.parent / EVALS).exists()):
            continue
        found = list(_read_evals(skill.path.parent / EVALS, skill.name, names))
        cases += [case for case in found if isinstance(case, Case)]
        faults = [fault for fault in found if isinstance(fault, Exception)]
        if faults:
            more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
            warnings.append(f"skipped {faults[0]}{more}")
    return cases, warnings


def cases_of_file(path: Path, skills: Collection[Skill]) -> list[Case]:
    """The rows of a file, which name any of `skills` or their folders. A bad row raises an `InputError`."""
    names = names_by_label(skills)
    cases = []
    for case in read_cases(path):
        if isinstance(case, InputError):
            raise case
        cases.append(_resolve(case, names))
    return cases


def names_by_label(skills: Collection[Skill]) -> dict[str, str]:
    """Each skill's name, by that name and by its folder's."""
    folders = {skill.path.parent.name: skill.name for skill in skills if skill.path}
    return folders | {skill.name: skill.name for skill in skills}


def _resolve(case: Case, names: Mapping[str, str]) -> Case:
    """The case with the skills' own names, and a query that a search takes."""
    for label in case.relevant + case.unwanted:
        if label not in names:
            raise InputError(f"{case.place}: a model sees no skill named {label!r}; see: skillsearch list")
    relevant = tuple(names[label] for label in case.relevant)
    unwanted = tuple(names[label] for label in case.unwanted)
    for name in unwanted:
        if name in relevant:
            raise InputError(f'{case.place}: {name!r} should be offered, so it cannot be in "not" too')
    return case._replace(query=fit_query(case.query), relevant=relevant, unwanted=unwanted)


def _read_evals(path: Path, name: str, names: Mapping[str, str]) -> Iterator[Case | Exception]:
    """The cases in the file of the skill `name`, and the fault in each part of it that is skipped."""
    try:
        entries = _entries(path)
    except (InputError, OSError) as fault:
        yield fault
        return
    for number, entry in enumerate(entries, 1):
        try:
            case = _skill_case(name, entry, f"{path}: entry {number}")
            # The file travels with its skill, to projects that lack the others. The rest of the entry still counts.
            for label in case.unwanted:
                if label not in names:
                    yield InputError(f'a name in the "not" of {case.place}: a model sees no skill named {label!r}')
            unwanted = tuple(label for label in case.unwanted if label in names)
            yield _resolve(case._replace(unwanted=unwanted), names)
        except InputError as fault:
            yield fault


def _entries(path: Path) -> list[object]:
    content = read_json(path)
    entries = content.get("evals") if isinstance(content, dict) else content
    if not isinstance(entries, list):
        raise InputError(f'{path}: it must be {{"evals": [{{"prompt": ...}}]}} or [{{"query", "should_trigger"}}]')
    return entries


def _skill_case(name: str, entry: object, place: str) -> Case:
    fields = entry if isinstance(entry, dict) else {}
    case = parse_case({**fields, "relevant": name}, place)
    flag = fields.get("should_trigger", True)
    word = str(flag).strip().lower()
    if word not in TRUE_WORDS + FALSE_WORDS:
        raise InputError(f"{place}: should_trigger must be true or false, not {flag!r}")
    return case if word in TRUE_WORDS else case._replace(relevant=(), unwanted=(name, *case.unwanted))
