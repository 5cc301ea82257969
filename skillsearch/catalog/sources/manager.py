"""A project's sources: adding, listing, syncing and removing them, and whom each is trusted by."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

from skillsearch.catalog.git.run import GitError, redact
from skillsearch.catalog.lockfile import Lock
from skillsearch.catalog.project import Project, Result
from skillsearch.catalog.sources.mirror import Listing, Mirror
from skillsearch.catalog.sources.spec import Source, SourceSpec, parse_spelling
from skillsearch.catalog.transaction import changing, current_lock
from skillsearch.errors import CatalogError, InputError, NotFoundError, SkillSearchError
from skillsearch.state.trust import TrustRecord, TrustStore

MAX_PROBLEMS_SHOWN = 20


class Sources:
    def __init__(self, project: Project) -> None:
        self._project, self._trust = project, TrustStore(project.root)

    def mirror(self, source: Source) -> Mirror:
        return Mirror(self._project, source, self._trust.standing(source.identity))

    def mirrors(self) -> list[Mirror]:
        return [self.mirror(source) for source in current_lock(self._project).active_sources()]

    def add(self, text: str, name: str | None, ref: str | None, by_model: bool) -> Result:
        spelling = parse_spelling(text, self._project)
        source = replace(spelling.source, name=name or spelling.source.name, ref=ref or spelling.source.ref)
        if by_model and (spelling.login or not source.url.startswith("https://")):
            raise CatalogError("a model may add only https URLs without credentials; ask the user to add this source")
        mirror = self.fetch(spelling._replace(source=source), by_model)
        with changing(self._project) as change:
            self.add_to_lock(change.lock, mirror)
            if name and name != mirror.source.name:
                raise CatalogError(f"the name is taken, or this source is already there as {mirror.source.name!r}")
        self.remember(mirror)
        return describe(mirror) | ({"skill": spelling.skill} if spelling.skill else {})

    def fetch(self, spelling: SourceSpec, by_model: bool = False) -> Mirror:
        """Sync a source that has just been named. Neither the lock nor the trust changes."""
        lock, known = current_lock(self._project), self._trust.standing(spelling.source.identity)
        source = _same(lock, spelling.source) or spelling.source
        if by_model:
            standing = known if known.named_by == "user" else TrustRecord("model")
        else:
            standing = TrustRecord("user", spelling.login or known.login)
        mirror = Mirror(self._project, source, standing)
        try:
            if not mirror.sync().skills:
                raise NotFoundError(f"{source.url} has no usable SKILL.md in {source.path or 'any folder'}")
        except SkillSearchError as error:
            try:
                longer = _with_longer_ref(mirror) if isinstance(error, GitError) else None
            finally:
                self.discard_unless_locked(mirror)
            if longer is None:
                raise
            return self.fetch(spelling._replace(source=longer), by_model)
        if by_model and known.named_by == "lock" and _same(lock, source):
            mirror.standing = known  # the user may go on fetching it with their credentials
        return mirror

    def add_to_lock(self, lock: Lock, mirror: Mirror) -> None:
        """Put the mirror's source in the lock, under a name that no other has."""
        source = mirror.source
        names = (f"{source.name}-{number}" if number > 1 else source.name for number in count(1))
        mirror.source = _same(lock, source) or replace(source, name=next(n for n in names if n not in lock.sources))
        lock.sources[mirror.source.name] = mirror.source
        lock.retired.discard(mirror.source.name)

    def remember(self, mirror: Mirror) -> None:
        self._trust.record(mirror.source.identity, mirror.standing)

    def discard_unless_locked(self, mirror: Mirror) -> None:
        if _same(current_lock(self._project), mirror.source) is None:
            mirror.delete()

    def active(self, source: Source) -> Source | None:
        """The project's source that fetches the same, whatever it is called."""
        sources = current_lock(self._project).active_sources()
        return next((known for known in sources if known.identity == source.identity), None)

    def require(self, text: str) -> Source:
        """By its name, or by any spelling of it."""
        source = next((known for known in current_lock(self._project).active_sources() if known.name == text), None)
        with suppress(InputError):
            source = source or self.active(parse_spelling(text, self._project).source)
        if source is None:
            raise NotFoundError(f"the project has no source {redact(text)!r}; see: skillsearch source list")
        return source

    def sync(self, source: Source) -> Result:
        mirror = self.mirror(source)
        before, after = mirror.listing(), mirror.sync()
        old, new = (
            {skill.path: skill.blob for skill in listing.skills} if listing else {} for listing in (before, after)
        )
        return describe(mirror) | {
            "added": len(new.keys() - old.keys()),
            "changed": sum(old.get(path, blob) != blob for path, blob in new.items()),
            "removed": len(old.keys() - new.keys()),
        }

    def sync_all(self) -> list[Result]:
        results = []
        for mirror in self.mirrors():
            try:
                results.append(self.sync(mirror.source))
            except SkillSearchError as error:
                results.append(describe(mirror) | {"error": str(error)})
        return results

    def remove(self, text: str) -> Result:
        source = self.require(text)
        with changing(self._project) as change:
            change.lock.retired.add(source.name)
            kept = sorted(name for name, skill in change.lock.skills.items() if skill.source == source.name)
        mirror = self.mirror(source)
        if mirror.standing.named_by == "user":
            self._trust.forget(source.identity)
        mirror.delete()
        return {"name": source.name, "still_installed": kept}


def listing_of(mirror: Mirror, by_model: bool) -> Listing:
    """Fetches a source that is not in the cache. A model cannot have one fetched that only the lock file names."""
    if listing := mirror.listing():
        return listing
    if by_model and mirror.standing.named_by == "lock":
        raise CatalogError(
            f"{mirror.source.name} is untrusted and not fetched; a person can run: skillsearch source sync"
        )
    return mirror.sync()


def describe(mirror: Mirror) -> Result:
    source, listing = mirror.source, mirror.listing()
    return {
        "name": source.name,
        "url": source.url,
        "ref": source.ref or None,
        "path": source.path,
        "trust": mirror.standing.trust,
        "commit": listing and listing.commit,
        "skill_count": len(listing.skills) if listing else 0,
        "last_sync": listing and listing.synced_at,
        "problems": listing.problems[:MAX_PROBLEMS_SHOWN] if listing else [],
    }


def _same(lock: Lock, source: Source) -> Source | None:
    return next((known for known in lock.sources.values() if known.identity == source.identity), None)


def _with_longer_ref(mirror: Mirror) -> Source | None:
    """A page's URL does not show where a branch such as `release/v2` ends and the folder begins."""
    source = mirror.source
    try:
        refs = mirror.remote_refs() if source.ref and source.path else []
    except GitError:
        return None
    whole = f"{source.ref}/{source.path}/"
    ref = next((ref for ref in refs if whole.startswith(f"{ref}/") and len(ref) > len(source.ref)), None)
    return replace(source, ref=ref, path=whole.removeprefix(ref).strip("/")) if ref else None
