"""Runs media-dump, and states what its output should be."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray
from PIL import Image, ImageOps

Pixels = NDArray[np.uint8]

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("FOVEA_BUILD", ROOT / "build"))
DUMP = BUILD / "bin" / "media-dump"
SAMPLES = Path(os.environ.get("FOVEA_SAMPLES", ROOT.parent / "shared" / "samples"))
MODULES = {".webp": "webp", ".tiff": "tiff", ".heic": "heif", ".avif": "heif"}


class Refused(Exception):
    """Its text is "code: message"."""


def samples(*patterns: str) -> list[Any]:
    """Test parameters: the matching sample files, or one that skips."""
    found = sorted(path for pattern in patterns for path in SAMPLES.glob(pattern))
    absent = pytest.param(None, marks=pytest.mark.skip(reason=f"no sample files in {SAMPLES}"))
    return [pytest.param(path, id=path.name) for path in found] or [absent]


def need_module(name: str | None) -> None:
    if name and not (BUILD / "lib" / "fovea" / f"{name}.so").exists():
        pytest.skip(f"the {name} module was not built")


def run_tool(*command: object) -> bytes:
    if not shutil.which(str(command[0])):
        pytest.skip(f"{command[0]} is not installed")
    result = subprocess.run([str(word) for word in command], capture_output=True, timeout=120)
    if b"Unknown encoder" in result.stderr:
        pytest.skip(result.stderr.decode().strip())
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


def dump(kind: str, path: Path, program: Path = DUMP, **options: float) -> tuple[dict[str, Any], bytes]:
    need_module(MODULES.get(path.suffix, "ffmpeg" if kind == "video" else None))
    command = [str(program), kind, str(path), *(f"{key}={value}" for key, value in options.items())]
    result = subprocess.run(command, capture_output=True, timeout=300)
    errors = result.stderr.decode(errors="replace")
    if result.returncode == 1 and errors.count("\n") == 1:
        raise Refused(errors.strip())
    assert result.returncode == 0, errors
    header, _, rest = result.stdout.partition(b"\n")
    return json.loads(header), rest


def picture(path: Path) -> Pixels:
    info, rgb = dump("picture", path)
    return np.frombuffer(rgb, np.uint8).reshape(info["height"], info["width"], 3)


def video(path: Path, **options: float) -> tuple[dict[str, Any], Pixels]:
    info, rgb = dump("video", path, DUMP, **options)
    info["indexes"] = [frame["index"] for frame in info["frames"]]
    return info, np.frombuffer(rgb, np.uint8).reshape(len(info["frames"]), info["height"], info["width"], 3)


def cost(kind: str, path: Path, **options: float) -> dict[str, Any]:
    """The header, with `grew_bytes` and `decode_ms`."""
    if b"san_init" in DUMP.read_bytes():
        pytest.skip("sanitizers distort memory use")
    info, rest = dump(kind, path, DUMP, pixels=0, **options)
    return {**info, **json.loads(rest)}


def over_white(rgba: NDArray[Any]) -> Pixels:
    colour, alpha = rgba[..., :3].astype(np.int32), rgba[..., 3:].astype(np.int32)
    return np.asarray((colour * alpha + 255 * (255 - alpha) + 127) // 255, np.uint8)


def flatten(image: Image.Image) -> Pixels:
    """Pillow's pixels under the rules of docs/formats.md."""
    image = ImageOps.exif_transpose(image) or image
    if not image.mode.startswith("I"):
        return over_white(np.asarray(image.convert("RGBA")))
    deep = np.asarray(image)
    alpha = np.where(deep == image.info.get("transparency", -1), 0, 255)
    return over_white(np.stack([deep >> 8] * 3 + [alpha], axis=-1))


def expected_picture(path: Path) -> Pixels:
    with path.open("rb") as file, Image.open(file) as image:
        return flatten(image)


def mean_error(ours: Pixels, theirs: Pixels) -> float:
    assert ours.shape == theirs.shape
    return float(np.abs(ours.astype(np.int16) - theirs).mean())
