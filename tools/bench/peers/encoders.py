"""Whole encoders, from patches or pixels on the device to embeddings on the device, in ms."""

import torch
from torch.nn.attention import sdpa_kernel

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


def encoder(device: str, model: Model, workload: Workload) -> Measure:
    stock = build(device, model)
    compiled = torch.compile(stock, dynamic=False)
    pixels = pictures(device, workload)
    check_agreement("the compiled model", compiled(pixels).last_hidden_state, stock(pixels).last_hidden_state)
    return lambda: {
        "stock": wall_ms(device, lambda: stock(pixels)),
        "compiled": wall_ms(device, lambda: compiled(pixels)),
    }
