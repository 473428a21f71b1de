"""INT8, FP8 and NVFP4 simulated in PyTorch, at their plainest: each scale is from a largest magnitude."""

import re
from functools import partial, reduce
from typing import Any

import torch

E4M3_MAX, E2M1_MAX, BLOCK = 448.0, 6.0, 16
INT8_MAX, GROUP = 127, 128
IN_A_BLOCK = re.compile(r"(^|\.)(blocks|layers?)\.\d+\.(?!downsample)")


def _e4m3(x: Any) -> Any:
    return x.clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn).float()


def fp8_rows(x: Any) -> Any:
    scale = x.float().abs().amax(-1, keepdim=True).clamp_min(1e-30) / E4M3_MAX
    return (_e4m3(x.float() / scale) * scale).to(x.dtype)


def rotation() -> Any:
    """kernels/int8.h's, as an orthogonal matrix that multiplies a group of columns from the right."""
    sylvester, signs = torch.tensor([[1.0, 1], [1, -1]]), torch.tensor([1.0, 1, 1, -1])
    flips = reduce(torch.kron, [torch.ones(2), signs, signs, signs])
    return flips[:, None] * reduce(torch.kron, [sylvester] * 7) / GROUP**0.5


def int8_rows(x: Any) -> Any:
    """Padded and rotated, in fp32."""
    groups = torch.nn.functional.pad(x.float(), (0, -x.shape[-1] % GROUP)).unflatten(-1, (-1, GROUP))
    rotated = (groups @ rotation().to(x.device)).flatten(-2)
    scale = rotated.abs().amax(-1, keepdim=True).clamp_min(1e-30) / INT8_MAX
    return (rotated / scale).round() * scale


def _int8_linear(weight: Any, bias: Any, x: Any) -> Any:
    return torch.nn.functional.linear(int8_rows(x), weight, None if bias is None else bias.float()).to(
        x.dtype
    )


def nvfp4(weight: Any) -> Any:
    cols = weight.shape[-1]
    blocks = torch.nn.functional.pad(weight.float(), (0, -cols % BLOCK)).unflatten(-1, (-1, BLOCK))
    tensor_scale = blocks.abs().amax() / (E2M1_MAX * E4M3_MAX)
    step = _e4m3(blocks.abs().amax(-1, keepdim=True) / (E2M1_MAX * tensor_scale)) * tensor_scale
    units = (blocks / step.clamp_min(1e-30)).clamp(-E2M1_MAX, E2M1_MAX)
    spacing = torch.where(units.abs() < 2, 0.5, torch.where(units.abs() < 4, 1.0, 2.0))
    return ((units / spacing).round() * spacing * step).flatten(-2)[..., :cols].to(weight.dtype)


def simulate(model: Any, precision: str) -> None:
    """Changes the linear layers of the model's blocks."""
    for name, layer in model.named_modules():
        if not (isinstance(layer, torch.nn.Linear) and IN_A_BLOCK.search(name)):
            continue
        if precision == "int8":
            layer.forward = partial(_int8_linear, int8_rows(layer.weight.data), layer.bias)
        elif precision == "fp8":
            layer.weight.data = fp8_rows(layer.weight.data)
            layer.register_forward_pre_hook(lambda _, inputs: fp8_rows(inputs[0]))
        else:
            layer.weight.data = nvfp4(layer.weight.data)
