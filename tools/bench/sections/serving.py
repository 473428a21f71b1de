"""JPEG files through a server to bf16 tokens at the client."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tools.bench.context import Context, Files, Needs, Section, Skip
from tools.bench.ours import Server
from tools.bench.pool import Job
from tools.bench.results import Row, Target, quotient, race
from tools.bench.workloads import PATCH, Suite, Workload

BATCH_PATCHES = 16384  # a large GPU's default budget


def _saturate(context: Context, server: Server, files: list[Path], shared: bool) -> dict[str, Any]:
    seconds = context.suite.load_seconds
    timing = ["--warmup", seconds / 4, "--duration", seconds]
    return server.load(
        *files, "--concurrency", context.suite.concurrency, "--connections", 8, *timing, shared=shared
    )


def _jpeg_job(suite: Suite, files: Files) -> Job:
    jpegs = [files.jpeg(size) for size in suite.jpeg_sizes]
    return Job("jpeg", "jpeg.stock", (suite.small_tower, jpegs, suite.max_pixels, suite.stock_pictures))


def _jpeg_needs(suite: Suite, files: Files) -> Needs:
    return Needs([_jpeg_job(suite, files)], [suite.small_tower])


def _jpeg(context: Context) -> Iterator[Row]:
    suite = context.suite
    stock = context.peers.measure(_jpeg_job(suite, context.files))
    model = context.files.checkpoint(suite.small_tower)
    with context.fovea.serve(model, "--max-pixels", suite.max_pixels) as server:
        for size in suite.jpeg_sizes:
            file, name = context.files.jpeg(size), f"{size[0]}×{size[1]}"
            figures = {key: {"stock": value} for key, value in stock.get(file.name, {}).items()}
            with context.attempt(f"{name} through shared memory"):
                report = server.load(file, "--concurrency", 1, "--requests", 50, shared=True)
                target = Target(5, 10) if size == suite.jpeg_sizes[0] else None
                peers = figures.get("latency_ms", {})
                row = race(
                    f"{name}, one at a time, shared memory", "ms", report["latency_ms"]["p50"], peers, target
                )
                row.details = report
                yield row
            with context.attempt(f"{name} over TCP"):
                report = _saturate(context, server, [file], shared=False)
                ours, peers = report["per_second"], figures.get("per_second", {})
                row = Row(f"{name}, 8 TCP connections", "images/s", ours, peers, details=report)
                row.ratio, row.against, row.target = quotient(ours, peers.get("stock")), "stock", Target(3)
                row.note = f"{report['bytes_per_second'] / 1e9:.2f} GB/s"
                yield row


def _embed(server: Server, photos: list[Path], work: Path) -> tuple[list[list[int]], list[Any]]:
    """Each photo's grid and tokens."""
    with tempfile.TemporaryDirectory(dir=work) as name:
        out = Path(name)
        server.embed(*photos, "--output", "tokens", "--out", out)
        _, *lines = (json.loads(line) for line in (out / "manifest.jsonl").read_bytes().splitlines())
        shards = {shard: np.load(out / shard) for shard in {line["shard"] for line in lines}}
    tokens = [shards[line["shard"]][line["row"] : line["row"] + line["rows"]] for line in lines]
    return [line["grid_thw"] for line in lines], tokens


def _encoder_rate(context: Context, model: Path, grids: list[list[int]]) -> float:
    """Patches a second over the photos, with each one's size encoded in full batches."""
    budget = BATCH_PATCHES if context.fovea.device == "cuda" else 1
    workloads = [Workload(max(round(budget / (h * w)), 1), w * PATCH, h * PATCH) for _, h, w in grids]
    distinct = list(dict.fromkeys(workloads))
    reports = dict(zip(distinct, context.fovea.bench(model, distinct, "--runs", 7), strict=True))
    patches = sum(reports[work]["patches"] / work.batch for work in workloads)
    return float(patches * 1e3 / sum(reports[work]["encoder_ms"] / work.batch for work in workloads))


def _difference(got: list[Any], expected: list[Any]) -> Row:
    def squares(rows: Any) -> Any:
        return np.einsum("ij,ij->i", rows, rows).astype(np.float64)

    pairs = list(zip(got, expected, strict=True))
    error = np.sqrt(sum(squares(a - b).sum() for a, b in pairs) / sum(squares(b).sum() for b in expected))
    cosine = min((np.einsum("ij,ij->i", a, b) / np.sqrt(squares(a) * squares(b))).min() for a, b in pairs)
    name = "nvjpeg's tokens against libjpeg-turbo's, relative difference"
    return Row(name, "%", 100 * float(error), note=f"lowest token cosine {cosine:.5f}")


def _served(context: Context) -> Iterator[Row]:
    if context.photos is None:
        raise Skip("it needs real photos: name a folder with --photos, or set FOVEA_SAMPLES")
    photos = sorted(context.photos.glob("*.jpg"))
    if not photos:
        raise Skip(f"no JPEGs in {context.photos}; name a folder with --photos")
    model = context.files.checkpoint(context.suite.small_tower)
    tokens, rows, encoder = {}, [], 0.0
    for decoder in ["libjpeg-turbo", "nvjpeg"] if context.fovea.device == "cuda" else ["libjpeg-turbo"]:
        flags = ["--max-pixels", context.suite.max_pixels, "--jpeg-decoder", decoder]
        with context.attempt(decoder), context.fovea.serve(model, *flags) as server:
            if decoder not in (numerics := server.info()["numerics"]).lower():
                raise RuntimeError(f"the server runs {numerics}: {server.start_log[-400:]}")
            grids, tokens[decoder] = _embed(server, photos, context.files.work)
            encoder = encoder or _encoder_rate(context, model, grids)
            report = _saturate(context, server, photos, shared=True)
            rate = report["patches_per_second"]
            note = (
                f"{report['per_second']:.0f} images/s, {report['shared'] / report['ok']:.0%} in shared memory"
            )
            name, alone = f"{len(photos)} photos, {decoder}", "the encoder alone"
            rows.append(
                Row(name, "patches/s", rate, {alone: encoder}, rate / encoder, alone, None, note, report)
            )
    if rows:  # the target is for the better decoder, since an operator would choose that one
        max(rows, key=lambda row: row.ratio or 0).target = Target(0.9, 0.97)
    yield from rows
    if len(tokens) == 2:
        yield _difference(tokens["nvjpeg"], tokens["libjpeg-turbo"])


JPEG = Section("JPEG to tokens", _jpeg_needs, _jpeg)
SERVED = Section("Photos, served", lambda suite, _: Needs(models=[suite.small_tower]), _served)
