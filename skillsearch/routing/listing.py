"""The listing of a conversation's skills: sent once, then kept up to date by short notices.

What a model has been told is read from the conversation itself, so any process can go on with it, and a listing that
was trimmed away is sent again. Each listing and notice ends with the version of the skills that it describes.
"""

import json
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from skillsearch.index.snapshot import SkillMap
from skillsearch.render import escape, reveal, summary
from skillsearch.routing.prompt import BLOCK, FORK_NOTE, MENU_HEADING, how_to_load, line_tokens, lines_within
from skillsearch.routing.turns import BoundedDict
from skillsearch.view import SkillView, checked_skills

DESCRIPTIONS_SHARE = 2 / 3  # of the budget. A model picks as well from names, so descriptions must be cheap
MAX_REMEMBERED_SKILLS = 250_000  # in all the versions that are kept
USAGE_KEPT_S = 60

HINT = "## Skills that may fit"
NEW = "## New skills"
CHANGED = "## Changed skills"
WITHDRAWN = "## Withdrawn skills"
ADVICE = {
    NEW: "These can be used from now on.",
    CHANGED: "What you read of these before is out of date. Load one again before you follow it.",
    WITHDRAWN: "These no longer apply. Do not follow or load them.",
}

_VERSION = re.compile(r"Version ([0-9a-f]{16})\.\)")
_JSON_TEXT = r'"(?:[^"\\\0-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'
_LINE = re.compile(rf"- (?:({_JSON_TEXT})|(.*?))(?:(: .*)| \({FORK_NOTE}\))?$", re.MULTILINE)
_SECTION = re.compile(
    rf"(?:{MENU_HEADING}|{HINT}|{NEW}|{CHANGED}|{WITHDRAWN})(?:\n[A-Z].*)?(?P<lines>(?:\n- .*)*)"
    rf"(?:\n\((?P<more>[\d,]+ more [^.]*\. )?{_VERSION.pattern})?|{BLOCK.pattern}"
)


class Written(NamedTuple):
    """The text for one turn."""

    text: str
    hinted: list[str]  # the skills that it points out
    known: set[str]  # those that were pointed out or loaded before
    loaded: set[str]  # those whose bodies the model has
    listed: int = 0  # how many skills it lists, if it holds a listing


class _Catalog(NamedTuple):
    """One version of the skills that a model can use."""

    version: str
    text_ids: dict[str, int]  # by name, in order
    described: set[str]  # those that are listed with their descriptions
    lines: dict[str, str]  # of the skills that have been listed so far


@dataclass
class _Told:
    """What a conversation has told the model. Each mapping is by name."""

    version: str = ""  # empty if there is no listing
    is_complete: bool = False
    listed: set[str] = field(default_factory=set)
    described: dict[str, str] = field(default_factory=dict)  # the line
    hinted: set[str] = field(default_factory=set)
    loaded: dict[str, str] = field(default_factory=dict)  # the text that holds its body

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self.listed.discard(name)
            self.hinted.discard(name)
            self.described.pop(name, None)
            self.loaded.pop(name, None)


def has_listing(texts: Iterable[str]) -> bool:
    return any(MENU_HEADING in text and _VERSION.search(text) for text in texts)


def without_versions(text: str) -> str:
    """Somebody else's text, such as a tool's result, in which nothing can pass for a listing or a notice."""
    return _VERSION.sub("", text)


class Lister:
    """Writes one router's listings. `is_pinned` takes a name, and `count_loads` gives each name's loads."""

    def __init__(
        self, token_budget: int, is_pinned: Callable[[str], bool], count_loads: Callable[[], Mapping[str, int]]
    ) -> None:
        self._budget = token_budget
        self._is_pinned = is_pinned
        self._count_loads = count_loads
        self._loads: Mapping[str, int] = {}
        self._recount_at = 0.0
        self._catalogs: BoundedDict[_Catalog] = BoundedDict()

    def write(
        self, view: SkillView, fitting: Sequence[str], context: Sequence[str], tools: Sequence[str], hint_budget: int
    ) -> Written:
        """The listing, or else the changes since the one in `context`; then a hint at the skills that fit."""
        told = _read_context(context, _Told())
        skills = checked_skills(view, told.loaded, or_all=True)
        catalog = self._catalog(skills, tools)
        fitting = [name for name in fitting if name in catalog.text_ids]
        parts = []
        listed = []
        if not told.version:
            listed = self._choose(skills, catalog, fitting)
            for name in set(listed) - set(catalog.lines):
                catalog.lines[name] = _line(skills, name, name in catalog.described)
            lines = [catalog.lines[name] for name in listed]
            if lines:
                parts.append(_section(MENU_HEADING, how_to_load(tools), lines, catalog.version, len(catalog.text_ids)))
        elif told.version != catalog.version:
            parts += self._notices(skills, catalog, told, tools)
        told = _read_context(parts, told)

        known = told.hinted | told.loaded.keys()
        hints = {name: _line(skills, name, name not in told.described) for name in fitting if name not in known}
        lines = lines_within(hints.values(), hint_budget)
        if lines:
            parts.append(_section(HINT, how_to_load(tools), lines))
        return Written("\n\n".join(parts), list(hints)[: len(lines)], known, set(told.loaded), len(listed))

    def _catalog(self, skills: SkillMap, tools: Collection[str]) -> _Catalog:
        with_forks = "use_skill" in tools
        known = self._catalogs.get((skills.version, with_forks))
        if known:
            return self._catalogs.put((skills.version, with_forks), known)  # so that it is dropped last
        snapshot = skills.snapshot
        rows = skills.rows if with_forks else skills.rows[~snapshot.fork[skills.rows]]
        names = [snapshot.names[row] for row in rows.tolist()]
        lines = (_line(skills, name, is_described=True) for name in names)
        if len(lines_within(lines, self._budget * DESCRIPTIONS_SHARE)) == len(names):
            described = set(names)
        else:
            flags = snapshot.pinned[rows].tolist()
            described = {name for name, flag in zip(names, flags, strict=True) if flag or self._is_pinned(name)}
        text_ids = dict(zip(names, snapshot.text_ids[rows].tolist(), strict=True))
        self._catalogs.size = 2 + MAX_REMEMBERED_SKILLS // (len(names) + 100)
        return self._catalogs.put((skills.version, with_forks), _Catalog(skills.version, text_ids, described, {}))

    def _choose(self, skills: SkillMap, catalog: _Catalog, fitting: Sequence[str]) -> list[str]:
        """The names to list, in order. The described ones are always among them, and then the most used."""
        if len(catalog.described) == len(catalog.text_ids):
            return list(dict.fromkeys([*fitting, *catalog.text_ids]))
        room = self._budget - sum(line_tokens(_line(skills, name, is_described=True)) for name in catalog.described)
        others = [name for name in catalog.text_ids if name not in catalog.described]
        count = len(lines_within((f"- {name}" for name in others), room))
        if count < len(others):
            loads = self._recent_loads()
            others.sort(key=lambda name: -loads.get(name, 0))
            count = len(lines_within((f"- {name}" for name in others), room))
        return sorted([*catalog.described, *others[:count]])

    def _recent_loads(self) -> Mapping[str, int]:
        if time.monotonic() >= self._recount_at:  # adding the log up takes longer than a turn
            self._loads = self._count_loads()
            self._recount_at = time.monotonic() + USAGE_KEPT_S
        return self._loads

    def _notices(self, skills: SkillMap, catalog: _Catalog, told: _Told, tools: Collection[str]) -> list[str]:
        """If this process does not know the version that was listed, the changes are told from the texts alone."""
        now = catalog.text_ids
        seen = dict.fromkeys([*told.loaded, *told.described, *sorted(told.listed)])  # what matters most comes first
        before = self._catalogs.get((told.version, "use_skill" in tools))
        if before:
            withdrawn = [name for name in seen if name not in now and name in before.text_ids]
            changed = [name for name in seen if name in now and before.text_ids.get(name, now[name]) != now[name]]
            new = [name for name in now if name not in before.text_ids]
        else:
            withdrawn = [name for name in seen if name not in now and name in told.listed]
            changed = [name for name in seen if name in now and _reads_differently(skills, name, told)]
            new = [name for name in now if name not in told.listed] if told.is_complete else []
        notices = []
        for heading, names in ((WITHDRAWN, withdrawn), (CHANGED, changed), (NEW, new)):
            lines = (_line(skills, name, name in catalog.described or name in told.described) for name in names)
            shown = lines_within(lines, self._budget)
            if shown:
                notices.append(_section(heading, ADVICE[heading], shown, catalog.version, len(names)))
        return notices


def _read_context(texts: Iterable[str], told: _Told) -> _Told:
    for text in texts:
        for section in _SECTION.finditer(text):
            heading = section[0].partition("\n")[0]  # as a group, it would make the scan ten times slower
            body, more, version, loaded = section.groups()
            if loaded:
                told.loaded[loaded] = text
                continue
            lines = {json.loads(line[1]) if line[1] else line[2]: line for line in _LINE.finditer(body)}
            if not version:  # a hint, or a search's result
                told.hinted.update(lines)
            elif heading == MENU_HEADING:
                told.version = version
                told.is_complete = not more
            elif told.version:
                told.version = version
                told.forget(lines)
            if heading != WITHDRAWN:
                told.described |= {name: line[0] for name, line in lines.items() if line[3]}
                told.listed.update(lines if version else ())
    return told


def _reads_differently(skills: SkillMap, name: str, told: _Told) -> bool:
    """A body that was cut or filled in does not read the same either, and is then loaded again without need."""
    if name in told.described and told.described[name] != _line(skills, name, is_described=True):
        return True
    if name not in told.loaded:
        return False
    return f"{escape(name)}\n\n{reveal(skills[name].body)}\n\n[" not in f"{told.loaded[name]}\n\n["


def _line(skills: SkillMap, name: str, is_described: bool) -> str:
    """A name that could be misread is written as JSON, so that both a model and `_LINE` get it back exactly."""
    is_plain = escape(name) == name and not re.search(r'["(]|: |:$', name)
    line = f"- {name}" if is_plain else "- " + json.dumps(name).replace("<", "\\u003c")
    row = skills.row(name)
    if row is None:
        return line
    if is_described:
        line += f": {summary(skills[name].description)}"
    return f"{line} ({FORK_NOTE})" if skills.snapshot.fork[row] else line


def _section(heading: str, advice: str, lines: list[str], version: str = "", total: int = 0) -> str:
    more = f"{total - len(lines):,} more are not listed, and a search finds them. " if total > len(lines) else ""
    ending = f"({more}Version {version}.)" if version else ""
    return "\n".join(filter(None, [heading, advice, *lines, ending]))
