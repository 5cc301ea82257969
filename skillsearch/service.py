"""`SkillsService`: the one path that every interface uses."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

from skillsearch._util.paths import StrPath, cache_folder
from skillsearch.errors import SkillSearchError
from skillsearch.index.live import WARMUP_TIMEOUT_S, LiveIndex
from skillsearch.index.snapshot import SkillMap
from skillsearch.loading.provider import FolderProvider
from skillsearch.results import LoadReport, Status
from skillsearch.skill import Progress, Skill, SkillProvider, no_progress
from skillsearch.view import SkillFilter, SkillView, awaitable

if TYPE_CHECKING:
    from skillsearch.embedding.base import Embedder
    from skillsearch.stores.base import VectorStore


class SkillsService(SkillView):
    """Loads and indexes skills, and is itself the default view of them: all that a model may see. Thread-safe."""

    def __init__(
        self,
        roots: StrPath | Iterable[StrPath] | None = None,
        cache_dir: StrPath | None = None,
        embedder: "str | Embedder | None" = "default",
        store: "str | VectorStore" = "local",
        *,
        scopes: str | Iterable[str] = ("project",),
        providers: Iterable[SkillProvider] = (),
        watch: bool = False,
        progress: Progress | None = None,
        cwd: StrPath | None = None,
    ) -> None:
        self.cache_dir = cache_folder(cache_dir)
        self.cwd = Path(cwd or ".").absolute()
        self.folders = FolderProvider(roots, scopes, cwd)
        progress = progress or no_progress
        vectors = None
        if embedder is not None:
            from skillsearch.index.vectors import VectorIndex

            vectors = VectorIndex(embedder, store, self.cache_dir, progress)
        super().__init__(LiveIndex([self.folders, *providers], self.cache_dir, vectors, progress, watch))

    def load(self, timeout: float | None = None, *, embed: bool = True) -> LoadReport:
        """Pick up every change, then wait up to `timeout` seconds for vectors, which go on filling in behind.

        With `embed=False`, stored vectors are used but nothing is downloaded and no skill is embedded.
        """
        update = self._index.load(timeout, embed)
        return LoadReport(len(update.snapshot), update.parsed, self.status()["mode"], update.problems, update.warnings)

    def warmup(self, timeout: float | None = WARMUP_TIMEOUT_S) -> LoadReport:
        """Load, and prime the encoder so that the first search is as quick as the rest."""
        report = self.load(timeout)
        snapshot = self._index.current()
        if self._index.vectors and (meanings := self._index.meanings(snapshot)):
            try:
                meanings.embed_query("warm up")
            except SkillSearchError as error:
                self._index.vectors.fail(snapshot, error)
        return report

    aload = awaitable(load)
    awarmup = awaitable(warmup)

    @property
    def skills(self) -> Mapping[str, Skill]:
        """Name to skill, hidden ones too."""
        return SkillMap(self._index.current())

    @property
    def index_folder(self) -> Path:
        """Where in the cache this catalog's index is kept."""
        return self._index.stored.folder

    def view(
        self, filter: SkillFilter | None = None, include_hidden: bool = False, session_id: str | None = None
    ) -> SkillView:
        """The three functions over the skills that pass `filter`. A view with `include_hidden` is not for a model."""
        return SkillView(self._index, filter, include_hidden, session_id)

    def add_provider(self, provider: SkillProvider) -> None:
        """Search another supply of skills from the next call on. One with the same key is not added twice."""
        self._index.add_provider(provider)

    def status(self) -> Status:
        """How far indexing has come. It never loads or waits."""
        loaded, vectors = self._index.loaded, self._index.vectors
        count = len(loaded.snapshot) if loaded else 0
        if loaded and vectors and vectors.is_ready(loaded.snapshot):
            return {"mode": "hybrid", "skills": count, "embedded": count}
        return {"mode": "keyword", "skills": count, "embedded": min(vectors.embedded, count) if vectors else 0}

    def prune_vectors(self) -> int:
        """Load, then remove this embedder's other vectors from the store, those of projects that share it too."""
        return self._index.prune_vectors()

    def close(self) -> None:
        """Stop background work and free the model. A later call loads again."""
        self._index.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
