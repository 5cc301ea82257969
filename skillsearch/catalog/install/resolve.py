"""From what somebody typed after `install` or `pull` to skills in sources."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from skillsearch._util.protocols import Closing
from skillsearch._util.text import near_names
from skillsearch.catalog.install.local import name_some
from skillsearch.catalog.install.package import built_in_names
from skillsearch.catalog.install.selection import is_published, needed_siblings, one_build_each
from skillsearch.catalog.policy import Policy
from skillsearch.catalog.skill_files import Files
from skillsearch.catalog.sources.manager import Sources
from skillsearch.catalog.sources.mirror import Mirror, SourceListing, SourceSkill, folder_in, skill_id, submodule_notice
from skillsearch.catalog.sources.spec import (
    BUILT_IN,
    SourceSpec,
    is_archive_file,
    is_skill_name,
    is_wildcard,
    parse_spec,
)
from skillsearch.catalog.transaction import current_lock
from skillsearch.catalog.validation import MAX_SPELLING_CHARS, check_utf8, folder_for
from skillsearch.errors import CatalogError, InputError, NotFoundError, SkillSearchError
from skillsearch.state.trust import TrustRecord

MAX_CHOICES_SHOWN = 20
MIN_NAME_SIMILARITY = 70


class ResolvedSkill(NamedTuple):
    """One skill in one source. A built-in one has no mirror and no commit."""

    name: str  # of the folder
    id: str
    path: str
    mirror: Mirror | None = None
    commit: str = ""
    by_wildcard: bool = False
    needed_by: str = ""  # the skill that brought it along

    @property
    def origin(self) -> tuple[str, str]:
        """The identity of its source, and its path there."""
        return self.mirror.source.identity if self.mirror else BUILT_IN, self.path


class Resolver(Closing):
    """Resolves the names of one command. On exit it deletes the mirrors of new sources that were not added.

    `fallback` has more sources to look in: for the user's own skills, the trusted ones of the current project.
    """

    def __init__(self, sources: Sources, policy: Policy, fallback: Sources | None = None) -> None:
        self._sources = sources
        self._policy = policy
        self._fallback = fallback
        self._lock = current_lock(sources.project)
        self._active = [sources.mirror(source) for source in self._lock.active_sources()]
        self._listings: dict[Path, SourceListing] = {}
        self._may_see = policy.name_filter()
        self._new_mirrors: dict[str, Mirror] = {}  # by the source's identity
        self.warnings: list[str] = []

    def close(self) -> None:
        for mirror in self._new_mirrors.values():
            self._sources.discard_unless_locked(mirror)

    def trust_new_sources(self, skills: Sequence[ResolvedSkill]) -> None:
        """Call it once these skills are in the lock file."""
        used = {skill.mirror.source.identity for skill in skills if skill.mirror}
        for identity, mirror in self._new_mirrors.items():
            if identity in used:
                self._sources.remember(mirror)

    def resolve(self, text: str) -> list[ResolvedSkill]:
        """`text` is NAME, or a source with `@NAME`, `@./PATH` or `@*`, or a source with one skill."""
        text = check_utf8("name", text, MAX_SPELLING_CHARS).strip()
        try:
            return self._resolve(text)
        except (NotFoundError, InputError):
            borrowed = self._borrow(text, self._fallback) if self._fallback else []
            if not borrowed:
                raise
            return borrowed

    def resolve_one(self, text: str) -> ResolvedSkill:
        found = self.resolve(text)
        if len(found) > 1:
            raise _ambiguous(found)
        return found[0]

    def siblings(self, skill: ResolvedSkill, files: Files, in_source: Callable[[str], bool]) -> list[ResolvedSkill]:
        """The skills of its source that `skill` invokes or links to. See `needed_siblings`."""
        if skill.mirror is None:
            return []
        found = []
        for candidates in needed_siblings(files, skill.path, self._listing(skill.mirror), in_source):
            meant = self._meant(skill.mirror, list(filter(self._is_visible, candidates)))
            siblings = [self._resolved(skill.mirror, each)._replace(needed_by=skill.name) for each in meant]
            if len(siblings) == 1:
                found += siblings
            elif siblings and not skill.by_wildcard:
                self.warnings.append(f"{skill.name} needs {siblings[0].name}, and {_ambiguous(siblings)}")
        return found

    def _resolve(self, text: str) -> list[ResolvedSkill]:
        prefix, _, wanted = text.partition("@")
        if prefix == BUILT_IN:
            return [ResolvedSkill(wanted or text, text, wanted)]
        if is_skill_name(text) and not is_archive_file(text, self._sources.project):
            locked = self._lock.skills.get(folder_for(text))
            if locked and locked.source != BUILT_IN:
                self._check_trust(self._sources.mirror(self._lock.sources[locked.source]), text)
            return self._choose(self._active, text, with_built_in=True)
        if text.endswith("@"):
            raise InputError("name a skill after the '@', or '*' for all of the source's skills")
        mirror = self._named(prefix) if wanted else None
        if mirror is None:
            spec = self._at_other_ref(prefix, wanted) or parse_spec(text, self._sources.project)
            mirror = self._find_or_fetch(spec, text)
            wanted = spec.skill
        self._check_trust(mirror, text)
        return self._choose([mirror], wanted)

    def _named(self, name: str) -> Mirror | None:
        return next((mirror for mirror in self._active if mirror.source.name == name), None)

    def _at_other_ref(self, prefix: str, wanted: str) -> SourceSpec | None:
        """`NAME#REF`, where NAME is one of the project's sources."""
        name, _, ref = prefix.partition("#")
        mirror = self._named(name)
        return SourceSpec(replace(mirror.source, ref=ref), wanted, mirror.record.login) if mirror and ref else None

    def _find_or_fetch(self, spec: SourceSpec, typed: str) -> Mirror:
        known = [] if spec.login else self._active
        for mirror in [*known, *self._new_mirrors.values()]:
            if mirror.source.identity == spec.source.identity:
                if mirror.source.is_archive and mirror.repository not in self._listings:  # the file as it is now
                    self._check_trust(mirror, typed)
                    self._listings[mirror.repository] = mirror.sync()
                return mirror
        self._policy.check_trust(spec.source.url, TrustRecord(), typed)
        mirror = self._sources.fetch(spec, self._policy)
        self._new_mirrors[mirror.source.identity] = mirror
        if mirror.source.is_archive and Path(mirror.source.url).is_absolute():
            self.warnings.append(f"the lock names {mirror.source.url}, so it can be restored only where that file is")
        return mirror

    def _borrow(self, text: str, other: Sources) -> list[ResolvedSkill]:
        """Resolve among the trusted sources of another project, and bring the chosen source over."""
        trusted = [mirror for mirror in other.mirrors() if mirror.record.trust == "trusted"]
        prefix, _, wanted = text.partition("@")
        mirrors = [mirror for mirror in trusted if is_skill_name(text) or mirror.source.name == prefix]
        if not mirrors:
            return []
        found = self._choose(mirrors, wanted or text)
        theirs = found[0].mirror
        assert theirs
        source = theirs.source
        if source.url.startswith(("./", "../")):
            source = replace(source, url=os.path.normpath(other.project.root / source.url))
        mirror = self._new_mirrors.setdefault(source.identity, self._sources.mirror(source, theirs.record))
        self._listing(mirror)
        return [skill._replace(mirror=mirror) for skill in found]

    def _choose(self, mirrors: list[Mirror], wanted: str, with_built_in: bool = False) -> list[ResolvedSkill]:
        found = []
        if with_built_in and wanted in built_in_names():
            found.append(ResolvedSkill(wanted, f"{BUILT_IN}@{wanted}", wanted))
        listings = []
        errors = []
        left_out = []
        is_all = not with_built_in and is_wildcard(f"@{wanted}")
        for mirror in mirrors:
            try:
                listing = self._listing(mirror)
            except SkillSearchError as error:
                errors.append(str(error))
                continue
            listings.append(listing)
            skills = list(filter(self._is_visible, listing.find(wanted)))
            meant = self._meant(mirror, skills, folder_in(wanted), is_all)
            found += [self._resolved(mirror, skill) for skill in meant]
            if is_all:
                left_out += sorted({skill.name for skill in skills} - {skill.name for skill in meant})
        if left_out:
            notice = f"left out as internal or as test fixtures: {name_some(left_out)}. To install one, name it"
            if not found:
                raise NotFoundError(f"all its skills were {notice}")
            self.warnings.append(notice)
        if not found:
            hints = errors or [self._hint(wanted, listings)]
            raise NotFoundError(". ".join([f"no source has a skill {wanted!r}", *hints]))
        if is_all:
            found = [skill._replace(by_wildcard=True) for skill in found]
            self.warnings += [submodule_notice(path) for listing in listings for path in listing.submodules]
            self.warnings += [f"skipped {problem}" for listing in listings for problem in listing.problems]
        elif len(found) > 1:
            locked = [skill for skill in found if with_built_in and self._is_locked(skill)]
            if len(locked) != 1:
                raise _ambiguous(found)
            found = locked
        if found[0].mirror:
            self._check_trust(found[0].mirror, found[0].id)
        self.warnings += errors
        return found

    def _meant(
        self, mirror: Mirror, skills: list[SourceSkill], top: str = "", is_all: bool = False
    ) -> list[SourceSkill]:
        """An internal skill or a fixture is meant only by a name that no other has, or if it is in the lock file."""

        def is_locked(skill: SourceSkill) -> bool:
            return self._is_locked(self._resolved(mirror, skill))

        published = [skill for skill in skills if is_published(skill, top or mirror.source.path) or is_locked(skill)]
        target = self._sources.project.host_folder().resolve().parent.name
        return one_build_each(published if published or is_all else skills, target, is_locked)

    def _resolved(self, mirror: Mirror, skill: SourceSkill) -> ResolvedSkill:
        listing = self._listing(mirror)
        name = folder_for(skill.name)
        id = skill_id(mirror.source.name, skill, by_path=name in listing.shared_names)
        return ResolvedSkill(name, id, skill.path, mirror, listing.commit)

    def _listing(self, mirror: Mirror) -> SourceListing:
        if mirror.repository not in self._listings:
            self._listings[mirror.repository] = self._policy.listing(mirror)
        return self._listings[mirror.repository]

    def _is_locked(self, skill: ResolvedSkill) -> bool:
        locked = self._lock.skills.get(skill.name)
        source = skill.mirror.source.name if skill.mirror else BUILT_IN
        return locked is not None and (locked.source, locked.path) == (source, skill.path)

    def _is_visible(self, skill: SourceSkill) -> bool:
        return (self._policy.sees_hidden or not skill.hidden) and self._may_see(skill.name)

    def _check_trust(self, mirror: Mirror, typed: str) -> None:
        self._policy.check_trust(mirror.source.url, mirror.record, typed)

    def _hint(self, wanted: str, listings: list[SourceListing]) -> str:
        if not listings:
            return f"Add a source first, such as: {self._sources.project.command('source add anthropic')}"
        name, _, ref = wanted.partition("#")
        if name and ref and any(self._is_visible(skill) for listing in listings for skill in listing.find(name)):
            return f"A branch or tag goes before the skill: SOURCE#{ref}@{name}"
        if self._named(wanted):
            everything = self._sources.project.command(f"install {shlex.quote(f'{wanted}@*')}")
            return f"That is a source; to install all of its skills, run: {everything}"
        submodules = [path for listing in listings for path in listing.submodules]
        for path in submodules:
            if path.rpartition("/")[2] == wanted.rpartition("/")[2]:
                return submodule_notice(path)
        skills = {skill.name: skill for listing in listings for skill in listing.skills}
        near = near_names(wanted, sorted(skills), min_similarity=MIN_NAME_SIMILARITY)
        near = [name for name in near if self._is_visible(skills[name])]
        hint = f"Did you mean {', '.join(near)}?" if near else "Try: skillsearch search --corpus QUERY"
        return f"Submodules, such as {submodules[0]}, are not fetched. {hint}" if submodules else hint


def _ambiguous(found: list[ResolvedSkill]) -> CatalogError:
    shown = ", ".join(shlex.quote(skill.id) for skill in found[:MAX_CHOICES_SHOWN])
    return CatalogError(f"that is ambiguous: {len(found)} skills fit. Choose one: {shown}")
