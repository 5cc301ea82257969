"""`SkillCatalog`: the front of everything that finds, installs and writes a project's skills."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from skillsearch._util.paths import StrPath
from skillsearch._util.process import PerProcess
from skillsearch.catalog.authoring import Draft, delete_skill, write_skills
from skillsearch.catalog.export import export_skills
from skillsearch.catalog.install.forking import fork_skill
from skillsearch.catalog.install.installer import Installs
from skillsearch.catalog.install.updates import Update
from skillsearch.catalog.learned import Learnings
from skillsearch.catalog.project import Project, Result
from skillsearch.catalog.sources.manager import Sources, describe
from skillsearch.skill import Progress

if TYPE_CHECKING:
    from skillsearch.catalog.sources.search import Corpus
    from skillsearch.embedding.base import Embedder
    from skillsearch.stores.base import VectorStore


class SkillCatalog:
    """`project_dir` holds the lock file and `.claude/skills`; None is the repository of the working folder.

    Every result is ready for JSON. Pass `by_model=True` for whatever a model asked for. With `background=False`,
    a search uses the vectors that are stored and leaves making the others to `index_sources`.
    """

    def __init__(
        self,
        project_dir: StrPath | None = None,
        cache_dir: StrPath | None = None,
        embedder: "str | Embedder | None" = "default",
        store: "str | VectorStore" = "local",
        *,
        progress: Progress | None = None,
        background: bool = True,
    ) -> None:
        self.project = Project(project_dir, cache_dir)
        self._sources = Sources(self.project)
        self._installs = Installs(self.project, self._sources)
        self._learnings = Learnings(self.project)
        self._corpus = PerProcess(
            partial(self._open_corpus, background, embedder=embedder, store=store, progress=progress)
        )

    def add_source(
        self, source: StrPath, name: str | None = None, ref: str | None = None, *, by_model: bool = False
    ) -> Result:
        """Fetch a source and put it in the lock. Adding one that is there already syncs it, and trusts it."""
        return self._sources.add(_spelled(source), name, ref, by_model)

    def list_sources(self) -> list[Result]:
        """It fetches nothing."""
        return [describe(mirror) for mirror in self._sources.mirrors()]

    def sync_source(self, name: StrPath) -> Result:
        return self._sources.sync(self._sources.require(_spelled(name)))

    def sync_sources(self) -> list[Result]:
        """A source that fails keeps its last good copy, and has `error` in its result."""
        return self._sources.sync_all()

    def remove_source(self, name: StrPath) -> Result:
        """Skills that were installed from it stay, and can still be restored and updated."""
        return self._sources.remove(_spelled(name))

    def search(
        self,
        query: str,
        top_k: int = 5,
        min_score: float | None = None,
        explain: bool = False,
        *,
        by_model: bool = False,
    ) -> Result:
        """Rank the skills of all sources: by keyword at once, and by meaning too once they have vectors."""
        return self._corpus.get().search(query, top_k, min_score, explain, by_model)

    def index_sources(self, timeout: float | None = None) -> Result:
        """Index what has been synced, and wait up to `timeout` seconds for its vectors."""
        return self._corpus.get().index(timeout)

    def install(self, name: StrPath, force: bool = False, *, by_model: bool = False) -> Result:
        """`name` is NAME or SOURCE@NAME. `force` replaces what is in the way, after making a backup."""
        return self._installs.install(_spelled(name), force, by_model)

    def pull_missing(self, force: bool = False) -> Result:
        """Restore the locked version of every skill that is missing or out of date."""
        return self._installs.restore_all(force)

    def update(self, name: str | None = None, force: bool = False, dry_run: bool = False) -> Result:
        """One skill, which raises if it cannot be updated; or all, with each failure in the result."""
        update = Update(self._installs, force, dry_run)
        return update.all() if name is None else {"ok": True, "skills": [update.one(name)]}

    def remove(self, name: str, force: bool = False) -> Result:
        return self._installs.remove(name, force)

    def verify(self) -> Result:
        return self._installs.verify()

    def pull(self, name: StrPath, stdout: bool = False) -> Result:
        """Copy a source's skill to ./NAME/, or with `stdout` return its SKILL.md as `text`. Nothing is installed."""
        return self._installs.pull(_spelled(name), stdout)

    def fork(self, name: str, new_name: str | None = None) -> Result:
        """Make a skill the project's own, in place or as a copy named `new_name`. It takes no updates."""
        return fork_skill(self._installs, name, new_name)

    def create_skill(
        self,
        name: str,
        description: str,
        body: str = "",
        keywords: Sequence[str] | None = None,
        frontmatter: Mapping[str, Any] | None = None,
    ) -> Result:
        draft = Draft(name, description, body, keywords, frontmatter)
        return write_skills(self.project, [draft], create=True, update=False)[0]

    def update_skill(
        self,
        name: str,
        description: str | None = None,
        body: str | None = None,
        keywords: Sequence[str] | None = None,
        frontmatter: Mapping[str, Any] | None = None,
    ) -> Result:
        """Change only the parts that are given. A field of `frontmatter` that is None is removed."""
        draft = Draft(name, description, body, keywords, frontmatter)
        return write_skills(self.project, [draft], create=False, update=True)[0]

    def sync_skills(self, skills: Iterable[Mapping[str, Any]]) -> list[Result]:
        """Create or update each skill, given as a dict of `create_skill`'s arguments. None is ever deleted."""
        return write_skills(self.project, map(Draft.of, skills), create=True, update=True)

    def delete_skill(self, name: str) -> Result:
        return delete_skill(self.project, name)

    def export_to_disk(self, agents: Iterable[str] | None = None, force: bool = False) -> Result:
        """Copy the project's skills into the folders of these hosts, and of those chosen before."""
        return export_skills(self.project, agents, force)

    def record_learning(self, text: str, session_id: str | None = None) -> Result:
        """Store a procedure, for the project or for one session. The result's `id` is what `promote_skill` takes."""
        return self._learnings.record(text, session_id)

    def promote_skill(self, learning_id: str, name: str, description: str) -> Result:
        return self._learnings.promote(learning_id, name, description)

    def list_learning_skills(self, session_id: str | None = None) -> list[Result]:
        """The project's active learned skills, and that session's."""
        return self._learnings.visible(session_id)

    def get_learning_skill(self, name: str, session_id: str | None = None) -> Result:
        return self._learnings.get(name, session_id)

    def revoke(self, name: str, session_id: str | None = None) -> Result:
        """Withdraw a learned skill: with `session_id`, only one that the session sees."""
        return self._learnings.revoke(name, session_id)

    def close(self) -> None:
        """Stop embedding and free the model. A later search opens them again."""
        if corpus := self._corpus.take():
            corpus.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_corpus(self, background: bool, **settings: Any) -> "Corpus":
        from skillsearch.catalog.sources.search import Corpus  # brings in numpy, which only a search needs

        return Corpus(self.project, self._sources, background, **settings)


def _spelled(source: StrPath) -> str:
    """A path object is a folder, though as text it may read as `owner/repo`."""
    return os.path.join(os.curdir, source) if isinstance(source, os.PathLike) else source  # noqa: PTH118
