"""The turns that a service has learned from, ready for ranking. It follows what other processes store."""

import logging
import threading
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from xxhash import xxh3_64_hexdigest

from skillsearch._util.paths import StrPath
from skillsearch._util.process import PerProcess
from skillsearch.errors import StateError
from skillsearch.index.snapshot import Snapshot
from skillsearch.ranking.analyzer import encode, term_id
from skillsearch.ranking.memory import (
    MAX_WORDS,
    NUMBER,
    Label,
    Memory,
    Requests,
    pack_vector,
    pack_words,
    request_words,
    sign_bits,
    word_hashes,
)
from skillsearch.ranking.request import read_request
from skillsearch.ranking.semantic import SemanticIndex, space_of
from skillsearch.ranking.tables import ENGLISH, TERMS
from skillsearch.state.credentials import may_hold_credential
from skillsearch.state.turns import MAX_TURNS, SkillMark, StoredTurn, TurnStore, turns_folder
from skillsearch.stores.base import Vectors

logger = logging.getLogger(__name__)

MAX_PLAIN_CHARS = 20
MAX_COUNTED_WORDS = 50_000
MIN_TELLING_BYTES = 40  # unrelated skills may share a shorter body


class RememberedTurns:
    """One project's turns. While an embedder's vectors are not ready, none are used or added. Thread-safe."""

    def __init__(self, project_dir: StrPath | None, has_embedder: bool) -> None:
        self._folder = turns_folder(project_dir)
        self._has_embedder = has_embedder
        self._lock = PerProcess(threading.RLock)
        self._copy: _Copy | None = None
        self._word_counts: Counter[int] = Counter()  # only in memory, so that a word seen once leaves no trace

    def current(self, snapshot: Snapshot, semantic: SemanticIndex | None) -> Memory | None:
        with self._lock.get():
            copy = self._copy_for(semantic)
            return copy.memory(snapshot) if copy else None

    def add(
        self, turns: Sequence[tuple[str, Sequence[str]]], snapshot: Snapshot, semantic: SemanticIndex | None
    ) -> int:
        """Store each message with the names of the skills that were loaded for it, and return how many were stored."""
        if self._has_embedder and not semantic:
            return 0
        texts = []
        loads = []
        for message, names in turns[-MAX_TURNS:]:
            request = None if may_hold_credential(message) else read_request(message)
            if request:
                texts.append(request.text)
                loads.append({name: row for name in sorted(names) if (row := snapshot.row(name)) is not None})
        if not texts:
            return 0
        vectors = [
            pack_vector(semantic.embed_query(text)).tobytes() if semantic and semantic.is_local else b""
            for text in texts
        ]
        with self._lock.get():
            copy = self._copy_for(semantic)
            assert copy
            copy.memory(snapshot)
            words = self._recurring_words(texts, snapshot, copy)
            # A renamed skill's mark is kept up to date, so that it is found after later edits too.
            rows = copy.renamed | {name: row for loaded in loads for name, row in loaded.items()}
            marks = {name: _mark(snapshot, row) for name, row in rows.items()}
        # Not under the lock, which offers take: this may wait for another process.
        copy.store.add(list(map(StoredTurn, words, vectors, map(tuple, loads))), marks)
        with self._lock.get():
            copy.memory(snapshot, force=True)  # now, so that the next offer does not wait for it
        return len(texts)

    def count_words(self, messages: Iterable[str]) -> None:
        """Let the words of messages that another process stored recur in the next turns."""
        requests = [read_request(message) for message in messages if not may_hold_credential(message)]
        with self._lock.get():
            for request in filter(None, requests):
                self._word_counts.update(map(term_id, request_words(request.text)))

    def _copy_for(self, semantic: SemanticIndex | None) -> "_Copy | None":
        if self._has_embedder and not semantic:
            return None
        space = space_of(semantic)
        if self._copy is None or self._copy.space != space:
            centre = semantic.request_centre if semantic and semantic.is_local else np.zeros(0, np.float32)
            self._copy = _Copy(TurnStore(self._folder, space), space, centre)
        return self._copy

    def _recurring_words(self, texts: list[str], snapshot: Snapshot, copy: "_Copy") -> list[bytes]:
        """Of each text, the common words, those that a skill has too, and the plain ones that another turn has."""
        if len(self._word_counts) > MAX_COUNTED_WORDS:
            self._word_counts.clear()
        of_texts = list(map(request_words, texts))
        for words in of_texts:
            self._word_counts.update(map(term_id, words))
        distinct = list({word for words in of_texts for word in words})
        in_skills = snapshot.lexicon.postings.statistics(list(map(term_id, distinct))).df.tolist()
        is_stored = np.isin([word_hashes([word])[0] for word in distinct], copy.requests.words).tolist()
        kept = {word for word in distinct if word == NUMBER or word in ENGLISH or word in TERMS}
        for word, skills, stored in zip(distinct, in_skills, is_stored, strict=True):
            is_plain = word.isalpha() and len(word) <= MAX_PLAIN_CHARS
            if skills or (is_plain and (stored or self._word_counts[term_id(word)] > 1)):
                kept.add(word)
        return [pack_words([word for word in words if word in kept]).astype("<u2").tobytes() for words in of_texts]


class _Copy:
    """What one store holds, in memory."""

    def __init__(self, store: TurnStore, space: str, centre: Vectors) -> None:
        self.store = store
        self.space = space
        self.renamed: dict[str, int] = {}  # the row of each skill that was loaded under another name
        self._centre = centre
        self._ids = np.zeros(0, np.int64)
        self._loads: list[tuple[str, ...]] = []
        self._marks: dict[str, SkillMark] = {}
        self.requests = self._unpack([])
        self._token: object = None
        self._snapshot: Snapshot | None = None
        self._memory: Memory | None = None

    def memory(self, snapshot: Snapshot, force: bool = False) -> Memory | None:
        token = self.store.change_token()
        if token != self._token or force:
            self._token = token
            self._snapshot = None
            try:
                self._read_news()
            except StateError as error:
                logger.warning("ranking without the newest remembered turns: %s", error)
        if snapshot is not self._snapshot:
            self._snapshot = snapshot
            self._memory = self._label(snapshot) if self._loads else None
        return self._memory

    def _read_news(self) -> None:
        news = self.store.read(self._ids.max(initial=0).item())
        start = int(self._ids.searchsorted(news.oldest))
        added = self._unpack(list(news.turns.values()))
        words, vectors, signs = self.requests
        self.requests = Requests(
            np.concatenate([words[start:], added.words]),
            np.concatenate([vectors[start:], added.vectors]),
            np.concatenate([signs[start:], added.signs]),
        )
        self._ids = np.concatenate([self._ids[start:], np.array(list(news.turns), np.int64)])
        self._loads = self._loads[start:] + [turn.skills for turn in news.turns.values()]
        self._marks = news.marks

    def _unpack(self, turns: list[StoredTurn]) -> Requests:
        """A vector of another width counts as none."""
        width = len(self._centre)
        words = np.frombuffer(b"".join([turn.words for turn in turns]), "<u2").reshape(len(turns), MAX_WORDS)
        packed = b"".join([turn.vector if len(turn.vector) == width else bytes(width) for turn in turns])
        vectors = np.frombuffer(packed, np.int8).reshape(len(turns), width)
        return Requests(words, vectors, sign_bits(vectors, self._centre))

    def _label(self, snapshot: Snapshot) -> Memory:
        numbers = {names: number for number, names in enumerate(dict.fromkeys(self._loads))}
        rows = {name: snapshot.row(name) for names in numbers for name in names}
        gone = [name for name, row in rows.items() if row is None and name in self._marks]
        self.renamed = {
            name: row for name in gone if (row := self._find_renamed(snapshot, self._marks[name])) is not None
        }
        rows |= self.renamed
        labels = [Label(tuple({row for name in names if (row := rows[name]) is not None})) for names in numbers]
        label_ids = np.array([numbers[names] for names in self._loads], np.int32)
        return Memory("use", self.requests, label_ids, labels, len(snapshot))

    def _find_renamed(self, snapshot: Snapshot, mark: SkillMark) -> int | None:
        """The one skill with the same description, or else the same body, that was not loaded under its own name."""
        row = snapshot.row(mark.last_name)
        if row is not None:
            return row
        lexicon = snapshot.lexicon
        same_size = (lexicon.description_lengths == mark.description_length) | (lexicon.body_bytes == mark.body_bytes)
        marks = {row: _mark(snapshot, row) for row in np.flatnonzero(same_size).tolist()}
        marks = {row: own for row, own in marks.items() if own.last_name not in self._marks}
        by_description = [row for row, own in marks.items() if own.description == mark.description]
        by_body = [row for row, own in marks.items() if own.body == mark.body and own.body_bytes >= MIN_TELLING_BYTES]
        found = by_description or by_body
        return found[0] if len(found) == 1 else None


def _mark(snapshot: Snapshot, row: int) -> SkillMark:
    skill = snapshot.read_skill(row)
    return SkillMark(
        skill.name,
        snapshot.lexicon.description_lengths.item(row),
        xxh3_64_hexdigest(encode(skill.description)),
        snapshot.lexicon.body_bytes.item(row),
        xxh3_64_hexdigest(encode(skill.body)),
    )
