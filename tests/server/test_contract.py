"""Well-formed requests, from both kinds of socket."""

import json

import numpy as np
import pytest
import zmq

from tests.support.program import DINO, PHOTO, QWEN, expected, relative_error
from tests.support.server import GREY, ODD, WIDE, documented


@pytest.mark.parametrize(
    "kind, options", [(zmq.REQ, {}), (zmq.REQ, {"req_correlate": 1, "req_relaxed": 1}), (zmq.DEALER, {})]
)
def test_the_shortest_request_gives_the_references_tokens(qwen, kind, options):
    reply = qwen.client(kind, **options).ask(WIDE)
    assert reply.header["v"] == 1
    assert reply.header["items"] == [{"shape": [20, 72], "dtype": "f32", "grid_thw": [1, 8, 10]}]
    assert set(reply.header["timing_ms"]) == {"decode", "queue", "encode", "total"}
    assert relative_error(reply.array(), expected(QWEN, PHOTO, "tokens")) < 5e-5


def test_a_fixed_size_model_pools_by_default_and_takes_no_pixel_bounds(serve):
    client = serve("dinov2").client()
    assert relative_error(client.ask(WIDE).array(), expected(DINO, PHOTO, "pooled")) < 5e-5
    assert relative_error(client.ask(WIDE, output="tokens").array(), expected(DINO, PHOTO, "tokens")) < 5e-5
    assert client.ask(WIDE, max_pixels=4096).code == "unsupported"


@pytest.mark.parametrize("envelope", [[], [b""], [b"\0\1\2\3", b""]])
@pytest.mark.parametrize("request_frames", [[b'{"v":1}', WIDE], [b'{"v":1,"op":"info"}'], [b"not json"]])
def test_every_reply_echoes_the_envelope(qwen, envelope, request_frames):
    socket = qwen.client().socket
    socket.send_multipart(envelope + request_frames)
    frames = socket.recv_multipart()
    assert frames[: len(envelope)] == envelope
    assert json.loads(frames[len(envelope)])["v"] == 1


@pytest.mark.parametrize("name", ["", "r1", 'é"\\\n😀', "a\0b", "x" * 100_000], ids=range(5))
def test_any_id_is_echoed(qwen, name):
    client = qwen.client()
    assert client.ask(WIDE, id=name).header["id"] == name
    assert client.ask(WIDE, id=name, dtype="f64").header["id"] == name


def test_info_describes_the_model_and_the_limits(qwen):
    client = qwen.client(zmq.REQ)
    info, reply = client.ask(op="info"), client.ask(WIDE)
    assert info.frames == []
    assert [info.header[key] for key in ("dim", "deepstack", "merge", "queued_patches")] == [24, 2, 2, 0]
    assert info.header["model"].endswith("qwen3_vl") and info.header["family"] == "qwen3_vl"
    assert info.header["fingerprint"] == reply.header["fingerprint"]
    assert info.header["numerics"] == reply.header["numerics"]
    assert info.header["limits"]["max_source_pixels"] > 200e6
    assert "shm" in info.header["features"]


def test_plan_is_the_header_alone(qwen):
    client = qwen.client()
    files, options = (WIDE, b"junk", ODD), {"dtype": "bf16", "max_pixels": 8192}
    plan, reply = client.ask(*files, op="plan", **options), client.ask(*files, **options)
    assert plan.frames == []
    assert plan.header["items"] == reply.header["items"]
    assert plan.header["fingerprint"] == reply.header["fingerprint"]


@pytest.mark.parametrize("dtype, bound", [("f16", 2**-11), ("bf16", 2**-8)])
def test_narrow_types_are_the_rounded_result(qwen, dtype, bound):
    client = qwen.client()
    assert 0 < relative_error(client.ask(WIDE, dtype=dtype).array(), client.ask(WIDE).array()) < bound


@pytest.mark.parametrize("output", ["tokens", "pooled"])
def test_the_documented_examples_decode_every_dtype(qwen, output):
    names = {}
    example = documented("protocol.md", 0).replace("tcp://127.0.0.1:5555", qwen.endpoint)
    exec(
        example.replace("photo.jpg", str(PHOTO)) + documented("protocol.md", 1),
        names,
    )
    names["server"].close()
    assert relative_error(names["embedding"], expected(QWEN, PHOTO, "tokens")) < 5e-5

    def decoded(dtype):
        reply = qwen.client().ask(WIDE, dtype=dtype, output=output)
        return names["decode"](reply.header["items"][0], reply.frames[0])

    exact = decoded("f32")
    peak, size = np.abs(exact).max(-1, keepdims=True), np.abs(exact)
    half_steps = {"f16": size / 2**11, "bf16": size / 2**8, "int8": peak / 254, "fp8": size / 16}
    for dtype, half_step in half_steps.items():
        assert (np.abs(decoded(dtype) - exact) <= half_step + peak * 3e-6).all(), dtype
    assert np.array_equal(decoded("binary"), exact > 0)


def test_pooled_and_normalize(qwen):
    client = qwen.client()
    tokens = client.ask(WIDE).array()
    assert relative_error(client.ask(WIDE, output="pooled").array(), tokens[:, :24].mean(0)) < 1e-5
    unit = tokens / np.linalg.norm(tokens, axis=1, keepdims=True)
    assert relative_error(client.ask(WIDE, normalize=True).array(), unit) < 1e-5


def test_pixel_bounds_change_the_grid_and_the_fingerprint(qwen):
    client = qwen.client()
    plain, small, large = (
        client.ask(WIDE, op="plan", **bound).header
        for bound in ({}, {"max_pixels": 8192}, {"min_pixels": 1e5})
    )
    assert np.prod(small["items"][0]["grid_thw"]) * 256 <= 8192
    assert np.prod(large["items"][0]["grid_thw"]) * 256 >= 1e5
    assert len({header["fingerprint"] for header in (plain, small, large)}) == 3
    assert client.ask(WIDE, fingerprint=plain["fingerprint"]).code == "ok"
    assert client.ask(WIDE, fingerprint=plain["fingerprint"], max_pixels=8192).code == "mismatch"


def test_parts_may_be_asked_for_by_a_dealer_only(qwen):
    reply = qwen.client().ask(WIDE, parts=True)
    assert reply.item_codes == ["ok"] and "more" not in reply.header
    assert qwen.client(zmq.REQ).ask(WIDE, parts=True).code == "bad_request"


def test_bad_items_fail_alone(qwen):
    client = qwen.client()
    reply = client.ask(WIDE, b"", WIDE[: len(WIDE) * 3 // 4], ODD[:-200], GREY)
    assert reply.item_codes == ["ok", "bad_media", "bad_media", "bad_media", "ok"]
    assert reply.frames == [*client.ask(WIDE).frames, b"", b"", b"", *client.ask(GREY).frames]
    assert client.ask(b"").item_codes == ["bad_media"]


def test_batch_mates_from_other_clients_change_no_byte(qwen):
    files = [WIDE, ODD, GREY]
    alone = [qwen.client().ask(file).frames[0] for file in files]
    clients = [qwen.client() for _ in range(4)]
    for c, client in enumerate(clients):
        for r in range(4):
            client.send(files[(c + r) % 3], files[c % 3], id=str(r))
    for c, client in enumerate(clients):
        for r, reply in client.collect(4).items():
            assert reply.frames == [alone[(c + int(r)) % 3], alone[c % 3]]


def test_two_clients_fill_one_batch(waiting, qwen):
    first, second = waiting.client(), waiting.client()
    first.send(WIDE)
    first.sync()
    assert second.ask(WIDE).frames == first.receive().frames == qwen.client().ask(WIDE).frames


def test_cancel_reaches_only_the_senders_own_request(waiting):
    client, stranger = waiting.client(), waiting.client()
    client.send(WIDE, id="a")
    client.sync()
    assert stranger.ask(op="cancel", target="a").header["matched"] == 0
    assert client.ask(op="cancel", target="b").header["matched"] == 0
    client.send(op="cancel", target="a", id="c")
    replies = client.collect(2)
    assert replies["c"].header["matched"] == 1
    assert replies["a"].code == "cancelled" and replies["a"].frames == []


def test_deadline(qwen):
    client = qwen.client()
    assert client.ask(WIDE, deadline_ms=0).code == "deadline"
    assert client.ask(WIDE, deadline_ms=600_000).code == "ok"


@pytest.mark.parametrize("allowed", [True, False])
def test_higher_priority_goes_first_if_allowed(serve, allowed):
    """The first request waits for a fuller batch, and the second, of 120 patches, cannot join it."""
    client = serve(batch_wait_ms="1min", batch_patches=160, allow_priority=allowed).client()
    client.send(WIDE, id="first")
    client.sync()
    client.send(WIDE, id="urgent", priority=1, min_pixels=28000)
    assert client.receive().header["id"] == ("urgent" if allowed else "first")


def test_a_newer_request_on_a_stream_replaces_the_one_that_waits(waiting, qwen):
    camera, stranger = waiting.client(), waiting.client()
    camera.send(WIDE, id="old", stream="a")
    camera.send(WIDE + b"\0", id="new", stream="a")
    replaced = camera.receive()
    assert (replaced.header["id"], replaced.code) == ("old", "cancelled")
    assert stranger.ask(WIDE, stream="a").frames == camera.receive().frames == qwen.client().ask(WIDE).frames


def test_streams_keep_their_order_when_some_requests_go_to_a_worker(waiting):
    client = waiting.client()
    for r in range(20):
        client.send(WIDE.ljust(5_000_000 * (1 - r % 2), b"\0"), id=str(r), stream="a")
    assert {(int(r), reply.code) for r, reply in client.collect(19).items()} == {
        (r, "cancelled") for r in range(19)
    }
