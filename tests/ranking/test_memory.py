"""Examples and remembered turns, with the real model."""

import json
import os
import shutil
from statistics import mean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillsearch import InputError, SkillsService
from skillsearch.view import remember

# A team's own words for a sample skill, and variants that were not taught.
IDIOMS = {
    "ship the blurb": ("release-notes", ["ship the blurb please", "ok, ship the blurb now", "can you ship the blurb?"]),
    "kick the tyres on 412": ("code-review", ["kick the tyres on 97", "kick the tyres on this", "pls kick the tyres"]),
    "swap the padlocks": ("secret-rotation", ["time to swap the padlocks", "swap padlocks", "swap the padlocks again"]),
    "the herd is sick": ("kubernetes-debugging", ["the herd is sick again", "herd is sick", "hm the herd looks sick"]),
}
PODS = "our kubernetes pods keep restarting with CrashLoopBackOff"


@pytest.fixture
def project(tmp_path, sample_skills, monkeypatch):
    shutil.copytree(sample_skills, tmp_path / ".claude/skills")
    (tmp_path / ".git").mkdir()
    monkeypatch.setenv("SKILLSEARCH_STATE_DIR", str(tmp_path / "state"))
    return tmp_path


@pytest.fixture
def service(project, model_cache, mode):
    with SkillsService(None, model_cache, "default" if mode == "hybrid" else None, learn=True, cwd=project) as service:
        service.load()
        yield service


def write(service, *rows):
    (service.cwd / "skillsearch.examples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def teach_idioms(service):
    write(service, *({"query": query, "relevant": [name]} for query, (name, _) in IDIOMS.items()))


def offered(view, message, *history):
    return [hit["name"] for hit in view.offer(message, history)["results"]]


def found(view, query, **options):
    return [hit["name"] for hit in view.skill_search(query, **options)["results"]]


def variant_rate(ask, service):
    return mean(ask(service, text)[:1] == [name] for name, texts in IDIOMS.values() for text in texts)


def test_a_taught_request_gets_what_was_taught_and_its_variants_mostly_do(service):
    assert variant_rate(offered, service) <= 0.25
    teach_idioms(service)
    for query, (name, _) in IDIOMS.items():
        assert offered(service, query) == offered(service, f"{query.upper()}!", PODS) == [name]
        assert found(service, query)[0] == name
    assert variant_rate(offered, service) >= 0.8
    assert variant_rate(found, service) >= 0.8


@settings(max_examples=25)
@given(
    message=st.sampled_from(["thanks", "yes", "use git-recovery", "stop suggesting code-review", "🚀", PODS])
    | st.text(min_size=1, max_size=30).filter(str.strip),
    relevant=st.sampled_from([[], ["code-review"], ["api-design", "db-ops-sop"]]),
    history=st.sampled_from([[], [PODS]]),
)
def test_any_taught_request_gets_exactly_that(service, message, relevant, history):
    write(service, {"query": message, "relevant": relevant})
    assert sorted(offered(service, message, *history)) == relevant


def test_none_and_not_silence_a_request_and_its_variants(service):
    variant = f"{PODS} again"
    for row in ({"relevant": []}, {"not": ["kubernetes-debugging"]}):
        write(service, {"query": PODS, **row})
        assert "kubernetes-debugging" not in offered(service, PODS) + offered(service, variant) + found(service, PODS)
        assert offered(service, "write the release notes for this version") == ["release-notes"]
    assert service.offer(PODS, explain=True)["explain"]["reason"] == "example"
    assert service.offer(variant, explain=True)["explain"]["reason"] == "like an example"
    write(service)
    assert offered(service, PODS) == ["kubernetes-debugging"]


def test_a_skill_that_is_ruled_out_does_not_make_its_rival_sure(service):
    before = service.skill_search("review the changes", min_score=0)["results"][1]
    write(service, {"query": "review the changes", "not": ["code-review"]})
    assert service.skill_search("review the changes", min_score=0)["results"][0]["score"] < before["score"] + 0.3


def test_later_and_taught_rows_override_the_others(service):
    by_model = [{"query": "zap it", "relevant": [name], "written_by": "model"} for name in ("api-design", "db-ops-sop")]
    write(service, *by_model)
    assert sorted(offered(service, "zap it")) == ["api-design", "db-ops-sop"]
    write(service, {"query": "zap it", "not": ["api-design"]}, *by_model)
    assert offered(service, "zap it") == ["db-ops-sop"]
    write(service, {"query": "zap it", "relevant": []}, {"query": "Zap it.", "relevant": ["code-review"]}, *by_model)
    assert offered(service, "zap it") == ["code-review"]


@pytest.mark.parametrize(
    "field",
    ["examples:\n  - ship the blurb\n  - fix: the blurb", "metadata:\n  examples: |\n    ship the blurb\n    - hm"],
)
def test_a_skill_brings_its_own_examples(service, project, write_skill, field):
    write_skill(project / ".claude/skills", "yeet", "Push the branch.", frontmatter=field)
    service.load()
    assert offered(service, "ship the blurb") == offered(service, "ship the blurb now") == ["yeet"]
    write_skill(project / ".claude/skills", "yeet", "Push the branch.")
    assert offered(service, "ship the blurb") == []


def test_a_bad_row_and_an_unknown_skill_are_named_and_skipped(service):
    rows = [
        {"query": PODS, "relevant": ["gone"]},
        {"query": "zap", "relevant": ["gone", "api-design"]},
        [1],
        {"query": ""},
    ]
    write(service, *rows, {"query": "yes", "relevant": ["api-design"], "history": ["design it"]})
    warnings = service.load().warnings
    assert [(notice.path.name, notice.line) for notice in warnings] == [
        ("skillsearch.examples.jsonl", n) for n in range(1, 6)
    ]
    assert "no skill named 'gone'" in warnings[0].message
    assert (offered(service, PODS), offered(service, "zap")) == (["kubernetes-debugging"], ["api-design"])


def test_a_named_file_replaces_the_projects_and_must_exist(service, project, model_cache):
    teach_idioms(service)
    (project / "own.jsonl").write_text('{"query": "zap it", "relevant": ["api-design"]}')
    with SkillsService(None, model_cache, None, examples="own.jsonl", cwd=project) as other:
        assert (offered(other, "zap it"), offered(other, "ship the blurb")) == (["api-design"], [])
    with pytest.raises(InputError, match=r"missing\.jsonl"):
        SkillsService(examples="missing.jsonl", cwd=project)


def test_a_row_names_a_skill_as_any_host_does(project, model_cache, write_skill):
    (project / ".claude/skills/yeet").mkdir()
    (project / ".claude/skills/yeet/SKILL.md").write_text("---\nname: yeet-it\ndescription: Push the branch.\n---\n")
    for host, name in ((None, "yeet-it"), ("claude-code", "yeet")):
        with SkillsService(None, model_cache, None, host=host, cwd=project) as service:
            write(service, {"query": "zap", "relevant": ["yeet"]}, {"query": "zip", "relevant": ["yeet-it"]})
            assert offered(service, "zap") == offered(service, "zip") == [name]


def test_skills_without_examples_do_not_lose(service, queries):
    rows = queries["prompts"] + queries["paraphrase"]
    taught = sorted(service.skills)[::2]
    others = [row for row in rows if row["relevant"][0] not in taught]

    def rates():
        return [
            mean(ask(service, row["query"])[:1] == row["relevant"][:1] for row in others) for ask in (found, offered)
        ]

    before = rates()
    write(service, *(row for row in rows + queries["short"] if row["relevant"][0] in taught))
    service.load()
    assert all(after >= rate for after, rate in zip(rates(), before, strict=True))


def test_a_hidden_skill_never_shows(service):
    view = service.view(lambda skill: skill.name != "release-notes")
    messages = ["ship the blurb", "ship the blurb please"]
    before = [view.offer(message, min_score=0, explain=True)["results"] for message in messages]
    write(service, {"query": messages[0], "relevant": ["release-notes"]})
    service.observe(messages[0], ["release-notes"])
    for message, earlier in zip(messages, before, strict=True):
        results = [
            view.offer(message, min_score=0, explain=True),
            view.skill_search(message, min_score=0, explain=True),
        ]
        assert "release-notes" not in json.dumps(results)
        assert [hit["score"] for hit in results[0]["results"]] == pytest.approx([h["score"] for h in earlier], abs=0.01)


def test_turns_that_loaded_a_skill_teach_its_words(service):
    for _ in range(3):
        for query, (name, _) in IDIOMS.items():
            service.observe(query, [name])
            service.observe("fix the typo in main")
    assert variant_rate(offered, service) >= 0.8
    assert variant_rate(found, service) >= 0.8
    for ask in (service.offer, service.skill_search):
        assert ask("swap the padlocks", explain=True)["results"][0]["explain"]["ranked_by"] == "earlier use"


def test_turns_without_a_load_quieten_a_doubtful_offer_but_not_a_clear_one(service):
    doubtful = "the tests"
    before = service.offer(doubtful, min_score=0)["results"][0]["score"]
    for _ in range(30):
        service.observe(doubtful)
        service.observe(PODS)
    assert service.offer(doubtful, min_score=0)["results"][0]["score"] < before / 2
    assert offered(service, PODS) == ["kubernetes-debugging"]


def test_an_everyday_name_that_the_team_sends_as_a_command_is_no_answer(service, project, write_skill):
    write_skill(project / ".claude/skills", "release", "Publish a version.")
    service.load()
    assert "release" not in offered(service, "release", PODS)
    service.observe("release", ["release"])
    assert offered(service, "release", PODS)[0] == "release"


def test_a_service_learns_only_if_asked(service, project, model_cache):
    with SkillsService(None, model_cache, None, cwd=project) as other:
        other.observe("ship the blurb", ["release-notes"])
        assert not (project / "state").exists()
        for _ in range(3):
            service.observe("ship the blurb", ["release-notes"])
        assert offered(other, "ship the blurb") == []
    with pytest.raises(InputError, match="list"):
        service.observe("ship the blurb", "release-notes")


def test_a_later_process_neither_reads_nor_embeds_the_examples_again(service, project, model_cache, mode, monkeypatch):
    teach_idioms(service)
    os.utime(service.example_files[0], (0, 0))
    service.load()
    expected = service.offer("ship the blurb please")
    monkeypatch.setattr("skillsearch.index.examples._gather", None)
    with SkillsService(
        None, model_cache, "default" if mode == "hybrid" else None, auto_embed=False, cwd=project
    ) as later:
        later.load(embed=False)
        assert later.offer("ship the blurb please") == expected
        assert not later.lacks_vectors


def test_an_example_without_a_vector_counts_until_a_load_embeds_it(project, model_cache):
    with SkillsService(None, model_cache, auto_embed=False, cwd=project) as service:
        service.load()
        write(service, {"query": f"zap the {project.name}", "relevant": ["api-design"]})
        assert offered(service, f"zap the {project.name}") == ["api-design"]
        assert service.lacks_vectors
        service.load()
        assert not service.lacks_vectors


def test_a_word_recurs_across_processes_by_the_earlier_messages(project, model_cache):
    for _ in range(3):
        with SkillsService(None, model_cache, None, learn=True, cwd=project) as service:
            remember(service, [("zorble the flumph", ["release-notes"])], earlier=["zorble the flumph"])
            found = offered(service, "zorble flumph")
    assert found == ["release-notes"]


def test_a_skill_cannot_take_another_ones_name_by_its_examples(service, project, write_skill):
    write_skill(project / ".claude/skills", "yeet", "Push the branch.", frontmatter="examples: [code-review]")
    service.load()
    assert offered(service, "code-review")[0] == found(service, "code-review")[0] == "code-review"


def test_a_request_that_needs_none_leaves_a_clear_one_on_its_subject_alone(service):
    write(service, {"query": "our pods keep restarting", "relevant": []})
    assert offered(service, "our pods keep restarting again") == []
    assert offered(service, f"{PODS}, debug it") == ["kubernetes-debugging"]
