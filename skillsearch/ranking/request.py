"""Reads a message once, for words and vectors alike: what it asks for, and what only surrounds the ask.

The rules that set text aside can be wrong, so only a host's exact wrapper is dropped for good. Unless a request remains
without that text, the message has a second reading with it, and the ranker takes the one that a skill fits.
"""

import re
from typing import NamedTuple

from skillsearch.ranking.analyzer import text_terms
from skillsearch.ranking.pastes import digest, split_message
from skillsearch.ranking.sentences import Sentence, split_sentences, split_tasks
from skillsearch.ranking.tables import RARE, TERMS, VERBS
from skillsearch.ranking.wrappers import split_sections, without_tags

EDGE_CHARS = 2000  # of longer typed or pasted text, only this much at each end is read
ENCODED_CHARS = 300  # about what the default encoder reads of a query
DOCUMENT_CHARS, ASKING_PARAGRAPH_CHARS = 700, 500
SUBJECT_IDF, SHARED_SUBJECT = 4, 0.2  # prose that repeats this share of the ask's rarer terms is no paste
STATEMENT_WORDS = 3
POINTING_CHARS = 120  # a longer message says itself what it is about
MENTION_WORDS = 8  # a longer quotation is a request that someone relays, or a message that needs explaining

_MAY_MENTION = re.compile(r"""[/\\"“`]|\d\.\d|(?<!\w)'""")
# These are left to `re` to compile on first use, which keeps the import quick.
_MENTION = r"""(?x) (?<![^\s(\[@])
    (?: (?P<url> https?://\S+ )
      | (?P<path> (?:[~.]{0,2}/|[A-Z]:\\)[\w.-]+[/\\][\w./\\-]*
                | (?:[\w.-]{1,80}[/\\]){1,20}(?:[\w-]{1,80}(?:\.[a-z]\w{0,5})+\b|(?!\S)) )
      | (?P<version> v?\d{1,4}(?:\.\d{1,4}){2,3}\b | v\d{1,4}\.\d{1,4}\b )
      | (?P<quote> "[^"\n]{1,80}" | “[^”\n]{1,80}” | '[^'\n]{1,80}'(?!\w) )
      | (?P<code> `[^`\n]{1,400}` ) )"""
_EDIT = r"(?i)(?:\w+,? ){0,3}(?:change|rename|replace|set|remove|delete|update|call|label)\b"
_POINTER = r"""(?ix) [:：]$ | ^(?:\S+\ ){0,2}\S*\?$ | [这這此] | こ[れの] | 为什么 | なぜ | 이거 | 왜
    | \b(?: this|these|here|above|below|following|wrong|errors?|fail\w*|broke\w*|help|ideas?|explain|happen\w*
          | (?:why|how|fix)\b.*\bit | what\ (?:should|do|can|now|next)
          | est[eoa]|isso|dies\w*|hier|ceci|cette|quest[oa]|это\w* )\b"""


class Request(NamedTuple):
    """A message, by the part that each piece plays in it. What it rules out is in none of them."""

    ask: str  # the sentences that ask for something; all of them if none does
    background: str  # the other typed sentences
    mentions: str  # paths, links, quotations and inline code, taken out of both
    pasted: str
    text: str  # what the encoder reads
    sentences: list[Sentence]
    fuller: "Request | None" = None  # the message with what this reading sets aside, if that may be the request

    @property
    def typed(self) -> str:
        """The ask and the background as they were typed."""
        return " ".join([sentence.text for sentence in self.sentences])

    @property
    def tasks(self) -> list[str]:
        """The parts that may each need a skill of their own."""
        return split_tasks(self.sentences) if self.sentences else []


def read_request(message: str) -> Request | None:
    """Read a message. None if it is empty, or all of it is a host's."""
    sections = split_sections(message)
    outside = "\n\n".join([section.text for section in sections if not section.tag])
    tagged = "\n".join([section.text for section in sections if section.tag])
    if not tagged:
        return _read(outside)
    untagged = _read("\n\n".join(map(without_tags, sections)))
    return _read(outside, tagged, fuller=untagged)


def other_readings(request: Request) -> list[Request]:
    """The readings to try if no skill fits this one."""
    readings = [pointing] if (pointing := _with_paste(request)) else []
    if request.fuller:
        readings += [request.fuller, *other_readings(request.fuller)]
    return readings


def _read(text: str, tagged: str = "", fuller: Request | None = None, literally: bool = False) -> Request | None:
    """Read text that has no tagged blocks. Labels and what is ruled out are set aside, unless `literally`."""
    message = split_message(text, keep_labels=literally)
    typed, document = _split_document(message.typed.strip())
    pasted = _edges(f"{tagged}\n{message.pasted}\n{document}".strip())
    sentences, is_cut = split_sentences(_edges(typed), keep_ruled_out=literally)
    if (is_cut or message.has_labels) and not (literally or fuller or any(map(_is_request, sentences))):
        fuller = _read(text, tagged, literally=True)
    if not sentences and message.pasted and not (typed or tagged):
        return as_request(digest(pasted) or pasted)._replace(fuller=fuller)
    if fuller and all(map(_is_label, sentences)):
        return fuller
    if sentences:
        return _from_sentences(sentences, pasted)._replace(fuller=fuller)
    return as_request(pasted) if pasted else None


def _is_label(sentence: Sentence) -> bool:
    return sentence.text.rstrip().endswith((":", "：")) and not sentence.asks


def _is_request(sentence: Sentence) -> bool:
    """Whether it asks for something and says what, unlike "take a look" or "can you help?"."""
    if not sentence.asks or re.search(_POINTER, sentence.text):
        return False
    return any(text_terms(word) for word in re.findall(r"\w+", sentence.text.lower()) if word not in VERBS)


def _from_sentences(sentences: list[Sentence], pasted: str) -> Request:
    if not any(sentence.asks for sentence in sentences):
        sentences = [Sentence(text, True, *rest) for text, _, *rest in sentences]
    ask: list[str] = []
    background: list[str] = []
    mentions, encoded = [], []
    for sentence in sentences:
        words, text, mentioned = _split_mentions(sentence.text)
        (ask if sentence.asks else background).append(words)
        encoded.append((text, sentence.asks))
        mentions += mentioned
    text = (_within_budget(encoded) if background else " ".join([text for text, _ in encoded])).strip()
    return Request(" ".join(ask), " ".join(background), " ".join(mentions), pasted, text, sentences)


def as_request(text: str) -> Request:
    """A request whose ask is all of `text`, unread."""
    text = _edges(text)
    return Request(text, "", "", "", " ".join(text.split()), [])


def _with_paste(request: Request) -> Request | None:
    """The request with its paste as the background, if it points at the paste: "why does this fail?"."""
    if not request.pasted or len(request.typed) > POINTING_CHARS or not re.search(_POINTER, request.typed):
        return None
    pasted = digest(request.pasted)[:EDGE_CHARS]
    return request._replace(background=f"{request.background} {pasted}", pasted="", text=f"{request.text} {pasted}")


def _edges(text: str) -> str:
    return text if len(text) <= 2 * EDGE_CHARS else f"{text[:EDGE_CHARS]}\n{text[-EDGE_CHARS:]}"


def _split_document(typed: str) -> tuple[str, str]:
    """Long prose beside a short paragraph that asks is a pasted document, unless it is about the same thing."""
    if len(typed) <= DOCUMENT_CHARS:
        return typed, ""
    paragraphs = typed.split("\n\n")
    short = [end for end in sorted({0, len(paragraphs) - 1}) if len(paragraphs[end]) < ASKING_PARAGRAPH_CHARS]
    ends = [end for end in short if any(sentence.asks for sentence in split_sentences(paragraphs[end])[0])]
    ends = ends or [end for end in short if len(paragraphs[end].split()) >= STATEMENT_WORDS]  # a problem, not a label
    document = "\n".join([paragraph for number, paragraph in enumerate(paragraphs) if number not in ends])
    ask = "\n\n".join([paragraphs[end] for end in ends])
    if not ends or len(document) <= DOCUMENT_CHARS or _continues(ask, document):
        return typed, ""
    return ask, document


def _continues(ask: str, document: str) -> bool:
    """Whether long prose goes on about the ask's own subject, as the details of a job do."""
    subject = {term for term in text_terms(ask) if TERMS.get(term, RARE)[1] >= SUBJECT_IDF}
    shared = subject.intersection(text_terms(_edges(document)))
    return len(shared) >= max(2, SHARED_SUBJECT * len(subject))


def _split_mentions(sentence: str) -> tuple[str, str, list[str]]:
    """A sentence for matching words, the same for the encoder, and what is only mentioned in it."""
    if not _MAY_MENTION.search(sentence):
        return sentence, sentence, []
    words, encoded, mentions, position = [], [], [], 0
    for found in re.finditer(_MENTION, sentence):
        kind, text = found.lastgroup, found[0]
        if kind == "quote" and (text.count(" ") >= MENTION_WORDS or 2 * len(text) > len(sentence) + 20):
            continue
        kept, shown, mentioned = "", text, text
        if kind == "path":  # a file's type often is the subject; its folders seldom are
            *_, shown = re.split(r"[/\\]", text.rstrip("/\\."))
            kept, mentioned = shown.rpartition(".")[2] if "." in shown else "", shown
        elif kind == "url":
            shown = mentioned = text.split("/")[2].split(".")[-2:][0]
        elif kind == "version":
            mentioned = ""
        elif kind == "quote" and re.match(_EDIT, sentence):  # the words to put in or take out say nothing of the job
            shown, mentioned = '"..."', ""
        before, position = sentence[position : found.start()], found.end()
        words += [before, kept]
        encoded += [before, shown]
        mentions.append(mentioned)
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
