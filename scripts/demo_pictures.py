"""Draws a few kinds of picture, each in several colours and layouts. Usage: demo_pictures.py FOLDER"""

import colorsys
import math
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

WIDTH, HEIGHT, VARIANTS = 480, 360, 4
Colour = tuple[int, ...]


def colour(rng: random.Random, lightness: float) -> Colour:
    return tuple(round(255 * part) for part in colorsys.hls_to_rgb(rng.random(), lightness, 0.7))


def flower(draw: ImageDraw.ImageDraw, rng: random.Random) -> None:
    x, y, petals, fill = rng.randint(190, 290), rng.randint(130, 170), rng.randint(6, 9), colour(rng, 0.5)
    draw.line([x, y, x + 15, HEIGHT], "darkgreen", 12)
    for angle in (2 * math.pi * i / petals for i in range(petals)):
        draw.circle((x + 65 * math.cos(angle), y + 65 * math.sin(angle)), 36, fill, "black", 2)
    draw.circle((x, y), 36, "gold", "black", 2)


def house(draw: ImageDraw.ImageDraw, rng: random.Random) -> None:
    left, right, top = rng.randint(110, 160), rng.randint(320, 370), rng.randint(140, 180)
    draw.rectangle([0, 300, WIDTH, HEIGHT], "olivedrab")
    draw.rectangle([left, top, right, 310], colour(rng, 0.6), "black", 3)
    draw.polygon(
        [left - 20, top, right + 20, top, (left + right) / 2, top - 100], colour(rng, 0.3), "black", 3
    )
    draw.rectangle([left + 25, 230, left + 65, 310], "saddlebrown", "black", 3)
    draw.rectangle([right - 70, top + 30, right - 25, top + 75], "white", "black", 3)


def chequers(draw: ImageDraw.ImageDraw, rng: random.Random) -> None:
    side, fill = rng.randint(30, 60), colour(rng, 0.25)
    for row in range(HEIGHT // side + 1):
        for column in range(row % 2, WIDTH // side + 1, 2):
            draw.rectangle([column * side, row * side, (column + 1) * side, (row + 1) * side], fill)


def text(draw: ImageDraw.ImageDraw, rng: random.Random) -> None:
    size, fill = rng.randint(18, 28), colour(rng, 0.2)
    for y in range(10, HEIGHT, size + 6):
        words = ("".join(rng.choices("etaoinshrdlucm", k=rng.randint(2, 8))) for _ in range(14))
        draw.text((10, y), " ".join(words), fill, font_size=size)


def main() -> None:
    folder, rng = Path(sys.argv[1]), random.Random(0)
    folder.mkdir(parents=True, exist_ok=True)
    for paint in flower, house, chequers, text:
        for variant in range(1, VARIANTS + 1):
            picture = Image.new("RGB", (WIDTH, HEIGHT), colour(rng, 0.88))
            paint(ImageDraw.Draw(picture), rng)
            picture.save(folder / f"{paint.__name__}-{variant}.jpg", quality=90)


if __name__ == "__main__":
    main()
