"""Searching all of a project's sources as one catalog, so that their scores compare."""

import json
import threading
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch._util.process import PerProcess
from skillsearch.catalog.git.objects import Objects
from skillsearch.catalog.install.resolve import offer_id
from skillsearch.catalog.project import HOME_HOST, Project, Result
from skillsearch.catalog.sources.manager import Sources, listing_of
from skillsearch.catalog.sources.mirror import Listing, Mirror, SourceSkill
from skillsearch.catalog.transaction import current_lock
from skillsearch.catalog.validation import MAX_DESCRIPTION_CHARS, folder_name
from skillsearch.errors import SkillSearchError
from skillsearch.loading.hosts import HOSTS
from skillsearch.loading.io import MAX_FILE_BYTES, SKILL_FILE
from skillsearch.loading.skill_file import parse_skill
from skillsearch.results import SearchHit
from skillsearch.service import SkillsService
from skillsearch.skill import Reading, Scan

MAX_COPIES_SHOWN = MAX_KEYWORDS_SHOWN = 20


class _Copy(NamedTuple):
    source: str
    commit: str
    skill: SourceSkill


class CorpusProvider:
    """One skill for each set of copies.

    An index holds a name once, so different skills of one name get trailing hyphens, which ranking and embedding drop.
    """

    def __init__(self, project: Project) -> None:
        self.key = json.dumps(["corpus", str(project.mirrors)])
        self.mirrors: dict[str, Mirror] = {}
        self.copies: dict[str, list[_Copy]] = {}  # by the name in the index
        self.token: object = None
        self._names: dict[str, str] = {}  # by location
        self._distinct = Counter[tuple[str, str]]()  # how many different skills a source has under one name
        self._parsed = project.parsed
        self._readers: dict[str, Objects] = {}

    def follow(self, listings: dict[str, Listing]) -> None:
        sets: dict[str, list[_Copy]] = {}
        for source, listing in listings.items():
            for skill in listing.skills:
                sets.setdefault(skill.likeness, []).append(_Copy(source, listing.commit, skill))
        self.copies, taken = {}, Counter[str]()
        for copies in sets.values():
            name = copies[0].skill.name.rstrip("- ").strip() or "skill"
            self.copies[name + "-" * taken[name]] = copies
            taken[name] += 1
        self._distinct = Counter(
            (source, name)
            for copies in sets.values()
            for name in [folder_name(copies[0].skill.name)]
            for source in {copy.source for copy in copies}
        )
        self._names = {f"{copies[0].source}@{copies[0].skill.path}": name for name, copies in self.copies.items()}

    def has_rival(self, copy: _Copy) -> bool:
        return self._distinct[copy.source, folder_name(copy.skill.name)] > 1

    def scan(self) -> Scan:
        return Scan({location: self._revision(name) for location, name in self._names.items()})

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        name = self._names[location]
        if self._revision(name) == unless:
            return None
        source, _, listed = self.copies[name][0]
        if (skill := self._parsed.get(listed.blob)) is None:
            reader = self._readers.setdefault(source, Objects(self.mirrors[source].repository))
            skill = parse_skill(reader.read(listed.blob, MAX_FILE_BYTES), Path(SKILL_FILE)).skill
        return Reading(replace(skill, name=name, path=None, scope="corpus"), self._revision(name))

    def change_token(self) -> object:
        return self.token

    def release(self) -> None:
        self._parsed.clear()
        while self._readers:
            self._readers.popitem()[1].close()

    def _revision(self, name: str) -> str:
        return f"{self.copies[name][0].skill.blob}:{name}"


class Corpus:
    def __init__(self, project: Project, sources: Sources, background: bool, **settings: Any) -> None:
        self._project, self._sources, self._background = project, sources, background
        self._provider = CorpusProvider(project)
        self.service = SkillsService([], project.cache_dir, providers=[self._provider], **settings)
        self._views = {by_model: self.service.view(include_hidden=not by_model) for by_model in (False, True)}
        self._turn = PerProcess(threading.Lock)
        self._warnings: list[str] = []

    def search(self, query: str, top_k: int, min_score: float | None, explain: bool, by_model: bool) -> Result:
        with self._turn.get():
            self._refresh(by_model)
            found = self._views[by_model].skill_search(query, top_k, min_score, explain)
            locked = current_lock(self._project).skills
            folder = self._project.root / HOSTS[HOME_HOST].project
            installed = {(s.source, s.path) for name, s in locked.items() if not s.fork and (folder / name).is_dir()}
            hits = [self._hit(hit, installed) for hit in found["results"]]
            return {**found, "results": hits, "warnings": list(self._warnings)}

    def index(self, timeout: float | None) -> Result:
        with self._turn.get():
            self._refresh(by_model=False)
            if timeout != 0:
                self.service.load(timeout)
        return {**self.service.status()}

    def close(self) -> None:
        with self._turn.get():
            self._provider.token = None
            self.service.close()

    def _refresh(self, by_model: bool) -> None:
        provider = self._provider
        provider.mirrors = {mirror.source.name: mirror for mirror in self._sources.mirrors()}
        token = [(mirror.source, mirror.stamp()) for mirror in provider.mirrors.values()]
        if token == provider.token:
            return
        listings, self._warnings = {}, []
        for name, mirror in provider.mirrors.items():
            try:
                listings[name] = listing_of(mirror, by_model)
            except SkillSearchError as error:
                self._warnings.append(str(error))
        provider.follow(listings)
        provider.token = token
        try:
            # Wait for the vectors that are stored already, and never for new ones.
            if self.service.load(embed=False).mode == "keyword" and self._background:
                self.service.load(timeout=0)
        except BaseException:
            provider.token = None
            raise
        finally:
            provider.release()

    def _hit(self, hit: SearchHit, installed: set[tuple[str, str]]) -> Result:
        provider = self._provider

        def is_installed(copy: _Copy) -> bool:
            return (copy.source, copy.skill.path) in installed

        def trust(copy: _Copy) -> str:
            return provider.mirrors[copy.source].standing.trust

        copies = sorted(
            provider.copies[hit["name"]], key=lambda copy: (trust(copy) != "trusted", not is_installed(copy))
        )
        best, *others = copies
        return {
            **hit,
            "name": best.skill.name,
            "description": hit["description"][:MAX_DESCRIPTION_CHARS],
            "keywords": [word[:100] for word in hit["keywords"][:MAX_KEYWORDS_SHOWN]],
            "id": offer_id(best.source, best.skill, provider.has_rival(best)),
            "source": best.source,
            "path": best.skill.path,
            "commit": best.commit,
            "trust": trust(best),
            "installed": any(map(is_installed, copies)),
            "copies": [offer_id(copy.source, copy.skill, has_rival=True) for copy in others[:MAX_COPIES_SHOWN]],
        }
