"""Separates what a person typed from what was pasted into the message.

A line is judged by its shape, not by its format, so that code, logs, diffs and stack traces of any origin are found.
"""

import re
from itertools import groupby
from typing import NamedTuple

from skillsearch.ranking.tables import ENGLISH, VERBS

EDGE_LINES = 200  # people type before or after a paste, so only this many lines at each end are read
SAMPLED_WORDS = 24  # of a line
MIN_PLAIN_SHARE = 0.6  # of a typed line's words
PASTED_SHARE = 0.4  # of a paragraph's lines: from there on, its other lines are comments and messages inside the paste
SENTENCE_WORDS = 4

# Patterns for rare inputs are left to `re` to compile on first use, which keeps the import quick.
_FENCE = r"(?s)```.*?```"
_LIST_MARK = r"(?: {0,4}(?:[-*•]|\(?\d{1,2}[.)]) (?:\[.\] )?(?=\S))?"
_TROUBLE = r"(?i)err(?:or)?\b|exception|fail|fatal|panic|denied|conflict"
_LOG_OPENING = r"(?i:\w{0,60}(?:error|exception|warning)|fatal|panic|traceback|caused by|hint|author|date)\b ?[:(\[]"
_SENTENCE_ENDS = ".?!。？！"
_PASTED_STARTS = ("  ", "\t", '"""', "//", "/*", "#", "+", "$ ", "```")
_CODE_WORDS = frozenset(("import", "from", "return", "package", "class", "def", "const", "func", "public"))
_HEADER = r"#|(?:- \S+|[A-Z][\w -]{1,30}):(?: \S+){0,3}$"
_PUNCTUATION = ".,;:!?'\"()*`“”‘’¿¡«»"


class Split(NamedTuple):
    typed: str
    pasted: str
    has_labels: bool  # some of `pasted` is a label such as "Events:", which may have been typed


class _Piece(NamedTuple):
    text: str
    is_pasted: bool


def split_message(text: str, keep_labels: bool) -> Split:
    """Split a message into what was typed and what was pasted. A label counts as pasted unless `keep_labels`."""
    pasted = []
    if "```" in text:
        pasted = [block.strip("`") for block in re.findall(_FENCE, text)]
        text = re.sub(_FENCE, "\n\n```\n\n", text)  # a line that is still seen as a paste, so that its label is found
    lines = text.splitlines()
    if len(lines) == 1:
        return Split(text, "", False)
    del lines[EDGE_LINES:-EDGE_LINES]
    pieces = [piece for filled, group in groupby(lines, _has_text) if filled for piece in _pieces([*group])]
    prose = _prose_of_paste(pieces)
    labels = {number for number in prose if pieces[number].text.endswith(":")}
    if keep_labels:
        prose -= labels
    typed = []
    for number, piece in enumerate(pieces):
        if piece.is_pasted or number in prose:
            pasted.append(piece.text)
        else:
            typed.append(piece.text)
    return Split("\n\n".join(typed), "\n".join(pasted), bool(labels))


def digest(pasted: str) -> str:
    """What a paste says: its distinct lines without numbers or headers, errors first."""
    lines = (
        " ".join(word for word in line.split() if sum(map(str.isdigit, word)) < 2 or len(word) < 5)
        for line in pasted.splitlines()
    )
    is_error = {line: re.search(_TROUBLE, line) is not None for line in lines if line}
    errors = [line for line in is_error if is_error[line]]
    return "\n".join(errors + [line for line in is_error if not (is_error[line] or re.match(_HEADER, line))])


def _has_text(line: str) -> bool:
    return bool(line.strip())


def _pieces(paragraph: list[str]) -> list[_Piece]:
    start, end = _pasted_range(paragraph)
    parts = ((paragraph[:start], False), (paragraph[start:end], True), (paragraph[end:], False))
    return [_Piece("\n".join(lines), is_pasted) for lines, is_pasted in parts if lines]


def _prose_of_paste(pieces: list[_Piece]) -> set[int]:
    """The numbers of the pieces that belong to a paste, such as a commit's subject or a block's label."""
    pasted = [number for number, piece in enumerate(pieces) if piece.is_pasted]
    typed = [number for number, piece in enumerate(pieces) if not piece.is_pasted]
    if not pasted:
        return set()
    between = [number for number in typed if pasted[0] < number < pasted[-1]]
    inside = {number for number in between if _is_heading(pieces[number].text, True)}
    has_prose = any(not pieces[number].text.endswith(":") for number in inside)
    headings = {number for number in typed if number + 1 in pasted and _is_heading(pieces[number].text, has_prose)}
    if has_prose and typed[0] < pasted[0] and pieces[typed[0]].text.rstrip()[-1] in _SENTENCE_ENDS:
        headings |= {number for number in typed if number == pasted[-1] + 1 and _is_heading(pieces[number].text, True)}
    # Something must be left to be the ask.
    labels = {number for number in headings if pieces[number].text.endswith(":")}
    return next((marked for marked in (inside | headings, inside | labels) if len(marked) < len(typed)), labels)


def _is_heading(text: str, paste_has_prose: bool) -> bool:
    """Whether text beside a paste is a label such as "Events:", or an unfinished line like those inside the paste."""
    if "\n" in text:
        return False
    if text.endswith(":"):
        return ENGLISH.isdisjoint(text[:-1].lower().split()) and text.split()[0].lower() not in VERBS and text.isascii()
    return paste_has_prose and text[-1] not in _SENTENCE_ENDS


def _pasted_range(lines: list[str]) -> tuple[int, int]:
    """The start and end of the lines of a paragraph that were pasted."""
    openings = [line.split(None, 1)[0] for line in lines]
    flags = [_is_pasted(line) or _repeats(openings, number) for number, line in enumerate(lines)]
    if not any(flags):
        return 0, 0
    start, end = flags.index(True), len(flags) - flags[::-1].index(True)
    if sum(flags) < PASTED_SHARE * (end - start):
        return 0, 0  # typed lines, a few of which name a file or a command
    while start and not _is_sentence(lines[start - 1]):
        start -= 1
    while end < len(lines) and not _is_sentence(lines[end]):
        end += 1
    return start, end


def _is_pasted(line: str) -> bool:
    mark = re.match(_LIST_MARK, line)
    line = line[mark.end() if mark else 0 :].rstrip()
    if not line or line.startswith(_PASTED_STARTS) or re.match(_LOG_OPENING, line):
        return True
    words = line.split(None, SAMPLED_WORDS)[:SAMPLED_WORDS]
    plain = [_is_plain(words[0].lstrip("/@$")), *map(_is_plain, words[1:])]
    if all(plain[:SENTENCE_WORDS]) and (_is_sentence(line.lstrip()) or (line[0] != " " and line[-1] in _SENTENCE_ENDS)):
        return False
    if line[0] == " " or words[0] in _CODE_WORDS or line[-1] in "{;":
        return True
    starts_oddly = not plain[0] and line[0] not in "@`" and line[-1] not in _SENTENCE_ENDS
    return starts_oddly or sum(plain) + (words[0].lower() in VERBS) < MIN_PLAIN_SHARE * len(plain)


def _is_plain(word: str) -> bool:
    """Whether a word is one of a natural language, or a small number."""
    word = word.strip(_PUNCTUATION)
    if not word:
        return False
    if word.isdigit():
        return len(word) < 4
    if word.replace("'", "").replace("’", "").replace("-", "").isalpha():
        return word[0] != "-"
    # A whole sentence of a script without spaces, or a word with vowel signs.
    return len(word.encode(errors="replace")) > 1.3 * len(word) and any(map(str.isalpha, word[:8]))


def _is_sentence(line: str) -> bool:
    """Whether a line reads as something that a person would write beside a paste."""
    words = line.lower().split(None, SAMPLED_WORDS)[:SAMPLED_WORDS]
    if not words or line[0].isspace() or line.split(None, 1)[0] in _CODE_WORDS or line.startswith(_PASTED_STARTS):
        return False
    if words[0] in VERBS or words[0] in ENGLISH or line.rstrip()[-1] in "?？":
        return len(words[0]) == 1 or not line[:2].isupper()  # not SQL's "FROM" or "SET"
    plain = all(map(_is_plain, words))
    return plain and (not line.isascii() or line.rstrip()[-1] in ".!:" or not ENGLISH.isdisjoint(words))


def _repeats(openings: list[str], number: int) -> bool:
    """Whether three lines in a row begin with the same word, as those of a program's output do."""
    word = openings[number]
    return word.isalpha() and word.lower() not in ENGLISH and openings[max(number - 2, 0) : number + 3].count(word) > 2
