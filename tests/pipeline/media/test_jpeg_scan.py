"""Which JPEGs the C twin of the GPU's decoder takes. It must decode those as libjpeg-turbo does."""

import re

import pytest
from PIL import Image

from tests.support.needs import run_tool, samples
from tests.support.pictures import PICTURES, save, saved, scene
from tests.support.program import BUILD

EQUAL, LEFT, RETURNED = "equal", "left to the host", "returned to the host"
PLAIN, RESTARTS = saved("JPEG"), saved("JPEG", restart_marker_blocks=2)


def outcome(path):
    report = run_tool(str(BUILD / "bin" / "fovea-check-jpeg"), path).decode()
    return re.search(r": ([\w ]+) in [\d.]+ ms", report)[1]


def without_huffman_tables():
    data = PLAIN()
    return data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :]


def with_huge_quantizers():
    data = saved("JPEG", quality=100)()
    start = data.index(b"\xff\xdb") + 5
    return data[:start] + b"\xff" * 64 + data[start + 64 :]


def on_white(height):
    """With optimised tables a white block is two zero bits, so no run of them tells where a block begins."""
    page = Image.new("RGB", (4096, height), "white")
    page.paste(scene("RGB"))
    return save(page, "JPEG", optimize=True, subsampling=0)


CASES = {
    "a camera's MJPEG frame": (without_huffman_tables, EQUAL),
    "bytes after the end": (lambda: PLAIN() + b"\xff\xd8 more", EQUAL),
    "padding before the end": (lambda: PLAIN()[:-2] + bytes(700) + b"\xff\xd9", EQUAL),
    "long padding before the end": (lambda: PLAIN()[:-2] + bytes(300_000) + b"\xff\xd9", EQUAL),
    "fill bytes before a marker": (lambda: RESTARTS().replace(b"\xff\xd1", b"\xff\xff\xff\xd1"), EQUAL),
    "a short flat stretch": (lambda: on_white(256), EQUAL),
    "a long flat stretch": (lambda: on_white(3072), RETURNED),
    "samples that overflow": (with_huge_quantizers, RETURNED),
    "a short scan": (lambda: PLAIN()[:-100] + b"\xff\xd9", RETURNED),
    "no end": (lambda: PLAIN()[:-2], LEFT),
    "restarts out of order": (lambda: RESTARTS().replace(b"\xff\xd1", b"\xff\xd2"), LEFT),
    "progressive": (PICTURES["progressive.jpg"], LEFT),
    "CMYK": (PICTURES["CMYK.jpg"], LEFT),
    "RGB": (saved("JPEG", keep_rgb=True), LEFT),
}


@pytest.mark.parametrize("name", CASES)
def test_who_decodes(name, tmp_path):
    make, expected = CASES[name]
    (tmp_path / "x.jpg").write_bytes(make())
    assert outcome(tmp_path / "x.jpg") == expected


@pytest.mark.parametrize("path", samples("photos/*.jpg"))
def test_sample_equals_libjpeg_turbo_unless_progressive(path):
    with Image.open(path) as photo:
        assert outcome(path) == (LEFT if photo.info.get("progressive") else EQUAL)
