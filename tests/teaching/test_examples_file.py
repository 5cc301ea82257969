import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillsearch.errors import InputError
from skillsearch.loading.io import MAX_FILE_BYTES
from skillsearch.loading.labelled import Case, read_cases
from skillsearch.teaching.examples_file import ExamplesFile, Written

LINES = [
    '{ "query":"un café très serré, s\'il vous plaît", "relevant": "coffee" }',
    "",
    "not a row",
    '{"query": "Brew it!", "relevant": ["coffee"]}',
    '{"query": "brew it", "relevant": ["coffee"], "written_by": "model"}',
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "examples.jsonl"


def teach(path, request):
    ExamplesFile(path).teach(request, lambda earlier: {"relevant": ["tea"]})


def queries(path):
    return [case.query for case in read_cases(path) if isinstance(case, Case)]


@pytest.mark.parametrize("is_ended", [True, False])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "codec"),
    [
        ("", "utf-8"),
        ("\ufeff", "utf-8"),
        ("", "cp1252"),
        ("\ufeff", "utf-16-le"),
        ("\ufeff", "utf-16-be"),
        ("", "utf-16-le"),
        ("\ufeff", "utf-32-le"),
    ],
)
def test_other_lines_stay_byte_for_byte(path, mark, codec, newline, is_ended):
    path.write_bytes((mark + newline.join(LINES) + newline * is_ended).encode(codec))
    teach(path, "brew it")
    teach(path, "来一杯")
    file = ExamplesFile(path)
    file.add_written(Written("tea", "1"), ["thé"])
    assert queries(path)[1:] == ["brew it", "brew it", "来一杯", "thé"]
    assert file.drop_written(lambda written: True) == 1
    added = json.dumps({"query": "来一杯", "relevant": ["tea"]}, ensure_ascii=codec == "cp1252")
    lines = [*LINES[:3], '{"query": "brew it", "relevant": ["tea"]}', LINES[4], added, ""]
    assert path.read_bytes() == (mark + newline.join(lines)).encode(codec)


@pytest.mark.parametrize("text", ['a "b"\\ \n c\u2028d', "é", "\udcff bytes", "\x00\x7f nul"], ids=range(4))
def test_any_text_is_read_back(path, text):
    teach(path, text)
    teach(path, "next")
    assert queries(path) == [text, "next"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b'[{"query": "a", "relevant": []}]', "one JSON array"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(32)) * 9, "binary"),
        (b"\n" + b"x" * (MAX_FILE_BYTES - 5), "over the limit"),
    ],
    ids=["array", "binary", "full"],
)
def test_a_file_that_cannot_take_a_row_is_left_alone(path, content, reason):
    path.write_bytes(content)
    with pytest.raises(InputError, match=reason):
        teach(path, "brew it")
    assert path.read_bytes() == content


def test_writers_at_once_lose_nothing(path):
    file = ExamplesFile(path)
    with ThreadPoolExecutor(8) as pool:
        taught = [pool.submit(teach, path, f"taught {number}") for number in range(24)]
        for number in range(24):
            file.add_written(Written("tea", str(number)), [f"written {number}"])
    assert [future.exception() for future in taught] == [None] * 24
    assert len(set(queries(path))) == 48


def test_a_models_rows_are_appended(path):
    teach(path, "brew it")
    with path.open("rb") as same_file:
        ExamplesFile(path).add_written(Written("tea", "1"), ["a cuppa"])
        assert b"a cuppa" in same_file.read()
