"""`salvage` and `decode`, from the request to the reply, through both clients and the cache."""

import json

import numpy as np
import pytest

import fovea
from tests.support import package, pictures, program
from tests.support.program import DINO
from tests.support.server import ODD, WIDE

CUT = WIDE[: len(WIDE) * 2 // 3]


def marks(reply):
    assert set(reply.item_codes) == {"ok"}, reply.header
    return [item.get("salvaged") for item in reply.header["items"]]


def test_both_options_are_features(qwen):
    assert {"decode", "salvage"} <= set(qwen.client().ask(op="info").header["features"])


def test_only_a_damaged_item_is_marked_as_salvaged_and_each_time(serve):
    client = serve(cache_bytes="16MiB").client()
    for _ in range(2):
        reply = client.ask(WIDE, CUT, salvage=True)
        assert marks(reply) == [None, True]
    strict = client.ask(WIDE, CUT)
    assert strict.item_codes == ["ok", "bad_media"]
    assert "salvage" in strict.header["items"][1]["error"]["message"]
    assert (strict.frames[0], strict.header["fingerprint"]) == (reply.frames[0], reply.header["fingerprint"])


def test_what_is_lost_is_not_filled_from_an_earlier_picture(qwen):
    client, cut = qwen.client(), ODD[: len(ODD) * 9 // 10]
    first = client.ask(cut, salvage=True)
    client.ask(ODD)
    assert marks(first) == [True] and client.ask(cut, salvage=True).frames == first.frames


def test_one_damaged_frame_marks_its_list(qwen):
    reply = qwen.client().ask(WIDE, CUT, WIDE, WIDE, items=[{"type": "frames", "count": 4}], salvage=True)
    assert marks(reply) == [True]


def test_the_clients_say_what_was_salvaged(qwen, tmp_path):
    with fovea.Client(qwen.endpoint) as client:
        assert [client.embed(file, salvage=True).salvaged for file in (WIDE, CUT)] == [False, True]
    (tmp_path / "cut.jpg").write_bytes(CUT)
    for source in program.on_cpu(DINO), ["--server", qwen.endpoint]:
        done = program.fovea(
            "embed", *source, tmp_path / "cut.jpg", "--salvage", "--json", "--out", tmp_path / "x.npy"
        )
        assert json.loads(done.stdout)["salvaged"] is True


def photo(width, height, orientation=1, kind="JPEG"):
    return pictures.save(
        pictures.scene(size=(width, height)), kind, quality=95, exif=pictures.exif(orientation)
    )


@pytest.fixture(scope="module")
def dino():
    """Its processor resizes the shorter side to 64, and then crops."""
    with (
        package.serve(DINO, max_source_pixels=1400 * 1100) as server,
        fovea.Client(server.endpoint) as client,
    ):
        yield client


def both_ways(client, file, **options):
    return [client.embed(file, output="tokens", decode=decode, **options) for decode in ("exact", "fast")]


def test_fast_decoding_has_its_own_fingerprint(dino):
    exact, fast = both_ways(dino, WIDE)
    assert dino.embed(WIDE).fingerprint == exact.fingerprint != fast.fingerprint


@pytest.mark.parametrize(
    ("file", "reduced"), [((300, 255), False), ((300, 256), True), ((600, 600, 1, "PNG"), False)]
)
def test_a_jpeg_is_reduced_only_while_twice_the_needed_size_remains(dino, file, reduced):
    exact, fast = both_ways(dino, photo(*file))
    assert np.array_equal(exact, fast) != reduced


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_reduced_jpeg_is_resized_to_the_same_place(dino, orientation):
    """An eighth of each side is seven eighths short of a whole pixel."""
    exact, fast = both_ways(dino, photo(1033, 1025, orientation), fit="stretch")
    assert 0 < program.relative_error(fast.numpy(), exact.numpy()) < 0.01


def test_the_limit_on_pixels_applies_to_the_size_as_stored(dino):
    with pytest.raises(fovea.TooLarge, match="1400 x 1101"):
        dino.embed(photo(1400, 1101), decode="fast")


def test_fast_decoding_keeps_the_grid_of_a_model_that_takes_any_size(qwen):
    client, jpeg, png = qwen.client(), photo(1033, 517), photo(1033, 517, kind="PNG")
    items = [{"type": "image"}, {"type": "frames", "count": 4}]
    exact, fast = (
        client.ask(jpeg, jpeg, jpeg, jpeg, png, items=items, max_pixels=8192, decode=d)
        for d in ("exact", "fast")
    )
    assert marks(fast) == [None, None] and fast.header["items"] == exact.header["items"]
    for ours, theirs in zip(fast.frames, exact.frames, strict=True):
        assert 0 < program.relative_error(np.frombuffer(ours, "f4"), np.frombuffer(theirs, "f4")) < 0.05
