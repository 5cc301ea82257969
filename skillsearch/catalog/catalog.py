"""`SkillCatalog`: the public interface to a project's sources, installed skills, own skills and learnings."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillsearch._util.paths import StrPath
from skillsearch._util.process import PerProcess
from skillsearch._util.protocols import Closing
from skillsearch.catalog.authoring import Draft, delete_skill, write_skills
from skillsearch.catalog.export import check_exports, export_skills
from skillsearch.catalog.install.installer import Installer
from skillsearch.catalog.install.local import check_skills
from skillsearch.catalog.install.plan import InstallOptions
from skillsearch.catalog.learned import Learnings
from skillsearch.catalog.policy import PERSON, ModelPolicy, Policy
from skillsearch.catalog.project import Project, UserProject
from skillsearch.catalog.results import (
    BatchResult,
    EditResult,
    ExportResult,
    LearnedSkill,
    Learning,
    RemovedSource,
    SkillChange,
    SourceInfo,
    SourceList,
    SourceSearchResult,
    VerifyResult,
)
from skillsearch.catalog.sources.manager import Sources, describe
from skillsearch.catalog.sources.spec import is_wildcard
from skillsearch.catalog.transaction import settled_lock
from skillsearch.errors import InputError
from skillsearch.results import Status
from skillsearch.skill import Progress

if TYPE_CHECKING:
    from skillsearch.catalog.sources.search import SourceSearch
    from skillsearch.embedding.base import Embedder
    from skillsearch.stores.base import VectorStore


class SkillCatalog(Closing):
    """Finds skills in git sources, installs and updates them, and writes the project's own.

    Every result is a dict that is ready for JSON. Beside the errors that each method lists, any of them raises
    `CatalogError` for a damaged lock file, and `StateError` for a state folder that cannot be used.

    | Kind of skill | Add | Change | Take away |
    |---|---|---|---|
    | From a source | `install` | `update` | `remove` |
    | The project's own | `create_skill` | `update_skill` | `delete_skill` |
    | Learned | `promote_skill` | | `revoke` |

    Args:
        project_dir: The folder that holds the lock file and `.claude/skills`. None is the repository of the working
            folder.
        cache_dir: Where fetched sources and indexes are kept. None is the user's cache folder.
        embedder: For `search`, as for `SkillsService`. None searches by keyword alone.
        store: Where the vectors are kept, as for `SkillsService`.
        user: Manage the user's own skills, which have a lock file of their own, and not the project's.
        progress: Called with a stage, the amount done and the total, while sources are indexed.
        background: If false, `search` uses the stored vectors and leaves making the others to `index_sources`.
    """

    def __init__(
        self,
        project_dir: StrPath | None = None,
        cache_dir: StrPath | None = None,
        embedder: "str | Embedder | None" = "default",
        store: "str | VectorStore" = "local",
        *,
        user: bool = False,
        progress: Progress | None = None,
        background: bool = True,
    ) -> None:
        self.project = (UserProject if user else Project)(project_dir, cache_dir)
        self._sources = Sources(self.project)
        self._installer = partial(Installer, self._sources, Sources(Project(project_dir, cache_dir)) if user else None)
        self._learnings = Learnings(self.project)
        self._model_policy = ModelPolicy(self.project)
        self._search = PerProcess(
            partial(self._open_search, background, embedder=embedder, store=store, progress=progress)
        )

    # Sources

    def add_source(
        self, source: StrPath, name: str | None = None, ref: str | None = None, *, by_model: bool = False
    ) -> SourceInfo:
        """Fetch a source, trust it and put it in the lock file. One that is there already is synced and trusted.

        Args:
            source: `owner/repo`, a git URL, a local folder or a well-known name, with `#REF` or `@./FOLDER` if wanted.
            name: What to call it, also if it is there already. By default the name comes from its address.
            ref: A branch, tag or commit. None is the default branch.
            by_model: A model asked for this. It can add only an https URL, which is fetched without the user's
                credentials and stays untrusted.

        Returns:
            The source, as `list_sources` shows it.

        Raises:
            InputError: `source`, `name` or `ref` is not well formed.
            NotFoundError: The source has no skills, or no such ref or folder.
            CatalogError: It cannot be fetched, the name is taken, or a model may not add it.
        """
        return self._sources.add(_spelled(source), name, ref, self._policy(by_model))

    def list_sources(self) -> list[SourceInfo]:
        """List the project's sources, without fetching anything.

        Returns:
            Each source with its trust, commit, skill count and last sync, in order of name.
        """
        return [describe(mirror) for mirror in self._sources.mirrors()]

    def sync_source(self, name: StrPath) -> SourceInfo:
        """Fetch one source's newest commit. Installed skills do not change; `update` changes them.

        Args:
            name: The source's name, or any spelling of its address.

        Returns:
            The source, with the number of skills `added`, `changed` and `removed`.

        Raises:
            NotFoundError: The project has no such source.
            CatalogError: It cannot be fetched. The last good copy stays.
        """
        return self._sources.sync(self._sources.require(_spelled(name)))

    def sync_sources(self) -> list[SourceInfo]:
        """Sync every source, and erase the cached copies and credentials of those that have left the lock file.

        Returns:
            What `sync_source` returns, for each. One that failed has an `error`, and keeps its last good copy.
        """
        return self._sources.sync_all()

    def remove_source(self, name: StrPath) -> RemovedSource:
        """Forget a source, with its trust and credentials. Its installed skills stay, and can still be updated.

        Args:
            name: The source's name, or any spelling of its address.

        Returns:
            Its name, and the skills that are still installed from it.

        Raises:
            NotFoundError: The project has no such source.
        """
        return self._sources.remove(_spelled(name))

    def list_source_skills(self, source: StrPath | None = None) -> SourceList:
        """List the skills that could be installed. Sources that are not in the cache are fetched.

        Args:
            source: A source's name or address, which need not have been added. None is all of the project's.

        Returns:
            The skills by source and name, each with the `id` that `install` takes.

        Raises:
            InputError: `source` is neither a source's name nor an address.
            CatalogError: That source cannot be fetched.
        """
        return self._sources.list_skills(None if source is None else _spelled(source))

    def search(
        self,
        query: str,
        top_k: int = 5,
        min_score: float | None = None,
        explain: bool = False,
        *,
        by_model: bool = False,
    ) -> SourceSearchResult:
        """Rank the skills of all sources: by keyword at once, and semantically too once they have vectors.

        Args:
            query: What is to be done.
            top_k: The most results.
            min_score: The lowest score to return, from 0 to 1. None is the default floor.
            explain: Add to each result why it scored as it did.
            by_model: A model asked for this. It sees no skill that is hidden or switched off, and no source is
                fetched for it that only the lock file names.

        Returns:
            The best skills, each with the `id` that `install` takes.

        Raises:
            InputError: The query is blank or too long, or a number is out of range.
        """
        return self._search.get().search(query, top_k, min_score, explain, self._policy(by_model))

    def index_sources(self, timeout: float | None = None) -> Status:
        """Index the sources and make their vectors. Searches go on meanwhile.

        Args:
            timeout: The most seconds to wait for the vectors. None waits until they are done.

        Returns:
            The mode, the number of skills, and how many have a vector.

        Raises:
            EmbedderError: An embedder that you named failed.
            StoreError: The vector store refused.
        """
        return self._search.get().index(timeout)

    # Skills from sources

    def install(
        self, name: StrPath, force: bool = False, *, dry_run: bool = False, by_model: bool = False
    ) -> SkillChange:
        """Install one skill and put it in the lock file. One that is there already keeps its locked version.

        Args:
            name: `NAME`, `SOURCE@NAME` or `SOURCE@./PATH`. A source that is new is added and trusted.
            force: Take the newest version, accept hidden text, and replace what is in the way after a backup.
            dry_run: Write nothing, and give the real run's status as `outcome`, with any refusal as `error`.
            by_model: A model asked for this. It can install only from a trusted source, and no skill that
                pre-approves tools or has hooks or servers.

        Returns:
            What was done, with the `facts` about what the skill can do.

        Raises:
            NotFoundError: No source has the skill.
            CatalogError: The name is ambiguous, the skill is too large or holds hidden text, local work is in the
                way, or a model may not install it.
        """
        if is_wildcard(name := _spelled(name)):
            raise InputError("name one skill; to install all of a source's, use install_many or the command line")
        return self._installer(InstallOptions(force, dry_run, self._policy(by_model))).install([name])["skills"][0]

    def install_many(self, names: Iterable[StrPath], force: bool = False, *, dry_run: bool = False) -> BatchResult:
        """Install several skills, all or none.

        Args:
            names: Each as for `install`, or `SOURCE@*` for all of a source's skills.
            force: As for `install`.
            dry_run: As for `install`.

        Returns:
            What `install` returns, for each skill.

        Raises:
            NotFoundError: No source has one of the skills.
            CatalogError: `install` would refuse one of them, or two have the same name.
        """
        texts = [names] if isinstance(names, str | os.PathLike) else names
        return self._installer(InstallOptions(force, dry_run)).install([_spelled(name) for name in texts])

    def pull_missing(self, force: bool = False, *, dry_run: bool = False) -> BatchResult:
        """Make the installed skills match the lock file, as after a clone or a `git pull`. It is not a form of `pull`.

        Missing and outdated skills are restored, those that have left the lock file are removed after a backup, and
        exported copies are brought up to date. A skill with local edits is kept.

        Args:
            force: Replace or remove edited skills too, after a backup.
            dry_run: As for `install`.

        Returns:
            What was done to each skill. One that failed has an `error`, and does not hold up the others.
        """
        return self._installer(InstallOptions(force, dry_run)).restore_all()

    def update(self, name: str | None = None, force: bool = False, dry_run: bool = False) -> BatchResult:
        """Bring installed skills up to their sources' newest commits. To edit a skill's text, use `update_skill`.

        Local edits that do not overlap the upstream change are merged with it, after a backup.

        Args:
            name: One installed skill. None is all, and then a failure is an `error` in that skill's result.
            force: Accept new hidden text, and replace local edits after a backup.
            dry_run: As for `install`.

        Returns:
            For each skill, the changed files, their `diff`, and the `new_facts` about what it can do.

        Raises:
            NotFoundError: `name` is not installed.
            CatalogError: That skill cannot be fetched, conflicts with a local edit, or has new hidden text.
        """
        return self._installer(InstallOptions(force, dry_run)).update(name)

    def remove(self, name: str, force: bool = False) -> SkillChange:
        """Uninstall a skill that came from a source. For one of the project's own, use `delete_skill`.

        Args:
            name: The installed skill.
            force: Remove it even if it has local edits or is a fork, after a backup.

        Returns:
            What was removed.

        Raises:
            NotFoundError: The lock file has no such skill.
            CatalogError: It has local edits, or is a fork.
        """
        return self._installer(InstallOptions(force)).remove(name)

    def verify(self) -> VerifyResult:
        """Compare the installed skills with the lock file, and exported copies with their originals.

        Returns:
            The status of each skill and each copy. It fetches nothing, and needs no right to write.
        """
        lock = settled_lock(self.project)
        skills, exports = check_skills(self.project, lock), check_exports(self.project, lock.hosts)
        statuses = {check["status"] for check in skills} | {check["status"] for check in exports}
        return {"ok": statuses <= {"ok", "fork"}, "skills": skills, "exports": exports}

    def pull(self, name: StrPath, stdout: bool = False) -> SkillChange:
        """Copy a source's skill to `NAME/` in the project's folder, for reading. Nothing is installed or locked.

        Args:
            name: As for `install`.
            stdout: Write nothing, and return its SKILL.md as `text`.

        Returns:
            Where the copy is, with the `facts` about what the skill can do.

        Raises:
            NotFoundError: No source has the skill.
            CatalogError: The name is ambiguous, or the folder exists.
        """
        return self._installer(InstallOptions()).pull(_spelled(name), stdout)

    def fork(
        self, name: str, new_name: str | None = None, *, force: bool = False, dry_run: bool = False
    ) -> SkillChange:
        """Make a source's skill the project's own. It remembers its origin, and takes no updates.

        Args:
            name: An installed skill, which is forked with its edits; or any name that `install` takes.
            new_name: Make the fork a copy of this name. None forks it in place.
            force: Accept hidden text.
            dry_run: As for `install`.

        Returns:
            Where the fork is.

        Raises:
            InputError: `new_name` is not a valid name.
            NotFoundError: No source has the skill.
            CatalogError: The fork's folder is taken, or the skill holds hidden text.
        """
        return self._installer(InstallOptions(force, dry_run)).fork(name, new_name)

    # The project's own skills

    def create_skill(
        self,
        name: str,
        description: str,
        body: str = "",
        keywords: Sequence[str] | None = None,
        frontmatter: Mapping[str, Any] | None = None,
        *,
        root: StrPath | None = None,
    ) -> EditResult:
        """Write a new skill.

        Args:
            name: Lowercase letters, digits and single hyphens.
            description: What it does and when to use it, in at most 1,024 characters.
            body: The instructions, in Markdown.
            keywords: Words that should lead to it. They are written under `metadata`.
            frontmatter: Further fields.
            root: The folder to create it in. None is `.claude/skills`.

        Returns:
            The path of its SKILL.md.

        Raises:
            InputError: One of the parts is not valid.
            CatalogError: The name is taken.
        """
        draft = Draft(name, description, body, keywords, frontmatter)
        folder = None if root is None else (self.project.base / Path(root).expanduser()).resolve()
        return write_skills(self.project, [draft], create=True, update=False, root=folder)[0]

    def update_skill(
        self,
        name: str,
        description: str | None = None,
        body: str | None = None,
        keywords: Sequence[str] | None = None,
        frontmatter: Mapping[str, Any] | None = None,
    ) -> EditResult:
        """Edit a skill's SKILL.md, after a backup. To take a source's newer version, use `update`.

        Args:
            name: One of the project's skills.
            description: The new description. None keeps it, and likewise for the others.
            body: The new instructions.
            keywords: The new keywords.
            frontmatter: Fields to replace. A field that is None is removed.

        Returns:
            The file's path, and that of its backup if it changed.

        Raises:
            InputError: One of the parts is not valid.
            NotFoundError: The project has no such skill.
            CatalogError: The file lies outside the project, or cannot be edited without harming other fields.
        """
        draft = Draft(name, description, body, keywords, frontmatter)
        return write_skills(self.project, [draft], create=False, update=True)[0]

    def sync_skills(self, skills: Iterable[Mapping[str, Any]]) -> list[EditResult]:
        """Create or edit several of the project's own skills, all or none. It never deletes, and uses no source.

        Args:
            skills: For each, a dict of `update_skill`'s arguments.

        Returns:
            What was done to each.

        Raises:
            InputError: An entry is not valid, or a name is given twice.
            CatalogError: `create_skill` or `update_skill` would refuse one.
        """
        return write_skills(self.project, map(Draft.of, skills), create=True, update=True)

    def delete_skill(self, name: str) -> EditResult:
        """Delete any of the project's skills, always after a backup. `remove` takes only installed, unedited ones.

        Args:
            name: The skill.

        Returns:
            The path of its folder, and that of the backup.

        Raises:
            NotFoundError: The project has no such skill.
            CatalogError: It has no folder of its own.
        """
        return delete_skill(self.project, name)

    def export_to_disk(self, agents: Iterable[str] | None = None, force: bool = False) -> ExportResult:
        """Copy the project's skills into other hosts' folders. Later installs and edits reach those copies too.

        Args:
            agents: Hosts to add to those chosen before, such as "codex".
            force: Replace copies that were edited, or that skillsearch did not write, after a backup.

        Returns:
            The copies that were written and removed, and the `conflicts` that were left alone.

        Raises:
            InputError: A host is unknown, or none has been chosen.
            CatalogError: A host's folder leads out of the project, or its manifest is damaged.
        """
        return export_skills(self.project, agents, force)

    # Learned skills

    def record_learning(self, text: str, session_id: str | None = None) -> Learning:
        """Store a procedure that an agent worked out. It is not a skill until it is promoted.

        Args:
            text: The procedure.
            session_id: The one session that may see it. None is the whole project.

        Returns:
            The learning, with the `id` that `promote_skill` takes.

        Raises:
            InputError: The text is blank or too long.
        """
        return self._learnings.record(text, session_id)

    def promote_skill(self, learning_id: str, name: str, description: str) -> LearnedSkill:
        """Turn a learning into a learned skill, which runs only in a child agent.

        Args:
            learning_id: From `record_learning`.
            name: Lowercase letters, digits and single hyphens.
            description: What it does and when to use it.

        Returns:
            The learned skill.

        Raises:
            InputError: The name or the description is not valid.
            NotFoundError: There is no such learning.
            CatalogError: The name is taken, or the learning is a skill already.
        """
        return self._learnings.promote(learning_id, name, description)

    def list_learning_skills(self, session_id: str | None = None) -> list[LearnedSkill]:
        """List the active learned skills.

        Args:
            session_id: A session whose own skills to list beside the project's.

        Returns:
            The skills, in order of name.
        """
        return self._learnings.visible(session_id)

    def get_learning_skill(self, name: str, session_id: str | None = None) -> LearnedSkill:
        """Read one active learned skill.

        Args:
            name: The skill.
            session_id: The session that asks, if the skill is its own.

        Returns:
            The skill, with its body.

        Raises:
            NotFoundError: There is no such skill, or it is another session's.
        """
        return self._learnings.get(name, session_id)

    def revoke(self, name: str, session_id: str | None = None) -> LearnedSkill:
        """Withdraw a learned skill. Its learning stays. For skills in folders, use `remove` or `delete_skill`.

        Args:
            name: The skill.
            session_id: Revoke it only if this session sees it. None revokes any session's.

        Returns:
            The skill, with the status "revoked".

        Raises:
            NotFoundError: There is no such skill.
        """
        return self._learnings.revoke(name, session_id)

    def close(self) -> None:
        """Stop embedding and free the model. A later search opens them again."""
        self._model_policy.close()
        if search := self._search.take():
            search.close()

    def _policy(self, by_model: bool) -> Policy:
        return self._model_policy if by_model else PERSON

    def _open_search(self, background: bool, **settings: Any) -> "SourceSearch":
        from skillsearch.catalog.sources.search import SourceSearch  # imports numpy, which only a search needs

        return SourceSearch(self._sources, background, **settings)


def _spelled(source: StrPath) -> str:
    """A path object is a folder, though as text it may read as `owner/repo`."""
    return os.path.join(os.curdir, source) if isinstance(source, os.PathLike) else source  # noqa: PTH118
