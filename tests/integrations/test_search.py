import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.package import noise
from tests.support.program import (
    DINO,
    PHOTO,
    QWEN,
    ROOT,
    TEXT_CLIP,
    TEXT_SIGLIP,
    expected,
    expected_texts,
    fovea,
    on_cpu,
)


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
    folder = index(QWEN, photos, "--max-pixels", 4096, "--dtype", "int8")
    found, errors = search(folder, "--like", photos[3], "--top", 99)
    assert len(found) == len(photos) and next(iter(found.items())) == (str(photos[3]), 1), errors
    assert "fingerprint" in search(folder, "--like", PHOTO, "--model", QWEN.parent / "qwen3_5")[1]


def test_words_need_a_text_tower(photos):
    assert "text tower" in search(index(DINO, photos), "--words", "a fox")[1]


@pytest.mark.parametrize("model", [TEXT_CLIP, TEXT_SIGLIP], ids=lambda model: model.name)
def test_by_words_gives_transformers_cosines(photos, model):
    folder = index(model, photos, PHOTO)
    words, vector = next(iter(expected_texts(model).items()))
    found, errors = search(folder, "--words", words, "--top", 99, "--kind", "HNSW32")
    picture = expected(model, PHOTO, "pooled")
    cosine = picture @ vector / np.linalg.norm(picture) / np.linalg.norm(vector)
    assert found.get(str(PHOTO)) == pytest.approx(cosine, abs=1e-3), errors
    own = fovea("search", folder, "--text", words).stdout.split()
    assert list(found) == [str(Path(path).absolute()) for path in own[1::2]]
