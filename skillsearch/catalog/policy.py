"""What a caller may do with sources. A person may do anything; a model is held to the rules of `ModelPolicy`."""

import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from skillsearch._util.process import PerProcess
from skillsearch.catalog.project import Project
from skillsearch.catalog.sources.mirror import Mirror, SourceListing
from skillsearch.catalog.sources.spec import SourceSpec, without_login
from skillsearch.catalog.validation import folder_for
from skillsearch.errors import CatalogError
from skillsearch.loading.facts import NEEDS_A_PERSON, Fact, describe_facts
from skillsearch.loading.provider import disabled_skills
from skillsearch.state.trust import TrustRecord

if TYPE_CHECKING:
    from skillsearch.service import SkillsService


class Policy:
    """A person's policy. Each `check_` method raises `CatalogError` for what the caller may not do."""

    sees_hidden = True

    def name_filter(self) -> Callable[[str], bool]:
        """Says whether the caller may see a source's skill of this name."""
        return lambda name: True

    def listing(self, mirror: Mirror) -> SourceListing:
        """The source's listing, fetched if it is not in the cache."""
        return mirror.listing_or_sync()

    def trust_record(self, spec: SourceSpec, known: TrustRecord) -> TrustRecord:
        """The record of a source that the caller has just named."""
        return TrustRecord("user", spec.login or known.login)

    def check_source(self, spec: SourceSpec) -> None:
        """Before a source is added."""

    def check_trust(self, url: str, record: TrustRecord, typed: str) -> None:
        """Before installing `typed` from a source."""

    def check_facts(self, facts: Sequence[Fact], typed: str) -> None:
        """Before installing a skill that can do these things."""

    def check_old_version(self, name: str) -> None:
        """Before restoring a locked version that is not the source's current one."""


class ModelPolicy(Policy):
    """A model reads other people's text, so it must not be able to widen what hosts will run."""

    sees_hidden = False

    def __init__(self, project: Project) -> None:
        self._project = project
        self._local_skills = PerProcess(self._open_local_skills)

    def name_filter(self) -> Callable[[str], bool]:
        """A name is hidden if the settings switch it off, or if the installed skill of that name is hidden."""
        switches = disabled_skills(self._project.base)
        local = self._local_skills.get().view(include_hidden=True)

        def is_visible(name: str) -> bool:
            installed = local.find(name)
            return not (switches.hides([name, folder_for(name)]) or (installed and installed.hidden))

        return is_visible

    def listing(self, mirror: Mirror) -> SourceListing:
        listing = mirror.listing()
        if listing is None and mirror.record.named_by == "lock":
            sync = self._project.command("source sync")
            raise CatalogError(f"{mirror.source.name} is untrusted and not fetched; a person can run: {sync}")
        return listing or mirror.sync()

    def trust_record(self, spec: SourceSpec, known: TrustRecord) -> TrustRecord:
        return known if known.named_by == "user" else TrustRecord("model")

    def check_source(self, spec: SourceSpec) -> None:
        if spec.login or not spec.source.url.startswith("https://"):
            raise CatalogError("a model may add only https URLs without credentials; ask the user to add this source")

    def check_trust(self, url: str, record: TrustRecord, typed: str) -> None:
        if record.trust != "trusted":
            raise CatalogError(f"{url} is untrusted, so a model may not install from it. {self._ask_a_person(typed)}")

    def check_facts(self, facts: Sequence[Fact], typed: str) -> None:
        found = [fact for fact in facts if fact["kind"] in NEEDS_A_PERSON]
        if found:
            refusal = "a model may not install a skill that pre-approves tools or has hooks or servers"
            raise CatalogError(f"{refusal}. {self._ask_a_person(typed)}\n{'; '.join(describe_facts(found))}")

    def check_old_version(self, name: str) -> None:
        # Trusting a source is not trusting whichever of its commits a cloned lock file names.
        install = self._project.command("install")
        raise CatalogError(f"the lock pins another version of {name}; a person can run: {install}")

    def close(self) -> None:
        if service := self._local_skills.take():
            service.close()

    def _ask_a_person(self, typed: str) -> str:
        command = self._project.command(f"install {shlex.quote(without_login(typed))}")
        return f"A person who has reviewed the skill can run: {command}"

    def _open_local_skills(self) -> "SkillsService":
        from skillsearch.service import SkillsService  # imports numpy, which most commands do not need

        project = self._project
        return SkillsService(
            None, project.cache_dir, embedder=None, examples=(), scopes=("project", "user"), cwd=project.base
        )


PERSON = Policy()
