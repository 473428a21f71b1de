"""One query through transformers, from a string to its vector on the host, in ms."""

import os
from pathlib import Path
from typing import Any

import torch

from tools.bench.peers.models import check_agreement
from tools.bench.peers.timing import Measure, wall_ms
from tools.bench.workloads import QUERY, Model
from tools.reference import checkpoints
from tools.reference.text_towers import TextTower


def query(device: str, work: Path, model: Model, runs: int, modes: dict[str, str | None]) -> Measure:
    """`modes` has each column's mode of torch.compile, or None for none. A CPU tries two thread counts."""
    thread_counts = {torch.get_num_threads()} | ({len(os.sched_getaffinity(0))} if device == "cpu" else set())
    tower = TextTower(checkpoints.seeded(model.recipe, work), "bf16" if device == "cuda" else "fp32", device)
    ways = {
        name: torch.compile(tower.features, mode=mode, dynamic=False) if mode else tower.features
        for name, mode in modes.items()
    }

    def ask(features: Any) -> Any:
        return features(tower.tokenizer.padded([QUERY]).to(device)).cpu()

    def best_ms(name: str, count: int) -> float:
        times = []
        for threads in thread_counts:
            torch.set_num_threads(threads)
            times.append(wall_ms(device, lambda: ask(ways[name]), count))
        return min(times)

    for name, features in ways.items():
        best_ms(name, 1)  # compiles for each thread count
        check_agreement(name, ask(features), ask(tower.features))
    return lambda: {name: best_ms(name, runs) for name in ways}
