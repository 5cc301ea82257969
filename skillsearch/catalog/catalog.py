"""`SkillCatalog`: the public interface to a project's sources, installed skills, own skills and learnings."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from skillsearch._util.paths import StrPath
from skillsearch._util.process import PerProcess
from skillsearch._util.protocols import Closing
from skillsearch.catalog import results
from skillsearch.catalog.authoring import Draft, delete_skill, write_skills
from skillsearch.catalog.export import check_exports, export_skills
from skillsearch.catalog.install.installer import Installer, with_siblings
from skillsearch.catalog.install.local import check_skills
from skillsearch.catalog.install.plan import InstallOptions
from skillsearch.catalog.policy import PERSON, ModelPolicy, Policy
from skillsearch.catalog.project import Project, UserProject
from skillsearch.catalog.sources.manager import Sources, describe
from skillsearch.catalog.sources.spec import is_wildcard
from skillsearch.catalog.transaction import settled_lock
from skillsearch.catalog.validation import check_new_name, check_utf8
from skillsearch.errors import CatalogError, InputError
from skillsearch.render import MAX_DESCRIPTION_CHARS
from skillsearch.results import Status
from skillsearch.skill import Progress
from skillsearch.state.learnings import LearningStore

if TYPE_CHECKING:
    from skillsearch.catalog.sources.search import SourceSearch
    from skillsearch.embedding.base import Embedder
    from skillsearch.stores.base import VectorStore

MAX_ID_CHARS = 1000


class SkillCatalog(Closing):
    """Finds skills in git sources, installs and updates them, and writes the project's own.

    Every result is a dict that is ready for JSON. Any method raises `InputError` for an argument that is not valid,
    `NotFoundError` for a source, skill or learning that is not there, `CatalogError` for a damaged lock file, and
    `StateError` for a state folder that cannot be used.

    | Kind of skill | Add | Change | Take away |
    |---|---|---|---|
    | From a source | `install` | `update` | `remove` |
    | The project's own | `create_skill` | `update_skill` | `delete_skill` |
    | Learned | `promote_skill` | | `revoke` |

    Args:
        project_dir: The folder that holds the lock file and `.claude/skills`. None is the repository of the working
            folder.
        cache_dir: Where fetched sources and indexes are kept. None is the user's cache folder.
        embedder, store: For `search`; see `SkillsService`. With no embedder, it searches by keyword alone.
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
        project = Project(project_dir, cache_dir)
        self.project = UserProject(project) if user else project
        self._sources = Sources(self.project)
        self._installer = partial(Installer, self._sources, Sources(project) if user else None)
        self._learnings = LearningStore(self.project.root)
        self._model_policy = ModelPolicy(self.project)

        def open_search() -> "SourceSearch":
            from skillsearch.catalog.sources.search import SourceSearch  # imports numpy, which only a search needs

            return SourceSearch(self._sources, background, embedder=embedder, store=store, progress=progress)

        self._search = PerProcess(open_search)

    # Sources

    def add_source(
        self, source: StrPath, name: str | None = None, ref: str | None = None, *, by_model: bool = False
    ) -> results.SourceInfo:
        """Fetch a source, trust it and put it in the lock file. One that is there already is synced and trusted.

        `source` is `owner/repo`, a git URL, a local folder or a well-known name, with `#REF` or `@./FOLDER` if wanted.
        `name` names or renames it; by default the name comes from its address. `ref` is a branch, tag or commit; None
        is the default branch. With `by_model`, only an https URL can be added, which is fetched without the user's
        credentials and stays untrusted.

        Raises `NotFoundError` if the source has no skills, or no such ref or folder; and `CatalogError` if it cannot
        be fetched, the name is taken, or a model may not add it.
        """
        return self._sources.add(_spelled(source), name, ref, self._policy(by_model))

    def list_sources(self) -> list[results.SourceInfo]:
        """List the project's sources in order of name, without fetching anything."""
        return [describe(mirror) for mirror in self._sources.mirrors()]

    def sync_source(self, name: StrPath) -> results.SourceInfo:
        """Fetch one source's newest commit, and count the skills `added`, `changed` and `removed`.

        `name` is the source's name, or any spelling of its address. Installed skills change only with `update`.
        If the source cannot be fetched, its last good copy stays, and `CatalogError` is raised.
        """
        return self._sources.sync(self._sources.require(_spelled(name)))

    def sync_sources(self) -> list[results.SourceInfo]:
        """Sync every source, and erase the cached copies and credentials of those that have left the lock file.

        One that fails has an `error` in its result. See `sync_source`.
        """
        return self._sources.sync_all()

    def remove_source(self, name: StrPath) -> results.RemovedSource:
        """Forget a source, with its trust and credentials. Its installed skills stay, and can still be updated.

        See `sync_source` for `name`.
        """
        return self._sources.remove(_spelled(name))

    def list_source_skills(self, source: StrPath | None = None) -> results.SourceList:
        """List the skills that could be installed, by source and name. Sources that are not in the cache are fetched.

        `source` is a source's name or address, which need not have been added; `CatalogError` is raised if it cannot
        be fetched. None is all of the project's.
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
    ) -> results.SourceSearchResult:
        """Rank the skills of all sources: by keyword at once, and semantically too once they have vectors.

        With `by_model`, no skill is shown that is hidden or switched off, and no source is fetched that only the lock
        file names. See `SkillView.skill_search` for the other arguments.
        """
        return self._search.get().search(query, top_k, min_score, explain, self._policy(by_model))

    def index_sources(self, timeout: float | None = None) -> Status:
        """Index the sources, and wait for their vectors: for at most `timeout` seconds, or with None until done.

        Searches go on meanwhile. Raises `EmbedderError` if an embedder that you named fails, and `StoreError` if the
        vector store refuses.
        """
        return self._search.get().index(timeout)

    # Skills from sources

    def install(
        self, name: StrPath, force: bool = False, *, dry_run: bool = False, alone: bool = False, by_model: bool = False
    ) -> results.SkillChange:
        """Install and lock one skill, and state the `facts` about what it can do. A locked one keeps its version.

        Args:
            name: `NAME`, `SOURCE@NAME`, `SOURCE@./PATH`, or an archive. A source that is new is added and trusted.
            force: Take the newest version, accept hidden text, and replace what is in the way after a backup.
            dry_run: Write nothing, and give the real run's status as `outcome`, with any refusal as `error`.
            alone: Do not bring the `siblings`: the skills of its source that it invokes or links to.
            by_model: Install only from a trusted source, and no skill that pre-approves tools or has hooks or servers.

        Raises `CatalogError` if the name is ambiguous, the skill is too large or holds hidden text, local work is in
        the way, or a model may not install it.
        """
        name = _spelled(name)
        if is_wildcard(name):
            raise InputError("name one skill; to install all of a source's, use install_many or the command line")
        options = InstallOptions(force, dry_run, self._policy(by_model), alone)
        return with_siblings(self._installer(options).install([name]))

    def install_many(
        self, names: Iterable[StrPath], force: bool = False, *, dry_run: bool = False, alone: bool = False
    ) -> results.BatchResult:
        """Install several skills, all or none. Two different skills of one name are refused.

        One of `names` may also be `SOURCE@*`, for all that a source publishes. See `install`.
        """
        return self._installer(InstallOptions(force, dry_run, alone=alone)).install(_each_spelled(names))

    def pull_missing(self, force: bool = False, *, dry_run: bool = False) -> results.BatchResult:
        """Make the installed skills match the lock file, as after a clone or a `git pull`. It is not a form of `pull`.

        Missing and outdated skills are restored, those that have left the lock file are removed after a backup, and
        exported copies are brought up to date. A skill with local edits is kept, or with `force` backed up first.
        One that fails has an `error`, and does not hold up the others. If git left the lock file in conflict, and the
        sides changed different skills, that is resolved first. See `install` for `dry_run`.
        """
        return self._installer(InstallOptions(force, dry_run)).restore_all()

    def accept(self, names: Iterable[str], force: bool = False, *, dry_run: bool = False) -> results.BatchResult:
        """Record installed skills' local edits in the lock file, so that `verify` passes. Updates still merge them.

        Only digests are recorded, so commit the folders too. It is all or none: `CatalogError` is raised for an edit
        that git would not share, or without `force` for hidden text. See `install` for `dry_run`.
        """
        return self._installer(InstallOptions(force, dry_run)).accept(_each_spelled(names))

    def update(
        self, name: str | Iterable[str] | None = None, force: bool = False, dry_run: bool = False
    ) -> results.BatchResult:
        """Bring installed skills up to their sources' newest commits. To edit a skill's text, use `update_skill`.

        Local edits that do not overlap the upstream change are merged with it, after a backup. Each result has the
        changed files, their `diff`, and the `new_facts` about what the skill can do. See `install` for `dry_run`.

        With no `name` all are updated, and a failure is an `error` in that skill's result. With one or several, it is
        all or none: `CatalogError` is raised if one cannot be fetched, conflicts with a local edit, or has new hidden
        text. `force` accepts such text, and replaces local edits after a backup.
        """
        return self._installer(InstallOptions(force, dry_run)).update(None if name is None else _each_spelled(name))

    def remove(self, name: str, force: bool = False) -> results.SkillChange:
        """Uninstall the skill `name`, which came from a source. For one of the project's own, use `delete_skill`.

        A fork, or a skill with local edits, raises `CatalogError`; `force` removes it after a backup. Files
        that its tools made are backed up too, apart from dependency folders. A warning names who still needs it.
        """
        return self.remove_many([name], force)["skills"][0]

    def remove_many(self, names: Iterable[str], force: bool = False) -> results.BatchResult:
        """Uninstall several skills, all or none. See `remove`."""
        return self._installer(InstallOptions(force)).remove(_each_spelled(names))

    def verify(self) -> results.VerifyResult:
        """Compare the installed skills with the lock file, and exported copies with their originals.

        It fetches nothing, and writes only to the temporary folder, if git has ignore rules for an exported skill.
        """
        lock = settled_lock(self.project)
        skills = check_skills(self.project, lock)
        exports = check_exports(self.project, lock.hosts)
        statuses = {check["status"] for check in skills} | {check["status"] for check in exports}
        return {"ok": statuses <= {"ok", "fork"}, "skills": skills, "exports": exports}

    def pull(self, name: StrPath, stdout: bool = False) -> results.SkillChange:
        """Copy a source's skill to `NAME/` in the project's folder, for reading. Nothing is installed or locked.

        Raises `CatalogError` if that folder exists. With `stdout` nothing is written, and the result's `text` is the
        SKILL.md. See `install` for `name` and the `facts`.
        """
        return self._installer(InstallOptions()).pull(_spelled(name), stdout)

    def fork(
        self, name: str, new_name: str | None = None, *, force: bool = False, dry_run: bool = False
    ) -> results.SkillChange:
        """Make a source's skill the project's own. It remembers its origin, and takes no updates.

        `name` is an installed skill, which is forked with its edits, or any name that `install` takes. It is forked in
        place, or as a copy called `new_name`. Raises `CatalogError` if that folder is taken, or if the skill holds
        hidden text and there is no `force`. See `install` for `dry_run`.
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
    ) -> results.EditResult:
        """Write a new skill. The result's `path` is its SKILL.md.

        `name` has lowercase letters, digits and single hyphens; one that is taken raises `CatalogError`. `description`
        says what it does and when to use it, in at most 1,024 characters. `body` is the instructions, in Markdown.
        `keywords` are words that should lead to it, and go under `metadata`; `frontmatter` holds further fields.
        It is created in the folder `root`, by default `.claude/skills`.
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
    ) -> results.EditResult:
        """Edit a skill's SKILL.md, after a backup. To take a source's newer version, use `update`.

        See `create_skill` for the parts. One that is None stays; a field that is None in `frontmatter` is removed.
        Raises `CatalogError` if the file lies outside the project, or cannot be edited without harming other fields.
        """
        draft = Draft(name, description, body, keywords, frontmatter)
        return write_skills(self.project, [draft], create=False, update=True)[0]

    def sync_skills(self, skills: Iterable[Mapping[str, Any]]) -> list[results.EditResult]:
        """Create or edit several of the project's own skills, all or none. It never deletes, and uses no source.

        Each of `skills` is a dict of `update_skill`'s arguments. No name may be given twice.
        """
        return write_skills(self.project, map(Draft.of, skills), create=True, update=True)

    def delete_skill(self, name: str) -> results.EditResult:
        """Delete the folder of any of the project's skills, by `name`, and always after a backup.

        `remove` takes only installed, unedited ones. A skill with no folder of its own raises `CatalogError`.
        """
        return delete_skill(self.project, name)

    def export_to_disk(self, agents: Iterable[str] | None = None, force: bool = False) -> results.ExportResult:
        """Copy the project's skills into other hosts' folders. Later installs and edits reach those copies too.

        `agents` adds hosts, such as "codex", to those chosen before; there must be at least one in all. Copies that
        were edited, or that skillsearch did not write, are left alone and listed as `conflicts`; `force` replaces them
        after a backup. Raises `CatalogError` if a host's folder leads out of the project, or its manifest is damaged.
        """
        return export_skills(self.project, agents, force)

    # Learned skills

    def record_learning(self, text: str, session_id: str | None = None) -> results.Learning:
        """Store the `text` of a procedure that an agent worked out. It is not a skill until it is promoted.

        With a `session_id`, only that session may see it; otherwise the whole project may.
        """
        if session_id is not None:
            check_utf8("session id", session_id, MAX_ID_CHARS)
        return cast(results.Learning, self._learnings.record(check_utf8("text", text), session_id))

    def promote_skill(self, learning_id: str, name: str, description: str) -> results.LearnedSkill:
        """Turn a learning into a learned skill, which runs only in a child agent.

        `learning_id` comes from `record_learning`. See `create_skill` for `name` and `description`.
        Raises `CatalogError` if the name is taken, or the learning is a skill already.
        """
        check_utf8("learning id", learning_id, MAX_ID_CHARS)
        check_utf8("description", description, MAX_DESCRIPTION_CHARS)
        if check_new_name(name) in self.project.skills():
            raise CatalogError(f"the project already has a skill named {name!r}; choose another name")
        return cast(results.LearnedSkill, self._learnings.promote(learning_id, name, description.strip()))

    def list_learning_skills(self, session_id: str | None = None) -> list[results.LearnedSkill]:
        """List the active learned skills in order of name: the project's, and those of the session `session_id`."""
        return cast(list[results.LearnedSkill], self._learnings.visible(session_id))

    def get_learning_skill(self, name: str, session_id: str | None = None) -> results.LearnedSkill:
        """Read the active learned skill `name`. A session's own skill is found only with its `session_id`."""
        return cast(results.LearnedSkill, self._learnings.get(check_utf8("name", name), session_id))

    def revoke(self, name: str, session_id: str | None = None) -> results.LearnedSkill:
        """Withdraw the learned skill `name`. Its learning stays. For skills in folders, use `remove` or `delete_skill`.

        With a `session_id`, it must be a skill that this session sees. None revokes any session's.
        """
        return cast(results.LearnedSkill, self._learnings.revoke(check_utf8("name", name), session_id))

    def close(self) -> None:
        """Stop embedding and free the model. A later search opens them again."""
        self._model_policy.close()
        if search := self._search.take():
            search.close()

    def _policy(self, by_model: bool) -> Policy:
        return self._model_policy if by_model else PERSON


def _spelled(source: StrPath) -> str:
    """A path object is a folder, though as text it may read as `owner/repo`."""
    return os.path.join(os.curdir, source) if isinstance(source, os.PathLike) else source  # noqa: PTH118


def _each_spelled(names: StrPath | Iterable[StrPath]) -> list[str]:
    """What is neither a name nor several is kept, for the check that refuses it."""
    is_several = isinstance(names, Iterable) and not isinstance(names, str | bytes)
    return list(map(_spelled, cast(Iterable[StrPath], names if is_several else [names])))
