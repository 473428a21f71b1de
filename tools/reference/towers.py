"""What transformers computes from a picture file: the reference for every accuracy test."""

import copy
import importlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors import safe_open

from tools.reference import pictures, quantized
from tools.reference.tensorfile import Floats

DTYPES = {"fp64": torch.float64, "fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

QWEN_CLASSES = {
    "qwen3_vl": "Qwen3VLVisionModel",
    "qwen3_vl_moe": "Qwen3VLMoeVisionModel",
    "qwen3_5": "Qwen3_5VisionModel",
    "qwen3_5_moe": "Qwen3_5MoeVisionModel",
    "qwen4": "Qwen4VisionModel",
    "qwen4_moe": "Qwen4MoeVisionModel",
    "qwen4_exp": "Qwen4ExpVisionModel",
    "qwen2_5_vl": "Qwen2_5_VisionTransformerPretrainedModel",
    "qwen2_vl": "Qwen2VisionTransformerPretrainedModel",
}
VISION_CLASSES = {"clip": "CLIPVisionModel", "siglip": "SiglipVisionModel", "siglip2": "Siglip2VisionModel"}

torch.backends.cudnn.allow_tf32 = False  # fp32 convolutions would otherwise round to 10 bits on a GPU
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@dataclass(frozen=True)
class Embedding:
    tokens: Floats
    pooled: Floats


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def _visual_tensors(folder: Path) -> dict[str, Any]:
    files = {"model.safetensors"}
    if not (folder / "model.safetensors").exists():
        weight_map = json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"]
        files = {file for name, file in weight_map.items() if "visual." in name}
    tensors = {}
    for file in files:
        with safe_open(folder / file, "pt") as shard:
            for name in list(shard.keys()):
                if "visual." in name:
                    tensors[name.split("visual.", 1)[1]] = shard.get_tensor(name)
    return tensors


def _load_qwen(folder: Path, config: Any, dtype: Any, device: str) -> Any:
    """The tower alone. Its RoPE frequencies are made last, so that no cast rounds them."""
    module = importlib.import_module(f"transformers.models.{config.model_type}.modeling_{config.model_type}")
    vision = copy.deepcopy(config.vision_config)
    vision._attn_implementation = "sdpa"
    with torch.device("meta"):
        model = getattr(module, QWEN_CLASSES[config.model_type])(vision)
    weights = {name: tensor.to(device, dtype, copy=True) for name, tensor in _visual_tensors(folder).items()}
    model.load_state_dict(weights, assign=True)
    rope = "rotary_emb" if hasattr(model, "rotary_emb") else "rotary_pos_emb"  # as in older releases
    setattr(model, rope, type(getattr(model, rope))(vision).to(device))
    return model


def _has_projection(folder: Path) -> bool:
    with safe_open(folder / "model.safetensors", "pt") as weights:
        return "visual_projection.weight" in list(weights.keys())


def _load_other(folder: Path, config: Any, dtype: Any, device: str) -> Any:
    """Without any text tower."""
    name = VISION_CLASSES.get(config.model_type.removesuffix("_vision_model"), "AutoModel")
    vision = getattr(config, "vision_config", config)
    if config.model_type == "clip" or (name == "CLIPVisionModel" and _has_projection(folder)):
        name, vision.projection_dim = "CLIPVisionModelWithProjection", config.projection_dim
    options = {"add_pooling_layer": False} if config.model_type == "vit" else {}
    model, report = getattr(transformers, name).from_pretrained(
        folder, config=vision, dtype=dtype, output_loading_info=True, **options
    )
    if report["missing_keys"]:
        raise ValueError(f"{folder} lacks {sorted(report['missing_keys'])}")
    return model.to(device)


class Tower:
    def __init__(self, folder: Path, precision: str = "fp32", device: str = "cpu") -> None:
        """Around simulated int8, fp8 or nvfp4 layers, the type is fovea's default for the device."""
        config = transformers.AutoConfig.from_pretrained(folder)
        self._folder, self._device, self._qwen = folder, device, config.model_type in QWEN_CLASSES
        self._dtype = DTYPES.get(precision, torch.float32 if device == "cpu" else torch.bfloat16)
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder)
        self._model = (_load_qwen if self._qwen else _load_other)(folder, config, self._dtype, device).eval()
        if precision not in DTYPES:
            quantized.simulate(self._model, precision)

    def preprocess(self, path: Path, max_pixels: int = 0) -> Any:
        """Always on the CPU, since torchvision resizes CUDA tensors with other arithmetic.

        `max_pixels` lowers the checkpoint's bounds on a picture, like a server's limit. A folder is a clip.
        """
        if path.is_dir():
            return self._preprocess_clip(path)
        options: dict[str, Any] = {}
        if self._qwen and max_pixels:
            size = self._processor.size
            options["size"] = {key: min(size[key], max_pixels) for key in ("shortest_edge", "longest_edge")}
        elif hasattr(self._processor, "max_num_patches") and max_pixels:
            allowed = max_pixels // self._processor.patch_size**2
            options["max_num_patches"] = min(self._processor.max_num_patches, allowed)
        image = Image.fromarray(pictures.decode(path))
        return self._processor(images=image, return_tensors="pt", **options).to(self._device)

    def _preprocess_clip(self, folder: Path) -> Any:
        frames = np.stack([pictures.decode(file) for file in pictures.files_of(folder)])
        processor = transformers.AutoVideoProcessor.from_pretrained(self._folder)
        out = processor(videos=[frames], do_sample_frames=False, return_tensors="pt").to(self._device)
        return {"pixel_values": out["pixel_values_videos"], "image_grid_thw": out["video_grid_thw"]}

    def _encode_qwen(self, pixels: Any, inputs: Any) -> tuple[Any, Any]:
        out = self._model(pixels, grid_thw=inputs["image_grid_thw"])
        tokens = torch.cat([out.pooler_output, *getattr(out, "deepstack_features", [])], dim=1)
        return tokens, out.pooler_output.float().mean(dim=0)

    def _encode_other(self, pixels: Any, inputs: Any) -> tuple[Any, Any]:
        out = self._model(**{**inputs, "pixel_values": pixels})
        tokens = out.last_hidden_state[0]
        if "pixel_attention_mask" in inputs:
            tokens = tokens[inputs["pixel_attention_mask"][0].bool()]
        pooled = out.get("image_embeds", out.get("pooler_output", tokens))
        return tokens, pooled[0]

    def encode(self, inputs: Any) -> Embedding:
        with torch.inference_mode():
            encode = self._encode_qwen if self._qwen else self._encode_other
            tokens, pooled = encode(inputs["pixel_values"].to(self._dtype), inputs)
        return Embedding(tokens.float().cpu().numpy(), pooled.float().cpu().numpy())
