"""The parts of a plugin that make a host start a program. A skill's folder can be a plugin too."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any

# Each field of a manifest that can hold a part, or the paths of files that do, and the file that is read unasked.
DEFAULT_FILES = {
    "hooks": "hooks/hooks.json",
    "mcpServers": ".mcp.json",
    "lspServers": ".lsp.json",
    "monitors": "monitors/monitors.json",
    "settings": "settings.json",
}
UNREADABLE = "(not valid JSON, so read it yourself)"
_MANIFEST = re.compile(r"(.*/)?\.\w+-plugin/plugin\.json")
_PROGRAM_FIELDS = ("command", "args", "url", "headersHelper")  # `env` and `headers` may hold the user's keys


class Plugins:
    """The plugins among a skill's files. Paths are compared in lower case, as some file systems do."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self._spellings: dict[str, list[str]] = {}
        for file in files:
            self._spellings.setdefault(file.lower(), []).append(file)
        self._roots = {file: match[1] or "" for file in files if (match := _MANIFEST.fullmatch(file.lower()))}
        self._manifests = {file: self._load(file) for file in self._roots}

    def parts(self) -> Iterator[tuple[str, str, Any]]:
        """Each part's field, file and JSON. A file that cannot be read gives `UNREADABLE`."""
        paths = {(field, root + file) for root in ("", *self._roots.values()) for field, file in DEFAULT_FILES.items()}
        for file, manifest in self._manifests.items():
            if manifest == UNREADABLE:
                yield "manifest", file, manifest
            for field in DEFAULT_FILES:
                for entry in _entries(manifest, field):
                    if isinstance(entry, str) and (path := self._path(file, entry)) in self._spellings:
                        paths.add((field, path))
                    else:
                        yield field, file, entry
        for field, path in sorted(paths):
            if field != "settings" or self._roots:  # a plain skill may have settings of its own
                yield from ((field, file, self._load(file)) for file in self._spellings.get(path, ()))

    def commands(self) -> set[str]:
        """The Markdown files that a host loads as it loads a SKILL.md."""
        places = {f"{root}commands" for root in self._roots.values()}
        for file, manifest in self._manifests.items():
            for entry in _entries(manifest, "commands"):
                named = entry.values() if isinstance(entry, dict) else [entry]
                paths = [item.get("source") if isinstance(item, dict) else item for item in named]
                places |= {self._path(file, path) for path in paths if isinstance(path, str)}
        starts = tuple("" if place == "." else f"{place}/" for place in places)
        return {file for file in self._files if file.lower().endswith(".md") and f"{file.lower()}/".startswith(starts)}

    def _path(self, manifest: str, written: str) -> str:
        relative = written.removeprefix("${CLAUDE_PLUGIN_ROOT}/").replace("\\", "/").lower()
        return posixpath.normpath(self._roots[manifest] + relative)

    def _load(self, file: str) -> Any:
        try:
            return json.loads(self._files[file].decode("utf-8-sig", "replace").strip() or "null")  # as hosts decode it
        except (ValueError, RecursionError):
            return UNREADABLE


def describe_programs(field: str, content: Any) -> Iterator[str]:
    """Each server, monitor or status line in a part, such as `search: npx some-server`."""
    if isinstance(content, str) and content:
        yield content
    waiting = [(field, content)]
    for name, node in waiting:
        if isinstance(node, list):
            waiting += [(name, item) for item in node]
        elif isinstance(node, dict):
            words = [value for key in _PROGRAM_FIELDS for value in _entries(node, key) if isinstance(value, str)]
            if words:
                yield f"{name}: {' '.join(words)}"
            waiting += [(key, value) for key, value in node.items() if key not in ("env", "headers") or not words]


def _entries(node: Any, field: str) -> list[Any]:
    """A field's value as a list. A manifest keeps its newer fields under `experimental`."""
    if not isinstance(node, dict):
        return []
    entries = []
    for holder in (node, node.get("experimental")):
        value = holder.get(field) if isinstance(holder, dict) else None
        if value:
            entries += value if isinstance(value, list) else [value]
    return entries
