"""The default encoder alone: its agreement with sentence-transformers, and its speed beside the peers' encoders."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.data import FIXTURES, read_queries, read_skills
from benchmarks.peers import QuantisedMiniLM, peak_megabytes

PEER_TOKENS = 256
QUERY_WORDS = (6, 20, 60)
QUERIES = 100
STARTS = 5
BATCH = 64
OURS = "skillsearch"
ORIGINAL = "sentence-transformers, same weights"


def open_ours(job: dict):
    from skillsearch.embedding.factory import open_embedder

    encoder = open_embedder("default", Path(job["cache"]))
    return encoder.embed_query, encoder.embed_documents


def open_sentence_transformers(name: str, query_tokens: int, document_tokens: int, query_prompt="", adapter=None):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name, device="cpu", local_files_only=True, model_kwargs={"dtype": "float32"})
    if adapter:
        from training.model import merge_adapter

        merge_adapter(model[0].auto_model, adapter)

    def encode(texts, tokens):
        model.max_seq_length = tokens
        return model.encode(texts)

    return lambda text: encode(query_prompt + text, query_tokens), lambda texts: encode(texts, document_tokens)


def open_original(job: dict):
    from skillsearch.embedding.granite.pinned import ADAPTER, DOCUMENT_TOKENS, MODEL, QUERY_PROMPT, QUERY_TOKENS

    return open_sentence_transformers(MODEL, QUERY_TOKENS, DOCUMENT_TOKENS, QUERY_PROMPT, ADAPTER)


def open_usual(job: dict):
    return open_sentence_transformers("sentence-transformers/all-MiniLM-L6-v2", PEER_TOKENS, PEER_TOKENS)


def fastest_peer(cache: Path) -> QuantisedMiniLM:
    return QuantisedMiniLM(cache / "no-skills", cache / "peer")


def open_fastest_peer(job: dict):
    peer = fastest_peer(Path(job["cache"]))
    peer.start()
    return peer.embed, lambda texts: [*map(peer.embed, texts)]


ENCODERS = {
    OURS: open_ours,
    "all-MiniLM-L6-v2, quantised ONNX": open_fastest_peer,
    "all-MiniLM-L6-v2, sentence-transformers": open_usual,
    ORIGINAL: open_original,
}


def measure(job: dict) -> dict:
    """Runs in a fresh process."""
    embed_query, embed_documents = ENCODERS[job["encoder"]](job)
    embed_query("how should I review a pull request?")
    figures = {"start s": time.time() - job["launched"]}
    if job["start_only"]:
        return figures
    vectors = []
    for words, queries in job["queries"].items():
        times = []
        for query in queries:
            started = time.perf_counter()
            vectors.append(embed_query(query))
            times.append(time.perf_counter() - started)
        figures[f"p50 ms, up to {words} words"] = statistics.median(times) * 1000
    figures["peak MB, answering"] = peak_megabytes()
    documents, started = job["documents"], time.perf_counter()
    for first in range(0, len(documents), BATCH):
        vectors.extend(embed_documents(documents[first : first + BATCH]))
    figures["documents/s"] = len(documents) / (time.perf_counter() - started)
    return figures | {"vectors": [vector.tolist() for vector in vectors]}


def in_fresh_process(job: dict) -> dict:
    command = [sys.executable, "-m", "benchmarks.encoder", "--worker"]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    request = json.dumps(job | {"launched": time.time()}).encode()
    return json.loads(
        subprocess.run(command, input=request, stdout=subprocess.PIPE, env=environment, check=True).stdout
    )


def prepare(data: Path, cache: Path, documents: int, encoders: list[str]) -> dict:
    """Download and build everything, so that none of it is timed."""
    from skillsearch.embedding.factory import open_embedder
    from skillsearch.embedding.granite.pinned import MODEL

    open_embedder("default", cache)
    fastest_peer(cache).index()
    if any("sentence-transformers" in name for name in encoders):
        for model in (MODEL, "all-MiniLM-L6-v2"):
            open_embedder(f"sentence-transformers:{model}", cache)
    queries = [row["query"] for rows in read_queries(data).values() for row in rows]
    return {
        "cache": str(cache),
        "queries": {n: [" ".join(query.split()[:n]) for query in spread(queries, QUERIES)] for n in QUERY_WORDS},
        "documents": [skill["text"][:2000] for skill in spread(read_skills(data), documents)],
    }


def spread(items: list, count: int) -> list:
    return [items[at * len(items) // count] for at in range(count)] if len(items) > count else items


def compare(job: dict, encoders: list[str]) -> dict:
    import numpy as np

    report = {name: in_fresh_process(job | {"encoder": name, "start_only": False}) for name in encoders}
    for name, figures in report.items():
        if figures["start s"] < 1:  # a short start is too noisy to take once
            starts = (in_fresh_process(job | {"encoder": name, "start_only": True}) for _ in range(STARTS))
            figures["start s"] = statistics.median(start["start s"] for start in starts)
    vectors = {name: np.array(figures.pop("vectors")) for name, figures in report.items()}
    if OURS in vectors and ORIGINAL in vectors:
        cosines = (vectors[OURS] * vectors[ORIGINAL]).sum(axis=1)
        report[OURS] |= {"mean cosine to the original": cosines.mean(), "least cosine": cosines.min()}
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=FIXTURES)
    parser.add_argument("--documents", type=int, default=128, help="the most skills to embed")
    parser.add_argument("--encoder", action="append", choices=ENCODERS, help="repeatable; all by default")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        print(json.dumps(measure(json.load(sys.stdin))))
        return
    encoders = arguments.encoder or list(ENCODERS)
    with tempfile.TemporaryDirectory() as cache:
        report = compare(prepare(arguments.data, Path(cache), arguments.documents, encoders), encoders)
    rounded = {name: {key: value and round(value, 4) for key, value in row.items()} for name, row in report.items()}
    print(json.dumps(rounded, indent=2))


if __name__ == "__main__":
    main()
