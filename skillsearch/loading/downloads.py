"""Commands that feed a download to an interpreter, such as `curl URL | sh`.

The text is a stranger's, so every pattern takes linear time: its repeats are possessive or bounded.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from skillsearch.loading.io import with_lines

_COMMANDS = ("curl", "wget", "iwr", "irm", "invoke-webrequest", "invoke-restmethod", "fetch -", "gh api")
_CALLS = ("downloadstring", "urlopen", "requests.get")
_DOWNLOADER = rf"(?:(?<![\w.-])(?:{'|'.join(_COMMANDS)})(?:\.exe)?\s*+(?<=[\s-])[^|]|\b(?:{'|'.join(_CALLS)}) ?\()"

_SHELLS = r"(?:ba|z|da|a|k|c|tc|fi)?sh|su|source|\.|shell"  # `shell` is for $SHELL
_POWERSHELLS = "iex|invoke-expression|pwsh|powershell|cmd"
_LANGUAGES = r"(?:python|pypy|php|perl|ruby|lua)[\d.]*+|py|node(?:js)?|deno|bun|rscript|osascript"
_INTERPRETER = re.compile(
    rf"""["'({{$]*+(?:[\w.~:$-]*+[/\\])*+(?:(?P<shell>{_SHELLS})|(?P<powershell>{_POWERSHELLS})|{_LANGUAGES})"""
    r"(?:\.exe)?(?![\w/=-]|\.[\w/.])",
    re.IGNORECASE,
)
# What can stand before a command's name: a wrapper, an option, a number, an assignment or a variable.
_PREFIX = re.compile(
    r"""[({]*+(?:(?:/\w++)*/)?(?:sudo|doas|env|command|exec|time|timeout|nice|nohup|busybox|xargs|uv|run)"""
    r"""|[({]|-.*|\d++\w?|\w++=.*|"?\$.*"""
)
_OPTIONS_WITH_VALUE = ("-u", "-g", "--user", "--group")
_ELSEWHERE = ("ssh", "docker", "podman", "kubectl", "chroot", "wsl")  # their own operands come before the command
_SHELL_CODE_OPTION = re.compile(r"-[a-z]{0,3}c")
_CODE_OPTION = re.compile(r"-[a-zA-Z\d]{0,5}[ceE]|-[mprR]|-m[\w.]++|--eval|--print|eval")
_RUNS_INPUT = re.compile(r"""\b(?:exec|eval)\b|["']\$\(cat\)|(?:source|\.) /dev/stdin|^["']?(?:ba|z)?sh\b|^$""")
_FILE = re.compile(r"\.[a-zA-Z]|/")

_QUOTED = r""""[^"]*+"|'[^']*+'|\\."""
_WORD = re.compile(rf"(?:{_QUOTED}|\$\([^()]*+\)|[^\s;])++")
# One command of a pipeline. It takes in the rest of a group, and a `cat` of what was just saved.
_STAGE = re.compile(rf"(?:{_QUOTED}|(?:;|&&) *+cat\b|(?:;|&&|\|\|)[^|(){{}}]*+[)}}](?= *+\|)|&(?!&)|[^|;&])*+")
_PIPE = re.compile(r"\|(?!\|)&?")
_LINE = re.compile(r"^(?:[ \t>]*+\|[^\n]*+|(?:(?:\\| [`^]|\|)[ \t]*+\n|[^\n])++)", re.MULTILINE)
_CONTINUATION = re.compile(r"(?:\\| [`^])[ \t]*+\n")
_CELL = re.compile(r"(?:`[^`]*+`|\\\||[^|])++")
_CODE_SPAN = re.compile(r"`[^`]*+`")
_DOWNLOAD = re.compile(_DOWNLOADER, re.IGNORECASE)

_PROGRAM = (
    rf"(?:{_SHELLS}|{_POWERSHELLS}|{_LANGUAGES})(?:\.exe)?[}}\"]{{0,2}}(?: ++(?:-[\w=-]*+|run|/dev/stdin)){{0,6}}"
)
_OPENING = r"""[ \\"']*+"""
_SUBSTITUTED = re.compile(
    rf"(?<![\w.-])(?:(?:{_PROGRAM}(?: *+|(?<= -s)[\w .-]{{0,80}}+(?=< ))(?:< *)?<\("  # bash <(curl ...)
    rf"|(?:eval|{_PROGRAM} *+(?:<<<|-(?:[a-z]{{0,3}}[cer]|command|-eval))){_OPENING}(?:\$?\(|`))"  # sh -c "$(curl ...)"
    r" *+(?:(?:sudo|env|command|\w++=[^\s(`]*+) ++){0,4}(?:\\|(?:/\w++){1,4}/)?"
    r"""|(?:(?:iex|invoke-expression)(?: -command)?[ \\"'&{$]*+|scriptblock\]::create|exec|eval)\("""  # iex (irm ...)
    rf"[^;|`]{{0,80}}?){_DOWNLOADER}[^`]*+",
    re.IGNORECASE,
)


def find_piped_downloads(text: str) -> Iterator[tuple[int, str]]:
    """Each command that runs a download as it arrives, with the number of its first line."""
    if not _names_a_downloader(text):  # much quicker than the patterns
        return
    downloads = (match for match in _LINE.finditer(text) if _names_a_downloader(match[0]))
    for number, match in with_lines(downloads, text):
        line = _CONTINUATION.sub(" ", match[0]).replace("\n", " ").replace("\t", " ")
        for cell in _cells(line):
            yield from ((number, command) for command in _piped(cell))
            yield from ((number, found[0]) for found in _SUBSTITUTED.finditer(cell))


def _names_a_downloader(text: str) -> bool:
    return any(map(text.lower().__contains__, _COMMANDS + _CALLS))


def _cells(line: str) -> list[str]:
    """The cells of a Markdown table's row, whose bars are no pipes. Any other line is one cell."""
    if not line.lstrip(" >").startswith("|"):
        return [line]
    return [cell.replace("\\|", "|") for cell in _CELL.findall(line)]


def _piped(line: str) -> Iterator[str]:
    """A pipeline lies inside a code span, or around them all."""
    spans = [span.strip("`") for span in _CODE_SPAN.findall(line)]
    for code in (*spans, _CODE_SPAN.sub("…", line)):
        starts = [match.start() for match in _DOWNLOAD.finditer(code)]
        for start, end in pairwise([*starts, len(code)]):
            if command := _up_to_interpreter(code[start:end]):
                yield command


def _up_to_interpreter(pipeline: str) -> str | None:
    """The pipeline as far as the name of an interpreter that runs its input, if it has one."""
    position = 0
    while stage := _STAGE.match(pipeline, position):
        words = list(_WORD.finditer(pipeline, position, stage.end())) if position else []
        previous = ""
        is_elsewhere = False
        for index, word in enumerate(words):
            is_value = previous in _OPTIONS_WITH_VALUE
            if not is_value and (name := _INTERPRETER.match(word[0])):
                if _runs_its_input(name, [argument[0] for argument in words[index + 1 :]]):
                    return pipeline[: word.start() + name.end()]
                break
            is_elsewhere = is_elsewhere or word[0] in _ELSEWHERE
            if not (is_value or is_elsewhere or _PREFIX.fullmatch(word[0])):
                break
            previous = word[0]
        pipe = _PIPE.match(pipeline, stage.end())
        if pipe is None:
            break
        position = pipe.end()
    return None


def _runs_its_input(name: re.Match[str], arguments: Sequence[str]) -> bool:
    """An interpreter that is given a program only reads its input, as in `| python -m json.tool`."""
    if name["powershell"]:
        return True
    if name[0] == ".":  # also the folder in `docker build .`
        return "/dev/stdin" in arguments
    code_option = _SHELL_CODE_OPTION if name["shell"] else _CODE_OPTION
    for index, argument in enumerate(arguments):
        if argument in ("-", "--", "-s", "/dev/stdin") or argument.lstrip("12&").startswith((">", "#")):
            break
        if code_option.fullmatch(argument):
            return not argument.startswith("-m") and bool(_RUNS_INPUT.search(" ".join(arguments[index + 1 :])))
        if not argument.startswith("-"):
            return not _FILE.search(argument)  # any other word is prose, or a subcommand
    return True
