import pytest

from skillsearch import SkillsService
from skillsearch.index.documents import split_exclusions

CLAUSES = [
    "Not for debugging a failing Docker build.",
    "Do NOT use when a Docker build fails, e.g. while debugging it.",
    "DO NOT USE FOR: debugging Docker, failing builds.",
    "This skill does not cover debugging a failing Docker build.",
    "For debugging a failing Docker build, see docker-images.",
    "Use docker-images instead for debugging a failing Docker build.",
    "Skip when debugging a failing Docker build.",
    "不适用于调试失败的 Docker build。",
]


@pytest.mark.parametrize("clause", CLAUSES)
def test_a_clause_that_rules_out_is_set_apart(clause):
    description = split_exclusions(f"Snapshot packages. {clause} Use for sandboxes.")
    assert description == ("Snapshot packages. Use for sandboxes.", clause)


def test_the_start_of_its_sentence_stays():
    assert split_exclusions("Snapshot packages; not for Docker.").purpose == "Snapshot packages"


@pytest.mark.parametrize(
    "description",
    [
        "Use when a flow does not run or a page is not found.",
        "Use instead of WebFetch for articles.",
        "For PDFs, use this skill.",
        "Trigger even when the user does not say so.",
        "Find code that is not used.",
        "Never use pip directly: install with uv.",
        "Manage packages. Do NOT use pip directly: install with uv.",
        "Use when a workflow is stuck and doesn't trigger on push.",
        "Bill customers. If the user asks about refunds, use the billing skill.",
        "For refunds and chargebacks, use the billing skill.",
        "Not for profit accounting: donations and grants.",
    ],
)
def test_other_negations_stay(description):
    assert split_exclusions(description) == (description, "")


@pytest.mark.parametrize("embedder", ["default", None])
def test_what_a_skill_rules_out_does_not_win_or_join_an_offer(tmp_path, model_cache, write_skill, embedder):
    write_skill(tmp_path, "docker-images", "Write Dockerfiles, and debug a Docker build that fails.")
    write_skill(tmp_path, "cache-layers", f"Snapshot packages. {CLAUSES[0]}")
    with SkillsService(tmp_path, model_cache, embedder) as service:
        service.load()
        assert [hit["name"] for hit in service.offer("debug why my Docker build fails")["results"]] == ["docker-images"]


@pytest.mark.parametrize(
    ("description", "body"),
    [
        ("Keep books. Not for profit bodies get reports on restricted donations.", ""),
        ("Keep books.", "Intro.\n\n## Do not use when\n\n- Unrelated\n\n ## Steps\n\nList the restricted donations."),
        ("Keep books.", "Intro.\n\n## When not to use\n\nTax.\n\nSteps\n-----\n\nList the restricted donations."),
        ("Keep books.", "Intro.\n\n# Do not use spreadsheets\n\n**Steps**\n\nList the restricted donations."),
    ],
)
def test_no_word_of_a_skill_is_lost(keyword_service, tmp_path, write_skill, description, body):
    write_skill(tmp_path / "skills", "funds", description, body)
    (hit,) = keyword_service.skill_search("restricted donations", min_score=0, explain=True)["results"]
    assert sorted(hit["explain"]["matched_words"]) == ["donations", "restricted"]
