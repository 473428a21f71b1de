"""A whole Qwen model, seeded and tiny, with a processor and a tokenizer."""

from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

SPECIAL = ["<|endoftext|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
TEMPLATE = (
    "{% for part in messages[0].content %}{% if part.type == 'text' %}{{ part.text }}"
    "{% else %}<|vision_start|><|{{ part.type }}_pad|><|vision_end|>{% endif %}{% endfor %}"
)


def byte_tokenizer(padding_side: str = "left") -> Any:
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    vocabulary = {token: i for i, token in enumerate(SPECIAL + sorted(byte_level.alphabet()))}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    core.pre_tokenizer = byte_level(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    core.add_special_tokens(SPECIAL)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token=SPECIAL[0], padding_side=padding_side
    )


def _config(model_type: str) -> Any:
    vision: dict[str, Any] = {"depth": 3, "hidden_size": 64, "num_heads": 2, "intermediate_size": 48}
    vision |= {"out_hidden_size": 32, "num_position_embeddings": 49}
    rope = {
        "rope_type": "default",
        "rope_theta": 100.0,
        "mrope_section": [4, 2, 2],
        "mrope_interleaved": True,
    }
    text: dict[str, Any] = {"vocab_size": 264, "hidden_size": 32, "intermediate_size": 48, "head_dim": 16}
    text |= {
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "rope_parameters": rope,
    }
    if model_type == "qwen3_vl":
        vision["deepstack_visual_indexes"] = [0, 1]
    else:
        text |= {"layer_types": ["full_attention", "linear_attention", "full_attention"]}
        rope["partial_rotary_factor"] = 1.0
    if model_type.startswith("qwen4"):
        text |= {"hc_lowrank": 8, "indexer_n_heads": 2, "indexer_head_dim": 16}
    ids = {"vision_start_token_id": 1, "vision_end_token_id": 2, "image_token_id": 3, "video_token_id": 4}
    return transformers.AutoConfig.for_model(model_type, vision_config=vision, text_config=text, **ids)


def write(model_type: str, folder: Path, seed: int = 0) -> None:
    """transformers' own initialisation is so small that the logits would hardly depend on the pictures."""
    torch.manual_seed(seed)
    model = transformers.AutoModelForImageTextToText.from_config(_config(model_type))
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    model.save_pretrained(folder)
    common = {"patch_size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    size = {"shortest_edge": 4096, "longest_edge": 1 << 20}
    transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(size=size, **common),
        byte_tokenizer(),
        transformers.Qwen3VLVideoProcessor(size=size, **common),
        chat_template=TEMPLATE,
    ).save_pretrained(folder)
