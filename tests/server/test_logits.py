"""The `logits` of a classifier checkpoint."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.support import dense
from tests.support.program import CLIP, embed_one, fovea, info, on_cpu, relative_error
from tests.support.server import GREY, ODD, WIDE
from tools.reference import checkpoints
from tools.reference.recipes import CLASSIFIERS


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_logits_are_the_references_and_the_tower_is_as_without_them(serve, tmp_path, name):
    client = serve(checkpoints.seeded(name, tmp_path)).client()
    tower = serve(name.removesuffix("-classifier")).client()
    for size in [None, *dense.SIZES.get(name, [])]:
        reply = client.ask(WIDE, ODD, GREY, output="logits", **{"size": size} if size else {})
        assert relative_error(reply.array(1), dense.expected(name, size, "logits")) < 5e-5

    ours, theirs = client.ask(op="info").header, tower.ask(op="info").header
    assert ours["labels"] == [f"class {i}" for i in range(len(reply.array()))]
    assert "logits" in ours["features"]
    assert "logits" not in theirs["features"]
    assert "labels" not in theirs
    assert ours["fingerprint"] == theirs["fingerprint"]
    assert client.ask(WIDE).frames == tower.ask(WIDE).frames
    refusal = tower.ask(WIDE, output="logits")
    assert refusal.code == "unsupported"
    assert "no classifier" in refusal.message


def test_a_row_of_logits_may_have_any_length(serve, tmp_path):
    client = serve(checkpoints.seeded("vit-classifier", tmp_path)).client()
    frames = [file.read_bytes() for file in sorted(CLIP.iterdir())]
    alone = client.ask(*frames, output="logits", dtype="f16")
    clip = client.ask(*frames, items=[{"type": "frames", "count": len(frames)}], output="logits", dtype="f16")
    assert clip.header["items"][0]["shape"] == [len(frames), 5]
    assert clip.frames[0] == b"".join(alone.frames)
    assert np.linalg.norm(client.ask(WIDE, output="logits", normalize=True).array()) == pytest.approx(1)
    assert "5 wide" in client.ask(WIDE, output="logits", dtype="int8").message


def test_a_head_that_does_not_fit_leaves_the_tower_usable(tmp_path):
    checkpoints.write(replace(CLASSIFIERS["vit-classifier"], classifier=32), tmp_path / "odd")
    described = info(*on_cpu(tmp_path / "odd"))
    assert "labels" not in described
    assert described["fingerprint"] == info(*on_cpu(checkpoints.seeded("vit", tmp_path)))["fingerprint"]


def test_two_heads_on_one_tower_never_share_a_folder(serve, tmp_path):
    first, second = checkpoints.seeded("vit-classifier", tmp_path), tmp_path / "second"
    shutil.copytree(first, second)
    weights = bytearray((first / "model.safetensors").read_bytes())
    weights[-2] ^= 1  # in the last tensor, the classifier's bias
    (second / "model.safetensors").write_bytes(weights)
    ours, theirs = info(*on_cpu(first)), info(*on_cpu(second))
    assert ours["fingerprint"] == theirs["fingerprint"]
    assert ours["classifier_fingerprint"] != theirs["classifier_fingerprint"]

    logits, pooled = ([CLIP, "--output", name, "--out", tmp_path / name] for name in ("logits", "pooled"))
    fovea("embed", *on_cpu(first), *logits)
    fovea("embed", "--server", serve(first).endpoint, *logits)
    for source in on_cpu(second), ["--server", serve(second).endpoint]:
        assert "made with classifier_fingerprint" in fovea("embed", *source, *logits, code=1).stderr
    for folder in first, second:
        fovea("embed", *on_cpu(folder), *pooled)


def test_labels_have_defaults_and_stay_text(tmp_path):
    folder = checkpoints.seeded("vit-classifier", tmp_path)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"id2label": {"1": 'é\n"', "2": 7, "9": "x"}}))
    assert info(*on_cpu(folder))["labels"] == ["LABEL_0", 'é\n"', "LABEL_2", "LABEL_3", "LABEL_4"]


def test_a_quantized_checkpoint_keeps_its_classifier(tmp_path):
    folder = checkpoints.seeded("dinov2-classifier", tmp_path)
    fovea("quantize", "--model", folder, "--format", "int8", "--out", tmp_path / "int8")
    asked = [dense.PICTURE, "--output", "logits"]
    stored = embed_one(tmp_path, *on_cpu(tmp_path / "int8"), *asked)
    assert np.array_equal(stored, embed_one(tmp_path, *on_cpu(folder), "--precision", "int8", *asked))
    assert relative_error(stored, dense.expected("dinov2-classifier", None, "logits")) < 0.05
