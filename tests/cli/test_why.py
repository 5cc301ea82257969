"""`search --why` on offers: its reasons, and that each piece of its advice works."""

import io
import json
import shlex
import shutil

import pytest

from skillsearch import SkillsService
from skillsearch.cli.main import main
from skillsearch.evaluation.why import explain_skill
from skillsearch.ranking.conversation import OFFER_FLOOR

TEA = "brew some green tea"
OWN = {
    "tea": "Brew green tea in a pot.",
    "coffee": "Brew strong coffee from ground beans.",
    "deploy": "Deploy the site to production.",
    **{
        f"bill-{zone}": "Send an overdue invoice reminder to a customer." for zone in ("east", "north", "south", "west")
    },
}


@pytest.fixture
def root(tmp_path, sample_skills, write_skill):
    root = shutil.copytree(sample_skills, tmp_path / "skills")
    for name, description in OWN.items():
        write_skill(root, name, description)
    return root


@pytest.fixture(params=[False, True], ids=["keyword", "hybrid"])
def run(request, cli, root, sample_services, model_cache, monkeypatch):
    monkeypatch.setenv("SKILLSEARCH_CACHE_DIR", str(model_cache))
    monkeypatch.chdir(root)

    def run(*arguments):
        assert cli("index", root=root, hybrid=request.param)[0] == 0
        return cli(*arguments, root=root, hybrid=request.param)[1]

    return run


@pytest.fixture
def why(run):
    return lambda message, name: json.loads(run("search", message, "--why", name, "--json"))["why"]


@pytest.fixture
def hook(run, root, monkeypatch):
    def hook(message, *options):
        event = json.dumps({"prompt": message, "cwd": str(root)}).encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(event)))
        return run("hook", *options)

    return hook


@pytest.mark.parametrize(
    ("message", "name", "reason", "words"),
    [
        (
            "review this pull request for a strong password check",
            "coffee",
            "low score",
            f"an offer needs {OFFER_FLOOR}",
        ),
        ("stop suggesting coffee", "coffee", "complaint", "complains"),
        (f"stop suggesting coffee, {TEA}", "coffee", "complaint", "complains"),
        (f"{TEA}, but don't deploy yet", "deploy", "ruled out", "don't deploy yet"),
        ("thanks, that is all", "tea", "thanks", "thanks"),
        (f"<system-reminder>{TEA}</system-reminder>", "tea", "no request", "host"),
        ("bill-east, bill-north, bill-south, bill-west", "bill-west", "crowded out", "bill-east, bill-north"),
    ],
)
def test_the_reason_for_no_offer(why, message, name, reason, words):
    found = why(message, name)
    assert (found["offered"], found["reason"]) == (False, reason)
    assert any("would not be offered" in line and words in line for line in found["explanation"])
    assert bool(found["advice"]) == (reason not in ("complaint", "no request"))


def test_an_offered_skill_gets_no_advice(why):
    found = why(f"{TEA} in a pot for my aunt", "tea")
    assert (found["offered"], found["reason"], found["advice"]) == (True, None, {})
    assert found["offer_score"] >= OFFER_FLOOR


def test_each_piece_of_advice_gets_the_skill_offered(why, hook, root, write_skill):
    messages = [
        TEA,
        "Hi, a cuppa: now!",
        "thanks, that is all",
        "'brew' (it) #2",
        "来一杯，谢谢",
        "don't deploy yet, brew",
    ]
    messages += ["grind the beans", "strong", "is the site up?", "/brew beans now", f"{TEA} for all of us. " * 4]
    kinds = set()
    for message in messages:
        for name in ("coffee", "deploy"):
            advice = why(message, name)["advice"]
            kinds.update(advice)
            line = f"- {name}: "
            assert not advice or line not in hook(message)
            if "name" in advice:
                assert line in hook(f"{advice['name']} {message}")
            if "min_score" in advice:
                assert line in hook(message, "--min-score", advice["min_score"])
            if "keyword" in advice:
                write_skill(root, name, OWN[name], frontmatter=f"metadata:\n  keywords: {advice['keyword']}")
                assert line in hook(message) and why(message, name)["offer_score"] > 0.98, message
                write_skill(root, name, OWN[name])
    assert kinds == {"teach", "keyword", "name", "min_score"}


@pytest.mark.parametrize(
    "message",
    [
        "thanks, that is all",
        'it\'s "$HOME" time; `now`!',
        "two\nlines\u200b",
        "-v please",
        "来一杯，谢谢",
        "the password is gone",
        "bill-east, bill-north, bill-south",
    ],
)
def test_the_advice_to_teach_works_as_it_is_printed(run, why, hook, message):
    assert run("teach", f" {message}", "tea", "--force", "--user")  # the user's row overrides the project's
    printed = run("search", f" {message}", "--why", "coffee")
    assert "the message is an example that does not get it" in printed
    assert "tea won, since the message is one of its examples." in printed
    program, *words = shlex.split(printed.partition(", run: ")[2].split("\n")[0])
    assert (program, main(words)) == ("skillsearch", 0)
    assert "- coffee: " in hook(message)
    assert why(f" {message}", "coffee")["decided_by"] == "example"


def test_a_request_that_starts_with_a_dash_is_not_taken_for_a_flag(root, monkeypatch, capsys):
    monkeypatch.chdir(root)
    assert main(["search", "--root=.", "--keyword", "--why=tea", "--json", "--", "--cuppa"]) == 0
    line = json.loads(capsys.readouterr().out)["why"]["advice"]["teach"]
    assert line == "skillsearch teach --root=. --keyword -- --cuppa tea"
    assert main(shlex.split(line)[1:]) == 0


def test_a_like_example_is_named_as_the_cause(run, why):
    for request in ("yeet it upstream", "yeet this upstream", "yeet that upstream now"):
        run("teach", request, "deploy")
    assert why("please yeet it upstream now", "deploy")["decided_by"] == "like an example"
    assert "ranked_by: like an example" in run("search", "please yeet it upstream now", "--explain")


def test_earlier_use_is_named_as_the_cause(root):
    with SkillsService(root, embedder=None, learn=True, cwd=root) as service:
        for number in range(20):
            service.observe(f"yeet ticket {number} upstream", ["deploy"])
        found = explain_skill(service, service.skill_search("yeet ticket 99 upstream"), "deploy", 3, lambda *_: None)
    assert found["decided_by"] == "earlier use"
    assert "it was loaded for earlier messages like this one" in found["explanation"][-2]


def test_the_hooks_own_reasons_for_silence(root, why, hook):
    for name in ("kiln", "kiln-copy"):
        (root / name).mkdir()
        (root / name / "SKILL.md").write_text("---\ndescription: Fire glazed stoneware.\npaths: '*.cone'\n---\nHeat.")
    message = "fire the glazed stoneware"
    assert why(message, "kiln")["offered"] and "- kiln:" in hook(message)
    assert why(message, "kiln-copy")["reason"] == "copy" and "kiln-copy" not in hook(message)
    assert why(f"{message} in notes.py", "kiln")["reason"] == "other files" and not hook(f"{message} in notes.py")
