"""The tensors of each family, under their names on disk, and the distribution that each is drawn from.

Stock initialisation hides bugs: with it, a tower without RoPE still has a cosine of 0.99999 to one with.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

QKV_GAIN = 1.4
RESIDUAL_GAIN = 0.4


@dataclass(frozen=True)
class Normal:
    shape: tuple[int, ...]
    mean: float
    deviation: float


Layout = Iterator[tuple[str, Normal]]


def _linear(name: str, outputs: int, *inputs: int, gain: float = 1.0, bias: bool = True) -> Layout:
    yield f"{name}.weight", Normal((outputs, *inputs), 0, gain / math.sqrt(math.prod(inputs)))
    if bias:
        yield f"{name}.bias", Normal((outputs,), 0, 0.1)


def _norm(name: str, width: int, bias: bool = True) -> Layout:
    yield f"{name}.weight", Normal((width,), 1, 0.1)
    if bias:
        yield f"{name}.bias", Normal((width,), 0, 0.1)


def _merger(name: str, norm_width: int, joined: int, outputs: int) -> Layout:
    yield from _norm(f"{name}.norm", norm_width)
    yield from _linear(f"{name}.linear_fc1", joined, joined)
    yield from _linear(f"{name}.linear_fc2", outputs, joined)


def qwen3(config: Json) -> Layout:
    vision = config["vision_config"]
    width, hidden, patch = vision["hidden_size"], vision["intermediate_size"], vision["patch_size"]
    yield from _linear("patch_embed.proj", width, 3, vision["temporal_patch_size"], patch, patch)
    yield "pos_embed.weight", Normal((vision["num_position_embeddings"], width), 0, 0.5)
    for i in range(vision["depth"]):
        yield from _norm(f"blocks.{i}.norm1", width)
        yield from _linear(f"blocks.{i}.attn.qkv", 3 * width, width, gain=QKV_GAIN)
        yield from _linear(f"blocks.{i}.attn.proj", width, width, gain=RESIDUAL_GAIN)
        yield from _norm(f"blocks.{i}.norm2", width)
        yield from _linear(f"blocks.{i}.mlp.linear_fc1", hidden, width)
        yield from _linear(f"blocks.{i}.mlp.linear_fc2", width, hidden, gain=RESIDUAL_GAIN)
    joined = width * vision["spatial_merge_size"] ** 2
    yield from _merger("merger", width, joined, vision["out_hidden_size"])
    for i in range(len(vision["deepstack_visual_indexes"])):
        yield from _merger(f"deepstack_merger_list.{i}", joined, joined, vision["out_hidden_size"])


def _vit_shared(config: Json) -> Layout:
    width, patch = config["hidden_size"], config["patch_size"]
    positions = 1 + (config["image_size"] // patch) ** 2
    yield from _linear("embeddings.patch_embeddings.projection", width, 3, patch, patch)
    yield "embeddings.position_embeddings", Normal((1, positions, width), 0, 0.5)
    yield "embeddings.cls_token", Normal((1, 1, width), 0, 0.5)
    for i in range(config["num_hidden_layers"]):
        attention = f"encoder.layer.{i}.attention"
        for part in ("query", "key", "value"):
            bias = config.get("qkv_bias", True)
            yield from _linear(f"{attention}.attention.{part}", width, width, gain=QKV_GAIN, bias=bias)
        yield from _linear(f"{attention}.output.dense", width, width, gain=RESIDUAL_GAIN)
    yield from _norm("layernorm", width)


def classifier(config: Json, inputs: int) -> Layout:
    yield from _linear("classifier", len(config["id2label"]), inputs)


def vit(config: Json) -> Layout:
    yield from _vit_shared(config)
    width, hidden = config["hidden_size"], config["intermediate_size"]
    for i in range(config["num_hidden_layers"]):
        yield from _norm(f"encoder.layer.{i}.layernorm_before", width)
        yield from _norm(f"encoder.layer.{i}.layernorm_after", width)
        yield from _linear(f"encoder.layer.{i}.intermediate.dense", hidden, width)
        yield from _linear(f"encoder.layer.{i}.output.dense", width, hidden, gain=RESIDUAL_GAIN)


def dinov2(config: Json) -> Layout:
    yield from _vit_shared(config)
    width = config["hidden_size"]
    yield "embeddings.mask_token", Normal((1, width), 0, 0.5)
    if "num_register_tokens" in config:
        yield "embeddings.register_tokens", Normal((1, config["num_register_tokens"], width), 0, 0.5)
    hidden = width * config["mlp_ratio"]
    up, down, outputs = "fc1", "fc2", hidden
    if config.get("use_swiglu_ffn"):
        hidden = (hidden * 2 // 3 + 7) // 8 * 8
        up, down, outputs = "weights_in", "weights_out", 2 * hidden
    for i in range(config["num_hidden_layers"]):
        for half in (1, 2):
            yield from _norm(f"encoder.layer.{i}.norm{half}", width)
            yield f"encoder.layer.{i}.layer_scale{half}.lambda1", Normal((width,), 1, 0.1)
        yield from _linear(f"encoder.layer.{i}.mlp.{up}", outputs, width)
        yield from _linear(f"encoder.layer.{i}.mlp.{down}", width, hidden, gain=RESIDUAL_GAIN)


def qwen2(config: Json) -> Layout:
    """Qwen2-VL, and Qwen2.5-VL with its RMSNorm and gated MLP."""
    vision, gated = config["vision_config"], config["model_type"] == "qwen2_5_vl"
    width, patch = vision["hidden_size" if gated else "embed_dim"], vision["patch_size"]
    hidden = vision["intermediate_size"] if gated else width * vision["mlp_ratio"]
    yield from _linear("patch_embed.proj", width, 3, vision["temporal_patch_size"], patch, patch, bias=False)
    for i in range(vision["depth"]):
        yield from _norm(f"blocks.{i}.norm1", width, bias=not gated)
        yield from _linear(f"blocks.{i}.attn.qkv", 3 * width, width, gain=QKV_GAIN)
        yield from _linear(f"blocks.{i}.attn.proj", width, width, gain=RESIDUAL_GAIN)
        yield from _norm(f"blocks.{i}.norm2", width, bias=not gated)
        for up in ("gate_proj", "up_proj") if gated else ("fc1",):
            yield from _linear(f"blocks.{i}.mlp.{up}", hidden, width)
        yield from _linear(
            f"blocks.{i}.mlp.{'down_proj' if gated else 'fc2'}", width, hidden, gain=RESIDUAL_GAIN
        )
    joined = width * vision["spatial_merge_size"] ** 2
    yield from _norm("merger.ln_q", width, bias=not gated)
    yield from _linear("merger.mlp.0", joined, joined)
    yield from _linear("merger.mlp.2", vision["out_hidden_size" if gated else "hidden_size"], joined)


def dinov3(config: Json) -> Layout:
    width, hidden, patch = config["hidden_size"], config["intermediate_size"], config["patch_size"]
    yield from _linear("embeddings.patch_embeddings", width, 3, patch, patch)
    for name, count in (
        ("cls_token", 1),
        ("mask_token", 1),
        ("register_tokens", config["num_register_tokens"]),
    ):
        yield f"embeddings.{name}", Normal((1, count, width), 0, 0.5)
    for i in range(config["num_hidden_layers"]):
        for half in (1, 2):
            yield from _norm(f"layer.{i}.norm{half}", width)
            yield f"layer.{i}.layer_scale{half}.lambda1", Normal((width,), 1, 0.1)
        for part in "qkv":
            yield from _linear(
                f"layer.{i}.attention.{part}_proj", width, width, gain=QKV_GAIN, bias=part != "k"
            )
        yield from _linear(f"layer.{i}.attention.o_proj", width, width, gain=RESIDUAL_GAIN)
        for up in ("gate_proj", "up_proj") if config.get("use_gated_mlp") else ("up_proj",):
            yield from _linear(f"layer.{i}.mlp.{up}", hidden, width)
        yield from _linear(f"layer.{i}.mlp.down_proj", width, hidden, gain=RESIDUAL_GAIN)
    yield from _norm("norm", width)


def _clip_mlp(name: str, vision: Json) -> Layout:
    width, hidden = vision["hidden_size"], vision["intermediate_size"]
    yield from _linear(f"{name}.mlp.fc1", hidden, width)
    yield from _linear(f"{name}.mlp.fc2", width, hidden, gain=RESIDUAL_GAIN)


def _clip_encoder(
    tower: Json, positions: int, root: str = "vision_model", last: str = "post_layernorm"
) -> Layout:
    width = tower["hidden_size"]
    yield f"{root}.embeddings.position_embedding.weight", Normal((positions, width), 0, 0.5)
    for i in range(tower["num_hidden_layers"]):
        layer = f"{root}.encoder.layers.{i}"
        for half in (1, 2):
            yield from _norm(f"{layer}.layer_norm{half}", width)
        for part in "qkv":
            yield from _linear(f"{layer}.self_attn.{part}_proj", width, width, gain=QKV_GAIN)
        yield from _linear(f"{layer}.self_attn.out_proj", width, width, gain=RESIDUAL_GAIN)
        yield from _clip_mlp(layer, tower)
    yield from _norm(f"{root}.{last}", width)


def _text_encoder(text: Json) -> Layout:
    yield (
        "text_model.embeddings.token_embedding.weight",
        Normal((text["vocab_size"], text["hidden_size"]), 0, 1),
    )
    yield from _clip_encoder(text, text["max_position_embeddings"], "text_model", "final_layer_norm")


def clip(config: Json) -> Layout:
    vision = config.get("vision_config", config)
    width, patch = vision["hidden_size"], vision["patch_size"]
    yield from _linear("vision_model.embeddings.patch_embedding", width, 3, patch, patch, bias=False)
    yield "vision_model.embeddings.class_embedding", Normal((width,), 0, 0.5)
    yield from _norm("vision_model.pre_layrnorm", width)
    yield from _clip_encoder(vision, 1 + (vision["image_size"] // patch) ** 2)
    if "projection_dim" in config:
        yield from _linear("visual_projection", config["projection_dim"], width, bias=False)
    if text := config.get("text_config"):
        yield from _text_encoder(text)
        yield from _linear("text_projection", config["projection_dim"], text["hidden_size"], bias=False)
        yield "logit_scale", Normal((), math.log(100), 0)


def siglip(config: Json) -> Layout:
    vision = config.get("vision_config", config)
    width, patch, flexible = vision["hidden_size"], vision["patch_size"], "num_patches" in vision
    kernel = (3 * patch * patch,) if flexible else (3, patch, patch)
    yield from _linear("vision_model.embeddings.patch_embedding", width, *kernel)
    yield from _clip_encoder(
        vision, vision["num_patches"] if flexible else (vision["image_size"] // patch) ** 2
    )
    head = "vision_model.head"
    yield f"{head}.probe", Normal((1, 1, width), 0, 1)
    for name, normal in _linear("", 3 * width, width, gain=QKV_GAIN):
        yield f"{head}.attention.in_proj_{name[1:]}", normal
    yield from _linear(f"{head}.attention.out_proj", width, width)
    yield from _norm(f"{head}.layernorm", width)
    yield from _clip_mlp(head, vision)
    if text := config.get("text_config"):
        yield from _text_encoder(text)
        yield from _linear("text_model.head", width, text["hidden_size"])
        yield "logit_scale", Normal((1,), 4.75, 0)
        yield "logit_bias", Normal((1,), -12.5, 0)


def swin(config: Json) -> Layout:
    width, patch, offsets = config["embed_dim"], config["patch_size"], 2 * config["window_size"] - 1
    yield from _linear("embeddings.patch_embeddings.projection", width, 3, patch, patch)
    yield from _norm("embeddings.norm", width)
    for level, (depth, heads) in enumerate(zip(config["depths"], config["num_heads"], strict=True)):
        hidden = int(width * config["mlp_ratio"])
        for i in range(depth):
            block = f"encoder.layers.{level}.blocks.{i}"
            yield from _norm(f"{block}.layernorm_before", width)
            for part in ("query", "key", "value"):
                yield from _linear(f"{block}.attention.self.{part}", width, width, gain=QKV_GAIN)
            yield f"{block}.attention.self.relative_position_bias_table", Normal((offsets**2, heads), 0, 1)
            yield from _linear(f"{block}.attention.output.dense", width, width, gain=RESIDUAL_GAIN)
            yield from _norm(f"{block}.layernorm_after", width)
            yield from _linear(f"{block}.intermediate.dense", hidden, width)
            yield from _linear(f"{block}.output.dense", width, hidden, gain=RESIDUAL_GAIN)
        if level + 1 < len(config["depths"]):
            yield from _norm(f"encoder.layers.{level}.downsample.norm", 4 * width)
            yield from _linear(
                f"encoder.layers.{level}.downsample.reduction", 2 * width, 4 * width, bias=False
            )
            width *= 2
    yield from _norm("layernorm", width)


FAMILIES: list[Callable[[Json], Layout]] = [qwen2, qwen3, vit, dinov2, dinov3, clip, siglip, swin]


def of(config: Json) -> Layout:
    return next(family for family in FAMILIES if config["model_type"].startswith(family.__name__))(config)
