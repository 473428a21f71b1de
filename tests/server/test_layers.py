"""A request's `layers`."""

import json

import numpy as np
import pytest

from tests.support import dense
from tests.support.program import CLIP, DINO, GOLDEN, embed_one, fovea, on_cpu, read_store, relative_error
from tests.support.server import ODD, WIDE

FRAMES = [file.read_bytes() for file in sorted(CLIP.iterdir())]
AS_CLIP = [{"type": "frames", "count": len(FRAMES)}]


@pytest.mark.parametrize(
    "model", [f.name for f in sorted((GOLDEN / "models").iterdir()) if dense.is_stored(f.name, None, "layer")]
)
def test_each_hidden_state_is_the_references(serve, model):
    client = serve(model).client()
    count = client.ask(op="info").header["hidden_states"]
    for layer in range(count):
        (state,) = client.ask(ODD, layers=[layer]).array()
        assert relative_error(state, dense.expected(model, None, f"layer {layer}")) < 5e-5
    with pytest.raises(KeyError):
        dense.expected(model, None, f"layer {count}")


@pytest.mark.parametrize("dtype", ["f32", "bf16", "int8", "binary"])
def test_layers_come_in_the_order_asked_and_may_count_from_the_end(serve, dtype):
    client, options = serve("dinov2").client(), {"dtype": dtype, "size": [70, 28], "normalize": True}
    alone = [client.ask(ODD, layers=[layer], **options).frames[0] for layer in (2, 0, 1, 2)]
    reply = client.ask(ODD, layers=[2, -3, 1, -1], output="tokens", **options)
    assert reply.header["items"][0]["shape"] == [4, 11, 64]
    assert reply.frames[0] == b"".join(alone)
    assert reply.header["fingerprint"] == client.ask(ODD, **options).header["fingerprint"]


def test_a_videos_layers_are_its_first_axis_and_come_without_parts(serve, qwen):
    client = serve("dinov2").client()
    parts, clip = client.ask_in_parts(*FRAMES, items=AS_CLIP, layers=[0, 2])
    frames = client.ask(*FRAMES, layers=[0, 2])
    assert not parts
    assert np.array_equal(clip.array(), np.stack([frames.array(i) for i in range(len(FRAMES))], axis=1))

    both, last = (qwen.client().ask(*FRAMES, items=AS_CLIP, layers=layers) for layers in ([1, 3], [3]))
    assert both.array().shape == (2, np.prod(both.header["items"][0]["grid_thw"]), 64)
    assert np.array_equal(both.array()[1:], last.array())


def test_the_cache_tells_layers_apart(serve):
    client = serve("vit", cache_bytes="1MB").client()
    first, other, again = (client.ask(WIDE, layers=layers) for layers in ([0, 1], [1, 0], [0, 1]))
    assert again.header["items"][0]["cached"]
    assert again.frames == first.frames != other.frames


def test_layers_that_cannot_be_had_are_refused_with_the_rule(serve):
    client, swin = serve("dinov2").client(), serve("swin_padded").client()
    assert swin.ask(WIDE, layers=[1, 2]).code == "ok"
    for reply, code, words in [
        (client.ask(WIDE, layers=[0, 3]), "bad_request", ["layers[1] is 3", "0 to 2"]),
        (client.ask(WIDE, layers=[-4]), "bad_request", ["layers[0] is -4", "-3 to -1"]),
        (client.ask(WIDE, layers=[]), "bad_request", ["1 to 129", "array of 0"]),
        (client.ask(WIDE, layers=[0] * 130), "bad_request", ["1 to 129", "array of 130"]),
        (client.ask(WIDE, layers=1), "bad_request", ["array", "not 1"]),
        (client.ask(WIDE, layers=[1, "2"]), "bad_request", ["layers[1]", "integer", '"2"']),
        (client.ask(WIDE, layers=[1], output="pooled"), "bad_request", ['"pooled"', '"tokens"']),
        (swin.ask(WIDE, layers=[0, 1]), "bad_request", ["layers[1] is 1", "32", "16", "one shape"]),
        (serve("qwen2_5_vl").client().ask(WIDE, layers=[0]), "unsupported", ["qwen2_5_vl", "windows"]),
    ]:
        assert reply.code == code
        assert all(word in reply.message for word in words), reply.message


def test_the_program_writes_all_four_axes(serve, tmp_path):
    flags = [CLIP, "--type", "frames", "--layers", "0,-1", "--layers", "1"]
    here = embed_one(tmp_path, *on_cpu(DINO), *flags)
    assert here.shape == (3, len(FRAMES), 17, 64)
    remote = ["--server", serve("dinov2").endpoint]
    assert np.array_equal(embed_one(tmp_path, *remote, *flags), here)
    line = json.loads(fovea("embed", *remote, *flags, "--out", "-").stdout)
    assert line["shape"] == list(here.shape)
    assert np.allclose(line["embedding"], here)

    fovea("embed", *remote, CLIP, "--layers", "0,-1,1", "--out", tmp_path / "index")
    header, lines = read_store(tmp_path / "index")
    assert header["options"]["layers"] == [0, -1, 1]
    assert np.array_equal(lines[0]["array"].reshape(lines[0]["shape"]), here[:, 0])
