import json

import numpy as np
import pytest
from PIL import Image

from tests.support.program import (
    DINO,
    PHOTO,
    QWEN,
    embed_one,
    fovea,
    info,
    on_cpu,
    read_store,
    relative_error,
)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for index, pixels in enumerate(np.random.default_rng(1).integers(0, 256, (21, 3, 3, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{index}.png")
    return folder


def compare(*arguments, code=0):
    return json.loads(fovea("compare", *on_cpu(DINO), "--json", *arguments, code=code).stdout)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def nearest(vectors, k):
    return np.argsort(-unit(vectors) @ unit(vectors).T)[:, 1 : k + 1]


def test_compare_agrees_with_numpy(pictures, tmp_path):
    precision = "nvfp4"

    def arrays(output, arithmetic):
        out = tmp_path / f"{output}-{arithmetic}"
        fovea("embed", *on_cpu(DINO), pictures, "--output", output, "--precision", arithmetic, "--out", out)
        return np.stack([line["array"] for line in read_store(out)[1]]).astype(np.float64)

    report = compare(pictures, "--precision", precision, "--layer-seconds", 0)
    for output in "tokens", "pooled":
        reference, tested = arrays(output, "fp32"), arrays(output, precision)
        cosines = (unit(reference) * unit(tested)).sum(axis=-1)
        assert report[output] == {
            "error": pytest.approx(relative_error(tested, reference)),
            "mean_cosine": pytest.approx(cosines.mean()),
            "lowest_cosine": pytest.approx(cosines.min()),
            "lowest_path": f"{pictures}/{cosines.min(axis=1).argmin()}.png",
        }
    theirs, ours = nearest(reference[:, 0], 5), nearest(tested[:, 0], 5)
    overlap = np.mean([len(set(a) & set(b)) / 5 for a, b in zip(theirs, ours, strict=True)])
    assert overlap < 1
    assert report["neighbours"] == pytest.approx(
        {"same_nearest": np.mean(theirs[:, 0] == ours[:, 0]), "k": 5, "overlap": overlap}
    )
    assert report["tested"]["weight_bytes"] < report["reference"]["weight_bytes"]
    assert report["tested"]["ms_per_file"] > 0


def test_keeping_the_worst_layers_helps():
    text = fovea("compare", *on_cpu(DINO), PHOTO, "--precision", "nvfp4").stdout
    worst = text.split("--keep-layers: ")[1].strip()
    before, after = (
        compare(PHOTO, "--precision", "nvfp4", *flags) for flags in ([], ["--keep-layers", worst])
    )
    errors = [layer["error"] for layer in before["layers"]]
    assert errors == sorted(errors, reverse=True)
    assert [layer["name"] for layer in before["layers"][:6]] == worst.split(",")
    assert len(after["layers"]) == len(errors) - 6
    assert after["tokens"]["error"] < before["tokens"]["error"]
    assert compare(PHOTO, "--precision", "nvfp4", "--layer-seconds", 1e-6)["layers"] == []


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("f32", 0, 0), ("bf16", 1e-3, 3e-3), ("int8", 3e-3, 1e-2), ("fp8", 1e-2, 4e-2)]
)
def test_compare_decodes_each_type(dtype, low, high, pictures):
    report = compare(pictures, "--precision", "fp32", "--dtype", dtype, "--limit", 5)
    assert low <= report["tokens"]["error"] <= high
    assert (report["compared"], report["layers"]) == (5, [])


def test_bits_have_a_cosine_but_no_error_and_bad_files_are_left_out(tmp_path):
    vector = embed_one(tmp_path, PHOTO, *on_cpu(DINO))
    report = compare(tmp_path / "x.npy", PHOTO, "--precision", "fp32", "--dtype", "binary", code=3)
    assert (report["compared"], report["skipped"], report["pooled"]["error"], report["neighbours"]) == (
        1,
        1,
        None,
        None,
    )
    assert report["pooled"]["mean_cosine"] == pytest.approx(unit(vector) @ unit(np.sign(vector)))


@pytest.mark.parametrize("precision", ["int8", "fp8", "nvfp4"])
def test_a_quantized_checkpoint_serves_what_the_precision_does(precision, serve, tmp_path):
    keep, out = ["--keep-layers", "blocks.0.*"], tmp_path / "tower"
    command = ["quantize", "--model", QWEN, "--format", precision, *keep, "--out", out]
    fovea(*command)
    served, direct = ["--server", serve(str(out)).endpoint], [*on_cpu(QWEN), "--precision", precision, *keep]
    np.testing.assert_array_equal(embed_one(tmp_path, PHOTO, *served), embed_one(tmp_path, PHOTO, *direct))
    assert info(*served)["fingerprint"] != info(*on_cpu(QWEN))["fingerprint"]
    assert str(out) in fovea(*command, code=1).stderr
    assert (
        "quantized already" in fovea("compare", *on_cpu(out), "--precision", precision, PHOTO, code=1).stderr
    )
