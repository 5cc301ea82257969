"""The hint that the hook adds to a prompt: which skills it names, and their lines."""

from collections.abc import Sequence

from skillsearch._util.paths import project_levels
from skillsearch.loading.file_patterns import is_for_other_files
from skillsearch.render import skill_line, summary
from skillsearch.skill import Skill
from skillsearch.view import SkillView, without_copies

MAX_HINT_CHARS = 799
MIN_SUMMARY_CHARS = 40
SHORT_SUMMARY_CHARS = 80  # kept free for each later line, when an earlier one has its whole description
HEADING = "Skills that may fit:"  # a fact: the model may take an order here for an injection
FORK_ONLY = "runs only in a child agent"


def fitting_skills(
    service: SkillView, prompt: str, history: Sequence[str], top_k: int, min_score: float | None
) -> list[Skill]:
    """The offer, without copies, and without the skills whose `paths` are for other files than the prompt's."""
    view = without_copies(service)
    levels = project_levels(view.cwd)
    count = top_k
    while True:
        hits = view.offer(prompt, history, count, min_score)["results"]
        visible = view.visible
        skills = [visible[hit["name"]] for hit in hits if hit["name"] in visible]
        skills = [skill for skill in skills if not is_for_other_files(skill, prompt, levels)]
        if len(skills) >= top_k or len(hits) < count:
            return skills[:top_k]
        count *= 4


def skill_lines(skills: Sequence[Skill], by_name: Sequence[bool]) -> dict[str, str]:
    """A line for as many of `skills` as fit under the heading, by name. Those not invoked `by_name` get their path."""
    notes = [_notes(skill, is_by_name) for skill, is_by_name in zip(skills, by_name, strict=True)]
    short = [_size(_line(skill, SHORT_SUMMARY_CHARS, own[0])) for skill, own in zip(skills, notes, strict=True)]
    lines: dict[str, str] = {}
    room = MAX_HINT_CHARS - len(HEADING)
    for number, skill in enumerate(skills):
        for note in notes[number]:
            line = _line(skill, MAX_HINT_CHARS, note)
            if _size(line) > room - sum(short[number + 1 :]):
                spare = room // (len(skills) - number) - _size(skill_line(skill.name, "", note=note))
                line = _line(skill, max(spare, MIN_SUMMARY_CHARS), note)
            if _size(line) > room:
                line = _line(skill, MIN_SUMMARY_CHARS, note)
            if _size(line) <= room:
                lines[skill.name] = line
                room -= _size(line)
                break
    return lines


def _notes(skill: Skill, by_name: bool) -> list[str]:
    """What may end a skill's line, the best first."""
    if by_name:
        return [""]
    if skill.fork:
        return [FORK_ONLY]
    return [str(skill.path or ""), ""]  # without a path that is too long, skill_get still finds it


def _line(skill: Skill, max_chars: int, note: str) -> str:
    """A description that is too long keeps its last sentence if it can, since that often restricts its use."""
    text = " ".join(skill.description.split())
    start, _, last = text.rpartition(". ")
    if start and len(text) > max_chars and len(last) < max_chars * 2 // 3:
        text = f"{summary(start, max_chars - len(last) - 1)} {last}"
    return skill_line(skill.name, text, max_chars, note)


def _size(line: str) -> int:
    """With its line feed, as JavaScript counts."""
    return len(line.encode("utf-16-le")) // 2 + 1
