"""Files that end early or are damaged: which are whole after all, and what `salvage` makes of the others."""

import io
import re

import numpy as np
import pytest
from PIL import Image, ImageFile

from tests.pipeline.media.support import jpeg_xl, mean_error
from tests.support import media, pictures
from tests.support.media import Refused, picture
from tests.support.pictures import PICTURES
from tools.reference.pictures import decode

HINT = "; set salvage to use what decodes$"
END_MARKER = b"\xff\xd9"


def salvaged(path):
    """Checks that it takes the option, and that the refusal says so."""
    with pytest.raises(Refused, match=r"^bad_media: .*" + HINT):
        picture(path)
    return picture(path, salvage=1)


def scan_starts(jpeg):
    return [found.start() for found in re.finditer(b"\xff\xda", jpeg)]


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("restart_rows", [0, 1])
def test_a_jpeg_needs_all_its_data_but_no_end_marker(mode, progressive, restart_rows, write):
    data = pictures.saved("JPEG", mode, progressive=progressive, restart_marker_rows=restart_rows)()
    whole = decode(write("whole.jpg", data))
    for ending in b"", b"\xff", bytes(100):
        np.testing.assert_array_equal(picture(write("x.jpg", data.removesuffix(END_MARKER) + ending)), whole)
    with pytest.raises(Refused, match="JPEG ends after"):
        picture(write("x.jpg", data[:-3]))


def test_damage_means_the_same_to_a_reduced_jpeg(write):
    data = pictures.save(pictures.scene(size=(304, 208)), "JPEG", subsampling=0)
    cut = write("cut.jpg", data[: len(data) // 2])
    with pytest.raises(Refused, match=r"JPEG ends after \d+ bytes, at row \d\d+ of 208" + HINT):
        picture(cut, halvings=2)
    for path in cut, write("short.jpg", cut.read_bytes() + END_MARKER):
        means = np.asarray(Image.fromarray(picture(path, salvage=1)).reduce(4))
        assert mean_error(picture(path, salvage=1, halvings=2), means) < 1
    assert media.dump("picture", write("RGB.jpg"), mangle=300, halvings=1)[0]["internal"] == 0


def test_a_progressive_jpeg_that_lacks_whole_scans_is_damaged(write):
    data = PICTURES["progressive.jpg"]()
    whole = picture(write("progressive.jpg"))
    errors = [mean_error(salvaged(write("x.jpg", data[:at])), whole) for at in scan_starts(data)[1:]]
    assert errors[0] < 40 and 0 < errors[-1] < 3


def test_scans_before_a_bad_header_are_salvaged(write):
    data = PICTURES["progressive.jpg"]()
    at = scan_starts(data)[5]
    expected = picture(write("x.jpg", data[:at] + END_MARKER))
    for damaged in data[: at + 5], data[: at - 9], data[: at + 4] + b"\x77" + data[at + 5 :]:
        np.testing.assert_array_equal(salvaged(write("x.jpg", damaged)), expected)


@pytest.mark.parametrize("name", ["444.jpg", "CMYK.jpg", "RGB.png", "RGBA.png", "RGB.bmp", "RGB.pnm"])
def test_a_cut_file_gives_what_pillow_can_be_made_to_give(name, write, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    kind = {"jpg": "JPEG", "pnm": "PPM"}.get(name[-3:], name[-3:])
    with Image.open(io.BytesIO(PICTURES[name]())) as small:
        data = pictures.save(small.resize((300, 200)), kind)
    path = write(name, data[: len(data) * 2 // 3])
    other_rows = (salvaged(path) != decode(path)).any(axis=(1, 2))
    assert other_rows.sum() <= (kind == "png")  # libpng drops its last few bytes


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("x.gif", {"interlace": False}),
        ("x.webp", {}),
        ("x.webp", {"lossless": True, "method": 0}),
        ("x.tiff", {}),
    ],
)
def test_a_cut_file_gives_its_first_rows(name, options, write):
    data = pictures.save(pictures.scene(size=(300, 200)), name[2:], **options)
    whole, ours = picture(write(name, data)), salvaged(write(name, data[: len(data) * 2 // 3]))
    np.testing.assert_array_equal(ours[:50], whole[:50])
    assert not ours[-20:].any()


def test_a_cut_webp_animation_ends_with_its_last_whole_frame(write):
    data = PICTURES["animated.webp"]()
    cut, (_, whole) = write("cut.webp", data[:-30]), media.video(write("animated.webp"), num_frames=6)
    with pytest.raises(Refused, match=r"WebP ends after .*; set end to at most 1.000, or set salvage"):
        media.video(cut)
    for options in {"salvage": 1}, {"end": 1}:
        np.testing.assert_array_equal(media.video(cut, num_frames=5, **options)[1], whole[:5])


def test_a_tiff_loses_only_its_damaged_tile(write):
    expected = picture(write("tiled.tiff")).copy()
    expected[:16, :32] = 0
    data = PICTURES["tiled.tiff"]()
    np.testing.assert_array_equal(salvaged(write("x.tiff", data[:8] + bytes(9) + data[17:])), expected)


@pytest.mark.parametrize("kind", ["jp2", "jxl", "png"])
def test_a_cut_file_of_several_passes_gives_a_coarse_picture(kind, write, tmp_path):
    source = write("source.png", pictures.save(image := pictures.scene(size=(300, 280)), "PNG"))
    if kind == "png":
        data = media.ffmpeg("-i", source, "-flags", "+ildct", "-c:v", "png", "-f", "image2pipe", "-")
    else:
        data = jpeg_xl(source, "-p").read_bytes() if kind == "jxl" else pictures.save(image, "JPEG2000")
    assert mean_error(salvaged(write(f"x.{kind}", data[: len(data) * 4 // 5])), np.asarray(image)) < 3


@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("RGB.jpg", b"\xff\xda"),
        ("progressive.jpg", b"\xff\xda"),
        ("RGB.png", b"IDAT"),
        ("RGB.jp2", b"\xff\x90"),
        ("lossy.webp", b"VP8"),
        ("RGB.pnm", b"255"),
        ("RGB.jp2", b"\xff\x93"),
    ],
)
def test_a_file_without_a_pixel_cannot_be_salvaged(name, marker, write):
    data = PICTURES[name]()
    path = write(name, data[: data.index(marker) + (2 if marker == b"\xff\x93" else 15)])
    for salvage in 0, 1:
        with pytest.raises(Refused, match=r"^bad_media") as refusal:
            picture(path, salvage=salvage)
        assert "salvage" not in str(refusal.value)


@pytest.mark.parametrize(
    "name", ["progressive.jpg", "deep4.png", "lossy_alpha.webp", "ycbcr.tiff", "lossy.jp2"]
)
def test_salvaging_survives_any_damage_and_changes_no_sound_file(name, write):
    path = write(name)
    np.testing.assert_array_equal(picture(path, salvage=1), picture(path))
    assert media.dump("picture", path, mangle=100, salvage=1)[0]["internal"] == 0
