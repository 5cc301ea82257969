"""The default encoder alone: its agreement with sentence-transformers, and its speed beside the fastest peer's."""

import time
from statistics import mean, median

from benchmarks.data import read_queries, read_skills
from benchmarks.harness import argument_parser, in_fresh_process, work_folder
from benchmarks.peers import QuantisedMiniLM
from benchmarks.reports import print_table

QUERY_WORDS = (6, 20, 60)
QUERIES = 100
BATCH = 64


# Each gives a function that embeds a query, and one that embeds documents. Each imports only what it needs.
def open_ours(work):
    from skillsearch.embedding.factory import open_embedder

    encoder = open_embedder("default", work / "cache")
    return encoder.embed_query, encoder.embed_documents


def open_peer(work):
    peer = QuantisedMiniLM(work / "no-skills", work / "peer")
    peer.index()
    return peer.embed, lambda texts: list(map(peer.embed, texts))


def open_float32(work):
    """The same merged weights as ours, in sentence-transformers."""
    from sentence_transformers import SentenceTransformer

    from skillsearch.embedding.granite.pinned import ADAPTER, DOCUMENT_TOKENS, MODEL, QUERY_PROMPT, QUERY_TOKENS
    from training.model import merge_adapter

    model = SentenceTransformer(MODEL, device="cpu", model_kwargs={"dtype": "float32"})
    merge_adapter(model[0].auto_model, ADAPTER)

    def encode(texts, tokens):
        model.max_seq_length = tokens
        return model.encode(texts)

    return lambda text: encode(QUERY_PROMPT + text, QUERY_TOKENS), lambda texts: encode(texts, DOCUMENT_TOKENS)


ENCODERS = {"skillsearch": open_ours, "minilm-onnx": open_peer, "float32": open_float32}


def measure(open_encoder, work, queries, documents):
    """The figures, and every text's vector."""
    embed_query, embed_documents = open_encoder(work)
    embed_query("how should I review a pull request?")
    figures = {}
    vectors = []
    for words in QUERY_WORDS:
        times = []
        for query in queries:
            text = " ".join(query.split()[:words])
            start = time.perf_counter()
            vectors.append(embed_query(text))
            times.append(time.perf_counter() - start)
        figures[f"p50 ms, up to {words} words"] = 1000 * median(times)
    start = time.perf_counter()
    for first in range(0, len(documents), BATCH):
        vectors.extend(embed_documents(documents[first : first + BATCH]))
    figures["documents/s"] = len(documents) / (time.perf_counter() - start)
    return figures, vectors


def spread(items, count):
    if len(items) <= count:
        return items
    return [items[at * len(items) // count] for at in range(count)]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--documents", type=int, default=128, help="the most skills to embed")
    options = parser.parse_args()
    queries = spread([row["query"] for rows in read_queries(options.data).values() for row in rows], QUERIES)
    documents = [skill["text"][:2000] for skill in spread(read_skills(options.data), options.documents)]
    figures = {}
    vectors = {}
    with work_folder() as work:
        for name, open_encoder in ENCODERS.items():
            figures[name], vectors[name] = in_fresh_process(measure, open_encoder, work, queries, documents)
    cosines = [float(ours @ exact) for ours, exact in zip(vectors["skillsearch"], vectors["float32"], strict=True)]
    figures["skillsearch"] |= {"mean cosine to float32": mean(cosines), "least cosine": min(cosines)}
    print_table(figures)


if __name__ == "__main__":
    main()
