import pytest

from tests.support.api import ANY_PORT
from tests.support.server import serving


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    settings = {"api": ANY_PORT, "max_items": 8}
    with serving(tmp_path_factory.mktemp("server") / "log", "dinov2", settings) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """A server of a model without a text tower, which the tests of one file share."""
    yield shared_server
    shared_server.hang_up()


@pytest.fixture
def api(server):
    return server.api()


@pytest.fixture
def holding(serve):
    """Starts a server that holds requests until its batch of 160 patches is full. WIDE has 80."""
    usual = {"api": ANY_PORT, "batch_wait_ms": "1min", "batch_patches": 160, "drain_timeout_ms": "1min"}
    return lambda **settings: serve(**usual | settings)
