"""A log that nobody reads, slow HTTP clients, the process's limits, and threads that do not come back."""

import io
import os
import re
import resource
import signal
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress

import pytest
from PIL import Image

from tests.support import needs
from tests.support.server import MOCK_ROW, Region
from tests.support.waiting import PATIENCE, wait_until

RAW = {"items": [{"type": "raw", "format": "gray", "width": 4, "height": 1}]}  # the event loop plans these
FEW_FILES = ["prlimit", "--nofile=128"]


@pytest.fixture
def piped(serve, tmp_path):
    """A server whose log has filled a pipe, and the pipe."""
    os.mkfifo(tmp_path / "pipe")
    wrapper = ["sh", "-c", 'exec "$@" 2>"$0"', str(tmp_path / "pipe")]
    server = serve("mock", ready=False, wrapper=wrapper, log_level="debug")
    with (tmp_path / "pipe").open() as pipe, server.log_path.open("a", buffering=1) as log:
        while "ready on" not in server.log:
            log.write(next(pipe))
        server.wait_ready()
        client = server.client()
        for _ in range(6000):
            client.send(**{"x" * 64: 1})
        assert all(client.receive().code == "bad_request" for _ in range(6000))
        yield server, pipe


def test_a_log_that_nobody_reads_stops_neither_answers_nor_the_exit(piped):
    server, _ = piped
    assert server.client().ask(b"1 1").code == "ok"
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 0


def test_the_log_tells_how_many_lines_it_dropped(piped):
    written = 0
    while not (dropped := re.search(r"(\d+) lines of the log were dropped", line := next(piped[1]))):
        assert re.fullmatch(r"\S+Z debug a request failed with bad_request: [^\n]*\n", line)
        written += 1
    assert written + int(dropped[1]) == 6000


def trickle(connections, data):
    for connection in connections:
        with suppress(ConnectionError):  # the server has cut it
            connection.sendall(data)


def test_slow_http_clients_do_not_keep_a_probe_out(serve):
    server = serve("mock")
    address = ("127.0.0.1", int(server.logged(r"metrics on \S+:(\d+)")))
    with ExitStack() as stack, ThreadPoolExecutor(1) as thread:
        oldest, *slow = [stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(300)]
        trickle(slow, b"GET /healthz?")
        probe = thread.submit(server.get, "/healthz")
        while wait([probe], timeout=1).not_done:
            trickle(slow, b"x")  # so that no idle time-out makes room for the probe
        assert probe.result()[0] == 200 and oldest.recv(100) == b""
        for recent in slow[-1], slow[-50]:
            recent.sendall(b" HTTP/1.0\r\n\r\n")
            assert b" 200 " in recent.recv(100)


def test_a_reply_beyond_the_file_size_limit_goes_through_the_socket(serve):
    server = serve("mock", wrapper=["prlimit", f"--fsize={1 << 20}"])
    region, client = server.region(), server.client()
    assert client.ask(b"128 7", shm=region.name).frames == [b"\x07" * 128 * MOCK_ROW]
    assert region.read(client.ask(b"1 9", shm=region.name), 0, MOCK_ROW) == b"\x09" * MOCK_ROW


def crowd(stack, family, address):
    for _ in range(300):
        stack.enter_context(socket.socket(family)).connect(address)


@pytest.fixture(scope="module")
def webp():
    needs.need_module("webp")
    file = io.BytesIO()
    Image.new("RGB", (64, 64)).save(file, "WEBP")
    return file.getvalue()


def test_clients_of_shared_memory_cannot_take_every_descriptor(serve, webp):
    server = serve(wrapper=FEW_FILES)
    client = server.client()
    address = client.ask(op="info").header["shm_socket"]
    with ExitStack() as stack:
        crowd(stack, socket.AF_UNIX, address.replace("@", "\0"))
        with pytest.raises(ValueError, match="unpack"):  # it got no file
            Region(address)
        assert server.client().ask(webp).item_codes == ["ok"] and server.get("/healthz")[0] == 200


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_a_burst_of_connections_cannot_take_every_descriptor(serve, tmp_path, webp, transport):
    server = serve(wrapper=FEW_FILES, **({"bind": f"ipc://{tmp_path}/s"} if transport == "ipc" else {}))
    client = server.client()
    client.sync()
    with ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)
        try:
            if transport == "ipc":
                crowd(stack, socket.AF_UNIX, f"{tmp_path}/s")
            else:
                crowd(stack, socket.AF_INET, ("127.0.0.1", int(server.endpoint.rpartition(":")[2])))
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert client.ask(webp).item_codes == ["ok"] and server.get("/healthz")[0] == 200
    assert server.client().ask(webp).item_codes == ["ok"]


def test_a_lack_of_descriptors_is_not_blamed_on_the_file(serve, tmp_path, webp):
    server = serve(bind=f"ipc://{tmp_path}/s")
    client = server.client()
    assert client.ask(b"").item_codes == ["bad_media"]
    usual = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (8, usual[1]))
    try:
        late = server.client()
        late.send(webp)
        assert client.ask(webp).item_codes == ["internal"]
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, usual)
    assert late.receive().item_codes == client.ask(webp).item_codes == ["ok"]


def test_a_stuck_event_loop_fails_the_probes_and_cannot_prevent_the_exit(serve):
    server = serve("mock", drain_timeout_ms=0)
    server.client().send(b"wait", **RAW)
    wait_until(lambda: server.metric('requests_total{op="embed"}') == 1)
    wait_until(lambda: server.get("/healthz") == (503, "the event loop has stopped\n"))
    assert server.get("/readyz")[0] == 503
    server.expected_status = 1


def test_a_thread_that_does_not_come_back_cannot_prevent_the_exit(serve, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "TSAN_OPTIONS", "report_thread_leaks=0"
    )  # the process ends without joining its threads
    server = serve("mock", drain_timeout_ms=50, bind=f"ipc://{tmp_path}/s", shm_socket=tmp_path / "shm")
    client = server.client()
    client.send(b"wait")
    client.sync()
    server.process.terminate()
    assert client.receive().code == "cancelled"
    assert server.process.wait(PATIENCE) == 0 and not any(tmp_path.iterdir())
