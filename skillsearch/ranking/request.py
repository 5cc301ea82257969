"""Reads a message once, for words and vectors alike: what it asks for, and what only surrounds the ask.

The rules that set text aside can be wrong, so only a host's exact wrapper is dropped for good. The rest is in a second,
fuller reading.
"""

import re
from typing import NamedTuple

from skillsearch.ranking.analyzer import text_terms
from skillsearch.ranking.pastes import digest, split_message
from skillsearch.ranking.sentences import Sentence, has_word, split_sentences, without_ruled_out
from skillsearch.ranking.tables import POINTING_WORDS, QUESTION_WORDS, RARE, TERMS, VERBS
from skillsearch.ranking.wrappers import split_sections, without_tags

EDGE_CHARS = 2000  # of longer typed or pasted text, only this much at each end is read
ENCODED_CHARS = 300  # about what the default encoder reads of a query
DOCUMENT_CHARS = 700
ASKING_PARAGRAPH_CHARS = 500
# Prose that repeats this share of the ask's rarer terms is no paste.
SUBJECT_IDF = 4
SHARED_SUBJECT = 0.2
POINTING_CHARS = 120  # a longer message says itself what it is about, so its paste is no evidence
MENTION_WORDS = 8  # a longer quotation is a request that someone relays, or a message that needs explaining

_MAY_MENTION = re.compile(r"""[/\\"“`]|\d\.\d|(?<!\w)'""")
# This is left to `re` to compile on first use, which keeps the import quick.
_MENTION = r"""(?x) (?<![^\s(\[@])
    (?: (?P<url> https?://\S+ )
      | (?P<path> (?:[~.]{0,2}/|[A-Z]:\\)[\w.-]+[/\\][\w./\\-]*
                | (?:[\w.-]{1,80}[/\\]){1,20}(?:[\w-]{1,80}(?:\.[a-z]\w{0,5})+\b|(?!\S)) )
      | (?P<version> v?\d{1,4}(?:\.\d{1,4}){2,3}\b | v\d{1,4}\.\d{1,4}\b )
      | (?P<quote> "[^"\n]{1,80}" | “[^”\n]{1,80}” | '[^'\n]{1,80}'(?!\w) )
      | (?P<code> `[^`\n]{1,400}` ) )"""


class Request(NamedTuple):
    """A message, by the part that each piece plays in it."""

    ask: str  # the sentences that ask for something; all of them if none does
    background: str  # the other typed sentences
    mentions: str  # paths, links, quotations and inline code, taken out of both
    pasted: str
    text: str  # what the encoder reads
    sentences: list[Sentence]  # of the ask and the background
    typed: str = ""  # all that was typed, with what it rules out
    fuller: "Request | None" = None  # the message with what this reading sets aside


def read_request(message: str) -> Request | None:
    """Read a message. None if it is empty, or all of it is a host's."""
    sections = split_sections(message)
    outside = "\n\n".join([section.text for section in sections if not section.tag])
    tagged = "\n".join([section.text for section in sections if section.tag])
    typed, pasted = _split_paste(outside, keep_labels=False)
    sentences = split_sentences(typed)
    wanted = without_ruled_out(sentences)
    may_be_ruled_out = wanted != sentences and not any(map(_is_request, wanted))
    fuller = None
    if tagged or not wanted or may_be_ruled_out or (pasted and _points_at_paste(typed)):
        fuller = _read_fully("\n\n".join(map(without_tags, sections)))
    if not wanted:
        return fuller
    request = _from_sentences(wanted, _edges(f"{tagged}\n{pasted}".strip()))
    return request._replace(typed=typed, fuller=fuller)


def as_request(text: str) -> Request:
    """A request whose ask is all of `text`, unread."""
    text = _edges(text)
    return Request(text, "", "", "", " ".join(text.split()), [])


def _is_request(sentence: Sentence) -> bool:
    """Whether it asks for something and says what, unlike "take a look" or "can you help?"."""
    words = set(re.findall(r"\w+", sentence.text.lower())) - VERBS - QUESTION_WORDS
    return sentence.asks and any(map(text_terms, words))


def _points_at_paste(typed: str) -> bool:
    """Whether the words mean little without the paste: "why does this fail?"."""
    is_bare = typed.endswith((":", "：")) or (typed.endswith(("?", "？")) and typed.count(" ") < 3)
    return len(typed) <= POINTING_CHARS and (is_bare or has_word(POINTING_WORDS, typed.lower()))


def _read_fully(text: str) -> Request | None:
    """Nothing is ruled out, and a paste that the typed words point at is their background."""
    typed, pasted = _split_paste(text, keep_labels=True)
    sentences = split_sentences(typed)
    if not sentences:
        return as_request(digest(pasted) or pasted) if pasted else None
    request = _from_sentences(sentences, pasted)._replace(typed=typed)
    if not pasted or not _points_at_paste(typed):
        return request
    pasted = digest(pasted)[:EDGE_CHARS]
    return request._replace(background=f"{request.background} {pasted}", pasted="", text=f"{request.text} {pasted}")


def _split_paste(text: str, keep_labels: bool) -> tuple[str, str]:
    """What was typed, and what was pasted."""
    typed, pasted = split_message(text, keep_labels)
    typed, document = _split_document(typed.strip())
    return _edges(typed), _edges(f"{pasted}\n{document}".strip())


def _from_sentences(sentences: list[Sentence], pasted: str) -> Request:
    if not any(sentence.asks for sentence in sentences):
        sentences = [sentence._replace(asks=True) for sentence in sentences]
    ask: list[str] = []
    background: list[str] = []
    mentions = []
    encoded = []
    for sentence in sentences:
        words, text, mentioned = _split_mentions(sentence.text)
        (ask if sentence.asks else background).append(words)
        encoded.append((text, sentence.asks))
        mentions += mentioned
    text = _within_budget(encoded).strip()
    return Request(" ".join(ask), " ".join(background), " ".join(mentions), pasted, text, sentences)


def _edges(text: str) -> str:
    return text if len(text) <= 2 * EDGE_CHARS else f"{text[:EDGE_CHARS]}\n{text[-EDGE_CHARS:]}"


def _split_document(typed: str) -> tuple[str, str]:
    """Long prose beside a short first or last paragraph is a pasted document, unless it is about the same thing."""
    if len(typed) <= DOCUMENT_CHARS:
        return typed, ""
    paragraphs = typed.split("\n\n")
    short = [end for end in sorted({0, len(paragraphs) - 1}) if len(paragraphs[end]) < ASKING_PARAGRAPH_CHARS]
    ends = [end for end in short if any(sentence.asks for sentence in split_sentences(paragraphs[end]))]
    ends = ends or [end for end in short if len(paragraphs[end].split()) > 2]  # a problem, not a label
    document = "\n".join([paragraph for number, paragraph in enumerate(paragraphs) if number not in ends])
    ask = "\n\n".join([paragraphs[end] for end in ends])
    subject = {term for term in text_terms(ask) if TERMS.get(term, RARE)[1] >= SUBJECT_IDF}
    shared = subject.intersection(text_terms(_edges(document)))
    if not ends or len(document) <= DOCUMENT_CHARS or len(shared) >= max(2, SHARED_SUBJECT * len(subject)):
        return typed, ""
    return ask, document


def _split_mentions(sentence: str) -> tuple[str, str, list[str]]:
    """A sentence for matching words, the same for the encoder, and what is only mentioned in it."""
    if not _MAY_MENTION.search(sentence):
        return sentence, sentence, []
    words = []
    encoded = []
    mentions = []
    position = 0
    for found in re.finditer(_MENTION, sentence):
        kind = found.lastgroup
        text = found[0]
        if kind == "quote" and (text.count(" ") >= MENTION_WORDS or 2 * len(text) > len(sentence) + 20):
            continue
        kept = ""
        if kind == "path":  # a file's type often is the subject; its folders seldom are
            text = re.split(r"[/\\]", text.rstrip("/\\."))[-1]
            kept = text.rpartition(".")[2] if "." in text else ""
        elif kind == "url":
            text = text.split("/")[2].split(".")[-2:][0]
        before = sentence[position : found.start()]
        position = found.end()
        words += [before, kept]
        encoded += [before, text]
        if kind != "version":
            mentions.append(text)
    return " ".join([*words, sentence[position:]]), "".join([*encoded, sentence[position:]]), mentions


def _within_budget(sentences: list[tuple[str, bool]]) -> str:
    """The asks, and as much of the background as the encoder has room for, in their own order."""
    room = max(ENCODED_CHARS - sum([len(text) for text, asks in sentences if asks]), ENCODED_CHARS // 2)
    kept = []
    for text, asks in sentences:
        if asks or len(text) <= room:
            kept.append(text)
        elif room > ENCODED_CHARS // 10:
            kept.append(text[:room].rpartition(" ")[0] or text[:room])
        room -= 0 if asks else len(text)
    return " ".join(kept)
