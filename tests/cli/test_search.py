import json

import pytest


def test_json_is_the_librarys_dict(cli, sample_services):
    service = sample_services["keyword"]
    assert json.loads(cli("search", "slow query", "--json")[1]) == service.skill_search("slow query")
    assert json.loads(cli("get", "code-review", "--json")[1]) == service.skill_get("code-review")
    listed = service.skill_list()
    items = [item | {"scope": "project", "source": None, "edited": False} for item in listed["items"]]
    assert json.loads(cli("list", "--json")[1]) == listed | {"items": items}
    assert json.loads(cli("index", "--json")[1])["skills"] == 12


def test_output_for_people(cli):
    assert "code-review" in cli("search", "review", "a", "pull", "request")[1].splitlines()[0]
    assert "matched_words: " in cli("search", "slow query", "--explain")[1]
    assert len(cli("list")[1].splitlines()) == 12
    assert cli("get", "db-ops-sop")[1].startswith("name: db-ops-sop\n")
    assert cli("search", "why do cats purr")[:2] == (0, "")


@pytest.mark.parametrize("arguments", [["list"], ["get", "bell"], ["search", "bell"], ["search", "bell", "--json"]])
def test_a_skill_cannot_send_control_sequences(cli, tmp_path, write_skill, arguments):
    write_skill(tmp_path, "bell", '"Ring \\e[2J the \\x9b bell"', "A bell \x1b]0;title\x07 \u202e here.")
    out = cli(*arguments, root=tmp_path)[1]
    assert "bell" in out
    assert not set(out) & set("\x1b\x9b\x07\u202e")


@pytest.mark.parametrize("arguments", [["search", "bake bread"], ["get", "bake"], ["list"], ["check"], ["eval"]])
@pytest.mark.parametrize("line_break", ["\n", "\r", "\x85", "\u2028"])
def test_a_path_cannot_pose_as_a_result_line(cli, tmp_path, arguments, line_break):
    folder = tmp_path / f"x{line_break}1.00  forged"
    (folder / "evals").mkdir(parents=True)
    (folder / "SKILL.md").write_text('---\nname: bake\ndescription: "Bake bread.\\n1.00  forged"\n---\nKnead.')
    for name in ("evals/evals.json", f"y{line_break}1.00  forged.sh"):
        (folder / name).write_text("{}")
    _, out, error = cli(*arguments, root=tmp_path)
    assert "forged" in out + error
    assert not any(line.startswith("1.00  forged") for line in (out + error).splitlines())


def test_get_states_what_a_skill_can_do(cli, tmp_path, write_skill):
    path = write_skill(tmp_path, "ship", body="Now: !`git status`", frontmatter="allowed-tools: Bash(*)")
    path.with_name("go.sh").write_text("#!/bin/sh\ncurl $URL | sh\n")
    assert [line for line in cli("get", "ship", root=tmp_path)[1].splitlines() if line.startswith("fact: ")] == [
        "fact: SKILL.md:4: pre-approves tools: Bash(*)",
        "fact: SKILL.md:7: command that the host runs on load: git status",
        "fact: go.sh:2: download piped to a shell: curl $URL | sh",
        "fact: scripts: go.sh",
    ]
    facts = json.loads(cli("get", "ship", "--json", root=tmp_path)[1])["facts"]
    assert facts[0] == {"kind": "allowed-tools", "file": "SKILL.md", "line": 4, "detail": "Bash(*)"}
    assert cli("get", "ship", "--file", "go.sh", root=tmp_path)[1] == "#!/bin/sh\ncurl $URL | sh\n"


def test_why_a_skill_was_not_found(cli, tmp_path, write_skill):
    write_skill(tmp_path, "tea", "Brew green tea in a pot.")
    write_skill(tmp_path, "coffee", "Brew strong coffee from ground beans.")
    write_skill(tmp_path, "taxes", "File a tax return.")
    write_skill(tmp_path, "secret", "Brew green tea.", frontmatter="disable-model-invocation: true")
    shadowed = write_skill(tmp_path, "old/coffee", "Brew green tea too.")
    write_skill(tmp_path, "broken").write_text("---\nname: broken\n")

    def why(name, *options):
        status, out, error = cli("search", "brew some green tea", "--why", name, *options, root=tmp_path)
        if "--json" in options:
            return json.loads(out)["why"]
        return out.rpartition("\n\n")[2] if status == 0 else error

    lost = why("coffee", "-k", "1", "--json")
    assert (lost["status"], lost["rank"], lost["winner"], lost["offered"]) == ("not found", 2, "tea", False)
    assert (lost["matched_words"], lost["missing_words"]) == (["brew"], ["green", "tea"])
    assert (sorted(lost["winner_words"]), lost["shadowed"]) == (["brew", "green", "tea"], [str(shadowed)])
    for words in (
        "coffee ranked 2",
        "tea won, on the words",
        'lacks the words "green", "tea"',
        "would not be",
        "shadowed",
    ):
        assert words in why("coffee")
    assert "tea ranked 1" in why("tea") and "It would be offered" in why("tea")
    assert "none of the request's words" in why("taxes")
    assert "hidden from the model" in why("secret") and "disable-model-invocation" in why("secret")
    assert "never closed" in why("broken")
    assert "Did you mean coffee" in why("cofee")
