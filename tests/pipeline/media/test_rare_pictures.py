"""What Pillow cannot stand for in PNM, JPEG 2000 and JPEG XL. test_pictures.py compares the rest with it."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from tests.pipeline.media.support import jpeg_xl, mean_error
from tests.support import media, pictures
from tests.support.media import Refused, picture
from tests.support.pictures import PICTURES
from tools.reference.pictures import decode, over_white


def test_a_deep_ppm_keeps_its_high_bytes(write):
    np.testing.assert_array_equal(
        picture(write("x.pnm", pictures.pnm("P6", 65535))), pictures.noise(3, 16) >> 8
    )


def test_plain_pbm(write):
    assert picture(write("x.pnm", b"P1 3 1 10 1"))[0, :, 0].tolist() == [0, 255, 0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"P6 2 two 255 ", "bad_media: PNM has a damaged header"),
        (b"P2 1 2 9 9 10 ", "bad_media: PNM is damaged at row 1 of 2: .*10"),
        (b"P5 60000 60000 255 ", "too_large: PNM is 60000x60000"),
        (b"P7\nWIDTH 1\n", "unsupported: PAM is not supported"),
    ],
    ids=range(4),
)
def test_pnm_refusals(data, message, write):
    with pytest.raises(Refused, match=message):
        picture(write("x.pnm", data))


def test_jpeg_2000_palette_is_applied(write):
    colours = pictures.noise(3).reshape(-1, 3)[:256]
    palette = struct.pack(">I4sHB3B", 14 + colours.size, b"pclr", 256, 3, 7, 7, 7) + colours.tobytes()
    palette += struct.pack(">I4s", 20, b"cmap") + b"".join(bytes([0, 0, 1, c]) for c in range(3))
    data = bytearray(PICTURES["L.jp2"]().replace(b"colr\1\0\0\0\0\0\x11", b"colr\1\0\0\0\0\0\x10"))
    at = data.index(b"jp2h") - 4
    (length,) = struct.unpack_from(">I", data, at)
    struct.pack_into(">I", data, at, length + len(palette))
    data[at + length : at + length] = palette
    np.testing.assert_array_equal(picture(write("x.jp2", data)), colours[np.asarray(pictures.scene("L"))])


@pytest.mark.parametrize(("pixel_format", "tolerance"), [("yuv420p", 0), ("rgb48le", 1)])
def test_jpeg_2000_from_video_tools_is_like_pillows(pixel_format, tolerance, write, tmp_path):
    source = write("x.png", pictures.save(pictures.scene(size=(64, 48)).point(lambda v: 40 + v // 2), "PNG"))
    media.ffmpeg("-i", source, "-pix_fmt", pixel_format, "-c:v", "jpeg2000", tmp_path / "x.jp2")
    difference = picture(tmp_path / "x.jp2").astype(int) - decode(tmp_path / "x.jp2")
    assert np.abs(difference).max() <= tolerance


@pytest.mark.parametrize(
    ("side", "options"),
    [(1000, {}), (400, {"codeblock_size": (4, 4)}), (400, {"tile_size": (8, 8), "num_resolutions": 1})],
)
def test_jpeg_2000_decoding_bytes_is_a_bound(side, options, write):
    cost = media.cost(
        "picture", write("x.jp2", pictures.save(Image.new("RGB", (side, side)), "JPEG2000", **options))
    )
    assert 4 << 20 < cost["grew_bytes"] <= cost["decoding_bytes"]


def test_jpeg_2000_memory_covers_the_length_that_a_tile_claims(write):
    data = bytearray(PICTURES["RGB.jp2"]())
    struct.pack_into(">I", data, data.index(b"\xff\x90") + 6, 3 << 30)
    assert media.dump("picture", write("x.jp2", data), decode=0)[0]["decoding_bytes"] > 3 << 30


@pytest.mark.parametrize("name", ["RGB.png", "RGBA.png", "L.png", "LA.png", "deep3.png", "P.gif"])
def test_lossless_jpeg_xl_equals_its_source(name, write):
    np.testing.assert_array_equal(picture(jpeg_xl(write(name), "-d", 0)), picture(write(name)))


def test_jpeg_xl_animation_gives_its_first_frame(write):
    source = write("x.png", pictures.animation("PNG", duration=200))
    np.testing.assert_array_equal(picture(jpeg_xl(source, "-d", 0)), picture(source))


def test_jpeg_xl_made_from_a_jpeg_is_turned_upright(write):
    source = write("x.jpg", pictures.saved("JPEG", exif=pictures.exif(6), subsampling=0)())
    assert mean_error(picture(jpeg_xl(source, "--lossless_jpeg=1")), decode(source)) < 2


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
def test_lossy_jpeg_xl_is_close_to_its_source(mode, write):
    image = pictures.scene(mode, (160, 120))
    path = jpeg_xl(write("x.png", pictures.save(image, "PNG")), "-d", 0.5)
    assert mean_error(picture(path), over_white(np.asarray(image.convert("RGBA")))) < 2


def test_lossy_jpeg_xl_with_a_profile_is_not_left_linear(write):
    """libjxl would replace a profile that it knows by a name, so this one's curve is a little off sRGB's."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = srgb.replace(struct.pack(">I", round(2.4 * 65536)), struct.pack(">I", round(2.5 * 65536)))
    assert profile != srgb
    image = pictures.scene(size=(160, 120))
    path = jpeg_xl(write("x.png", pictures.save(image, "PNG", icc_profile=profile)), "-d", 0.5)
    assert mean_error(picture(path), np.asarray(image)) < 6


@pytest.mark.parametrize("distance", [0, 1])
def test_jpeg_xl_decoding_bytes_is_a_bound(distance, write):
    source = write("x.pnm", pictures.save(pictures.scene(size=(1000, 700)), "PPM"))
    cost = media.cost("picture", jpeg_xl(source, "-d", distance))
    assert cost["grew_bytes"] <= cost["decoding_bytes"]


def test_damaged_jpeg_xl_is_survived(write):
    outcomes, _ = media.dump("picture", jpeg_xl(write("RGBA.png"), "-d", 1), mangle=100, salvage=1)
    assert outcomes["bad_media"] > 0 and outcomes["internal"] == 0
