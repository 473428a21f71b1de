import json
import select
import socket
import struct

import numpy as np
import pytest
from PIL import Image, ImageSequence

from tests.pipeline.media.clips import H264, HEVC, assert_like_ffmpeg, source
from tests.support import media, pictures
from tests.support.media import Refused, encoded, ffmpeg, video
from tests.support.needs import need_module, run_tool, samples
from tests.support.program import BUILD, DINO
from tools.reference.pictures import flatten

CLIPS = {
    "h264.mp4": H264,
    "h264.mkv": H264,
    "h264.avi": H264,
    "h264_no_b.avi": "-c:v libx264 -g 12 -bf 0",
    "late_b.avi": H264 + " -force_key_frames expr:lt(n,36)",
    "open_gop.mp4": H264 + " -x264-params open-gop=1",
    "open_gop.avi": H264 + " -x264-params open-gop=1",
    "intra_refresh.mp4": "-c:v libx264 -g 12 -bf 0 -x264-params intra-refresh=1",
    "interlaced.mp4": H264 + " -flags +ildct",
    "fragmented.mp4": H264 + " -movflags frag_keyframe+empty_moov",
    "live.mkv": H264 + " -live 1",
    "bt709.mp4": H264 + " -colorspace bt709",
    "bt2020.mp4": H264 + " -colorspace bt2020nc",
    "smpte240.mp4": H264 + " -colorspace smpte240m",
    "full_range.mp4": H264 + " -pix_fmt yuvj420p -colorspace bt709",
    "444.mp4": H264 + " -pix_fmt yuv444p -colorspace bt709",
    "ntsc.mkv": H264 + " -vf fps=30000/1001",
    "hevc.mp4": HEVC,
    "hevc_layers.mp4": HEVC + ":temporal-layers=1",
    "hevc_10bit.mov": HEVC + " -pix_fmt yuv420p10le -colorspace bt2020nc",
    "vp8.webm": "-c:v libvpx -g 12",
    "vp9.webm": "-c:v libvpx-vp9 -g 12 -cpu-used 5",
    "vp9_full_range.webm": "-c:v libvpx-vp9 -cpu-used 5 -color_range pc -colorspace bt709",
    "vp9_odd.webm": "-c:v libvpx-vp9 -cpu-used 5 -s 97x65",
    "av1.mp4": "-c:v libaom-av1 -g 12 -cpu-used 8",
    "av1.mkv": "-c:v libaom-av1 -g 12 -cpu-used 8 -pix_fmt yuv420p10le",
    "mjpeg.avi": "-c:v mjpeg -pix_fmt yuvj422p",
    "mjpeg.mov": "-c:v mjpeg -pix_fmt yuvj420p",
    "mpeg4.mp4": "-c:v mpeg4 -g 12 -bf 2",
    "mpeg4.avi": "-c:v mpeg4 -g 12 -bf 2",
    "mpeg4_late_b.avi": "-c:v mpeg4 -g 12 -bf 2 -force_key_frames expr:lt(n,36)",
}


def clip(name):
    return encoded(name, source(), CLIPS[name])


@pytest.mark.parametrize("name", CLIPS)
def test_frames_equal_ffmpeg_however_they_are_reached(name):
    info = assert_like_ffmpeg(
        clip(name), {"num_frames": 77}, {"num_frames": 9}, {"start": 0.9, "end": 1.5}, {}
    )
    assert info["fps"] == (30000 / 1001 if "ntsc" in name else 25)
    assert not info["variable_rate"]
    assert info["index_bytes"] < 10000, "packets were copied"


@pytest.mark.parametrize("path", samples("videos/*"))
def test_sample_equals_ffmpeg(path):
    info = assert_like_ffmpeg(path)
    assert info["variable_rate"] == ("vfr" in path.name)
    if not info["variable_rate"]:
        listing = run_tool("ffprobe", "-select_streams", "v", "-show_streams", "-of", "json", path)
        track = max(json.loads(listing)["streams"], key=lambda stream: stream["width"])  # as FFmpeg chooses
        frames, seconds = map(int, track["avg_frame_rate"].split("/"))
        total = info["frame_count"]
        count = min(max(int(total / (frames / seconds) * 2), 4), total)
        assert info["indexes"] == np.linspace(0, total - 1, count).round().tolist()


def test_packets_before_a_keyframe_are_never_decoded(tmp_path):
    data = bytearray(clip("h264.mp4").read_bytes())
    start = data.index(b"mdat") + 1000
    data[start : start + 2000] = bytes(2000)
    (tmp_path / "x.mp4").write_bytes(data)
    np.testing.assert_array_equal(video(tmp_path / "x.mp4", start=1)[1], video(clip("h264.mp4"), start=1)[1])
    with pytest.raises(Refused, match="bad_media: the 96x64 h264 stream is damaged at or before frame 0"):
        video(tmp_path / "x.mp4")


@pytest.mark.parametrize("x", [1, -1])
@pytest.mark.parametrize("y", [1, -1])
@pytest.mark.parametrize("transposed", [False, True])
def test_display_matrix(x, y, transposed, tmp_path):
    data = bytearray(clip("h264.mp4").read_bytes())
    a, b, c, d = (0, y, x, 0) if transposed else (x, 0, 0, y)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    (tmp_path / "x.mp4").write_bytes(data)
    assert_like_ffmpeg(tmp_path / "x.mp4")


def test_b_frames_that_are_packed_behind_others():
    assert_like_ffmpeg(encoded("x.avi", source(), "-c:v libxvid -bf 1"))


def test_edit_list_hides_frames(tmp_path):
    ffmpeg("-ss", 0.7, "-i", clip("h264.mp4"), "-c", "copy", tmp_path / "x.mp4")
    assert assert_like_ffmpeg(tmp_path / "x.mp4")["frame_count"] == 32


@pytest.mark.parametrize("name", ["open_gop.mp4", "hevc.mp4"])
def test_copy_cut_at_an_open_group(name, tmp_path):
    ffmpeg("-ss", 0.7, "-i", clip(name), "-c", "copy", tmp_path / "x.mkv")
    assert_like_ffmpeg(tmp_path / "x.mkv", {"num_frames": 77}, {})


def test_vp8_hidden_frames_are_not_counted(tmp_path):
    options = f"-c:v libvpx -auto-alt-ref 1 -lag-in-frames 16 -passlogfile {tmp_path}/log -vf loop=50:1 -pass"
    path = tmp_path / "x.webm"
    for number in (1, 2):
        ffmpeg("-f", "lavfi", "-i", source(), "-threads", 1, *options.split(), number, path)
    packets = run_tool("ffprobe", "-show_entries", "packet=size", "-of", "csv", path).count(b"packet")
    assert assert_like_ffmpeg(path)["frame_count"] < packets


def test_header_count_is_ignored(tmp_path):
    data = bytearray(clip("mjpeg.avi").read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, 9999)
    struct.pack_into("<I", data, data.index(b"strh") + 40, 9999)
    (tmp_path / "x.avi").write_bytes(data)
    assert video(tmp_path / "x.avi")[0]["frame_count"] == 50


def joined(tmp_path, *sizes):
    options = "-c:v libx264 -preset ultrafast"
    parts = [encoded("part.h264", source(size, 0.16), options).read_bytes() for size in sizes]
    (tmp_path / "all.h264").write_bytes(b"".join(parts))
    ffmpeg("-i", tmp_path / "all.h264", "-c", "copy", tmp_path / "x.avi")
    return tmp_path / "x.avi"


def test_size_change_keeps_the_first_size(tmp_path):
    info = assert_like_ffmpeg(joined(tmp_path, "96x64", "160x90", "48x48"), {"num_frames": 9})
    assert (info["width"], info["height"]) == (96, 64)


def test_small_header_cannot_hide_huge_frames(tmp_path):
    with pytest.raises(Refused, match=r"bad_media: .* frame 5"):
        video(joined(tmp_path, "96x64", "2560x1440"))


def test_variable_rate_is_sampled_by_time():
    slow_then_fast = "-vf select=gte(t\\,3)+not(mod(n\\,25)) -fps_mode vfr"
    info = assert_like_ffmpeg(
        encoded("x.mkv", source(seconds=4), f"{H264} {slow_then_fast}"), {"num_frames": 4}
    )
    assert info["variable_rate"]
    assert [frame["time"] for frame in info["frames"]] == pytest.approx([0, 1, 2, 3.96])


@pytest.mark.parametrize("name", ["animated.gif", "animated.webp"])
def test_animation_equals_pillow(name, tmp_path):
    (tmp_path / name).write_bytes(pictures.PICTURES[name]())
    info, frames = video(tmp_path / name, num_frames=8)
    assert (info["frame_count"], info["fps"], info["duration"]) == pytest.approx((6, 5, 1.2))
    with Image.open(tmp_path / name) as image:
        expected = np.stack([flatten(frame) for frame in ImageSequence.Iterator(image)])
    np.testing.assert_array_equal(frames, expected[info["indexes"]])


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"seconds": 1}, r"the limit is 1 s \(max_video_seconds"),
        ({"frames": 49}, r"limit of 49 frames \(max_video_frames"),
        ({"frame_pixels": 6000}, r"96x64; the limit is 6000 pixels a frame \(max_source_pixels"),
        (
            {"total_pixels": 300000},
            r"50 frames of 96x64; the limit is 300000 pixels in all \(max_video_pixels",
        ),
    ],
)
def test_limits(limit, message):
    with pytest.raises(Refused, match=f"too_large: .*{message}"):
        video(clip("h264.mp4"), **limit)


def test_limits_bound_the_stretch_and_what_leads_to_it():
    stretch = {"start": 1.2, "end": 1.6, "seconds": 0.4, "frames": 10}  # frames 30 to 39, from keyframe 24
    assert video(clip("h264.mp4"), **stretch, total_pixels=16 * 96 * 64)[0]["indexes"] == [30, 33, 36, 39]
    with pytest.raises(Refused, match=r"too_large: .* 16 frames"):
        video(clip("h264.mp4"), **stretch, total_pixels=16 * 96 * 64 - 1)


def test_hidden_frames_cannot_outrun_the_limit(tmp_path):
    ffmpeg("-ss", 1.9, "-i", encoded("x.mp4", source(), "-c:v mpeg4 -g 99"), "-c", "copy", tmp_path / "x.mp4")
    with pytest.raises(Refused, match=r"too_large: .* hidden frames for max_video_pixels"):
        video(tmp_path / "x.mp4", total_pixels=3 * 96 * 64)


@pytest.mark.parametrize("name", ["h264.mp4", "fragmented.mp4", "h264.mkv", "vp9.webm", "mjpeg.avi", "x.gif"])
def test_truncation(name, tmp_path):
    data = pictures.PICTURES["animated.gif"]() if name == "x.gif" else clip(name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 3 // 5])
    with pytest.raises(Refused, match=r"bad_media: .*(ends after \d+ bytes|cut off)"):
        video(tmp_path / name)


def test_huge_sample_table_is_refused_unread(tmp_path):
    data = bytearray(clip("mjpeg.mov").read_bytes())
    struct.pack_into(">II", data, data.rindex(b"stsz") + 8, 1, 80_000_000)
    (tmp_path / "x.mov").write_bytes(data)
    with pytest.raises(Refused, match="too_large: the video's tracks claim 80000000 samples"):
        video(tmp_path / "x.mov")


def test_long_uncompressed_audio_is_no_huge_table(tmp_path):
    audio = ["-f", "lavfi", "-i", "anullsrc=r=48000:cl=mono:d=90", "-c:a", "pcm_s16le"]
    ffmpeg("-i", clip("h264.mp4"), *audio, "-c:v", "copy", tmp_path / "x.mov")
    assert video(tmp_path / "x.mov")[0]["frame_count"] == 50


def test_unknown_codec():
    with pytest.raises(Refused, match="unsupported: video codec ffv1"):
        video(encoded("x.mkv", source(), "-c:v ffv1"))


def test_audio_only(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.2", tmp_path / "x.m4a")
    with pytest.raises(Refused, match="bad_media: the file has audio but no video stream"):
        video(tmp_path / "x.m4a")


def test_playlists_open_nothing(tmp_path):
    """Nor do they behind the signature of a container."""
    disguises = [
        b"FLV\1",
        b"\0\0\1\x67M\0\0\1\x68\n",
        encoded("x.ts", source(), H264).read_bytes()[: 4 * 188],
    ]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        texts = [
            form.format(target).encode()
            for target in (f"http://127.0.0.1:{listener.getsockname()[1]}/x.mp4", clip("h264.mp4"))
            for form in (
                "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n",
                "ffconcat version 1.0\nfile '{}'\n",
            )
        ]
        for text in texts:
            (tmp_path / "x.mp4").write_bytes(text)
            with pytest.raises(Refused, match=r"bad_media: .* not an MP4"):
                video(tmp_path / "x.mp4")
        for disguise in disguises:
            (tmp_path / "x.mp4").write_bytes(
                b"".join([texts[0], disguise] if b"G@" in disguise else [disguise, *texts])
            )
            with pytest.raises(Refused, match=r"bad_media: (?!.* not an MP4)"):
                video(tmp_path / "x.mp4")
        assert not select.select([listener], [], [], 0)[0]


def test_a_reference_to_another_file_is_not_followed(tmp_path):
    original = clip("mjpeg.mov")
    path = f":{str(original)[1:].replace('/', ':')}".encode()
    alias = bytes(154) + struct.pack(">HH", 2, len(path)) + path + bytes(len(path) % 2) + b"\xff\xff\0\0"
    entry = struct.pack(">I", 8 + len(alias)) + b"alis" + alias
    data = bytearray(original.read_bytes())
    at = data.rindex(b"dref") + 12
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        start = data.rindex(box) - 4
        struct.pack_into(">I", data, start, struct.unpack_from(">I", data, start)[0] + len(entry) - 12)
    data[at : at + 12] = entry
    (tmp_path / "x.mov").write_bytes(data)
    assert ffmpeg(
        "-enable_drefs", 1, "-use_absolute_path", 1, "-i", tmp_path / "x.mov", "-f", "rawvideo", "-"
    )
    with pytest.raises(Refused, match="bad_media: the video stream has no frames in this file"):
        video(tmp_path / "x.mov")


def test_memory_does_not_grow_with_length(tmp_path):
    short = encoded("short.mp4", source("640x360", 1), H264 + " -preset veryfast")
    ffmpeg("-stream_loop", 9, "-i", short, "-c", "copy", tmp_path / "long.mp4")
    costs = [media.cost("video", path, num_frames=20) for path in (short, tmp_path / "long.mp4")]
    assert costs[1]["grew_bytes"] <= min(1.2 * costs[0]["grew_bytes"], costs[1]["reader_bytes"])


@pytest.mark.parametrize(
    "name",
    ["h264.mp4", "h264.mkv", "h264.avi", "hevc.mp4", "vp8.webm", "vp9_odd.webm", "av1.mp4", "mjpeg.avi"],
)
def test_damage_is_survived(name):
    outcomes, _ = media.dump("video", clip(name), mangle=100)
    assert outcomes["bad_media"] > 0
    assert outcomes["ok"] > 0


@pytest.mark.parametrize("name", ["animated.gif", "animated.webp"])
def test_damaged_animation_is_survived(name, tmp_path):
    (tmp_path / name).write_bytes(pictures.PICTURES[name]())
    assert media.dump("video", tmp_path / name, mangle=200)[0]["bad_media"] > 0


def test_the_example_finds_a_cut():
    need_module("ffmpeg")
    scenes = "smptebars=s=96x64:d=2[a];rgbtestsrc=s=96x64:d=2[b];[a][b]concat"
    path = encoded("x.avi", scenes, "-c:v mjpeg")
    lines = run_tool(BUILD / "bin" / "example_video", DINO, path).decode().splitlines()
    rows = [line.split() for line in lines]
    assert len(rows) == 7
    assert [time for time, _, cosine in rows if float(cosine) < 0.99] == ["2.28"]
