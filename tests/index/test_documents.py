import pytest

from skillsearch import SkillsService
from skillsearch.index.documents import without_exclusions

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
def test_a_clause_that_rules_out_is_dropped(clause):
    assert (
        without_exclusions(f"Snapshot packages. {clause} Use for sandboxes.") == "Snapshot packages. Use for sandboxes."
    )


def test_the_start_of_its_sentence_stays():
    assert without_exclusions("Snapshot packages; not for Docker.") == "Snapshot packages"


@pytest.mark.parametrize(
    "description",
    [
        "Use when a flow does not run or a page is not found.",
        "Use instead of WebFetch for articles.",
        "For PDFs, use this skill.",
        "Trigger even when the user does not say so.",
        "Find code that is not used.",
    ],
)
def test_other_negations_stay(description):
    assert without_exclusions(description) == description


@pytest.mark.parametrize("embedder", ["default", None])
def test_what_a_skill_rules_out_changes_no_score(tmp_path, model_cache, write_skill, embedder):
    write_skill(tmp_path, "docker-images", "Write Dockerfiles and fix container builds.")
    filler, results = "Copy the packages to the store, and note their versions.\n" * 25, []
    section = "\n## When not to use\n\n- To debug why a Docker build fails\n"
    for description, body in (("Snapshot packages.", filler), (f"Snapshot packages. {CLAUSES[0]}", filler + section)):
        write_skill(tmp_path, "cache-layers", description, body)
        with SkillsService(tmp_path, model_cache, embedder) as service:
            service.load()
            hits = service.skill_search("debug why my Docker build fails", min_score=0)["results"]
            results.append({hit["name"]: pytest.approx(hit["score"], abs=0.01) for hit in hits})
            assert hits[0]["name"] == "docker-images"
    assert {name: score.expected for name, score in results[0].items()} == results[1]
