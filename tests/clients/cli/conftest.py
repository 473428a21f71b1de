import socket

import pytest

from tests.pipeline.media.support import need_module, run_tool
from tests.server.conftest import serve, servers, waiting
from tests.support.program import QWEN, on_cpu

__all__ = ["serve", "waiting"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    for start in servers(tmp_path_factory):
        yield start()


@pytest.fixture(params=["model", "shared memory", "socket"])
def source(request, server):
    remote = ["--server", server.endpoint]
    return {"model": on_cpu(QWEN), "shared memory": remote, "socket": [*remote, "--no-shm"]}[request.param]


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """Four seconds, at ten frames each."""
    need_module("ffmpeg")
    path = tmp_path_factory.mktemp("video") / "clip.mp4"
    run_tool(
        "ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc2=s=96x64:r=10:d=4", "-c:v", "libx264", path
    )
    return path


@pytest.fixture
def silent_endpoint():
    """A port of our own, where nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
