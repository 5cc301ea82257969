"""The ranker's weights, samples and word lists. Each file in `data/` says what it holds."""

import json
from pathlib import Path

DATA = Path(__file__).with_name("data")

Weights = dict[str, dict[str, float]]  # by the embedder's kind ("keyword", "default" or "other"), then by feature


def _read_sections(name: str) -> dict[str, list[str]]:
    """The lines under each `[heading]` of a file, without comments."""
    sections: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in (DATA / name).read_text("utf-8").splitlines():
        if line.startswith("["):
            lines = sections.setdefault(line.strip("[]"), [])
        elif line and not line.startswith("#"):
            lines.append(line)
    return sections


def _read_words(name: str) -> dict[str, frozenset[str]]:
    return {heading: frozenset(" ".join(lines).split()) for heading, lines in _read_sections(name).items()}


def _read_vocabulary() -> dict[str, tuple[int, int]]:
    terms = {}
    for heading, words in _read_words("vocabulary.txt").items():
        recall, idf = map(int, heading.split())
        terms.update(dict.fromkeys(words, (recall, idf)))
    return terms


# `benchmarks.fit` writes the first five, and `benchmarks.conversation` the last two.
WEIGHTS = json.loads((DATA / "weights.json").read_bytes())
RANKING: Weights = WEIGHTS["ranking"]
CONFIDENCE: Weights = WEIGHTS["confidence"]
SEARCH_FLOOR: dict[str, float] = WEIGHTS["search_floor"]
OFFER: Weights = WEIGHTS["offer"]
VOTES: Weights = WEIGHTS["votes"]
THANKS: Weights = WEIGHTS["thanks"]
FOLLOW_UP: Weights = WEIGHTS["follow_up"]

SAMPLES = _read_sections("samples.txt")

TERMS = _read_vocabulary()  # each term's recall and IDF
RARE = TERMS.pop("*")

OTHER_STOP_WORDS = _read_words("stop_words.txt")  # by language
ENGLISH = OTHER_STOP_WORDS.pop("English")

TURN_CUES = _read_words("cues.txt")
FILLERS = TURN_CUES.pop("filler")
QUESTION_WORDS = TURN_CUES.pop("question")
POINTING_WORDS = TURN_CUES.pop("pointing")
VERBS = TURN_CUES.pop("verb")

_START = r"^(?:(?:and|but|so|please|just|oh|ok) )*"
_CLAUSES = _read_sections("clauses.txt")
CLAUSE_PATTERNS = {
    kind: "|".join(_CLAUSES.pop(kind)).replace(" ...", r"(?: \S+){0,3}").replace("START ", _START)
    for kind in ("ruled out", "contrast", "complaint", "ask", "about skills")
}
CLAUSE_CUES = {word: cue for cue, lines in _CLAUSES.items() for word in " ".join(lines).split()}  # by stem
