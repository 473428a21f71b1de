"""Checkpoints as transformers and PyTorch really save them, and settings that the golden models lack."""

import shlex
import subprocess
import sys

import pytest

from tests.support.checkpoints import WEIGHTS, files_of, with_settings, write_files
from tests.support.program import (
    CLIP,
    GOLDEN,
    PHOTO,
    embed_one,
    expected,
    fovea,
    on_cpu,
    relative_error,
)

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")
towers = pytest.importorskip("tools.reference.towers")

MODELS = GOLDEN / "models"
BOUND = 5e-5


def tokens(folder, *inputs):
    return embed_one(folder, *on_cpu(folder), *inputs, "--output", "tokens")


@pytest.mark.parametrize(
    "model", ["vit", "dinov2", "dinov2_registers", "dinov3", "swin", "clip_vision", "siglip", "naflex"]
)
def test_the_state_of_a_compiled_parallel_model(tmp_path, model):
    wrapped = torch.compile(torch.nn.DataParallel(towers.Tower(MODELS / model)._model))
    write_files(tmp_path, files_of(MODELS / model))
    config = transformers.AutoConfig.from_pretrained(tmp_path)
    getattr(config, "vision_config", config).save_pretrained(tmp_path)
    safetensors.save_file(wrapped.state_dict(), tmp_path / WEIGHTS)
    assert relative_error(tokens(tmp_path, PHOTO), expected(MODELS / model, PHOTO, "tokens")) < BOUND


@pytest.mark.parametrize(
    ("model", "file", "settings", "source"),
    [
        ("clip", "preprocessor_config.json", {"resample": 1}, PHOTO),
        ("dinov3", "preprocessor_config.json", {"resample": 1}, PHOTO),
        ("qwen3_5", "config.json", {"model_type": "qwen4"}, PHOTO),
        ("qwen3_5", "config.json", {"model_type": "qwen4_moe"}, PHOTO),
        ("qwen3_5", "config.json", {"model_type": "qwen4_exp"}, PHOTO),
        ("qwen3_vl", "preprocessor_config.json", {"cap_pixels_per_frame": True, "max_video_tokens": 5}, CLIP),
        (
            "qwen2_vl",
            "preprocessor_config.json",
            {"cap_pixels_per_frame": True, "max_video_tokens": 12},
            CLIP,
        ),
    ],
)
def test_other_settings(tmp_path, model, file, settings, source):
    write_files(tmp_path, with_settings(files_of(MODELS / model), file, **settings))
    tower = towers.Tower(tmp_path)
    reference = tower.encode(tower.preprocess(source)).tokens
    inputs = ["--type", "frames", *sorted(source.iterdir())] if source.is_dir() else [source]
    assert relative_error(tokens(tmp_path, *inputs), reference) < BOUND


def test_the_advice_for_pickles_works(tmp_path):
    write_files(tmp_path, files_of(MODELS / "clip"))
    torch.save(safetensors.load_file(tmp_path / WEIGHTS), tmp_path / "pytorch_model.bin")
    (tmp_path / WEIGHTS).unlink()
    advice = fovea("info", *on_cpu(tmp_path), code=1).stderr.partition("with: python ")[2]
    subprocess.run([sys.executable, *shlex.split(advice)], cwd=tmp_path, check=True)
    assert relative_error(tokens(tmp_path, PHOTO), expected(MODELS / "clip", PHOTO, "tokens")) < BOUND
