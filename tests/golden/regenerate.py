"""Rewrites every golden file from transformers 5.27 and torchvision 0.27, or later releases.

python -m tests.golden.regenerate
"""

import hashlib
import json
import tempfile
import unicodedata
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torchvision.transforms.v2 import functional as tv
from transformers import AutoVideoProcessor, BaseVideoProcessor
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize
from transformers.models.qwen3_vl.video_processing_qwen3_vl import smart_resize as smart_resize_clip
from transformers.models.siglip2.image_processing_siglip2 import get_image_size_for_max_num_patches

from tests.support import dense, program
from tools.reference import checkpoints, pictures, tensorfile, texts
from tools.reference.dense import DenseTower
from tools.reference.layouts import Json
from tools.reference.recipes import CLASSIFIERS, GOLDEN, GOLDEN_TEXT
from tools.reference.text_towers import TextTower
from tools.reference.towers import Tower

# name: width, height, mode, EXIF orientation
PICTURES = {
    "wide.jpg": (160, 120, "RGB", 1),
    "turned.jpg": (200, 45, "RGB", 6),
    "odd.png": (97, 61, "RGB", 1),
    "grey.png": (64, 96, "L", 1),
    "translucent.png": (20, 13, "RGBA", 1),
}

# source, resized and kept sizes, each as width and height
RESIZES = [
    ((640, 480), (341, 256), (224, 224)),
    ((1920, 1080), (1344, 768), (1344, 768)),
    ((1280, 720), (1280, 704), (1280, 704)),
    ((333, 224), (224, 224), (224, 224)),
    ((64, 64), (64, 64), (32, 48)),
    ((1, 1), (32, 32), (32, 32)),
    ((2, 3), (64, 96), (64, 96)),
    ((100, 1), (6400, 64), (56, 56)),
    ((4000, 3), (5, 2), (5, 2)),
    ((7, 9000), (3, 1), (3, 1)),
    ((448, 672), (224, 224), (224, 224)),
    ((257, 255), (256, 256), (10, 10)),
]


def write_rows(name: str, rows: list[Json]) -> None:
    (program.GOLDEN / "expected" / name).write_text(
        "[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]\n"
    )


def write_embeddings() -> None:
    for name, (width, height, mode, orientation) in PICTURES.items():
        pictures.draw(program.PICTURES / name, width, height, mode, orientation)
    pictures.draw_clip(program.PICTURES / "clip", 100, 70, frames=3)
    for model, recipe in GOLDEN.items():
        checkpoints.write(recipe, program.GOLDEN / "models" / model)
        tower, entries = Tower(program.GOLDEN / "models" / model), {}
        for name in [*PICTURES, "clip"] if model.startswith("qwen") else PICTURES:
            embedding = tower.encode(tower.preprocess(program.PICTURES / name))
            entries[f"{name}/tokens"] = tensorfile.entry_of(embedding.tokens)
            entries[f"{name}/pooled"] = tensorfile.entry_of(embedding.pooled)
        tensorfile.write(program.GOLDEN / "expected" / f"{model}.safetensors", entries)


def write_dense() -> None:
    """For one picture: the hidden states, the results at other sizes, and the classifiers' logits."""
    stored = "dinov2_registers-classifier"  # for the tests in C, which cannot make one
    checkpoints.write(CLASSIFIERS[stored], program.GOLDEN / "classifiers" / stored)
    entries = {}
    with tempfile.TemporaryDirectory() as work:
        for model in [*GOLDEN, *CLASSIFIERS]:
            tower = DenseTower(checkpoints.seeded(model, Path(work)))
            for size in [None, *dense.SIZES.get(model, [])]:
                for output, values in tower.results(dense.PICTURE, size).items():
                    if dense.is_stored(model, size, output):
                        entries[dense.key(model, size, output)] = tensorfile.entry_of(values)
    tensorfile.write(program.GOLDEN / "expected" / "dense.safetensors", entries)


def write_texts() -> None:
    """Every text has its ids, and the phrases and one long text have vectors too."""
    encoded = [*texts.PHRASES, "a cat<|endoftext|> and</s> a dog<eos> too", "?", "so very long " * 40]
    for model, recipe in GOLDEN_TEXT.items():
        folder = program.TEXT_MODELS / model
        checkpoints.write(recipe, folder)
        text_tower, tower = TextTower(folder), Tower(folder)
        tokenizer = text_tower.tokenizer
        chosen = [
            text for text in texts.seeded(150)[len(texts.PHRASES) :] if len(text) < 200 and is_settled(text)
        ]
        rows = [{"text": t, "ids": tokenizer.ids(t), "cut": tokenizer.is_cut(t)} for t in encoded + chosen]
        write_rows(f"{model}_text.json", rows)
        entries = {
            "texts": tensorfile.entry_of(np.vstack([text_tower.encode([text]) for text in encoded])),
            "wide.jpg/pooled": tensorfile.entry_of(tower.encode(tower.preprocess(program.PHOTO)).pooled),
        }
        tensorfile.write(program.GOLDEN / "expected" / f"{model}_text.safetensors", entries)


def is_settled(text: str) -> bool:
    """Whether its characters are so old that every release of utf8proc knows them, or all emoji."""
    return all(unicodedata.ucd_3_2_0.category(c) != "Cn" or unicodedata.category(c) == "So" for c in text)


def noise(width: int, height: int) -> pictures.Pixels:
    """The same as in test_taps.c."""
    index = np.arange(width * height * 3, dtype=np.uint32)
    mixed = index * np.uint32(2654435761)
    mixed = (mixed ^ (mixed >> np.uint32(15))) * np.uint32(2246822519)
    return np.asarray(mixed >> np.uint32(24), np.uint8).reshape(height, width, 3)


def resize_case(sizes: tuple[tuple[int, int], ...], mode: str) -> Json:
    (width, height), (across, down), (kept_across, kept_down) = sizes
    source = torch.from_numpy(noise(width, height)).permute(2, 0, 1).contiguous()
    resized = tv.resize(source, [down, across], tv.InterpolationMode(mode), antialias=True)
    left, top = (across - kept_across) // 2, (down - kept_down) // 2
    kept = resized.permute(1, 2, 0)[top : top + kept_down, left : left + kept_across]
    return {
        "filter": mode,
        "x": [width, across, left, kept_across],
        "y": [height, down, top, kept_down],
        "blake2b": hashlib.blake2b(kept.numpy().tobytes(), digest_size=16).hexdigest(),
    }


def write_resizes() -> None:
    rng = np.random.default_rng(0)
    drawn = [((w, h), (x, y), (x, y)) for w, h, x, y in rng.integers(2, 300, (20, 4)).tolist()]
    modes = ("bilinear", "bicubic", "lanczos")
    write_rows("resize.json", [resize_case(s, mode) for s in RESIZES + drawn for mode in modes])


def write_geometry() -> None:
    sizes = [
        (1280, 720),
        (1920, 1080),
        (48, 80),
        (1, 1),
        (16, 3200),
        (6400, 32),
        (16320, 12240),
        (1024, 1024),
    ]
    sizes += [(w, h) for w, h in np.random.default_rng(0).integers(30, 5000, (12, 2)).tolist()]
    rows = []
    for width, height in sizes:
        for least, most in ((65536, 16777216), (4096, 1048576), (1024, 4096)):
            down, across = smart_resize(height, width, 32, least, most)
            rows.append({"source": [width, height], "bounds": [least, most], "resized": [across, down]})
    write_rows("geometry.json", rows)


def write_clips() -> None:
    least = json.loads((program.GOLDEN / "models/qwen3_vl/preprocessor_config.json").read_text())["size"][
        "shortest_edge"
    ]
    clips = [(1920, 1080, n) for n in (2, 3, 5, 20, 21, 61, 120, 768)] + [
        (40, 9, 2),
        (20, 30, 7),
        (33, 33, 2),
    ]
    clips += [(w, h, n // 20) for w, h, n in np.random.default_rng(0).integers(40, 3000, (10, 3)).tolist()]
    rows = []
    for width, height, frames in clips:
        for total in (25165824, 300000):
            down, across = smart_resize_clip(frames, height, width, 2, 32, least, total)
            rows.append({"source": [width, height, frames], "total": total, "resized": [across, down]})
    write_rows("clips.json", rows)


def capped_case(model: str, tokens: int, width: int, height: int, frames: int) -> Json:
    """A clip without channels has a size to resize, and costs nothing."""
    settings = {"cap_pixels_per_frame": True, "max_video_tokens": tokens}
    processor = AutoVideoProcessor.from_pretrained(program.GOLDEN / "models" / model)
    with mock.patch.object(BaseVideoProcessor, "resize", lambda self, image, size, resample: size):
        size = processor.resize(
            videos=torch.empty(1, frames, 0, height, width),
            size=processor.size,
            resample=processor.resample,
            factor=processor.patch_size * processor.merge_size,
            temporal_factor=processor.temporal_patch_size,
            **settings,
        )
    return {
        "model": model,
        "tokens": tokens,
        "source": [width, height, frames],
        "resized": [size.width, size.height],
    }


def write_capped_clips() -> None:
    caps = [("qwen3_vl", 768), ("qwen3_vl", 2), ("qwen3_5", 768), ("qwen2_vl", 128000), ("qwen2_vl", 300)]
    clips = [(1920, 1080, n) for n in (2, 5, 61, 200, 767)] + [(320, 240, 3), (40, 30, 4)]
    write_rows("capped_clips.json", [capped_case(*cap, *clip) for cap in caps for clip in clips])


def write_naflex() -> None:
    sizes = [(1, 1), (640, 480), (5000, 1), (3, 900), (16320, 12240), (1024, 1024)]
    sizes += [(w, h) for w, h in np.random.default_rng(0).integers(10, 5000, (6, 2)).tolist()]
    rows = []
    for width, height in sizes:
        for patches in (1, 256, 1000):
            down, across = get_image_size_for_max_num_patches(height, width, 8, patches)
            rows.append({"source": [width, height], "patches": patches, "resized": [across, down]})
    write_rows("naflex.json", rows)


def main() -> None:
    for folder in ("pictures", "expected"):
        (program.GOLDEN / folder).mkdir(exist_ok=True)
    write_embeddings()
    write_dense()
    write_texts()
    write_resizes()
    write_geometry()
    write_clips()
    write_capped_clips()
    write_naflex()


if __name__ == "__main__":
    main()
