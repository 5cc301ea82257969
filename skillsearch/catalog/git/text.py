"""Diffs and three-way merges, by git. Python's difflib takes quadratic time on files with many equal lines."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from skillsearch.catalog.git.run import call_git, neutral_environment

MAX_DIFFED_BYTES = 200_000


def unified_diff(versions: Mapping[str, tuple[bytes, bytes]]) -> str:
    """The diff of each path's old and new content. Binary and very large files are left out."""
    paths = [path for path, pair in versions.items() if all(_is_text(d) and len(d) <= MAX_DIFFED_BYTES for d in pair)]
    if not paths:
        return ""
    with tempfile.TemporaryDirectory() as work:
        for index, side in enumerate("ab"):
            Path(work, side).mkdir()
            for number, path in enumerate(paths):  # numbered, since a path may be illegal on this system
                Path(work, side, f"{number:06}").write_bytes(_with_lf(versions[path][index]))
        _, output, _ = call_git("-C", work, "diff", "--no-index", "--text", "a", "b", env=neutral_environment())

    def header(match: re.Match[str]) -> str:
        path = paths[int(match[1])].replace("\n", "\\n")
        return f"--- a/{path}\n+++ b/{path}\n"

    return re.sub(
        r"(?m)^diff --git a/a/(\d+) .*\nindex .*\n--- .*\n\+\+\+ .*\n", header, output.decode(errors="replace")
    )


def merge(local: bytes, base: bytes, upstream: bytes) -> bytes | None:
    """Both sides' changes to `base`, with the local line ends; None if they overlap or the file is binary."""
    if not all(map(_is_text, (local, base, upstream))):
        return None
    with tempfile.TemporaryDirectory() as work:
        for name, data in (("local", local), ("base", base), ("upstream", upstream)):
            Path(work, name).write_bytes(_with_lf(data))
        command = ("-C", work, "merge-file", "--stdout", "local", "base", "upstream")
        conflicts, merged, _ = call_git(*command, env=neutral_environment())
    if conflicts:
        return None
    return merged.replace(b"\n", b"\r\n") if b"\r\n" in local else merged


def _is_text(data: bytes) -> bool:
    return b"\0" not in data


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")
