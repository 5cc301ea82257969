"""Searching all of a project's sources in one index, so that their scores compare."""

import json
import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from skillsearch._util.process import PerProcess
from skillsearch.catalog.git.objects import Objects
from skillsearch.catalog.policy import PERSON, Policy
from skillsearch.catalog.results import SourceHit, SourceSearchResult
from skillsearch.catalog.sources.manager import Sources, installed_paths
from skillsearch.catalog.sources.mirror import Mirror, SourceListing, SourceSkill, skill_id
from skillsearch.catalog.validation import folder_for
from skillsearch.errors import SkillFileError, SkillSearchError
from skillsearch.index.providers import STORED_CLASSES
from skillsearch.loading.io import MAX_FILE_BYTES, SKILL_FILE
from skillsearch.loading.skill_file import parse_skill
from skillsearch.render import MAX_DESCRIPTION_CHARS
from skillsearch.results import SearchHit, Status
from skillsearch.service import SkillsService
from skillsearch.skill import Reading, Scan

MAX_COPIES_SHOWN = 20
MAX_KEYWORDS_SHOWN = 20


class _Copy(NamedTuple):
    source: str
    repository: Path
    commit: str
    skill: SourceSkill
    shares_name: bool  # with a different skill of its source


class SourceProvider:
    """Supplies one skill for each set of copies."""

    def __init__(self, sources: Sources) -> None:
        self.key = json.dumps(["corpus", str(sources.project.mirrors)])
        self._parsed = sources.parsed
        self.copies: dict[str, list[_Copy]] = {}  # by the skill's name in the index, which is also its location
        self._version = 0
        self._readers: dict[Path, Objects] = {}

    def set_listings(self, listings: Mapping[Mirror, SourceListing]) -> None:
        groups: dict[str, list[_Copy]] = {}
        for mirror, listing in listings.items():
            shared = listing.shared_names
            for skill in listing.skills:
                shares_name = bool(shared) and folder_for(skill.name) in shared
                copy = _Copy(mirror.source.name, mirror.repository, listing.commit, skill, shares_name)
                groups.setdefault(skill.content_hash, []).append(copy)
        by_name = {}
        namesakes = Counter[str]()
        for copies in groups.values():
            name = copies[0].skill.name.rstrip("- ").strip() or "skill"
            # The index holds each name once. Ranking ignores the padding, and nothing reads it back.
            by_name[name + "-" * namesakes[name]] = copies
            namesakes[name] += 1
        self.copies = by_name
        self._version += 1

    def scan(self) -> Scan:
        return Scan({key: copies[0].skill.blob for key, copies in self.copies.items()})

    def read(self, location: str, unless: str | None = None) -> Reading | None:
        copies = self.copies.get(location)
        if copies is None:
            raise SkillFileError("it is no longer in a source")
        blob = copies[0].skill.blob
        if blob == unless:
            return None
        skill = self._parsed.get(blob)
        if skill is None:
            reader = self._readers.setdefault(copies[0].repository, Objects(copies[0].repository))
            skill = parse_skill(reader.read(blob, MAX_FILE_BYTES), Path(SKILL_FILE)).skill
        return Reading(replace(skill, name=location, path=None, scope="corpus"), blob)

    def change_token(self) -> object:
        return self._version

    def release(self) -> None:
        """Free what was needed only for indexing."""
        self._parsed.clear()
        while self._readers:
            self._readers.popitem()[1].close()


STORED_CLASSES.add(SourceProvider)


class SourceSearch:
    """With `background`, a search starts making the vectors that are missing. `settings` go to `SkillsService`."""

    def __init__(self, sources: Sources, background: bool, **settings: Any) -> None:
        self._sources = sources
        self._background = background
        self._provider = SourceProvider(sources)
        self._service = SkillsService(
            [], sources.project.cache_dir, providers=[self._provider], examples=(), **settings
        )
        self._views = {hidden: self._service.view(include_hidden=hidden) for hidden in (False, True)}
        self._lock = PerProcess(threading.Lock)
        self._indexed: object = None  # each source with its change token, as of the last load

    def search(
        self, query: str, top_k: int, min_score: float | None, explain: bool, policy: Policy
    ) -> SourceSearchResult:
        with self._lock.get():
            mirrors, warnings = self._refresh(policy)
            may_see = policy.name_filter()

            def is_visible(key: str) -> bool:
                return may_see(self._provider.copies[key][0].skill.name)

            found = self._views[policy.sees_hidden].skill_search(query, top_k, min_score, explain)
            if not all(is_visible(hit["name"]) for hit in found["results"]):  # rare, so only now ask about every skill
                view = self._service.view(lambda skill: is_visible(skill.name), policy.sees_hidden)
                found = view.skill_search(query, top_k, min_score, explain)
            installed = installed_paths(self._sources.project)
            hits = [self._hit(hit, mirrors, installed) for hit in found["results"]]
        return {"query": query, "mode": found["mode"], "count": len(hits), "results": hits, "warnings": warnings}

    def index(self, timeout: float | None) -> Status:
        with self._lock.get():
            self._refresh(PERSON)
        if timeout != 0:
            self._service.load(timeout)  # outside the lock, so that searches go on meanwhile
        return self._service.status()

    def close(self) -> None:
        with self._lock.get():
            self._indexed = None
            self._service.close()

    def _refresh(self, policy: Policy) -> tuple[dict[str, Mirror], list[str]]:
        """Fetch the sources that are not in the cache, and index what has changed. Returns mirrors and warnings."""
        mirrors = self._sources.mirrors()
        warnings = []
        if self._indexed != {mirror.source: mirror.change_token() for mirror in mirrors}:
            listings = {}
            tokens = {}
            for mirror in mirrors:  # one that fails gets no token, so the next call tries it again
                try:
                    token = mirror.change_token()
                    listings[mirror] = policy.listing(mirror)
                    tokens[mirror.source] = token or mirror.change_token()
                except SkillSearchError as error:
                    warnings.append(str(error))
            if tokens != self._indexed:
                self._load(listings)
                self._indexed = tokens
        return {mirror.source.name: mirror for mirror in mirrors}, warnings

    def _load(self, listings: Mapping[Mirror, SourceListing]) -> None:
        self._indexed = None
        self._provider.set_listings(listings)
        try:
            # Wait for the vectors that are stored already, and never for new ones.
            if self._service.load(embed=False).mode == "keyword" and self._background:
                self._service.load(timeout=0)
        finally:
            self._provider.release()

    def _hit(self, hit: SearchHit, mirrors: Mapping[str, Mirror], installed: set[tuple[str, str]]) -> SourceHit:
        def is_installed(copy: _Copy) -> bool:
            return (copy.source, copy.skill.path) in installed

        def rank(copy: _Copy) -> tuple[bool, bool]:
            return mirrors[copy.source].record.trust != "trusted", not is_installed(copy)

        copies = self._provider.copies[hit["name"]]
        best, *others = sorted(copies, key=rank)
        return {
            **hit,
            "name": best.skill.name,
            "description": hit["description"][:MAX_DESCRIPTION_CHARS],
            "keywords": [word[:100] for word in hit["keywords"][:MAX_KEYWORDS_SHOWN]],
            "id": skill_id(best.source, best.skill, by_path=best.shares_name),
            "source": best.source,
            "path": best.skill.path,
            "commit": best.commit,
            "trust": mirrors[best.source].record.trust,
            "installed": any(map(is_installed, copies)),
            "copies": [skill_id(copy.source, copy.skill, by_path=True) for copy in others[:MAX_COPIES_SHOWN]],
        }
