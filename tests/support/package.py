"""Inputs for the tests of the Python package, and the package's own way to start a server."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import fovea
from tests.support.program import PROGRAM


def serve(model: Path, **settings: object) -> fovea.Server:
    return fovea.Server(model, program=PROGRAM, device="cpu", threads=1, **settings)


def noise(*shape: int, seed: int = 0) -> NDArray[np.uint8]:
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def file_of(image: Image.Image, kind: str = "PNG", **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def animation(count: int, milliseconds: int = 100) -> tuple[bytes, list[NDArray[np.uint8]]]:
    """A GIF, and its frames."""
    frames = [noise(64, 96, seed=seed) for seed in range(count)]
    first, *rest = (Image.fromarray(frame) for frame in frames)
    return file_of(first, "GIF", save_all=True, append_images=rest, duration=milliseconds), frames
