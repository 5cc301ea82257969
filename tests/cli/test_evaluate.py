import json
import re
from pathlib import Path

import pytest

from skillsearch.evaluation.cases import ordinary_turns
from tests.hosts.files import put

REVIEW = "use the code-review skill"
PODS = "Our pods keep restarting in kubernetes with CrashLoopBackOff, can you debug the deployment?"
FOLLOW_UP = "yes, do it"
CATS = "why do cats purr"


@pytest.fixture
def project(tmp_path, write_skill):
    write_skill(tmp_path / "skills", "tea", "Brew green tea.")
    write_skill(tmp_path / "skills", "café", "Brew strong coffee.")
    return tmp_path / "skills"


def write_evals(project, name, content):
    put(project / name / "evals" / "evals.json", content)


@pytest.fixture
def run_rows(cli, tmp_path):
    """Runs `eval` on a file of these rows, with the sample skills."""

    def run(rows, *arguments, **options):
        put(tmp_path / "rows.jsonl", "\n".join(map(json.dumps, rows)))
        return cli("eval", tmp_path / "rows.jsonl", *arguments, **options)

    return run


def test_reads_both_shapes_of_a_skills_own_file(cli, project):
    tea = {"evals": [{"prompt": "green tea"}, {"prompt": "brew strong coffee"}]}
    coffee = [{"query": "coffee", "should_trigger": True}, {"query": "café", "should_trigger": "False"}]
    for name, content in (("tea", tea), ("café", coffee)):
        write_evals(project, name, content)
    result = json.loads(cli("eval", "--json", root=project)[1])
    assert (result["queries"], result["hit@1"], result["false_triggers"]) == (3, 2 / 3, 1)
    assert result["confused"] == [{"skills": ["café", "tea"], "count": 1}]
    assert [cli("eval", "--min-hit", gate, root=project)[0] for gate in ("0.6", "66%", "0.7", "70")] == [0, 0, 1, 1]
    assert "got café" in cli("eval", root=project)[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_reads_json_lines_as_people_save_them(cli, project, tmp_path, encoding):
    lines = (
        '{"query": "un café très fort, strong coffee", "relevant": ["café"]}\r\n\r\n{"query": "tea", "relevant": "tea"}'
    )
    (tmp_path / "cases.jsonl").write_bytes(lines.encode(encoding))
    result = json.loads(cli("eval", tmp_path / "cases.jsonl", "--json", root=project)[1])
    assert (result["queries"], result["hit@1"], result["hit@5"], result["mrr"]) == (2, 1, 1, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"query": "tea", "relevant": ["tee"]}', ":2: a model sees no skill named 'tee'"),
        ('{"query": "", "relevant": ["tea"]}', ':2: it needs a "query"'),
        ('{"query": "tea"}', ":2: each line must be like"),
        ("{'query': 'tea'}", ":2: this is not JSON"),
        ('{"query": "tea", "not": "tee"}', ":2: a model sees no skill named 'tee'"),
        ('{"query": "tea", "relevant": "tea", "not": ["café", "tea"]}', ":2: 'tea' should be offered, so it cannot"),
        ('{"query": "tea", "relevant": "tea", "history": 3}', ':2: "history" must be'),
        ("// mine", "but found '// mine'"),
        ('[{"query": "tea", "relevant": "tea"},\n{"query": "tea"}]', ": entry 2: each line must be like"),
        ("", "no query should find a skill"),
    ],
)
def test_names_the_line_that_it_cannot_use(cli, project, tmp_path, line, message):
    (tmp_path / "cases.jsonl").write_text(f"\n{line}\n")
    status, _, error = cli("eval", tmp_path / "cases.jsonl", root=project)
    assert status == 1
    assert message in error


@pytest.mark.parametrize(
    "content", [{"cases": []}, {"evals": [{"input": "x"}, 7]}, "{oops", "", '"text"', "\0\1\2" * 9]
)
def test_an_unfamiliar_file_is_skipped_with_a_warning(cli, project, content):
    write_evals(project, "tea", {"evals": [{"task": "green tea"}]})
    write_evals(project, "café", content)
    status, out, error = cli("eval", "--json", root=project)
    assert (status, json.loads(out)["queries"], json.loads(out)["hit@1"], error.count("\n")) == (0, 1, 1, 1)
    assert f"skipped {project / 'café' / 'evals' / 'evals.json'}" in error


def test_an_unusable_entry_does_not_cost_the_others(cli, project):
    write_evals(project, "tea", [{"query": "tea", "should_trigger": "maybe"}, {"query": None, "prompt": "green tea"}])
    status, out, error = cli("eval", root=project)
    assert (status, "(1 queries" in out, "entry 1: should_trigger" in error) == (0, True, True)


def test_fails_without_the_model(cli, project):
    write_evals(project, "tea", {"evals": [{"prompt": "green tea"}]})
    missing = ["--embedder", f"sentence-transformers:{project / 'no-model'}"]
    assert cli("eval", *missing, root=project, hybrid=True)[:2] == (1, "")
    assert cli("eval", *missing, root=project)[0] == 0


def test_false_triggers_are_what_would_be_offered(cli, sample_services, tmp_path):
    service = sample_services["keyword"]
    file = tmp_path / "cases.jsonl"
    queries = ["use the code-review skill", "why do cats purr", "which table is that?", "what a day"]
    file.write_text("".join(json.dumps({"query": query, "relevant": []}) + "\n" for query in queries))
    offered = sum(bool(service.offer(query)["results"]) for query in queries)
    status, out, _ = cli("eval", file, "--max-false", f"{offered * 25}%", "--json")
    assert (status, json.loads(out)["false_triggers"], 0 < offered < 4) == (0, offered, True)
    status, _, error = cli("eval", file, "--max-false", "2%")
    assert (status, "over 2.0%" in error) == (1, True)
    with pytest.raises(SystemExit):
        cli("eval", file, "--max-false", "1")


def test_names_the_requests_that_are_not_offered_their_skill(run_rows):
    rows = [
        {"query": REVIEW, "relevant": ["api-design", "code-review"]},
        {"query": REVIEW, "relevant": "meeting-minutes"},
        {"query": CATS, "relevant": "git-recovery"},
        {"query": CATS, "relevant": "api-design", "history": "good morning"},
    ]
    assert json.loads(run_rows(rows, "--json")[1])["offers"] == {
        "requests": 4,
        "offered": 1,
        "share": 0.25,
        "silent": [
            {"query": CATS, "history": [], "expected": ["git-recovery"], "offered": []},
            {"query": CATS, "history": ["good morning"], "expected": ["api-design"], "offered": []},
        ],
        "only_others": [{"query": REVIEW, "history": [], "expected": ["meeting-minutes"], "offered": ["code-review"]}],
    }
    status, out, error = run_rows(rows, "--min-offered", "26%")
    assert (status, "25.0% of the requests would be offered their skill, under 26.0%" in error) == (1, True)
    assert f"silent: {CATS}\n      after: good morning\n      wanted api-design, offered nothing\n" in out
    assert f"only others: {REVIEW}\n      wanted meeting-minutes, offered code-review\n" in out
    assert "offered 25.0%  silent 2  only others 1  (4 requests)\n" in out
    assert [run_rows(rows, "--min-offered", gate)[0] for gate in ("0.25", "25", "1%", "0.3", "1")] == [0, 0, 0, 1, 1]


def test_a_row_with_a_history_is_judged_on_its_offer_and_is_no_search(run_rows):
    rows = [
        {"query": PODS, "relevant": "kubernetes-debugging", "history": []},
        {"query": FOLLOW_UP, "relevant": "kubernetes-debugging", "history": ["good morning", PODS]},
        {"query": FOLLOW_UP, "relevant": [], "history": PODS},
        {"query": FOLLOW_UP, "relevant": []},
    ]
    result = json.loads(run_rows(rows, "--json")[1])
    assert (result["queries"], result["hit@1"], result["mrr"]) == (1, 1, 1)
    assert (result["offers"]["requests"], result["offers"]["share"], result["negatives"]) == (2, 1, 2)
    assert result["misses"] == [
        {"query": FOLLOW_UP, "expected": [], "won": "kubernetes-debugging", "rank": None, "history": [PODS]}
    ]


@pytest.mark.parametrize(
    ("labels", "requests", "false_triggers"),
    [
        ({"not": "code-review"}, 0, 1),
        ({"not": "git-recovery"}, 0, 0),
        ({"relevant": [], "not": ["git-recovery"]}, 0, 0),
        ({"relevant": [], "not": []}, 0, 1),
        ({"relevant": "api-design", "not": "git-recovery"}, 1, 0),
        ({"relevant": "api-design", "not": ["git-recovery", "code-review"]}, 1, 1),
    ],
)
def test_not_makes_false_triggers_of_the_named_skills_alone(run_rows, labels, requests, false_triggers):
    row = {"query": "use the code-review skill and the api-design skill", **labels}
    status, out, _ = run_rows([row], "--max-false", "0", "--json")
    result = json.loads(out)
    assert (status, result["false_triggers"], result["negatives"]) == (false_triggers, false_triggers, 1)
    assert (result["offers"]["requests"], result["offers"]["offered"]) == (requests, requests)


def test_a_result_holds_for_the_hook_and_for_the_router(run_rows, sample_services):
    names = ["api-design", "code-review", "git-recovery", "release-notes"]
    query = "use " + " and ".join(f"the {name} skill" for name in names)
    assert {hit["name"] for hit in sample_services["keyword"].offer(query)["results"]} >= set(names)
    rows = [{"query": query, key: name} for name in names for key in ("relevant", "not")]
    result = json.loads(run_rows(rows, "--json")[1])
    assert (result["offers"]["offered"], result["false_triggers"]) == (3, 4)


def test_a_gate_with_no_rows_to_judge_fails(run_rows):
    negative = [{"query": CATS, "relevant": []}]
    status, _, error = run_rows(negative, "--min-offered", "0", "--max-false", "100%")
    assert (status, "no query should find a skill" in error) == (1, True)
    follow_up = [{"query": FOLLOW_UP, "relevant": "kubernetes-debugging", "history": PODS}]
    status, _, error = run_rows(follow_up, "--min-hit", "0")
    assert (status, "--min-hit has nothing to judge" in error) == (1, True)
    assert (run_rows(follow_up)[0], run_rows(follow_up, "--min-offered", "100%")[0]) == (0, 0)


def test_a_skills_own_file_takes_history_and_not(cli, project):
    entries = [
        {"query": FOLLOW_UP, "history": "use the tea skill", "not": ["café", "cocoa"]},
        {"query": "café", "should_trigger": False, "not": "café"},
    ]
    write_evals(project, "tea", entries)
    result = json.loads(cli("eval", "--json", root=project)[1])
    assert (result["queries"], result["offers"]["offered"], result["negatives"]) == (0, 1, 2)
    assert [miss["won"] for miss in result["misses"]] == ["café"]
    [warning] = result["warnings"]
    assert warning.endswith("entry 1: a model sees no skill named 'cocoa'")


def test_reports_how_often_ordinary_turns_get_a_skill(cli, project, write_skill):
    write_skill(project, "sort-imports", "Sort those imports. Use when asked to sort imports.")
    status, out, error = cli("eval", "--max-false", "0", root=project)
    assert (status, "built-in ordinary turns" in error) == (1, True)
    assert re.fullmatch(r"ordinary turns that would be offered a skill: [1-9]\d* of 100 .*sort-imports.*\n", out)
    assert cli("eval", "--max-false", "50%", root=project)[0] == 0


def test_the_ordinary_turns_are_not_among_the_rankers_fitting_queries():
    files = list((Path(__file__).parents[2] / "benchmarks" / "queries").glob("*.jsonl"))
    fitted = {json.loads(line).get("query", "").lower() for file in files for line in file.read_bytes().splitlines()}
    assert len(fitted) > 100
    assert fitted.isdisjoint(map(str.lower, ordinary_turns()))


@pytest.fixture
def examples(tmp_path):
    rows = [{"query": "Ship it!", "relevant": ["release-notes"]}, {"query": CATS, "relevant": []}]
    put(tmp_path / "examples.jsonl", "\n".join(map(json.dumps, rows)))
    return f"--examples={tmp_path / 'examples.jsonl'}"


SHIP = {"query": "ship it", "relevant": ["release-notes"]}
NO_CATS = {"query": CATS, "relevant": []}
NEW = {"query": REVIEW, "relevant": ["code-review"]}


def test_a_row_that_is_an_example_is_left_out(run_rows, examples):
    status, out, _ = run_rows([SHIP, NO_CATS, NEW], examples, "--json", "--min-hit=100%")
    found = json.loads(out)
    assert (status, found["queries"], found["negatives"]) == (0, 1, 0)
    assert found["left_out"] == {"rows": 2, "requests": 1, "negatives": 1}
    assert "left out: 2 rows" in run_rows([SHIP, NO_CATS, NEW], examples)[1]


@pytest.mark.parametrize(
    ("rows", "gate"),
    [
        ([SHIP], "--min-hit=0"),
        ([SHIP], "--max-false=100%"),
        ([SHIP, {"query": "good morning", "relevant": []}], "--min-offered=0"),
        ([NO_CATS, NEW], "--max-false=100%"),
    ],
)
def test_a_gate_with_no_rows_left_fails(run_rows, examples, rows, gate):
    assert run_rows(rows, gate)[0] == 0
    status, _, err = run_rows(rows, gate, examples)
    assert (status, "is also an example" in err) == (1, True)


def test_a_skills_evals_are_never_its_examples(cli, project):
    write_evals(project, "tea", json.dumps({"evals": [{"prompt": "fancy a cuppa"}]}))
    found = json.loads(cli("eval", "--json", root=project)[1])
    assert (found["queries"], found["hit@1"], found["offers"]["offered"], found["left_out"]["rows"]) == (1, 0, 0, 0)
