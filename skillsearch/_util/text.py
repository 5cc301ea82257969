"""Checking the text that callers pass in, and suggesting names for a mistyped one."""

from collections.abc import Iterable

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
