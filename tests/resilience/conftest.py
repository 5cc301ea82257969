from contextlib import closing

import pytest

from benchmarks.data import FIXTURES, read_queries, read_skills, write_skills
from skillsearch.embedding.factory import open_embedder


@pytest.fixture(scope="session")
def skills():
    """The sample skills, and one more made from each of their paragraphs."""
    samples = read_skills(FIXTURES)
    paragraphs = [part for skill in samples for part in skill["text"].split("\n\n")[1:] if not part.startswith("#")]
    template = "---\nname: part-{}\ndescription: >\n  {}\n---\n{}\n"
    return samples + [
        {"dir": f"part-{number}", "text": template.format(number, " ".join(part.split())[:200], part)}
        for number, part in enumerate(paragraphs)
    ]


@pytest.fixture(scope="session")
def queries():
    """Two hundred: the sample queries, and the openings of the longest."""
    texts = [row["query"] for rows in read_queries(FIXTURES).values() for row in rows]
    return texts + [text[:50] for text in sorted(texts, key=len)[len(texts) - 200 :]]


@pytest.fixture
def root(skills, tmp_path):
    return write_skills(skills, tmp_path / "skills")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def encoder(model_cache):
    with closing(open_embedder("default", model_cache)) as encoder:
        yield encoder
