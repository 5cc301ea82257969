"""Cuts typed text into sentences, clauses and tasks, and tells what each does: ask, rule out or complain.

The cues are English, with the commonest of a few other languages. Text without any cue is kept whole. Measure a change
to them with `benchmarks.clauses`.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from skillsearch.ranking.analyzer import stem
from skillsearch.ranking.tables import CLAUSE_CUES, CLAUSE_PATTERNS, FILLERS, QUESTION_WORDS, VERBS

MAX_TASKS = 4

_SENTENCE = re.compile(
    r"(?:[^.!?。！？\n]+|[.!?](?!['\"”’)]?[ \t])|(?<=\.\w)\.|(?<=vs)\.)*+(?:[.!?]['\"”’)]?|[。！？\n]|\Z)"
)
_CLAUSE_START = re.compile(
    r"(?<=[,;])(?= )|(?<=[—–，；])|(?= (?:[-(]|(?:and|but|just|then|instead of|rather than|without|except) ))"
)
_WISH = re.compile(r"\b(?:(?:i|we)(?:'d| \w+)? (?:need|want|like)|please|(?:can|could) you|help (?:me|us))\b")
_NEW_TASK = re.compile(
    r"(?:and |oh,? )?(?:also|then|next|plus|second|third|finally|lastly|after that|separately|unrelated|another"
    r"|additionally|in addition|on a\w* \w+ note|one more)\b|and |[-*•] |\(?\d[.)] |另外|然后|再|顺便|并"
)
_WORD = re.compile(r"[a-z\d\xe0-\u024f]+|[\u0400-\u04ff]+|[^\W\0-\u04ff]")  # in other scripts, each character


class Sentence(NamedTuple):
    text: str
    asks: bool  # it is a question, an order or a wish
    opens_paragraph: bool


def split_sentences(typed: str) -> list[Sentence]:
    sentences = []
    for paragraph in typed.split("\n\n"):
        for number, sentence in enumerate(_SENTENCE.findall(paragraph)):
            text = sentence.strip()
            if any(map(str.isalnum, text)) or (text and text == typed):
                sentences.append(Sentence(text, _asks(text), number == 0))
    return sentences


def split_clauses(sentence: str) -> list[str]:
    """The clauses, which add up to the sentence. "And" begins one only after a comma, or before an ask."""
    clauses = [""]
    for piece in _CLAUSE_START.split(sentence):
        if piece.startswith(" and ") and not (clauses[-1].endswith(",") or _asks(piece.rstrip("?"))):
            clauses[-1] += piece
        else:
            clauses.append(piece)
    return [clause for clause in clauses if clause]


def split_tasks(sentences: list[Sentence]) -> list[str]:
    """The parts that may each need a skill of their own. Empty if there is only one."""
    tasks = [""]
    has_asked = False
    for sentence in sentences:
        for number, clause in enumerate(split_clauses(f" {sentence.text}")):
            asks = _asks(clause)
            is_marked = _NEW_TASK.match(clause.lower().lstrip()) or (sentence.opens_paragraph and number == 0)
            if len(tasks[-1].split()) > 1 and (is_marked or (asks and has_asked)):
                tasks.append("")
                has_asked = False
            tasks[-1] += clause
            has_asked = has_asked or asks
    return [task.strip() for task in tasks[:MAX_TASKS]] if len(tasks) > 1 else []


def without_ruled_out(sentences: list[Sentence]) -> list[Sentence]:
    """The sentences without clauses such as "don't deploy yet" and "instead of a chart"."""
    kept = []
    for sentence in sentences:
        clauses = split_clauses(sentence.text)
        found = [_kinds(_words(clause), "ruled out", "contrast") for clause in clauses]
        ignored = {"contrast"} if any(found) and not any(map(_asks, clauses)) else set()
        wanted = [clause for clause, kinds in zip(clauses, found, strict=True) if kinds <= ignored]
        if wanted == clauses:
            kept.append(sentence)
        elif text := "".join(wanted).strip():
            kept.append(Sentence(text, _asks(text), sentence.opens_paragraph))
    return kept


def complains_about(name: str, typed: str) -> bool:
    """Whether the text mentions a name, and only to complain or to turn it down: "stop suggesting pdf-forms"."""
    name = name.rpartition(":")[2].lower()
    spaced_name = f" {_words(name)} "
    if spaced_name not in f" {_words(typed)} ":
        return False
    is_marked = f"/{name}" in typed.lower() or (not name.isalnum() and name in typed.lower())
    clauses = [f" {_words(clause)} " for text, *_ in split_sentences(typed) for clause in split_clauses(text)]
    mentions = [clause.replace(spaced_name, " NAME ").strip() for clause in clauses if spaced_name in clause]
    return bool(mentions) and all(_is_complaint(mention, is_marked) for mention in mentions)


def _is_complaint(words: str, is_marked: bool) -> bool:
    """An unmarked name may be a thing, as in "still no refund", so then the clause must speak of skills."""
    words = re.sub("(?:nothing|anything) to do with", "unrelated", words)
    cues = " ".join([CLAUSE_CUES.get(stem(word), word) for word in words.split()])
    return _kinds(cues, "complaint", "ask") == {"complaint"} and (is_marked or bool(_kinds(cues, "about skills")))


def _kinds(words: str, *kinds: str) -> set[str]:
    """The kinds of data/clauses.txt that have a pattern in a clause."""
    return {kind for kind in kinds if re.search(CLAUSE_PATTERNS[kind], words)}


def has_word(words: frozenset[str], text: str) -> bool:
    """Words in Asian scripts are found anywhere in the text, since `\\w+` does not set them apart."""
    if not words.isdisjoint(_word_set(text)):
        return True
    return not text.isascii() and any(word in text for word in words if word >= "\u0900")


@lru_cache(1)  # one text is tried for each kind of cue in turn
def _word_set(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))


def _words(text: str) -> str:
    """The words in lower case with one space between them, without apostrophes or "the"."""
    words = _WORD.findall(text.lower().replace("'", "").replace("’", ""))
    return " ".join([word for word in words if word != "the"])


def _asks(text: str) -> bool:
    lowered = text.lower()
    if lowered.rstrip("\"'”’)")[-1:] in ("?", "？"):
        return True
    words = (word.strip(",.:'\"*-•()0123456789") for word in lowered.split(None, 5)[:5])
    first = next((word for word in words if word and word not in FILLERS), "")
    return first in VERBS or first in QUESTION_WORDS or _WISH.search(lowered) is not None
