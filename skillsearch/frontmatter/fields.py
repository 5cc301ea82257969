"""The frontmatter fields that hosts know, and the ways that people spell their keys and values."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

HIDING_FLAG = "disable-model-invocation"
KEYWORD_FIELDS = ("keywords", "tags", "triggers")
PROSE_FIELDS = ("description", "when-to-use")
WORD_FIELDS = ("name", "version", HIDING_FLAG, "user-invocable", "context", "agent", "model")
GRANTING_FIELDS = ("allowed-tools", "hooks")  # they let a skill act without asking
_OTHER_FIELDS = ("license", "compatibility", "metadata", "disallowed-tools", "argument-hint", "paths")
_COMMON_FIELDS = (*WORD_FIELDS, *PROSE_FIELDS, *KEYWORD_FIELDS, *GRANTING_FIELDS, *_OTHER_FIELDS)
KNOWN_FIELDS = frozenset({*_COMMON_FIELDS, "arguments", "background", "effort", "examples", "shell"})
# A pattern for the keys that mark a line of broken YAML as a field. Prose, too, can begin with "Background:".
KNOWN_KEY = "|".join(_COMMON_FIELDS).replace("-", "[-_]")
TRUE_WORDS = ("true", "yes", "on", "1")
FALSE_WORDS = ("false", "no", "off", "0")

_ITEM = re.compile(r"""(?!\s)(?:"([^"]*+)"|'([^']*+)'|((?:[^,，、\n(]++|\([^()\n]*+\)|\()++))""")
_TOOL = re.compile(r"[^\s()]++(?:\((?:[^()\n]++|\([^()\n]*+\))*+\))?")


@lru_cache(maxsize=256)
def canonical(key: str) -> str:
    """A key in its usual spelling: lowercase, with hyphens."""
    return key.lower().replace("_", "-")


def canonical_fields(fields: object) -> dict[str, Any]:
    """A map's entries by their usual spelling, which wins over any other."""
    if not isinstance(fields, Mapping):
        return {}
    return {canonical(key): value for key, value in fields.items()} | dict(fields)


def metadata_flag(fields: Mapping[str, Any], key: str) -> bool:
    """Whether a flag under `metadata`, such as `pinned`, is true."""
    metadata = canonical_fields(canonical_fields(fields).get("metadata"))
    return str(metadata.get(key)).strip().lower() in TRUE_WORDS


def as_items(value: Any) -> list[str]:
    """The distinct texts in a list, a map of lists, or a comma-separated string."""
    if not value:
        return []
    if isinstance(value, dict):
        value = value.get("keywords", value)  # as in `triggers: {files: [...], keywords: [...]}`
    items = ["".join(groups) for groups in _ITEM.findall(value)] if isinstance(value, str) else _leaves(value)
    return list(dict.fromkeys(filter(None, map(str.strip, items))))


def as_tools(value: Any) -> list[str]:
    """The tools in a list, or in text with commas or spaces. `Bash(git add *)` is one."""
    return list(dict.fromkeys(_TOOL.findall("\n".join(as_items(value)))))


def _leaves(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(item)]
