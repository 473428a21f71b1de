import pytest

import fovea
from tests.clients.python.support import serve
from tests.support.program import QWEN


@pytest.fixture(scope="session")
def qwen():
    with serve(QWEN, max_request_bytes="8MiB", batch_patches=64) as server:
        yield server
    assert server.process.returncode == 0


@pytest.fixture
def client(qwen):
    with fovea.Client(qwen.endpoint) as client:
        yield client
