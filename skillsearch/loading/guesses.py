"""What an author meant by one value that is not valid YAML."""

import re
from contextlib import suppress
from typing import Any

from skillsearch.loading.scalars import InvalidYamlError, fold, unescape
from skillsearch.loading.scanner import Scanner

_BLOCK_MARK = re.compile(r"([|>])[-+1-9]{0,2}(?:\s++#.*|\s++|$)")
_QUOTE_ADVICE = "put the value in single quotes, and double each ' inside it"


class _LooseScanner(Scanner):
    """Between brackets, takes any text as an item, `//` comments, and missing commas and closers."""

    flow_plain = re.compile(r"""(?!["'])(?:[^:,\[\]{}]++|:(?![\s,\[\]{}]))++""")
    flow_gap = re.compile(r"(?:\s++|(?:#|//) .*+)*+")

    def _ends_early(self, mark: str) -> bool:
        return mark in ("", "]", "}")

    def _missing_comma(self) -> None:
        pass


def guess_value(head: str, rest: list[str], is_prose: bool, depth: int) -> tuple[Any, str]:
    """The value that begins with `head` beside its key and goes on in `rest`, and how to write it properly."""
    if mark := _BLOCK_MARK.match(head):
        text = "\n".join([head[mark.end() :], *rest]).strip()
        return fold(text) if mark[1] == ">" else text, f"put the text on the lines below '{mark[1]}', indented alike"
    text = "\n".join([head, *rest]).strip()
    if text.startswith(("[", "{")) and not is_prose:
        with suppress(InvalidYamlError):
            scanner = _LooseScanner(text + "\n")
            value = scanner.flow(depth)
            if text[scanner.at :].lstrip(" ,")[:1] in ("", "#"):
                return value, "indent it, close each bracket, and quote the items that hold punctuation"
    if text.startswith(("'", '"')):
        return _unquote(text), _QUOTE_ADVICE
    return fold(text), _QUOTE_ADVICE


def _unquote(text: str) -> str:
    quote = text[0]
    if text.endswith((f"{quote},", f"{quote};")) and text.count(quote) == 2:
        text = text[:-1]
    inner = text[1:].removesuffix(quote)
    # A quote that is neither escaped nor an apostrophe. If the first one ends a word, it closed the opening one.
    marks = list(re.finditer(rf"(?<!\\){quote}" if quote == '"' else r"(?<![\w\\'])'(?!')|(?<![\\'])'(?![\w'])", inner))
    is_closed = len(inner) < len(text) - 1
    if (len(marks) + is_closed) % 2 and marks and not _opens_quotation(inner, marks[0].start(), is_closed):
        return fold(text)  # the value only begins with a quotation
    if marks and (len(marks) + is_closed) % 2 == 0 and _opens_quotation(inner, marks[0].start(), is_closed):
        inner = text[1:]  # the last quote ends a quotation, and the value's own is missing
    if quote == "'":
        return fold(inner).replace("''", "'").replace("\\'", "'")
    with suppress(InvalidYamlError):
        return unescape(inner)
    return fold(inner).replace('\\"', '"')  # a path or a pattern: its backslashes are text


def _opens_quotation(text: str, at: int, is_closed: bool) -> bool:
    return not text[:at] or text[at - 1] in " \n([" or (is_closed and text[at + 1 : at + 2].isalnum())
