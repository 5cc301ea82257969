"""Searching the sample skills."""

import json
import math
import random
import shutil
from pydoc_data.topics import topics
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillsearch import SkillsService
from skillsearch.ranking import search
from skillsearch.ranking.analyzer import text_terms


def names(service, query, **options):
    return [hit["name"] for hit in service.skill_search(query, **options)["results"]]


def hit_rate(service, rows):
    return mean(names(service, row["query"])[:1] == row["relevant"][:1] for row in rows)


def silence(service, rows):
    return mean(not names(service, row["query"]) for row in rows)


@pytest.mark.parametrize(
    ("mode", "kind", "least"),
    [
        ("hybrid", "prompts", 0.9),
        ("hybrid", "short", 0.9),
        ("hybrid", "paraphrase", 0.75),
        ("hybrid", "crosslingual", 0.8),
        ("keyword", "prompts", 0.9),
        ("keyword", "short", 0.9),
    ],
)
def test_hit_rate(sample_services, queries, mode, kind, least):
    assert hit_rate(sample_services[mode], queries[kind]) >= least


@pytest.mark.parametrize(("mode", "least"), [("hybrid", 0.9), ("keyword", 0.7)])
def test_small_talk_gets_an_empty_list(sample_services, queries, mode, least):
    assert silence(sample_services[mode], queries["nomatch"]) >= least


@pytest.mark.parametrize("words", [50, 300, 3000])
def test_a_pasted_document_does_not_hide_the_right_skill(service, queries, words):
    manual = " ".join(topics.values()).split()
    rows = [
        row | {"query": f"{row['query']}\n\n{' '.join(manual[500 * number :][:words])}"}
        for number, row in enumerate(queries["prompts"])
    ]
    assert hit_rate(service, rows) >= 0.85


@pytest.mark.parametrize("size", [1, 2, 10])
def test_the_floor_works_in_a_tiny_project(sample_skills, queries, model_cache, tmp_path, size):
    chosen = random.Random(size).sample(sorted(sample_skills.iterdir()), size)
    for folder in chosen:
        shutil.copytree(folder, tmp_path / folder.name)
    own = [row for row in queries["prompts"] + queries["short"] if (tmp_path / row["relevant"][0]).exists()]
    with SkillsService(tmp_path, model_cache) as service:
        service.load()
        assert silence(service, queries["nomatch"]) >= 0.85
        assert hit_rate(service, own) >= 0.9


def test_the_demo_queries(sample_services, sample_skills):
    service = sample_services["hybrid"]
    unshared = "blind people cannot buy from our shop"
    assert names(service, "how should I review a pull request?")[0] == "code-review"
    assert names(service, "慢查询怎么排查")[0] == "db-ops-sop"
    assert names(service, unshared)[0] == "accessibility-audit"
    assert not set(text_terms(unshared)) & set(
        text_terms(service.skills["accessibility-audit"].path.read_text("utf-8"))
    )
    assert unshared in (sample_skills.parents[1] / "Makefile").read_text("utf-8")


def test_a_name_ranks_first_however_it_is_typed(sample_services, mode):
    service = sample_services[mode]
    chance = random.Random(0)
    for name in service.skills:
        first, *others = name.split("-")
        at = chance.randrange(len(name) - 1)
        typos = [name[:at] + name[at + 1 :], name[:at] + "q" + name[at + 1 :], name[:at] + "q" + name[at:]]
        typos.append(name[:at] + name[at + 1] + name[at] + name[at + 2 :])
        for query in [name, name.upper(), name.replace("-", " "), first + "".join(map(str.title, others)), *typos]:
            assert names(service, query)[:1] == [name], query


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
def test_a_stuffed_body_does_not_win(
    sample_skills, queries, model_cache, tmp_path, write_skill, embedder, glue, repeats
):
    rows = queries["short"][::2]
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
    totals = [sum(hit["explain"]["features"].values()) for hit in hits]
    assert hits[0]["explain"]["ranked_by"] == "words and meaning"
    assert [totals[0] - total for total in totals] == pytest.approx([h["explain"]["margin"] for h in hits], abs=0.01)
    assert 1 / (1 + math.exp(-sum(hits[0]["explain"]["evidence"].values()))) == pytest.approx(
        hits[0]["score"], abs=0.01
    )
    assert "explain" not in service.skill_search("review")["results"][0]


def test_explain_gives_words_as_they_were_typed(service):
    why = service.skill_search("Debugging the Pods of a zeppelin", explain=True)["results"][0]["explain"]
    assert why["query_words"] == ["Debugging", "Pods", "zeppelin"]
    assert sorted(why["matched_words"]) == ["Debugging", "Pods"]


def test_only_a_search_of_a_large_catalog_skips_the_encoder(sample_services, monkeypatch):
    def ranked_by(ask, query="pod stuck in CrashLoopBackOff"):
        result = ask(query, explain=True)
        assert result["mode"] == "hybrid"
        return result["results"][0]["explain"]["ranked_by"]

    service = sample_services["hybrid"]
    assert ranked_by(service.skill_search) == "words and meaning"
    monkeypatch.setattr(search, "LARGE_CATALOG", len(service.skills))
    assert ranked_by(service.skill_search) == "words"
    assert ranked_by(service.skill_search, "the site fell over, who do I wake up?") == "words and meaning"
    assert ranked_by(service.offer) == "words and meaning"


WORDS = st.sampled_from(
    [
        "review ",
        "slow query ",
        "`",
        "```",
        "代码",
        "git-recovery",
        "\ud800",
        "\0",
        "-",
        "\n",
        "<a_b>",
        "</a_b>",
        ". ",
        "don't ",
        "http://",
        "a/b.c ",
        ", then fix ",
    ]
)


@pytest.mark.parametrize("method", ["skill_search", "offer"])
@given(st.lists(WORDS | st.text(max_size=8), min_size=1, max_size=6).map("".join).filter(str.strip), st.integers(1, 40))
def test_any_query_gets_ordered_scores(service, method, query, top_k):
    result = json.loads(json.dumps(getattr(service, method)(query, top_k=top_k, min_score=0, explain=True)))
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
