"""Draws docs/camera.png: a street in which a car stops at the edge, and what `fovea watch` makes of it.

Usage: python -m tools.figures.camera [MODEL]
"""

import json
import subprocess
import sys
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from tests.support.program import PROGRAM, ROOT

WIDTH, HEIGHT, FRAMES = 1280, 720, 33
CROP = (325, 45, 955, 675)  # what DINOv2's processor keeps
SHOWN = (4, 12, 20, 28)
SERIES = [
    ("the whole frame, by default", "#1f6feb", []),
    ("the centre, with --fit crop", "#d1242f", ["--fit", "crop"]),
]
SCALE = 2  # of the figure, for fine screens
HALO: dict[str, Any] = {"stroke_width": 3 * SCALE, "stroke_fill": "white"}


def street(frame: int) -> Image.Image:
    picture = Image.new("RGB", (WIDTH, HEIGHT), "#bfe0f5")
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 420, WIDTH, HEIGHT), "#86b262")
    draw.rectangle((0, 520, WIDTH, 680), "#6b6f75")
    draw.rectangle((490, 260, 790, 470), "#ead9b5")
    draw.polygon([(460, 260), (640, 130), (820, 260)], "#9a4a38")
    draw.rectangle((615, 360, 665, 470), "#5b4030")
    for left in (520, 700):
        draw.rectangle((left, 310, left + 60, 370), "#7db4d8")
    draw.rectangle((1085, 320, 1115, 470), "#5b4030")
    draw.circle((1100, 270), 95, "#3f7d3a")

    # The car comes in, waits, and backs out.
    front = 50 * min(frame - 8, 6, 28 - frame)
    draw.rounded_rectangle((front - 235, 455, front - 75, 545), 28, "#f2b705")
    draw.rectangle((front - 215, 470, front - 95, 515), "#dff1fb")
    draw.rounded_rectangle((front - 290, 515, front - 5, 600), 22, "#f2b705")
    for x in (front - 225, front - 70):
        draw.circle((x, 600), 34, "#d0d0d0", "#1c1c1c", 18)
    return picture


def changes(model: str, flags: list[str]) -> list[float]:
    """From the first frame to each. A frame is sent once the last is answered, so none is dropped."""
    layout = ["--source-option", f"video_size={WIDTH}x{HEIGHT}", "--source-option", "pixel_format=rgb24"]
    command = [str(PROGRAM), "watch", "--model", model, "-", "--demuxer", "rawvideo", *layout, *flags]
    vectors = []
    with subprocess.Popen(
        [*command, "--normalize", "--json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as watch:
        assert watch.stdin and watch.stdout
        for frame in range(FRAMES):
            watch.stdin.write(street(frame).tobytes())
            watch.stdin.flush()
            vectors.append(json.loads(watch.stdout.readline())["embedding"])
        watch.communicate()
    return [1 - sum(a * b for a, b in zip(vectors[0], vector, strict=True)) for vector in vectors]


def figure(curves: list[list[float]]) -> Image.Image:
    page = Image.new("RGB", (760 * SCALE, 290 * SCALE), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(13 * SCALE)
    top = round(max(map(max, curves)) + 0.05, 1)

    def at(frame: float, change: float) -> tuple[float, float]:
        return (44 + 704 * frame / (FRAMES - 1)) * SCALE, (274 - 130 * change / top) * SCALE

    for frame in SHOWN:
        still = street(frame)
        ImageDraw.Draw(still).rectangle(CROP, outline=SERIES[1][1], width=10)
        x = at(frame, 0)[0]
        draw.line([(x, 100 * SCALE), at(frame, 0)], "#d8dee4", SCALE)
        page.paste(
            still.resize((168 * SCALE, 95 * SCALE), Image.Resampling.LANCZOS),
            (round(x) - 84 * SCALE, 8 * SCALE),
        )
    for level in (0, top / 2, top):
        draw.line([at(0, level), at(FRAMES - 1, level)], "#d8dee4", SCALE)
        draw.text(at(-0.3, level), f"{level:g}", "#57606a", font, "rm")
    draw.text(at(0, 1.08 * top), "Change since the first frame", "#1f2328", font, "ls", **HALO)
    for curve, (label, colour, _) in zip(curves, SERIES, strict=True):
        draw.line([at(*point) for point in enumerate(curve)], colour, 2 * SCALE, "curve")
        draw.text(at(18, curve[18] + 0.07 * top), label, colour, font, "ms", **HALO)
    return page


def main() -> None:
    model = sys.argv[1] if sys.argv[1:] else "facebook/dinov2-small"
    page = figure([changes(model, flags) for _, _, flags in SERIES])
    page.quantize(128, dither=Image.Dither.NONE).save(ROOT / "docs" / "camera.png", optimize=True)


if __name__ == "__main__":
    main()
