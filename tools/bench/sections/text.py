"""One text query, from a string to its vector on the host. Both sides are called from Python."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

from tools.bench.context import Context, Files, Needs, Section
from tools.bench.machine import best_device
from tools.bench.pool import Job
from tools.bench.results import Row, Target, race
from tools.bench.workloads import QUERY, Model, Suite
from tools.parity import library

DEVICES = {"gpu": "cuda", "cpu": "cpu"}
LABELS = {"gpu": "GPU, bf16", "cpu": "CPU, fp32"}
RUNS = {"gpu": 300, "cpu": 30}
TARGETS = {"gpu": Target(2, 4), "cpu": Target(1.2, 2)}


def _places(suite: Suite) -> list[str]:
    return [place for place in suite.chosen_rows(list(DEVICES)) if place == "cpu" or best_device() == "cuda"]


def _jobs(files: Files, model: Model, place: str) -> list[Job]:
    """Compiling with CUDA graphs has a job of its own, so that its failure costs no other column."""
    groups: list[dict[str, str | None]] = [{"stock": None, "compiled": "default"}]
    groups += [{"compiled, with graphs": "reduce-overhead"}] * (place == "gpu")
    return [
        Job(
            f"text {model.label} {place} {i}",
            "text.query",
            (files.work, model, RUNS[place], modes),
            place == "cpu",
        )
        for i, modes in enumerate(groups)
    ]


def _needs(suite: Suite, files: Files) -> Needs:
    jobs = [
        job for place in _places(suite) for model in suite.text_models for job in _jobs(files, model, place)
    ]
    return Needs(jobs, suite.text_models)


def _query_ms(build: Path, folder: Path, place: str) -> float:
    options = {"model": str(folder), "device": DEVICES[place]}
    times = []
    with closing(library.Engine(library.load(build), text_tower=True, **options)) as engine:
        for _ in range(3 + RUNS[place]):
            start = time.perf_counter()
            engine.embed_text(QUERY)
            times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[3:])


def _run(context: Context) -> Iterator[Row]:
    for place in _places(context.suite):
        if place == "gpu" and context.fovea.device != "cuda":
            continue
        for model in context.suite.text_models:
            name = f"{model.label}, {LABELS[place]}"
            with context.attempt(name):
                jobs = _jobs(context.files, model, place)
                peers = {column: ms for job in jobs for column, ms in context.peers.measure(job).items()}
                with ProcessPoolExecutor(
                    1, get_context("spawn")
                ) as apart:  # which takes its GPU context with it
                    ours = apart.submit(
                        _query_ms, context.fovea.folder, context.files.checkpoint(model), place
                    )
                yield race(name, "ms", ours.result(), peers, TARGETS[place])


TEXT = Section("One text query", _needs, _run, rows=tuple(DEVICES))
