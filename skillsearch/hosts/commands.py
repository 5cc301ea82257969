"""What an entry in a host's settings starts: a program, `mcp` or `hook`, and flags."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch.hosts.prompt_hook import HOOK_TOOL
from skillsearch.hosts.shell import split_posix
from skillsearch.loading.hosts.base import SERVER
from skillsearch.loading.hosts.settings import as_list

NAME = SERVER  # of the program too
# -P: a folder named skillsearch in the user's project must not be imported in our place.
MODULE = ["-P", "-m", NAME]
# What a tool hook's `input` calls the hook's own flags.
TOOL_OPTIONS = {"-k": "top_k", "--min-score": "min_score"}


class Command(NamedTuple):
    program: list[str]  # what starts skillsearch
    flags: list[str]


def entry_words(entry: Mapping[str, Any]) -> list[str]:
    """The program of an entry that needs no shell, and its arguments."""
    command = entry.get("command")
    args = entry.get("args")
    words = command if isinstance(command, list) else [command, *(args if isinstance(args, list) else ())]
    return [str(word) for word in words if word is not None]


def hook_words(hook: Mapping[str, Any]) -> list[str] | None:
    """The same for a hook, which may be a line for a shell. None if that does anything besides."""
    return entry_words(hook) if isinstance(hook.get("args"), list) else split_posix(str(hook.get("command", "")))


def read_command(words: Sequence[str] | None, name: str) -> Command | None:
    """None unless `words` plainly run our command of that `name`."""
    if not words:
        return None
    starts = [MODULE, MODULE[1:]]
    if Path(words[0]).stem == NAME:
        starts.append([])
    for start in starts:
        size = len(start) + 1
        if list(words[1 : size + 1]) == [*start, name]:
            return Command(list(words[:size]), list(words[size + 1 :]))
    return None


def is_ours(entry: Mapping[str, Any]) -> bool:
    """Whether `setup` wrote it. The manual's entries to add by hand have none of these marks."""
    line = " ".join(entry_words(entry))
    return " ".join(MODULE) in line or "--for=" in line or is_tool_hook(entry)


def is_remote(server: Mapping[str, Any]) -> bool:
    return "url" in server or "httpUrl" in server


def serves_hook(server: Mapping[str, Any]) -> bool:
    """Whether this entry lets a tool hook call our server. The HTTP server has no such tool."""
    is_listed = HOOK_TOOL in as_list(server.get("enabled_tools", HOOK_TOOL))
    is_off = server.get("enabled") is False or HOOK_TOOL in as_list(server.get("disabled_tools"))
    return is_listed and not is_off and not is_remote(server)


def is_tool_hook(hook: Mapping[str, Any]) -> bool:
    """Whether our running server answers this hook."""
    return (hook.get("type"), hook.get("server"), hook.get("tool")) == ("mcp_tool", NAME, HOOK_TOOL)


def flag_name(word: str) -> str:
    name = word.partition("=")[0]
    return "-k" if name == "--top-k" else name


def split_flags(words: Sequence[str]) -> list[list[str]]:
    """Each flag, with the words that are its value."""
    flags: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not flags:
            flags.append([])
        flags[-1].append(word)
    return flags
