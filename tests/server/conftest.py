from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from tests.support.server import Server

Serve = Callable[..., Server]


def servers(folders: pytest.TempPathFactory) -> Iterator[Serve]:
    with ExitStack() as stack:

        def start(model: str = "qwen3_vl", ready: bool = True, **settings: object) -> Server:
            server = Server(folders.mktemp("server") / "log", model, settings)
            stack.callback(server.stop)
            if ready:
                server.wait_ready()
            return server

        yield start


@pytest.fixture
def serve(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Serve]:
    """Starts servers for one test, each of which must then stop cleanly."""
    yield from servers(tmp_path_factory)


@pytest.fixture(scope="module")
def shared_qwen(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    for start in servers(tmp_path_factory):
        yield start()


@pytest.fixture
def qwen(shared_qwen: Server) -> Iterator[Server]:
    """A server with the default settings, which the tests of one file share."""
    yield shared_qwen
    shared_qwen.hang_up()


@pytest.fixture
def waiting(serve: Serve) -> Server:
    """A server that holds requests for as long as its batch of 160 patches is not full. WIDE has 80."""
    return serve(batch_wait_ms="1min", batch_patches=160, drain_timeout_ms="1min")
