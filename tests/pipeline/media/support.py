"""What other decoders make of a file, which is what fovea's must make of it."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.support.needs import run_tool
from tools.reference.pictures import Pixels, over_white


def by_heif_convert(path: Path, folder: Path) -> Pixels:
    """The primary image. heif-convert writes every image of the file, and keeps EXIF that it has obeyed."""
    run_tool("heif-convert", path, folder / "out.png")
    listing = [line for line in run_tool("heif-info", path).splitlines() if line.startswith(b"image:")]
    number = 1 + [b"primary" in line for line in listing].index(True)
    with Image.open(folder / (f"out-{number}.png" if len(listing) > 1 else "out.png")) as primary:
        return over_white(np.asarray(primary.convert("RGBA")))


def jpeg_xl(source: Path, *options: object) -> Path:
    run_tool("cjxl", source, source.with_suffix(".jxl"), "--effort=3", "--num_threads=0", *options)
    return source.with_suffix(".jxl")


def by_ffmpeg(path: Path) -> bytes:
    """Every frame as RGB, end to end."""
    output = ["-an", "-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    return run_tool("ffmpeg", "-v", "error", "-i", path, *output)


def mean_error(ours: Pixels, theirs: Pixels) -> float:
    assert ours.shape == theirs.shape
    return float(np.abs(ours.astype(np.int16) - theirs).mean())
