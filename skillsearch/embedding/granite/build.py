"""From the published files and the adapter to the arrays that `RunningModel` runs.

The adapter is an .npz file, made by training/. `layers` lists the layers to keep. `NAME:B @ NAME:A` is added to the
matrix NAME, and the array `NAME` to the norm of that name.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skillsearch._util.arrays import Array, Pieces
from skillsearch._util.process import native_call
from skillsearch.embedding.granite import pinned
from skillsearch.embedding.granite.encoder import split_weights, start_session
from skillsearch.embedding.granite.tokenizer import Tokenizer, compile_tokenizer

with native_call():
    from skillsearch.embedding.granite.graph import GraphBuilder, quantise

TOKEN_TABLE = "embeddings.tok_embeddings"
ROWS_AT_ONCE = 2048
# The attention keys and values of the fixed prompt and of the end mark are averaged over these.
SAMPLE_QUERIES = (
    "resize images",
    "unit tests for a parser",
    "set up alerts on disk usage",
    "write a cover letter for this job",
    "our customers keep leaving after the first month, what can we do?",
    "Move the billing service to the new queue, keep the old one running for a week, and update the runbook.",
    "帮我整理这份会议记录",
    "¿Cómo comparo dos hojas de cálculo?",
)


def build_model(files: Mapping[str, Path]) -> tuple[dict[str, Pieces], dict[str, Any]]:
    """The arrays and settings of the built model, from a ModernBERT's published files."""
    tables, settings = compile_tokenizer(files["tokenizer.json"].read_bytes())
    config = json.loads(files["config.json"].read_bytes())
    published = files["model.safetensors"]
    with np.load(pinned.ADAPTER) as file:
        adapter: dict[str, Array] = dict(file)

    def tuned(name: str) -> Array:
        if name in adapter:
            change = adapter[name].astype(np.float32)
        else:
            change = adapter[f"{name}:B"].astype(np.float32) @ adapter[f"{name}:A"].astype(np.float32)
        weight: Array = _read_weight(published, name) + change
        return weight

    def token_rows(first: int, count: int) -> Array:
        rows = _read_weight(published, TOKEN_TABLE, first, count)
        return quantise(rows, 127)[0]  # a norm follows, so no scale is needed

    tokenizer = Tokenizer(tables, settings)
    prompt = len(list(tokenizer.ids(pinned.FIXED_PROMPT)))
    samples = [tokenizer.encode(pinned.QUERY_PROMPT + text, pinned.QUERY_TOKENS) for text in SAMPLE_QUERIES]
    with native_call():
        builder = GraphBuilder(config, tuned, adapter["layers"].tolist())
        probe = start_session(builder.build(probe=True), split_weights(bytes(builder.weights), builder.matrices))
        fixed_positions = [*range(1, 1 + prompt), -1]  # the prompt follows the start mark
        observed = []
        for ids in samples:
            tokens = np.stack([token_rows(token, 1) for token in ids], axis=1)
            keys_and_values = np.array(probe.run(None, {"tokens": tokens}))
            observed.append(keys_and_values[:, :, fixed_positions])
        fixed = np.mean(observed, axis=0)
        graphs = {"document": builder.build(), "query": builder.build(fixed)}

    arrays: dict[str, Pieces] = {
        "weights": np.frombuffer(builder.weights, np.uint8),  # first: the graphs give offsets from the file's start
        "tokens": lambda: (token_rows(first, ROWS_AT_ONCE) for first in range(0, config["vocab_size"], ROWS_AT_ONCE)),
        **{name: np.frombuffer(graph, np.uint8) for name, graph in graphs.items()},
        **tables,
    }
    return arrays, settings | {"fixed_tokens": prompt, "matrices": builder.matrices}


def _read_weight(path: Path, name: str, first: int = 0, count: int | None = None) -> Array:
    """Up to `count` rows of a bfloat16 weight, as float32. The safetensors library gives numpy no bfloat16."""
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(header_size))[f"{name}.weight"]
        rows, *rest = entry["shape"]
        width = math.prod(rest)
        count = min(count or rows, rows - first)
        halves = np.fromfile(file, "<u2", count * width, offset=entry["data_offsets"][0] + 2 * first * width)
    return (halves.astype(np.uint32) << 16).view(np.float32).reshape(-1, *rest)
