"""The texts that stand for a skill in the encoder and in the inverted index."""

import re
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise
from typing import NamedTuple

from skillsearch.ranking.analyzer import encode, split_words, word_terms
from skillsearch.skill import Skill

MAX_DOCUMENT_CHARS = 1200
MAX_COUNTED_CHARS = 1000  # about the longest valid description

# Patterns are left to `re` to compile on first use: a process that only searches never needs them.
_MAY_EXCLUDE = "not|n't|n’t|never|instead|see |, use |skip |avoid |exclu|scope|nicht|no us|ne pas|不|勿".split("|")  # noqa: SIM905
_SENTENCE_END = (
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)\s+|(?<=。)\s*|\n(?! {0,8}[-*•a-z])|[;；]\s*(?=(?i:use (?:for|when)))"
)
_EXCLUSION = r"""(?isx)
    (?: (?:^|[,;:(—–；，]|\s-|\bbut)\s*\**
        (?: (?:do\ not|don['’]t|never)\ (?:use|trigger|invoke|activate|load|apply)
            (?:\ it|\ this\ skill|\ this)?\ (?:for|when|if|on|to)\b
          | (?:this\ skill\ |this\ |it\ )?(?:is\ )?(?:not|never)[ ]
            (?:\w+ed\ |meant\ |suitable\ |to\ be\ used\ )?(?:for|when|if)\b
          | (?:this\ skill\ |this\ |it\ )?(?:does\ not|doesn['’]t|should\ not\ be)\ (?:cover|handle|used)
          | (?:skip|avoid)\ (?:it\ |this\ skill\ |this\ )?(?:for|when|if)\b
          | when\ not\ to\ use | out\ of\ scope | exclu(?:des|sions?:)
          | nicht\ (?:für|verwenden) | no\ us(?:ar|es) | ne\ pas\ utiliser | 不适用 | 不适合 | (?:不要?|请勿)用于 )
      | \b(?-i:NOT\ (?:for|FOR)|D[Oo]\ NOT\ (?:use|USE)\ (?:for|FOR|when|WHEN))\b
      | ^for\b.{1,200}?,\W{0,4}(?:see\b|use\ (?!this|it\b)(?:\S+\ ){0,4}?(?:instead(?!\ of)|skill\b))
      | ^use\ (?!this|it\b|when|for)(?:\S+\ ){1,3}instead(?!\ of)
    ).*"""


class Description(NamedTuple):
    """A description in two parts. Clauses such as "Not for X" or "For X, see Y" would attract requests for X."""

    purpose: str
    exclusions: str


@lru_cache(1024)  # a batch of skills asks for each description three times
def split_exclusions(description: str) -> Description:
    """Tell what a skill is for from what it rules out. Until it has said what it is for, it rules nothing out."""
    lowered = description.lower()
    if not any(word in lowered for word in _MAY_EXCLUDE):
        return Description(description, "")
    purpose: list[str] = []
    exclusions = []
    for sentence in re.split(_SENTENCE_END, description):
        found = re.search(_EXCLUSION, sentence)
        if found and (purpose or found.start()):
            exclusions.append(found[0])
            sentence = sentence[: found.start()]
        if sentence:
            purpose.append(sentence)
    return Description(" ".join(purpose) if exclusions else description, " ".join(exclusions))


def document_text(skill: Skill) -> str:
    """The text to embed. What the skill is for comes first; the body fills what is left of the encoder's budget."""
    head = [
        f"{skill.name.replace('-', ' ').strip()}: {split_exclusions(skill.description).purpose}",
        split_exclusions(skill.when_to_use).purpose,
        ", ".join(skill.keywords),
    ]
    text = "\n".join(filter(None, [*head, skill.body[:MAX_DOCUMENT_CHARS].strip()]))
    return encode(text[:MAX_DOCUMENT_CHARS]).decode()


def description_length(skill: Skill) -> int:
    """How much the skill says about what it is for, in characters."""
    return min(len(split_exclusions(skill.description).purpose), MAX_COUNTED_CHARS)


def vector_key(text: str) -> str:
    """The key of a text's vector in a store."""
    return blake2b(text.encode(), digest_size=16).hexdigest()


def request_key(text: str) -> str:
    """As `vector_key`, for a text that is embedded as a query."""
    return vector_key(encode(f"query\0{text}").decode())


def searchable_parts(skill: Skill, body: bytes, bounds: list[int]) -> list[bytes]:
    """The texts to index: name, description and keywords, then the body's passages between `bounds`.

    What the description rules out comes last, as a bare list of words, which is the weakest evidence of a match.
    """
    description = split_exclusions(skill.description)
    when_to_use = split_exclusions(skill.when_to_use)
    head = (skill.name, f"{description.purpose}\n{when_to_use.purpose}", "\n".join(skill.keywords))
    passages = [body[start:end] for start, end in pairwise(bounds)]
    excluded = split_words(encode(f"{description.exclusions} {when_to_use.exclusions}"))
    excluded_words = b" ".join([word for word in excluded if word_terms(word)])
    return [*map(encode, head), *passages, excluded_words]
