"""How the peers are timed."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention import SDPBackend

Work = Callable[[], object]
Measure = Callable[[], dict[str, Any]]


def dtype_on(device: str) -> Any:
    return torch.bfloat16 if device == "cuda" else torch.float32


def attention_backends(device: str) -> dict[str, Any]:
    backends = {"FlashAttention-2": SDPBackend.FLASH_ATTENTION}
    return backends | {"cuDNN": SDPBackend.CUDNN_ATTENTION} if device == "cuda" else backends


def wall_ms(device: str, work: Work, runs: int = 15, warm_up: int = 3) -> float:
    """The median time of one finished call."""
    times = []
    for _ in range(warm_up + runs):
        start = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[warm_up:])


def replayable(device: str, work: Work, repeat: int = 1) -> Work:
    """`repeat` calls as one CUDA graph, which has no launch overhead."""
    if device != "cuda":
        work()
        return lambda: [work() for _ in range(repeat)]
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeat):
            work()
    # The graph reads the tensors that `work` holds, so that must live as long.
    return lambda: (graph.replay(), work)
