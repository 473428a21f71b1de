"""Damage fails a video only if the sampled frames need the damaged part, and then salvage lets it in."""

import json

import numpy as np
import pytest

from tests.pipeline.media.clips import H264, HEVC, MPEG2, source
from tests.support import pictures
from tests.support.media import Refused, encoded, video
from tests.support.needs import run_tool

ADVICE = r"bad_media: .*set salvage"


def packets(path):
    """Where each frame's packet begins and ends, in the order in which they are shown."""
    listing = run_tool("ffprobe", "-show_entries", "packet=pts,pos,size", "-of", "json", path)
    found = sorted(json.loads(listing)["packets"], key=lambda packet: packet["pts"])
    return [(int(packet["pos"]), int(packet["pos"]) + int(packet["size"])) for packet in found]


def changed(path, folder, start, end, filler=b""):
    data = path.read_bytes()
    (folder / path.name).write_bytes(data[:start] + filler * (end - start) + data[end:])
    return folder / path.name


def assert_same(damaged, whole, **options):
    (ours, frames), (theirs, expected) = video(damaged, **options), video(whole, **options)
    assert [frame["time"] for frame in ours["frames"]] == [frame["time"] for frame in theirs["frames"]]
    np.testing.assert_array_equal(frames, expected)
    assert not ours.get("salvaged")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("x.mp4", H264 + " -movflags faststart"),
        ("h264.mkv", H264),
        ("x.flv", H264),
        ("x.wmv", "-c:v wmv2"),
    ],
)
def test_a_cut_file_has_the_frames_before_the_cut(name, options, tmp_path):
    whole = encoded(name, source(), options)
    size = whole.stat().st_size
    cut = changed(whole, tmp_path, size * 4 // 5, size)
    with pytest.raises(Refused, match=ADVICE) as refusal:
        video(cut)
    end = float(str(refusal.value).split("at most ")[1].split(",")[0])
    assert end > 1.3
    assert_same(cut, whole, end=end, num_frames=9, salvage=1)
    info, _ = video(cut, salvage=1, fps=99)
    assert info["salvaged"]
    assert info["indexes"] == list(range(info["frame_count"]))
    assert 35 < info["frame_count"] < 42


def test_a_cut_in_a_fragments_header(tmp_path):
    whole = encoded("fragmented.mp4", source(), H264 + " -movflags frag_keyframe+empty_moov")
    cut = changed(whole, tmp_path, whole.read_bytes().rindex(b"trun") + 14, 1 << 30)
    with pytest.raises(Refused, match=ADVICE):
        video(cut)
    assert video(cut, salvage=1)[0]["frame_count"] == 48


@pytest.mark.parametrize(("name", "index"), [("h264.mkv", b"\x1c\x53\xbb\x6b"), ("h264.avi", b"idx1")])
def test_a_cut_in_the_index_loses_no_frame(name, index, tmp_path):
    whole = encoded(name, source(), H264)
    assert_same(changed(whole, tmp_path, whole.read_bytes().rindex(index) + 20, 1 << 30), whole)


def test_a_recording_of_hevc_that_stops_within_a_picture(tmp_path):
    whole = encoded("x.hevc", source(), HEVC + ":bframes=0")
    cut = changed(whole, tmp_path, whole.stat().st_size - 100, 1 << 30)
    with pytest.raises(Refused, match=r"frame 49 .*set salvage"):
        video(cut)
    assert video(cut, salvage=1)[0]["salvaged"]


@pytest.mark.parametrize(("name", "options"), [("hevc.ts", HEVC), ("x.vob", MPEG2), ("x.flv", H264)])
def test_lost_frames_spoil_only_their_group(name, options, tmp_path):
    """The hole swallows a P-frame whole, so that it is the container which must tell."""
    whole = encoded(name, source(), options)
    unit, filler = {"hevc.ts": (188, b""), "x.vob": (2048, b"\0"), "x.flv": (1, b"\0")}[name]
    start = whole.stat().st_size * 30 // 100 // unit * unit
    damaged = changed(whole, tmp_path, start, start + 4100 // unit * unit, filler)
    assert_same(damaged, whole, end=0.3)
    assert_same(damaged, whole, start=1.1)
    with pytest.raises(Refused, match=ADVICE):
        video(damaged, start=0.6, end=0.9, fps=99)
    assert video(damaged, start=0.6, end=0.9, fps=99, salvage=1)[0]["salvaged"]


def test_a_damaged_keyframe_is_concealed(tmp_path):
    whole = encoded("h264.mp4", source(), H264)
    start, end = packets(whole)[24]
    damaged = changed(whole, tmp_path, (start + 2 * end) // 3, end, b"\0")
    with pytest.raises(Refused, match=r"frame 24 .*set salvage"):
        video(damaged, fps=99)
    info, frames = video(damaged, fps=99, salvage=1)
    exact = (frames == video(whole, fps=99)[1]).all(axis=(1, 2, 3))
    assert info["salvaged"]
    assert exact.tolist() == [not 24 <= frame < 36 for frame in range(50)]


@pytest.mark.parametrize("choice", [{"end": 0.56}, {"end": 0.92, "num_frames": 2}])
def test_a_b_frame_needs_the_frame_that_is_shown_after_it(choice, tmp_path):
    whole = encoded("h264.mp4", source(), H264)
    start, end = packets(whole)[16]
    with pytest.raises(Refused, match=r"frame 13 .*set salvage"):
        video(changed(whole, tmp_path, (start + end) // 2, end, b"\0"), start=0.52, **choice)


def test_a_damaged_b_frame_matters_only_if_it_is_sampled(tmp_path):
    whole = encoded("x.mov", source(), MPEG2)
    start, end = packets(whole)[13]
    damaged = changed(whole, tmp_path, (start + end) // 2, end, b"\xff")
    assert_same(damaged, whole)
    with pytest.raises(Refused, match=r"frame 13 .*set salvage"):
        video(damaged, fps=99)


def test_a_neighbour_stands_in_for_a_frame_that_does_not_decode(tmp_path):
    whole = encoded("mjpeg.mov", source(), "-c:v mjpeg -pix_fmt yuvj420p")
    places, expected = packets(whole), video(whole, fps=99)[1]
    damaged = whole
    for first, last in ((0, 0), (20, 30), (40, 49)):
        damaged = changed(damaged, tmp_path, places[first][0], places[last][1], b"\0")
    frames = video(damaged, num_frames=5, salvage=1)[1]  # 0, 12, 24, 37 and 49
    np.testing.assert_array_equal(frames, expected[[1, 12, 19, 37, 39]])
    with pytest.raises(Refused, match=r"bad_media: .*no frame decodes$"):
        video(changed(whole, tmp_path, places[0][0], places[-1][1], b"\0"), salvage=1)


def test_salvage_changes_nothing_where_keyframes_are_false():
    path = encoded("intra_refresh.mp4", source(), "-c:v libx264 -g 12 -bf 0 -x264-params intra-refresh=1")
    info, frames = video(path, salvage=1)
    np.testing.assert_array_equal(frames, video(path)[1])
    assert not info["salvaged"]


def test_an_animation_ends_with_its_last_good_frame(tmp_path):
    data = pictures.PICTURES["animated.webp"]()
    at = data.rindex(b"VP8") + 20
    (tmp_path / "x.webp").write_bytes(data[:at] + b"\xff" * (len(data) - at))
    with pytest.raises(Refused, match=ADVICE):
        video(tmp_path / "x.webp")
    assert video(tmp_path / "x.webp", salvage=1)[0]["salvaged"]


def test_an_hevc_picture_that_ends_early_is_refused(tmp_path):
    """The stream's own parameter sets promise 64 more rows than its slices have."""
    options = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:wpp=0"
    short, tall = (
        encoded("x.hevc", f"testsrc2=s=128x{rows}:d=0.04", options).read_bytes() for rows in (192, 256)
    )
    slice_start = b"\0\0\1\x28\x01"
    (tmp_path / "x.hevc").write_bytes(tall[: tall.index(slice_start)] + short[short.index(slice_start) :])
    with pytest.raises(Refused, match=ADVICE):
        video(tmp_path / "x.hevc")
    assert video(tmp_path / "x.hevc", salvage=1)[0]["salvaged"]
