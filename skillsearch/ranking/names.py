"""Finds the skills that a message asks for by name or by keyword."""

import re
from collections.abc import Iterable, Mapping
from string import ascii_lowercase, digits

import numpy as np

from skillsearch.ranking.analyzer import name_id, squash, stem, term_id
from skillsearch.ranking.lexical import LexicalIndex, Visible
from skillsearch.ranking.request import Request
from skillsearch.ranking.tables import ENGLISH, TERMS
from skillsearch.ranking.typos import LONGEST_WORD, SHORTEST_WORD, edits

NAME_SCORES = {"exact name": 1.0, "example": 0.995, "name": 0.99, "keyword": 0.985, "name with a typo": 0.9}
LONGEST_NAME = 255
NAME_WORDS = 5  # of a name that is typed with spaces

_WORD = re.compile(r"[\w/$@][\w:+#./-]*[,;!?]?", re.ASCII)
_USE_WORDS = frozenset(("use", "using", "run", "try", "load", "invoke", "apply", "activate"))

Names = Mapping[int, str]  # for each row that is asked for, how: a key of NAME_SCORES


def rows_asked_for(message: str, request: Request, lexicon: LexicalIndex, visible: Visible) -> Names:
    """The visible rows that a message names, or that have all that was typed of it as a keyword."""
    with_keyword = lexicon.rows_with_keyword(name_id(request.typed)) if 0 < len(request.typed) <= LONGEST_NAME else []
    names = {row: "keyword" for row in with_keyword if visible is None or visible[row]}
    wanted = " ".join([sentence.text for sentence in request.sentences])
    names |= dict.fromkeys(_rows_named_in(wanted, lexicon, visible), "name")
    return names | rows_named_by(message, lexicon, visible, typos=False)


def is_everyday_word(message: str) -> bool:
    """Whether a message is one common word, which may be the answer to a question even if it is a skill's name."""
    word = message.strip().rstrip(".!").lower()
    return word.isalpha() and (word in ENGLISH or stem(word) in TERMS)


def rows_named_by(query: str, lexicon: LexicalIndex, visible: Visible, typos: bool) -> dict[int, str]:
    """The visible rows whose name is the whole query."""
    typed = query.strip()
    if len(typed) > LONGEST_NAME:
        return {}
    squashed = squash(typed)
    named = {}
    for row in _rows([squashed], lexicon, visible):
        if lexicon.name(row) == typed:
            named[row] = "exact name"
        elif squashed:
            named[row] = "name"
    looks_like_a_name = "-" in typed and " " not in typed
    if not named and (typos or looks_like_a_name) and SHORTEST_WORD <= len(squashed) <= LONGEST_WORD:
        return dict.fromkeys(_rows(edits(squashed, ascii_lowercase + digits), lexicon, visible), "name with a typo")
    return named


def _rows_named_in(text: str, lexicon: LexicalIndex, visible: Visible) -> list[int]:
    """The visible rows that `text` asks for by name.

    A name such as `pdf-forms` is asked for wherever it stands. One that is also an ordinary word must be marked as a
    name: "/linear", "the linear skill", "use linear to ...".
    """
    typed = _WORD.findall(text.lower())
    words = [word.rstrip(".:,;!?-") for word in typed]
    marked: list[str] = []
    compounds: list[str] = []
    for position, word in enumerate(words):
        start = position + 1
        end = min(start + NAME_WORDS, len(words))
        if word == "skill" or (word == "skills" and not _USE_WORDS.isdisjoint(words[max(position - 8, 0) : position])):
            marked += ["".join(words[first:position]) for first in range(max(position - NAME_WORDS, 0), position)]
            if words[start : start + 1] in (["called"], ["named"]):
                start += 1
        if word in _USE_WORDS or word == "skill":
            # The name must end the clause, or stand before a stop word: not "use linear interpolation".
            ends = (last for last in range(start, end) if typed[last] != words[last] or _is_stop(words, last + 1))
            marked += ["".join(words[start : last + 1]) for last in ends]
        elif "/" not in word[1:]:
            spellings = (word, word.rpartition(":")[2])  # or plugin:name
            if word[0] in "/$@":
                marked += spellings
            elif "-" in word or "_" in word:
                compounds += spellings
    if not text.isascii():
        before = re.findall(r"(\w{1,16})[ 」”]?(?:这个|的)?(?:技能|スキル|스킬)", text)
        marked += [run[start:] for run in before for start in range(len(run))]
    rows = _rows(filter(None, map(squash, marked)), lexicon, visible)
    # "follow-up" and "check-in" have a hyphen, but only one term.
    return rows + [row for row in _rows(map(squash, compounds), lexicon, visible) if lexicon.name_terms[row] > 1]


def _is_stop(words: list[str], position: int) -> bool:
    return position == len(words) or words[position] in ENGLISH


def _rows(squashed_names: Iterable[str], lexicon: LexicalIndex, visible: Visible) -> list[int]:
    ids = sorted({*map(term_id, squashed_names)})
    if not ids:
        return []
    wanted = np.array(ids, np.uint64)
    names = lexicon.name_ids
    found = names == wanted[0] if len(ids) == 1 else wanted.take(wanted.searchsorted(names), mode="clip") == names
    return [row for row in found.nonzero()[0].tolist() if visible is None or visible[row]]
