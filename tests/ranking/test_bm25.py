"""The real index against BM25F written the plain way."""

import math
import random
import shutil
from collections import Counter

import numpy as np
import pytest
from rank_bm25 import BM25Okapi

from skillsearch.index.documents import split_exclusions
from skillsearch.ranking import bm25
from skillsearch.ranking.analyzer import term_id, text_terms
from skillsearch.ranking.postings import FULL


def fields(skill):
    purpose, exclusions = split_exclusions(skill.description)
    texts = (skill.name, purpose, " ".join(skill.keywords), f"{skill.body} {exclusions}")
    return [Counter(text_terms(text)) for text in texts]


def reference_tf(term, counts):
    """Each field's count is normalised by its length and weighted; the body's part is capped; the sum saturates."""
    parts = [
        field.weight * count[term] / (1 - field.b + field.b * count.total() / field.typical_length)
        for field, count in zip((bm25.NAME, bm25.DESCRIPTION, bm25.KEYWORDS, bm25.BODY), counts, strict=True)
    ]
    total = sum(parts[:3]) + bm25.BODY_CEILING * parts[3] / (parts[3] + bm25.BODY_CEILING)
    return total / (total + bm25.K1)


@pytest.mark.parametrize("edits", [0, 6])
def test_the_index_agrees_with_plain_bm25f(keyword_service, sample_skills, tmp_path, write_skill, edits):
    root = tmp_path / "skills"
    chance = random.Random(edits)
    shutil.copytree(sample_skills, root, dirs_exist_ok=True)
    keyword_service.load()
    words = (sample_skills / "db-ops-sop/SKILL.md").read_text("utf-8").split("---")[2].split()
    for number in range(edits):  # each load adds a segment, or replaces or deletes a skill in an older one
        name = chance.choice([f"added-{number}", *keyword_service.skills])
        write_skill(root, name, "Tune a slow query.", " ".join(chance.choices(words, k=400)))
        if number % 3 == 2:
            shutil.rmtree(root / chance.choice([*keyword_service.skills]))
        keyword_service.load()
    skills = [*map(fields, keyword_service.skills.values())]
    terms = sorted({term for counts in skills for count in counts for term in count})
    expected = np.array([[reference_tf(term, counts) for counts in skills] for term in terms])
    postings = keyword_service._index.current().lexicon.postings
    ids = [*map(term_id, terms)]

    statistics = postings.statistics(ids)
    evidence = postings.evidence(ids, np.arange(len(skills)))
    assert statistics.df.tolist() == np.count_nonzero(expected, axis=1).tolist()
    assert statistics.head_df.tolist() == [
        sum(any(term in c for c in counts[:3]) for counts in skills) for term in terms
    ]
    np.testing.assert_allclose(evidence["tf"] / FULL, expected, atol=1.01 / FULL)
    assert evidence["in_name"].tolist() == [[term in counts[0] for counts in skills] for term in terms]
    for _ in range(20):
        query = chance.sample(range(len(terms)), 8)
        idfs = np.array([math.log((len(skills) + 1) / (np.count_nonzero(expected[term]) + 0.5)) for term in query])
        weights = [bm25.idf(statistics.df[term], len(skills)) for term in query]
        scores = postings.scores([ids[term] for term in query], weights, len(skills)) / FULL
        np.testing.assert_allclose(scores, idfs @ expected[query], atol=idfs.sum() / FULL)


def test_the_formulas_agree_with_rank_bm25(sample_skills):
    documents = [text_terms(path.read_text("utf-8")) for path in sorted(sample_skills.glob("*/SKILL.md"))]
    oracle = BM25Okapi(documents, k1=1.5, b=0.75)
    lengths = np.array([len(document) for document in documents], float)
    plain = bm25.Field(weight=1, b=0.75, typical_length=lengths.mean())
    query = text_terms("review a slow query in production, then roll back the release")
    ours = np.zeros(len(documents))
    for term in query:
        counts = np.array([document.count(term) for document in documents], float)
        holders = np.count_nonzero(counts)
        # Its idf goes negative for a common term; ours is Lucene's, which adds one inside the logarithm.
        oracle.idf[term] = np.log(1 + (len(documents) - holders + 0.5) / (holders + 0.5))
        ours += bm25.idf(holders, len(documents)) * bm25.saturate(plain.frequency(counts, lengths), 1.5)
    assert ours.max() > 0
    np.testing.assert_allclose(ours * (1.5 + 1), oracle.get_scores(query))
