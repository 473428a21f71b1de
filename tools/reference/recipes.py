"""The seeded checkpoints, by name."""

from dataclasses import dataclass, replace

from tools.reference.layouts import Json

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@dataclass(frozen=True)
class Recipe:
    config: Json
    processor: Json
    dtype: str = "BF16"
    root: str = ""  # before every tensor's name
    sharded: bool = False  # beside an FP8 language model, whose last shard is absent
    nested: bool = False  # the processor's settings lie in processor_config.json
    planted: bool = False  # with a few huge channels, as trained towers have
    video: Json | None = None  # the video processor's settings
    tokenizer: tuple[str, int] | None = None  # its kind and its number of pieces
    classifier: int = 0  # the inputs of a linear head, which has an output for each of the config's id2label


def _qwen(model_type: str, *, min_pixels: int = 65536, **changes: object) -> Recipe:
    vision: Json = {
        "depth": 24,
        "hidden_size": 1024,
        "num_heads": 16,
        "intermediate_size": 4096,
        "out_hidden_size": 2048,
        "deepstack_visual_indexes": [5, 11, 17],
        "hidden_act": "gelu_pytorch_tanh",
        "patch_size": 16,
        "temporal_patch_size": 2,
        "spatial_merge_size": 2,
        "num_position_embeddings": 2304,
        **changes,
    }
    processor = {
        "image_processor_type": "Qwen2VLImageProcessorFast",
        "size": {"shortest_edge": min_pixels, "longest_edge": 16777216},
        "patch_size": vision["patch_size"],
        "temporal_patch_size": 2,
        "merge_size": 2,
        "image_mean": [0.5, 0.5, 0.5],
        "image_std": [0.5, 0.5, 0.5],
    }
    return Recipe({"model_type": model_type, "vision_config": vision}, processor, root="model.visual.")


def _qwen2(model_type: str, **vision: object) -> Recipe:
    shared: Json = {
        "depth": 32,
        "num_heads": 16,
        "patch_size": 14,
        "temporal_patch_size": 2,
        "spatial_merge_size": 2,
    }
    shared |= vision
    processor = {
        "image_processor_type": "Qwen2VLImageProcessor",
        "min_pixels": 3136,
        "max_pixels": 12845056,
        "patch_size": shared["patch_size"],
    }
    return Recipe({"model_type": model_type, "vision_config": shared}, processor, root="visual.")


def _qwen2_5(**changes: object) -> Recipe:
    published: Json = {
        "hidden_size": 1280,
        "intermediate_size": 3420,
        "out_hidden_size": 3584,
        "window_size": 112,
        "fullatt_block_indexes": [7, 15, 23, 31],
    }
    return _qwen2("qwen2_5_vl", **published | changes)


def _swin(
    size: object, width: int, depths: list[int], heads: list[int], window: int, **more: object
) -> Recipe:
    config = {
        "model_type": "swin",
        "embed_dim": width,
        "depths": depths,
        "num_heads": heads,
        "window_size": window,
        "patch_size": 4,
        "mlp_ratio": 4.0,
        **more,
    }
    processor = {"image_processor_type": "ViTImageProcessor", "size": size, "resample": 3, **IMAGENET}
    return Recipe(config, processor, root="swin.")


def _whole(tower: Json, **more: object) -> Json:
    """The configuration of a model that has a text tower too."""
    vision = {key: value for key, value in tower.items() if key != "model_type"}
    return {"model_type": tower["model_type"], "vision_config": vision, **more}


def _naflex(width: int, heads: int, patch: int, table: int, patches: int, **more: object) -> Recipe:
    config = _vit("siglip2", width, heads, patch, 0, num_patches=table, **more)
    del config["image_size"]
    processor = {
        "image_processor_type": "Siglip2ImageProcessorFast",
        "patch_size": patch,
        "max_num_patches": patches,
    }
    return Recipe(_whole(config), processor)


def _processor(stem: str, width: int, height: int) -> Json:
    return {"image_processor_type": f"{stem}ImageProcessor", "size": {"height": height, "width": width}}


def _clip(side: int) -> Json:
    return {"feature_extractor_type": "CLIPFeatureExtractor", "size": side, "crop_size": side}


def _vit(model_type: str, width: int, heads: int, patch: int, image_size: int, **more: object) -> Json:
    return {
        "model_type": model_type,
        "hidden_size": width,
        "num_attention_heads": heads,
        "num_hidden_layers": 2,
        "patch_size": patch,
        "image_size": image_size,
        **more,
    }


def _bit(short_side: int, crop_width: int, crop_height: int) -> Json:
    return {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": short_side},
        "crop_size": {"height": crop_height, "width": crop_width},
        **IMAGENET,
    }


# Small enough to commit, and between them as awkward as possible.
GOLDEN = {
    "qwen3_vl": replace(
        _qwen(
            "qwen3_vl",
            min_pixels=4096,
            depth=3,
            hidden_size=64,
            num_heads=2,
            intermediate_size=44,
            out_hidden_size=24,
            deepstack_visual_indexes=[0, 1],
            num_position_embeddings=49,
        ),
        sharded=True,
    ),
    "qwen3_5": replace(
        _qwen(
            "qwen3_5_moe",
            min_pixels=1024,
            depth=1,
            hidden_size=72,
            num_heads=1,
            intermediate_size=80,
            out_hidden_size=16,
            deepstack_visual_indexes=[],
            num_position_embeddings=36,
            patch_size=8,
            rope_parameters={"rope_type": "axial", "rope_theta": 500.0},
        ),
        nested=True,
        video={
            "size": {"shortest_edge": 1024, "longest_edge": 9000},
            "patch_size": 8,
            "fps": 1,
            "max_frames": 64,
        },
    ),
    "dinov2": Recipe(_vit("dinov2", 64, 1, 14, 98, mlp_ratio=1), _bit(64, 56, 56), dtype="F16"),
    "dinov2_registers": Recipe(
        _vit(
            "dinov2_with_registers", 32, 2, 14, 126, mlp_ratio=2, use_swiglu_ffn=True, num_register_tokens=4
        ),
        _bit(61, 60, 42),
    ),
    "vit": Recipe(
        _vit("vit", 24, 3, 16, 48, intermediate_size=40, qkv_bias=False), {"size": 48}, "F32", root="vit."
    ),
    "qwen2_5_vl": _qwen2_5(
        depth=3,
        hidden_size=32,
        num_heads=2,
        intermediate_size=44,
        out_hidden_size=16,
        patch_size=7,
        window_size=56,
        fullatt_block_indexes=[1],
    ),
    "qwen2_vl": _qwen2("qwen2_vl", depth=1, embed_dim=16, num_heads=1, mlp_ratio=2, hidden_size=8),
    "dinov3": Recipe(
        _vit(
            "dinov3_vit",
            32,
            2,
            8,
            224,
            intermediate_size=40,
            num_register_tokens=2,
            use_gated_mlp=True,
            hidden_act="silu",
        ),
        _processor("DINOv3ViT", 40, 24),
    ),
    "clip": Recipe(_whole(_vit("clip", 64, 2, 7, 28, intermediate_size=24), projection_dim=24), _clip(28)),
    "clip_vision": Recipe(
        _vit("clip_vision_model", 16, 1, 8, 24, intermediate_size=24, hidden_act="gelu"), _clip(24)
    ),
    "siglip": Recipe(
        _vit("siglip_vision_model", 32, 2, 7, 30, intermediate_size=44), _processor("Siglip", 30, 30)
    ),
    "naflex": _naflex(32, 2, 8, table=16, patches=30, intermediate_size=40),
    # Grids of 27 x 18, 14 x 9 and 7 x 5: padded windows, odd joins, and a last level that is not shifted.
    "swin": _swin(
        {"height": 72, "width": 108}, 16, [2, 2, 2], [2, 2, 2], 5, mlp_ratio=1.5, layer_norm_eps=1e-3
    ),
    # The last patches hold one column of pixels, and two rows.
    "swin_padded": _swin({"height": 22, "width": 37}, 16, [2, 1], [2, 2], 3, mlp_ratio=1.0),
}

_2B = _qwen("qwen3_vl")
_8B = _qwen(
    "qwen3_vl",
    depth=27,
    hidden_size=1152,
    intermediate_size=4304,
    out_hidden_size=4096,
    deepstack_visual_indexes=[8, 16, 24],
)

# The published towers' shapes, and shallow ones that reach the same kernels sooner.
FULL_WIDTH = {
    "2b": _2B,
    "8b": _8B,
    "2b-planted": replace(_2B, planted=True),
    "2b-shallow": _qwen("qwen3_vl", depth=3, deepstack_visual_indexes=[1]),
    "8b-shallow": _qwen(
        "qwen3_vl_moe", depth=3, hidden_size=1152, intermediate_size=4304, deepstack_visual_indexes=[1]
    ),
    "dinov2-small": Recipe(
        _vit("dinov2", 384, 6, 14, 518, num_hidden_layers=12, mlp_ratio=4), _bit(256, 224, 224)
    ),
    "vit-base": Recipe(
        _vit("vit", 768, 12, 16, 224, num_hidden_layers=12, intermediate_size=3072), {"size": 224}
    ),
    "dinov2-giant-shallow": Recipe(
        _vit(
            "dinov2_with_registers",
            1536,
            24,
            14,
            518,
            mlp_ratio=4,
            use_swiglu_ffn=True,
            num_register_tokens=4,
        ),
        _bit(256, 224, 224),
    ),
    "qwen2.5-vl": _qwen2_5(),
    "qwen2.5-vl-shallow": _qwen2_5(depth=3, fullatt_block_indexes=[1]),
    "qwen2-vl-shallow": _qwen2("qwen2_vl", depth=2, embed_dim=1280, mlp_ratio=4, hidden_size=1536),
    "dinov3-small": Recipe(
        _vit(
            "dinov3_vit", 384, 6, 16, 224, num_hidden_layers=12, intermediate_size=1536, num_register_tokens=4
        ),
        _processor("DINOv3ViT", 224, 224),
    ),
    "clip-l14": Recipe(
        _whole(
            _vit("clip", 1024, 16, 14, 224, num_hidden_layers=24, intermediate_size=4096), projection_dim=768
        ),
        _clip(224),
    ),
    "siglip-so400m": Recipe(
        _whole(_vit("siglip", 1152, 16, 14, 384, num_hidden_layers=27, intermediate_size=4304)),
        _processor("Siglip", 384, 384),
    ),
    "clip-bigg-shallow": Recipe(  # with heads of 104
        _whole(_vit("clip", 1664, 16, 14, 224, intermediate_size=8192), projection_dim=1280), _clip(224)
    ),
    "dinov3-wide-shallow": Recipe(  # with the heads of DINOv3 7B, which are 128 wide
        _vit("dinov3_vit", 1024, 8, 16, 224, intermediate_size=2048, num_register_tokens=4),
        _processor("DINOv3ViT", 224, 224),
    ),
    "naflex-shallow": _naflex(1152, 16, 16, table=256, patches=256, intermediate_size=4304),
    "swin-tiny": _swin(224, 96, [2, 2, 6, 2], [3, 6, 12, 24], 7),
    "swin-230-shallow": _swin(230, 96, [2, 2, 2, 2], [3, 6, 12, 24], 7),
    "swin-large-shallow": _swin(400, 192, [2, 2, 2, 2], [6, 12, 24, 48], 12),
}


def _with_text(
    recipe: Recipe, kind: str, pieces: int, width: int, heads: int, hidden: int, **more: int
) -> Recipe:
    text = {
        "hidden_size": width,
        "num_attention_heads": heads,
        "intermediate_size": hidden,
        "num_hidden_layers": 2,
        "vocab_size": pieces,
        "max_position_embeddings": 77 if kind == "clip" else 64,
        **more,
    }
    return replace(recipe, config=recipe.config | {"text_config": text}, tokenizer=(kind, pieces))


# Whole models, small enough to commit.
GOLDEN_TEXT = {
    "clip": _with_text(
        Recipe(_whole(_vit("clip", 16, 1, 8, 24, intermediate_size=24), projection_dim=24), _clip(24)),
        *("clip", 800, 32, 2, 44),
        eos_token_id=799,
    ),
    "siglip": _with_text(
        Recipe(
            _whole(_vit("siglip", 16, 1, 8, 24, intermediate_size=24)), _processor("Siglip", 24, 24), "F32"
        ),
        *("siglip", 700, 16, 2, 24),
    ),
    "siglip2": _with_text(
        _naflex(16, 1, 8, table=16, patches=30, intermediate_size=24),
        *("gemma", 700, 24, 1, 40),
        projection_size=16,
    ),
}

_BASE = {"num_hidden_layers": 12, "intermediate_size": 3072}

# The published text towers' shapes. Their tokenizers use only a part of the table.
FULL_WIDTH_TEXT = {
    "clip-b32-text": _with_text(
        Recipe(_whole(_vit("clip", 768, 12, 32, 224, **_BASE), projection_dim=512), _clip(224)),
        *("clip", 3000, 512, 8, 2048),
        num_hidden_layers=12,
        vocab_size=49408,
        eos_token_id=2,  # as OpenAI's has it
    ),
    "siglip2-base-text": _with_text(
        Recipe(_whole(_vit("siglip", 768, 12, 16, 224, **_BASE)), _processor("Siglip", 224, 224)),
        *("gemma", 3000, 768, 12, 3072),
        num_hidden_layers=12,
        vocab_size=256000,
    ),
    "so400m-text-shallow": _with_text(FULL_WIDTH["naflex-shallow"], "gemma", 3000, 1152, 16, 4304),
}


def _classifier(name: str, stem: str, inputs: int, labels: int) -> Recipe:
    """A golden tower, as transformers saves it with a head."""
    config = GOLDEN[name].config | {
        "architectures": [f"{stem}ForImageClassification"],
        "id2label": {str(i): f"class {i}" for i in range(labels)},
    }
    return replace(GOLDEN[name], config=config, root=f"{config['model_type']}.", classifier=inputs)


CLASSIFIERS = {
    "vit-classifier": _classifier("vit", "ViT", 24, 5),
    "dinov2-classifier": _classifier("dinov2", "Dinov2", 2 * 64, 16),
    "dinov2_registers-classifier": _classifier("dinov2_registers", "Dinov2WithRegisters", 2 * 32, 1),
    "swin-classifier": _classifier("swin", "Swin", 64, 203),
}

TEXT_RECIPES = {**{f"tiny-{name}-text": recipe for name, recipe in GOLDEN_TEXT.items()}, **FULL_WIDTH_TEXT}
RECIPES = {**GOLDEN, **FULL_WIDTH, **TEXT_RECIPES, **CLASSIFIERS}
