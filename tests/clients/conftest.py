import itertools
import tempfile
from contextlib import ExitStack, closing

import pytest

pytest.register_assert_rewrite("tests.clients.drivers")

from tests.clients.drivers import CDriver, PythonDriver  # noqa: E402
from tests.clients.scripted_server import ScriptedServer  # noqa: E402


@pytest.fixture
def scripted():
    """Starts scripted servers for one test.

    They listen on paths unless told otherwise, since another process could take a port during a restart.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())  # tmp_path may be too long for a socket
        serials = itertools.count()

        def start(*script, endpoint=None, **facts):
            server = ScriptedServer(endpoint or f"ipc://{folder}/{next(serials)}", *script, **facts)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture(params=[CDriver, PythonDriver], ids=lambda kind: kind.name)
def driver(request, scripted):
    """Runs the test once for each client."""
    with closing(request.param()) as driver:
        yield driver


@pytest.fixture
def c_driver(scripted):
    with closing(CDriver()) as driver:
        yield driver


@pytest.fixture
def python_driver(scripted):
    with closing(PythonDriver()) as driver:
        yield driver
