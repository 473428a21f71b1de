"""`fovea watch` on files and pipes: what it embeds, and what it reports."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
from PIL import Image

from tests.support import media
from tests.support.needs import need_module
from tests.support.program import DINO, GOLDEN, QWEN, embed_one, fovea, on_cpu, relative_error, start
from tests.support.waiting import PATIENCE
from tests.support.watching import watching

RAW = [
    "--demuxer",
    "rawvideo",
    "--source-option",
    "video_size=128x64",
    "--source-option",
    "pixel_format=gray",
]
NOISE = np.random.default_rng(0).integers(0, 256, (3, 64, 128), np.uint8)


@pytest.fixture(autouse=True)
def _live():
    need_module("live")


def short(name, options, size="96x64"):
    """Twenty frames, which play for a fifth of a second."""
    return media.encoded(name, f"testsrc2=s={size}:r=100:d=0.2", options)


def watch(*arguments, **options):
    return [json.loads(line) for line in fovea("watch", "--json", *arguments, **options).stdout.splitlines()]


def show(watcher, pixels):
    """Pipes in one frame, and returns its result."""
    count = len(watcher.results)
    watcher.process.stdin.write(pixels.tobytes())
    watcher.process.stdin.flush()
    watcher.until(lambda: watcher.results[count:])
    return watcher.results[count]


def test_every_frame_is_embedded_or_counted(source):
    clip = short("clip.mp4", "-c:v libx264 -g 6")
    results = watch(*source, clip)
    numbers = np.cumsum([result["dropped"] + 1 for result in results]) - 1
    assert numbers[-1] == 19  # the last is never dropped
    assert {(result["source"], result["width"], result["height"]) for result in results} == {
        (str(clip), 96, 64)
    }
    assert results[-1]["position"] == 0.19 and results[-1]["shape"] == [len(results[-1]["embedding"])]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clip.mkv", "-c:v libx264 -g 6 -colorspace bt709"),
        ("clip.ts", "-c:v libx265 -x265-params log-level=none:keyint=6"),
        ("clip.mov", "-c:v libx264 -pix_fmt yuv444p10le"),
        ("clip.avi", "-c:v mjpeg"),
    ],
)
def test_a_frame_gets_the_vector_that_it_has_in_the_video(name, options, tmp_path):
    clip, flags = short(name, options), [*on_cpu(DINO), "--fit", "crop"]
    frames = embed_one(tmp_path, *flags, clip, "--num-frames", 20)
    for result in watch(*flags, clip):
        assert np.array_equal(np.float32(result["embedding"]), frames[round(result["position"] * 100)])


def test_a_phones_video_is_turned_upright(tmp_path):
    data = bytearray(short("clip.mp4", "-c:v libx264 -g 6").read_bytes())
    matrix = data.index(b"tkhd") + 44
    data[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    (tmp_path / "turned.mp4").write_bytes(data)
    flags = [*on_cpu(DINO), "--fit", "crop", tmp_path / "turned.mp4"]
    last = watch(*flags)[-1]
    assert (last["width"], last["height"]) == (64, 96)
    assert np.array_equal(np.float32(last["embedding"]), embed_one(tmp_path, *flags, "--num-frames", 20)[-1])


def test_a_file_plays_at_its_own_pace(tmp_path):
    """Its 200 frames last half an hour."""
    clip = media.encoded("slow.mp4", "testsrc2=s=96x64:r=1/9:d=1800", "-c:v libx264 -bf 0 -g 1")
    with watching(tmp_path / "log", *on_cpu(DINO), clip) as watcher:
        watcher.until(lambda: watcher.results)
        assert watcher.end() == 0
    assert all(result["position"] < 9 * 199 for result in watcher.results)


@pytest.mark.parametrize("model", [DINO, QWEN, GOLDEN / "models" / "clip", GOLDEN / "models" / "swin"])
def test_the_edges_of_a_wide_frame_are_seen(model, tmp_path):
    edged = NOISE[0].copy()
    edged[:, :8] = 0
    with watching(tmp_path / "log", *on_cpu(model), *RAW, "-") as watcher:
        first, second = (np.float32(show(watcher, pixels)["embedding"]) for pixels in (NOISE[0], edged))
    assert relative_error(second, first) > 1e-3


@pytest.mark.parametrize(
    ("frame", "flags", "same_as"),
    [
        ("128x64", [], ["--size", "70x42"]),
        ("64x128", [], ["--size", "42x70"]),
        ("8192x1", [], ["--size", "224x14"]),
        ("90x90", [], ["--fit", "stretch"]),
        ("128x64", ["--size", "28x28"], ["--size", "28x28"]),
        ("128x64", ["--fit", "stretch"], ["--fit", "stretch"]),
    ],
)
def test_the_size_follows_the_frames_shape(frame, flags, same_as, tmp_path):
    """The model usually has 4 x 4 patches of 14 pixels."""
    width, height = map(int, frame.split("x"))
    path = tmp_path / "frame.png"
    Image.frombytes("RGB", (width, height), NOISE.tobytes()).save(path)
    (result,) = watch(*on_cpu(DINO), path, *flags)
    alone = json.loads(fovea("embed", *on_cpu(DINO), path, *same_as, "--out", "-").stdout)
    assert (result["embedding"], result["fingerprint"]) == (alone["embedding"], alone["fingerprint"])


def test_a_server_gives_what_the_model_does(serve):
    clip = short("clip.avi", "-c:v mjpeg")
    here, there = (
        watch(*where, clip)[-1] for where in (on_cpu(DINO), ["--server", serve("dinov2").endpoint])
    )
    assert here["grid_thw"] == [1, 3, 4] and here["embedding"] == there["embedding"]


def test_the_models_own_crop_can_be_asked_for(tmp_path):
    edged = NOISE[0].copy()
    edged[:, :8] = 0
    with watching(tmp_path / "log", *on_cpu(DINO), *RAW, "--fit", "crop", "-") as watcher:
        assert show(watcher, NOISE[0])["embedding"] == show(watcher, edged)["embedding"]


def test_only_changes_are_reported(tmp_path):
    """Each frame is alone in its pipe, and the next is sent once the log says that the writer has left."""
    black, fifo = np.zeros_like(NOISE[0]), tmp_path / "fifo"
    os.mkfifo(fifo)
    with watching(tmp_path / "log", *on_cpu(DINO), *RAW, "--min-change", 0.001, fifo) as watcher:
        for count, pixels in enumerate([black, black, NOISE[0], NOISE[0], black], 1):
            fifo.write_bytes(pixels.tobytes())
            watcher.wait_logged("the video has ended", count)
            watcher.until(lambda count=count: len(watcher.results) >= (count + 1) // 2)
        assert watcher.end() == 0
    first, second, third = (np.float64(result["embedding"]) for result in watcher.results)
    cosine = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
    assert [result["change"] for result in watcher.results] == [
        None,
        *[pytest.approx(1 - cosine, abs=1e-6)] * 2,
    ]
    assert np.array_equal(first, third)


def test_a_pipe_ends_with_its_writer():
    clip = short("clip.ts", "-c:v libx264 -g 6")
    with subprocess.Popen(["cat", clip], stdout=subprocess.PIPE) as writer:
        results = watch(*on_cpu(DINO), "-", stdin=writer.stdout)
    assert sum(result["dropped"] + 1 for result in results) == 20
    assert results[-1]["embedding"] == watch(*on_cpu(DINO), clip)[-1]["embedding"]
    assert "position" not in results[-1]


def test_a_bad_source_costs_the_others_nothing(tmp_path):
    (tmp_path / "notes.txt").write_text("no video\n")
    sound = media.encoded("sound.wav", "sine=d=0.1", "")
    bad = {
        "missing.mp4": "No such file",
        "notes.txt": "no format",
        sound: "no video",
        "ftp://a": "must start with",
    }
    run = fovea("watch", *on_cpu(DINO), f"good={short('clip.avi', '-c:v mjpeg')}", *bad, code=3, cwd=tmp_path)
    assert re.fullmatch(r"(\d\d:\d\d:\d\d\.\d{3}  change +[-\d.]+  dropped \d+ +good\n)+", run.stdout)
    for name, reason in bad.items():
        assert re.search(f"error {name}: .*{reason}", run.stderr)
    assert "no frame was embedded" in fovea("watch", *on_cpu(DINO), "missing.mp4", code=1).stderr


def test_frames_that_cannot_be_converted_are_dropped(tmp_path):
    """libswscale reads no pixels of four bits."""
    flags = [*RAW[:-1], "pixel_format=rgb4"]
    with watching(tmp_path / "log", *on_cpu(DINO), *flags, "-") as watcher:
        watcher.process.stdin.write(bytes(128 * 64))
        watcher.process.stdin.close()
        assert watcher.end(None) == 1 and "cannot convert 128x64 frames of rgb4" in watcher.log


def test_a_playlist_names_no_source(tmp_path):
    (tmp_path / "a.ts").write_bytes(short("clip.ts", "-c:v libx264 -g 6").read_bytes())
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile a.ts\n")
    (tmp_path / "list.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n"
    )
    assert not watch(*on_cpu(DINO), "list.ffconcat", "list.m3u8", code=1, cwd=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give from 1 to 256 sources"),
        (["-", "a=-"], "only one source can be -"),
        (["-", "--source-option", "framerate"], "KEY=VALUE"),
        (["-", "--curve-key", "a"], "go with --publish"),
        (["-", "--publish", "5556"], "--publish: expected tcp://HOST:PORT"),
        (["-", "--max-pixels", 4096], "max_pixels does not apply"),
        (["-", "--fingerprint", "0" * 32], "fingerprint"),
    ],
)
def test_mistakes_are_refused_before_any_frame(arguments, message):
    assert message in fovea("watch", *on_cpu(DINO), *arguments, code=1, stdin=subprocess.DEVNULL).stderr


def test_it_ends_quietly_when_its_reader_leaves():
    with open("/dev/zero") as endless, start("watch", *on_cpu(DINO), *RAW, "-", stdin=endless) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.wait(PATIENCE) == 0


def test_a_silent_pipe_ends_with_the_duration(tmp_path):
    with watching(tmp_path / "log", *on_cpu(DINO), "-", "--duration", "50ms") as watcher:
        assert watcher.end(None) == 1 and "no frame was embedded" in watcher.log
