"""Guards on the sample skills, whose queries took no part in fitting the weights."""

import json
import random
import shutil
from pydoc_data.topics import topics
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.data import FIXTURES, read_queries
from skillsearch import SkillsService
from skillsearch.ranking.analyzer import text_terms
from skillsearch.ranking.query import parse_query
from skillsearch.ranking.ranker import DEFAULT_FLOOR

QUERIES = read_queries(FIXTURES)
both_modes = pytest.mark.parametrize("mode", ["hybrid", "keyword"])


def names(service, query, **options):
    return [hit["name"] for hit in service.skill_search(query, **options)["results"]]


def hit_rate(service, rows):
    return mean(names(service, row["query"])[:1] == row["relevant"][:1] for row in rows)


def silence(service, rows=QUERIES["nomatch"]):
    return mean(not names(service, row["query"]) for row in rows)


@pytest.mark.parametrize(
    ("mode", "kind", "least"),
    [
        ("hybrid", "prompts", 0.9),
        ("hybrid", "short", 0.9),
        ("hybrid", "paraphrase", 0.5),
        ("hybrid", "crosslingual", 0.8),
        ("keyword", "prompts", 0.9),
        ("keyword", "short", 0.9),
    ],
)
def test_hit_rate(sample_services, mode, kind, least):
    assert hit_rate(sample_services[mode], QUERIES[kind]) >= least


@pytest.mark.parametrize(("mode", "least"), [("hybrid", 0.9), ("keyword", 0.7)])
def test_small_talk_gets_an_empty_list(sample_services, mode, least):
    assert silence(sample_services[mode]) >= least


@pytest.mark.parametrize(("mode", "least"), [("hybrid", 0.4), ("keyword", 0.25)])
def test_many_tasks_that_no_skill_covers_get_an_empty_list(sample_services, mode, least):
    """These were written for other skills, and a few of them do half fit a sample one."""
    tasks = read_queries(FIXTURES.parent / "benchmarks")["prompts"]
    assert silence(sample_services[mode], tasks) >= least


@both_modes
@pytest.mark.parametrize("words", [50, 300, 3000])
def test_pasted_text_does_not_push_the_right_skill_under_the_floor(sample_services, mode, words):
    manual = " ".join(topics.values()).split()
    scores = []
    for number, row in enumerate(QUERIES["prompts"]):
        query = f"{row['query']}\n\n{' '.join(manual[500 * number :][:words])}"
        best = sample_services[mode].skill_search(query, min_score=0)["results"][0]
        scores += [best["score"]] if best["name"] in row["relevant"] else []
    assert mean(score >= DEFAULT_FLOOR for score in scores) >= 0.95


@pytest.mark.parametrize("size", [1, 2, 10])
def test_the_floor_works_in_a_tiny_project(sample_skills, model_cache, tmp_path, size):
    chosen = random.Random(size).sample(sorted(sample_skills.iterdir()), size)
    for folder in chosen:
        shutil.copytree(folder, tmp_path / folder.name)
    own = [row for row in QUERIES["prompts"] + QUERIES["short"] if (tmp_path / row["relevant"][0]).exists()]
    with SkillsService(tmp_path, model_cache) as service:
        service.load()
        assert silence(service) >= 0.9
        assert hit_rate(service, own) >= 0.9


@pytest.mark.parametrize("model", ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"])
def test_scores_and_the_floor_adapt_to_another_model(sample_skills, model):
    with SkillsService(sample_skills, embedder=f"sentence-transformers:{model}") as service:
        service.load()
        assert silence(service) >= 0.85
        assert hit_rate(service, QUERIES["prompts"]) >= 0.9
        assert hit_rate(service, QUERIES["paraphrase"]) >= 0.3


def test_the_demo_queries(sample_services):
    service, unshared = sample_services["hybrid"], "blind people cannot buy from our shop"
    assert names(service, "how should I review a pull request?")[0] == "code-review"
    assert names(service, "慢查询怎么排查")[0] == "db-ops-sop"
    assert names(service, unshared)[0] == "accessibility-audit"
    assert not set(text_terms(unshared)) & set(
        text_terms(service.skills["accessibility-audit"].path.read_text("utf-8"))
    )
    assert unshared in (FIXTURES.parent / "Makefile").read_text("utf-8")


@both_modes
def test_a_name_ranks_first_however_it_is_typed(sample_services, mode):
    service, chance = sample_services[mode], random.Random(0)
    for name in service.skills:
        first, *others = name.split("-")
        at = chance.randrange(len(name) - 1)
        typos = [name[:at] + name[at + 1 :], name[:at] + "q" + name[at + 1 :], name[:at] + "q" + name[at:]]
        typos.append(name[:at] + name[at + 1] + name[at] + name[at + 2 :])
        for query in [name, name.upper(), name.replace("-", " "), first + "".join(map(str.title, others)), *typos]:
            assert names(service, query)[:1] == [name], query


@both_modes
@pytest.mark.parametrize(
    ("query", "name"),
    [("pullRequest", "code-review"), ("kuberntes pod", "kubernetes-debugging"), ("postmortme", "incident-response")],
)
def test_a_typo_or_an_identifier_still_finds_the_skill(sample_services, mode, query, name):
    assert names(sample_services[mode], query)[0] == name


def test_a_short_real_word_is_not_taken_for_a_typo(sample_services):
    assert names(sample_services["keyword"], "predict the tides") == []


def test_the_exact_name_beats_its_other_spellings(keyword_service, tmp_path, write_skill):
    spellings = ["pdf-tool", "pdf_tool", "pdftool", "pdf-tools", "the"]
    for name in spellings:
        write_skill(tmp_path / "skills", name)
    assert [names(keyword_service, name)[0] for name in spellings] == spellings


@pytest.mark.parametrize("embedder", ["default", None])
@pytest.mark.parametrize(("glue", "repeats"), [(" ", 1), (", ", 30), (" ", 1000), (". How do I do a ", 30)])
def test_a_stuffed_body_does_not_win(sample_skills, model_cache, tmp_path, write_skill, embedder, glue, repeats):
    rows = QUERIES["short"][::2]
    write_skill(tmp_path, "aaa", "Water the office plants.", (glue.join(row["query"] for row in rows) + "\n") * repeats)
    with SkillsService([sample_skills, tmp_path], model_cache, embedder) as service:
        service.load()
        assert [row["query"] for row in rows if names(service, row["query"])[:1] == ["aaa"]] == []


def test_ties_go_by_name_in_whatever_order_the_skills_came(keyword_service, tmp_path, write_skill):
    twins = [f"twin{number:02}" for number in range(60)]
    for batch in (twins[30:], twins[:30]):
        for name in batch:
            write_skill(tmp_path / "skills", name, "Sharpen a chisel.")
        keyword_service.load()
    assert names(keyword_service, "sharpen chisel") == twins[:5]


def test_the_snippet_is_the_best_passage(keyword_service, tmp_path, write_skill):
    filler = "Keep the workshop swept and the lights on while you work.\n\n" * 60
    body = f"{filler}The wheel turns.\n\n{filler}To true a buckled wheel, tighten the opposite spokes.\n\n{filler}"
    write_skill(tmp_path / "skills", "bicycle", "Repair a bicycle wheel.", body)
    (hit,) = keyword_service.skill_search("buckled wheel spokes")["results"]
    assert "To true a buckled wheel, tighten the opposite spokes." in hit["snippet"]


def test_explain_accounts_for_the_order(sample_services):
    service = sample_services["hybrid"]
    hits = service.skill_search("the site fell over, who do I wake up?", min_score=0, explain=True)["results"]
    rank_scores = [sum(hit["explain"]["merit"].values()) for hit in hits]
    assert hits[0]["explain"]["ranked by"] == "words and meaning"
    assert [rank_scores[0] - merit for merit in rank_scores] == pytest.approx(
        [h["explain"]["behind the best"] for h in hits], abs=0.01
    )
    assert "explain" not in service.skill_search("review")["results"][0]


def test_decisive_words_skip_the_encoder_and_the_mode_stays_hybrid(sample_services):
    result = sample_services["hybrid"].skill_search("pod stuck in CrashLoopBackOff", explain=True)
    assert (result["mode"], result["results"][0]["explain"]["ranked by"]) == ("hybrid", "words")


WORDS = st.sampled_from(["review ", "slow query ", "`", "```", "代码", "git-recovery", "\ud800", "\0", "-"])


@both_modes
@given(st.lists(WORDS | st.text(max_size=8), min_size=1, max_size=6).map("".join).filter(str.strip), st.integers(1, 40))
def test_any_query_gets_ordered_scores(sample_services, mode, query, top_k):
    result = json.loads(json.dumps(sample_services[mode].skill_search(query, top_k, min_score=0, explain=True)))
    scores = [hit["score"] for hit in result["results"]]
    assert scores == sorted(scores, reverse=True)
    assert all(0 <= score <= 1 for score in scores)
    assert result["count"] == len({hit["name"] for hit in result["results"]}) <= top_k


@pytest.mark.parametrize(
    ("recipe", "asked", "own_request"),
    [
        (
            "Para cuando el usuario quiere una receta de la abuela con los ingredientes que tiene en su cocina.",
            "¿Qué puedo hacer para que los pods de Kubernetes no se caigan en el despliegue con una imagen?",
            "¿Qué receta puedo hacer con los ingredientes que tengo?",
        ),
        (
            "Wenn der Nutzer ein Rezept für die Zutaten will, die er noch im Schrank hat, und das nicht lange dauert.",
            "Warum starten die Pods in Kubernetes nicht, wenn ich ein Image für das Deployment und den Dienst baue?",
            "Ich brauche ein Rezept für die Zutaten im Schrank",
        ),
        (
            "Pour trouver une recette avec les restes qui sont dans le frigo, et la liste des courses de la semaine.",
            "Pourquoi les pods qui sont dans le cluster Kubernetes et la sonde des services plantent avec une image ?",
            "Je veux une recette avec les restes du frigo",
        ),
    ],
)
def test_a_skill_does_not_win_a_request_by_sharing_its_language(
    sample_skills, keyword_service, write_skill, tmp_path, recipe, asked, own_request
):
    shutil.copytree(sample_skills, tmp_path / "skills", dirs_exist_ok=True)
    write_skill(tmp_path / "skills", "cooking", recipe, recipe)
    assert names(keyword_service, asked, min_score=0)[0] == "kubernetes-debugging"
    assert names(keyword_service, own_request)[0] == "cooking"


@pytest.mark.parametrize("query", ["is the MIT licence DES", "what is in the de and la locales of this app?"])
def test_english_keeps_words_that_are_function_words_elsewhere(query):
    assert [term.text for term in parse_query(query).terms] == text_terms(query)
