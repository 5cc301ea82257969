from tests.servers.conftest import no_model, project, skills  # noqa: F401
