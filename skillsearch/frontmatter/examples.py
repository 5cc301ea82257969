"""Keeps example requests as they were typed. YAML would cut `fix bug #12` at the `#`, and join lines into one."""

import re
from typing import Any

from skillsearch.frontmatter.fields import canonical
from skillsearch.frontmatter.yaml import KEY, QUOTED

# The key, the rest of its line, and the lines below that are blank, comments, deeper or items of a list.
_FIELD = re.compile(r"(?mi)^( *+)examples: *+(.*+)\n((?:(?:\1(?:[ \t]|- ).*+| *+(?:#.*+)?)\n)*+)")
_COMMENT = re.compile(r"(?:^|[ \t])#(?:\s.*|$)")
_NOT_PLAIN = re.compile(rf"(?:{QUOTED})$|[|>][-+\d]*(?: |$)|[&*][\w-]+$|[\[{{].*[\]}}]$|$")


def keep_examples_as_typed(fields: dict[str, Any], typed: str) -> None:
    """Correct the `examples` in a map. `typed` is text in which that field is the least indented of its name."""
    key = next((key for key in fields if canonical(key) == "examples"), None)
    found = min(_FIELD.finditer(typed), key=lambda field: len(field[1]), default=None)
    if key is None or found is None:
        return
    head = _COMMENT.sub("", found[2]).strip()
    below = [line.strip() for line in found[3].split("\n") if not line.lstrip().startswith("#")]
    lines = [_COMMENT.sub("", line).strip() for line in below if line]
    value = fields[key]
    if head:
        if not lines and isinstance(value, str) and not _NOT_PLAIN.match(head) and head.startswith(value):
            fields[key] = head
    elif isinstance(value, list):
        items = _items(lines)
        if len(items) == len(value):
            fields[key] = [_item(parsed, item) for parsed, item in zip(value, items, strict=True)]
    elif lines and not _is_map(lines) and not _NOT_PLAIN.match(" ".join(lines)):
        fields[key] = "\n".join(lines)


def _is_map(lines: list[str]) -> bool:
    keys = [KEY.match(f"{line}\n") for line in lines]
    return all(keys) or bool(keys[0] and lines[0].endswith((":", "|", ">")))


def _items(lines: list[str]) -> list[list[str]]:
    items: list[list[str]] = []
    for line in lines:
        if line.startswith("- ") or line == "-":
            items.append([line[1:].strip()])
        elif items:
            items[-1].append(line)
    return items


def _item(parsed: Any, lines: list[str]) -> Any:
    """A map stays one. The reader of examples takes `fix: the build` for a request, and other tools for a map."""
    if len(lines) > 1 or _NOT_PLAIN.match(lines[0]) or " #" not in f" {lines[0]}":
        return parsed
    return lines[0]
