"""From what somebody typed after `install` or `pull` to one skill in one source."""

import shlex
from collections.abc import Iterable
from typing import NamedTuple

from skillsearch.catalog.git.run import redact
from skillsearch.catalog.install.package import Package, built_in_names, built_in_package, package_from
from skillsearch.catalog.project import Project
from skillsearch.catalog.sources.manager import Sources, listing_of
from skillsearch.catalog.sources.mirror import Listing, Mirror, SourceSkill
from skillsearch.catalog.sources.spec import BUILT_IN, MAX_SPELLING_CHARS, SourceSpec, is_skill_name, parse_spelling
from skillsearch.catalog.transaction import current_lock
from skillsearch.catalog.validation import check_text, folder_name
from skillsearch.errors import CatalogError, NotFoundError, SkillSearchError

MAX_CHOICES_SHOWN = 20
NEAR_NAME_SIMILARITY = 70


class ResolvedSkill(NamedTuple):
    name: str  # of the folder
    package: Package
    mirror: Mirror | None = None  # None: built in
    is_new_source: bool = False  # named in this very request, and not in the lock yet


def find_offer(project: Project, sources: Sources, text: str, by_model: bool = False) -> ResolvedSkill:
    """`text` is NAME, SOURCE@NAME, SOURCE@PATH, or any spelling of a source with one skill or with `@NAME`."""
    text = check_text("name", text, MAX_SPELLING_CHARS).strip()
    prefix, _, wanted = text.partition("@")
    if prefix == BUILT_IN or text in built_in_names():
        return ResolvedSkill(wanted or text, built_in_package(wanted or text))
    if is_skill_name(text):
        if by_model and (locked := current_lock(project).skills.get(folder_name(text))):
            _require_trust((m for m in sources.mirrors() if m.source.name == locked.source), text)
        return _choose(sources.mirrors(), text, by_model)
    named = next((mirror.source for mirror in sources.mirrors() if wanted and mirror.source.name == prefix), None)
    spelling = SourceSpec(named, wanted) if named else parse_spelling(text, project)
    if not spelling.login and (source := named or sources.active(spelling.source)):
        if by_model:
            _require_trust([sources.mirror(source)], f"{source.name}@{spelling.skill}" if spelling.skill else text)
        return _choose([sources.mirror(source)], spelling.skill, by_model)
    if by_model:
        raise CatalogError(
            f"{spelling.source.url} is untrusted, so a model may not install from it. To add the source, trust it "
            f"and install the skill, a person can run: skillsearch install {shlex.quote(redact(text))}"
        )
    mirror = sources.fetch(spelling)
    try:
        return _choose([mirror], spelling.skill, by_model)._replace(is_new_source=True)
    except SkillSearchError:
        sources.discard_unless_locked(mirror)
        raise


def offer_id(source: str, skill: SourceSkill, has_rival: bool) -> str:
    """What to type to get this skill; `has_rival` if its source has another of that name."""
    return f"{source}@{f'./{skill.path}' if has_rival else folder_name(skill.name)}"


def matching(listing: Listing, wanted: str) -> list[SourceSkill]:
    """By path, else by name, else by folder; everything if nothing is `wanted`. Copies count once."""
    if not wanted:
        found = listing.skills
    elif "/" in wanted:
        found = [skill for skill in listing.skills if skill.path == wanted.removeprefix("./").strip("/")]
    else:
        name = folder_name(wanted)
        found = [skill for skill in listing.skills if folder_name(skill.name) == name]
        found = found or [skill for skill in listing.skills if skill.path.rpartition("/")[2] == wanted]
    distinct: dict[str, SourceSkill] = {}
    for skill in found:
        distinct.setdefault(skill.likeness, skill)
    return list(distinct.values())


def _choose(mirrors: list[Mirror], wanted: str, by_model: bool) -> ResolvedSkill:
    choices, names, faults = [], set(), []
    for mirror in mirrors:
        try:
            listing = listing_of(mirror, by_model)
        except SkillSearchError as error:
            faults.append(str(error))
            continue
        if by_model:
            listing = listing._replace(skills=[skill for skill in listing.skills if not skill.hidden])
        names |= {skill.name for skill in listing.skills}
        found = matching(listing, wanted)
        has_rival = len(found) > len({folder_name(skill.name) for skill in found})
        choices += [(offer_id(mirror.source.name, skill, has_rival), mirror, listing.commit, skill) for skill in found]
    if not choices:
        raise NotFoundError(". ".join([f"no source has a skill {wanted!r}", *(faults or [_hint(wanted, names)])]))
    if len(choices) > 1:
        shown = ", ".join(shlex.quote(choice[0]) for choice in choices[:MAX_CHOICES_SHOWN])
        raise CatalogError(f"that is ambiguous: {len(choices)} skills fit. Choose one: {shown}")
    id, mirror, commit, skill = choices[0]
    if by_model:
        _require_trust([mirror], id)
    package = package_from(mirror, commit, skill.path)
    return ResolvedSkill(folder_name(skill.name), package._replace(warnings=faults + package.warnings), mirror)


def _require_trust(mirrors: Iterable[Mirror], text: str) -> None:
    for mirror in mirrors:
        if mirror.standing.trust != "trusted":
            raise CatalogError(
                f"the source {mirror.source.name} ({mirror.source.url}) is untrusted, so a model may not install "
                f"from it. A person who has reviewed the skill can run: skillsearch install {shlex.quote(text)}"
            )


def _hint(wanted: str, names: set[str]) -> str:
    from rapidfuzz import process

    if not names:
        return "Add a source first, such as: skillsearch source add anthropic"
    near = [name for name, _, _ in process.extract(wanted, sorted(names), score_cutoff=NEAR_NAME_SIMILARITY)]
    return f"Did you mean {', '.join(near)}?" if near else "Try: skillsearch search --corpus QUERY"
