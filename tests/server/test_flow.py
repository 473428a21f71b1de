"""The byte budget, and clients that are slow, gone or back again."""

import pytest

from tests.support.server import MOCK_ROW, WIDE
from tests.support.waiting import wait_until

DEAF = {"rcvhwm": 1, "rcvbuf": 4096}  # socket options under which replies soon pile up at the server


def filled(rows, byte):
    return bytes([byte]) * (rows * MOCK_ROW)


def test_reused_memory_holds_each_reply_until_it_is_sent(serve):
    server = serve("mock", stall_timeout_ms="1h")
    clients = [server.client(rcvhwm=1) for _ in range(3)]
    for _ in range(2):
        for c, client in enumerate(clients):
            for r in range(20):
                client.send(b"%d %d" % (r * 5 + 1, c * 20 + r), b"2 255", id=str(r))
        for c, client in enumerate(clients):
            for r, reply in client.collect(20).items():
                assert reply.frames == [filled(int(r) * 5 + 1, c * 20 + int(r)), filled(2, 255)]
    wait_until(lambda: server.metric("queue_bytes") == 0)


def test_a_reply_that_could_never_fit_is_too_large(serve):
    client = serve("mock", queue_bytes="4MiB").client()
    reply = client.ask(b"256 1")
    assert reply.code == "too_large" and "queue_bytes" in reply.message
    assert client.ask(b"255 1").frames == [filled(255, 1)]


def test_beyond_the_budget_the_answer_is_busy_until_there_is_room(serve):
    server = serve(queue_bytes="1MiB", batch_wait_ms="1min", batch_patches=160)
    holder, other = server.client(), server.client()
    heavy = WIDE.ljust(600_000, b"\0")
    holder.send(heavy, id="a")
    holder.sync()
    refused = other.ask(heavy)
    assert refused.code == "busy" and refused.header["error"]["retry_after_ms"] > 0
    assert other.ask(WIDE).code == holder.receive().code == "ok"
    assert other.ask(heavy, WIDE).code == "ok"


def test_one_connections_requests_are_capped(serve):
    server = serve(max_pending=2, batch_wait_ms="1min")
    client, other = server.client(), server.client()
    for name in "abc":
        client.send(WIDE, id=name)
    refused = client.receive()
    assert (refused.header["id"], refused.code) == ("c", "busy") and "max_pending" in refused.message
    assert other.ask(WIDE, op="plan").code == "ok"


def test_a_client_that_does_not_read_delays_nobody_and_loses_nothing(serve):
    server = serve("mock", queue_bytes="64MiB", stall_timeout_ms="1h")
    deaf, other = server.client(**DEAF), server.client()
    for r in range(100):
        deaf.send(b"128 7", id=str(r))
    wait_until(lambda: server.metric('requests_total{op="embed"}') == 100)
    assert 0 < server.metric("queue_bytes") <= 32 << 20
    for _ in range(5):
        assert other.ask(b"128 9").frames == [filled(128, 9)]

    replies = deaf.collect(100).values()
    assert {reply.code for reply in replies} == {"ok", "busy"}
    assert all(reply.frames == [filled(128, 7)] for reply in replies if reply.code == "ok")


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_a_stalled_reader_is_disconnected_and_its_memory_freed(serve, tmp_path, transport):
    bind = {"bind": f"ipc://{tmp_path}/s"} if transport == "ipc" else {}
    server = serve("mock", stall_timeout_ms=300, **bind)
    deaf = server.client(**DEAF)
    for _ in range(20):
        deaf.send(b"128 7")
    wait_until(lambda: server.metric("dropped_replies_total") > 0 and server.metric("queue_bytes") == 0)
    assert server.metric("evictions_total") > 0 and "does not read" in server.log


def outlast_a_stall(server):
    """Returns once a client that begins to stall now has been disconnected."""
    before, deaf = server.metric("evictions_total"), server.client(**DEAF)
    for _ in range(20):
        deaf.send(b"128 7")
    wait_until(lambda: server.metric("evictions_total") > before)
    deaf.close()


def test_a_client_that_works_through_its_own_buffer_gets_every_answer(serve):
    """Its libzmq takes a thousand replies, and then none until half of them are read."""
    server = serve("mock", stall_timeout_ms=200)
    steady = server.client(rcvbuf=65536)
    for r in range(1600):
        steady.send(b"1 7", id=str(r))
    wait_until(lambda: server.metric('items_total{code="ok"}') == 1600)
    assert server.metric("queue_bytes") > 0
    outlast_a_stall(server)
    assert all(reply.frames == [filled(1, 7)] for reply in steady.collect(1600).values())


def test_unread_replies_give_way_when_others_need_their_room(serve):
    server = serve("mock", stall_timeout_ms=200, queue_bytes="64MiB")
    idle, other = server.client(**DEAF), server.client()
    for _ in range(500):  # which earns it more patience than a test has
        idle.ask(op="info")
    for _ in range(12):
        idle.send(b"128 7")
    wait_until(lambda: server.metric('items_total{code="ok"}') == 12)
    assert other.ask(b"3500 1").code == "busy"
    wait_until(lambda: other.ask(b"3500 1").code == "ok")
    assert server.metric("evictions_total") == 1


def test_unread_refusals_are_bounded_too(serve):
    server = serve("mock", stall_timeout_ms="1h")
    deaf = server.client(**DEAF)
    for _ in range(45):
        deaf.send(id="x" * 1_000_000)
    wait_until(lambda: server.metric("evictions_total") > 0)


def test_a_vanished_clients_work_is_dropped(waiting):
    client = waiting.client()
    client.send(WIDE)
    client.sync()
    client.close()
    wait_until(lambda: waiting.metric("dropped_replies_total") == 1 and waiting.metric("queue_bytes") == 0)


def test_a_reply_never_reaches_a_later_connection_with_the_same_routing_id(serve):
    server = serve("mock")
    old = server.client(routing_id=b"camera")
    old.send(b"wait", id="old")
    old.sync()
    old.close()
    wait_until(lambda: server.metric("connections") == 0)
    new = server.client(routing_id=b"camera")
    assert new.ask(b"go", id="new").header["id"] == "new"
    wait_until(lambda: server.metric("admitted_requests") == 0)
    new.sync()
    assert server.metric("dropped_replies_total") == 1


def test_a_routing_id_may_be_reused_while_its_old_connection_lingers(serve):
    """Some connections get an id from the server by chance, so there are several."""
    server = serve("mock")
    clients = []
    for _ in range(6):
        clients.append(server.client(routing_id=b"camera"))
        clients[-1].sync()
    for c, client in enumerate(clients):
        client.send(b"1 %d" % c)
    assert [client.receive().frames for client in clients] == [[filled(1, c)] for c in range(6)]


def test_a_frame_over_the_cap_costs_only_its_connection(serve):
    server = serve("mock", max_request_bytes="1MiB")
    client, other = server.client(reconnect_ivl=-1), server.client()
    cap = other.ask(op="info").header["limits"]["max_frame_bytes"]
    assert client.ask(bytes(cap)).code == "too_large"
    client.send(bytes(cap + 1))
    wait_until(lambda: server.metric("connections") == 1)
    assert other.ask(b"1 1").code == "ok"


@pytest.mark.parametrize("cache_bytes", [0, "1MiB"])
def test_a_lack_of_memory_at_any_step_gives_an_error_and_leaks_nothing(serve, cache_bytes):
    server = serve("mock", cache_bytes=cache_bytes)
    items, codes = [{"type": "image"}, {"type": "frames", "count": 1, "timestamps": [0]}], []
    while server.log.count("starved") == len(codes):
        client, nth = server.client(reconnect_ivl=-1), len(codes) + 1
        client.ask(b"starve %d" % nth)
        wait_until(lambda: server.log.count("armed") > len(codes))
        client.send(b"2 %d" % nth, b"1 %d" % nth, items=items)
        wait_until(
            lambda c=client: (
                c.socket.poll(0) or server.metric("dropped_replies_total") > codes.count("dropped")
            )
        )
        reply = client.receive() if client.socket.poll(0) else None
        codes.append(reply.code if reply else "dropped")
        assert codes[-1] != "ok" or reply.frames == [filled(2, nth), filled(1, nth)]
    assert codes[-1] == "ok" and set(codes) == {"ok", "internal", "busy", "dropped"}
    wait_until(lambda: server.metric("queue_bytes") == 0)


def test_a_client_beyond_max_connections_is_served_once_another_leaves(serve):
    server = serve("mock", max_connections=1)
    first = server.client()
    first.sync()
    second = server.client()
    second.send(b"1 2")
    wait_until(lambda: server.metric("refused_connections_total") > 0)
    assert not second.socket.poll(0)
    first.close()
    assert second.receive().frames == [filled(1, 2)]


def test_a_burst_from_many_connections_gets_one_answer_each(serve):
    server = serve("mock")
    clients = [server.client() for _ in range(200)]
    for c, client in enumerate(clients):
        for r in range(5):
            client.send(b"1 %d" % (c + r), id=str(r))
    for c, client in enumerate(clients):
        assert all(reply.frames == [filled(1, c + int(r))] for r, reply in client.collect(5).items())
        client.sync()


def test_a_request_that_waits_for_a_worker_can_be_cancelled_and_blocks_nobody(serve):
    server = serve("mock")
    client, other = server.client(), server.client()
    client.send(b"wait", id="a")
    client.send(b"1 1", id="b")
    client.send(b"1 1", id="c")
    client.sync()
    for name in "ba":
        client.send(op="cancel", target=name, id="cancel")
        replies = client.collect(2)
        assert replies["cancel"].header["matched"] == 1 and replies[name].code == "cancelled"
    assert other.ask(b"go").code == "ok"
    assert client.receive().header["id"] == "c"
    client.sync()
    wait_until(lambda: server.metric("queue_bytes") == server.metric("admitted_requests") == 0)


@pytest.mark.parametrize("cache_bytes", [0, "1GiB"])
def test_parts_and_the_final_frame_make_up_each_array(serve, cache_bytes):
    server = serve("mock", cache_bytes=cache_bytes)
    parts, final = server.client().ask_in_parts(b"300 1", b"200 2", id="a")
    assert all(part.header["id"] == "a" for part in parts)
    for index, (rows, byte) in enumerate([(300, 1), (200, 2)]):
        joined = b""
        for part in (part for part in parts if part.header["item"] == index):
            assert part.header["first_row"] * MOCK_ROW == len(joined)
            assert part.frames == [filled(part.header["shape"][0], byte)]
            joined += part.frames[0]
        assert final.header["items"][index]["first_row"] * MOCK_ROW == len(joined) > 0
        assert joined + final.frames[index] == filled(final.header["items"][index]["shape"][0], byte)
        assert final.header["items"][index]["shape"][0] == rows
