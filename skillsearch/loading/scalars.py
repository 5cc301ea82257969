"""The text of YAML's scalars: folding, escapes, and literal and folded blocks."""

import re
from functools import lru_cache

_BREAKS = "\n\x85\u2028\u2029"  # only the first is ever folded
_GAP = rf"(?<![ \t])[ \t]*+[{_BREAKS}][ \t{_BREAKS}]*+"
_LINE_GAP = re.compile(_GAP)
_ESCAPE_OR_GAP = re.compile(
    rf"\\(?:x[0-9a-fA-F]{{2}}|u[0-9a-fA-F]{{4}}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{{4}}|\n[ \t\n]*+|.)"
    rf"|(?:(?<![ \t])|(?<=\\[ \t]))[ \t]*+[{_BREAKS}][ \t{_BREAKS}]*+"
)
_ESCAPES = dict(zip('0abt\tnvfre "/\\N_LP', '\0\a\b\t\t\n\v\f\r\x1b "/\\\x85\xa0\u2028\u2029', strict=True))
_BLOCK_HEADER = re.compile(r"([|>])(?:([1-9])([-+]?)|([-+]?)([1-9])?)(?:[ \t]++(?:#.*)?)?\n")
_BLANK_LINES = re.compile(rf"[ {_BREAKS}]*+")
_FOLDABLE = re.compile(rf"(?<![^{_BREAKS}])([^ \t{_BREAKS}][^{_BREAKS}]*+)\n([{_BREAKS}]*+)(?=[^ \t])")


class InvalidYamlError(ValueError):
    """Text that is not YAML. It never leaves this package: the text is mended instead."""


def fold(text: str) -> str:
    """Join wrapped lines with a space. Each blank line leaves one line break."""
    return text if text.isascii() and "\n" not in text else _LINE_GAP.sub(_fold_gap, text)


def unescape(text: str) -> str:
    """The value of what stands between double quotes."""
    if "\\" not in text:
        return fold(text)
    # Escapes can spell half of a surrogate pair, which no encoder takes.
    return _ESCAPE_OR_GAP.sub(_unescape_one, text).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def read_block(source: str, start: int, parent_indent: int) -> tuple[str, int]:
    """The value of the `|` or `>` scalar at `start`, and where it ends."""
    header = _BLOCK_HEADER.match(source, start)
    if not header:
        raise InvalidYamlError
    if width := header[2] or header[5]:
        indent = parent_indent + int(width)
    else:
        indent = max(parent_indent + 1, *map(len, matched(_BLANK_LINES, source, header.end())[0].splitlines()), 0)
    lines, margin = _block_patterns(indent)
    block = matched(lines, source, header.end())
    text = margin.sub("", block[0])
    if header[1] == ">":
        text = _FOLDABLE.sub(lambda line: line[1] + (line[2] or " "), text)
    chomping = header[3] or header[4]
    if chomping != "+":
        content = len(text.rstrip(_BREAKS))
        text = text[: content + 1] if content and not chomping else text[:content]
    return text, block.end()


def matched(pattern: re.Pattern[str], source: str, start: int) -> re.Match[str]:
    if match := pattern.match(source, start):
        return match
    raise InvalidYamlError


@lru_cache(maxsize=64)
def _block_patterns(indent: int) -> tuple[re.Pattern[str], re.Pattern[str]]:
    return (
        re.compile(rf"(?:(?: {{{indent}}}[^{_BREAKS}]*+| *+)[{_BREAKS}])*+"),
        re.compile(rf" (?<![^{_BREAKS}] ) {{0,{indent - 1}}}"),
    )


def _fold_gap(gap: re.Match[str]) -> str:
    breaks = gap[0].replace(" ", "").replace("\t", "")
    return breaks.removeprefix("\n") or " "


def _unescape_one(match: re.Match[str]) -> str:
    if match[0][0] != "\\":
        return _fold_gap(match)
    escape = match[0][1:]
    if escape[0] == "\n":
        return "\n" * (escape.count("\n") - 1)
    if escape[1:]:
        return chr(int(escape[1:], 16))
    if escape not in _ESCAPES:
        raise InvalidYamlError
    return _ESCAPES[escape]
