"""From the default model's published files to the form that runs."""

import hashlib
import json
import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from skillsearch._util.arrays import Array
from skillsearch._util.process import native_call
from skillsearch.embedding.granite import adapter
from skillsearch.embedding.granite.model_cache import ModelFiles
from skillsearch.embedding.granite.pinned import DIGESTS, MODEL, REVISION, SPIKY_LAYERS
from skillsearch.embedding.granite.tokenizer import compile_tokenizer
from skillsearch.embedding.hub import discard_file, fetch_file
from skillsearch.errors import EmbedderError
from skillsearch.skill import Progress

ROWS_AT_ONCE = 2048


def fetch_default(progress: Progress, *, download: bool) -> Path:
    """The folder of the published files, each checked against its digest."""
    for name, digest in DIGESTS.items():
        for _ in range(2):  # what was in the cache may be damaged where a new download is not
            path = fetch_file(MODEL, REVISION, name, progress, download=download, or_newest=True)
            with suppress(OSError):
                with path.open("rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() == digest:
                        break
                discard_file(path)
        else:
            raise EmbedderError(f"{path} is damaged. Delete it if it is still there, and load again to download it")
    return path.parent


def convert(source: Path) -> ModelFiles:
    """`source` holds a ModernBERT's config.json, tokenizer.json and bfloat16 model.safetensors."""
    with native_call():
        from skillsearch.embedding.granite.graph import build_graph, quantise

    config = json.loads((source / "config.json").read_bytes())
    arrays, meta = compile_tokenizer((source / "tokenizer.json").read_bytes())
    with (source / "model.safetensors").open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()

        def weight(name: str, first: int = 0, count: int | None = None) -> Array:
            """Some rows of a tensor. Read by hand because the safetensors library gives numpy no bfloat16."""
            entry = header[f"{name}.weight"]
            rows, *rest = entry["shape"]
            file.seek(start + entry["data_offsets"][0] + 2 * first * math.prod(rest))
            halves = np.frombuffer(file.read(2 * min(count or rows, rows - first) * math.prod(rest)), "<u2")
            return (halves.astype(np.uint32) << 16).view(np.float32).reshape(-1, *rest)

        with native_call(), np.load(adapter.ADAPTER) as changes:
            graph, weights = build_graph(
                config,
                lambda name: adapter.merge(changes, name, weight(name)),
                changes["layers"].tolist(),
                SPIKY_LAYERS,
            )
        table = np.empty((config["vocab_size"], config["hidden_size"]), np.int8)
        scales = np.empty(len(table), np.float32)
        for first in range(0, len(table), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            table[rows], scales[rows] = quantise(weight("embeddings.tok_embeddings", first, ROWS_AT_ONCE), 127)

    arrays["graph"], arrays["row_scales"] = np.frombuffer(graph, np.uint8), scales
    arrays["row_checksums"] = np.array([xxhash.xxh32_intdigest(row) for row in table], np.uint32)
    meta |= {"width": config["hidden_size"], "weights_checksum": xxhash.xxh3_64_hexdigest(weights)}
    return ModelFiles(arrays, meta, weights, table.reshape(-1).data)
