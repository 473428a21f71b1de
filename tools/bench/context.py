"""What the sections share: fovea, the peers, and the files that both work on."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from tools.bench.ours import Fovea
from tools.bench.pool import Job, Peers
from tools.bench.results import Row
from tools.bench.workloads import Model, Suite
from tools.reference import checkpoints


class Skip(Exception):
    """A section cannot run here, for this reason."""


@dataclass(frozen=True)
class Files:
    """Made on first use, and kept between runs."""

    work: Path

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


@dataclass(frozen=True)
class Context:
    suite: Suite
    fovea: Fovea
    peers: Peers
    files: Files
    photos: Path | None
    report: Callable[[str], None]

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Reports a failure and goes on, so that it costs no other measurement."""
        try:
            yield
        except Exception as error:
            self.report(f"{what}: {error if isinstance(error, RuntimeError) else traceback.format_exc()}")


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
