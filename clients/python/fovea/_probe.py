"""Tells whether a server has the weights of a transformers tower, by giving one small picture to both."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .client import Client

_TOKENS_A_SIDE = 4
# The tower does not know its processor. These are Qwen3-VL's mean and deviation, and the processor's default.
_NORMALIZATIONS = [
    ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
]
# The relative error that rounding may explain. Unrelated weights give about 1.4. The first allows for TF32.
_FP32_ERROR, _HALF_ERROR, _QUANTIZED_ERROR = 0.01, 0.25, 0.7


def _picture(side: int) -> NDArray[np.uint8]:
    """Rings that narrow outwards, differently in each channel, so that no two patches are alike."""
    y, x = np.mgrid[:side, :side]
    phase = (x * x + 2 * y * y)[..., None] / np.array([300, 500, 700])
    return np.asarray(127.5 + 127 * np.sin(phase), np.uint8)


def _patches(pixels: NDArray[Any], config: Any) -> torch.Tensor:
    """In the processor's order: merged blocks, their patches, channels, the repeated frame, and pixels."""
    merge, patch = config.spatial_merge_size, config.patch_size
    blocks = len(pixels) // (merge * patch)
    cut = pixels.reshape(blocks, merge, patch, blocks, merge, patch, 3, 1).transpose(0, 3, 1, 4, 6, 7, 2, 5)
    return torch.from_numpy(cut.repeat(config.temporal_patch_size, 5).reshape((blocks * merge) ** 2, -1))


class Probe:
    """What a model's own tower makes of the picture. It outlives the tower."""

    def __init__(self, tower: Any, config: Any, quantized: bool) -> None:
        side = _TOKENS_A_SIDE * config.spatial_merge_size * config.patch_size
        self._picture = _picture(side)
        grid = torch.tensor([[1, side // config.patch_size, side // config.patch_size]], device=tower.device)
        self._tokens = []
        for mean, deviation in _NORMALIZATIONS:
            patches = _patches((self._picture / 255 - mean) / deviation, config)
            with torch.no_grad():
                out = tower(patches.to(tower.device, tower.dtype), grid_thw=grid)
            features = [out.pooler_output, *(getattr(out, "deepstack_features", None) or ())]
            self._tokens.append(torch.cat(features, dim=1).float().cpu())
        rounding = _FP32_ERROR if tower.dtype == torch.float32 else _HALF_ERROR
        self._own_error = _QUANTIZED_ERROR if quantized else rounding

    def check(self, client: Client, model_name: str) -> None:
        area = self._picture.size // 3
        served = client.embed(self._picture, output="tokens", min_pixels=area, max_pixels=area)
        error = min(float((served.torch() - own).norm() / own.norm()) for own in self._tokens)
        if re.search(r", fp32\b", served.numerics):
            allowed = self._own_error
        elif re.search(r", (fp16|bf16)\b", served.numerics):
            allowed = max(self._own_error, _HALF_ERROR)
        else:
            allowed = _QUANTIZED_ERROR
        if not error <= allowed:
            raise ValueError(
                f"the server's tower, {model_name}, has other weights than this model's: on a test picture "
                f"their tokens differ by {error:.0%}, and rounding explains at most {allowed:.0%}. "
                "Serve the model's own checkpoint, or pass check_weights=False"
            )
