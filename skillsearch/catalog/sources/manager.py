"""A project's sources: adding, listing, syncing and removing them."""

import re
from contextlib import suppress
from dataclasses import replace

from skillsearch.catalog.git.objects import join
from skillsearch.catalog.git.run import GitError
from skillsearch.catalog.policy import PERSON, Policy
from skillsearch.catalog.project import Project
from skillsearch.catalog.results import RemovedSource, SourceInfo, SourceItem, SourceList
from skillsearch.catalog.skill_files import compare
from skillsearch.catalog.sources.mirror import (
    Mirror,
    SourceListing,
    delete_other_mirrors,
    distinct,
    skill_id,
    submodule_notice,
)
from skillsearch.catalog.sources.spec import Source, SourceSpec, parse_spec, without_login
from skillsearch.catalog.transaction import current_lock, transaction
from skillsearch.catalog.validation import folder_for
from skillsearch.errors import InputError, NotFoundError, SkillSearchError
from skillsearch.skill import Skill
from skillsearch.state.trust import TrustRecord, TrustStore

MAX_PROBLEMS_SHOWN = 20


class Sources:
    """Keeps the lock file's sources, their trust records and their mirrors in step."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._trust = TrustStore(project.root)
        self.parsed: dict[str, Skill] = {}  # by blob: what syncs have read, so that the next search need not

    def mirror(self, source: Source, record: TrustRecord | None = None) -> Mirror:
        return Mirror(self.project, source, record or self._trust.get(source.identity), self.parsed)

    def mirrors(self) -> list[Mirror]:
        return [self.mirror(source) for source in current_lock(self.project).active_sources()]

    def add(self, text: str, name: str | None, ref: str | None, policy: Policy) -> SourceInfo:
        spec = parse_spec(text, self.project)
        if ref and spec.source.ref not in ("", ref):
            raise InputError(f"the address names the ref {spec.source.ref!r}, and --ref names {ref!r}; give only one")
        source = replace(spec.source, ref=ref or spec.source.ref)
        skill = spec.skill
        if skill.startswith("./"):
            folder = skill.removeprefix("./").strip("/")
            skill = ""
            source = replace(source, name=join(source.name, folder_for(folder)), path=join(source.path, folder))
        spec = spec._replace(source=replace(source, name=name or source.name))
        policy.check_source(spec)
        mirror = self.fetch(spec, policy)
        try:
            if skill and not mirror.listing_or_sync().find(skill):
                raise NotFoundError(f"{source.url} has no skill {skill!r}. For a branch or tag, use --ref or URL#REF")
            with transaction(self.project) as change:
                source = change.lock.add_source(mirror.source)
                if name and name != source.name:
                    source = change.lock.rename_source(source, name)
        finally:
            self.discard_unless_locked(mirror)
        self.remember(mirror)
        info = describe(self.mirror(source))
        return {**info, "skill": skill} if skill else info

    def fetch(self, spec: SourceSpec, policy: Policy) -> Mirror:
        """Sync a source that has just been named. Neither the lock file nor the trust records change."""
        locked = current_lock(self.project).same_source(spec.source)
        known = self._trust.get(spec.source.identity)
        mirror = self.mirror(locked or spec.source, policy.trust_record(spec, known))
        try:
            listing = mirror.sync()
            if not listing.skills:
                lack = f"{spec.source.url} has no usable SKILL.md in {spec.source.path or 'any folder'}"
                raise NotFoundError(". ".join([lack, *_problems_of(listing)]))
        except SkillSearchError as error:
            try:
                meant = _with_full_ref(mirror) if isinstance(error, GitError) else None
            finally:
                self.discard_unless_locked(mirror)
            if meant is None:
                raise
            return self.fetch(spec._replace(source=meant), policy)
        # A model that names a locked source must not stop the user from fetching it with their credentials.
        return self.mirror(locked, known) if locked and mirror.record.named_by == "model" else mirror

    def remember(self, mirror: Mirror) -> None:
        """Store the trust record of a source that is now in the lock file."""
        self._trust.put(mirror.source.identity, mirror.record)

    def discard_unless_locked(self, mirror: Mirror) -> None:
        if current_lock(self.project).same_source(mirror.source) is None:
            mirror.delete()

    def require(self, text: str) -> Source:
        if source := self._find(text):
            return source
        shown = repr(text) if re.fullmatch(r"[^:@]*", text) else "with that address"  # it may hold a password
        raise NotFoundError(f"the project has no source {shown}; see: {self.project.command('source list')}")

    def sync(self, source: Source) -> SourceInfo:
        mirror = self.mirror(source)
        before = mirror.listing()
        after = mirror.sync()
        old = {skill.path: skill.blob for skill in before.skills} if before else {}
        new = {skill.path: skill.blob for skill in after.skills}
        changed, removed, added = compare(old, new)
        return {**describe(mirror), "added": len(added), "changed": len(changed), "removed": len(removed)}

    def sync_all(self) -> list[SourceInfo]:
        self._clean_up()
        results = []
        for mirror in self.mirrors():
            try:
                results.append(self.sync(mirror.source))
            except SkillSearchError as error:
                results.append({**describe(mirror), "error": str(error)})
        return results

    def remove(self, text: str) -> RemovedSource:
        """A source that has already left the lock file, as in a merge, loses its trust and its login all the same."""
        try:
            if not self._find(text) and self._trust.get(self._identity(text) or "").named_by == "user":
                source = parse_spec(text, self.project).source
            else:
                source = self.require(text)
            with transaction(self.project) as change:
                entry = change.lock.same_source(source)
                name = entry.name if entry else None
                if name:
                    change.lock.retired.add(name)
                kept = sorted(folder for folder, skill in change.lock.skills.items() if skill.source == name)
            mirror = self.mirror(source)
            if mirror.record.named_by == "user":
                self._trust.put(source.identity, TrustRecord())
            mirror.delete()
        finally:
            self._clean_up()
        return {"name": name or source.name, "still_installed": kept}

    def list_skills(self, text: str | None) -> SourceList:
        """The skills of one source, or of all. A source that is not the project's is fetched, and not added."""
        if text is not None:
            source = self._find(text)
            if source:
                return self._list(self.mirror(source), source.name)
            fetched = self.fetch(parse_spec(text, self.project), PERSON)
            listed = self._list(self.mirror(fetched.source), without_login(text))
            self.discard_unless_locked(fetched)
            return listed
        items = []
        warnings = []
        for mirror in self.mirrors():
            try:
                listed = self._list(mirror, mirror.source.name)
                items += listed["items"]
                warnings += listed["warnings"]
            except SkillSearchError as error:
                warnings.append(str(error))
        return {"count": len(items), "items": items, "warnings": warnings}

    def _list(self, mirror: Mirror, spelling: str) -> SourceList:
        listing = mirror.listing_or_sync()
        installed = installed_paths(self.project)
        shared = listing.shared_names
        items: list[SourceItem] = [
            {
                "id": skill_id(spelling, skill, by_path=folder_for(skill.name) in shared),
                "name": skill.name,
                "description": skill.description,
                "source": mirror.source.name,
                "path": skill.path,
                "commit": listing.commit,
                "trust": mirror.record.trust,
                "installed": (mirror.source.name, skill.path) in installed,
            }
            for skill in sorted(distinct(listing.skills), key=lambda skill: skill.name)
        ]
        return {"count": len(items), "items": items, "warnings": _problems_of(listing)}

    def _find(self, text: str) -> Source | None:
        """The project's source with this name, or with this spelling."""
        sources = current_lock(self.project).active_sources()
        for source in sources:
            if source.name == text:
                return source
        identity = self._identity(text)
        return next((source for source in sources if source.identity == identity), None)

    def _identity(self, text: str) -> str | None:
        with suppress(InputError):
            return parse_spec(text, self.project).source.identity
        return None

    def _clean_up(self) -> None:
        """Erase the logins and mirrors of sources that the lock file no longer names, and of projects that are gone."""
        with_logins = self._trust.with_logins()  # first, since `add` stores a login after it has changed the lock
        sources = current_lock(self.project).sources.values()
        for identity in set(with_logins) - {source.identity for source in sources}:
            self._trust.put(identity, replace(self._trust.get(identity), login=""))
        self._trust.erase_logins_of_deleted_projects()
        delete_other_mirrors(self.project, keep={self.mirror(source).repository for source in sources})


def describe(mirror: Mirror) -> SourceInfo:
    source = mirror.source
    listing = mirror.listing()
    return {
        "name": source.name,
        "url": source.url,
        "ref": source.ref or None,
        "path": source.path,
        "trust": mirror.record.trust,
        "commit": listing.commit if listing else None,
        "skill_count": len(listing.skills) if listing else 0,
        "last_sync": listing.synced_at if listing else None,
        "problems": _problems_of(listing) if listing else [],
    }


def _problems_of(listing: SourceListing) -> list[str]:
    return [*map(submodule_notice, listing.submodules), *listing.problems][:MAX_PROBLEMS_SHOWN]


def installed_paths(project: Project) -> set[tuple[str, str]]:
    """The source and path of each skill that is installed and takes updates."""
    folder = project.host_folder()
    skills = current_lock(project).skills
    return {(skill.source, skill.path) for name, skill in skills.items() if not skill.fork and (folder / name).is_dir()}


def _with_full_ref(mirror: Mirror) -> Source | None:
    """The source that was meant, if its ref is a short commit id or the first part of a branch's name."""
    source = mirror.source
    try:
        refs = mirror.remote_refs() if source.ref else []
    except GitError:
        return None
    # A page's URL does not show where a branch such as `release/v2` ends and the folder begins.
    whole = f"{source.ref}/{source.path}/"
    for ref in refs:
        if whole.startswith(f"{ref}/") and len(ref) > len(source.ref):
            return replace(source, ref=ref, path=whole.removeprefix(ref).strip("/"))
    if re.fullmatch("[0-9a-fA-F]{4,39}", source.ref) and (commit := mirror.full_commit(source.ref)):
        return replace(source, ref=commit)
    if refs and source.ref not in refs:
        raise NotFoundError(f"{source.url} has no branch, tag or commit {source.ref!r}")
    return None
