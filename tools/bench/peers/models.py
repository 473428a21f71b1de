"""The peers' models, with random weights: speed does not depend on training."""

import importlib
from typing import Any

import torch
import torch.nn.functional as F

from tools.bench.peers.timing import dtype_on
from tools.bench.workloads import Model, Workload

CLASSES = {
    "qwen3_vl": ("Qwen3VLVisionConfig", "Qwen3VLVisionModel"),
    "qwen2_5_vl": ("Qwen2_5_VLVisionConfig", "Qwen2_5_VisionTransformerPretrainedModel"),
    "vit": ("ViTConfig", "ViTModel"),
    "dinov2": ("Dinov2Config", "Dinov2Model"),
    "swin": ("SwinConfig", "SwinModel"),
    "clip": ("CLIPVisionConfig", "CLIPVisionModel"),
    "siglip": ("SiglipVisionConfig", "SiglipVisionModel"),
}


def build(device: str, model: Model) -> Any:
    source = importlib.import_module(f"transformers.models.{model.family}.modeling_{model.family}")
    config_class, model_class = (getattr(source, name) for name in CLASSES[model.family])
    config = config_class(attn_implementation="sdpa", **model.config)
    with torch.device(device):
        module = model_class(config, **({"add_pooling_layer": False} if model.family == "vit" else {}))
    for parameter in module.parameters():  # buffers, such as the rotary frequencies, stay fp32
        parameter.data = parameter.data.to(dtype_on(device))
    return module.eval()


def pictures(device: str, workload: Workload) -> Any:
    return torch.randn(
        workload.batch, 3, workload.height, workload.width, device=device, dtype=dtype_on(device)
    )


def patches(device: str, workload: Workload) -> tuple[Any, Any]:
    """A Qwen tower's two arguments: the patches, and each picture's grid."""
    values = torch.randn(
        workload.batch * workload.patches, 6 * workload.patch**2, device=device, dtype=dtype_on(device)
    )
    grid = [1, workload.height // workload.patch, workload.width // workload.patch]
    return values, torch.tensor([grid] * workload.batch, device=device)


def check_agreement(what: str, got: Any, stock: Any) -> None:
    cosine = float(F.cosine_similarity(got.float(), stock.float(), dim=-1).mean())
    if not cosine > 0.999:
        raise RuntimeError(f"{what} computes something other than stock: the mean cosine is {cosine}")
