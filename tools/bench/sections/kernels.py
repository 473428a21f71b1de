"""Single kernels, as fovea-check times them."""

from collections.abc import Iterator
from typing import Any

from tools.bench.context import Context, Files, Needs, Section
from tools.bench.pool import Job
from tools.bench.results import Row, Target, costs_at_most, geometric_mean, quotient, race
from tools.bench.workloads import HEAD_SIZES, HEADS, Suite, attention_flops

HOPPER_TARGETS = {64: Target(1.0, 1.15), 72: Target(1.25, 1.5)}


def _attention_job(suite: Suite) -> Job:
    return Job("attention", "operations.attention", (suite.attention_shapes,))


def _attention_rows(context: Context, times: list[dict[str, Any]], kernels: str, head: int) -> Iterator[Row]:
    """The wgmma kernel races cuDNN, and the mma.sync one FlashAttention-2, which uses mma.sync too."""
    rival = "cuDNN" if kernels == "sm90" else "FlashAttention-2"
    target = {"sm90": HOPPER_TARGETS[head], "sm80": Target(0.9, 1.1)}.get(kernels)
    ours = {
        (entry["images"], entry["patches"]): entry["us"]
        for entry in times
        if (entry["kernels"], entry["heads"], entry["head_dim"]) == (kernels, HEADS, head)
    }
    ratios = []
    for pictures, patches in context.suite.attention_shapes:
        us = ours.get((pictures, patches))
        peers = context.peers.measure(_attention_job(context.suite)).get(f"{head} {pictures} {patches}", {})
        ratios.append(quotient(peers.get(rival), us))
        note = f"{attention_flops(pictures, patches, head) / us / 1e6:.0f} TFLOP/s" if us else ""
        yield Row(
            f"{kernels}, head {head}, {pictures} × {patches}", "µs", us, peers, ratios[-1], rival, note=note
        )
    mean = geometric_mean(ratios)
    yield Row(f"{kernels}, head {head}, geometric mean", ratio=mean, against=rival, target=target)


def _attention(context: Context) -> Iterator[Row]:
    times = context.fovea.kernel_times("attention")
    for kernels in reversed(dict.fromkeys(entry["kernels"] for entry in times)):
        for head in HEAD_SIZES if kernels != "cublas" else []:  # whose attention is that of sm80
            yield from _attention_rows(context, times, kernels, head)


def _products_job(suite: Suite) -> Job:
    return Job("products", "operations.products", (suite.embedded_patches, suite.square_product))


def _patch_needs(suite: Suite, _: Files) -> Needs:
    return Needs([_products_job(suite)])


def _patch(context: Context) -> Iterator[Row]:
    suite = context.suite
    times = [
        entry for entry in context.fovea.kernel_times("patch") if entry["rows"] == suite.embedded_patches
    ]
    ours = {entry["layer"]: entry["us"] for entry in times}  # the device's best kernels come last
    peers = dict(context.peers.measure(_products_job(suite)))
    peak = peers.pop("peak_tflops", None)
    ratio = quotient(peers.get("Linear"), ours["patch"])
    name = f"{suite.embedded_patches:,} patches"
    yield Row(name, "µs", ours["patch"], peers, ratio, "Linear", costs_at_most(1.05))
    if "patch-add" in ours:
        yield Row(f"{name}, adding positions and beginning a norm", "µs", ours["patch-add"], note="as served")
    if peak:
        yield Row(
            f"One {suite.square_product}³ product", "TFLOP/s", peers={"Linear": peak}, details={"peak": peak}
        )


def _precisions(context: Context) -> list[str]:
    return ["fp32", "bf16"] if context.fovea.device == "cuda" else ["fp32"]


def _windows_job(suite: Suite) -> Job:
    return Job("windows", "operations.windows", (suite.window_shapes,))


def _windows(context: Context) -> Iterator[Row]:
    targets = {"fp32": Target(2, 3), "bf16": Target(2.5, 4)}
    figures = context.peers.measure(_windows_job(context.suite))
    for precision in _precisions(context):
        times = context.fovea.kernel_times("windows", "--precision", precision)
        ours = {(entry["shape"], entry["bias"]): entry["us"] for entry in times}
        for shape in context.suite.window_shapes:
            plain, biased = (ours["x".join(map(str, shape)), bias] for bias in (False, True))
            peers, name = dict(figures.get(f"{shape} {precision}", {})), f"{list(shape)}, {precision}"
            with_bias = {"SDPA": peers.pop("SDPA with bias")} if peers else {}
            yield race(name, "µs", plain, peers, targets[precision])
            against, target = "fovea without a bias", costs_at_most(1.1, 1.03)
            yield Row(f"{name}, with bias", "µs", biased, with_bias, plain / biased, against, target)


def _fake_quantization(context: Context) -> Iterator[Row]:
    for precision in _precisions(context):
        times = context.fovea.kernel_times("nvfp4", "--precision", precision)
        us = {(entry["rows"], entry["cols"], entry["work"]): entry["us"] for entry in times}
        for rows, cols in dict.fromkeys(key[:2] for key in us):
            ours, copy = us[rows, cols, "quantize"], us[rows, cols, "copy"]
            target = costs_at_most(1.15, 1.03) if rows >= 4096 else costs_at_most(1.5, 1.1)
            yield race(f"{rows} × {cols}, {precision}", "µs", ours, {"a copy": copy}, target)


WINDOWS = Section("Window attention", lambda suite, _: Needs([_windows_job(suite)]), _windows)
FAKE_QUANTIZATION = Section("NVFP4 fake quantization", lambda *_: Needs(), _fake_quantization)
ATTENTION = Section("Attention", lambda suite, _: Needs([_attention_job(suite)]), _attention)
PATCH = Section("Patch embedding", _patch_needs, _patch)
