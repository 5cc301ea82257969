"""What the fits share: services for the projects, their folds, logistic regression, and the file of weights."""

import json
import pickle
import zlib

import numpy as np
from scipy.special import expit

from benchmarks.data import write_skills
from benchmarks.harness import loaded_service
from benchmarks.reports import save
from skillsearch.embedding.factory import open_embedder
from skillsearch.ranking import tables

EMBEDDERS = {
    "keyword": None,
    "default": "default",
    "other": "sentence-transformers:sentence-transformers/all-MiniLM-L6-v2",
}
FOLDS = 4


def logistic(features, labels, weights, penalty=1.0, offsets=0):
    """Newton's method. `features` has a row for each case, whose log-odds start from its entry of `offsets`."""

    def loss(vector):
        return (
            weights @ np.logaddexp(0, (1 - 2 * labels) * (features @ vector + offsets)) + penalty * vector @ vector / 2
        )

    vector = np.zeros(features.shape[1])
    for _ in range(10):
        chances = expit(features @ vector + offsets)
        curvature = (features.T * (weights * chances * (1 - chances))) @ features + penalty * np.eye(len(vector))
        step = np.linalg.solve(curvature, features.T @ (weights * (chances - labels)) + penalty * vector)
        most = loss(vector) + 1e-6
        while loss(vector - step) > most:
            step /= 2
        vector -= step
    return vector


def named(vector, names, digits=3):
    return dict(zip(names, vector.round(digits).tolist(), strict=True))


def use_weights(model, weights):
    for table, entry in weights.items():
        tables.WEIGHTS[table][model] = entry


def write_weights():
    save(tables.WEIGHTS, tables.DATA / "weights.json")


def ranker_of(service, top_k=1):
    snapshot = service._index.current()
    return service._index.ranker(snapshot, service._index.semantic(snapshot), None, top_k)


class RememberingEmbedder:
    """Keeps the queries' vectors on disk, since they take most of the time."""

    is_local = True

    def __init__(self, spec, work):
        self._embedder = open_embedder(spec, work / "cache")
        self.fingerprint = self._embedder.fingerprint
        self.embed_documents = self._embedder.embed_documents
        self._file = work / f"queries-{zlib.crc32(self.fingerprint.encode())}.pickle"
        self._vectors = pickle.loads(self._file.read_bytes()) if self._file.exists() else {}

    def embed_query(self, text):
        if text not in self._vectors:
            self._vectors[text] = self._embedder.embed_query(text)
        return self._vectors[text]

    def save(self):
        self._file.write_bytes(pickle.dumps(self._vectors))


class Bench:
    """The projects, as one model sees them."""

    def __init__(self, model, spec, projects, work):
        self.model = model
        self.embedder = RememberingEmbedder(spec, work) if spec else None
        self.work = work
        # The publishers with the most requests go into different folds.
        sizes = {project.publisher: len(project.cases) for project in reversed(projects) if project.publisher}
        self._folds = {name: number % FOLDS for number, name in enumerate(sorted(sizes, key=sizes.get, reverse=True))}

    def services(self, projects):
        """Each project, with a service of its skills."""
        for project in projects:
            if project.shape != "large":
                root = self.work / "projects" / str(zlib.crc32(json.dumps(project.skills).encode()))
            elif self.model != "other":
                root = self.work / "catalog"
            else:
                continue  # that embedder takes too long over it
            with loaded_service(write_skills(project.skills, root), self.embedder) as service:
                yield project, service
        if self.embedder:
            self.embedder.save()

    def fold(self, publisher, half=-1):
        """A case that has no publisher goes by its half. A publisher that search is not fitted on is a fold itself."""
        if not publisher:
            return FOLDS - 1 - half
        return self._folds.setdefault(publisher, FOLDS + len(self._folds))
