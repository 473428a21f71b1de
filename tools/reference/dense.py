"""What transformers computes for a request's `size`, `layers` and `logits`."""

import inspect
import json
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from tools.reference import pictures
from tools.reference.tensorfile import Floats
from tools.reference.towers import Tower

Size = tuple[int, int]


def is_classifier(folder: Path) -> bool:
    config = json.loads((folder / "config.json").read_text())
    return any(name.endswith("ForImageClassification") for name in config.get("architectures") or [])


def _floats(tensor: Any) -> Floats:
    values: Floats = tensor.float().cpu().numpy()
    return values


class DenseTower(Tower):
    def __init__(self, folder: Path, precision: str = "fp32", device: str = "cpu") -> None:
        super().__init__(folder, precision, device)
        self._classifier: Any = None
        if is_classifier(folder):
            loader: Any = transformers.AutoModelForImageClassification
            self._classifier = loader.from_pretrained(folder, dtype=self._dtype).to(device).eval()

    def _inputs(self, path: Path, size: Size | None) -> dict[str, Any]:
        if size:
            image, sides = Image.fromarray(pictures.decode(path)), {"width": size[0], "height": size[1]}
            inputs = self._processor(images=image, size=sides, do_center_crop=False, return_tensors="pt")
        else:
            inputs = self.preprocess(path)
        return {**inputs.to(self._device), "pixel_values": inputs["pixel_values"].to(self._dtype)}

    @staticmethod
    def _run(model: Any, inputs: dict[str, Any], size: Size | None, **options: bool) -> Any:
        """DINOv2 and DINOv3 take any size unasked."""
        if size and "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
            options["interpolate_pos_encoding"] = True
        with torch.inference_mode():
            return model(**inputs, **options)

    def results(self, path: Path, size: Size | None = None) -> dict[str, Floats]:
        """`layer 0`, `layer 1` and so on, `tokens` and `pooled` but for Qwen, and a classifier's `logits`."""
        inputs, found = self._inputs(path, size), {}
        if self._qwen:
            patches = {"hidden_states": inputs["pixel_values"], "grid_thw": inputs["image_grid_thw"]}
            states = self._run(self._model, patches, None, output_hidden_states=True).hidden_states
        else:
            out = self._run(self._model, inputs, size, output_hidden_states=True)
            kept = inputs["pixel_attention_mask"][0].bool() if "pixel_attention_mask" in inputs else ...
            states = [state[0][kept] for state in out.hidden_states]
            found["tokens"] = out.last_hidden_state[0][kept]
            found["pooled"] = out.get("image_embeds", out.get("pooler_output", found["tokens"]))[0]
        if self._classifier:
            found["logits"] = self._run(self._classifier, inputs, size).logits[0]
        found |= {f"layer {i}": state for i, state in enumerate(states)}
        return {name: _floats(tensor) for name, tensor in found.items()}
