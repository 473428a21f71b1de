"""Video, raw frames and lists of frames: each field must reach the engine, and each result the reply."""

import numpy as np
import pytest
from PIL import Image

from tests.support import pictures
from tests.support.needs import need_module
from tests.support.server import ODD, WIDE

FRAMES = np.random.default_rng(0).integers(0, 256, (20, 64, 96, 3), np.uint8)
LAYOUT = {"format": "rgb", "width": 96, "height": 64}


def saved(pixels, kind="PNG", **options):
    return pictures.save(Image.fromarray(pixels), kind, **options)


@pytest.fixture(scope="module")
def clip():
    """FRAMES without loss, at five a second."""
    need_module("webp")
    rest = [Image.fromarray(frame) for frame in FRAMES[1:]]
    return saved(FRAMES[0], "WEBP", save_all=True, append_images=rest, duration=200, lossless=True, method=0)


def only_item(reply):
    assert reply.item_codes == ["ok"], reply.header
    return reply.header["items"][0]


def test_a_raw_frame_equals_its_picture(qwen):
    client, padded = qwen.client(), np.pad(FRAMES[0, ..., ::-1], ((0, 0), (0, 4), (0, 0)))
    items = [{"type": "raw", **LAYOUT}, {"type": "raw", **LAYOUT, "format": "bgr", "stride": 300}]
    assert (
        client.ask(FRAMES[0].tobytes(), padded.tobytes(), items=items).frames
        == client.ask(saved(FRAMES[0])).frames * 2
    )


def test_the_colour_matrix_and_range_take_effect(qwen):
    colours = [{}, {"matrix": "bt601", "range": "limited"}, {"matrix": "bt709"}, {"range": "full"}]
    items = [{"type": "raw", **LAYOUT, "format": "nv12", **colour} for colour in colours]
    reply = qwen.client().ask(*[FRAMES[0].tobytes()[: 96 * 96]] * 4, items=items)
    assert reply.item_codes == ["ok"] * 4
    assert reply.frames[0] == reply.frames[1] and len(set(reply.frames)) == 3


@pytest.mark.parametrize(("width", "height"), [(96, 64), (63, 47)])
def test_swapped_samples_give_the_same_pixels(qwen, width, height):
    rng, pairs = np.random.default_rng(0), (width + 1) // 2
    packed = rng.integers(0, 256, (height, 2 * pairs, 2), np.uint8)
    luma, chroma = rng.bytes(width * height), rng.integers(0, 256, ((height + 1) // 2, pairs, 2), np.uint8)
    frames = {
        "yuyv": packed.tobytes(),
        "uyvy": packed[..., ::-1].tobytes(),
        "nv12": luma + chroma.tobytes(),
        "nv21": luma + chroma[..., ::-1].tobytes(),
    }
    layout = {"type": "raw", "width": width, "height": height, "matrix": "bt709"}
    reply = qwen.client().ask(*frames.values(), items=[layout | {"format": name} for name in frames])
    assert reply.item_codes == ["ok"] * 4
    assert reply.frames[0] == reply.frames[1] != reply.frames[2] == reply.frames[3]


def test_a_list_of_frames_may_be_pictures_or_pixels(qwen):
    client, item = qwen.client(), {"type": "frames", "count": 3}
    files = client.ask(*map(saved, FRAMES[:3]), items=[item])
    pixels = client.ask(
        *map(bytes, FRAMES[:3]), items=[item | LAYOUT | {"timestamps": [1.7e9, 1.7e9 + 0.04, 1.8e9]}]
    )
    assert files.frames == pixels.frames and only_item(files)["grid_thw"][0] == 2
    assert only_item(files)["timestamps"] == [0.25, 1]
    assert only_item(pixels)["timestamps"] == pytest.approx([1.7e9 + 0.02, 1.8e9], rel=0, abs=1e-4)
    assert only_item(client.ask(*map(saved, FRAMES[:3]), items=[item | {"fps": 10}]))["timestamps"] == [
        0.05,
        0.2,
    ]


@pytest.mark.parametrize(
    "sampling, frames",
    [
        ({}, [0, 3, 5, 8, 11, 14, 16, 19]),
        ({"fps": 1}, [0, 6, 13, 19]),
        ({"num_frames": 2}, [0, 19]),
        ({"num_frames": 2, "start": 0.9, "end": 2.1}, [5, 10]),
    ],
)
def test_a_video_equals_the_list_of_the_frames_that_it_names(qwen, clip, sampling, frames):
    client = qwen.client()
    video = client.ask(clip, items=[{"type": "video", **sampling}])
    assert only_item(video)["frames"] == frames
    assert only_item(video)["timestamps"] == pytest.approx(np.reshape(frames, (-1, 2)).mean(1) / 5)
    listed = client.ask(
        *map(bytes, FRAMES[frames]), items=[{"type": "frames", "count": len(frames), **LAYOUT}]
    )
    assert video.frames == listed.frames
    assert only_item(client.ask(clip, items=[{"type": "video", **sampling}], op="plan")) == only_item(video)


@pytest.mark.parametrize("output", ["pooled", "tokens"])
def test_a_model_without_temporal_patches_gives_a_result_for_each_frame(serve, clip, output):
    client = serve("dinov2").client()
    video = client.ask(clip, items=[{"type": "video", "num_frames": 2}], output=output)
    stills = client.ask(saved(FRAMES[0]), saved(FRAMES[19]), output=output)
    assert np.array_equal(video.array(), [stills.array(0), stills.array(1)])


@pytest.mark.parametrize("model, dtype", [("qwen3_vl", "f32"), ("qwen3_vl", "int8"), ("dinov2", "bf16")])
def test_parts_add_up_to_the_whole(serve, clip, model, dtype):
    server = serve(model, batch_patches=64)
    request = {"items": [{"type": "image"}, {"type": "video", "num_frames": 20}], "dtype": dtype}
    client, region = server.client(), server.region()
    whole = client.ask(ODD, clip, **request)
    parts, final = client.ask_in_parts(ODD, clip, **request)
    assert parts and all(part.header["item"] == 1 for part in parts)
    assert [final.frames[0], b"".join(part.frames[0] for part in parts) + final.frames[1]] == whole.frames

    parts, final = client.ask_in_parts(ODD, clip, shm=region.name, **request)
    item = final.header["items"][1]
    row = len(whole.frames[1]) // item["shape"][0]
    assert parts and all(
        part.header["offset"] == item["offset"] + part.header["first_row"] * row for part in parts
    )
    assert region.read(final, 1, len(whole.frames[1])) == whole.frames[1]


def test_sampling_leaves_a_picture_of_type_auto_alone(qwen):
    client = qwen.client()
    assert client.ask(WIDE, items=[{"type": "auto", "fps": 1, "end": 5}]).frames == client.ask(WIDE).frames


def test_stretch_keeps_what_a_crop_loses(serve):
    client, edged = serve("dinov2").client(), FRAMES[0].copy()
    edged[:, :4] = 0
    cropped, stretched = (client.ask(saved(FRAMES[0]), saved(edged), fit=fit) for fit in ("crop", "stretch"))
    assert cropped.frames[0] == cropped.frames[1] and stretched.frames[0] != stretched.frames[1]
    assert cropped.header["fingerprint"] != stretched.header["fingerprint"]


def test_threads_that_share_libnetpbm_keep_their_errors_apart(serve):
    need_module("pnm")
    sound, bad = pictures.pnm("P3", 255), b"P2 1 2 9 9 10 "
    reply = serve(decode_threads=4).client().ask(*[sound, bad] * 8)
    assert reply.item_codes == ["ok", "bad_media"] * 8 and len(set(reply.frames)) == 2


def test_bad_items_of_every_type_fail_alone(qwen, clip):
    cases = [
        ({"type": "video"}, [b"no video"], "bad_media"),
        ({"type": "video"}, [b"8BPS\0\1"], "unsupported"),
        ({"type": "auto"}, [b"\0\0\0\x18ftypcrx \0\0\0\1crx isom"], "unsupported"),
        ({"type": "video", "start": 99}, [clip], "bad_request"),
        ({"type": "raw", **LAYOUT}, [bytes(5)], "bad_media"),
        ({"type": "raw", **LAYOUT, "format": "argb"}, [bytes(5)], "bad_request"),
        ({"type": "frames", "count": 2}, [WIDE, WIDE[:3000]], "bad_media"),
        ({"type": "image"}, [WIDE], "ok"),
    ]
    reply = qwen.client().ask(
        *(file for case in cases for file in case[1]), items=[case[0] for case in cases]
    )
    assert reply.item_codes == [case[2] for case in cases]
    assert reply.frames == [b""] * 7 + qwen.client().ask(WIDE).frames


@pytest.mark.parametrize(
    "key, value",
    [
        ("max_video_seconds", 2),
        ("max_video_frames", 19),
        ("max_video_pixels", 10**5),
        ("max_sampled_frames", 9),
    ],
)
def test_each_limit_on_video_is_stated_and_kept(serve, clip, key, value):
    client = serve(**{key: value}).client()
    assert client.ask(op="info").header["limits"][key] == value
    assert client.ask(clip, items=[{"type": "video", "num_frames": 10}]).item_codes == ["too_large"]
