"""The provider of the skills that a program passes in, such as rows of its database."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

from skillsearch._util.text import check_text, check_texts
from skillsearch.errors import InputError, SkillFileError
from skillsearch.skill import Reading, Scan, Skill

GivenSkills = Iterable[Skill | Mapping[str, Any]]


class GivenProvider:
    def __init__(self) -> None:
        self._readings: dict[str, Reading] = {}

    def replace(self, given: GivenSkills) -> None:
        """All at once, or not at all if one cannot be used."""
        if isinstance(given, str | Mapping | Skill) or not isinstance(given, Iterable):
            raise InputError(f"skills must be a list of Skill objects or of dicts, not {type(given).__name__}")
        readings = {}
        for skill in map(_as_skill, given):
            if skill.name in readings:
                raise InputError(f"two of the skills are named {skill.name!r}; rename or leave out one")
            readings[skill.name] = Reading(skill, hashlib.sha256(ascii(skill).encode()).hexdigest())
        self._readings = readings

    def scan(self) -> Scan:
        return Scan({name: reading.content_hash for name, reading in self._readings.items()})

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        reading = self._readings.get(location)
        if reading is None:
            raise SkillFileError("it is no longer among the program's skills")
        return None if reading.content_hash == unless else reading

    def change_token(self) -> object:
        return self._readings


def _as_skill(given: Skill | Mapping[str, Any]) -> Skill:
    try:
        skill = given if isinstance(given, Skill) else Skill(**given)
        check_text(f"body of {skill.name!r}", skill.body, may_be_empty=True)
    except (TypeError, AttributeError) as error:
        raise InputError(
            f"a skill is a Skill, or a dict of its name, description and body as text ({error})"
        ) from error
    check_text("name of a skill", skill.name)
    check_texts(f"the keywords of {skill.name!r}", skill.keywords)
    return skill
