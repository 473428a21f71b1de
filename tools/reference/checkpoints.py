"""Seeded checkpoints in Hugging Face's layout. Needs only NumPy.

python -m tools.reference.checkpoints WORK 2b 8b
"""

import argparse
import fcntl
import json
import shutil
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from tools.reference import layouts, tensorfile, vocabularies
from tools.reference.layouts import Json, Normal
from tools.reference.recipes import RECIPES, Recipe
from tools.reference.tensorfile import Entry, Floats

# From this layer on, a few channels of the residual stream are tens to hundreds of times the others.
PLANTED_LAYER = "blocks.2.mlp.linear_fc2"
PLANTED_CHANNELS = [7, 300, 777]
PLANTED_BIASES = [60.0, -25.0, 10.0]
PLANTED_GAIN = 100.0

VIDEO_PROCESSOR = {
    "video_processor_type": "Qwen3VLVideoProcessor",
    "size": {"shortest_edge": 4096, "longest_edge": 25165824},
    "patch_size": 16,
    "temporal_patch_size": 2,
    "merge_size": 2,
    "image_mean": [0.5, 0.5, 0.5],
    "image_std": [0.5, 0.5, 0.5],
}


def _draw(name: str, normal: Normal, planted: bool) -> Floats:
    values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(normal.shape, dtype=np.float32)
    values *= np.float32(normal.deviation)
    values += np.float32(normal.mean)
    if planted and name == f"{PLANTED_LAYER}.weight":
        values[PLANTED_CHANNELS] *= PLANTED_GAIN
    if planted and name == f"{PLANTED_LAYER}.bias":
        values[PLANTED_CHANNELS] = PLANTED_BIASES
    return values


def _write_json(path: Path, content: Json) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")


def _write_shards(folder: Path, entries: dict[str, Entry]) -> None:
    """The last shard holds none of the tower, and is left out as a download of the tower would leave it."""
    files = [f"model-{i:05}-of-00003.safetensors" for i in (1, 2, 3)]
    language = Entry("F8_E4M3", (3, 5), lambda: np.arange(15, dtype=np.float32).reshape(3, 5))
    tower = list(entries.items())
    half = len(tower) // 2
    # Fifteen bytes of FP8 also leave what follows them unaligned.
    shards = [
        {"model.language_model.layers.0.mlp.up_proj.weight": language, **dict(tower[:half])},
        dict(tower[half:]),
    ]
    weight_map = {"lm_head.weight": files[2]}
    for file, shard in zip(files, shards, strict=False):
        tensorfile.write(folder / file, shard)
        weight_map.update(dict.fromkeys(shard, file))
    _write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": weight_map})


def write(recipe: Recipe, folder: Path) -> None:
    """Replaces `folder` by the checkpoint."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    entries = {
        recipe.root + name: Entry(recipe.dtype, normal.shape, partial(_draw, name, normal, recipe.planted))
        for name, normal in layouts.of(recipe.config)
    }
    if recipe.classifier:
        for name, normal in layouts.classifier(recipe.config, recipe.classifier):
            entries[name] = Entry(recipe.dtype, normal.shape, partial(_draw, name, normal, False))
    if recipe.sharded:
        _write_shards(folder, entries)
    else:
        tensorfile.write(folder / "model.safetensors", entries)
    _write_json(folder / "config.json", recipe.config)
    if recipe.nested:
        _write_json(folder / "processor_config.json", {"image_processor": recipe.processor})
    else:
        _write_json(folder / "preprocessor_config.json", recipe.processor)
    if recipe.tokenizer:
        vocabularies.write(*recipe.tokenizer, folder)
    if recipe.video:
        _write_json(folder / "video_preprocessor_config.json", recipe.video)


def seeded(name: str, work: Path) -> Path:
    """The folder of a seeded checkpoint under `work`, made unless it is there. Processes may race to call."""
    recipe, folder = RECIPES[name], work / "models" / name
    stamp = folder / "recipe.txt"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != repr(recipe):
            write(recipe, folder)
            stamp.write_text(repr(recipe))
    return folder


def with_video_processor(source: Path, folder: Path, **changes: object) -> Path:
    """A checkpoint's copy, with the video settings that Qwen3-VL is published with."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    (folder / "video_preprocessor_config.json").write_text(json.dumps(VIDEO_PROCESSOR | changes))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description="Make seeded checkpoints, and print their folders.")
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="+", choices=RECIPES)
    args = parser.parse_args()
    for name in args.names:
        print(seeded(name, args.work))


if __name__ == "__main__":
    main()
