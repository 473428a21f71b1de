"""The fixtures that several folders share. The rest of the harness is in tests/support."""

import socket
from contextlib import ExitStack

import pytest

from tests.support import media, needs
from tests.support.server import serving

pytest_plugins = ["tests.support.skips"]


@pytest.fixture
def serve(tmp_path_factory):
    """Starts servers for one test, each of which must then stop cleanly."""
    with ExitStack() as stack:

        def start(model="qwen3_vl", ready=True, wrapper=(), **settings):
            log = tmp_path_factory.mktemp("server") / "log"
            return stack.enter_context(serving(log, model, settings, ready, wrapper))

        yield start


@pytest.fixture(scope="module")
def shared_qwen(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server") / "log", "qwen3_vl", {}) as server:
        yield server


@pytest.fixture
def qwen(shared_qwen):
    """A server with the default settings, which the tests of one file share."""
    yield shared_qwen
    shared_qwen.hang_up()


@pytest.fixture
def waiting(serve):
    """A server that holds requests for as long as its batch of 160 patches is not full. WIDE has 80."""
    return serve(batch_wait_ms="1min", batch_patches=160, drain_timeout_ms="1min")


@pytest.fixture
def silent_endpoint():
    """A port that stays reserved throughout the test, and where nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(scope="session")
def video():
    """Four seconds, at ten frames each."""
    needs.need_module("ffmpeg")
    return media.encoded("clip.mp4", "testsrc2=s=96x64:r=10:d=4", "-c:v libx264")
