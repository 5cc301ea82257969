"""From the bytes of a SKILL.md to a `Skill`."""

import hashlib
from collections.abc import Container
from pathlib import Path

from skillsearch.errors import InputError, SkillFileError
from skillsearch.loading.frontmatter import parse_frontmatter
from skillsearch.loading.text import decode_text, unify_newlines
from skillsearch.skill import Reading, Skill


def parse_skill(
    data: bytes, path: Path, scope: str = "project", plugin: str = "", hidden_names: Container[str] = ()
) -> Reading:
    """Raises `SkillFileError`. The revision is the digest."""
    try:
        fields, body, *_ = parse_frontmatter(unify_newlines(decode_text(data)))
    except InputError as error:
        raise SkillFileError(str(error)) from error
    digest = hashlib.sha256(data).hexdigest()
    keywords = tuple(filter(None, map(str.strip, fields.get("keywords", "").strip("[]").split(","))))
    hidden = fields.get("disable-model-invocation") == "true"
    name = fields.get("name") or path.parent.name
    skill = Skill(name, fields.get("description", ""), body.strip(), keywords, path, scope, None, digest, fields, "", hidden)
    return Reading(skill, digest)
