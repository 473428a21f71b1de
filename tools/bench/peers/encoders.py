"""Whole encoders, from patches or pixels on the device to embeddings on the device, in ms."""

import os
import tempfile
from typing import Any

import torch
from torch._inductor import config as inductor
from torch.nn.attention import SDPBackend, sdpa_kernel

from tools.bench.peers import lean
from tools.bench.peers.models import build, check_agreement, patches, pictures
from tools.bench.peers.timing import Measure, attention_backends, replayable, wall_ms
from tools.bench.workloads import Model, Workload


def tower(device: str, model: Model, workload: Workload) -> Measure:
    """Stock is transformers as shipped. Tuned is compiled, replayed as a graph, with its best attention."""
    torch._dynamo.config.recompile_limit = 64
    stock = build(device, model)
    values, grid = patches(device, workload)
    tuned = (lean.qwen3 if model.family == "qwen3_vl" else lean.qwen2_5)(
        device, stock, workload, compiled=True
    )
    replays = []
    for backend in attention_backends(device).values():
        with sdpa_kernel(backend):
            replays.append(replayable(device, lambda: tuned(values)))
    check_agreement("the tuned tower", tuned(values)[0], stock(values, grid).pooler_output)

    def measure() -> dict[str, float]:
        stock_ms = wall_ms(device, lambda: stock(values, grid), runs=7, warm_up=2)
        best = min(replays, key=lambda replay: wall_ms(device, replay, runs=2, warm_up=1))
        return {"stock": stock_ms, "tuned": wall_ms(device, best)}

    return measure


def mma_sync_tower(device: str, model: Model, workloads: list[Workload]) -> Measure:
    """The tuned tower, held to the instructions of Ampere, Ada and Jetson.

    Its blocks' products are the fastest of Triton's. It chooses those by timing them, and so compiles only
    once it has the device to itself."""

    def time_ms(stock: Any, workload: Workload) -> float:
        values, grid = patches(device, workload)
        tuned = lean.qwen3(device, stock, workload, compiled=True)
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            replay = replayable(device, lambda: tuned(values))
        check_agreement("the tuned tower", tuned(values)[0], stock(values, grid).pooler_output)
        return wall_ms(device, replay)

    def measure() -> dict[str, float]:
        os.environ["DISABLE_MMA_V3"] = "1"
        # The cache of compiled kernels does not know of that variable.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(tempfile.gettempdir(), "inductor-mma-sync")
        torch._dynamo.config.recompile_limit = 64
        threads = len(os.sched_getaffinity(0))
        with inductor.patch(
            max_autotune_gemm=True, max_autotune_gemm_backends="TRITON", compile_threads=threads
        ):
            stock = build(device, model)
            return {str(workload): time_ms(stock, workload) for workload in workloads}

    return measure if device == "cuda" else dict


def encoder(device: str, model: Model, workload: Workload) -> Measure:
    stock = build(device, model)
    compiled = torch.compile(stock, dynamic=False)
    pixels = pictures(device, workload)
    check_agreement("the compiled model", compiled(pixels).last_hidden_state, stock(pixels).last_hidden_state)
    return lambda: {
        "stock": wall_ms(device, lambda: stock(pixels)),
        "compiled": wall_ms(device, lambda: compiled(pixels)),
    }
