import subprocess
import sys

import pytest
import torch
import transformers
from PIL import Image

from tests.integrations.small_qwen import byte_tokenizer
from tests.support.package import noise
from tests.support.program import DINO, PHOTO, QWEN, ROOT, fovea, on_cpu


def search(*arguments):
    command = [sys.executable, ROOT / "examples" / "search.py", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    return {path: float(cosine) for cosine, path in map(str.split, done.stdout.splitlines())}, done.stderr


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    paths = [tmp_path / "photos" / f"{seed}.png" for seed in range(6)]
    for seed, path in enumerate(paths):
        Image.fromarray(noise(4, 4, 3, seed=seed)).resize((96, 96)).save(path)
    return paths


def index(model, photos, *flags):
    fovea("embed", *on_cpu(model), photos[0].parent, "--out", photos[0].parents[1] / "index", *flags)
    return photos[0].parents[1] / "index"


def test_by_picture(photos):
    folder = index(QWEN, photos, "--max-pixels", 4096, "--dtype", "f16")
    found, errors = search(folder, "--like", photos[3], "--top", 99)
    assert len(found) == len(photos) and next(iter(found.items())) == (str(photos[3]), 1), errors
    assert "fingerprint" in search(folder, "--like", PHOTO, "--model", QWEN.parent / "qwen3_5")[1]


def test_words_need_a_text_tower(photos):
    assert "has no text tower" in search(index(DINO, photos), "--words", "a fox")[1]


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_by_words_gives_transformers_cosines(photos, tmp_path, kind):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = sizes | {"vocab_size": 264, "max_position_embeddings": 16, "bos_token_id": 0, "eos_token_id": 2}
    vision = sizes | {"image_size": 32, "patch_size": 16}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, text_config=text, vision_config=vision)
    model = transformers.AutoModel.from_config(config).eval()
    square = {"height": 32, "width": 32}
    processor = transformers.SiglipImageProcessor(size=square)
    if kind == "clip":
        processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=square)
    tokenizer = byte_tokenizer(padding_side="right")
    for part in (model, processor, tokenizer):
        part.save_pretrained(tmp_path / "model")

    found, errors = search(index(tmp_path / "model", photos), "--words", "a fox", "--top", 3)
    inputs = tokenizer("a fox", padding="max_length", max_length=16, return_tensors="pt")
    out = model(**inputs, **processor([Image.open(path) for path in photos], return_tensors="pt"))
    cosines, rows = (out.image_embeds @ out.text_embeds[0]).topk(3)
    assert list(found) == [str(photos[row]) for row in rows], errors
    assert list(found.values()) == pytest.approx(cosines.tolist(), abs=1e-3)
