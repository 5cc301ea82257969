"""Offers through a conversation, with the real model. None of these messages took part in the fit."""

import shutil

import pytest

from skillsearch import SkillRouter, SkillsService
from skillsearch.ranking import conversation

SLOW_QUERY = "the postgres query on our invoices table is slow, please optimize it with an index"
PODS = "our kubernetes pods keep restarting with CrashLoopBackOff"


@pytest.fixture(scope="module", params=["default", None], ids=["hybrid", "keyword"])
def service(request, sample_skills, model_cache, tmp_path_factory, write_skill):
    root = shutil.copytree(sample_skills, tmp_path_factory.mktemp("conversation") / "skills")
    description = "Write multi-stage Dockerfiles, with a stage for building and one for staging or production."
    write_skill(root, "multi-stage-dockerfile", description, "Name each stage. Copy only the build's output.")
    write_skill(root, "slack", "Post and read messages in Slack.", frontmatter="triggers: [ping them, 🚀, standup]")
    with SkillsService(root, model_cache, request.param) as service:
        service.load()
        yield service


def offered(service, *messages, **options):
    return [hit["name"] for hit in service.offer(messages[-1], messages[:-1], **options)["results"]]


@pytest.mark.parametrize(
    "follow_up",
    [
        "yes, do that please",
        "now the same for the staging db",
        "it's still slow",
        "sí, adelante",
        "好的，继续吧",
        "давай",
    ],
)
def test_a_follow_up_keeps_the_skill_in_hand(service, follow_up):
    assert offered(service, SLOW_QUERY) == ["db-ops-sop"]
    assert offered(service, SLOW_QUERY, follow_up) == ["db-ops-sop"]


def test_it_stays_through_several_turns_thanks_and_a_hosts_message(service):
    turns = ["yes", "thank you", "<task-notification>done</task-notification>", "", "go on", "ok, the other one too"]
    assert offered(service, SLOW_QUERY, *turns) == ["db-ops-sop"]
    assert offered(service, SLOW_QUERY, PODS, *turns) == ["kubernetes-debugging"]


@pytest.mark.parametrize(
    "message", ["thanks a million", "muchísimas gracias", "<task-notification>x</task-notification>"]
)
def test_thanks_and_a_hosts_message_get_nothing(service, message):
    assert offered(service, SLOW_QUERY, message) == []


def test_a_new_request_drops_the_skills_in_hand(service):
    assert offered(service, SLOW_QUERY, "yes", PODS) == offered(service, PODS) == ["kubernetes-debugging"]
    assert offered(service, SLOW_QUERY, PODS, "yes, do that please") == ["kubernetes-debugging"]
    assert offered(service, SLOW_QUERY, "ok, use git-recovery") == ["git-recovery"]


def test_a_new_subject_without_a_skill_drops_it_for_good(service):
    subject = "what is the tallest waterfall in South America, and which country has the longest coastline?"
    assert offered(service, SLOW_QUERY, subject) == []
    assert offered(service, SLOW_QUERY, subject, "yes, do that please") == []


def test_history_cannot_bring_back_a_skill_outside_the_view(service):
    view = service.view(lambda skill: skill.name != "db-ops-sop")
    assert "db-ops-sop" not in offered(view, SLOW_QUERY, "yes, do that please")


def test_the_router_passes_the_history_and_remembers_none(service):
    router = SkillRouter(service)
    router.smart_route(SLOW_QUERY)
    assert router.smart_route("yes, do that please")["skills"] == []
    assert "db-ops-sop" in router.smart_route("yes, do that please", history=[SLOW_QUERY])["prompt"]


@pytest.mark.parametrize("answer", ["three", "ana@example.org", "42", "the second one", "slack", "Slack."])
def test_an_answer_is_no_new_subject(service, answer):
    assert offered(service, SLOW_QUERY, answer) == ["db-ops-sop"]
    assert offered(service, SLOW_QUERY, answer, "yes, do that please") == ["db-ops-sop"]


def test_an_everyday_name_asks_for_its_skill_unless_it_may_be_an_answer(service):
    assert offered(service, "slack") == ["slack"]
    assert offered(service, "good morning", "slack") == ["slack"]
    assert offered(service, SLOW_QUERY, "/slack")[0] == "slack"
    assert offered(service, SLOW_QUERY, "git-recovery")[0] == "git-recovery"


@pytest.mark.parametrize("message", ["ping them", "Ping them!", " 🚀 "])
def test_a_message_that_is_a_keyword_offers_its_skill(service, message):
    (best, *_) = service.offer(message, [SLOW_QUERY], explain=True)["results"]
    assert (best["name"], best["explain"]["ranked_by"]) == ("slack", "keyword")
    assert "slack" not in offered(service.view(lambda skill: skill.name != "slack"), message)


def test_a_keyword_follows_an_edit(keyword_service, tmp_path, write_skill):
    for number in range(3):
        write_skill(tmp_path / "skills", f"other{number}", frontmatter="keywords: [a b, c]")
    for keyword, wanted in (("do it", ["zed"]), ("go on", [])):
        write_skill(tmp_path / "skills", "zed", frontmatter=f"keywords: [x y, {keyword}]")
        keyword_service.load()
        assert offered(keyword_service, "do it") == wanted


def test_a_complaint_ends_a_skill_in_hand(service):
    assert offered(service, SLOW_QUERY, "no, don't use db-ops-sop") == []
    assert offered(service, SLOW_QUERY, "no, don't use db-ops-sop", "yes, do that please") == []


def test_a_new_need_comes_before_the_skills_in_hand(service):
    assert offered(service, "use db-ops-sop", "ok and write the release notes for it too", top_k=1) == ["release-notes"]


def test_a_follow_up_keeps_only_what_was_probable(service):
    request = f"{SLOW_QUERY}, it fails a test"
    first = service.offer(request, min_score=0)["results"]
    assert first[1]["score"] < 0.5
    after = service.offer("yes, do that please", [request], min_score=0)["results"]
    assert after[0] == first[0]
    assert first[1] not in after


def test_each_message_of_a_conversation_is_ranked_once(service, monkeypatch):
    ranked = []
    original = conversation.offer
    monkeypatch.setattr(
        conversation, "offer", lambda request, *rest: ranked.append(request) or original(request, *rest)
    )
    messages = [f"{PODS} on node 7", *(f"yes, do number {number}" for number in range(30))]
    results = [offered(service.view(), *messages[:end]) for end in range(1, len(messages) + 1)]
    assert len(ranked) == len(messages)
    assert results[12] == ["kubernetes-debugging"]
    service._index.current().turns.clear()
    assert [offered(service, *messages[:end]) for end in (13, 31)] == [results[12], results[30]]


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([""], "no request"),
        (["<task-notification>x</task-notification>"], "no request"),
        (["is it worth keeping that check at all"], "low score"),
        (["stop suggesting git-recovery"], "complaint"),
        ([SLOW_QUERY, "thanks a million"], "thanks"),
    ],
)
def test_an_empty_offer_says_why(service, messages, reason):
    result = service.offer(messages[-1], messages[:-1], explain=True)
    assert (result["results"], result["explain"]["reason"]) == ([], reason)
    assert "explain" not in service.offer(messages[-1], messages[:-1])


def test_the_nearest_skill_of_an_empty_offer_comes_at_its_score(service):
    message = "is it worth keeping that check at all"
    why = service.offer(message, explain=True)["explain"]
    assert why["score"] < why["min_score"]
    assert offered(service, message, min_score=why["score"] - 1e-4)[0] == why["nearest"]
