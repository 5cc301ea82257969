import json
import subprocess
import sys

import pytest

from skillsearch.loading.labelled import Case, read_cases


@pytest.fixture
def file(tmp_path):
    return tmp_path / "rows.jsonl"


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"relevant": "tea", "not": " cocoa ", "history": "hi"}, (("tea",), ("cocoa",), ("hi",))),
        ({"relevant": ["tea", 2048], "history": ["a", " ", "b"]}, (("tea", "2048"), (), ("a", "b"))),
        ({"not": ["tea", "cocoa"], "note": 7}, ((), ("tea", "cocoa"), ())),
        ({"relevant": None, "not": "tea", "history": ""}, ((), ("tea",), ())),
        ({"relevant": [], "not": None, "history": None}, ((), (), ())),
    ],
)
def test_a_value_is_one_text_or_a_list(file, labels, expected):
    row = {"query": "a drink", **labels}
    file.write_text(json.dumps(row))
    assert list(read_cases(file)) == [Case(f"{file}:1", "a drink", *expected)]
    file.write_text(json.dumps([row], indent=2))
    assert list(read_cases(file)) == [Case(f"{file}: entry 1", "a drink", *expected)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"query": "x"', "this is not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ('"x"', "each line must be like"),
        ('{"query": "x", "not": []}', "each line must be like"),
        ('{"query": 7, "relevant": []}', 'it needs a "query"'),
        ('{"query": "x", "relevant": [null]}', '"relevant" must be a skill\'s name or a list of names, but has null'),
        ('{"query": "x", "relevant": [], "not": true}', '"not" must be'),
        ('{"query": "x", "not": [["tea"]]}', '"not" must be'),
        ('{"query": "x", "not": " "}', '"not" must be'),
        ('{"query": "x", "relevant": [], "history": 0}', '"history" must be'),
        ('{"query": "x", "relevant": [], "history": [{"role": "user", "content": "hi"}]}', "but has an object"),
    ],
    ids=lambda value: value[:50],
)
def test_a_bad_row_is_named_and_does_not_cost_the_others(file, line, message):
    file.write_text(f'{{"query": "first", "relevant": []}}\n\n{line}\n{{"query": "last", "relevant": []}}\n')
    first, fault, last = read_cases(file)
    assert (first.query, last.query, last.place) == ("first", "last", f"{file}:4")
    assert str(fault).startswith(f"{file}:3: ")
    assert message in str(fault)


@pytest.mark.parametrize("content", [b"\0\1\2" * 9, b'[{"query": "x", "relevant": []},\n'])
def test_a_file_that_has_no_rows_to_tell_apart_is_one_fault(file, content):
    file.write_bytes(content)
    [fault] = read_cases(file)
    assert str(fault).startswith(f"{file}:")


def test_importing_it_loads_nothing_heavy():
    code = "import sys, skillsearch.loading.labelled; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "chardet", "skillsearch.view"}.isdisjoint(modules)
