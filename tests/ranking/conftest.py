import json
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[2] / "fixtures"


def read_sets(folder):
    return {path.stem: [*map(json.loads, path.read_bytes().splitlines())] for path in folder.glob("*.jsonl")}


@pytest.fixture(scope="session")
def queries():
    """Labelled requests for the sample skills, by kind. The weights were not fitted on them."""
    return read_sets(FIXTURES / "queries")


@pytest.fixture(scope="session")
def messages():
    """Pastes, hosts' wrappers and turns that need no skill. The weights were not fitted on them."""
    return read_sets(FIXTURES / "messages")


@pytest.fixture(scope="session")
def fitting_queries():
    """Requests for other skills than the sample ones, and turns that need none. The weights were fitted on them."""
    return read_sets(FIXTURES.parent / "benchmarks/queries")


@pytest.fixture(params=["hybrid", "keyword"])
def mode(request):
    return request.param


@pytest.fixture
def service(sample_services, mode):
    return sample_services[mode]
