import pytest

from tests.support.program import QWEN, on_cpu


@pytest.fixture
def server(qwen):
    return qwen


@pytest.fixture(params=["model", "shared memory", "socket"])
def source(request, server):
    """Each way in which the program can reach a model, as flags."""
    remote = ["--server", server.endpoint]
    return {"model": on_cpu(QWEN), "shared memory": remote, "socket": [*remote, "--no-shm"]}[request.param]
