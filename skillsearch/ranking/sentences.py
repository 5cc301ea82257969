"""Cuts typed text into sentences and tasks, tells orders and questions from statements, and finds what is ruled out.

The cues are English, with the commonest of a few other languages. Text without any cue is kept whole.
"""

import re
from typing import NamedTuple

from skillsearch.ranking.tables import FILLERS, QUESTION_WORDS, VERBS

MAX_TASKS = 4

_SENTENCE = re.compile(
    r"(?:[^.!?。！？\n]+|[.!?](?!['\"”’)]?[ \t])|(?<=\.\w)\.|(?<=vs)\.)*+(?:[.!?]['\"”’)]?|[。！？\n]|\Z)"
)
_WISH = re.compile(r"\b(?:(?:i|we)(?:'d| \w+)? (?:need|want|like)|please|(?:can|could) you|help (?:me|us))\b")
_NEW_TASK = re.compile(
    r"(?:and |oh,? )?(?:also|then|next|plus|second|third|finally|lastly|after that|separately|unrelated|another"
    r"|additionally|in addition|on a\w* \w+ note|one more)\b|[-*•] |\(?\d[.)] |另外|然后"
)
_MAY_RULE_OUT = re.compile(
    r"n['’]t|dont|\bnot?\b|without|instead|rather|never|skip|forget|não|besoin|bitte|не |[不别无]"
)
# Patterns for rarer inputs are left to `re` to compile on first use, which keeps the import quick.
_RULED_OUT = r"""(?ix)
    # A cue at the start of a clause,
    (?: (?:^|(?<=[,;:(—–-])|(?<=\bbut)|(?<=\band)|(?<=\bso)|(?<=\bplease)|(?<=\bjust))\ ?
        (?: (?:(?:i|we|you)\ )?(?:do\ not|don['’]?t)\ (?:want|need|have\ to|care)\b
          | (?:do\ not|don['’]?t|(?<!but\ )(?<!and\ )never)\ (?!forget|know|understand|see|get\b|have|think|let|work)
          | (?:i['’]?m|i\ am|we['’]?re|we\ are)\ not\ (?:asking|looking|after|interested|trying|going)
          | (?:there['’]s\ |there\ is\ )?no\ (?:need|more)\b
          | no\ (?=[^,;.]{1,40}(?:needed|required|please|yet|today|for\ now))
          | (?:skip|forget|never\ mind)\ (?:the|about|any)\b
          | no\ (?:quiero|necesito|hace\ falta)\b | não\ (?:quero|precis) | pas\ besoin
          | bitte\ (?:nicht|kein) | не\ (?:надо|нужно) )
      # or one that opens a clause itself;
      | (?<=[,;—–])\ ?not\ (?!sure|only|just|even|\w+ing\b)
      | \b(?P<if_asking>instead\ of|rather\ than|without\ \w+ing)\b
      | (?:^|(?<=[,，；、请先]))(?:不要|不用|别|无需|不需要) )
    # the rest of the clause;
    (?: (?!\b(?:just|but|only|instead(?!\ of)|because|sino|and\ (?:write|make|create|give|do|focus))\b)
        (?!\ -\ |[.!?](?!\w)) [^,;:()—–，；。] ){0,200}
    # and the rest of a list that ends in "or".
    (?: ,\ [^,;:.]{1,40}(?=(?:,\ [^,;:.]{1,40}){0,5},?\ n?or\ ) | ,\ n?or\ [^,;:.]{1,80} ){0,7}"""
_CLAUSE_END = r"""(?ix) (?P<sure>[，；](?:然后|再|另外|顺便|并))
    | (?P<marked>[,;]?\ (?:and\ )?(?:then|also|after\ that|afterwards|plus),?\ ) | (?:,?\ and|[,;])\ (?=\w)"""


class Sentence(NamedTuple):
    text: str
    asks: bool  # it is a question, an order or a wish
    opens_paragraph: bool
    opens_task: bool  # by its first words: "also", "then", a list's bullet


def split_sentences(typed: str, keep_ruled_out: bool = False) -> tuple[list[Sentence], bool]:
    """The sentences of a text, and whether a clause was left out because it seems to rule something out."""
    sentences = []
    is_cut = False
    for paragraph in typed.split("\n\n"):
        for number, sentence in enumerate(_SENTENCE.findall(paragraph)):
            if not (text := sentence.strip()):
                continue
            if not keep_ruled_out and _MAY_RULE_OUT.search(text.lower()):
                text = _without_ruled_out(text)
                is_cut = is_cut or text != sentence.strip()
            lowered = text.lower()
            if any(map(str.isalnum, text)) or text == typed:
                sentences.append(Sentence(text, _asks(lowered), number == 0, bool(_NEW_TASK.match(lowered))))
    return sentences, is_cut


def split_tasks(sentences: list[Sentence]) -> list[str]:
    """Each task with its own background, or else each clause that asks. Empty if that would be the whole text."""
    groups = [sentences[:1]]
    for sentence in sentences[1:]:
        has_asked = any(earlier.asks for earlier in groups[-1])
        if sentence.opens_task or (has_asked and (sentence.opens_paragraph or groups[-1][-1].asks > sentence.asks)):
            groups.append([])
        groups[-1].append(sentence)
    first = groups[-1][0]
    if not (first.opens_task or first.opens_paragraph or any(sentence.asks for sentence in groups[-1])):
        groups.pop()  # details after the last ask
    if len(groups) > 1:
        return [" ".join([sentence.text for sentence in group]) for group in groups[:MAX_TASKS]]
    clauses = [clause for sentence in groups[0] if sentence.asks for clause in _clauses(sentence.text)]
    return clauses[:MAX_TASKS] if len(clauses) > 1 or len(sentences) > 1 else []


def _without_ruled_out(sentence: str) -> str:
    # In a statement, "instead of" tells what went wrong: "I committed to main instead of my branch".
    asks = _asks(sentence.lower())
    return re.sub(_RULED_OUT, lambda found: found[0] if found["if_asking"] and not asks else "", sentence)


def _asks(lowered: str) -> bool:
    if lowered.rstrip("\"'”’)")[-1:] in ("?", "？"):
        return True
    first = ""
    for word in lowered.split(None, 5)[:5]:
        if (first := word.strip(",.:'\"*-•()0123456789")) and first not in FILLERS:
            break
    return first in VERBS or first in QUESTION_WORDS or _WISH.search(lowered) is not None


def _clauses(sentence: str) -> list[str]:
    """Cut before each further order: "merge the files, then chart the totals"."""
    clauses, position = [], 0
    for end in re.finditer(_CLAUSE_END, sentence):
        rest = sentence[end.end() : end.end() + 60].lower()
        verb, following, *_ = *rest.split(" ", 2), ""
        is_order = _asks(rest) if end["marked"] else verb in VERBS and following not in ("and", "or", "")
        if end["sure"] or (is_order and " " in sentence[position : end.start()]):
            clauses.append(sentence[position : end.start()])
            position = end.end()
    return [*clauses, sentence[position:]]
