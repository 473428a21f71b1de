"""What only the Python client does, against scripted servers. The shared scenarios are one folder up."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import fovea
from tests.clients.scripted_server import HOLD, failure, success
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("patient")


@pytest.mark.parametrize(
    "endpoints", ["localhost", "http://localhost:5555", "tcp://*:5555", "127.0.0.1:99999", "", []]
)
def test_bad_endpoints(endpoints):
    with pytest.raises(fovea.BadRequest, match=r"expected \[tcp://\]HOST:PORT"):
        fovea.Client(endpoints)


def test_an_endpoint_needs_no_scheme(scripted):
    server = scripted(endpoint="tcp://127.0.0.1:*")
    with fovea.Client(server.endpoint.removeprefix("tcp://")) as client:
        assert client.embed(b"x").endpoint == server.endpoint


def test_the_constructor_raises_if_no_server_answers(silent_endpoint):
    with pytest.raises(fovea.Unavailable):
        fovea.Client(silent_endpoint, connect_timeout=0)


def test_a_failure_is_raised_as_its_class(scripted):
    server = scripted(failure("bad_media"), failure("new"), failure("deadline"), HOLD)
    with fovea.Client(server.endpoint) as client:
        for kind in fovea.BadMedia, fovea.Internal, fovea.Deadline:
            with pytest.raises(kind, match="scripted"):
                client.embed(b"x")
    with fovea.Client(server.endpoint, timeout=0) as client, pytest.raises(fovea.Timeout):
        client.embed(b"x")


def test_map_times_out_only_when_its_answers_stop(scripted, monkeypatch):
    clock = SimpleNamespace(now=1000)
    for module in "_fleet", "_call", "_replica":
        monkeypatch.setattr(f"fovea.{module}.time", SimpleNamespace(monotonic=lambda: clock.now))
    server = scripted(HOLD)
    with (
        ThreadPoolExecutor(1) as pool,
        fovea.Client(server.endpoint, timeout=10, silence_timeout=1000) as client,
    ):
        results = client.map([b"x"] * 4)
        for index in range(3):
            result = pool.submit(next, results)
            wait_until(lambda: len(server.embeds) == 4)
            pings = len(server.of_op("info"))
            clock.now += 6
            wait_until(lambda pings=pings: len(server.of_op("info")) > pings)  # the client has seen the time
            server.answer(server.embeds[index], success(index))
            assert result.result().numpy() == [index]
        clock.now += 11
        with pytest.raises(fovea.Timeout):
            next(results)


def test_cancelling_a_task_cancels_its_request(scripted):
    server = scripted(HOLD)

    async def cancel_a_task():
        async with fovea.AsyncClient(server.endpoint) as client:
            task = asyncio.create_task(client.embed(b"x"))
            await asyncio.to_thread(wait_until, lambda: server.embeds)
            task.cancel()
            await asyncio.to_thread(wait_until, lambda: server.of_op("cancel"))

    asyncio.run(cancel_a_task())
    assert server.of_op("cancel")[0].header["target"] == server.embeds[0].header["id"]


def test_closing_fails_what_is_unanswered(scripted):
    with fovea.Client(scripted(HOLD).endpoint) as client:
        future = client.submit(b"x")
    assert isinstance(future.exception(), fovea.Cancelled)


def test_a_forgotten_client_ends_its_threads(scripted):
    server = scripted()
    before = set(threading.enumerate())
    assert fovea.Client(server.endpoint).embed(b"x").numpy() == [1]
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_a_replica_with_another_fingerprint_is_logged(scripted, caplog):
    a, b = scripted(), scripted(fingerprint="B")
    with fovea.Client([a.endpoint, b.endpoint], fingerprint="A") as client:
        wait_until(lambda: f"not using {b.endpoint}: its fingerprint is B, not A" in caplog.text)
        assert {embedding.endpoint for embedding in client.map([b"x"] * 8)} == {a.endpoint}


def test_the_load_in_info_counts_from_the_first_request(python_driver, scripted):
    idle, loaded = scripted(), scripted(queued_patches=10**6)
    python_driver.open(loaded, idle)
    assert python_driver.ask(4) == [idle.endpoint] * 4


def test_a_request_must_fit_all_the_limits_of_one_replica(python_driver, scripted):
    small = scripted(limits={"max_request_bytes": 10})
    large = scripted(limits={"max_request_bytes": 100, "max_payloads": 2}, queued_patches=10**6)
    python_driver.open(small, large)
    assert python_driver.finish(python_driver.send(bytes(100))).endpoint == large.endpoint
    for media in bytes(101), fovea.Frames([bytes(9)] * 3):
        assert python_driver.finish(python_driver.send(media)).code == "too_large"
    assert (len(small.embeds), len(large.embeds)) == (0, 1)
