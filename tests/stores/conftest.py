import pytest

from tests.stores.chroma_server import ChromaServer


@pytest.fixture(scope="session")
def chroma_server(tmp_path_factory):
    """One server for the whole run. Leave it running."""
    with ChromaServer(tmp_path_factory.mktemp("chroma")) as server:
        yield server
