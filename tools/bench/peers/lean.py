"""Qwen towers for pictures of one size: a GEMM patch embedding, tables made once, batched attention."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F

from tools.bench.peers.models import patches
from tools.bench.workloads import Workload

Forward = Callable[[Any], list[Any]]


def _before_attention(block: Any, x: Any, cos: Any, sin: Any) -> tuple[Any, Any, Any]:
    q, k, v = block.attn.qkv(block.norm1(x)).unflatten(-1, (3, block.attn.num_heads, -1)).unbind(2)

    def rotate(t: Any) -> Any:
        low, high = t.float().chunk(2, -1)
        return (t.float() * cos + torch.cat((-high, low), -1) * sin).to(t.dtype)

    return rotate(q), rotate(k), v


def _after_attention(block: Any, x: Any, mixed: Any) -> Any:
    x = x + block.attn.proj(mixed.flatten(2))
    return x + block.mlp(block.norm2(x))


def _block_runner(device: str, tower: Any, workload: Workload, compiled: bool) -> tuple[Any, Any]:
    """run(block, x, tokens that attend to each other), and the first block's input for pixels of zero."""
    seen: dict[str, Any] = {}
    hook = tower.blocks[0].register_forward_pre_hook(
        lambda _, args, kwargs: seen.update(x=args[0], rope=kwargs["position_embeddings"]), with_kwargs=True
    )
    values, grid = patches(device, replace(workload, batch=1))
    tower(torch.zeros_like(values), grid)
    hook.remove()
    cos, sin = (t.float().reshape(workload.patches, 1, -1) for t in seen["rope"])
    before = torch.compile(_before_attention, dynamic=False) if compiled else _before_attention
    after = torch.compile(_after_attention, dynamic=False) if compiled else _after_attention

    def run(block: Any, x: Any, span: int) -> Any:
        q, k, v = (t.view(-1, span, *t.shape[2:]).transpose(1, 2) for t in before(block, x, cos, sin))
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2)
        return after(block, x, mixed.reshape(*x.shape[:2], *mixed.shape[2:]))

    return run, seen["x"]


def qwen3(device: str, tower: Any, workload: Workload, compiled: bool) -> Forward:
    run, offset = _block_runner(device, tower, workload, compiled)  # the patch bias plus the positions
    weight = tower.patch_embed.proj.weight.flatten(1).detach()

    def forward(pixels: Any) -> list[Any]:
        x = F.linear(pixels, weight).view(workload.batch, workload.patches, -1) + offset
        taps: list[Any] = []
        for index, block in enumerate(tower.blocks):
            x = run(block, x, workload.patches)
            if index in tower.deepstack_visual_indexes:
                taps.append(tower.deepstack_merger_list[len(taps)](x.flatten(0, 1)))
        return [tower.merger(x.flatten(0, 1)), *taps]

    return forward


def _align_mlp(mlp: Any) -> None:
    """A width of 3,420 keeps cuBLAS from its fast kernels. Zeros pad it."""
    more = -mlp.down_proj.weight.shape[1] % 64
    for layer in mlp.gate_proj, mlp.up_proj:
        layer.weight.data = F.pad(layer.weight.data, (0, 0, 0, more))
        layer.bias.data = F.pad(layer.bias.data, (0, more))
    mlp.down_proj.weight.data = F.pad(mlp.down_proj.weight.data, (0, more))


def qwen2_5(device: str, tower: Any, workload: Workload, compiled: bool) -> Forward:
    """For pictures of whole windows, which are then one batch."""
    for block in tower.blocks:
        _align_mlp(block.mlp)
    run, _ = _block_runner(device, tower, workload, compiled)
    weight = tower.patch_embed.proj.weight.flatten(1).detach()
    side = tower.window_size // workload.patch // 2  # in merged tokens
    down, across = workload.height // tower.window_size, workload.width // tower.window_size

    def forward(pixels: Any) -> list[Any]:
        x = F.linear(pixels, weight).view(workload.batch, down, side, across, -1).transpose(2, 3)
        x = x.reshape(workload.batch, workload.patches, -1)
        for index, block in enumerate(tower.blocks):
            x = run(block, x, workload.patches if index in tower.fullatt_block_indexes else 4 * side**2)
        tokens = tower.merger(x.flatten(0, 1))
        return [tokens.view(workload.batch, down, across, side, -1).transpose(2, 3).reshape(tokens.shape)]

    return forward
