"""The training data, and drawing batches in which each request meets skills that are nearly right."""

import gzip
import json
import random
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from training.model import Encoder

# Each kind's share of the requests. The last two are made here: the start of a description, against the name and body
# alone; and 3 to 30 tokens from anywhere in the skill.
KINDS = ("everyday", "working", "foreign", "report", "usecase", "example", "when", "opening", "fragment")
TEACHER_SHARES = dict(zip(KINDS, (0.15, 0.15, 0.15, 0.20, 0.05, 0.08, 0.12, 0.10, 0.00), strict=True))
STUDENT_SHARES = dict(zip(KINDS, (0.12, 0.12, 0.16, 0.13, 0.05, 0.09, 0.13, 0.08, 0.12), strict=True))
# The sizes of a full batch's parts.
REQUESTS = 448
HARD_NEGATIVES = 256
NO_SKILL_TURNS = 64
TRANSLATIONS = 96
SIBLINGS_IN_GROUP = 3
NEIGHBOURS = 16
# Limits on the base model's centred cosine between two skills.
MAX_HARD_NEGATIVE = 0.5
SAME_SKILL = 0.85
SAME_AS_ANOTHER_PUBLISHERS = 0.55
MAX_UNRELATED = 0.25
# How often a text is varied.
WITHOUT_BODY = 0.15
WITHOUT_MOST_OF_DESCRIPTION = 0.05
WITH_PASTE = 0.06
SKILLS_AT_ONCE = 512


class Batch(NamedTuple):
    requests: list[str]
    documents: list[str]  # each request's own, in the same order, and then the hard negatives
    masked: Tensor  # for each request, the other documents that may be right too
    unrelated: Tensor  # for each request, the documents on another subject
    no_skill_turns: list[str]
    english: list[str]
    translated: list[str]


class Data:
    def __init__(self, folder: Path, base: Encoder, seed: int) -> None:
        self._random = random.Random(seed)
        self._tokenizer = base.tokenizer
        self._skills = _read(folder / "skills.jsonl.gz")
        self._translations = _read(folder / "translations.jsonl.gz")
        rows = {skill["id"]: row for row, skill in enumerate(self._skills)}
        self._requests = defaultdict(lambda: defaultdict(list))  # by kind, then by skill
        for request in _read(folder / "requests.jsonl.gz"):
            self._requests[request["kind"]][rows.get(request["skill"])].append(request["text"])
        self._rows_by_kind = {kind: list(by_row) for kind, by_row in self._requests.items()}
        self._rows_by_kind |= dict.fromkeys(["opening", "fragment"], range(len(rows)))

        with torch.no_grad():
            texts = [_document(skill["name"], skill["head"], skill["body"]) for skill in self._skills]
            parts = [base.documents(texts[at : at + SKILLS_AT_ONCE]) for at in range(0, len(texts), SKILLS_AT_ONCE)]
        vectors = torch.cat(parts)
        self._vectors = torch.nn.functional.normalize(vectors - vectors.mean(dim=0), dim=1)
        self._publishers = self._numbered("publisher")
        self._names = self._numbered("name")
        self._siblings = []  # for each skill, the nearest of its own publisher
        self._neighbours = []  # and of the others
        for some in torch.arange(len(rows), device=vectors.device).split(SKILLS_AT_ONCE):
            cosines = self._vectors[some] @ self._vectors.T
            same_publisher = self._publishers[some, None] == self._publishers
            self._siblings += _nearest(cosines, same_publisher & (self._names[some, None] != self._names))
            self._neighbours += _nearest(cosines, ~same_publisher & (cosines < MAX_HARD_NEGATIVE))

    def batch(self, shares: Mapping[str, float], size: float) -> Batch:
        """A batch, `size` times as large as the recipe's."""
        chosen = self._choose(shares, max(round(REQUESTS * size), 2))
        rows = [row for row, _ in chosen]
        near = [other for row in rows for other in self._siblings[row] + self._neighbours[row]]
        negatives = self._random.sample(near, min(round(HARD_NEGATIVES * size), len(near)))
        translations = self._random.choices(self._translations, k=max(round(TRANSLATIONS * size), 1))
        requests = [self._request(row, kind) for row, kind in chosen]
        documents = [self._varied(row, kind) for row, kind in chosen] + [self._varied(row, "") for row in negatives]
        no_skill_turns = self._random.choices(self._requests["none"][None], k=max(round(NO_SKILL_TURNS * size), 1))

        own = torch.tensor(rows, device=self._vectors.device)
        every = torch.tensor(rows + negatives, device=self._vectors.device)
        cosines = self._vectors[own] @ self._vectors[every].T
        masked = (self._names[own, None] == self._names[every]) | (cosines > SAME_SKILL)
        masked |= (self._publishers[own, None] != self._publishers[every]) & (cosines > SAME_AS_ANOTHER_PUBLISHERS)
        return Batch(
            requests,
            documents,
            masked=masked.clone().fill_diagonal_(False),
            unrelated=~masked & (cosines < MAX_UNRELATED),
            no_skill_turns=no_skill_turns,
            english=[pair["english"] for pair in translations],
            translated=[pair["text"] for pair in translations],
        )

    def _choose(self, shares: Mapping[str, float], count: int) -> list[tuple[int, str]]:
        """Each request's skill and kind, in groups of siblings that have one kind."""
        kinds = [kind for kind in shares if kind in self._rows_by_kind]
        chosen: list[tuple[int, str]] = []
        while len(chosen) < count:
            [kind] = self._random.choices(kinds, [shares[kind] for kind in kinds])
            first = self._random.choice(self._rows_by_kind[kind])
            siblings = self._siblings[first]
            if kind in self._requests:
                siblings = [row for row in siblings if row in self._requests[kind]]
            chosen += [(row, kind) for row in [first, *siblings[:SIBLINGS_IN_GROUP]]]
        return chosen[:count]

    def _request(self, row: int, kind: str) -> str:
        draw = self._random
        skill = self._skills[row]
        if kind == "opening":
            text = " ".join(skill["head"].split()[: draw.randint(4, 30)])
        elif kind == "fragment":
            text = self._fragment(f"{skill['head']}\n{skill['body']}")
        else:
            text = draw.choice(self._requests[kind][row])
        if draw.random() < WITH_PASTE:
            return "\n".join(draw.sample([text, self._fragment(draw.choice(self._skills)["body"])], 2))
        return text

    def _fragment(self, text: str) -> str:
        ids = self._tokenizer.encode(text, add_special_tokens=False)
        length = self._random.randint(3, 30)
        start = self._random.randint(0, max(len(ids) - length, 0))
        return self._tokenizer.decode(ids[start : start + length]).strip()

    def _varied(self, row: int, kind: str) -> str:
        """The skill's text, sometimes cut down to what a one-line skill would have."""
        skill = self._skills[row]
        chance = self._random.random()
        if kind == "opening":
            return _document(skill["name"], "", skill["body"])
        head = " ".join(skill["head"].split()[:8]) if chance < WITHOUT_MOST_OF_DESCRIPTION else skill["head"]
        return _document(skill["name"], head, "" if chance < WITHOUT_BODY else skill["body"])

    def _numbered(self, field: str) -> Tensor:
        numbers: dict[object, int] = {}
        values = [numbers.setdefault(skill[field], len(numbers)) for skill in self._skills]
        return torch.tensor(values, device=self._vectors.device)


def _read(path: Path) -> list[dict]:
    with gzip.open(path, "rt", encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def _document(name: str, head: str, body: str) -> str:
    """As `skillsearch.index.documents` writes a skill."""
    return f"{name.replace('-', ' ')}: {head}\n{body}".strip()


def _nearest(cosines: Tensor, allowed: Tensor) -> list[list[int]]:
    best = cosines.masked_fill(~allowed, -2).topk(min(NEIGHBOURS, cosines.shape[1]))
    pairs = zip(best.indices.tolist(), best.values.tolist(), strict=True)
    return [[row for row, cosine in zip(rows, values, strict=True) if cosine > -2] for rows, values in pairs]
