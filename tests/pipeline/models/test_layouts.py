"""The same tower, saved in the ways that people save one."""

import json
import re

import pytest

from tests.support.checkpoints import (
    WEIGHTS,
    as_sentence_transformer,
    files_of,
    safetensors,
    tensors_of,
    with_header,
    with_settings,
    write_files,
)
from tests.support.program import GOLDEN, PHOTO, embed_one, expected, fovea, info, on_cpu, relative_error

MODELS = GOLDEN / "models"

# From the published names to those of transformers' modules.
MODULE_NAMES = [
    (r"attention\.(attention|self)\.(q|k|v)[a-z]+\.", r"attention.\2_proj."),
    (r"attention\.self\.(relative_position_bias)", r"attention.\1.\1"),
    (r"attention\.output\.dense", "attention.o_proj"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    (r"weights_out", "down_proj"),
]


def renamed(model, rules):
    files, tensors = files_of(MODELS / model), {}
    for name, tensor in tensors_of(files[WEIGHTS]).items():
        new = name
        for pattern, replacement in rules:
            new = re.sub(pattern, replacement, new)
        tensors[new] = tensor
    assert set(tensors) != set(tensors_of(files[WEIGHTS]))
    return files | {WEIGHTS: safetensors(tensors.items())}


def fingerprint(folder):
    return info(*on_cpu(folder))["fingerprint"]


def refusal(folder, files):
    return fovea("info", *on_cpu(write_files(folder, files)), code=1).stderr


@pytest.mark.parametrize(
    ("model", "rules"),
    [
        ("qwen3_5", [(r"^(model\.)?visual", "model.language_model.visual")]),
        ("qwen2_vl", [("^", "module._orig_mod.")]),
        ("qwen2_5_vl", [(r"blocks\.\d+\.", r"\g<0>_checkpoint_wrapped_module._orig_mod.")]),
        ("clip", [("^", "clip.")]),
        ("clip", [(r"^vision_model\.", r"\g<0>_orig_mod.")]),
        ("clip_vision", [("^", "encoder.")]),
        ("siglip", [("^", "_fsdp_wrapped_module.")]),
        ("dinov3", [("^", "backbone.")]),
        ("vit", [("^", "_orig_mod.")]),
        ("vit", [*MODULE_NAMES, (r"encoder\.layer\.", "layers.")]),
        ("dinov2", MODULE_NAMES),
        ("swin", [*MODULE_NAMES, ("^", "module.")]),
    ],
)
def test_other_names_give_the_same_tower(tmp_path, model, rules):
    assert fingerprint(write_files(tmp_path, renamed(model, rules))) == fingerprint(MODELS / model)


def test_a_gated_mlp_may_be_saved_in_halves(tmp_path):
    files, tensors = renamed("dinov2_registers", MODULE_NAMES), {}
    for name, (dtype, shape, data) in tensors_of(files[WEIGHTS]).items():
        if "weights_in" in name:
            half, middle = [shape[0] // 2, *shape[1:]], len(data) // 2
            tensors[name.replace("weights_in", "gate_proj")] = (dtype, half, data[:middle])
            tensors[name.replace("weights_in", "up_proj")] = (dtype, half, data[middle:])
        else:
            tensors[name] = (dtype, shape, data)
    assert any("gate_proj" in name for name in tensors)
    folder = write_files(tmp_path / "model", files | {WEIGHTS: safetensors(tensors.items())})
    got = embed_one(tmp_path, *on_cpu(folder), PHOTO)
    assert relative_error(got, expected(MODELS / "dinov2_registers", PHOTO, "pooled")) < 5e-5


def test_a_wrapped_tower_can_be_quantized(tmp_path):
    wrapped = write_files(tmp_path / "wrapped", renamed("qwen3_5", [(r"blocks\.\d\.", r"\g<0>_orig_mod.")]))
    for source, out in ((wrapped, "a"), (MODELS / "qwen3_5", "b")):
        fovea("quantize", "--model", source, "--format", "fp8", "--out", tmp_path / out)
    assert fingerprint(tmp_path / "a") == fingerprint(tmp_path / "b")


@pytest.mark.parametrize(
    ("prefixes", "message"),
    [(("teacher.", "student."), 'both "teacher.'), (("module.", "_orig_mod."), "is stored twice")],
)
def test_nobody_guesses_between_two_towers(tmp_path, prefixes, message):
    files = files_of(MODELS / "vit")
    twice = [(p + name, tensor) for p in prefixes for name, tensor in tensors_of(files[WEIGHTS]).items()]
    assert message in refusal(tmp_path, files | {WEIGHTS: safetensors(twice)})


@pytest.mark.parametrize("model_type", ["qwen4", "qwen4_moe"])
def test_qwen4_has_the_tower_of_qwen3_5(tmp_path, model_type):
    files = with_settings(files_of(MODELS / "qwen3_5"), "config.json", model_type=model_type)
    assert fingerprint(write_files(tmp_path, files)) == fingerprint(MODELS / "qwen3_5")


@pytest.mark.parametrize("beside", [{}, {"config.json": b'{"__version__": "1.0.0"}'}])
def test_sentence_transformers_name_a_subfolder(tmp_path, beside):
    files = as_sentence_transformer(files_of(MODELS / "clip"), "Normalize") | beside
    assert fingerprint(write_files(tmp_path, files)) == fingerprint(MODELS / "clip")


TIMM = {"architecture": "vit_base_patch16_224", "pretrained_cfg": {}}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (as_sentence_transformer({}, "Dense"), 'models.Dense" follows the model'),
        (as_sentence_transformer({}, path="../other"), "expected the name of a subfolder"),
        (as_sentence_transformer({}), "in 0_Model/: config.json: No such file"),
        ({"open_clip_config.json": b"{}"}, "an open_clip checkpoint; expected one in transformers' format"),
        ({"config.json": json.dumps(TIMM).encode()}, "a timm checkpoint, of vit_base_patch16_224"),
        ({"config.json": json.dumps(TIMM | {"model_type": "timm_wrapper"}).encode()}, "a timm checkpoint"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_layouts_are_named(tmp_path, files, message):
    assert message in refusal(tmp_path, files)


def test_open_clip_files_beside_a_model_do_no_harm(tmp_path):
    files = files_of(MODELS / "clip") | {"open_clip_config.json": b"{}"}
    assert fingerprint(write_files(tmp_path, files)) == fingerprint(MODELS / "clip")


@pytest.mark.parametrize(
    ("extra", "tail", "message"),
    [
        (None, 3, "no tensor covers bytes {0} to {3}"),
        ((1, 3), 3, "no tensor covers bytes {0} to {1}"),
        ((-1, 3), 3, "and unused overlap"),
        ((0, 3), 2, "is truncated: tensor unused"),
    ],
)
def test_tensors_must_cover_their_file_exactly(tmp_path, extra, tail, message):
    """Also where the flaw lies outside the tower, since it shows that the file is not what was saved."""
    files = files_of(MODELS / "vit")
    start = 8 + int.from_bytes(files[WEIGHTS][:8], "little")
    header, body = json.loads(files[WEIGHTS][8:start]), files[WEIGHTS][start:]
    if extra:
        header["unused"] = {"dtype": "U8", "shape": [3], "data_offsets": [len(body) + n for n in extra]}
    said = refusal(tmp_path, files | {WEIGHTS: with_header(header, body + bytes(tail))})
    assert message.format(*range(len(body), len(body) + 4)) in said
