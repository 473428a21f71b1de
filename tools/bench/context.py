"""What the sections share: fovea, the peers, and the files that both work on."""

import shutil
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tools.bench.ours import Fovea, output_of
from tools.bench.pool import Job, Peers
from tools.bench.results import Row, Skip
from tools.bench.workloads import Clip, Model, Suite
from tools.reference import checkpoints


@dataclass(frozen=True)
class Files:
    """The user's photos and video, and files that are made on first use and kept between runs."""

    work: Path
    photo_folder: Path | None
    video: Path | None

    def photos(self) -> list[Path]:
        if self.photo_folder is None:
            raise Skip("it needs real photos: name a folder with --photos, or set FOVEA_SAMPLES")
        if photos := sorted(p for p in self.photo_folder.glob("*") if p.suffix.lower() in (".jpg", ".jpeg")):
            return photos
        raise Skip(f"no JPEGs in {self.photo_folder}; name a folder with --photos")

    def checkpoint(self, model: Model) -> Path:
        return checkpoints.seeded(model.recipe, self.work)

    def jpeg(self, size: tuple[int, int]) -> Path:
        path = self.work / f"astronaut-{size[0]}x{size[1]}.jpg"
        if not path.exists():
            from skimage import data

            partial = path.with_suffix(".partial")
            photo = Image.fromarray(np.asarray(data.astronaut()))
            photo.resize(size, Image.Resampling.BICUBIC).save(partial, "JPEG", quality=90)
            partial.replace(path)
        return path

    def clip(self, clip: Clip) -> Path:
        """A pan over a photo, with a key frame every two seconds. Those two seconds repeat."""
        path = self.video or self.work / f"pan-{clip.width}x{clip.height}-{clip.seconds}s.mp4"
        if self.video or path.exists():
            return path
        if not shutil.which("ffmpeg"):
            raise Skip("it needs the ffmpeg program to make a video, or a file named with --video")
        photo = self.jpeg((clip.width * 3 // 2, clip.height * 3 // 2))
        pan = f"crop={clip.width}:{clip.height}:(iw-ow)*n/60:(ih-oh)*n/60,noise=alls=6:allf=t,format=yuv420p"
        bit_rate = 2 * clip.width * clip.height  # 4 Mbit/s at 1080p, as video is streamed
        h264 = ["-c:v", "libx264", "-preset", "veryfast", "-b:v", bit_rate, "-g", 60]
        ffmpeg = ["ffmpeg", "-nostdin", "-v", "error", "-y"]
        once, partial = path.with_suffix(".once.mp4"), path.with_suffix(".partial.mp4")
        output_of(*ffmpeg, "-loop", 1, "-framerate", 30, "-i", photo, "-t", 2, "-vf", pan, *h264, once)
        output_of(*ffmpeg, "-stream_loop", clip.seconds // 2 - 1, "-i", once, "-c", "copy", partial)
        once.unlink()
        return partial.replace(path)


@dataclass(frozen=True)
class Context:
    suite: Suite
    fovea: Fovea
    peers: Peers
    files: Files
    report: Callable[[str], None]
    skip: Callable[[str, str], None]  # what, and why

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Reports a failure or a skip and goes on, so that it costs no other measurement."""
        try:
            yield
        except Skip as reason:
            self.skip(what, str(reason))
        except Exception as error:
            self.report(f"{what}: {error if isinstance(error, RuntimeError) else traceback.format_exc()}")

    def expect_equal(self, what: str, arrays: dict[str, list[Any]]) -> None:
        """Decoders give the same pixels, so the servers behind a row's columns must give the same arrays."""
        for before, after in pairwise(arrays):
            pairs = zip(arrays[before], arrays[after], strict=True)
            if unequal := sum(not np.array_equal(*pair) for pair in pairs):
                self.report(f"{what}: {unequal} of the arrays differ between {before} and {after}")


@dataclass(frozen=True)
class Needs:
    """What must exist before any timing starts."""

    jobs: list[Job] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)
    jpegs: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class Section:
    title: str
    needs: Callable[[Suite, Files], Needs]
    run: Callable[[Context], Iterator[Row]]
    rows: tuple[str, ...] = ()  # those that --row may name
    columns: tuple[str, ...] = ()  # those that --column may name
    holds_server: bool = False  # to the suite's server_cores
