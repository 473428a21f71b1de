"""How the Python client chooses and retries, against scripted servers."""

import asyncio
import socket
import threading
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

import fovea
from tests.clients.python.support import ScriptedServer, failure, success, wait_for

NO_ANSWER = []


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def scripted(stack):
    return lambda *script, **info: stack.enter_context(closing(ScriptedServer(*script, **info)))


@pytest.fixture
def connect(stack):
    return lambda *servers, **settings: stack.enter_context(
        fovea.Client([server.endpoint for server in servers], **settings)
    )


@pytest.mark.parametrize("endpoints", ["localhost:5555", "tcp://*:5555", "tcp://127.0.0.1:99999", "", []])
def test_bad_endpoints(endpoints):
    with pytest.raises(fovea.BadRequest, match="expected tcp://HOST:PORT"):
        fovea.Client(endpoints)


def test_nobody_there():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(fovea.Unavailable, match="nothing listens there"):
            fovea.Client(f"tcp://127.0.0.1:{reserved.getsockname()[1]}", connect_timeout=0.3)


def test_busy_is_waited_out(scripted, connect):
    server = scripted(*[failure("busy", retry_after_ms=50)] * 3, success(7))
    client = connect(server)
    start = time.monotonic()
    assert client.embed(b"x", deadline_ms=60000).numpy() == [7]
    assert time.monotonic() - start >= 0.15
    assert server.requests[0]["deadline_ms"] == 60000 and server.requests[3]["deadline_ms"] <= 59850


def test_endless_busy_backs_off_and_times_out(scripted, connect):
    server = scripted(failure("busy", retry_after_ms=0))
    client = connect(server, timeout=0.5)
    with pytest.raises(fovea.Timeout, match="busy"):
        client.embed(b"x")
    assert len(server.requests) < 12
    with pytest.raises(fovea.Deadline):
        client.embed(b"x", deadline_ms=10)


def test_a_request_that_is_given_up_is_cancelled(scripted, connect):
    server = scripted(NO_ANSWER)
    with pytest.raises(fovea.Timeout):
        connect(server, timeout=0.1).embed(b"x")
    wait_for(lambda: len(server.requests) == 2)
    assert server.requests[1]["target"] == server.requests[0]["id"]

    async def cancel_a_task():
        async with fovea.AsyncClient(server.endpoint) as client:
            task = asyncio.create_task(client.embed(b"x"))
            await asyncio.to_thread(wait_for, lambda: len(server.requests) == 3)
            task.cancel()
            await asyncio.to_thread(wait_for, lambda: len(server.requests) == 4)

    asyncio.run(cancel_a_task())
    assert server.requests[3]["target"] == server.requests[2]["id"]


def test_closing_fails_what_is_unanswered(scripted, connect):
    client = connect(scripted(NO_ANSWER))
    future = client.submit(b"x")
    client.close()
    assert isinstance(future.exception(), fovea.Cancelled)


def test_a_forgotten_client_ends_its_threads(scripted):
    server = scripted()
    before = set(threading.enumerate())
    assert fovea.Client(server.endpoint).embed(b"x").numpy() == [1]
    wait_for(lambda: set(threading.enumerate()) <= before)


def test_the_least_loaded_is_chosen(scripted, connect):
    a, b, loaded = scripted(NO_ANSWER), scripted(NO_ANSWER), scripted(queued_patches=10**6)
    client = connect(a, loaded, b)
    for _ in range(10):
        client.submit(b"x")
    wait_for(lambda: len(a.requests) + len(b.requests) + len(loaded.requests) == 10)
    assert (len(a.requests), len(b.requests)) == (5, 5)


def test_a_stream_stays_with_its_replica(scripted, connect):
    a, b = scripted(NO_ANSWER), scripted(NO_ANSWER)
    client = connect(a, b)
    for count in range(1, 5):
        client.submit(b"x", stream="door")
        wait_for(lambda count=count: len(a.requests) + len(b.requests) == count)
    assert not a.requests or not b.requests


@pytest.mark.parametrize(
    "trouble",
    [
        failure("busy", retry_after_ms=10**6),
        failure("busy", draining=True),
        failure("internal"),
        failure("some_new_code"),
        [({"items": [failure("internal")[0][0]]}, [b""])],
    ],
)
def test_trouble_goes_elsewhere(scripted, connect, trouble):
    ill, well = scripted(trouble), scripted(success(2), queued_patches=10**6)
    assert connect(ill, well).embed(b"x").endpoint == well.endpoint
    assert len(ill.requests) == 1


@pytest.mark.parametrize(
    ("code", "kind", "tries"), [("bad_media", fovea.BadMedia, 1), ("new", fovea.Internal, 2)]
)
def test_retries_end(scripted, connect, code, kind, tries):
    a, b = scripted(failure(code)), scripted(failure(code))
    with pytest.raises(kind, match=f"scripted {code}"):
        connect(a, b).embed(b"x")
    assert len(a.requests) + len(b.requests) == tries


def test_a_request_that_ends_its_servers_is_given_up(scripted, connect):
    server = scripted(NO_ANSWER)
    future = connect(server).submit(b"x")
    for _ in range(4):
        wait_for(lambda server=server: server.requests)
        server.close()
        server = scripted(NO_ANSWER, endpoint=server.endpoint)
    with pytest.raises(fovea.Unavailable, match="lost 4 times"):
        future.result()


def test_a_frozen_replica_loses_its_work(scripted, connect):
    frozen, well = scripted(NO_ANSWER), scripted(success(2), queued_patches=10**6)
    client = connect(frozen, well, silence_timeout=0.3)
    frozen.silent = True
    assert client.embed(b"x").endpoint == well.endpoint and frozen.requests


def test_limits_are_checked_for_each_replica(scripted, connect):
    small = scripted(limits={"max_request_bytes": 10})
    large = scripted(limits={"max_request_bytes": 100, "max_payloads": 2}, queued_patches=10**6)
    client = connect(small, large)
    assert client.embed(bytes(100)).endpoint == large.endpoint
    for media in (bytes(101), fovea.Frames([bytes(9)] * 3)):
        with pytest.raises(fovea.TooLarge):
            client.embed(media)
    assert (len(small.requests), len(large.requests)) == (0, 1)


def test_fingerprints_are_not_mixed(scripted, connect, caplog):
    a, b = scripted(queued_patches=10**6), scripted(fingerprint="B")
    with pytest.raises(fovea.Mismatch, match="the servers differ"):
        connect(a, b)
    with pytest.raises(fovea.Mismatch, match="no server has the fingerprint C"):
        connect(a, b, fingerprint="C", connect_timeout=0.5)
    client = connect(a, b, fingerprint="A")
    assert {embedding.endpoint for embedding in client.map([b"x"] * 8)} == {a.endpoint}
    wait_for(lambda: f"not using {b.endpoint}: its fingerprint is B, not A" in caplog.text)


def test_a_name_gains_and_loses_addresses(scripted, stack, monkeypatch):
    first = scripted()
    port = first.endpoint.rpartition(":")[2]
    second = scripted(endpoint=f"tcp://127.0.0.2:{port}")
    addresses = ["127.0.0.1"]

    def look_up(host, *_, **__):
        if not addresses:
            raise socket.gaierror
        return [(socket.AF_INET, 0, 0, "", (a, 0)) for a in (addresses if host == "replicas" else [host])]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    client = stack.enter_context(fovea.Client(f"tcp://replicas:{port}", resolve_every=0.01))

    def in_use():
        return {client.embed(b"x").endpoint for _ in range(4)}

    assert in_use() == {first.endpoint}
    addresses.append("127.0.0.2")
    wait_for(lambda: in_use() == {first.endpoint, second.endpoint})
    addresses.pop(0)
    wait_for(lambda: in_use() == {second.endpoint})
    addresses.clear()
    time.sleep(0.1)
    assert in_use() == {second.endpoint}


def test_parts_continue_after_a_retry_without_repeats(scripted, connect):
    def part(first, *values):
        header = {"more": True, "item": 0, "first_row": first, "shape": [len(values)], "dtype": "f32"}
        return [(header, [np.array(values, "<f4").tobytes()])]

    first = part(0, 0, 1, 2) + failure("cancelled")
    second = part(0, 0, 1) + part(2, 2, 3) + success(4, shape=[5], first_row=4)
    parts = list(connect(scripted(first, second)).parts(b"x"))
    assert [(p.first_row, p.numpy().tolist()) for p in parts] == [(0, [0, 1, 2]), (3, [3]), (4, [4])]


@pytest.mark.parametrize("reply", [success(1, shape=[2]), success(1, dtype="f7"), [({"items": []}, [])]])
def test_a_malformed_reply_fails_its_request_alone(scripted, connect, reply):
    client = connect(scripted(reply, success(3)))
    with pytest.raises(fovea.Internal, match="malformed"):
        client.embed(b"x")
    assert client.embed(b"x").numpy() == [3]
