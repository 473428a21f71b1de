"""Quantized checkpoints against PyTorch's reading and writing of Model-Optimizer's layout."""

import ctypes
import json
import shutil
from contextlib import closing

import pytest

from tests.support.program import BUILD, GOLDEN, PHOTO
from tools.parity import bounds, library

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")

MODEL = GOLDEN / "models/qwen2_5_vl"  # its MLP is 44 wide, which leaves a ragged block
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@pytest.fixture(scope="module")
def fovea():
    return library.load(BUILD)


def embed(fovea, folder):
    with closing(library.Engine(fovea, model=str(folder), device="cpu")) as engine:
        return engine.embed([PHOTO], library.TOKENS)


def quantize(fovea, precision, folder):
    options = library.Options(model=bytes(MODEL), precision=precision.encode(), keep_layers=b"blocks.1.proj")
    assert (
        fovea.fovea_quantize_sized(
            ctypes.byref(options), *library.sizes(library.Options), bytes(folder), None
        )
        == 0
    )
    return safetensors.load_file(folder / "model.safetensors")


def save(tensors, folder):
    shutil.copytree(MODEL, folder)
    safetensors.save_file(tensors, folder / "model.safetensors")
    return folder


def test_nvfp4_means_to_pytorch_what_it_means_to_fovea(fovea, tmp_path):
    written = quantize(fovea, "nvfp4", tmp_path / "ours")
    expanded = safetensors.load_file(MODEL / "model.safetensors")
    packed = [name for name, tensor in written.items() if tensor.dtype == torch.uint8]
    assert len(packed) == 3 * 5 - 1
    for name in packed:
        codes = torch.stack([written[name] & 15, written[name] >> 4], -1).flatten(1).long()
        scales = written[f"{name}_scale"].float().repeat_interleave(16, 1) * written[f"{name}_scale_2"]
        expanded[name] = (E2M1[codes] * scales)[:, : expanded[name].shape[1]].contiguous()
    ours, theirs = embed(fovea, tmp_path / "ours"), embed(fovea, save(expanded, tmp_path / "expanded"))
    assert bounds.relative_error(ours, theirs) < bounds.FP32_BOUND

    settings = json.loads((tmp_path / "ours/hf_quant_config.json").read_text())["quantization"]
    assert (settings["quant_algo"], settings["group_size"]) == ("W4A16_NVFP4", 16)
    assert [name for name in settings["exclude_modules"] if "blocks" in name] == ["visual.blocks.1.attn.proj"]


def test_fp8_codes_are_pytorchs(fovea, tmp_path):
    written = quantize(fovea, "fp8", tmp_path / "ours")
    name = "visual.blocks.0.mlp.down_proj.weight"
    original = safetensors.load_file(MODEL / "model.safetensors")[name].float()
    scales = original.abs().amax(1) / 448
    assert torch.equal(written[f"{name}_scale"], scales)
    assert torch.equal(written[name].float(), (original / scales[:, None]).to(torch.float8_e4m3fn).float())


def test_int8_rotates_back_to_the_weights(fovea, tmp_path):
    from tools.reference.quantized import GROUP, rotation

    written = quantize(fovea, "int8", tmp_path / "ours")
    name = "visual.blocks.0.mlp.down_proj.weight"
    original = safetensors.load_file(MODEL / "model.safetensors")[name].float()
    rotated = written[name].float() * written[f"{name}_rotated_scale"][:, None] * GROUP**0.5
    restored = (rotated @ rotation().T)[:, : original.shape[1]]
    assert 1e-3 < (restored - original).norm() / original.norm() < 1e-2


def test_fp8_scales_may_be_one_or_one_for_each_row(fovea, tmp_path):
    results = []
    for form in ("scalar", "rows", "column"):
        tensors = safetensors.load_file(MODEL / "model.safetensors")
        for name in [name for name, tensor in tensors.items() if tensor.dim() == 2]:  # the merger's too
            weight = tensors[name].float()
            scale = weight.abs().max() / 448
            shape = {"scalar": (), "rows": (len(weight),), "column": (len(weight), 1)}[form]
            tensors[name] = (weight / scale).to(torch.float8_e4m3fn)
            tensors[f"{name}_scale"] = scale.expand(shape).contiguous()
            tensors[name.replace("weight", "input_scale")] = torch.tensor(0.1)
        results.append(embed(fovea, save(tensors, tmp_path / form)))
    assert 1e-3 < bounds.relative_error(results[0], embed(fovea, MODEL)) < 0.1
    assert results[0][0].tobytes() == results[1][0].tobytes() == results[2][0].tobytes()
