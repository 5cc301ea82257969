"""Byte-level BPE over a hash table of plain arrays, so that it starts without parsing a vocabulary."""

import heapq
import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest as hash_bytes

from skillsearch._util.arrays import Array
from skillsearch.embedding.base import CHARS_PER_TOKEN

ADDED_TOKEN = re.compile(r"<\|\w+\|>|\[MASK\]")
ASCII_CLASSES = {"L": "A-Za-z", "Lu": "A-Z", "Ll": "a-z", "N": "0-9"}
EMPTY = -1
CACHED_WORDS = 4096
MAX_CACHED_CHARS = 24


def compile_tokenizer(source: bytes) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and settings that `Tokenizer` needs, from a tokenizer.json whose ids are its merge ranks."""
    spec = json.loads(source[: source.rindex(b'"merges":')] + b'"merges": []}}')  # most of the file, and implied
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    byte_of_character = dict(enumerate(sorted(set(range(256)) - set(printable)), start=256))
    vocabulary = spec["model"]["vocab"]
    tokens = [token.translate(byte_of_character).encode("latin-1") for token in sorted(vocabulary, key=vocabulary.get)]
    slots = [EMPTY] * (2 * len(tokens) + 1)
    for rank, token in enumerate(tokens):
        slot = hash_bytes(token) % len(slots)
        while slots[slot] != EMPTY:
            slot = (slot + 1) % len(slots)
        slots[slot] = rank
    arrays: dict[str, Array] = {
        "slots": np.array(slots, np.int32),
        "offsets": np.cumsum([0, *map(len, tokens)], dtype=np.int32),
        "token_bytes": np.frombuffer(b"".join(tokens), np.uint8),
    }
    added = {token["content"]: [token["id"], token["single_word"]] for token in spec["added_tokens"]}
    first, _, last = spec["post_processor"]["single"]
    return arrays, {
        "pattern": spec["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"],
        "added": added,
        "ends": [added[end["SpecialToken"]["id"]][0] for end in (first, last)],
    }


class Tokenizer:
    """Gives the same ids as the `tokenizers` library does with the model's tokenizer.json."""

    def __init__(self, arrays: Mapping[str, Array], settings: Mapping[str, Any]) -> None:
        self._slots = arrays["slots"].data
        self._offsets = arrays["offsets"].data
        self._token_bytes = arrays["token_bytes"].data
        self._settings = settings
        self._cached_ids = lru_cache(CACHED_WORDS)(self._word_ids)

    def encode(self, text: str, budget: int) -> list[int]:
        """At most `budget` ids, the start and end marks included."""
        first, last = self._settings["ends"]
        return [first, *islice(self.ids(text[: budget * CHARS_PER_TOKEN]), budget - 2), last]

    def ids(self, text: str) -> Iterator[int]:
        """The ids of the whole text, without marks."""
        done = 0
        for match in ADDED_TOKEN.finditer(text):
            token, single_word = self._settings["added"].get(match[0], (None, False))
            neighbours = text[max(match.start() - 1, 0) : match.start()] + text[match.end() : match.end() + 1]
            if token is not None and not (single_word and _unicode_pattern(r"\w").search(neighbours)):
                yield from self._plain_ids(text[done : match.start()])
                yield token
                done = match.end()
        yield from self._plain_ids(text[done:])

    def _plain_ids(self, text: str) -> Iterator[int]:
        words = self._ascii_words if text.isascii() else self._words
        for match in words.finditer(text):
            word = match[0]
            yield from (self._cached_ids if len(word) <= MAX_CACHED_CHARS else self._word_ids)(word)

    def _word_ids(self, text: str) -> tuple[int, ...]:
        word = text.encode(errors="replace")
        rank = self._rank(word)
        return (rank,) if rank != EMPTY else tuple(self._merge(word.translate(None, self._unknown_bytes)))

    @cached_property
    def _unknown_bytes(self) -> bytes:
        """The vocabulary lacks a few bytes, such as NUL, and the original tokenizer drops them."""
        return bytes(byte for byte in range(256) if self._rank(bytes([byte])) == EMPTY)

    @cached_property
    def _words(self) -> Any:
        return _unicode_pattern(self._settings["pattern"])

    @cached_property
    def _ascii_words(self) -> re.Pattern[str]:
        """The same pattern, for text that needs no Unicode tables: quicker to load and to run."""
        pattern = self._settings["pattern"].replace(r"\p{N}{", r"\d{")
        return re.compile(re.sub(r"\\p\{(\w+)\}", lambda name: ASCII_CLASSES.get(name[1], ""), pattern), re.ASCII)

    def _rank(self, token: bytes) -> int:
        slot = hash_bytes(token) % len(self._slots)
        while True:
            rank = self._slots[slot]
            if rank == EMPTY or self._token_bytes[self._offsets[rank] : self._offsets[rank + 1]] == token:
                return rank
            slot = (slot + 1) % len(self._slots)

    def _merge(self, word: bytes) -> Iterator[int]:
        """Join the neighbours of lowest rank until no pair is a token."""
        size = len(word)
        end_of = list(range(1, size + 1))
        start_before = list(range(-1, size))
        pairs: list[tuple[int, int, int]] = []

        def push_pair(start: int) -> None:
            if start >= 0 and end_of[start] < size:
                end = end_of[end_of[start]]
                rank = self._rank(word[start:end])
                if rank != EMPTY:
                    heapq.heappush(pairs, (rank, start, end))

        for start in range(size):
            push_pair(start)
        while pairs:
            _, start, end = heapq.heappop(pairs)
            middle = end_of[start]
            if middle < size and end_of[middle] == end:  # otherwise an earlier join took one of its halves
                end_of[start] = end
                end_of[middle] = size
                start_before[end] = start
                push_pair(start_before[start])
                push_pair(start)
        start = 0
        while start < size:
            yield self._rank(word[start : end_of[start]])
            start = end_of[start]


def _unicode_pattern(pattern: str) -> Any:
    import regex  # slow to import, but unlike `re` it reads Unicode classes as the original tokenizer does

    return regex.compile(pattern)
