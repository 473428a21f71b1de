"""HTTP shares the queue, the batches, the cache, the metrics and the drain with ZeroMQ."""

import signal
import socket

import numpy as np

from tests.support.api import ANY_PORT, encoded, uri
from tests.support.server import ODD, WIDE
from tests.support.waiting import PATIENCE, growing_limits, wait_until

URI = uri(WIDE)
MIB = 1 << 20


def held(server):
    """A connection whose request waits in the engine for a fuller batch."""
    api = server.api()
    api.submit(input=URI)
    wait_until(lambda: server.metric("queued_patches") == 80)
    return api


def stalled(server, size):
    """A connection that has sent `size` bytes of its body, and no more."""
    before = server.metric("queue_bytes")
    api = server.api()
    api.begin(size + 1, encoded(input=URI).ljust(size))
    wait_until(lambda: server.metric("queue_bytes") == before + size)
    return api


def test_one_batch_serves_both_transports(holding):
    server = holding()
    api = held(server)
    reply = server.client().ask(WIDE, output="pooled", normalize=True)
    assert np.array_equal(api.receive().vectors, [reply.array()])
    wait_until(lambda: server.metric("batch_fill_count") == 1)
    assert server.metric('requests_total{op="embed"}') == server.metric('items_total{code="ok"}') == 2


def test_a_client_that_leaves_cancels_its_request(holding):
    server = holding()
    held(server).close()
    wait_until(lambda: server.metric("queued_patches") == server.metric("queue_bytes") == 0)
    assert (server.metric("dropped_replies_total"), server.metric("patches_total")) == (1, 0)

    stalled(server, 100_000).close()
    wait_until(lambda: server.metric("queue_bytes") == server.metric("admitted_requests") == 0)


def test_a_request_with_a_bad_header_in_it_is_not_encoded(holding):
    server = holding()
    assert server.api().embed(input=[URI, uri(b"no picture")]).status == 400
    assert server.metric("patches_total") == 0


def test_the_cache(serve):
    server = serve("dinov2", api=ANY_PORT, cache_bytes=MIB)
    api = server.api()
    first = api.embed(input=URI).vectors
    again = api.embed(input=[uri(ODD), URI], encoding_format="base64").vectors
    assert np.array_equal(again[1:], first)
    assert (server.metric("cache_hits_total"), server.metric("cache_misses_total")) == (1, 2)


def test_a_full_queue_answers_429_and_then_recovers(serve):
    server = serve("dinov2", api=ANY_PORT, queue_bytes=MIB)
    slow, api = stalled(server, 700_000), server.api()
    large = encoded(input=URI).ljust(700_000)
    busy = api.post(large)
    assert (busy.status, busy.error["code"], busy.headers["Retry-After"]) == (429, "busy", "1")
    assert 10 <= int(busy.headers["Retry-After-Ms"]) <= 1000
    assert api.embed(input=URI).status == 200

    slow.send(b" ")
    assert slow.receive().status == 200
    wait_until(lambda: server.metric("queue_bytes") == 0)
    assert api.post(large).status == 200


def test_a_slow_client_holds_only_what_it_has_sent(serve):
    server = serve("dinov2", api=ANY_PORT, queue_bytes=MIB)
    for _ in range(20):
        server.api().begin(MIB, b"{")
    wait_until(lambda: server.metric("queue_bytes") == 20)
    assert server.api().post(encoded(input=URI).ljust(900_000)).status == 200


def test_a_stalled_body_gives_up_its_room_when_others_need_it(serve):
    server = serve("dinov2", api=ANY_PORT, queue_bytes=MIB, stall_timeout_ms=100)
    slow, client = stalled(server, MIB - 100), server.client()
    wait_until(lambda: client.ask(WIDE).code == "ok")
    assert "stall_timeout_ms" in slow.receive().error["message"] and server.metric("evictions_total") == 1


def test_a_client_that_does_not_read_gives_up_its_room_too(serve):
    server = serve("dinov2", api=ANY_PORT, queue_bytes=4 * MIB, cache_bytes=MIB, stall_timeout_ms=100)
    tiny = uri(b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;")
    deaf, client = server.api(), server.client()
    deaf.sock = socket.socket()  # on which the kernel buffers much less than the reply
    deaf.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    deaf.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
    deaf.sock.connect((deaf.host, deaf.port))
    assert deaf.embed(input=tiny).status == 200
    deaf.submit(input=[tiny] * 1000)
    wait_until(lambda: server.metric('items_total{code="ok"}') == 1001)
    wait_until(lambda: client.ask(WIDE + bytes(3 * MIB)).code == "ok")
    assert server.metric("evictions_total") == 1


def test_a_more_urgent_request_displaces_a_body_that_is_arriving(serve):
    server = serve("dinov2", api=ANY_PORT, queue_bytes=MIB)
    slow = stalled(server, MIB - 100)
    assert server.client().ask(WIDE, priority=1).code == "ok"
    assert "higher priority" in slow.receive().error["message"]


def test_a_crowd_of_silent_clients_does_not_keep_others_out(holding):
    server = holding(max_connections=4)
    first = held(server)
    crowd = [server.api() for _ in range(5)]
    for silent in crowd:
        silent.send(b"POST /v1/embeddings HT")
    assert server.api().embed(input=URI).status == first.receive().status == 200
    assert crowd[0].sock.recv(1) == b""


def test_requests_in_a_row_on_one_connection(api):
    body = encoded(input=URI)
    post = b"POST /v1/embeddings HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n" % len(body)
    with socket.create_connection((api.host, api.port), PATIENCE) as raw, raw.makefile("rb") as replies:
        raw.sendall(post + b"Expect: 100-continue\r\n\r\n")
        assert b" 100 " in replies.readline()
        raw.sendall(
            body + post + b"\r\n" + body + b"GET /health HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
        )
        assert replies.read().count(b"HTTP/1.1 200 OK") == 3


def test_the_drain_finishes_what_was_admitted(holding):
    for seconds in growing_limits(0.2):
        server = holding(batch_wait_ms=seconds * 1000)
        api = server.api()
        api.submit(input=URI)
        wait_until(lambda server=server: server.metric('requests_total{op="embed"}'))
        server.process.send_signal(signal.SIGTERM)
        response = api.receive()
        assert response.status == 200 and server.process.wait(PATIENCE) == 0
        if response.headers["Connection"] == "close":  # so the drain had begun
            break


def test_the_drain_refuses_new_requests_and_answers_those_that_it_gives_up(holding):
    server = holding()
    admitted = held(server)
    slow = stalled(server, 100_000)
    server.process.send_signal(signal.SIGTERM)
    for response in slow.receive(), server.api().embed(input=URI), server.api().get("/health"):
        assert (response.status, response.headers["Connection"]) == (503, "close")
        assert "shutting down" in response.error["message"] and response.headers["Retry-After"] == "1"

    server.process.send_signal(signal.SIGTERM)
    cancelled = admitted.receive()
    assert (cancelled.status, cancelled.error["code"]) == (503, "cancelled")
    assert server.process.wait(PATIENCE) == 0


def test_a_failed_device_is_a_server_error(serve):
    server = serve("dinov2", api=ANY_PORT, fault="device:1")
    response = server.api().embed(input=URI)
    assert (response.status, response.error["type"]) == (500, "server_error")
    server.expected_status = server.process.wait(PATIENCE)
