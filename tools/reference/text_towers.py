"""What transformers computes from a text: the reference for tokenizers and text towers."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from tools.reference.tensorfile import Floats
from tools.reference.towers import DTYPES

warnings.filterwarnings("ignore", "This sequence already has")


class Tokenizer:
    """Called as each model was trained: SigLIP's text is padded to its full length, and has no mask."""

    def __init__(self, folder: Path) -> None:
        config = transformers.AutoConfig.from_pretrained(folder)
        self.length: int = config.text_config.max_position_embeddings
        self._padding = "longest" if config.model_type == "clip" else "max_length"
        # AutoTokenizer may take the class that Google's SigLIP 2 names, which does not lower-case.
        named = json.loads((folder / "tokenizer_config.json").read_text())["tokenizer_class"]
        kind = transformers.Siglip2Tokenizer if named.startswith("Gemma") else transformers.AutoTokenizer
        self._tokenizer = kind.from_pretrained(folder)

    def ids(self, text: str, more: int = 0) -> list[int]:
        """Without padding, and cut to the tower's length plus `more`."""
        return list(self._tokenizer(text, truncation=True, max_length=self.length + more)["input_ids"])

    def is_cut(self, text: str) -> bool:
        return self.ids(text, more=2) != self.ids(text)

    def padded(self, texts: list[str]) -> Any:
        options = {"padding": self._padding, "truncation": True, "max_length": self.length}
        return self._tokenizer(texts, return_tensors="pt", **options)["input_ids"]


def _load(folder: Path, dtype: Any) -> Any:
    options = {"dtype": dtype, "output_loading_info": True}
    if (folder / "text-model.safetensors").exists():  # fovea's cache has each side in a file of its own
        config = transformers.AutoConfig.from_pretrained(folder)
        weights = load_file(folder / "model.safetensors") | load_file(folder / "text-model.safetensors")
        kind = transformers.MODEL_MAPPING[type(config)]
        model, report = kind.from_pretrained(None, config=config, state_dict=weights, **options)
    else:
        model, report = transformers.AutoModel.from_pretrained(folder, **options)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{folder} lacks {len(missing)} tensors, such as {missing[0]}")
    return model


class TextTower:
    def __init__(self, folder: Path, precision: str = "fp32", device: str = "cpu") -> None:
        self.tokenizer, self.device = Tokenizer(folder), device
        model = _load(folder, DTYPES[precision])
        del model.vision_model
        self.model = model.to(device).eval()

    def features(self, ids: Any) -> Any:
        return self.model.get_text_features(input_ids=ids).pooler_output

    def encode(self, texts: list[str]) -> Floats:
        with torch.inference_mode():
            vectors = self.features(self.tokenizer.padded(texts).to(self.device))
        return np.asarray(vectors.float().cpu())
