"""Has a model write the examples of the skills that are new or changed."""

from collections.abc import Callable, Collection
from itertools import islice
from typing import TypedDict

from skillsearch.evaluation.cases import names_by_label
from skillsearch.service import SkillsService
from skillsearch.skill import Progress, Skill
from skillsearch.teaching.answer import read_answer
from skillsearch.teaching.command import ModelError, excerpt
from skillsearch.teaching.examples_file import ExamplesFile, Written
from skillsearch.teaching.prompt import digest, write_prompt
from skillsearch.view import fit_query

SIBLINGS = 6
MAX_FAILURES_IN_A_ROW = 3


class Writing(TypedDict):
    """What a run did, by skill."""

    written: dict[str, int]  # how many examples each got
    unchanged: int
    failed: dict[str, str]  # why each got none
    not_tried: int  # after too many failures


def write_examples(
    service: SkillsService, file: ExamplesFile, names: Collection[str], ask: Callable[[str], str], progress: Progress
) -> Writing:
    """`ask` answers a prompt. Each skill is saved as it is done, and its old rows go only once it has new ones."""
    skills = service.visible
    current = {name: Written(name, digest(skills[name])) for name in names}
    pending = [name for name in names if current[name] not in file.written]
    # Go on where the last run ended. Otherwise a few skills that always fail would stop every run at its start.
    last = next((written.name for written in reversed(file.written)), "")
    pending.sort(key=lambda name: (name <= last, name))
    writing: Writing = {"written": {}, "unchanged": len(names) - len(pending), "failed": {}, "not_tried": 0}
    failures = 0
    try:
        for done, name in enumerate(pending):
            if failures == MAX_FAILURES_IN_A_ROW:
                writing["not_tried"] = len(pending) - done
                break
            progress("examples", done, len(pending))
            try:
                requests = _requests(skills[name], _siblings(service, skills[name]), ask)
            except ModelError as error:
                writing["failed"][name] = str(error)
                failures += 1
                continue
            failures = 0
            file.add_written(current[name], requests)
            writing["written"][name] = len(requests)
    finally:
        progress("examples", len(pending), len(pending))
        file.drop_written(lambda old: current.get(old.name, old) != old and current[old.name] in file.written)
    return writing


def gone_skills(service: SkillsService, file: ExamplesFile) -> set[str]:
    """The names that have model-written rows and no skill. One that is hidden or does not load is still there."""
    broken = {problem.path.parent.name for problem in service.load(timeout=0).problems}
    return {written.name for written in file.written} - names_by_label(service.skills.values()).keys() - broken


def _requests(skill: Skill, siblings: list[Skill], ask: Callable[[str], str]) -> list[str]:
    prompt = write_prompt(skill, siblings)
    answer = ask(prompt)
    requests = read_answer(answer, skill.name, prompt)
    if not requests:
        raise ModelError(f"the answer has no list of requests; the command printed {excerpt(answer)}")
    return requests


def _siblings(service: SkillsService, skill: Skill) -> list[Skill]:
    """The nearest skills. If few are near, others fill their places."""
    skills = service.visible
    hits = service.skill_search(fit_query(f"{skill.name} {skill.description}"), SIBLINGS + 1, min_score=0)["results"]
    names = dict.fromkeys([*(hit["name"] for hit in hits), *islice(skills, SIBLINGS + 1)])
    return [skills[name] for name in names if name != skill.name and name in skills][:SIBLINGS]
