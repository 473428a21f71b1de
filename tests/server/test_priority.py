"""Priority and deadlines before a request reaches the engine: in planning, and in admission."""

import pytest

from tests.support.server import MOCK_ROW, WIDE
from tests.support.waiting import wait_until

VIDEO = {"items": [{"type": "video"}]}
KB = 1000


def padded(size):
    return WIDE.ljust(size, b"\0")


def send_slow_videos(server, count, **fields):
    """Each has its own connection, and takes until `finish` to plan."""
    clients = [server.client() for _ in range(count)]
    for client in clients:
        client.send(b"wait", id="slow", **VIDEO, **fields)
        client.sync()
    return clients


def finish(server, clients):
    other = server.client()
    for _ in clients:
        other.ask(b"go")
    assert all(client.receive().code == "ok" for client in clients)


@pytest.mark.parametrize("cache_bytes", [0, "1MiB"])
def test_a_picture_is_not_planned_behind_videos(serve, cache_bytes):
    server = serve("mock", cache_bytes=cache_bytes)
    clients = send_slow_videos(server, 10)
    assert server.client().ask(b"1 1", priority=-1).code == clients[0].ask(b"1 1").code == "ok"
    finish(server, clients)


def test_an_urgent_video_is_not_planned_behind_others(serve):
    server = serve("mock")
    clients = send_slow_videos(server, 10, priority=-9)
    assert server.client().ask(b"1 1", **VIDEO).code == clients[0].ask(b"1 1", **VIDEO).code == "ok"
    finish(server, clients)


def test_a_deadline_ends_the_wait_for_planning_and_frees_the_payloads(serve):
    server = serve("mock")
    clients = send_slow_videos(server, 10)
    for client in (server.client(), clients[0]):
        assert client.ask(b"1 1", deadline_ms=20, **VIDEO).code == "deadline"
    wait_until(lambda: server.metric("admitted_requests") == 10)
    finish(server, clients)


def test_a_deadline_holds_while_the_request_is_being_planned(serve):
    server = serve("mock")
    assert server.client().ask(b"wait", deadline_ms=100, **VIDEO).code == "deadline"
    server.client().ask(b"go")
    wait_until(lambda: server.metric("admitted_requests") == 0)


def test_requests_on_a_stream_are_planned_in_order(serve):
    server = serve("mock")
    client = server.client()
    client.send(b"wait", id="older", stream="a", **VIDEO)
    client.send(b"1 1", id="newer", stream="a", priority=9)
    assert client.ask(b"1 1", id="free").header["id"] == "free"
    server.client().ask(b"go")
    assert [client.receive().header["id"] for _ in range(2)] == ["older", "newer"]


def flood(client, count=40, **fields):
    """Sends requests of about 25 kB, and returns the ids of those that were admitted, oldest first."""
    for r in range(count):
        client.send(padded(20 * KB), id=str(r), output="pooled", **fields)
    client.send(op="info", id="end")
    ids = [str(r) for r in range(count)]
    while (reply := client.receive()).header["id"] != "end":
        assert reply.code == "busy"
        ids.remove(reply.header["id"])
    return ids


@pytest.fixture
def full(serve):
    """A server whose device waits, so that what it admits stays in its queue."""
    return serve(queue_bytes="1MiB", batch_wait_ms="1min", batch_patches=16384, drain_timeout_ms=0)


def test_a_large_urgent_request_displaces_the_newest_of_the_lowest_priority(full):
    lowest, low, urgent = (full.client() for _ in range(3))
    admitted = flood(lowest, priority=-5)
    assert flood(low, priority=-4, count=5) == list("01234")
    urgent.send(padded(600 * KB), priority=100)
    urgent.sync()

    displaced = int(full.metric("displaced_total"))
    replies = lowest.collect(displaced)
    assert 0 < displaced < len(admitted) and set(replies) == set(admitted[-displaced:])
    assert all(r.code == "busy" and r.header["error"]["retry_after_ms"] > 0 for r in replies.values())
    lowest.sync()
    low.sync()
    wait_until(lambda: 900 * KB < full.metric("queue_bytes") <= 1 << 20)


def test_an_urgent_request_displaces_its_own_clients_flood(full):
    client = full.client()
    flood(client, priority=-5)
    client.send(padded(200 * KB), id="urgent")
    client.send(op="cancel", target="urgent", id="cancel")
    while (reply := client.receive()).header["id"] != "cancel":
        assert reply.code == ("cancelled" if reply.header["id"] == "urgent" else "busy")
    assert reply.header["matched"] == 1


def test_nothing_is_displaced_in_vain(full):
    low, high, urgent = (full.client() for _ in range(3))
    flood(high, priority=9)
    assert flood(low, priority=-5)
    assert urgent.ask(padded(800 * KB), priority=9).code == "busy"
    low.sync()


def test_room_is_kept_for_a_large_request_that_was_refused(full):
    flooder, large = full.client(), full.client()
    admitted = flood(flooder)
    assert large.ask(padded(700 * KB)).code == "busy"
    for name in admitted:
        flooder.send(op="cancel", target=name, id=f"cancel {name}")
    flooder.collect(2 * len(admitted))
    wait_until(lambda: full.metric("queue_bytes") == 0)
    assert 1 < len(flood(flooder)) < len(admitted)
    large.send(padded(700 * KB))
    large.sync()


def test_a_reply_that_fits_the_queue_needs_no_gap_between_others(serve):
    """Unread replies split the arena of 64 MiB, so that its largest gap is 32 MiB."""
    server = serve("mock", queue_bytes="64MiB", stall_timeout_ms="1h")
    first, second = (server.client(rcvhwm=1, rcvbuf=4096) for _ in range(2))
    for count, (client, mib) in enumerate([(first, 24), (second, 8)], 1):
        for rows in (1, 1, mib * 64):  # the first two fill the client's own queue
            client.send(b"%d 7" % rows)
        wait_until(lambda c=count: server.metric('items_total{code="ok"}') == 3 * c)
    first.close()
    wait_until(lambda: server.metric("queue_bytes") < 9 << 20)
    assert server.client().ask(b"2200 9").frames == [b"\x09" * (2200 * MOCK_ROW)]


def test_a_clients_priorities_beyond_64_are_rounded_and_not_refused(full):
    client, other = full.client(), full.client()
    for priority in range(70):
        client.send(WIDE, priority=priority, output="pooled")
    client.sync()
    other.send(padded(1040 * KB), priority=64, output="pooled")
    other.sync()
    assert full.metric("displaced_total") == 70
