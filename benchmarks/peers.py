"""The search engines that are compared, each run in a process of its own.

    python -m benchmarks.peers ENGINE index FOLDER WORK
    python -m benchmarks.peers ENGINE answer FOLDER WORK QUERY
    python -m benchmarks.peers ENGINE search|offer|turn FOLDER WORK < queries.json

Each engine imports only what it needs, saves its index and model locally, and returns five folder names.
The query of a turn is a list: the user's messages so far.
"""

import json
import os
import sys
import time
from pathlib import Path

TOP_K = 5
EARLIER = "SKILLSEARCH_EARLIER"  # the variable that names the checkout for the engine "earlier"


class Ours:
    embedder = "default"

    def __init__(self, folder, work):
        from skillsearch import SkillsService

        self.service = SkillsService(folder, cache_dir=work, embedder=self.embedder)

    def index(self):
        assert self.service.load().mode == ("hybrid" if self.embedder else "keyword")

    def open(self):
        """The first search loads, which checks every file for changes. No peer does that."""

    def search(self, query):
        return [hit["name"] for hit in self.service.skill_search(query, TOP_K)["results"]]

    def offer(self, query):
        return [hit["name"] for hit in self.service.offer(query)["results"]]

    def turn(self, messages):
        return [hit["name"] for hit in self.service.offer(messages[-1], messages[:-1])["results"]]

    def folder_of(self, name):
        return self.service.skills[name].path.parent.name


class OursByKeyword(Ours):
    embedder = None


class Earlier(Ours):
    """Another version of ours, since ratios differ by processor."""

    def __init__(self, folder, work):
        sys.path.insert(0, os.environ[EARLIER])
        super().__init__(folder, work)


class Peer:
    def __init__(self, folder, work):
        self.folder = folder
        self.work = work
        work.mkdir(parents=True, exist_ok=True)

    def turn(self, messages):
        return self.search(messages[-1])

    def folder_of(self, name):
        return name

    def save(self, name, value):
        (self.work / f"{name}.json").write_text(json.dumps(value))

    def read(self, name):
        return json.loads((self.work / f"{name}.json").read_text())

    def whole_texts(self):
        files = sorted(self.folder.glob("*/SKILL.md"))
        self.names = [file.parent.name for file in files]
        self.save("names", self.names)
        return [file.read_text("utf-8") for file in files]

    def fields_and_bodies(self):
        import yaml

        for text in self.whole_texts():
            try:
                _, frontmatter, body = f"\n{text}".split("\n---", 2)
                fields = yaml.load(frontmatter, yaml.CSafeLoader)
                yield fields | {"description": str(fields["description"])}, body
            except (yaml.YAMLError, ValueError, KeyError, TypeError):
                yield {"description": text[:1024]}, text

    def descriptions_and_bodies(self):
        return [f"{fields['description']}\n{body}" for fields, body in self.fields_and_bodies()]

    def best(self, scores):
        top = scores.argpartition(-min(TOP_K, len(scores)))[-TOP_K:]
        return [self.names[row] for row in top[(-scores[top]).argsort()]]


class Usual(Peer):
    """Embedded Chroma and sentence-transformers."""

    def start(self, **options):
        import chromadb
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", **options)
        client = chromadb.PersistentClient(self.work, chromadb.Settings(anonymized_telemetry=False))
        self.collection = client.get_or_create_collection("skills", metadata={"hnsw:space": "cosine"})

    def index(self):
        self.start()
        vectors = self.model.encode(self.descriptions_and_bodies())
        for start in range(0, len(vectors), 5000):
            self.collection.upsert(self.names[start : start + 5000], vectors[start : start + 5000])

    def open(self):
        self.start(local_files_only=True)

    def search(self, query):
        return self.collection.query(self.model.encode([query]), n_results=TOP_K, include=["distances"])["ids"][0]


class QuantisedMiniLM(Peer):
    """The same model, quantised, unpadded, on ONNX Runtime, with exact search in numpy."""

    def start(self):
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads would compete with the runtime's
        import numpy
        import onnxruntime
        from tokenizers import Tokenizer

        self.np = numpy
        model, tokenizer = self.read("model")
        self.session = onnxruntime.InferenceSession(model)
        self.tokenizer = Tokenizer.from_file(tokenizer)
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(256)

    def embed(self, text):
        ids = self.np.array([self.tokenizer.encode(text[:3000]).ids])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vector = self.session.run(None, inputs)[0][0].mean(axis=0)
        return vector / self.np.linalg.norm(vector)

    def index(self):
        from huggingface_hub import hf_hub_download

        files = ["onnx/model_quantized.onnx", "tokenizer.json"]
        self.save("model", [hf_hub_download("Xenova/all-MiniLM-L6-v2", file) for file in files])
        self.start()
        self.np.save(self.work / "vectors.npy", [self.embed(text) for text in self.descriptions_and_bodies()])

    def open(self):
        self.start()
        self.names = self.read("names")
        self.vectors = self.np.load(self.work / "vectors.npy", mmap_mode="r")

    def scores(self, query):
        return self.vectors @ self.embed(query)

    def search(self, query):
        return self.best(self.scores(query))


class Bm25s(Peer):
    """Stemmed, without stop words, over the whole file."""

    def start(self):
        # Its base install has none of these, and it starts slower when it finds them.
        sys.modules.update(dict.fromkeys(["scipy", "jax", "numba", "tqdm", "huggingface_hub"]))
        import bm25s
        import Stemmer

        self.bm25s = bm25s
        self.stemmer = Stemmer.Stemmer("english")

    def tokenize(self, texts, **options):
        return self.bm25s.tokenize(texts, stopwords="en", stemmer=self.stemmer, show_progress=False, **options)

    def index(self):
        self.start()
        engine = self.bm25s.BM25()
        engine.index(self.tokenize(self.whole_texts()), show_progress=False)
        engine.save(self.work)

    def open(self):
        self.start()
        self.names = self.read("names")
        self.engine = self.bm25s.BM25.load(self.work)

    def scores(self, query):
        return self.engine.get_scores(self.tokenize(query, return_ids=False)[0] or ["-"])

    def search(self, query):
        tokens = self.tokenize(query, return_ids=False)
        rows, _ = self.engine.retrieve(tokens, k=min(TOP_K, len(self.names)), show_progress=False)
        return [self.names[row] for row in rows[0]]


class RankBm25(Bm25s):
    """The same tokens. It has no format of its own, so it is pickled."""

    def index(self):
        import pickle

        from rank_bm25 import BM25Okapi

        self.start()
        engine = BM25Okapi(self.tokenize(self.whole_texts(), return_ids=False))
        (self.work / "index.pickle").write_bytes(pickle.dumps(engine))

    def open(self):
        import pickle

        self.start()
        self.names = self.read("names")
        self.engine = pickle.loads((self.work / "index.pickle").read_bytes())

    def search(self, query):
        return self.best(self.scores(query))


class Ratel(Peer):
    """Its `SkillCatalog`, by BM25 on name, description and tags. It stores no index, so parsed skills are saved."""

    def index(self):
        parsed = list(self.fields_and_bodies())
        skills = []
        for name, (fields, _) in zip(self.names, parsed, strict=True):
            tags = fields.get("tags") or fields.get("keywords") or []
            if not isinstance(tags, list):
                tags = str(tags).split(",")
            tags = list(map(str, tags))
            skills.append({"id": name, "name": name, "description": fields["description"], "tags": tags})
        self.save("skills", skills)

    def skills(self):
        from ratel_ai import Skill

        return [Skill(**fields) for fields in self.read("skills")]

    def open(self, **options):
        import asyncio

        from ratel_ai import SkillCatalog

        self.run = asyncio.new_event_loop().run_until_complete
        self.catalog = SkillCatalog(**options)
        self.run(self.catalog.register(self.skills()))

    def search(self, query):
        return [hit.skill_id for hit in self.catalog.search(query, TOP_K)]


class RatelHybrid(Ratel):
    """The same with all-MiniLM-L6-v2 from a local folder, and its vectors saved as an embedding artifact."""

    def index(self):
        import asyncio

        from huggingface_hub import snapshot_download
        from ratel_ai import experimental_build_embedding_artifact as build

        super().index()
        files = ["config.json", "tokenizer.json", "model.safetensors", "1_Pooling/*"]
        model = {"local": snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=files)}
        self.save("model", model)
        asyncio.run(build(output=self.work / "vectors", embedding=model, skills=self.skills()))

    def open(self):
        vectors = {"path": str(self.work / "vectors")}
        super().open(method="hybrid", embedding=self.read("model"), experimental_embedding_artifact=vectors)

    def search(self, query):
        return [hit.skill_id for hit in self.run(self.catalog.search_async(query, TOP_K))]


ENGINES = {
    "skillsearch": Ours,
    "skillsearch-keyword": OursByKeyword,
    "earlier": Earlier,
    "usual": Usual,
    "minilm-onnx": QuantisedMiniLM,
    "bm25s": Bm25s,
    "rank-bm25": RankBm25,
    "ratel": Ratel,
    "ratel-hybrid": RatelHybrid,
}


def peak_megabytes(process="self"):
    status = Path(f"/proc/{process}/status")
    if status.exists():  # getrusage would count the parent's peak too
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return None


def measure(engine, ask, queries):
    """Each query is asked once, after one that warms the engine up."""
    warm_up = "warm up with something else entirely"
    ask(warm_up if isinstance(queries[0], str) else [warm_up])
    answers = []
    for query in queries:
        start = time.perf_counter()
        names = ask(query)
        answers.append((time.perf_counter() - start, names))
    peak = peak_megabytes()
    return {"peak": peak, "answers": [(seconds, list(map(engine.folder_of, names))) for seconds, names in answers]}


def main(name, action, folder, work, query=None):
    engine = ENGINES[name](Path(folder), Path(work))
    if action == "index":
        engine.index()
        return
    engine.open()
    if action == "answer":
        print(json.dumps(engine.search(query)))
    else:
        print(json.dumps(measure(engine, getattr(engine, action), json.load(sys.stdin))))


if __name__ == "__main__":
    main(*sys.argv[1:])
