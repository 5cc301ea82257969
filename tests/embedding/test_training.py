import gzip
import json

import numpy as np
import pytest
import torch

from skillsearch.embedding.factory import open_embedder
from skillsearch.embedding.granite import pinned
from training import train
from training.batches import KINDS, STUDENT_SHARES, Data
from training.model import Encoder

WORDS = ["zebra", "quilt", "mango", "fjord", "whisk", "pixel", "cubby", "nymph"]


@pytest.fixture
def data(tmp_path):
    """Each skill is asked for by the word of the next one, which no untrained model can know."""
    skills = [
        {"id": 10 + row, "publisher": row // 4, "name": word, "head": f"A {word}.", "body": word}
        for row, word in enumerate(WORDS)
    ]
    requests = [{"skill": 10 + row, "kind": kind, "text": WORDS[row - 1]} for row in range(8) for kind in KINDS[:-2]]
    files = {
        "skills": skills,
        "requests": [*requests, {"skill": None, "kind": "none", "text": "thanks"}],
        "translations": [{"english": "hello", "text": "hola"}],
    }
    for name, rows in files.items():
        (tmp_path / f"{name}.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    return tmp_path


def test_a_tiny_run_learns_and_its_adapter_builds(data, tiny_model, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(pinned, "ADAPTER", tmp_path / "trained.npz")
    monkeypatch.setattr(train, "WARM_UP_STEPS", 1)
    monkeypatch.setattr(train, "TEACHERS", train.TEACHERS[:1])
    sizes = ["--batch=0.018", "--layers", "0", "4", "--teacher-steps=20", "--student-steps=25"]
    train.main([f"--data={data}", f"--model={tiny_model}", f"--out={pinned.ADAPTER}", *sizes])

    encoder = open_embedder("default", tmp_path)
    documents = encoder.embed_documents([f"{word}: A {word}.\n{word}" for word in WORDS])
    requests = encoder.embed_documents([f"Task: {WORDS[row - 1]}" for row in range(8)])
    assert ((requests @ documents.T).argmax(axis=1) == range(8)).sum() >= 4
    assert np.load(pinned.ADAPTER)["layers"].tolist() == [0, 4]


def test_a_requests_own_skill_is_never_its_negative(data, tiny_model):
    batch = Data(data, Encoder(str(tiny_model)), seed=0).batch(STUDENT_SHARES, 0.1)
    names = np.array([document.partition(":")[0] for document in batch.documents])
    is_own = torch.tensor(names[: len(batch.requests), None] == names)
    assert not (is_own & batch.unrelated).any()
    assert (is_own & ~batch.masked).sum(dim=1).tolist() == [1] * len(batch.requests)


def test_the_teacher_is_the_mean_of_its_runs(tiny_model):
    runs = [Encoder(str(tiny_model), rank=2) for _ in range(2)]
    for parameter in (parameter for run in runs for parameter in run.adapter.values()):
        torch.nn.init.normal_(parameter)
    teacher = Encoder(str(tiny_model), rank=4)
    base = Encoder(str(tiny_model))
    teacher.average([run.adapter for run in runs], 1.1)
    for name in ("layers.1.mlp.Wi", "final_norm"):
        *changes, averaged = (
            encoder.model.get_submodule(name).weight - base.model.get_submodule(name).weight
            for encoder in (*runs, teacher)
        )
        torch.testing.assert_close(averaged, 1.1 * sum(changes) / 2, atol=1e-5, rtol=0)
