"""Measures what video costs: its speed beside PyAV, its memory, and the delay that it causes others.

python -m tools.measure.video [speed] [memory] [delay]
"""

import argparse
import json
import multiprocessing
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from tests.support.program import BUILD, QWEN
from tools.parity.clips import Engine
from tools.reference.checkpoints import seeded, with_video_processor

FRAMES = 120  # what a minute gives at 2 a second


def make_video(work: Path, minutes: int) -> Path:
    """1080p at 30 frames a second and 5 Mbit/s, with x264's usual B-frames and keyframes."""

    def ffmpeg(path: Path, *arguments: str) -> Path:
        if not path.exists():
            unfinished = path.with_suffix(".part.mp4")
            subprocess.run(["ffmpeg", "-v", "error", "-y", *arguments, unfinished], check=True)
            unfinished.rename(path)
        return path

    source = "-f lavfi -i testsrc2=s=1920x1080:r=30:d=10,noise=alls=6:allf=t"
    piece = ffmpeg(work / "piece.mp4", *f"{source} -c:v libx264 -preset veryfast -b:v 5M".split())
    return ffmpeg(
        work / f"{minutes}.mp4", "-stream_loop", str(6 * minutes - 1), "-i", str(piece), "-c", "copy"
    )


def tiny_model(work: Path) -> Path:
    return with_video_processor(QWEN, work / "tiny")


def timed(function: Callable[[], object]) -> dict[str, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    function()
    return {"wall_s": time.perf_counter() - wall, "cpu_s": time.process_time() - cpu}


def speed(work: Path, device: str) -> dict[str, Any]:
    """Ours includes a tower 64 wide, since the library has no way to stop at patches."""
    import transformers
    from transformers.video_utils import load_video

    model, path = tiny_model(work), make_video(work, 1)
    processor = transformers.AutoVideoProcessor.from_pretrained(model)

    def stock() -> None:
        frames, metadata = load_video(str(path), backend="pyav", sample_indices_fn=processor.sample_frames)
        processor(videos=[frames], video_metadata=[metadata], do_sample_frames=False, return_tensors="pt")

    with closing(Engine(BUILD, model, device=device)) as engine:
        ours = timed(lambda: engine.embed("video", [path.read_bytes()]))
    theirs = timed(stock)
    return {"fovea": ours, "pyav": theirs, "speed_up": {key: theirs[key] / ours[key] for key in ours}}


def resident_mb(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def growth_mb(model: Path, path: Path, device: str) -> float:
    file = path.read_bytes()
    with closing(Engine(BUILD, model, device=device)) as engine:
        before = resident_mb("VmRSS")
        engine.embed("video", [file], num_frames=FRAMES)
        return resident_mb("VmHWM") - before


def memory(work: Path, device: str) -> dict[str, Any]:
    """How far a process's peak rises above what it held with the engine open and the file read."""
    growth = {}
    for minutes in (1, 10):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            growth[minutes] = fresh.submit(
                growth_mb, tiny_model(work), make_video(work, minutes), device
            ).result()
    return {"one_minute_mb": growth[1], "ten_minutes_mb": growth[10], "ratio": growth[10] / growth[1]}


def delay(work: Path, device: str) -> dict[str, Any]:
    """One-picture requests, from the client whose video it is, with and without the video."""
    model = with_video_processor(seeded("2b-shallow", work), work / "wide")
    file, pixels = make_video(work, 1).read_bytes(), bytes(range(256)) * 3600
    with closing(Engine(BUILD, model, device=device, batch_patches=16384)) as engine:

        def probe() -> float:
            took = timed(lambda: engine.embed("raw", [pixels], format="rgb", width=640, height=480))
            return took["wall_s"] * 1e3

        alone, batch = statistics.median(probe() for _ in range(3)), engine.encoder_ms(512, 512, 16)
        with ThreadPoolExecutor(1) as pool:
            video, during = pool.submit(engine.embed, "video", [file], "pooled"), []
            while not video.done():
                during.append(probe())
                time.sleep(alone / 1e3)
            video.result()
    worst = max(during) - alone
    return {
        "requests": len(during),
        "alone_ms": alone,
        "worst_delay_ms": worst,
        "batch_ms": batch,
        "batches": worst / batch,
    }


def main() -> None:
    measures = {function.__name__: function for function in (speed, memory, delay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(measures), help=", ".join(measures))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--work", type=Path, default=BUILD / "video", help="for the videos: 450 MB")
    args = parser.parse_args()
    if unknown := set(args.names) - set(measures):
        parser.error(f"there is no measure named {unknown.pop()}")
    args.work.mkdir(parents=True, exist_ok=True)
    for name in args.names:
        print(json.dumps({name: measures[name](args.work, args.device)}), flush=True)


if __name__ == "__main__":
    main()
