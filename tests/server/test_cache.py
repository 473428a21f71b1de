import mmap

import pytest

from tests.support.server import GREY, MOCK_ROW, ODD, WIDE
from tests.support.waiting import wait_until


def hits(reply):
    return [item.get("cached", False) for item in reply.header["items"]]


@pytest.fixture
def caching(serve):
    return serve(cache_bytes="16MiB")


def test_there_is_no_cache_unless_asked_for(qwen):
    client = qwen.client()
    assert hits(client.ask(WIDE)) == hits(client.ask(WIDE)) == [False]
    assert "cache" not in client.ask(op="info").header["features"]


def test_a_repeated_item_is_not_encoded_again(caching, qwen):
    broken = ODD[:-200]
    assert hits(caching.client().ask(WIDE, broken)) == [False, False]
    reply = caching.client().ask(GREY, broken, WIDE, id="a", priority=3, deadline_ms=1e6, stream="s")
    assert hits(reply) == [False, False, True] and reply.item_codes == ["ok", "bad_media", "ok"]
    assert reply.frames == qwen.client().ask(GREY, broken, WIDE).frames
    assert caching.client().ask(WIDE).header["timing_ms"]["encode"] == 0
    assert caching.metric("cache_hits_total") == 2


def test_every_option_and_every_byte_is_part_of_the_key(caching, qwen):
    pixels = bytes(range(256)) * 24
    layouts = [{"format": "rgb", "width": 64, "height": 32}, {"format": "bgr", "width": 64, "height": 32}]
    options = [{}, {"output": "pooled"}, {"dtype": "f16"}, {"dtype": "bf16"}, {"normalize": True}]
    options += [{"max_pixels": 8192}, {"min_pixels": 24000}, {"fit": "stretch"}]
    requests = [
        *(((WIDE,), option) for option in options),
        ((WIDE + b"\0",), {}),
        *(((pixels,), {"items": [{"type": "raw", **layout}]}) for layout in layouts),
        *((files, {"items": [{"type": "frames", "count": 2}]}) for files in [(ODD, ODD), (ODD + b"\0", ODD)]),
    ]
    client, plain = caching.client(), qwen.client()
    for cached in (False, True):
        for payloads, fields in requests:
            reply = client.ask(*payloads, **fields)
            assert reply.item_codes == ["ok"] and hits(reply) == [cached], fields
            assert reply.frames == plain.ask(*payloads, **fields).frames


def test_the_least_recently_used_go_first_and_the_size_is_bounded(serve):
    server = serve("mock", cache_bytes=45 * MOCK_ROW)
    client = server.client()
    found = [hits(client.ask(b"10 %d" % byte))[0] for byte in (1, 2, 3, 4, 1, 5, 1, 3, 2)]
    assert found == [False, False, False, False, True, False, True, True, False]
    assert hits(client.ask(b"12 1")) == hits(client.ask(b"12 1")) == [False]
    wait_until(lambda: 40 * MOCK_ROW < server.metric("cache_bytes") <= 45 * MOCK_ROW)


def test_an_entry_outlives_its_eviction_until_it_is_sent(serve):
    server = serve("mock", cache_bytes="16MiB", stall_timeout_ms="1h")
    slow = server.client(rcvhwm=1, rcvbuf=65536)
    for r in range(30):
        slow.send(b"128 %d" % r, id=str(r))
    wait_until(lambda: server.metric('items_total{code="ok"}') == 30)
    for r, reply in slow.collect(30).items():
        assert reply.frames == [bytes([int(r)]) * (128 * MOCK_ROW)]


def test_what_a_client_writes_to_its_region_never_enters_the_cache(serve, qwen):
    """The first item is long done, and overwritten, by the time that the last one fills its batch."""
    server = serve(cache_bytes="16MiB", batch_wait_ms="1min", batch_patches=160)
    client, region, right = server.client(), server.region(), qwen.client().ask(WIDE).frames[0]
    client.send(WIDE, WIDE + b"1", WIDE + b"2", shm=region.name)
    wait_until(lambda: server.metric("patches_total") == 160 and server.metric("queued_patches") == 80)
    with mmap.mmap(region.fd, 0) as memory:
        memory[:] = b"\xff" * len(memory)
    server.client().ask(WIDE + b"3")
    assert region.read(client.receive(), 0, len(right)) == right

    shared, framed = client.ask(WIDE, shm=region.name), client.ask(WIDE)
    assert hits(shared) == hits(framed) == [True]
    assert region.read(shared, 0, len(right)) == framed.frames[0] == right
