"""Draws docs/dense-features.jpg, by running the Python blocks of its page.

The photos are scikit-image's samples chelsea.png, by Stefan van der Walt, and brick.png, from CC0Textures.
Both are under CC0.

Usage: pip install scikit-image; python -m tools.figures.dense [MODEL]
"""

import os
import re
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from tests.support.program import ROOT, fovea
from tests.support.server import serving

PAGE = ROOT / "docs" / "dense-features.md"
SIDE, GAP, CAPTION = 296, 8, 30  # a side of 8 pixels for each of 37 patches


def sample(name: str) -> Image.Image:
    with (files("skimage") / "data" / name).open("rb") as file:
        return Image.open(file).convert("RGB")


def write_inputs() -> None:
    """The good samples are from the wall's upper half, and the flawed one is from below them."""
    sample("chelsea.png").crop((80, 0, 380, 300)).save("photo.jpg", quality=95)
    wall = sample("brick.png")
    Path("photos").mkdir()
    for left in (0, 85, 170, 256):
        wall.crop((left, 0, left + 256, 256)).save(f"photos/{left}.png")
    flawed = wall.crop((128, 256, 384, 512))
    draw = ImageDraw.Draw(flawed, "RGBA")
    draw.ellipse((44, 52, 84, 80), (20, 20, 20, 130))
    draw.line([(140, 150), (163, 171), (170, 190), (198, 204), (214, 226)], (25, 25, 25), 2)
    flawed.save("other.jpg", quality=95)


def run_page(model: str) -> None:
    code = "\n".join(re.findall(r"^```python\n(.*?)^```$", PAGE.read_text(), re.M | re.S))
    with serving(Path("log"), model, {}) as server:
        exec(code.replace("tcp://127.0.0.1:5555", server.endpoint), {})


def figure() -> Image.Image:
    heat = ImageOps.colorize(Image.open("anomalies.png"), "#000020", "#fff4a0", "#c0306a")
    panels = [
        ("A photo", Image.open("photo.jpg"), Image.Resampling.LANCZOS),
        ("Its patch features", Image.open("features.png"), Image.Resampling.NEAREST),
        ("A wall with two flaws", Image.open("other.jpg"), Image.Resampling.LANCZOS),
        ("Its anomaly map", heat, Image.Resampling.NEAREST),
    ]
    page = Image.new("RGB", (len(panels) * (SIDE + GAP) - GAP, SIDE + CAPTION), "white")
    for i, (caption, panel, resampling) in enumerate(panels):
        left = i * (SIDE + GAP)
        page.paste(panel.resize((SIDE, SIDE), resampling), (left, 0))
        place = (left + SIDE // 2, SIDE + CAPTION // 2)
        ImageDraw.Draw(page).text(place, caption, "#1f2328", ImageFont.load_default(18), "mm")
    return page


def main() -> None:
    folder = fovea("pull", sys.argv[1] if sys.argv[1:] else "facebook/dinov2-small").stdout.strip()
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        write_inputs()
        run_page(folder)
        figure().save(PAGE.with_suffix(".jpg"), quality=75, optimize=True)


if __name__ == "__main__":
    main()
