from tests.routing.fixtures import add_skill, learner, project, service  # noqa: F401
