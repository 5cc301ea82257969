"""What an author meant by one value that is not valid YAML."""

import re
from contextlib import suppress
from typing import Any

from skillsearch.loading.scalars import InvalidYamlError, fold, unescape
from skillsearch.loading.scanner import Scanner

_BLOCK_MARK = re.compile(r"([|>])[-+1-9]{0,2}(?:\s++#.*|\s++|$)")
_AFTER_THE_QUOTE = re.compile(r"""(?<=["'])(?:[,;]| ++# [^"'\n]*+)\Z""")
_INNER_QUOTES = {  # neither escaped nor an apostrophe
    '"': re.compile(r'(?<!\\)"'),
    "'": re.compile(r"(?<![\w\\'])'(?!')|(?<![\\'])'(?![\w'])"),
}
_QUOTE_ADVICE = "put the value in single quotes, and double each ' inside it"


class _LooseScanner(Scanner):
    """Between brackets, takes any text as an item, `//` comments, and missing or spare commas and closers."""

    flow_plain = re.compile(r"""(?!["'])(?:[^:,\[\]{}]++|:(?![\s,\[\]{}]))++""")
    flow_quoted = re.compile(r"""(["'])(?:\\.|[^\\\n])*?\1(?=\s*+[,:\]}\n]|\s++["'/#]|\s*+\Z)""")
    flow_gap = re.compile(r"(?:\s++|(?:# |//).*+|,(?=\s*+,))*+")

    def _unquote(self, quoted: str) -> str:
        return _unescape_loosely(quoted[1:-1], quoted[0])

    def _ends_early(self, mark: str) -> bool:
        return mark in ("", "]", "}")

    def _missing_comma(self) -> None:
        pass


def guess_value(head: str, rest: list[str], is_prose: bool, depth: int) -> tuple[Any, str]:
    """The value that begins with `head` beside its key and goes on in `rest`, and how to write it properly."""
    if not head and rest and _BLOCK_MARK.fullmatch(rest[0].strip()):
        head, rest = rest[0].strip(), rest[1:]
    if mark := _BLOCK_MARK.match(head):
        text = "\n".join([head[mark.end() :], *rest]).strip()
        return fold(text) if mark[1] == ">" else text, f"put the text on the lines below '{mark[1]}', indented alike"
    text = "\n".join([head, *rest]).strip()
    if text.startswith(("[", "{")) and not is_prose:
        with suppress(InvalidYamlError):
            scanner = _LooseScanner(text + "\n")
            value = scanner.flow(depth)
            if text[scanner.at :].lstrip(" \n,;]}")[:1] in ("", "#"):
                return value, "indent it, close each bracket, and quote the items that hold punctuation"
    return _guess_quoted(text) if text.startswith(("'", '"')) else fold(text), _QUOTE_ADVICE


def _guess_quoted(typed: str) -> str:
    """Tell `"Say "hi" twice"`, whose outer quotes wrap the value, from `"Hi" and "bye"`, whose do not."""
    text, quote = _AFTER_THE_QUOTE.sub("", typed), typed[0]
    if text.startswith(quote * 3) and text[3:].endswith(quote * 3):
        return fold(text[3:-3].strip())
    is_closed = text[1:].endswith(quote)
    inner = text[1:-1] if is_closed else text[1:]
    marks = [mark.start() for mark in _INNER_QUOTES[quote].finditer(inner)]
    all_paired = (len(marks) + is_closed) % 2 == 1
    if marks:
        before, after = inner[marks[0] - 1 : marks[0]], inner[marks[0] + 1 : marks[0] + 2]
        opens_quotation = before in " \n([" or (is_closed and after.isalnum())
        if all_paired and not opens_quotation:
            return fold(typed)
        if opens_quotation and not all_paired:
            inner = text[1:]  # the last quote ends a quotation, and the value's own is missing
    elif not is_closed and inner.endswith(("'", '"')) and inner.count(inner[-1]) == 1:
        inner = inner[:-1]  # closed with the other kind of quote
    return _unescape_loosely(inner, quote)


def _unescape_loosely(text: str, quote: str) -> str:
    text = text.replace("\\'", "'")
    if quote == "'":
        return fold(text).replace("''", "'")
    with suppress(InvalidYamlError):
        return unescape(text)
    return fold(text).replace('\\"', '"')  # a path or a pattern: its backslashes are text
