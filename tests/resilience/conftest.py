import json
from contextlib import closing

import pytest

from skillsearch.embedding.factory import open_embedder
from tests.resilience.scenarios import write_skills


@pytest.fixture(scope="session")
def skills(sample_skills):
    """The sample skills, and one more made from each of their paragraphs."""
    files = sorted(sample_skills.glob("*/SKILL.md"))
    samples = [{"dir": file.parent.name, "text": file.read_bytes().decode()} for file in files]
    paragraphs = [part for skill in samples for part in skill["text"].split("\n\n")[1:] if not part.startswith("#")]
    template = "---\nname: part-{}\ndescription: >\n  {}\n---\n{}\n"
    return samples + [
        {"dir": f"part-{number}", "text": template.format(number, " ".join(part.split())[:200], part)}
        for number, part in enumerate(paragraphs)
    ]


@pytest.fixture(scope="session")
def queries(sample_skills):
    """Two hundred: the sample queries, and the openings of the longest."""
    files = sorted(sample_skills.with_name("queries").glob("*.jsonl"))
    texts = [json.loads(line)["query"] for file in files for line in file.read_bytes().splitlines()]
    return [*texts, *(text[:50] for text in sorted(texts, key=len, reverse=True))][:200]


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
