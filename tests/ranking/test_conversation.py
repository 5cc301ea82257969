"""Offers through a conversation, with the real model. None of these messages took part in the fit."""

import shutil

import pytest

from skillsearch import SkillRouter, SkillsService

SLOW_QUERY = "the postgres query on our invoices table is slow, please optimize it with an index"
PODS = "our kubernetes pods keep restarting with CrashLoopBackOff"


@pytest.fixture(scope="module", params=["default", None], ids=["hybrid", "keyword"])
def service(request, sample_skills, model_cache, tmp_path_factory, write_skill):
    root = shutil.copytree(sample_skills, tmp_path_factory.mktemp("conversation") / "skills")
    description = "Write multi-stage Dockerfiles, with a stage for building and one for staging or production."
    write_skill(root, "multi-stage-dockerfile", description, "Name each stage. Copy only the build's output.")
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
    assert offered(service, PODS, SLOW_QUERY, *turns) == ["db-ops-sop"]


@pytest.mark.parametrize(
    "message", ["thanks a million", "muchísimas gracias", "<task-notification>x</task-notification>"]
)
def test_thanks_and_a_hosts_message_get_nothing(service, message):
    assert offered(service, SLOW_QUERY, message) == []


def test_a_new_request_is_answered_as_if_it_came_first(service):
    assert service.offer(PODS, [SLOW_QUERY, "yes"]) == service.offer(PODS)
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
