import json
import os
import shutil

import numpy as np
from PIL import Image

from tests.support.program import (
    CLIP,
    DINO,
    PHOTO,
    PICTURES,
    QWEN,
    embed_one,
    expected,
    fovea,
    on_cpu,
    relative_error,
)


def test_one_file_gives_the_models_default_output(source, tmp_path):
    assert relative_error(embed_one(tmp_path, PHOTO, *source), expected(QWEN, PHOTO, "tokens")) < 5e-5
    assert os.listdir(tmp_path) == ["x.npy"]


def test_a_pooled_array_has_one_axis(tmp_path):
    assert relative_error(embed_one(tmp_path, PHOTO, *on_cpu(DINO)), expected(DINO, PHOTO, "pooled")) < 5e-5


def test_16_bit_types(source, tmp_path):
    full = embed_one(tmp_path, PHOTO, *source)
    half = embed_one(tmp_path, PHOTO, *source, "--dtype", "f16")
    assert half.dtype == np.float16
    np.testing.assert_array_equal(half, full.astype(np.float16))
    bits = embed_one(tmp_path, PHOTO, *source, "--dtype", "bf16")
    assert bits.dtype == np.uint16
    np.testing.assert_allclose((bits.astype("u4") << 16).view("f4"), full, rtol=2**-8)


def test_request_options_arrive(source, tmp_path):
    rows = embed_one(tmp_path, PHOTO, *source, "--normalize", "--max-pixels", 96 * 96)
    assert len(rows) == 6
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, rtol=1e-5)
    done = fovea("embed", *source, "--fingerprint", "0" * 32, PICTURES, "--out", tmp_path / "out", code=1)
    assert "fingerprint" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_bad_file_keeps_the_old_output(source, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(PHOTO.read_bytes()[:1500])
    (tmp_path / "x.npy").write_bytes(b"old")
    assert (
        "cut.jpg: "
        in fovea("embed", *source, tmp_path / "cut.jpg", "--out", tmp_path / "x.npy", code=1).stderr
    )
    assert (tmp_path / "x.npy").read_bytes() == b"old"


def test_small_types_are_stored_as_the_manual_says(source, tmp_path):
    full = embed_one(tmp_path, PHOTO, *source)
    largest = np.abs(full).max(axis=1, keepdims=True)
    rows = embed_one(tmp_path, PHOTO, *source, "--dtype", "int8")
    assert np.all(np.abs(rows["values"] * rows["scale"][..., None] - full) <= 0.501 * largest / 127)
    rows = embed_one(tmp_path, PHOTO, *source, "--dtype", "fp8")
    np.testing.assert_allclose(
        from_e4m3(rows["values"]) * rows["scale"][..., None], full, rtol=2**-4, atol=1e-4
    )
    bits = embed_one(tmp_path, PHOTO, *source, "--dtype", "binary")
    np.testing.assert_array_equal(np.unpackbits(bits, axis=-1), full > 0)
    assert embed_one(tmp_path, PHOTO, *source, "--dtype", "int8", "--output", "pooled")["values"].shape == (
        24,
    )


def from_e4m3(codes):
    exponent, mantissa = codes.astype(int) >> 3 & 15, codes & 7
    size = np.where(exponent, (8 + mantissa) * 2.0 ** (exponent - 10), mantissa * 2.0**-9)
    return np.where(codes & 128, -size, size)


def test_stretching_keeps_the_sides_that_a_crop_drops(serve, tmp_path):
    picture = np.array(Image.open(PHOTO))
    Image.fromarray(picture).save(tmp_path / "a.png")
    picture[:, :5] = 255 - picture[:, :5]
    Image.fromarray(picture).save(tmp_path / "b.png")
    for source in on_cpu(DINO), ["--server", serve("dinov2").endpoint]:
        for fit in "crop", "stretch":
            a, b = (
                embed_one(tmp_path, tmp_path / name, *source, "--fit", fit) for name in ("a.png", "b.png")
            )
            assert np.array_equal(a, b) == (fit == "crop")


# ---- Video and raw frames ----


def test_a_list_of_frames_goes_by_the_numbers_in_their_names(source, tmp_path):
    (tmp_path / "frames").mkdir()
    for index, name in enumerate(["9.png", "10.png", "100.png"]):
        shutil.copy(CLIP / f"{index}.png", tmp_path / "frames" / name)
    flags = ["--type", "frames", "--timestamps", "1,2,7", "--json", "--out", tmp_path / "x.npy"]
    report = json.loads(fovea("embed", *source, tmp_path / "frames", *flags).stdout)
    assert relative_error(np.load(tmp_path / "x.npy"), expected(QWEN, CLIP, "tokens")) < 5e-5
    assert report["timestamps"] == [1.5, 7]


def test_raw_frames_equal_their_pictures(source, tmp_path):
    frames = np.stack([Image.open(CLIP / f"{index}.png").convert("RGB") for index in range(3)])
    np.pad(frames[..., ::-1], [(0, 0), (0, 0), (0, 4), (0, 0)]).tofile(tmp_path / "clip.bgr")
    layout = ["--format", "bgr", "--size", "100x70", "--stride", 312]
    clip = embed_one(tmp_path, tmp_path / "clip.bgr", *source, *layout, "--type", "frames", "--split", 3)
    assert relative_error(clip, expected(QWEN, CLIP, "tokens")) < 5e-5

    frames[0].tofile(tmp_path / "one.rgb")
    raw = embed_one(tmp_path, tmp_path / "one.rgb", *source, "--format", "rgb", "--size", "100x70")
    np.testing.assert_array_equal(raw, embed_one(tmp_path, CLIP / "0.png", *source))
    done = fovea("embed", tmp_path / "one.rgb", *source, *layout, "--out", tmp_path / "y.npy", code=1)
    assert "one.rgb: " in done.stderr


def test_the_colours_of_yuv_are_chosen(source, tmp_path):
    np.random.default_rng(0).integers(0, 256, 64 * 96, np.uint8).tofile(tmp_path / "frame")
    frame = [tmp_path / "frame", *source, "--format", "nv12", "--size", "64x64"]
    choices = [], ["--matrix", "bt709"], ["--range", "full"]
    assert len({embed_one(tmp_path, *frame, *choice).tobytes() for choice in choices}) == 3


def test_a_video_is_sampled_as_asked(source, video, tmp_path):
    def sampled(*flags):
        report = json.loads(
            fovea("embed", *source, video, *flags, "--json", "--out", tmp_path / "x.npy").stdout
        )
        assert list(np.load(tmp_path / "x.npy").shape) == report["shape"]
        return report["frames"]

    assert sampled("--fps", 10, "--start", 1, "--end", 2) == list(range(10, 20))
    assert sampled("--type", "video", "--num-frames", 4) == [0, 13, 26, 39]


def test_parts_join_up_to_the_whole(serve, video, tmp_path):
    source = [video, "--server", serve(batch_patches=64).endpoint, "--fps", 10]
    np.testing.assert_array_equal(embed_one(tmp_path, *source, "--parts"), embed_one(tmp_path, *source))


def test_a_model_without_temporal_patches_gives_an_axis_of_frames(tmp_path):
    flags = [*on_cpu(DINO), "--output", "tokens"]
    clip = embed_one(tmp_path, CLIP, *flags, "--type", "frames")
    np.testing.assert_array_equal(clip[2], embed_one(tmp_path, CLIP / "2.png", *flags))
