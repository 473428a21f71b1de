"""Shows each picture's nearest neighbours in a folder from `fovea embed --normalize`, as text and as a page.

Usage: demo_neighbours.py INDEX PAGE.html
"""

import base64
import html
import io
import sys
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import fovea.index

NEIGHBOURS, MOST_SHOWN, THUMBNAIL = 3, 200, 160
PAGE_HEAD = """<!doctype html>
<meta charset="utf-8">
<title>fovea: nearest neighbours</title>
<style>
  body { font: 14px sans-serif; margin: 2em }
  td, th { width: 170px; padding: 6px; text-align: center; overflow-wrap: anywhere }
  td:first-child { background: #eef2f6 }
</style>
<h1>Nearest neighbours</h1>
<table>
<tr><th>Picture<th colspan="3">Most alike, with the cosine between the embeddings
"""


def label(path: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in Path(path).name)


@cache
def thumbnail(path: str) -> str:
    buffer = io.BytesIO()
    try:
        with Image.open(path) as picture:
            picture.thumbnail((THUMBNAIL, THUMBNAIL))
            ImageOps.exif_transpose(picture).convert("RGB").save(buffer, "JPEG")
    except (OSError, ValueError, Image.DecompressionBombError):
        return "(no preview)"
    return f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}">'


def cell(path: str, remark: str = "") -> str:
    return f"<td>{thumbnail(path)}<br>{html.escape(label(path))} <b>{remark}</b>"


def main() -> None:
    stored = fovea.index.read(sys.argv[1])
    paths, vectors = stored.paths, stored.vectors
    if len(paths) < 2:
        sys.exit("One picture has no neighbours: give the demo a folder of photos.")
    shown = paths[:MOST_SHOWN]
    width = min(max(len(label(path)) for path in shown), 40)
    page = [PAGE_HEAD]
    print(f"\n{'picture':{width}}  nearest neighbours (cosine)")
    for index, path in enumerate(shown):
        cosines = vectors @ vectors[index]
        nearest = [i for i in np.argsort(-cosines)[: NEIGHBOURS + 1] if i != index][:NEIGHBOURS]
        print(f"{label(path):{width}}  " + ", ".join(f"{label(paths[i])} {cosines[i]:.2f}" for i in nearest))
        page.append("<tr>" + cell(path) + "".join(cell(paths[i], f"{cosines[i]:.2f}") for i in nearest))
    if len(shown) < len(paths):
        print(f"... and {len(paths) - len(shown)} more pictures")
    Path(sys.argv[2]).write_text("\n".join([*page, "</table>\n"]), encoding="utf-8")
    print(f"\nThe same, with thumbnails: {Path(sys.argv[2]).resolve().as_uri()}")


if __name__ == "__main__":
    main()
