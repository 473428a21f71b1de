"""The pictures of a comparison, and transformers' results for them, kept in the work folder for reuse."""

import fcntl
import hashlib
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tools.reference import pictures, texts

if TYPE_CHECKING:
    from tools.reference.text_towers import TextTower
    from tools.reference.towers import Tower

# HEIC and AVIF are left out: their decoders do not agree to the last level.
SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".mpo", ".png", ".tif", ".tiff", ".webp"}

# name: width, height, mode, EXIF orientation. Eight modest ones, and one that fills a megapixel.
SYNTHETIC = {
    "square.jpg": (448, 448, "RGB", 1),
    "photo.jpg": (500, 333, "RGB", 1),
    "turned.jpg": (400, 230, "RGB", 6),
    "full_hd.jpg": (1920, 1080, "RGB", 1),
    "strip.png": (1100, 70, "RGB", 1),
    "grey.jpg": (290, 350, "L", 1),
    "icon.png": (37, 41, "RGBA", 1),
    "tall.png": (130, 610, "RGB", 1),
    "small.jpg": (256, 256, "RGB", 3),
}
TEXTS = "texts"
CLIPS = {"odd_clip": (200, 120, 3), "even_clip": (90, 150, 6)}  # width, height, frames


@dataclass(frozen=True)
class PictureSet:
    name: str
    paths: list[Path]
    max_pixels: int
    clips: list[Path]  # for models that pair frames


def synthetic_pictures(work: Path, max_pixels: int) -> PictureSet:
    folder = work / "pictures"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name, (width, height, mode, orientation) in SYNTHETIC.items():
            if not (folder / name).exists():
                pictures.draw(folder / name, width, height, mode, orientation)
        for name, shape in CLIPS.items():
            if not (folder / name).exists():
                pictures.draw_clip(folder / name, *shape)
    return PictureSet(
        "synthetic", [folder / name for name in SYNTHETIC], max_pixels, [folder / name for name in CLIPS]
    )


def text_files(work: Path) -> PictureSet:
    """Texts stand in for pictures, each in a .txt file."""
    folder = work / "texts"
    folder.mkdir(parents=True, exist_ok=True)
    paths: list[Path] = []
    for text in [*texts.seeded(30), "so very long " * 40]:
        paths.append(folder / f"{len(paths)}-{hashlib.sha256(text.encode()).hexdigest()[:6]}.txt")
        if not paths[-1].exists():
            paths[-1].write_bytes(text.encode())
    return PictureSet(TEXTS, paths, 0, [])


def found_pictures(folder: Path, max_pixels: int) -> PictureSet:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    return PictureSet(folder.resolve().name, paths, max_pixels, [])


class References:
    """Results of one model in one precision. PyTorch is imported only if one is missing."""

    def __init__(self, work: Path, model: Path, precision: str, on_gpu: bool) -> None:
        self._model, self._precision, self._on_gpu = model, precision, on_gpu
        self._folder = work / "references"
        self._folder.mkdir(parents=True, exist_ok=True)
        sources = [
            Path(pictures.__file__).with_name(name).read_text()
            for name in ("pictures.py", "towers.py", "text_towers.py", "quantized.py")
        ]
        files = [(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(model.iterdir())]
        versions = [version(package) for package in ("torch", "torchvision", "transformers", "pillow")]
        self._identity = repr((sources, files, versions, precision, on_gpu))

    @cached_property
    def _tower(self) -> "Tower":
        from tools.reference import towers

        return towers.Tower(self._model, self._precision, towers.best_device() if self._on_gpu else "cpu")

    @cached_property
    def _text_tower(self) -> "TextTower":
        from tools.reference import text_towers, towers

        device = towers.best_device() if self._on_gpu else "cpu"
        return text_towers.TextTower(self._model, self._precision, device)

    def _compute(self, picture: Path, max_pixels: int, result: Path, refusal: Path) -> None:
        if picture.suffix == ".txt":
            tokens = pooled = self._text_tower.encode([picture.read_bytes().decode()])[0]
        else:
            tower = self._tower
            try:
                inputs = tower.preprocess(picture, max_pixels)
            except (OSError, ValueError) as error:
                refusal.write_text(str(error))
                return
            embedding = tower.encode(inputs)
            tokens, pooled = embedding.tokens, embedding.pooled
        partial = result.with_suffix(".partial.npz")
        np.savez(partial, tokens=tokens, pooled=pooled)
        partial.rename(result)

    def get(self, picture: Path, max_pixels: int) -> Path | str:
        """An .npz file of `tokens` and `pooled`, or why Pillow or the processor refuses the file.

        A text has its one vector under both names.
        """
        content = b"".join(file.read_bytes() for file in pictures.files_of(picture))
        key = hashlib.sha256(f"{self._identity}{max_pixels}".encode() + content).hexdigest()[:24]
        result, refusal = self._folder / f"{key}.npz", self._folder / f"{key}.txt"
        with (self._folder / f"{key}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not result.exists() and not refusal.exists():
                self._compute(picture, max_pixels, result, refusal)
        return result if result.exists() else refusal.read_text()
