from tests.routing.fixtures import add_skill, project, service  # noqa: F401
