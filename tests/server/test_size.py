"""A request's `size`."""

import numpy as np
import pytest

from tests.support import dense
from tests.support.program import CLIP, DINO, embed_one, on_cpu, relative_error
from tests.support.server import ODD, WIDE


@pytest.mark.parametrize("model", [name for name in dense.SIZES if "classifier" not in name])
def test_other_sizes_give_the_references_results(serve, model):
    client = serve(model).client()
    info = client.ask(op="info").header
    assert "size" in info["features"]
    for size in dense.SIZES[model]:
        for output in ("pooled", "tokens"):
            reply = client.ask(ODD, size=size, output=output)
            assert relative_error(reply.array(), dense.expected(model, size, output)) < 5e-5
        across, down = (side // info["patch"] for side in size)
        assert reply.header["items"][0]["grid_thw"] == [1, down, across]
        assert len(reply.array()) == info["prefix_tokens"] + across * down


def test_each_size_has_a_fingerprint_whatever_the_fit(serve):
    client = serve("dinov2").client()
    asked = [{}, {"fit": "stretch"}, {"size": [56, 56]}, {"size": [70, 56]}, {"size": [56, 70]}]
    replies = [client.ask(WIDE, **fields) for fields in asked]
    assert len({reply.header["fingerprint"] for reply in replies}) == len(asked)
    assert (
        replies[3].header["fingerprint"] == "7978edef87de4171c75913baef2b49f9"
    )  # users store it, so it must stay
    assert replies[1].frames == replies[2].frames != replies[0].frames
    again = client.ask(WIDE, size=[70, 56], fit="stretch", fingerprint=replies[3].header["fingerprint"])
    assert again.frames == replies[3].frames


def test_a_videos_frames_take_the_size(serve):
    client, frames = serve("dinov2").client(), [file.read_bytes() for file in sorted(CLIP.iterdir())]
    clip = client.ask(*frames, items=[{"type": "frames", "count": len(frames)}], size=[84, 28])
    assert clip.frames[0] == b"".join(client.ask(*frames, size=[84, 28]).frames)


def test_a_size_that_the_model_cannot_take_is_refused_with_the_rule(serve, qwen):
    client = serve("dinov2", batch_patches=100).client()
    assert client.ask(op="info").header["limits"]["max_size_patches"] == 100
    assert client.ask(WIDE, size=[1400, 14]).code == "ok"
    for reply, code, words in [
        (client.ask(WIDE, size=[512, 5]), "bad_request", ["[512, 5]", "multiple", "14", "[518, 14]"]),
        (client.ask(WIDE, size=[2**31 - 1, 14]), "bad_request", ["2147483647", "multiple"]),
        (client.ask(WIDE, size=[1414, 14]), "too_large", ["101 patches", "100", "batch_patches"]),
        (client.ask(WIDE, size=[14 << 26, 14 << 26]), "too_large", ["100"]),
        (client.ask(WIDE, size=[0, 14]), "bad_request", ["size[0]", "not 0"]),
        (client.ask(WIDE, size=[14, 14.5]), "bad_request", ["size[1]", "integer", "14.5"]),
        (client.ask(WIDE, size=518), "bad_request", ["[width, height]", "518"]),
        (client.ask(WIDE, size=[14, 14, 14]), "bad_request", ["[width, height]", "array of 3"]),
        (qwen.client().ask(WIDE, size=[64, 64]), "unsupported", ["[64, 64]", "max_pixels"]),
        (serve("swin").client().ask(WIDE, size=[64, 64], op="plan"), "unsupported", ["[64, 64]", "swin"]),
    ]:
        assert reply.code == code
        assert all(word in reply.message for word in words), reply.message


def test_the_size_flag_is_a_raw_frames_only_while_nothing_else_gives_that(tmp_path):
    got = embed_one(tmp_path, *on_cpu(DINO), dense.PICTURE, "--size", "126x28")
    assert relative_error(got, dense.expected("dinov2", (126, 28), "pooled")) < 5e-5
    (tmp_path / "frame").write_bytes(np.random.default_rng(0).bytes(30 * 20))
    raw = [*on_cpu(DINO), tmp_path / "frame", "--format", "gray", "--output", "tokens"]
    assert embed_one(tmp_path, *raw, "--size", "30x20").shape == (1 + 4 * 4, 64)
    assert embed_one(tmp_path, *raw, "--frame-size", "30x20").shape == (1 + 4 * 4, 64)
    assert embed_one(tmp_path, *raw, "--frame-size", "30x20", "--size", "42x28").shape == (1 + 3 * 2, 64)
