"""Which skill gets a name that several claim."""

from collections.abc import Iterable
from pathlib import Path

from skillsearch.skill import Notice


def settle_clashes(entries: Iterable[tuple[str, str, str]]) -> tuple[list[str], list[Notice]]:
    """From (location, name, digest) in order of precedence: the locations that load, and the shadowed ones.

    A copy of the winner is dropped silently.
    """
    winners: dict[str, tuple[str, str]] = {}
    warnings = []
    for location, name, digest in entries:
        winner, winning_digest = winners.setdefault(name, (location, digest))
        if location != winner and not (digest and digest == winning_digest):
            message = f"shadowed: {winner} is also named '{name}' and comes first; rename or remove one of them"
            warnings.append(Notice(Path(location), message))
    return [location for location, _ in winners.values()], warnings
