"""`SkillsService`: the entry point of the library, which every other interface goes through."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from skillsearch._util.paths import StrPath, cache_folder
from skillsearch._util.protocols import Closing, awaitable
from skillsearch.errors import EmbedderError, InputError
from skillsearch.index.cache import IndexCache
from skillsearch.index.live import WARMUP_TIMEOUT_S, LiveIndex
from skillsearch.index.snapshot import SkillMap
from skillsearch.loading.examples import examples_file
from skillsearch.loading.given import GivenProvider, GivenSkills
from skillsearch.loading.provider import FolderProvider
from skillsearch.results import LoadReport, Status
from skillsearch.skill import Progress, Skill, SkillProvider, no_progress
from skillsearch.view import SkillFilter, SkillView

if TYPE_CHECKING:
    from skillsearch.embedding.base import Embedder
    from skillsearch.stores.base import Vectors, VectorStore


class SkillsService(SkillView, Closing):
    """Loads and indexes skills, and is itself the default view of them: all that a model may see.

    It is thread-safe, and follows edits by itself. Use it in `with` or `async with`, or call `close`. A process may
    fork once `load()` has returned. `aload`, `awarmup` and `aclose` are async forms.

    Args:
        roots: A folder of skills, or several. None means the hosts' usual folders for `scopes`, or with `skills` none.
        cache_dir: Where to keep the index and the model. The default is `$SKILLSEARCH_CACHE_DIR`, or the user's cache.
        embedder: "default", "sentence-transformers:MODEL", "openai:MODEL", an `Embedder`, or None for keywords alone.
        store: Where to keep vectors: "local", "chroma", "chroma:URL" or a `VectorStore`.
        scopes: Any of "project", "user" and "plugin".
        host: See the skills as this host does, such as "claude-code": its folders, its settings and its winner of a
            name clash. None reads every host's folders.
        skills: The program's own skills, as `Skill` objects or dicts of their fields. See `replace_skills`.
        providers: Further sources of skills. The folders win a name clash.
        examples: A file of example requests, or several, in place of the project's and the user's.
        learn: Remember the turns that `observe` is shown, and rank by them. One user's words then steer all offers.
        require_hybrid: Never fall back to keywords. A search waits for the vectors, and raises if they cannot be had.
        watch: Index edits in the background as they are saved, so that no call has to scan for them.
        auto_embed: Embed new and edited skills when a call finds them. If false, only `load`, `warmup`, `vectors` and
            `prune_vectors` download or embed.
        progress: Called with a stage ("download", "read" or "embed"), the amount done and the total.
        cwd: Where to look for the project. The default is the working folder.

    Raises:
        InputError: A root or a named file does not exist, or another argument cannot be used.
        MissingExtraError: The store needs an extra that is not installed.
    """

    def __init__(
        self,
        roots: StrPath | Iterable[StrPath] | None = None,
        cache_dir: StrPath | None = None,
        embedder: "str | Embedder | None" = "default",
        store: "str | VectorStore" = "local",
        *,
        scopes: str | Iterable[str] = ("project",),
        host: str | None = None,
        skills: GivenSkills | None = None,
        providers: Iterable[SkillProvider] = (),
        examples: StrPath | Iterable[StrPath] | None = None,
        learn: bool = False,
        require_hybrid: bool = False,
        watch: bool = False,
        auto_embed: bool = True,
        progress: Progress | None = None,
        cwd: StrPath | None = None,
    ) -> None:
        self.cache_dir = cache_folder(cache_dir)
        if roots is None and skills is not None:
            roots = []
        scopes = [scopes] if isinstance(scopes, str) else list(scopes)
        self.folders = FolderProvider(roots, scopes, cwd, host)
        cache = IndexCache([self.folders, *providers], self.cache_dir, progress or no_progress)
        vectors = None
        if embedder is not None:
            from skillsearch.index.vectors import VectorIndex

            vectors = VectorIndex(embedder, store, cache, require_hybrid)
        elif require_hybrid:
            raise InputError("require_hybrid needs an embedder; leave out embedder=None")
        remembered = None
        if learn:
            from skillsearch.index.remembered import RememberedTurns

            remembered = RememberedTurns(cwd, has_embedder=embedder is not None)
        self.example_files = _example_files(examples, scopes, cwd)
        index = LiveIndex(cache, vectors, watch, auto_embed, self.example_files, remembered)
        super().__init__(index, Path(cwd or ".").absolute())
        self._given = GivenProvider()
        if skills is not None:
            self.replace_skills(skills)

    def load(self, timeout: float | None = None, *, embed: bool = True) -> LoadReport:
        """Index every change now, and report what is wrong with any file. Without it, any first call loads.

        It waits up to `timeout` seconds for the model and the vectors, which go on in the background; None waits until
        they are done. If `embed` is false, this load uses stored vectors, and neither downloads nor embeds.

        Raises:
            InputError: A root no longer exists.
            EmbedderError: An embedder that you named failed, or any did with `require_hybrid`.
            StoreError: The vector store refused, or was down with `require_hybrid`.
        """
        result = self._index.load(timeout, embed)
        warnings = result.warnings + self._index.examples.warnings
        return LoadReport(len(result.snapshot), result.parsed, self.status()["mode"], result.problems, warnings)

    def warmup(self, timeout: float | None = WARMUP_TIMEOUT_S) -> LoadReport:
        """Load, and prime the encoder so that the first search is as quick as the rest. See `load`."""
        report = self.load(timeout)
        self._index.warm_up()
        return report

    def status(self) -> Status:
        """The mode, the number of skills, and how many have a vector. It neither loads nor waits."""
        return self._index.status()

    @property
    def skills(self) -> Mapping[str, Skill]:
        """Name to skill, hidden ones too."""
        snapshot = self._index.current()
        return SkillMap(snapshot, ~snapshot.reserved)

    @property
    def lacks_vectors(self) -> bool:
        """Whether a load would embed some skill or example. It neither loads nor waits."""
        status = self.status()
        lacks_skills = status["mode"] != "hybrid" and status["skills"] > 0
        return self._index.vectors is not None and (lacks_skills or self._index.examples.lacks_vectors)

    @property
    def index_folder(self) -> Path:
        """Where in the cache the index is kept."""
        return self._index.cache.folder

    def view(
        self, filter: SkillFilter | None = None, include_hidden: bool = False, session_id: str | None = None
    ) -> SkillView:
        """Make a view of some of the skills. It shares this service's index and needs no closing.

        Args:
            filter: Returns whether a skill is visible. It is asked once for each skill after each change.
            include_hidden: Show hidden skills and the bodies of fork-only ones. Never give such a view to a model.
            session_id: Also show the skills that belong to this session.
        """
        return SkillView(self._index, self.cwd, filter, include_hidden, session_id)

    def add_provider(self, provider: SkillProvider) -> None:
        """Search the skills of `provider` too, from the next call on. Adding the same object again does nothing."""
        self._index.add_provider(provider)

    def replace_skills(self, skills: GivenSkills) -> None:
        """Make `skills` the program's own, from the next call on. Only those that changed are indexed again.

        The folders' skills stay, and win a name clash. If one of `skills` cannot be used, nothing changes.
        """
        self._given.replace(skills)
        self.add_provider(self._given)

    def vectors(self) -> "Vectors":
        """Load, embedding whatever has no vector yet, and return a row of unit length for each of `skills`, in order.

        Raises:
            EmbedderError: The service has no embedder, or it searches by keyword because something failed.
        """
        snapshot = self._index.load(None).snapshot
        semantic = self._index.semantic(snapshot)
        if semantic:
            return semantic.vectors.vectors(np.flatnonzero(~snapshot.reserved))
        if len(snapshot):
            raise EmbedderError("the skills have no vectors; use an embedder, and see the log if it has failed")
        return np.empty((0, 0), np.float32)

    def prune_vectors(self) -> int:
        """Load, then remove this embedder's other vectors from the store, and return how many.

        That includes the vectors of other projects that share the store.

        Raises:
            InputError: The service has no embedder.
            StoreError: The store cannot prune, there is no skill, or some skill has no vector.
        """
        if self._index.vectors is None:
            raise InputError("a keyword-only index has no vectors to prune; use an embedder")
        return self._index.vectors.prune(self._index.load(None).snapshot)

    def close(self) -> None:
        """Stop background work and free the model. A later call loads again.

        An embedder or a store that was passed in as an object stays open.
        """
        self._index.close()

    aload = awaitable(load)
    awarmup = awaitable(warmup)


def _example_files(named: StrPath | Iterable[StrPath] | None, scopes: list[str], cwd: StrPath | None) -> list[Path]:
    """The usual files need not exist, but a named one must."""
    if named is None:
        return [examples_file(scope, cwd) for scope in ("project", "user") if scope in scopes]
    paths = [named] if isinstance(named, str | os.PathLike) else named
    files = [Path(cwd or ".", Path(path).expanduser()).absolute() for path in paths]
    for file in files:
        if not file.is_file():
            raise InputError(f"there is no file of examples at {file}")
    return files
