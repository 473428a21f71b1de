"""Formats for broadcast, cameras and old computers, which may lack an index, times, or a proper beginning."""

import numpy as np
import pytest

from tests.pipeline.media.clips import H264, HEVC, MPEG2, assert_like_ffmpeg, source
from tests.support import h264_fields
from tests.support.media import Refused, encoded, ffmpeg, picture, video

OPEN_H264 = H264 + " -x264-params open-gop=1"
NTSC = " -vf fps=30000/1001"

CLIPS = {
    "open_gop.ts": OPEN_H264,
    "wrapping_clock.m2ts": H264 + " -flags +ildct -output_ts_offset 95441.5",
    "hevc.ts": HEVC,
    "interlaced.vob": MPEG2 + " -flags +ildct+ilme",
    "few_times.mpg": "-c:v mpeg1video -g 12 -bf 2 -q:v 20",
    "ntsc.flv": H264 + NTSC,
    "sorenson.flv": "-c:v flv",
    "h264.asf": H264,
    "ntsc.wmv": "-c:v wmv2" + NTSC,
    "ntsc.h264": OPEN_H264 + NTSC,
    "x.hevc": HEVC,
    "msmpeg4.avi": "-c:v msmpeg4",
    "h263.3gp": "-c:v h263 -s 128x96",
    "prores.mov": "-c:v prores",
}


def clip(name):
    return encoded(name, source(), CLIPS[name])


@pytest.mark.parametrize("name", CLIPS)
def test_frames_equal_ffmpeg(name):
    info = assert_like_ffmpeg(clip(name), {"num_frames": 23})
    assert info["fps"] == (30000 / 1001 if "ntsc" in name else 25)
    assert not info["variable_rate"]
    assert info["frames"][-1]["keyframe"] >= 48, "decoding cannot start midway"
    assert info["index_bytes"] < 10000, "packets were copied"


@pytest.mark.parametrize("name", ["open_gop.ts", "interlaced.vob", "ntsc.h264", "x.hevc"])
def test_a_recording_that_starts_at_any_byte_begins_with_its_first_keyframe(name, tmp_path):
    data = clip(name).read_bytes()
    (tmp_path / name).write_bytes(data[len(data) // 7 :])
    info, frames = video(tmp_path / name, fps=99)
    np.testing.assert_array_equal(frames, video(clip(name), fps=99)[1][12:])
    assert info["frames"][0]["time"] == 0


@pytest.mark.parametrize("name", ["open_gop.ts", "few_times.mpg"])
def test_joined_recordings_follow_each_other(name, tmp_path):
    (tmp_path / name).write_bytes(clip(name).read_bytes() * 2)
    info = assert_like_ffmpeg(tmp_path / name, {"num_frames": 12})
    assert (info["frame_count"], info["duration"], info["variable_rate"]) == (100, 4, False)


@pytest.mark.parametrize("name", ["x.h264", "x.mts"])
def test_two_fields_are_one_frame(name, tmp_path):
    (tmp_path / "x.h264").write_bytes(h264_fields.stream(groups=3))
    if name == "x.mts":
        times = r"setts=pts=(N+if(mod(floor(N/2)\,3)\,0\,6))*1800:dts=N*1800"
        ffmpeg("-i", tmp_path / "x.h264", "-c", "copy", "-bsf:v", times, tmp_path / name)
    info = assert_like_ffmpeg(tmp_path / name, {"num_frames": 8})
    assert (info["frame_count"], info["fps"]) == (18, 25)


def test_a_gradual_refresh_begins_with_its_first_whole_frame(tmp_path):
    data = encoded("x.ts", source(), "-c:v libx264 -g 12 -bf 0 -x264-params intra-refresh=1").read_bytes()
    (tmp_path / "x.ts").write_bytes(data[188 * 50 :])
    assert_like_ffmpeg(tmp_path / "x.ts")


def test_a_video_cds_empty_sectors_are_no_damage():
    path = encoded("x.mpg", source(), "-target pal-vcd -s 96x64")
    assert bytes(2324) in path.read_bytes()
    assert_like_ffmpeg(path)


def test_parameter_sets_that_come_once_and_before_the_first_keyframe(tmp_path):
    units = clip("ntsc.h264").read_bytes().split(b"\0\0\1")
    kept = units[:3] + [unit for unit in units[9:] if unit[0] & 31 not in (7, 8)]
    (tmp_path / "x.h264").write_bytes(b"\0\0\1".join(kept))
    assert assert_like_ffmpeg(tmp_path / "x.h264", {"start": 1})["frame_count"] == 48


def test_the_largest_channel_is_read():
    channels = f"{source('48x32', 0.2)}[out0];{source('96x64', 0.2)}[out1];sine=d=0.2[out2]"
    assert assert_like_ffmpeg(encoded("x.ts", channels, "-map 0"))["width"] == 96


def test_audio_only():
    with pytest.raises(Refused, match="bad_media: the file has audio but no video stream"):
        video(encoded("x.mpg", "sine=d=0.2", ""))


@pytest.mark.parametrize(
    ("name", "options", "called"),
    [
        ("x.ogv", "-c:v libtheora", "Ogg Theora"),
        ("x.mxf", "", "MXF"),
        ("x.rm", "", "RealMedia"),
        ("x.dv", "-s 720x576", "DV"),
        ("x.ivf", "-c:v libvpx", "IVF"),
        ("x.y4m", "", "Y4M"),
        ("x.swf", "", "SWF"),
    ],
)
def test_other_formats_are_refused_by_name(name, options, called):
    with pytest.raises(Refused, match=f"unsupported: {called} video is not supported"):
        video(encoded(name, source(seconds=0.04), options))


@pytest.mark.parametrize("content", [b"G", b"G\x10\x10\x10", b"\0\0\1\x67"])
def test_a_signature_of_a_few_bytes_makes_no_video(content, tmp_path):
    (tmp_path / "x").write_bytes(content * 2000)
    with pytest.raises(Refused, match=r"bad_media: these \d+ bytes are not a"):
        picture(tmp_path / "x")
