import hashlib
import json
import socket
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from huggingface_hub import constants

from skillsearch.embedding.factory import open_embedder
from skillsearch.embedding.granite import pinned
from tests.embedding.servers import Embeddings, Hub, serve

TINY_CONFIG = {
    "model_type": "modernbert",
    "hidden_size": 128,
    "intermediate_size": 512,
    "num_attention_heads": 4,
    "num_hidden_layers": 6,
    "global_attn_every_n_layers": 3,
    "local_attention": 128,
    "global_rope_theta": 10000.0,
    "local_rope_theta": 50.0,
    "hidden_activation": "silu",
    "norm_eps": 1e-5,
    "vocab_size": 258,
    **dict.fromkeys(["bos_token_id", "cls_token_id"], 256),
    **dict.fromkeys(["eos_token_id", "sep_token_id", "pad_token_id"], 257),
}


@pytest.fixture(scope="session")
def encoder(model_cache):
    return open_embedder("default", model_cache)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a random model of the default's architecture, with one token for each byte."""
    import torch
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    folder = tmp_path_factory.mktemp("tiny-model")
    torch.manual_seed(0)
    model = AutoModel.from_config(AutoConfig.for_model(**TINY_CONFIG))
    for values in model.parameters():  # large enough for every layer to matter
        torch.nn.init.normal_(values, *((1, 0.2) if values.ndim == 1 else (0, values.shape[1] ** -0.5)))
    model.to(torch.bfloat16).save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(TINY_CONFIG))

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: rank for rank, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(r"\S+|\s+"), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    tokenizer.add_special_tokens(["<|start|>", "<|end|>"])
    marks = [("<|start|>", 256), ("<|end|>", 257)]
    tokenizer.post_processor = processors.TemplateProcessing("<|start|> $A <|end|>", special_tokens=marks)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<|end|>").save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny_adapter(tiny_model, tmp_path_factory):
    """A random adapter for the tiny model that drops two of its layers."""
    from safetensors.torch import load_file

    random = np.random.default_rng(0)
    changes = {"layers": np.array([0, 1, 3, 4])}
    for key, values in load_file(tiny_model / "model.safetensors").items():
        name = key.removesuffix(".weight")
        if values.ndim == 1:
            changes[name] = random.normal(0, 0.2, values.shape).astype(np.float16)
        elif name.startswith("layers."):
            changes[f"{name}:B"] = random.normal(0, 0.1, (values.shape[0], 4)).astype(np.float16)
            changes[f"{name}:A"] = random.normal(0, 0.1, (4, values.shape[1])).astype(np.float16)
    path = tmp_path_factory.mktemp("tiny-adapter") / "adapter.npz"
    np.savez(path, **changes)
    return path


@pytest.fixture
def point_hub_at(monkeypatch, tmp_path):
    """Gives the hub client an empty cache, and a function to set its address."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))

    def point(url):
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")

    return point


@pytest.fixture
def hub(tiny_model, tiny_adapter, point_hub_at, monkeypatch):
    """A hub on which the default model is the tiny one."""
    monkeypatch.setattr(pinned, "ADAPTER", tiny_adapter)
    monkeypatch.setattr(pinned, "OUTLIERS", {1: [7], 4: [3, 500]})
    for name in pinned.DIGESTS:
        monkeypatch.setitem(pinned.DIGESTS, name, hashlib.sha256((tiny_model / name).read_bytes()).hexdigest())
    with serve(Hub, folder=tiny_model, fault=None) as server:
        point_hub_at(server.url)
        yield server


@pytest.fixture
def endpoint(monkeypatch):
    with serve(Embeddings, script=[], max_texts=2048, max_chars=8192, refusal=400) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        yield server


@pytest.fixture
def refusing_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def run_python(encoder, model_cache):
    """Runs code in a new process, where `open_embedder` and the built `cache` are defined. It must end cleanly."""

    def run(code):
        start = "import os, pathlib, sys, threading, time; from skillsearch.embedding.factory import open_embedder\n"
        program = f"{start}cache = pathlib.Path(sys.argv[1])\n{textwrap.dedent(code)}"
        command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, model_cache]
        done = subprocess.run(command, capture_output=True, text=True, timeout=180)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
