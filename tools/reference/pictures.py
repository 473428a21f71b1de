"""The pixels that a picture file stands for, and synthetic pictures to test with."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Pixels = NDArray[np.uint8]

EXIF_ORIENTATION = 0x0112


def _rgba(image: Image.Image) -> Pixels:
    if not image.mode.startswith("I"):
        return np.asarray(image.convert("RGBA"))
    samples = np.asarray(image)  # 16-bit grey, which Pillow would clip
    alpha = np.where(samples == image.info.get("transparency", -1), 0, 255)
    return np.dstack([samples >> 8] * 3 + [alpha]).astype(np.uint8)


def over_white(rgba: Pixels) -> Pixels:
    if rgba[..., 3].min() == 255:
        return rgba[..., :3].copy()
    colour, alpha = rgba[..., :3].astype(np.uint32), rgba[..., 3:].astype(np.uint32)
    return np.asarray((colour * alpha + 255 * (255 - alpha) + 127) // 255, np.uint8)


def flatten(image: Image.Image) -> Pixels:
    """Upright RGB, with transparency over white, as docs/formats.md describes."""
    return over_white(_rgba(ImageOps.exif_transpose(image) or image))


def decode(path: Path) -> Pixels:
    with path.open("rb") as file, Image.open(file) as image:
        return flatten(image)


def draw(path: Path, width: int, height: int, mode: str = "RGB", orientation: int = 1, turn: int = 0) -> None:
    """Smooth colour under hard-edged boxes, which make a bicubic filter overshoot. The size is the seed."""
    rng = np.random.default_rng([width, height])
    coarse = Image.fromarray(rng.integers(0, 256, (4, 5, 4), dtype=np.uint8))
    bands = [band.resize((width, height), Image.Resampling.BILINEAR) for band in coarse.split()]
    pixels = np.dstack([np.asarray(band) for band in bands])
    for _ in range(24):
        x, y = rng.integers(width), rng.integers(height)
        across, down = rng.integers(1, width // 4 + 2), rng.integers(1, height // 4 + 2)
        pixels[y : y + down, x : x + across] = rng.choice([0, 90, 255], 4)
    exif = Image.Exif()
    if orientation != 1:
        exif[EXIF_ORIENTATION] = orientation
    Image.fromarray(np.roll(pixels, turn, axis=1)).convert(mode).save(path, exif=exif)


def draw_clip(folder: Path, width: int, height: int, frames: int) -> None:
    """A folder stands for a clip, whose frames are its files. Here the picture slides sideways."""
    folder.mkdir(exist_ok=True)
    for i in range(frames):
        draw(folder / f"{i}.png", width, height, turn=5 * i)


def files_of(path: Path) -> list[Path]:
    return sorted(path.iterdir()) if path.is_dir() else [path]
