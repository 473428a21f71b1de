"""Single operations, in microseconds."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from tools.bench.peers.timing import Measure, Work, attention_backends, dtype_on, replayable, wall_ms
from tools.bench.workloads import HEAD_SIZES, HEADS, PATCH

REPEAT = 10


def _random(device: str, *shape: int) -> Any:
    return torch.randn(shape, device=device).to(dtype_on(device))


def attention(device: str, shapes: list[tuple[int, int]]) -> Measure:
    replays: dict[str, dict[str, Any]] = {}
    for head_size in HEAD_SIZES:
        for pictures, patches in shapes:
            qkv = [_random(device, pictures, patches, HEADS, head_size).transpose(1, 2) for _ in range(3)]
            case = replays[f"{head_size} {pictures} {patches}"] = {}
            for label, backend in attention_backends(device).items():
                with sdpa_kernel(backend):
                    case[label] = replayable(device, partial(F.scaled_dot_product_attention, *qkv), REPEAT)
    return lambda: {
        name: {label: wall_ms(device, replay) * 1e3 / REPEAT for label, replay in case.items()}
        for name, case in replays.items()
    }


def _window_ways(device: str, shape: tuple[int, ...], dtype: Any) -> dict[str, Any]:
    q, k, v = (torch.randn(shape, device=device, dtype=dtype) for _ in range(3))
    flat = [t.flatten(0, 1) for t in (q, k, v)]
    heads, size, head_size = shape[2:]
    aligned = torch.randn(
        1, heads, size, size + -size % 16, device=device, dtype=dtype
    )  # as fused kernels need
    ways: dict[str, Work] = {
        "matmul": lambda: (q @ k.transpose(-2, -1) * head_size**-0.5).softmax(-1) @ v,
        "SDPA": partial(F.scaled_dot_product_attention, *flat),
        "SDPA with bias": partial(F.scaled_dot_product_attention, *flat, aligned[..., :size]),
    }
    replays = {label: [replayable(device, way, REPEAT)] for label, way in ways.items()}
    if dtype != torch.float32:
        for backend in [*attention_backends(device).values(), SDPBackend.EFFICIENT_ATTENTION]:
            with sdpa_kernel(backend):
                replays["SDPA"].append(replayable(device, ways["SDPA"], REPEAT))
    return replays


def windows(device: str, shapes: list[tuple[int, ...]]) -> Measure:
    """SDPA's time is that of its best back end."""
    dtypes = {"fp32": torch.float32} | ({"bf16": torch.bfloat16} if device == "cuda" else {})
    cases = {
        f"{shape} {name}": _window_ways(device, shape, dtype)
        for shape in shapes
        for name, dtype in dtypes.items()
    }
    return lambda: {
        name: {
            label: min(wall_ms(device, r) for r in replays) * 1e3 / REPEAT for label, replays in ways.items()
        }
        for name, ways in cases.items()
    }


def products(device: str, patches: int, side: int) -> Measure:
    """The patch embedding both ways, and one large square product, which shows what the device can reach."""
    x, weight = (_random(device, rows, 3, 2, PATCH, PATCH) for rows in (patches, 1024))
    bias = _random(device, 1024)
    linear = replayable(device, partial(F.linear, x.flatten(1), weight.flatten(1), bias), REPEAT)
    convolution = partial(F.conv3d, x, weight, bias, stride=(2, PATCH, PATCH))
    square = partial(F.linear, _random(device, side, side), _random(device, side, side))
    convolution()
    return lambda: {
        "Linear": wall_ms(device, linear) * 1e3 / REPEAT,
        "Conv3d": wall_ms(device, convolution, runs=3) * 1e3,
        "peak_tflops": 2 * side**3 / wall_ms(device, square) / 1e9,
    }
