"""The Python client's rate beside the C load tester's, on one server, in alternating rounds.

PYTHONPATH=clients/python python -m tools.measure.python_client MODEL PHOTO --output tokens --dtype bf16
"""

import argparse
import itertools
import json
import statistics
import time
from pathlib import Path
from typing import Any

import fovea
from tests.support import program


def python_rate(endpoint: str, args: Any) -> tuple[float, float]:
    """Requests a second, and the client's CPU seconds for each."""
    inputs = itertools.repeat(args.photo.read_bytes(), args.requests)
    with fovea.Client(endpoint) as client:
        start, cpu_start = time.perf_counter(), time.process_time()
        for result in client.map(inputs, concurrency=args.concurrency, output=args.output, dtype=args.dtype):
            if isinstance(result, fovea.Error):
                raise result
        return args.requests / (time.perf_counter() - start), (
            time.process_time() - cpu_start
        ) / args.requests


def c_rate(endpoint: str, args: Any) -> float:
    flags = [f"--{name}={getattr(args, name)}" for name in ("concurrency", "requests", "output", "dtype")]
    report = program.fovea("load", "--server", endpoint, args.photo, "--json", "--no-check", *flags).stdout
    return float(json.loads(report)["per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("photo", type=Path)
    parser.add_argument("--output", default="pooled")
    parser.add_argument("--dtype", default="f32")
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--requests", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    ratios = []
    with fovea.Server(args.model, program=program.PROGRAM) as server:
        for _ in range(args.rounds):
            theirs, (ours, cpu) = c_rate(server.endpoint, args), python_rate(server.endpoint, args)
            ratios.append(ours / theirs)
            print(f"C {theirs:.1f}/s   Python {ours:.1f}/s, with {cpu * 1e6:.0f} µs of CPU for each")
    print(f"Python / C: median {statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
