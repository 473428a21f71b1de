"""fovea's kernels on PyTorch's tensors and stream, through ctypes, each compared with PyTorch's own result.

Usage: torch_kernels.py build/lib/libfovea_kernels.so
"""

import ctypes
import sys
from ctypes import POINTER, byref, c_bool, c_char, c_float, c_int, c_int64, c_size_t, c_void_p, sizeof
from typing import Any

import torch
import torch.nn.functional as F

GPU = torch.cuda.is_available()
DEVICE, DTYPE, TYPE = ("cuda", torch.bfloat16, b"bf16") if GPU else ("cpu", torch.float32, b"fp32")
library = ctypes.CDLL(sys.argv[1])
kernels = c_void_p()


class Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", c_char * 508))


class Heads(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("token_stride", c_int64), ("head_stride", c_int64))


class WindowAttention(ctypes.Structure):
    _fields_ = (
        *((name, Heads) for name in ("q", "k", "v", "out")),
        *((name, c_int) for name in ("heads", "head_dim", "windows", "size")),
        ("scale", c_float),
        ("bias", c_void_p),
        ("bias_heads", c_int),
        ("constant_bias", c_bool),
    )


class Attention(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("qkv", "out")),
        *((name, c_int) for name in ("heads", "head_dim")),
        ("scale", c_float),
        ("lengths", POINTER(c_int)),
        ("sequences", c_int),
    )


def call(name: str, *arguments: Any) -> None:
    error = Error()
    values = (c_void_p(a.data_ptr()) if isinstance(a, torch.Tensor) else a for a in arguments)
    if getattr(library, name)(*values, byref(error)):
        raise RuntimeError(error.message.decode())


def stream() -> c_void_p:
    return c_void_p(torch.cuda.current_stream().cuda_stream if GPU else None)


def random(*shape: int) -> Any:
    return torch.randn(shape, device=DEVICE, dtype=DTYPE)


def compare(name: str, ours: Any, expected: Any) -> None:
    call("fovea_kernels_wait", kernels, stream())
    error = float((ours.double() - expected).norm() / expected.norm())
    print(f"{name}: relative error {error:.1e}")
    if not error < (5e-3 if GPU else 1e-5):
        sys.exit(f"{name} differs from PyTorch's result by more than rounding explains.")


def window_attention() -> None:
    windows, heads, size, head_dim = 72, 4, 49, 32
    q, k, v, out = (random(windows, heads, size, head_dim) for _ in range(4))
    bias = random(heads, size, size).float()
    views = (Heads(t.data_ptr(), t.stride(2), t.stride(1)) for t in (q, k, v, out))
    args = WindowAttention(*views, windows * heads, head_dim, 1, size, 0, bias.data_ptr(), heads)
    call("fovea_window_attention_sized", kernels, stream(), byref(args), c_size_t(sizeof(args)))
    compare("windows", out, F.scaled_dot_product_attention(q.double(), k.double(), v.double(), bias.double()))


def attention() -> None:
    lengths, heads, head_dim = [784, 5, 1200], 4, 72
    qkv, out = random(sum(lengths), 3, heads, head_dim), random(sum(lengths), heads, head_dim)
    args = Attention(qkv.data_ptr(), out.data_ptr(), heads, head_dim, 0, (c_int * 3)(*lengths), len(lengths))
    call("fovea_attention_sized", kernels, stream(), byref(args), c_size_t(sizeof(args)))
    each = [F.scaled_dot_product_attention(*part.double().permute(1, 2, 0, 3)) for part in qkv.split(lengths)]
    compare("sequences", out, torch.cat(each, 1).transpose(0, 1))


def patch_embedding() -> None:
    convolution = torch.nn.Conv3d(3, 1024, (2, 16, 16), device=DEVICE, dtype=DTYPE).requires_grad_(False)
    patches, out, bias = random(784, 3, 2, 16, 16), random(784, 1024), convolution.bias.float()
    call("fovea_kernels_wait", kernels, stream())  # the next call copies the weights, so they must be written
    embedding = c_void_p()
    call("fovea_patch_embedding_create", kernels, convolution.weight, bias, 1024, 1536, byref(embedding))
    call("fovea_embed_patches", embedding, stream(), patches, out, len(patches))
    compare("patches", out, convolution.double()(patches.double()).flatten(1))
    library.fovea_patch_embedding_destroy(embedding)


def fake_quantization() -> None:
    x, out = random(256, 1000), random(256, 1000)
    shape, amax = map(c_int64, x.shape), x.abs().max().float()
    call("fovea_fake_quantize_nvfp4", kernels, stream(), TYPE, x, out, *shape, amax)
    print(f"NVFP4 changes normally distributed values by {(out - x).float().norm() / x.float().norm():.1%}")


call("fovea_kernels_open", 0 if GPU else -1, TYPE, byref(kernels))
with torch.cuda.stream(torch.cuda.Stream() if GPU else None):
    window_attention()
    attention()
    patch_embedding()
    fake_quantization()
library.fovea_kernels_close(kernels)
