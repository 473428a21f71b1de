"""FP8 and NVFP4 simulated in PyTorch, in their plainest forms: every scale comes from a largest magnitude."""

import re
from typing import Any

import torch

E4M3_MAX, E2M1_MAX, BLOCK = 448.0, 6.0, 16
IN_A_BLOCK = re.compile(r"(^|\.)(blocks|layers?)\.\d+\.(?!downsample)")


def _e4m3(x: Any) -> Any:
    return x.clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn).float()


def fp8_rows(x: Any) -> Any:
    scale = x.float().abs().amax(-1, keepdim=True).clamp_min(1e-30) / E4M3_MAX
    return (_e4m3(x.float() / scale) * scale).to(x.dtype)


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
        if isinstance(layer, torch.nn.Linear) and IN_A_BLOCK.search(name):
            layer.weight.data = (fp8_rows if precision == "fp8" else nvfp4)(layer.weight.data)
            if precision == "fp8":
                layer.register_forward_pre_hook(lambda _, inputs: fp8_rows(inputs[0]))
