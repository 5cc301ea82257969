"""A command as one line for the shell that a host runs it in, and back."""

import os
import re
import shlex
from collections.abc import Sequence

_POSIX_SYNTAX = re.compile(r"""^\w+=|^(?:'[^']*'|"[^"$`]*"|[^'"$`|&;<>])*+.|\\$""")  # a variable, a pipe or the like
_WINDOWS_PROGRAM = re.compile(r'^"[A-Za-z]:/[^"]+"|^[A-Za-z]:/\S+')  # quoted for cmd.exe, which has no rule for ' or $
_POWERSHELL_PLAIN = re.compile(r"-[\w=]+|(?:--|[\w/])[\w/:=.-]*", re.ASCII)  # it splits `-a.b` and `-a:b`
_POWERSHELL_QUOTE = re.compile("['\u2018-\u201b]")  # curly ones end a string too


def join_posix(words: Sequence[str]) -> str:
    """The line for `sh`, and for Git Bash on Windows."""
    return shlex.join(map(_with_slashes, words))


def join_powershell(words: Sequence[str]) -> str:
    """The line for PowerShell, which takes a quoted program for mere text unless `&` precedes it."""
    line = " ".join(_quote_powershell(_with_slashes(word)) for word in words)
    return f"& {line}" if line.startswith("'") else line


def split_posix(line: str) -> list[str] | None:
    """The words of a line, or None if it does more than start one program."""
    line = line.removeprefix("& ")  # PowerShell's, whose quotes are otherwise much the same
    line = _WINDOWS_PROGRAM.sub(lambda match: shlex.quote(match[0].strip('"')), _with_slashes(line))
    return None if _POSIX_SYNTAX.match(line) else shlex.split(line)


def _quote_powershell(word: str) -> str:
    if _POWERSHELL_PLAIN.fullmatch(word):
        return word
    escaped = _POWERSHELL_QUOTE.sub(r"\g<0>\g<0>", word)
    return f"'{escaped}'"


def _with_slashes(text: str) -> str:
    """Windows takes forward slashes too, and no shell reads them as escapes."""
    return text.replace(os.sep, "/")
