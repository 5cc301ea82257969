import pytest

from tests.routing.fixtures import add_skill, learner, project, service  # noqa: F401


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    import agents

    agents.set_trace_provider(agents.tracing.provider.DefaultTraceProvider())  # one with no exporter
    agents.set_tracing_disabled(True)
    for name in ("DO_NOT_TRACK", "PYDANTIC_AI_NO_VERSION_CHECK", "PYDANTIC_AI_NO_BANNER"):
        monkeypatch.setenv(name, "1")
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
