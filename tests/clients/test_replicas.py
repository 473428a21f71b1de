"""Both clients against several scripted servers. These scenarios test the rules in docs/retries.md."""

from collections import Counter

import pytest

from tests.clients.drivers import TICK, endpoints_of
from tests.clients.scripted_server import HOLD, PATCHES, failure, success
from tests.clients.steps import open_preferring

# ---- Opening ----


def test_opening_waits_briefly_for_a_straggler(driver, scripted):
    prompt, late = scripted(), scripted(frozen=True)
    opening = driver.start_opening(endpoints_of(prompt, late), connect_timeout=1000)
    assert driver.finish(opening, 2 * TICK).code == "ok"
    assert driver.pick(c=1, python=0.5) <= driver.now < 1000
    assert driver.ask() == [prompt.endpoint]


def test_replicas_must_agree(driver, scripted):
    a, b = scripted(), scripted(fingerprint="B")
    opening = driver.finish(driver.start_opening(endpoints_of(a, b)))
    assert opening.code == "mismatch" and a.endpoint in opening.message and b.endpoint in opening.message
    assert driver.pick(c="differs from", python="the servers differ") in opening.message


def test_a_fingerprint_chooses_among_replicas(driver, scripted):
    a, b = scripted(), scripted(fingerprint="B", queued_patches=10**6)
    driver.open(a, b, fingerprint="B")
    assert driver.ask(8) == [b.endpoint] * 8 and not a.embeds


def test_a_fingerprint_that_no_replica_has(driver, scripted):
    a, b = scripted(), scripted(fingerprint="B")
    opening = driver.start_opening(
        endpoints_of(a, b), fingerprint="C", connect_timeout=100, silence_timeout=1000
    )
    # A second `info` shows that the answer to the first has been read.
    driver.run_until(lambda: opening.code or min(len(a.of_op("info")), len(b.of_op("info"))) > 1, 2 * TICK)
    assert opening.code == driver.pick(c="mismatch", python=None)
    driver.advance(100)
    assert driver.finish(opening).code == "mismatch"
    assert driver.pick(c="not C", python="no server has the fingerprint C") in opening.message


# ---- Choosing ----


def test_idle_replicas_take_turns(driver, scripted):
    a, b = scripted(), scripted()
    driver.open(a, b)
    assert Counter(driver.ask(10)) == {a.endpoint: 5, b.endpoint: 5}


def test_other_clients_work_is_avoided(driver, scripted):
    a, loaded, b = servers = scripted(success(1), HOLD), scripted(), scripted(success(1), HOLD)
    driver.open(*servers)
    loaded.facts["queued_patches"] = 10**6
    assert len(set(driver.ask(3))) == 3
    for _ in range(10):
        driver.send()
    driver.wait(lambda: sum(len(server.embeds) for server in servers) == 13)
    assert (len(a.embeds), len(loaded.embeds), len(b.embeds)) == (6, 1, 6)


def test_every_crop_counts_in_the_estimate_of_a_request(driver, scripted):
    idle, loaded = servers = [scripted(limits={"max_items": 2, "max_request_bytes": 9999}) for _ in range(2)]
    driver.open(*servers)
    for turn in range(18):
        if turn == 16:
            loaded.facts["queued_patches"] = 150 * PATCHES  # a request and a half
        assert driver.finish(driver.send(crops=100)).code == "ok"
    for server in servers:
        server.script = [HOLD]
        server.forget()
    for _ in range(6):
        driver.send(crops=100)
    driver.wait(lambda: len(idle.embeds) + len(loaded.embeds) == 6)
    assert len(loaded.embeds) in (2, 3)


def test_a_slow_replica_gets_no_more_work(driver, scripted):
    slow, fast = scripted(HOLD), scripted()
    driver.open(slow, fast)
    requests = []
    for _ in range(10):
        requests.append(driver.send())
        driver.wait(lambda: sum(request.code is None for request in requests) == len(slow.embeds))
    assert len(slow.embeds) == 1


def test_a_stream_stays_with_its_older_request(driver, scripted):
    a, b = scripted(HOLD), scripted(HOLD)
    driver.open(a, b)
    for _ in range(6):
        driver.send(stream="camera")
    driver.wait(lambda: len(a.embeds) + len(b.embeds) == 6)
    assert not a.embeds or not b.embeds


def test_whose_limits_apply(driver, scripted):
    small, large = scripted(limits={"max_items": 1, "max_request_bytes": 10}), scripted(frozen=True)
    opening = driver.start_opening(endpoints_of(small, large), connect_timeout=1000)
    assert driver.finish(opening, 2 * TICK).code == "ok"
    large.thaw()
    driver.run_until(lambda: large.endpoint in driver.ask())
    for _ in range(2):
        request = driver.finish(driver.send("x" * 100))
        assert (request.code, request.endpoint) == driver.pick(
            c=("too_large", ""), python=("ok", large.endpoint)
        )


# ---- Trouble at one replica ----

TROUBLES = {
    "busy": failure("busy", retry_after_ms=10**6),
    "draining": failure("busy", draining=True),
    "internal": failure("internal"),
    "unknown code": failure("some_new_code"),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_request_goes_elsewhere(driver, scripted, trouble):
    ill, well = scripted(success(1), TROUBLES[trouble]), scripted()
    open_preferring(driver, ill, well)
    request = driver.finish(driver.send(), TICK)
    assert (request.code, request.endpoint, len(ill.embeds)) == ("ok", well.endpoint, 1)


def test_an_item_that_fails_inside_the_server(driver, scripted):
    ((error, _),) = failure("internal")
    ill, well = scripted(success(1), [({"items": [error]}, [b""])]), scripted()
    open_preferring(driver, ill, well)
    request = driver.finish(driver.send())
    assert (request.code, request.endpoint) == driver.pick(
        c=("internal", ill.endpoint), python=("ok", well.endpoint)
    )
    assert len(ill.embeds) == 1


@pytest.mark.parametrize(
    ("sent", "code", "c_attempts", "python_attempts"),
    [("bad_media", "bad_media", 1, 1), ("new", "internal", 3, 2)],
)
def test_retries_end(driver, scripted, sent, code, c_attempts, python_attempts):
    a, b = scripted(failure(sent)), scripted(failure(sent))
    driver.open(a, b)
    request = driver.finish(driver.send(), TICK)
    assert (request.code, request.message) == (code, f"scripted {sent}")
    assert len(a.embeds) + len(b.embeds) == driver.pick(c=c_attempts, python=python_attempts)


def test_a_draining_replica_is_left_alone(driver, scripted):
    draining, well = scripted(failure("busy", draining=True)), scripted()
    driver.open(draining, well)
    draining.facts["draining"] = True
    assert set(driver.ask(20)) == {well.endpoint} and len(draining.embeds) == 1


def test_a_frozen_replica_is_left_and_taken_up_again(driver, scripted):
    frozen, well = scripted(), scripted()
    open_preferring(driver, frozen, well)
    frozen.freeze()
    request = driver.send()
    driver.advance(1.1)
    driver.wait(lambda: frozen.of_op("info"))
    driver.advance(9.9)
    assert request.code is None and not well.embeds
    driver.advance(0.2)
    assert driver.finish(request, TICK).endpoint == well.endpoint and len(frozen.embeds) == 1
    frozen.thaw()
    driver.run_until(lambda: frozen.endpoint in driver.ask())


# ---- Host names ----


@pytest.fixture
def named(scripted):
    """A name for the simulated name server, and a server for each address that it can give."""
    first = scripted(endpoint="tcp://127.0.0.1:0")
    port = first.endpoint.rpartition(":")[2]
    return f"tcp://replicas.test:{port}", first, scripted(endpoint=f"tcp://127.0.0.2:{port}")


def open_by_name(driver, name, *addresses, **settings):
    driver.list_addresses(*addresses)
    assert driver.finish(driver.start_opening(name, **settings)).code == "ok"


def relist(driver, *addresses):
    """Returns once the client has acted on the new list, which it has when a later look-up begins."""
    driver.list_addresses(*addresses)
    before = driver.lookups
    driver.run_until(lambda: driver.lookups >= before + 3)


def test_a_name_that_is_not_found(driver, named):
    name, first, _ = named
    opening = driver.finish(driver.start_opening(name, connect_timeout=0.1), TICK)
    assert opening.code == driver.pick(c="deadline", python="unavailable") and not first.received


def test_a_name_brings_new_replicas(driver, named):
    name, first, second = named
    open_by_name(driver, name, "127.0.0.1")
    driver.list_addresses("127.0.0.1", "127.0.0.2")
    driver.advance(driver.pick(c=5, python=2) - 0.1)
    assert set(driver.ask(4)) == {first.endpoint} and driver.lookups == 1 and not second.received
    driver.advance(0.2)
    driver.wait(lambda: driver.lookups == 2)
    driver.run_until(lambda: second.endpoint in driver.ask())
    assert set(driver.ask(4)) == {first.endpoint, second.endpoint}


def test_an_address_that_leaves_its_name(driver, named):
    name, first, second = named
    open_by_name(driver, name, "127.0.0.1", "127.0.0.2", resolve_every=TICK)
    relist(driver, "127.0.0.2")
    assert set(driver.ask(4)) == driver.pick(c={first.endpoint, second.endpoint}, python={second.endpoint})


def test_replicas_are_kept_while_the_name_server_fails(driver, named):
    name, first, second = named
    open_by_name(driver, name, "127.0.0.1", "127.0.0.2", resolve_every=TICK)
    relist(driver)
    assert set(driver.ask(4)) == {first.endpoint, second.endpoint}
    first.stop()
    second.stop()
    request = driver.send()
    relist(driver)
    second.start()
    assert driver.finish(request, TICK).code == "ok" and request.endpoint == second.endpoint
