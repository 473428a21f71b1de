"""Photos and video through a server that has few cores and a small model, so that decoding sets the pace."""

import importlib.util
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tools.bench import nvjpeg
from tools.bench.context import Context, Files, Needs, Section
from tools.bench.ours import Server
from tools.bench.pool import Job
from tools.bench.results import OURS, Row, Skip, Target, quotient
from tools.bench.workloads import Suite

# The setting behind each column. Ours is the default, which is `auto`.
JPEG_DECODERS = {OURS: "", "cuda": "jpeg_decoder=cuda", "libjpeg-turbo": "jpeg_decoder=libjpeg-turbo"}
VIDEO_DECODERS = {OURS: "", "ffmpeg": "video_decoder=ffmpeg"}
ALONE = "alone"  # the row that sends one request at a time
CLIPS = 8


@dataclass
class Race:
    """A row while its columns are being measured."""

    name: str
    unit: str
    against: str
    target: Target
    files: list[Path]
    figures: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    def row(self, note: str = "") -> Row:
        peers = dict(self.figures)
        ours, theirs = peers.pop(OURS, None), peers.get(self.against)
        ratio = quotient(ours, theirs) if self.unit.endswith("/s") else quotient(theirs, ours)
        return Row(self.name, self.unit, ours, peers, ratio, self.against, self.target, note, self.details)


def _photo_races(suite: Suite, files: Files) -> dict[str, Race]:
    photos, sequential, megapixels = files.photos(), [], {}
    for path in photos:
        with Image.open(path) as picture:
            megapixels[path] = picture.width * picture.height / 1e6
            if not picture.info.get("progressive"):
                sequential.append(path)
    largest = max(photos, key=lambda path: path.stat().st_size)
    one, rate = f"A {megapixels[largest]:.0f}-megapixel photo", "images/s"
    races = {
        "sequential": Race(f"{len(sequential)} sequential photos", rate, "nvJPEG", Target(3, 8), sequential),
        "largest": Race(one, rate, "nvJPEG", Target(1.5, 4), [largest]),
        "all": Race(f"All {len(photos)} photos", rate, "libjpeg-turbo", Target(3.5, 6), photos),
        ALONE: Race(f"{one}, one at a time", "ms", "libjpeg-turbo", Target(6, 15), [largest]),
    }
    return {key: races[key] for key in suite.chosen_rows(list(races)) if races[key].files}


def _torchvision_job(races: dict[str, Race]) -> Job:
    return Job("torchvision", "decoders.torchvision", ({k: race.files for k, race in races.items()}, ALONE))


def _photo_needs(suite: Suite, files: Files) -> Needs:
    races = _photo_races(suite, files)
    wanted = suite.has_peer("torchvision") and importlib.util.find_spec("torchvision")
    return Needs([_torchvision_job(races)] if wanted else [], [suite.photo_model])


def _serve_photos(context: Context, server: Server, column: str, races: dict[str, Race]) -> None:
    for key, race in races.items():
        flags = ["--concurrency", 1, "--requests", 21] if key == ALONE else context.suite.saturating_flags()
        with context.attempt(f"{race.name}, {column}"):
            report = server.load(*race.files, *flags, output="pooled", shared=False)
            race.figures[column] = report["latency_ms"]["p50"] if key == ALONE else report["per_second"]
            race.details[column] = report


def _nvjpeg(context: Context, races: dict[str, Race]) -> None:
    if not (raced := [r for r in races.values() if r.against == "nvJPEG"]):
        return
    if context.fovea.device != "cuda":
        raise Skip("it needs a GPU")
    program = nvjpeg.build(context.files.work)
    for race in raced:
        with context.attempt(f"{race.name}, nvJPEG"):
            race.details["nvJPEG"] = nvjpeg.rates(program, race.files)
            race.figures["nvJPEG"] = max(race.details["nvJPEG"].values())


def _torchvision(context: Context, races: dict[str, Race]) -> None:
    if not importlib.util.find_spec("torchvision"):
        raise Skip("it is not installed")
    for key, figure in context.peers.measure(_torchvision_job(races)).items():
        races[key].figures["torchvision"] = figure


def _photos(context: Context) -> Iterator[Row]:
    suite = context.suite
    races, model = _photo_races(suite, context.files), context.files.checkpoint(suite.photo_model)
    for column, measure in ("torchvision", _torchvision), ("nvJPEG", _nvjpeg):
        if suite.has_peer(column):
            with context.attempt(f"photos, {column}"):
                measure(context, races)
    photos = sorted({path for race in races.values() for path in race.files})
    vectors = {}
    for column in filter(suite.has_column, JPEG_DECODERS):
        setting = JPEG_DECODERS[column]
        with (
            context.attempt(f"photos, {column}"),
            context.fovea.serve(model, setting=setting, cores=suite.server_cores) as server,
        ):
            _, vectors[column] = server.embed(photos)
            _serve_photos(context, server, column, races)
    context.expect_equal("photos", vectors)
    for key, race in races.items():
        rate = race.figures.get(OURS) if key == "largest" else None
        yield race.row(f"100,000 in {_duration(100_000 / rate)}" if rate else "")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def _load_decoders(server: Server, clip: Path) -> None:
    try:
        server.embed([clip], "--end", 1)
    except RuntimeError as error:
        if missing := re.search(r"the \w+ module is not available.*", str(error)):
            raise Skip(missing[0]) from None
        raise


def _embed_at_once(server: Server, clip: Path) -> list[Any]:
    """Each copy is a request from a client of its own."""
    with ThreadPoolExecutor(CLIPS) as pool:
        return list(pool.map(lambda _: server.embed([clip])[1][0], range(CLIPS)))


def _video(context: Context) -> Iterator[Row]:
    suite = context.suite
    clip, model = context.files.clip(suite.clip), context.files.checkpoint(suite.photo_model)
    race = Race(f"{CLIPS} videos at once", "s", "ffmpeg", Target(3, 8), [clip])
    vectors = {}
    for column in filter(suite.has_column, VIDEO_DECODERS):
        setting = VIDEO_DECODERS[column]
        with (
            context.attempt(f"video, {column}"),
            context.fovea.serve(model, setting=setting, cores=suite.server_cores) as server,
        ):
            _load_decoders(server, clip)
            start = time.perf_counter()
            vectors[column] = _embed_at_once(server, clip)
            race.figures[column] = time.perf_counter() - start
            race.details[column] = {
                "numerics": server.info()["numerics"],
                "log": server.start_log.splitlines(),
            }
    context.expect_equal("video", vectors)
    if vectors:
        frames = np.shape(next(iter(vectors.values())))[1]
        yield race.row(f"{frames} frames from each file of {clip.stat().st_size / 1e6:.1f} MB")


PHOTOS = Section(
    "Photos on few cores",
    _photo_needs,
    _photos,
    rows=("sequential", "largest", "all", ALONE),
    columns=(*JPEG_DECODERS, "nvJPEG", "torchvision"),
    holds_server=True,
)
VIDEO = Section(
    "Video on few cores",
    lambda suite, _: Needs(models=[suite.photo_model]),
    _video,
    columns=tuple(VIDEO_DECODERS),
    holds_server=True,
)
