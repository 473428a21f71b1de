import shutil
import struct

import numpy as np
import pytest
from PIL import Image

from tests.pipeline.media.support import by_heif_convert, mean_error
from tests.support import media, pictures
from tests.support.heif import with_hdr_image
from tests.support.media import Refused, picture
from tests.support.needs import run_tool, samples
from tests.support.pictures import PICTURES
from tools.reference.pictures import decode

HEIF = (".heic", ".avif")


def assert_like_heif_convert(path, tmp_path):
    assert mean_error(picture(path), by_heif_convert(path, tmp_path)) <= 1


@pytest.mark.parametrize("name", PICTURES)
def test_generated_picture_equals_pillow(name, write):
    path = write(name)
    np.testing.assert_array_equal(picture(path), decode(path))


@pytest.mark.parametrize("path", samples("photos/*", "formats/*"))
def test_sample_equals_reference(path, tmp_path):
    if "12bit" in path.name:
        with pytest.raises(Refused, match="unsupported: 12-bit JPEG"):
            picture(path)
    elif path.suffix in HEIF:
        assert_like_heif_convert(path, tmp_path)
    else:
        np.testing.assert_array_equal(picture(path), decode(path))


def encode_heif(source, suffix):
    path = source.with_suffix(suffix)
    codec = (
        ["-A", "-b", 12] if suffix == ".avif" else ["-b", 10]
    )  # Debian 12's heif-enc aborts on 10-bit AVIF
    run_tool("heif-enc", *codec, source, "-o", path)
    return path


@pytest.mark.parametrize("suffix", HEIF)
@pytest.mark.parametrize("name", ["RGB.png", "RGBA.png", "L.png", "deep3.png", "turn6.jpg", "turn2.jpg"])
def test_generated_heif_equals_heif_convert(name, suffix, write, tmp_path):
    assert_like_heif_convert(encode_heif(write(name), suffix), tmp_path)


@pytest.mark.parametrize("suffix", HEIF)
def test_heif_memory_follows_the_coded_size(suffix, write):
    path = encode_heif(write("x.png", pictures.save(Image.new("RGB", (512, 256)), "PNG")), suffix)
    data = bytearray(path.read_bytes())
    struct.pack_into(">II", data, data.index(b"ispe") + 8, 64, 64)
    lying = write("lying" + suffix, data)
    honest, claimed = (media.dump("picture", p, decode=0)[0]["decoding_bytes"] for p in (path, lying))
    assert claimed == honest
    with pytest.raises(Refused, match="bad_media"):
        picture(lying)


@pytest.mark.parametrize("suffix", HEIF)
def test_damaged_heif_headers_are_survived(suffix, write):
    path = encode_heif(write("RGBA.png"), suffix)
    assert media.dump("picture", path, mangle=300, decode=0)[0]["bad_media"] > 0


@pytest.mark.parametrize("name", ["RGB.png", "RGBA.png"])
def test_heic_with_an_iphones_references_gives_its_primary_image(name, write):
    path = encode_heif(write(name), ".heic")
    np.testing.assert_array_equal(
        picture(write("ios.heic", with_hdr_image(path.read_bytes()))), picture(path)
    )


@pytest.mark.parametrize("name", ["progressive.jpg", "CMYK.jpg"])
@pytest.mark.parametrize("halvings", [1, 3])
def test_an_unusual_jpeg_when_reduced_equals_pillows_draft(name, halvings, write):
    with Image.open(write(name)) as image:
        image.draft(None, (image.width >> halvings, image.height >> halvings))
        np.testing.assert_array_equal(picture(write(name), halvings=halvings), image.convert("RGB"))


@pytest.mark.parametrize("halvings", [1, 2, 3])
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("L", {"quality": 100, "optimize": True}),
        ("RGB", {"subsampling": 0, "restart_marker_blocks": 5}),
        ("RGB", {"subsampling": 1, "restart_marker_rows": 1}),
        ("RGB", {"subsampling": 2, "quality": 95}),
    ],
)
def test_a_reduced_jpeg_has_the_means_of_its_pixels(mode, options, halvings, write):
    """The detail is in the luma alone, and nothing is so bright or dark that it is clipped."""
    detail = np.random.default_rng(0).integers(0, 80, (117, 203, 1))
    pixels = 40 + np.asarray(pictures.scene(size=(203, 117))) // 3 + detail
    path = write(
        "x.jpg", pictures.save(Image.fromarray(pixels.astype(np.uint8)).convert(mode), "JPEG", **options)
    )
    means = np.asarray(Image.fromarray(decode(path)).reduce(1 << halvings))
    errors = np.abs(picture(path, halvings=halvings) - means.astype(int))[:-1, :-1]  # edge blocks are padded
    coarse_chroma = halvings == 1 and options.get("subsampling", 0) > 0
    assert errors.mean() < (1.5 if coarse_chroma else 0.7) and errors.max() <= (10 if coarse_chroma else 4)


def test_png_key_is_compared_at_16_bits(write):
    samples = np.array([[[0x1234] * 3, [0x1235] * 3]])
    key = pictures.png_chunk(b"tRNS", struct.pack(">3H", *[0x1234] * 3))
    assert picture(write("key.png", pictures.png16(samples, key))).tolist() == [[[255] * 3, [0x12] * 3]]


def test_format_comes_from_content(write):
    np.testing.assert_array_equal(picture(write("x.jpg", PICTURES["P.gif"]())), picture(write("P.gif")))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("444.jpg", r"JPEG ends after \d+ bytes, at row \d+ of 37"),
        ("progressive.jpg", r"JPEG ends after \d+ bytes, in scan \d+"),
        ("RGB.png", r"PNG ends after \d+ bytes, at row \d+ of 37"),
        ("P.gif", r"GIF ends after \d+ bytes, at row \d+ of 37"),
        ("RGB.bmp", r"BMP ends after \d+ bytes, at row 2\d of 37"),
        ("rle8.bmp", r"BMP ends after \d+ bytes, at row \d+ of 37"),
        ("lossy.webp", r"WebP ends after \d+ bytes of \d+"),
        ("RGB.tiff", r"TIFF is damaged or cut at row \d+ of 37"),
        ("tiled.tiff", "TIFF is damaged"),
    ],
)
def test_truncation_says_where(name, message, write):
    data = PICTURES[name]()
    with pytest.raises(Refused, match="bad_media: " + message):
        picture(write(name, data[: len(data) * 4 // 5]))


def test_truncated_heic(write):
    data = encode_heif(write("RGB.png"), ".heic").read_bytes()
    with pytest.raises(Refused, match=f"bad_media: HEIC ends after {len(data) - 9} bytes of {len(data)}"):
        picture(write("cut.heic", data[:-9]))


@pytest.mark.parametrize(
    ("name", "layout"), [("RGB.jpg", ">HH"), ("RGB.png", ">II"), ("P.gif", "<HH"), ("RGB.bmp", "<II")]
)
def test_huge_header_is_refused(name, layout, write):
    size = (pictures.HEIGHT, pictures.WIDTH) if name == "RGB.jpg" else (pictures.WIDTH, pictures.HEIGHT)
    data = PICTURES[name]().replace(struct.pack(layout, *size), struct.pack(layout, 60000, 60000), 1)
    with pytest.raises(Refused, match=r"too_large: \w+ is 60000x60000"):
        picture(write(name, data))


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({256: [60000], 257: [60000]}, "too_large: TIFF is 60000x60000"),
        ({322: [32768], 323: [32768]}, "bad_media: TIFF of 53x37 has tiles of 32768x32768"),
        ({258: [32], 339: [3]}, "unsupported: TIFF has 32-bit floating-point samples"),
    ],
)
def test_tiff_refusals(tags, message, write):
    with pytest.raises(Refused, match=message):
        picture(write("x.tiff", pictures.tiff([bytes(64)], {258: [8], 259: [8], 262: [1], **tags})))


THUMBNAIL = {0: pictures.scene(size=(8, 6)), 254: 1}
FULL, SUBIFD = {0: pictures.scene()}, {-1: True}


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize(
    "directories",
    [
        [THUMBNAIL, FULL],
        [THUMBNAIL, FULL | SUBIFD],
        [THUMBNAIL, THUMBNAIL | SUBIFD, FULL | SUBIFD, THUMBNAIL | {254: 0}],
        [THUMBNAIL | {254: 0, 255: 2}, THUMBNAIL | {254: 4}, FULL | {254: 2}],
        [FULL, THUMBNAIL | {254: 0} | SUBIFD],
    ],
)
def test_tiff_thumbnails_are_passed_over(directories, big, write):
    path = write("x.tiff", pictures.tiff_of_directories(*directories, big=big))
    np.testing.assert_array_equal(picture(path), FULL[0])


def test_tiff_subifd_is_turned_as_its_thumbnail_is(write):
    path = write("x.tiff", pictures.tiff_of_directories(THUMBNAIL | {274: 8}, FULL | SUBIFD))
    np.testing.assert_array_equal(picture(path), np.rot90(FULL[0]))


@pytest.mark.parametrize(
    ("directories", "message"),
    [
        ([THUMBNAIL, THUMBNAIL], "TIFF has only thumbnails"),
        ([THUMBNAIL | {50706: 1}, FULL | SUBIFD | {262: 34892}], r"camera RAW \(DNG\)"),
        ([THUMBNAIL | {254: 0}, FULL | SUBIFD | {262: 32803}], "camera RAW"),
        ([FULL | {262: 32803, 258: 14}], "camera RAW"),
    ],
)
def test_tiff_without_a_picture_is_refused_by_name(directories, message, write):
    with pytest.raises(Refused, match="unsupported: " + message):
        picture(write("x.tiff", pictures.tiff_of_directories(*directories)))


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"8BPS\0\1", "Photoshop PSD"),
        (b"\0\0\0\x18ftypcrx \0\0\0\1crx isom", r"camera RAW \(Canon CR3\)"),
        (b"II*\0\x10\0\0\0CR\2\0", r"camera RAW \(Canon CR2\)"),
        (b"FUJIFILMCCD-RAW 0201", r"camera RAW \(Fujifilm RAF\)"),
        (b"\xff\xd8\xff\xf7\0\x0b\x08\0\1\0\1\1\1\x11\0\xff\xda\0\x08", "JPEG-LS"),
        (b'<?xml version="1.0"?>\n<svg width="1">', "SVG"),
        *((pictures.save(pictures.scene(), kind), kind) for kind in ("PDF", "ICO", "TGA", "DDS", "SGI")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_known_format_is_refused_by_name(start, name, write):
    with pytest.raises(Refused, match=f"unsupported: {name} is not supported"):
        picture(write("x.tiff", start.ljust(256, b"\0")))


def test_a_web_page_is_no_picture(write):
    with pytest.raises(Refused, match="bad_media: these 24 bytes are not a JPEG"):
        picture(write("x.jpg", b"<html><svg></svg></html>"))


def test_thousands_of_scans_are_refused(write):
    data = PICTURES["progressive.jpg"]()
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    with pytest.raises(Refused, match="too_large: JPEG has more than 100 scans"):
        picture(write("scans.jpg", data[:-2] + last_scan * 5000 + data[-2:]))


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("x.jpeg", "RGB", {}),
        ("x.jpeg", "RGB", {"progressive": True}),
        ("x.jpeg", "CMYK", {"progressive": True}),
        ("x.png", "RGBA", {"compress_level": 1}),
        ("x.webp", "RGB", {"method": 0}),
        ("x.webp", "RGBA", {"lossless": True, "method": 0, "quality": 0}),
        ("x.tiff", "RGB", {"compression": "packbits", "strip_size": 1 << 30}),
    ],
)
def test_decoding_bytes_is_a_bound(name, mode, options, write):
    data = pictures.save(pictures.scene(mode, (2000, 1500)), name[2:], **options)
    cost = media.cost("picture", write(name, data))
    library_code = 1 << 20
    assert cost["grew_bytes"] <= cost["decoding_bytes"] + library_code


def test_missing_module_is_named(write, tmp_path):
    (tmp_path / "bin").mkdir()
    alone = shutil.copy(media.DUMP, tmp_path / "bin")
    with pytest.raises(Refused, match="unsupported: cannot decode WebP: the webp module is not available"):
        media.dump("picture", write("x", PICTURES["lossy.webp"]()), alone)
    assert media.dump("picture", write("P.gif"), alone)[0]["width"] == pictures.WIDTH


@pytest.mark.parametrize("name", [name for name in PICTURES if not name.startswith("turn") or "6" in name])
def test_damage_is_survived(name, write):
    outcomes, _ = media.dump("picture", write(name), mangle=200)
    assert outcomes["bad_media"] > 0
    assert outcomes["internal"] == 0
