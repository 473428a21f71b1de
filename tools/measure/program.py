"""Measures the program at scale, on loopback, with a tiny model so that the model hides nothing.

python -m tools.measure.program [index] [restarts] [bandwidth]
"""

import argparse
import io
import json
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tests.support.program import PHOTO, PROGRAM, start
from tests.support.server import MOCK_ROW, Server, serving

IN_FLIGHT, BATCH = 4, 64  # as `embed` has by default


def serve(folder: Path, model: str, **settings: object) -> AbstractContextManager[Server]:
    return serving(folder / f"{time.monotonic_ns()}.log", model, settings)


def load(*arguments: object) -> Any:
    return json.loads(subprocess.check_output([PROGRAM, "load", "--json", *map(str, arguments)], timeout=600))


def write_pictures(folder: Path, count: int) -> None:
    """32 x 32 JPEGs, a thousand to a folder."""
    kinds = []
    for pixels in np.random.default_rng(0).integers(0, 256, (100, 4, 4, 3), np.uint8):
        Image.fromarray(pixels).resize((32, 32)).save(file := io.BytesIO(), "JPEG")
        kinds.append(file.getvalue())
    for number in range(count):
        path = folder / str(number // 1000) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(kinds[number % len(kinds)])


def watch(*arguments: object) -> tuple[float, list[float]]:
    """The command's seconds from start to exit, and its resident megabytes every 50 ms."""
    began, sizes = time.monotonic(), []
    with subprocess.Popen(
        [str(word) for word in (PROGRAM, *arguments)], stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            sizes.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / 1e6)
            time.sleep(0.05)
            if time.monotonic() > began + 600:
                process.kill()
    assert process.returncode == 0
    return time.monotonic() - began, [size for size in sizes if size]


def index(folder: Path, options: argparse.Namespace) -> None:
    """`embed`, its listing and writing included, against `load` on the same files, in turns."""
    photos, count = folder / "photos", options.pictures
    write_pictures(photos, count)
    with serve(folder, "qwen3_vl") as server:
        source = ["--server", server.endpoint, photos, "--output", "pooled", "--min-pixels", options.side**2]
        ratios = []
        for turn in range(options.turns):
            seconds, sizes = watch("embed", *source, "--out", folder / f"index{turn}")
            batches = ["--batch", BATCH, "--concurrency", IN_FLIGHT, "--requests", count // BATCH]
            singles = ["--concurrency", BATCH * IN_FLIGHT, "--requests", count // 4]
            rates = [load(*source, *flags)["items_per_second"] for flags in (batches, singles)]
            ratios.append(count / seconds / max(rates))
            quarters = ", ".join(f"{part.max():.1f}" for part in np.array_split(sizes, 4))
            print(f"embed {count / seconds:.0f}/s; load {rates[0]:.0f}/s in batches, {rates[1]:.0f}/s singly")
            print(f"  embed's most MB in each quarter of its run: {quarters}")
        print(f"embed over the better load, median: {statistics.median(ratios):.2f}")
        seconds, sizes = watch("embed", *source, "--out", folder / "index0")
        print(f"resuming with nothing to do: {seconds:.1f} s, {max(sizes):.1f} MB")


def restarts(folder: Path, options: argparse.Namespace) -> None:
    """Two replicas, restarted in turn under a closed loop."""
    for ending in signal.SIGTERM, signal.SIGKILL:
        with ExitStack() as stack:
            replicas = [stack.enter_context(serve(folder, "dinov2", threads=1)) for _ in range(2)]
            endpoints = ",".join(replica.endpoint for replica in replicas)
            tester = stack.enter_context(
                start("load", "--server", endpoints, PHOTO, "--concurrency", 32, "--duration", 300, "--json")
            )
            for turn in range(options.restarts):
                old = replicas[turn % 2]
                time.sleep([1, 0, 0.3][turn % 3])  # sometimes the moment that the other is ready
                old.end_with(ending)
                replicas[turn % 2] = stack.enter_context(
                    serve(folder, "dinov2", threads=1, bind=old.endpoint)
                )
            tester.send_signal(signal.SIGINT)
            report = json.loads(tester.communicate(timeout=120)[0])
        counts = ", ".join(f"{report[name]} {name}" for name in ("ok", "failed", "lost", "wrong", "retried"))
        print(f"{options.restarts} {ending.name}s: {counts}; slowest {report['latency_ms']['max']:.0f} ms")


def bandwidth(folder: Path, options: argparse.Namespace) -> None:
    """What large replies cost the load tester, from a server that computes nothing."""
    (folder / "order").write_text(f"{(16 << 20) // MOCK_ROW} 1")
    with serve(folder, "mock") as server:
        for flags in [], ["--no-shm"], ["--no-shm", "--no-check"]:
            report = load(
                "--server", server.endpoint, folder / "order", "--warmup", 1, "--duration", 3, *flags
            )
            rate = report["bytes_per_second"] / 1e9
            print(f"16 MiB {flags}: {rate:.2f} GB/s, {report['tester_cores'] / rate:.3f} cores for each")


def main() -> None:
    parts = {part.__name__: part for part in (index, restarts, bandwidth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--pictures", type=int, default=100_000)
    parser.add_argument("--side", type=int, default=32, help="what the pictures are enlarged to")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--restarts", type=int, default=10)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options)


if __name__ == "__main__":
    main()
