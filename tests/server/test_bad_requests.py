"""What a confused client sends."""

import json
import random
import struct
import zlib

import pytest
import zmq

from tests.support.server import ODD, WIDE

MALFORMED = {
    "no header": ([b""], "no header"),
    "picture first": ([WIDE], "not valid JSON"),
    "cut short": ([b'{"v":1', WIDE], "not valid JSON"),
    "not UTF-8": ([b'{"v":1,"id":"\xff"}', WIDE], "not valid JSON"),
    "deep": ([b"[" * 100_000], "depth"),
    "no object": ([b"[1]", WIDE], "JSON object"),
    "no version": ([b"{}", WIDE], "v is missing"),
    "no payload": ([b'{"v":1}'], "at least one item"),
    "unknown field": ([b'{"v":1,"max_pixel":5}', WIDE], '"max_pixel"'),
    "too few payloads": (
        [b'{"v":1,"items":[{"type":"image"},{"type":"image"}]}', WIDE],
        "2 payload(s), but 1",
    ),
}


@pytest.mark.parametrize("kind", [zmq.REQ, zmq.DEALER])
@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_request_is_explained_and_the_next_is_served(qwen, kind, case):
    frames, reason = MALFORMED[case]
    client = qwen.client(kind)
    client.socket.send_multipart(frames)
    answer = client.socket.recv_multipart()
    header = json.loads(answer[-1])
    assert set(header) == {"v", "id", "error"}
    assert header["error"]["code"] == "bad_request" and reason in header["error"]["message"]
    assert client.ask(WIDE, op="plan").item_codes == ["ok"]


LAYOUT = {"type": "raw", "format": "rgb", "width": 2, "height": 2}
BROKEN_RULES = [
    ({"v": 2}, "v must be 1"),
    ({"id": 5}, "id must be a string, not 5"),
    ({"op": "EMBED"}, 'op must be "embed", "plan", "info" or "cancel", not "EMBED"'),
    ({"op": "cancel"}, "target is missing"),
    ({"op": "info"}, "takes no items"),
    ({"target": "a"}, "target must be left out"),
    ({"output": None}, "output must be"),
    ({"dtype": "f64"}, '"binary", not "f64"'),
    ({"normalize": 1}, "true or false"),
    ({"fit": "pad"}, '"crop" or "stretch"'),
    ({"max_pixels": 0}, "at least 1"),
    ({"min_pixels": 1.5}, "an integer"),
    ({"min_pixels": 9000, "max_pixels": 8000}, "above max_pixels"),
    ({"priority": 2**31}, "priority must be"),
    ({"deadline_ms": -1}, "at least 0"),
    ({"stream": ""}, "not empty"),
    ({"stream": "a\0"}, "no NUL"),
    ({"stream": "x" * 256}, "at most 255"),
    ({"items": {}}, "an array"),
    ({"items": ["image"]}, "items[0] must be an object"),
    ({"items": [{}]}, "items[0].type is missing"),
    ({"items": [{"type": "image", "fps": 2}]}, '"items[0].fps"'),
    ({"items": [{"type": "video", "fps": 0}]}, "items[0].fps must be"),
    ({"items": [{"type": "video", "fps": 1e-300}]}, "items[0].fps must be"),
    ({"items": [{"type": "video", "num_frames": 0}]}, "num_frames must be"),
    ({"items": [{"type": "video", "end": 0}]}, "end must be a number above 0"),
    ({"items": [{"type": "raw", "format": "rgb", "width": 2}]}, "height is missing"),
    ({"items": [LAYOUT | {"stride": -6}]}, "stride must be"),
    ({"items": [{"type": "frames"}]}, "count is missing"),
    ({"items": [{"type": "frames", "count": 1, "matrix": "bt709"}]}, "format is missing"),
    ({"items": [{"type": "frames", "count": 1, "timestamps": [0, 1]}]}, "one for each frame"),
    ({"items": [{"type": "frames", "count": 1, "timestamps": [1e308]}]}, "timestamps must be"),
]


@pytest.mark.parametrize("fields, reason", BROKEN_RULES)
def test_a_broken_rule_is_named(qwen, fields, reason):
    reply = qwen.client().ask(WIDE, **fields)
    assert reply.code == "bad_request" and reason in reply.message and reply.frames == []


def test_each_damaged_header_gets_one_answer(qwen):
    items = [{"type": "image"}, {"type": "frames", "count": 1, "timestamps": [0]}]
    header = json.dumps({"v": 1, "op": "plan", "id": "a", "max_pixels": 8192, "items": items}).encode()
    draw, client, codes = random.Random(1), qwen.client(zmq.REQ), set()
    for _ in range(500):
        damaged = bytearray(header)
        damaged[draw.randrange(len(header))] = draw.choice(b'\0\xff "-.09:[]{}e')
        client.socket.send_multipart([damaged, WIDE, ODD])
        codes.add(client.receive().code)
    assert {"ok", "bad_request"} <= codes <= {"ok", "bad_request", "too_large"}


def test_the_stated_limits_are_exact(serve):
    client = serve(max_items=3, max_request_bytes="100kB", max_pixels="256x256").client()
    limits = client.ask(op="info").header["limits"]
    assert [limits[key] for key in ("max_items", "max_request_bytes", "max_pixels")] == [3, 100_000, 65536]

    assert client.ask(ODD, ODD, ODD).code == "ok"
    assert client.ask(WIDE.ljust(100_000, b"\0")).code == "ok"
    assert client.ask(WIDE, max_pixels=65536).code == "ok"
    for reply, words in [
        (client.ask(ODD, ODD, ODD, ODD), ["4 items", "max_items"]),
        (client.ask(WIDE.ljust(100_001, b"\0")), ["100001", "max_request_bytes"]),
        (client.ask(WIDE, max_pixels=65537), ["65537", "65536"]),
        (client.ask(WIDE, max_pixels=10**30), ["65536"]),
        (client.ask(WIDE, id="x" * limits["max_header_bytes"]), ["header"]),
        (client.ask(*[b""] * (limits["max_payloads"] + 10)), ["max_payloads"]),
    ]:
        assert reply.code == "too_large" and all(word in reply.message for word in words)


def test_a_picture_that_claims_a_huge_size_fails_alone(qwen):
    chunk = b"IHDR" + struct.pack(">II", 60_000, 60_000) + ODD[24:29]
    huge = ODD[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + ODD[33:]
    assert qwen.client().ask(huge, WIDE).item_codes == ["too_large", "ok"]
