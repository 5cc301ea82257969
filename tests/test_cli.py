import json
import os
import subprocess
import sys

import pytest

from skillsearch.cli.main import COMMANDS, main


@pytest.fixture
def cli(capsys, sample_skills):
    def run(*arguments, root=sample_skills):
        status = main([*map(str, arguments), "--keyword", "--root", str(root)])
        return status, *capsys.readouterr()

    return run


def test_json_is_the_librarys_dict(cli, sample_services):
    service = sample_services["keyword"]
    assert json.loads(cli("search", "slow query", "--json")[1]) == service.skill_search("slow query")
    assert json.loads(cli("get", "code-review", "--json")[1]) == service.skill_get("code-review")
    assert json.loads(cli("list", "--json")[1]) == service.skill_list()
    assert json.loads(cli("index", "--json")[1])["skills"] == 12


def test_output_for_people(cli):
    assert "code-review" in cli("search", "review", "a", "pull", "request")[1].splitlines()[0]
    assert "merit: bm25f" in cli("search", "slow query", "--explain")[1]
    assert len(cli("list")[1].splitlines()) == 12
    assert cli("get", "db-ops-sop")[1].startswith("name: db-ops-sop\n")
    assert cli("search", "why do cats purr")[:2] == (0, "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", " "], "the query is empty"),
        (["search", "x", "-k", "0"], "top_k"),
        (["get", "code-reveiw"], "Did you mean code-review?"),
        (["get", "db-ops-sop", "--file", "../code-review/SKILL.md"], "../code-review/SKILL.md"),
        (["list", "--root", "nowhere"], "nowhere"),
        (["eval", "nowhere.jsonl"], "nowhere.jsonl"),
    ],
)
def test_an_error_is_one_line(cli, arguments, message):
    status, out, error = cli(*arguments)
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert message in error


@pytest.mark.parametrize("arguments", [["list"], ["get", "bell"], ["search", "bell"], ["search", "bell", "--json"]])
def test_a_skill_cannot_send_control_sequences(cli, tmp_path, write_skill, arguments):
    write_skill(tmp_path, "bell", '"Ring \\e[2J the \\x9b bell"', "A bell \x1b]0;title\x07 \u202e here.")
    out = cli(*arguments, root=tmp_path)[1]
    assert "bell" in out
    assert not set(out) & set("\x1b\x9b\x07\u202e")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    assert f"skillsearch {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("commands", "scopes"),
    [("check eval serve", "project"), ("search get list index mcp hook", "project, user, plugin")],
)
def test_default_scopes(commands, scopes, capsys):
    for command in commands.split():
        with pytest.raises(SystemExit):
            main([command, "--help"])
        assert f"repeatable (default: {scopes})" in " ".join(capsys.readouterr().out.split()), command


def test_a_legacy_console_gets_no_traceback(sample_skills):
    command = [sys.executable, "-m", "skillsearch", "get", "code-review", "--root", sample_skills]
    done = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert b"code-review" in done.stdout


@pytest.fixture
def project(tmp_path, write_skill):
    write_skill(tmp_path / "skills", "tea", "Brew green tea.")
    write_skill(tmp_path / "skills", "café", "Brew strong coffee.")
    return tmp_path / "skills"


def test_eval_reads_both_shapes_of_a_skills_own_file(cli, project):
    tea = {"evals": [{"prompt": "green tea"}, {"prompt": "brew strong coffee"}]}
    coffee = [{"query": "coffee", "should_trigger": True}, {"query": "strong coffee", "should_trigger": "False"}]
    for name, content in (("tea", tea), ("café", coffee)):
        (project / name / "evals").mkdir()
        (project / name / "evals" / "evals.json").write_text(json.dumps(content))
    result = json.loads(cli("eval", "--json", root=project)[1])
    assert (result["queries"], result["hit@1"], result["false_triggers"]) == (3, 2 / 3, 1)
    assert result["confused"] == [{"skills": ["café", "tea"], "count": 1}]
    assert [cli("eval", "--min-hit", gate, root=project)[0] for gate in ("0.6", "66%", "0.7", "70")] == [0, 0, 1, 1]
    assert "got café" in cli("eval", root=project)[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_eval_reads_json_lines_as_people_save_them(cli, project, tmp_path, encoding):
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
        ("// mine", "but found '// mine'"),
        ('[{"query": "tea", "relevant": "tea"},\n{"query": "tea"}]', ": entry 2: each line must be like"),
        ("", "no query should find a skill"),
    ],
)
def test_eval_names_the_line_that_it_cannot_use(cli, project, tmp_path, line, message):
    (tmp_path / "cases.jsonl").write_text(f"\n{line}\n")
    status, _, error = cli("eval", tmp_path / "cases.jsonl", root=project)
    assert status == 1
    assert message in error
