"""Train the default encoder's adapter: four teachers with every layer, and then a smaller student of their average."""

import argparse
import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from skillsearch.embedding.granite.pinned import MODEL
from training.batches import STUDENT_SHARES, TEACHER_SHARES, Batch, Data
from training.model import DEVICE, Encoder

TEACHERS = [(30, 1.0), (30, 2.0), (50, 1.0), (50, 2.0)]  # each one's scale, and its weight on staying near the base
TEACHER_RANK = 16
TEACHER_RATE = 1e-3
TEACHER_STEPS = 400
TEACHER_GAIN = 1.1
STUDENT_RANK = 48
STUDENT_RATE = 3e-3
STUDENT_STEPS = 2200
STUDENT_SCALE = 30
STUDENT_LAYERS = [0, 1, 2, 3, 4, 9, 10, 11]
WARM_UP_STEPS = 20
FIRST_THRESHOLD = 0.75
THRESHOLD_WEIGHT = 0.3
UNRELATED_SKILLS = 48
SKILLS_FOR_NO_SKILL_TURNS = 96
MASKED = -1e4


class Embedded(NamedTuple):
    requests: Tensor
    no_skill_turns: Tensor
    translations: Tensor
    documents: Tensor

    def scores(self, batch: Batch, scale: float) -> Tensor:
        return (scale * self.requests @ self.documents.T).masked_fill(batch.masked, MASKED)


Loss = Callable[[Batch, Embedded, Embedded, Tensor], Tensor]


def embed(encoder: Encoder, batch: Batch, translations: list[str]) -> Embedded:
    queries = map(encoder.queries, (batch.requests, batch.no_skill_turns, translations))
    return Embedded(*queries, encoder.documents(batch.documents))


def task_loss(batch: Batch, ours: Embedded, threshold: Tensor, scale: float) -> Tensor:
    """Rank each request's skill first, and put one threshold between the skills that fit and those that do not."""

    def below(scores: Tensor, allowed: Tensor, count: int) -> Tensor:
        lots = torch.rand_like(scores)
        drawn = torch.where(allowed, lots + 1, lots).topk(min(count, scores.shape[1])).indices
        scores = scores.masked_fill(~allowed, MASKED).gather(1, drawn)
        return functional.softplus(scores.logsumexp(dim=1) - scale * threshold).mean()

    scores = ours.scores(batch, scale)
    idle = scale * ours.no_skill_turns @ ours.documents.T
    ranking = functional.cross_entropy(scores, torch.arange(len(scores), device=DEVICE))
    above = functional.softplus(scale * threshold - scores.diagonal()).mean()
    unrelated = below(scores, batch.unrelated, UNRELATED_SKILLS)
    silent = below(idle, torch.ones_like(idle, dtype=torch.bool), SKILLS_FOR_NO_SKILL_TURNS)
    return ranking + THRESHOLD_WEIGHT * (above + unrelated + silent)


def distances(ours: Embedded, theirs: Embedded) -> tuple[Tensor, Tensor]:
    """The mean squared distance of the requests, turns and skills; and of each translation to its English."""
    squared = Embedded(*((a - b).square().sum(dim=1) for a, b in zip(ours, theirs, strict=True)))
    return torch.cat([squared.requests, squared.no_skill_turns, squared.documents]).mean(), squared.translations.mean()


def teacher_loss(
    scale: float, weight: float, batch: Batch, ours: Embedded, base: Embedded, threshold: Tensor
) -> Tensor:
    texts, translations = distances(ours, base)
    return task_loss(batch, ours, threshold, scale) + weight * texts + translations


def student_loss(batch: Batch, ours: Embedded, teacher: Embedded, threshold: Tensor) -> Tensor:
    texts, translations = distances(ours, teacher)
    ranks = [side.scores(batch, STUDENT_SCALE).log_softmax(dim=1) for side in (ours, teacher)]
    divergence = functional.kl_div(*ranks, reduction="batchmean", log_target=True)
    return 0.15 * task_loss(batch, ours, threshold, STUDENT_SCALE) + divergence + 8 * texts + 4 * translations


def fit(
    encoder: Encoder, reference: Encoder, draw: Callable[[], Batch], loss_of: Loss, rate: float, steps: int
) -> Mapping[str, Tensor]:
    """Train `encoder`, and return its adapter. The loss also gets the vectors of `reference`."""
    threshold = torch.tensor(FIRST_THRESHOLD, device=DEVICE, requires_grad=True)
    parameters = [*encoder.adapter.values(), threshold]
    optimiser = torch.optim.AdamW(parameters, rate, betas=(0.9, 0.98), weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / steps)
    )
    for step in range(1, steps + 1):
        batch = draw()
        with torch.no_grad():
            theirs = embed(reference, batch, batch.english)
        loss = loss_of(batch, embed(encoder, batch, batch.translated), theirs, threshold)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimiser.step()
        schedule.step()
        if step in (1, steps) or step % 100 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.3f}, threshold {threshold.item():.3f}", flush=True)
    return encoder.adapter


def train(options: argparse.Namespace) -> dict[str, np.ndarray]:
    torch.manual_seed(options.seed)
    base = Encoder(options.model)
    data = Data(options.data, base, options.seed)
    draw = partial(data.batch, TEACHER_SHARES, options.batch)
    runs = []
    for scale, weight in TEACHERS:
        encoder = Encoder(options.model, TEACHER_RANK)
        loss = partial(teacher_loss, scale, weight)
        runs.append(fit(encoder, base, draw, loss, TEACHER_RATE, options.teacher_steps))
    teacher = Encoder(options.model, TEACHER_RANK * len(runs))
    teacher.average(runs, TEACHER_GAIN)

    student = Encoder(options.model, STUDENT_RANK, options.layers)
    draw = partial(data.batch, STUDENT_SHARES, options.batch)
    adapter = fit(student, teacher, draw, student_loss, STUDENT_RATE, options.student_steps)
    arrays = {key: value.detach().half().cpu().numpy() for key, value in adapter.items()}
    return arrays | {"layers": np.array(student.layers)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of skills, requests and translations")
    parser.add_argument("--out", type=Path, default=Path("adapter.npz"))
    parser.add_argument("--model", default=MODEL, help="a hub name or a folder")
    parser.add_argument("--layers", type=int, nargs="+", default=STUDENT_LAYERS, help="those that the student keeps")
    parser.add_argument("--teacher-steps", type=int, default=TEACHER_STEPS)
    parser.add_argument("--student-steps", type=int, default=STUDENT_STEPS)
    parser.add_argument("--batch", type=float, default=1.0, help="the batch's size, as a share of the recipe's")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    for name in ("skills", "requests", "translations"):
        if not (options.data / f"{name}.jsonl.gz").is_file():
            parser.error(f"{options.data} has no {name}.jsonl.gz; see training/README.md")
    options.out.parent.mkdir(parents=True, exist_ok=True)  # so that a bad path fails before the training
    adapter = train(options)
    with options.out.open("wb") as file:
        np.savez(file, **adapter)
    print(f"wrote {options.out}; its ADAPTER_DIGEST is {hashlib.sha256(options.out.read_bytes()).hexdigest()[:16]}")


if __name__ == "__main__":
    main()
