"""The examples of a service's skills, ready for ranking: read once, cached, and embedded in the background."""

import json
import logging
import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from skillsearch._util.arrays import Array, ArrayFile, arrays_in_memory, open_arrays, publish_or_keep
from skillsearch._util.files import evict_unused
from skillsearch._util.process import PerProcess
from skillsearch.errors import InputError, SkillSearchError
from skillsearch.index.cache import IndexCache
from skillsearch.index.segment import FORMAT_VERSION
from skillsearch.index.snapshot import Snapshot
from skillsearch.index.worker import Worker
from skillsearch.loading.examples import read_examples
from skillsearch.ranking.analyzer import encode, name_id
from skillsearch.ranking.memory import (
    MAX_WORDS,
    Examples,
    Label,
    Requests,
    pack_vector,
    pack_words,
    request_words,
    sign_bits,
)
from skillsearch.ranking.request import read_request
from skillsearch.ranking.semantic import SemanticIndex, space_of
from skillsearch.skill import Notice

if TYPE_CHECKING:
    from skillsearch.index.vectors import VectorBuilder, VectorIndex

logger = logging.getLogger(__name__)

CATCH_UP_S = 1.0  # how long a call waits for the vectors of new examples
CLOSE_WAIT_S = 1.2
CLOCK_TICK_NS = 20_000_000  # of a file system's times


class _State(NamedTuple):
    snapshot: Snapshot
    space: str
    stat_keys: list[str]
    file: ArrayFile | None = None
    examples: Examples | None = None
    unembedded: Sequence[str] = ()


class ExampleIndex:
    """The examples in the skills' own fields and in `files`. A later file overrides an earlier one. Thread-safe."""

    def __init__(self, files: Sequence[Path], cache: IndexCache, vectors: "VectorIndex | None") -> None:
        self.files = files
        self._cache = cache
        self._vectors = vectors
        self._state: _State | None = None
        self._lock = PerProcess(threading.RLock)
        self._worker = Worker("skillsearch-examples", CLOSE_WAIT_S)

    @property
    def warnings(self) -> list[Notice]:
        """The rows that were skipped when the examples were last read."""
        state = self._state
        rows = state.file.meta["warnings"] if state and state.file else []
        return [Notice(Path(path), message, line) for path, message, line in rows]

    @property
    def lacks_vectors(self) -> bool:
        return bool(self._state and self._state.unembedded)

    def current(self, snapshot: Snapshot, semantic: SemanticIndex | None, embed: bool) -> Examples | None:
        """None if there are no examples. One that has no vector yet counts by its words."""
        state = self._state
        stat_keys = list(map(_stat_key, self.files))
        if state and state[:3] == (snapshot, space_of(semantic), stat_keys):
            return state.examples
        return self.load(snapshot, semantic, embed, CATCH_UP_S)

    def load(
        self, snapshot: Snapshot, semantic: SemanticIndex | None, embed: bool, timeout: float | None
    ) -> Examples | None:
        """Read what has changed, then wait up to `timeout` seconds for its vectors."""
        with self._lock.get():
            logged = self.warnings
            before = self._state
            state = self._update(snapshot, semantic)
            for notice in self.warnings:
                if notice not in logged:
                    logger.warning("%s:%d: %s", notice.path, notice.line, notice.message)
            builder = self._vectors and self._vectors.builder
            if state.unembedded and embed and builder and not (state is before and self._worker.is_busy):
                self._worker.start(partial(self._embed, builder, state, semantic))
        self._worker.wait(timeout)
        latest = self._state
        return latest.examples if latest and latest[:2] == state[:2] else state.examples

    def close(self) -> None:
        self._worker.close()
        self._state = None

    def _embed(
        self, builder: "VectorBuilder", state: _State, semantic: SemanticIndex | None, stop: threading.Event
    ) -> None:
        try:
            builder.embed_requests(state.unembedded, stop)
        except SkillSearchError as error:
            logger.warning("some examples count only by their words: %s", error)
        with self._lock.get():
            if self._state is state and not stop.is_set():
                self._update(state.snapshot, semantic, force=True)

    def _update(self, snapshot: Snapshot, semantic: SemanticIndex | None, force: bool = False) -> _State:
        last = self._state
        state = _State(snapshot, space_of(semantic), list(map(_stat_key, self.files)))
        if last and last[:3] == state[:3] and not force:
            return last
        if any(state.stat_keys) or snapshot.has_examples:
            name = xxh3_64_hexdigest(encode(json.dumps([self._cache.folder.name, state.space, *map(str, self.files)])))
            folder = self._cache.cache_dir / "examples" / name
            skills = [segment.file.checksum for segment in snapshot.segments] + [xxh3_64_hexdigest(snapshot.slots.data)]
            key = [*state.stat_keys, *skills]
            file = last.file if last and last.space == state.space else None
            file = file or open_arrays(folder, FORMAT_VERSION)
            unembedded: list[str] = []
            if file is None or file.meta["key"] != key or file.meta["unembedded"]:
                requests, warnings = _gather(snapshot, self.files)
                arrays, labels, unembedded = self._pack(requests, semantic, file)
                meta = {"key": key, "labels": labels, "warnings": warnings, "unembedded": len(unembedded)}
                if snapshot.private.any():  # nothing of a program's own skills is stored
                    file = arrays_in_memory(FORMAT_VERSION, arrays, meta)
                else:
                    file = publish_or_keep(folder, FORMAT_VERSION, arrays, meta)
                    evict_unused(folder.parent)
            with suppress(OSError):
                os.utime(folder)  # so that it is not evicted
            state = state._replace(file=file, examples=_open(file, len(snapshot)), unembedded=unembedded)
        self._state = state
        return state

    def _pack(
        self, requests: dict[int, tuple[str, Label]], semantic: SemanticIndex | None, previous: ArrayFile | None
    ) -> tuple[dict[str, Array], list[Label], list[str]]:
        """The arrays, the distinct labels, and the texts that have no vector. What `previous` has is not read again."""
        ids = sorted(requests)
        queries = [requests[id_][0] for id_ in ids]
        text_ids = [xxh3_64_intdigest(encode(query)) for query in queries]
        words = np.zeros((len(ids), MAX_WORDS), np.uint16)
        vectors = np.zeros((len(ids), len(semantic.request_centre) if semantic else 0), np.int8)
        old_row = {id_: row for row, id_ in enumerate(previous.arrays["text_ids"].tolist())} if previous else {}
        texts = {}
        for row, (query, text_id) in enumerate(zip(queries, text_ids, strict=True)):
            if previous and text_id in old_row:
                words[row] = previous.arrays["words"][old_row[text_id]]
                vectors[row] = previous.arrays["vectors"][old_row[text_id]]
            if text_id not in old_row or (semantic and not vectors[row].any()):
                request = read_request(query)
                texts[row] = request.text if request else query
                words[row] = pack_words(request_words(texts[row]))
        builder = self._vectors.builder if self._vectors and semantic else None
        unembedded = []
        for row, vector in zip(texts, builder.stored_requests(list(texts.values())) if builder else (), strict=False):
            if vector is None:
                unembedded.append(texts[row])
            else:
                vectors[row] = pack_vector(vector)
        numbers: dict[Label, int] = {}
        arrays: dict[str, Array] = {
            "ids": np.array(ids, np.uint64),
            "text_ids": np.array(text_ids, np.uint64),
            "label_ids": np.array([numbers.setdefault(requests[id_][1], len(numbers)) for id_ in ids], np.int32),
            "words": words,
            "vectors": vectors,
            "signs": sign_bits(vectors, semantic.request_centre if semantic else np.zeros(0, np.float32)),
        }
        return arrays, list(numbers), unembedded


def _gather(
    snapshot: Snapshot, files: Sequence[Path]
) -> tuple[dict[int, tuple[str, Label]], list[tuple[str, str, int]]]:
    """Each distinct request with its label, by its `name_id`; and each skipped row's file, fault and line.

    A request that skills or model-written rows share is for all of their skills. A taught row overrides those.
    """
    requests: dict[int, tuple[str, Label]] = {}
    warnings = []
    rows = [(False, query, Label((row,))) for row, query in snapshot.examples()]
    for file in files:
        for row in _file_rows(snapshot, file):
            if isinstance(row, InputError):
                place = re.match(r"(?::(\d+))?:? ?", str(row).removeprefix(str(file)))
                assert place
                warnings.append((str(file), f"skipped: {place.string[place.end() :]}", int(place[1] or 1)))
            else:
                rows.append(row)
    names = set(snapshot.lexicon.name_ids.tolist())
    for is_taught, query, label in sorted(rows, key=lambda row: row[0]):
        id_ = name_id(query)
        if id_ in names and not is_taught:  # only a person may take a skill's name away from it
            continue
        _, earlier = requests.get(id_, (query, Label(())))
        if any(label):
            kept = () if is_taught and label.wanted else earlier.wanted
            wanted = tuple(row for row in dict.fromkeys((*kept, *label.wanted)) if row not in label.unwanted)
            label = Label(wanted, tuple(row for row in (*earlier.unwanted, *label.unwanted) if row not in wanted))
        requests[id_] = (query, label)
    return requests, warnings


def _file_rows(snapshot: Snapshot, file: Path) -> Iterator[tuple[bool, str, Label] | InputError]:
    """Whether each row was taught, its request and its label."""
    other_names = cache(partial(_other_names, snapshot))

    @cache
    def find(name: str) -> int | None:
        row = snapshot.row(name)
        return other_names().get(name) if row is None else row

    for case in read_examples(file):
        if isinstance(case, InputError):
            yield case
            continue
        for name in (*case.relevant, *case.unwanted):
            if find(name) is None:
                yield InputError(f"{case.place}: there is no skill named {name!r}")
        wanted = tuple(row for row in map(find, case.relevant) if row is not None)
        unwanted = tuple(row for row in map(find, case.unwanted) if row is not None)
        if wanted or unwanted or not (case.relevant or case.unwanted):
            yield not case.by_model, case.query, Label(wanted, unwanted)


def _other_names(snapshot: Snapshot) -> dict[str, int]:
    """One file serves all hosts, and some name a skill by its folder and others by its frontmatter."""
    rows = {}
    for row in range(len(snapshot)):
        skill = snapshot.read_skill(row)
        rows[str(skill.frontmatter.get("name"))] = row
        if skill.path:
            rows[skill.path.parent.name] = row
    return rows


def _open(file: ArrayFile, skills: int) -> Examples | None:
    arrays = file.arrays
    if not len(arrays["ids"]):
        return None
    labels = [Label(tuple(wanted), tuple(unwanted)) for wanted, unwanted in file.meta["labels"]]
    requests = Requests(arrays["words"], arrays["vectors"], arrays["signs"])
    return Examples(arrays["ids"], requests, arrays["label_ids"], labels, skills, file.checksum)


def _stat_key(file: Path) -> str:
    """Empty if there is no file."""
    try:
        status = file.stat()
    except OSError:
        return ""
    now = time.time_ns()
    if abs(now - status.st_mtime_ns) < CLOCK_TICK_NS:  # it could be saved again with the same time, so read it again
        return str(now)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
