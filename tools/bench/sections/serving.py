"""JPEG files through a server to bf16 tokens at the client."""

from collections.abc import Iterator
from pathlib import Path

from tools.bench.context import Context, Files, Needs, Section
from tools.bench.ours import Server
from tools.bench.pool import Job
from tools.bench.results import OURS, Row, Target, quotient, race
from tools.bench.workloads import PATCH, Suite, Workload

BATCH_PATCHES = 16384  # a large GPU's default budget
# For each row, which of the suite's JPEG sizes it sends, and whether one at a time.
JPEG_ROWS = {"vga-alone": (0, True), "vga-rate": (0, False), "hd-alone": (1, True), "hd-rate": (1, False)}
SERVED_DECODERS = {OURS: "", "libjpeg-turbo": "jpeg_decoder=libjpeg-turbo"}


def _jpeg_rows(suite: Suite) -> dict[str, tuple[tuple[int, int], bool]]:
    chosen = {key: JPEG_ROWS[key] for key in suite.chosen_rows(list(JPEG_ROWS))}
    return {key: (suite.jpeg_sizes[index], alone) for key, (index, alone) in chosen.items()}


def _jpeg_job(suite: Suite, files: Files) -> Job:
    rows = {key: (files.jpeg(size), alone) for key, (size, alone) in _jpeg_rows(suite).items()}
    return Job("jpeg", "jpeg.stock", (suite.small_tower, rows, suite.max_pixels, suite.stock_pictures))


def _jpeg_needs(suite: Suite, files: Files) -> Needs:
    return Needs([_jpeg_job(suite, files)] if suite.has_peer("stock") else [], [suite.small_tower])


def _latency(server: Server, file: Path, size: str, peers: dict[str, float], target: Target | None) -> Row:
    report = server.load(file, "--concurrency", 1, "--requests", 50, shared=True)
    row = race(f"{size}, one at a time, shared memory", "ms", report["latency_ms"]["p50"], peers, target)
    row.details = report
    return row


def _rate(server: Server, file: Path, size: str, peers: dict[str, float], suite: Suite) -> Row:
    report = server.load(file, *suite.saturating_flags(), shared=False)
    ours, note = report["per_second"], f"{report['bytes_per_second'] / 1e9:.2f} GB/s"
    ratio = quotient(ours, peers.get("stock"))
    return Row(f"{size}, 8 TCP connections", "images/s", ours, peers, ratio, "stock", Target(3), note, report)


def _jpeg(context: Context) -> Iterator[Row]:
    suite = context.suite
    stock = context.peers.measure(_jpeg_job(suite, context.files))
    model = context.files.checkpoint(suite.small_tower)
    with context.fovea.serve(model, "--max-pixels", suite.max_pixels) as server:
        for key, (size, alone) in _jpeg_rows(suite).items():
            file, name = context.files.jpeg(size), f"{size[0]}×{size[1]}"
            peers = {"stock": stock[key]} if key in stock else {}
            with context.attempt(f"jpeg, {key}"):
                if alone:
                    yield _latency(server, file, name, peers, Target(7, 10) if key == "vga-alone" else None)
                else:
                    yield _rate(server, file, name, peers, suite)


def _encoder_rate(context: Context, model: Path, grids: list[list[int]]) -> float:
    """Patches a second over the photos, with each one's size encoded in full batches."""
    budget = BATCH_PATCHES if context.fovea.device == "cuda" else 1
    workloads = [Workload(max(round(budget / (h * w)), 1), w * PATCH, h * PATCH) for _, h, w in grids]
    distinct = list(dict.fromkeys(workloads))
    reports = dict(zip(distinct, context.fovea.bench(model, distinct, "--runs", 7), strict=True))
    patches = sum(reports[work]["patches"] / work.batch for work in workloads)
    return float(patches * 1e3 / sum(reports[work]["encoder_ms"] / work.batch for work in workloads))


def _served(context: Context) -> Iterator[Row]:
    suite, photos = context.suite, context.files.photos()
    model = context.files.checkpoint(suite.small_tower)
    vectors, reports = {}, {}
    for column in filter(suite.has_column, SERVED_DECODERS):
        with (
            context.attempt(f"served, {column}"),
            context.fovea.serve(
                model, "--max-pixels", suite.max_pixels, setting=SERVED_DECODERS[column]
            ) as server,
        ):
            grids, vectors[column] = server.embed(photos)
            reports[column] = server.load(*photos, *suite.saturating_flags(), shared=True)
    context.expect_equal("served", vectors)
    if not reports:
        return
    peers = {column: report["patches_per_second"] for column, report in reports.items()}
    ours, alone = peers.pop(OURS, None), "the encoder alone"
    if suite.has_column("encoder"):
        peers[alone] = _encoder_rate(context, model, grids)
    row = Row(f"{len(photos)} photos", "patches/s", ours, peers, details=reports)
    row.ratio, row.against, row.target = quotient(ours, peers.get(alone)), alone, Target(0.9, 0.97)
    if report := reports.get(OURS):
        row.note = (
            f"{report['per_second']:.0f} images/s, {report['shared'] / report['ok']:.0%} in shared memory"
        )
    yield row


JPEG = Section("JPEG to tokens", _jpeg_needs, _jpeg, rows=tuple(JPEG_ROWS), columns=(OURS, "stock"))
SERVED = Section(
    "Photos, served",
    lambda suite, _: Needs(models=[suite.small_tower]),
    _served,
    columns=(*SERVED_DECODERS, "encoder"),
)
