"""Cuts a body into passages, and shows the one that matched best."""

from collections.abc import Iterable

MAX_PASSAGES = 32  # one bit each in a posting
MIN_PASSAGE_BYTES = 240
SNIPPET_CHARS = 240
LEAD_IN_CHARS = 120


def passage_bounds(body: bytes) -> list[int]:
    """Offsets from 0 to the end, with a cut at a paragraph, else a line, else a word."""
    step = max(MIN_PASSAGE_BYTES, len(body) // MAX_PASSAGES + 1)
    bounds = [0]
    while (start := bounds[-1] + step) < len(body):
        for gap, end in ((b"\n\n", start + step // 2), (b"\n", start + step), (b" ", len(body))):
            if (cut := body.find(gap, start, end)) > 0:
                break
        bounds.append(cut if cut > 0 else len(body))
    return bounds if bounds[-1] == len(body) else [*bounds, len(body)]


def snippet(passage: str, terms: Iterable[str]) -> str:
    """A window on `passage`, from the line of the first of `terms` (rarest first) that it spells out."""
    start = 0
    if len(passage) > SNIPPET_CHARS:
        lowered = passage.lower()
        for term in terms:
            if (found := lowered.find(term.removesuffix("i"))) >= 0:  # the stem of "query" is "queri"
                earliest = max(found - LEAD_IN_CHARS, 0)
                start = passage.rfind("\n", earliest, found) + 1 or (earliest and passage.find(" ", earliest, found))
                start = max(start, earliest)
                break
    window = passage[start : start + SNIPPET_CHARS]
    if start + SNIPPET_CHARS < len(passage) and (cut := window.rfind(" ", LEAD_IN_CHARS + 60)) > 0:
        window = window[:cut]
    return window.strip()
