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


class _Piece(NamedTuple):
    text: str
    is_pasted: bool


def split_message(text: str, keep_labels: bool) -> tuple[str, str]:
    """Split a message into what was typed and what was pasted. A label counts as pasted unless `keep_labels`."""
    pasted = []
    if "```" in text:
        pasted = [block.strip("`") for block in re.findall(_FENCE, text)]
        text = re.sub(_FENCE, "\n\n```\n\n", text)  # a line that is still seen as a paste, so that its label is found
    lines = text.splitlines()
    if len(lines) == 1:
        return text, ""
    del lines[EDGE_LINES:-EDGE_LINES]
    pieces = [piece for filled, group in groupby(lines, _has_text) if filled for piece in _pieces([*group])]
    typed = []
    for number, piece in enumerate(pieces):
        if piece.is_pasted or (not keep_labels and _is_label(pieces, number)):
            pasted.append(piece.text)
        else:
            typed.append(piece.text)
    return "\n\n".join(typed), "\n".join(pasted)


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


def _is_label(pieces: list[_Piece], number: int) -> bool:
    """Whether a line before a paste belongs to it: a label such as "Events:", or a commit's subject within a log."""
    text = pieces[number].text
    if "\n" in text or number + 1 == len(pieces) or not pieces[number + 1].is_pasted:
        return False
    if text.endswith(":"):
        return ENGLISH.isdisjoint(text[:-1].lower().split()) and text.split()[0].lower() not in VERBS and text.isascii()
    has_other_ask = any(not end.is_pasted and not end.text.endswith(":") for end in (pieces[0], pieces[-1]))
    return has_other_ask and number > 0 and pieces[number - 1].is_pasted and text[-1] not in _SENTENCE_ENDS


def _pasted_range(lines: list[str]) -> tuple[int, int]:
    """The start and end of the lines of a paragraph that were pasted."""
    openings = [line.split(None, 1)[0] for line in lines]
    flags = [_is_pasted(line) or _repeats(openings, number) for number, line in enumerate(lines)]
    if not any(flags):
        return 0, 0
    start = flags.index(True)
    end = len(flags) - flags[::-1].index(True)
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
