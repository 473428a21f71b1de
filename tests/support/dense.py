"""The golden results for `size`, `layers` and `logits`."""

from typing import Any

from tests.support.program import PICTURES, golden_array

Size = tuple[int, int]

PICTURE = PICTURES / "odd.png"
# Between them, these shrink and enlarge each table of positions, keep one of its sides, and keep both.
SIZES: dict[str, list[Size]] = {
    "dinov2": [(126, 28), (98, 98), (56, 56)],
    "dinov2_registers": [(140, 28), (42, 56)],
    "dinov3": [(16, 56)],
    "vit": [(80, 32), (48, 16)],
    "clip": [(49, 14)],
    "clip_vision": [(8, 40)],
    "siglip": [(14, 42), (28, 28)],
    "vit-classifier": [(80, 32)],
    "dinov2-classifier": [(126, 28)],
}


def is_stored(model: str, size: Size | None, output: str) -> bool:
    if model.endswith("-classifier"):
        return output == "logits"
    if output.startswith("layer"):
        return not size and model not in ("qwen2_5_vl", "swin")  # swin_padded is smaller
    return bool(size)


def key(model: str, size: Size | None, output: str) -> str:
    return f"{model}/{f'{size[0]}x{size[1]}' if size else 'own'}/{output}"


def expected(model: str, size: Size | None, output: str) -> Any:
    return golden_array("dense", key(model, size, output))
