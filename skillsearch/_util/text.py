"""Checking the text that callers pass in, and suggesting names for a mistyped one."""

from collections.abc import Iterable, Mapping, Set

from skillsearch.errors import InputError

MAX_COMPARED_CHARS = 200
MIN_SIMILARITY = 60  # out of 100


def check_text(what: str, text: object, limit: int | None = None, *, may_be_empty: bool = False) -> str:
    """Return `text`, or raise an `InputError` that calls it `what` if it is not text, is blank or is too long."""
    if not isinstance(text, str):
        raise InputError(f"the {what} must be text, not {type(text).__name__}")
    if not (may_be_empty or text.strip()):
        raise InputError(f"the {what} is empty")
    if limit is not None and len(text) > limit:
        raise InputError(f"the {what} has {len(text):,} characters; the limit is {limit:,}")
    return text


def check_texts(what: str, texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
        raise InputError(f"{what} must be a list of texts, not {type(texts).__name__}")
    return [check_text(f"entries of {what}", text, may_be_empty=True) for text in texts]


def check_history(history: Iterable[str] | None) -> list[str]:
    if isinstance(history, Set):
        raise InputError("history must be a list of texts, oldest first; a set has no order")
    return [] if history is None else check_texts("history", history)


def check_offset(offset: int, text: str) -> None:
    last = max(len(text) - 1, 0)
    if not (isinstance(offset, int) and 0 <= offset <= last):
        raise InputError(f"the offset must be from 0 to {last}, not {offset!r}: the text has {len(text)} characters")


def near_names(name: str, names: Iterable[str], limit: int = 5, min_similarity: int = MIN_SIMILARITY) -> list[str]:
    """Up to `limit` of `names` that `name` may have been meant for, nearest first."""
    from rapidfuzz import fuzz, process

    near = process.extract(
        name[:MAX_COMPARED_CHARS],
        list(names),
        scorer=fuzz.WRatio,
        processor=str.casefold,
        limit=limit,
        score_cutoff=min_similarity,
    )
    return [candidate for candidate, _, _ in near]
