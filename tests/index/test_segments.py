"""However an index came to be, it holds what a plain count of its skills' terms gives."""

import math
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillsearch import SkillsService
from skillsearch.index import builder, parsing, terms, update
from skillsearch.index.documents import searchable_parts
from skillsearch.ranking import bm25
from skillsearch.ranking.analyzer import pair_id, split_words, term_id, text_terms, word_terms
from skillsearch.ranking.passages import passage_bounds

WORDS = ["tea", "wool", "boat", "knots", "茶叶", "the", "sailCloth"]
TERMS = [term_id(term) for term in dict.fromkeys(text_terms(" ".join(WORDS)))]
IDS = TERMS + [pair_id(left, right) for left in TERMS for right in TERMS]
TEXT = st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map(" ".join)
FILE = st.sampled_from([None, b"\0\0binary\1\2"]) | st.tuples(
    st.sampled_from("abcdefgh"), TEXT, TEXT, st.sampled_from(["", "", "disable-model-invocation: true", "x: y: z"])
).map(lambda fields: "---\nname: {0}\ndescription: {1}\n{3}\n---\n{2}\n".format(*fields).encode())
EDITS = st.dictionaries(st.sampled_from("123456789"), FILE, max_size=3)


def everything(service):
    """All that a caller or the ranker can learn from the index."""
    report = service.load()
    lexicon = service._index.current().lexicon
    rows = np.arange(report.skills)
    return {
        "notices": (report.problems, report.warnings),
        "skills": list(service.skills.values()),
        "statistics": [values.tolist() for values in lexicon.postings.statistics(IDS)],
        "scores": lexicon.postings.scores(TERMS, range(1, len(TERMS) + 1), len(rows)).tolist(),
        "evidence": lexicon.postings.evidence(IDS, rows).tolist(),
        "answers": [service.skill_search(word, 9, min_score=0, explain=True) for word in WORDS[:3]],
    }


@settings(max_examples=40)
@given(
    first=st.lists(FILE, min_size=5, max_size=9),
    history=st.lists(st.tuples(EDITS, st.booleans()), min_size=1, max_size=5),
    delta=st.sampled_from([0, 2, 100]),
    tiny_steps=st.booleans(),
)
def test_any_history_of_edits_gives_the_results_of_a_clean_build(first, history, delta, tiny_steps):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        root = Path(folder, "skills")
        root.mkdir()
        writers = [SkillsService(root, Path(folder, "kept"), None) for _ in range(2)]
        for number, (edits, writer) in enumerate([(dict(zip("123456789", first, strict=False)), 0), *history]):
            for name, content in edits.items():
                shutil.rmtree(root / name, ignore_errors=True)
                if content:
                    (root / name).mkdir()
                    (root / name / "SKILL.md").write_bytes(content)
            expected = everything(SkillsService(root, Path(folder, str(number)), None))
            patch.setattr(update, "MAX_DELTA_SKILLS", delta)
            patch.setattr(update, "MAX_DELTA_SHARE", 100)
            if tiny_steps:
                patch.setattr(parsing, "BATCH_SKILLS", 3)
                patch.setattr(parsing, "MAX_RUN_CHARS", 40)
                patch.setattr(parsing, "MAX_HELD_BYTES", 3000)
                patch.setattr(builder, "MERGE_STEP", 20)
                patch.setattr(terms, "MAX_CACHED_WORDS", 4)
            assert everything(writers[writer]) == expected
            patch.undo()


def plain_bm25f(skill):
    """Each term's saturated frequency in a skill, from the formulas alone."""

    def frequency(field, counts, term):
        return field.weight * counts[term] / (1 - field.b + field.b * counts.total() / field.typical_length)

    body = skill.body.encode()
    parts = searchable_parts(skill, body, passage_bounds(body))
    counts = [Counter(term for word in split_words(part) for term in word_terms(word)) for part in parts]
    heads = list(zip((bm25.NAME, bm25.DESCRIPTION, bm25.KEYWORDS), counts, strict=False))
    body = sum(counts[3:], Counter())
    frequencies = {}
    for term in sum(counts, Counter()):
        in_body = frequency(bm25.BODY, body, term)
        in_heads = sum(frequency(*head, term) for head in heads)
        total = in_heads + bm25.BODY_CEILING / (1 + bm25.BODY_CEILING / (in_body or 1e-99))
        frequencies[term] = total / (total + bm25.K1)
    return frequencies


def test_the_index_agrees_with_a_plain_bm25f_after_edits(sample_skills, tmp_path, write_skill):
    root = shutil.copytree(sample_skills, tmp_path / "skills")
    with SkillsService(root, embedder=None) as service:
        service.load()
        write_skill(root, "code-review", "Review a slow query.", "Read the plan, then roll the release back.")
        service.load()
        snapshot = service._index.current()
        plain = list(map(plain_bm25f, service.skills.values()))
    assert len(snapshot.segments) == 2
    vocabulary = sorted({term for frequencies in plain for term in frequencies})
    expected = np.array([[frequencies.get(term, 0) for frequencies in plain] for term in vocabulary])
    postings = snapshot.lexicon.postings
    ids = list(map(term_id, vocabulary))
    stored = postings.evidence(ids, np.arange(len(plain)))["tf"]
    np.testing.assert_allclose(stored / 255, expected, atol=1 / 255)
    np.testing.assert_array_equal(postings.statistics(ids).df, np.count_nonzero(expected, axis=1))
    np.testing.assert_array_equal(postings.statistics(ids).max_tf, stored.max(axis=1))
    idfs = [math.log(1 + (len(plain) - df + 0.5) / (df + 0.5)) for df in np.count_nonzero(expected, axis=1)]
    np.testing.assert_allclose(postings.scores(ids, idfs, len(plain)), idfs @ stored)


def test_an_edit_leaves_the_base_alone_until_many_have_piled_up(tmp_path, write_skill):
    for number in range(40):
        write_skill(tmp_path / "skills", f"skill-{number}")
    with SkillsService(tmp_path / "skills", embedder=None) as service:
        service.load()
        (base,) = (service.index_folder / "segments").iterdir()
        sizes = []
        for number in range(6):
            write_skill(tmp_path / "skills", f"skill-{number}", "Does another thing.")
            service.load()
            sizes.append((base.exists(), len(list(base.parent.iterdir()))))
    assert sizes == [(True, 2)] * 5 + [(False, 1)]


@given(st.lists(st.lists(st.sampled_from([b"a", b"b", b"abcdefg", b" ", b"-\0", b"+", b"\xff"])).map(b"".join)))
def test_words_are_numbered_as_the_analyzer_splits_them(texts):
    texts *= 2
    words, places, counts = terms._distinct_words(texts)
    assert [words[place] for place in places] == [word for text in texts for word in split_words(text)]
    assert counts.tolist() == [len(split_words(text)) for text in texts]
