"""JPEG bytes to tokens in host memory with Pillow, the stock processor and the stock tower."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import Qwen2VLImageProcessor

from tools.bench.peers.models import build
from tools.bench.peers.timing import Measure, wall_ms
from tools.bench.workloads import PATCH, Model

BATCH = 8


def stock(
    device: str, model: Model, rows: dict[str, tuple[Path, bool]], max_pixels: int, count: int
) -> Measure:
    """For each row's file, the milliseconds for one if it is sent alone, or else the pictures a second."""
    tower = build(device, model)
    bounds = {"shortest_edge": 65536, "longest_edge": max_pixels}
    processor = Qwen2VLImageProcessor(
        patch_size=PATCH, image_mean=[0.5] * 3, image_std=[0.5] * 3, size=bounds
    )

    def prepare(jpeg: bytes) -> Any:
        return processor(images=[Image.open(io.BytesIO(jpeg)).convert("RGB")], return_tensors="pt")

    def encode(batch: list[Any]) -> Any:
        out = tower(
            torch.cat([item["pixel_values"].to(device) for item in batch]),
            torch.cat([item["image_grid_thw"] for item in batch]).to(device),
        )
        return torch.cat([out.pooler_output, *out.deepstack_features], 1).cpu()

    def latency_ms(jpeg: bytes) -> float:
        return wall_ms(device, lambda: encode([prepare(jpeg)]), runs=7)

    def rate(jpeg: bytes) -> float:
        threads = torch.get_num_threads()
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            encode([prepare(jpeg)] * BATCH)
            start = time.perf_counter()
            prepared = pool.map(prepare, [jpeg] * count)
            for _ in range(count // BATCH):
                encode([next(prepared) for _ in range(BATCH)])
            per_second = count / (time.perf_counter() - start)
        torch.set_num_threads(threads)
        return per_second

    for file, _ in rows.values():
        encode([prepare(file.read_bytes())])
    return lambda: {
        name: (latency_ms if alone else rate)(file.read_bytes()) for name, (file, alone) in rows.items()
    }
