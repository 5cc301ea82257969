"""The text that stands for a skill in the encoder, and the key of its vector."""

from hashlib import blake2b
from itertools import pairwise

from skillsearch.ranking.analyzer import encode
from skillsearch.skill import Skill

MAX_DOCUMENT_CHARS = 1200


def document_text(skill: Skill) -> str:
    """What the skill is for comes first; the body fills what is left of the encoder's budget."""
    head = [
        f"{skill.name.replace('-', ' ').strip()}: {skill.description}",
        skill.when_to_use,
        ", ".join(skill.keywords),
    ]
    text = "\n".join(filter(None, [*head, skill.body[:MAX_DOCUMENT_CHARS].strip()]))
    return encode(text[:MAX_DOCUMENT_CHARS]).decode()


def vector_key(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()


def searchable_parts(skill: Skill, body: bytes, bounds: list[int]) -> list[bytes]:
    head = (skill.name, f"{skill.description}\n{skill.when_to_use}", "\n".join(skill.keywords))
    return [*map(encode, head), *(body[start:end] for start, end in pairwise(bounds))]
