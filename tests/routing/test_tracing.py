import logging

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from skillsearch import SkillRouter
from skillsearch.routing import tracing
from skillsearch.sdk import hook
from tests.routing.fixtures import NONSENSE, REVIEW


@pytest.fixture
def spans(monkeypatch):
    """Gives the spans so far. The global provider can be set only once in a process."""
    exporter = InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    tracing._tracer.cache_clear()
    yield exporter.get_finished_spans
    tracing._tracer.cache_clear()


def facts(span):
    return {key.removeprefix("skillsearch."): value for key, value in span.attributes.items()}


def test_a_turn_and_a_load_are_spans_with_no_message_text(service, spans, caplog):
    events = []
    hook("routed")(events.append)
    router = SkillRouter(service, agent_name="reviewer", top_k=1)
    with caplog.at_level(logging.DEBUG, "skillsearch"):
        route = router.smart_route(f"{REVIEW} for Wilhelmina", listing=True)
        router.load_skill("code-review")
        router.load_skill("Wilhelmina")
    turn, load, refused = spans()
    assert [span.name for span in spans()] == ["skillsearch.route", "skillsearch.load", "skillsearch.load"]
    assert facts(turn) == {
        "routing_id": route["routing_id"],
        "agent_name": "reviewer",
        "skills": ("code-review",),
        "scores": (route["skills"][0]["score"],),
        "mode": "keyword",
        "listed": len(service.visible),
    }
    assert facts(load).items() >= {"routing_id": route["routing_id"], "skill": "code-review"}.items()
    assert facts(refused)["error"] == "NotFoundError"
    assert "Wilhelmina" not in "".join(span.to_json() for span in spans()) + caplog.text
    for key, value in facts(turn).items():
        value = list(value) if isinstance(value, tuple) else value
        assert events[0][key] == value
        assert f"{key!r}: {value!r}" in caplog.text


@pytest.mark.parametrize(
    ("message", "options", "reason"),
    [
        (NONSENSE, {}, "no_fit"),
        (" ", {}, "no_request"),
        (REVIEW, {"allow": "nothing"}, "no_skills"),
        (REVIEW, {"menu_token_budget": 1}, "over_budget"),
        (REVIEW, {}, "already_sent"),
    ],
)
@pytest.mark.parametrize("listing", [False, True])
def test_a_silent_turn_says_why(service, spans, message, options, reason, listing):
    router = SkillRouter(service, **options)
    first = router.smart_route(message, listing=listing)
    assert router.smart_route(message, context=[first["prompt"]], listing=listing)["prompt"] == ""
    assert facts(spans()[-1])["silence"] == reason
