"""The texts that stand for a skill in the encoder and in the inverted index, without what the skill rules out."""

import re
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise

from skillsearch.ranking.analyzer import encode
from skillsearch.skill import Skill

MAX_DOCUMENT_CHARS = 1200
MAX_COUNTED_CHARS = 1000  # about the longest valid description

# Patterns are left to `re` to compile on first use: a process that only searches never needs them.
_MAY_EXCLUDE = "not|n't|n’t|never|instead|see |, use |skip |avoid |exclu|scope|nicht|no us|ne pas|不|勿".split("|")  # noqa: SIM905
_SENTENCE_END = (
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)\s+|(?<=。)\s*|\n(?! {0,8}[-*•a-z])|[;；]\s*(?=(?i:use (?:for|when)))"
)
_EXCLUSION = r"""(?isx)
    (?: (?:^|[,;:(—–；，]|\s-|\bbut|\band|\balso)\s*\**
        (?: (?:do\ not|don['’]t|never)\ (?:use|trigger|invoke|activate|load|apply)\b
          | (?:this\ skill\ |this\ |it\ )?(?:is\ )?(?:not|never)[ ]
            (?:\w+ed\ |meant\ |suitable\ |to\ be\ used\ )?(?:for|when|if)\b
          | (?:this\ skill\ |this\ |it\ )?(?:does\ not|doesn['’]t|should\ not\ be)\ (?:cover|handle|apply|trigger|used)
          | (?:skip|avoid)\ (?:it\ |this\ skill\ |this\ )?(?:for|when|if)\b
          | when\ not\ to\ use | out\ of\ scope | exclu(?:des|sions?:)
          | nicht\ (?:für|verwenden) | no\ us(?:ar|es) | ne\ pas\ utiliser | 不适用 | 不适合 | (?:不要?|请勿)用于 )
      | \b(?-i:NOT\ (?:for|FOR)|D[Oo]\ NOT\ (?:use|USE))\b
      | ^(?:for|if)\b.{1,200}?,\W{0,4}(?:see\b|use\ (?!this|it\b)(?:\S+\ ){0,4}?(?:instead(?!\ of)|skill\b))
      | ^(?:this\ skill\ |it\ )?does\ not\b
      | ^use\ (?!this|it\b|when|for)(?:\S+\ ){1,3}instead(?!\ of)
    ).*"""
_EXCLUDED_SECTION = (
    rb"\n#+ +(?i:(?:when (?:not to|to not) use|do not use|don't use|not for|out of scope)\b).*(?:\n(?!#).*)*"
)


@lru_cache(1024)  # a batch of skills asks for each description three times
def without_exclusions(description: str) -> str:
    """`description` without clauses such as "Not for X" or "For X, see Y", which would attract requests for X."""
    lowered = description.lower()
    if not any(word in lowered for word in _MAY_EXCLUDE):
        return description
    sentences = re.split(_SENTENCE_END, description)
    kept = [re.sub(_EXCLUSION, "", sentence) for sentence in sentences]
    return description if kept == sentences else " ".join(filter(None, kept))


def document_text(skill: Skill) -> str:
    """The text to embed. What the skill is for comes first; the body fills what is left of the encoder's budget."""
    head = [
        f"{skill.name.replace('-', ' ').strip()}: {without_exclusions(skill.description)}",
        without_exclusions(skill.when_to_use),
        ", ".join(skill.keywords),
    ]
    text = "\n".join(filter(None, [*head, skill.body[:MAX_DOCUMENT_CHARS].strip()]))
    return encode(text[:MAX_DOCUMENT_CHARS]).decode()


def description_length(skill: Skill) -> int:
    """How much the skill says about what it is for, in characters."""
    return min(len(without_exclusions(skill.description)), MAX_COUNTED_CHARS)


def vector_key(text: str) -> str:
    """The key of a text's vector in a store."""
    return blake2b(text.encode(), digest_size=16).hexdigest()


def searchable_parts(skill: Skill, body: bytes, bounds: list[int]) -> list[bytes]:
    """The texts to index: name, description and keywords, then the body's passages between `bounds`."""
    description = f"{without_exclusions(skill.description)}\n{without_exclusions(skill.when_to_use)}"
    body = re.sub(_EXCLUDED_SECTION, lambda section: b" " * len(section[0]), body)
    head = (skill.name, description, "\n".join(skill.keywords))
    return [*map(encode, head), *(body[start:end] for start, end in pairwise(bounds))]
