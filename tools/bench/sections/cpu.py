"""Whole encoders on the CPU, in each precision that it runs."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tools.bench.context import Context, Files, Needs, Section
from tools.bench.pool import Job
from tools.bench.results import Row, Target, race
from tools.bench.workloads import Model, Suite, Workload

ROWS = ("dinov2", "vit", "tower")
FP32_TARGETS = {"PyTorch": Target(1.15, 1.5), "ONNX Runtime": Target(1.15, 1.5), "OpenVINO": Target(1.1, 1.4)}
INT8_PEER, INT8_TARGET = "ONNX Runtime int8", Target(1.3, 2)


def _cases(suite: Suite) -> list[tuple[Model, Workload, int]]:
    """With the number of runs: a short one needs more to give a steady median."""
    cases = {
        "dinov2": [(suite.dinov2, w, 15 if w.batch == 1 else 7) for w in suite.cpu_encoder_workloads],
        "vit": [(suite.photo_model, suite.cpu_photo_workload, 15)],
        "tower": [(suite.small_tower, w, 5) for w in suite.cpu_tower_workloads],
    }
    return [case for name in suite.chosen_rows(ROWS) for case in cases[name]]


def _job(model: Model, workload: Workload, runs: int) -> Job:
    return Job(f"cpu {model.label} {workload}", "cpu.runtimes", (model, workload, runs), on_cpu=True)


def _needs(suite: Suite, _: Files) -> Needs:
    return Needs([_job(*case) for case in _cases(suite)], [model for model, *_ in _cases(suite)])


def _has_bf16() -> bool:
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()


def _fp32_target(peers: dict[str, float]) -> Target | None:
    """A row's ratio is to its fastest peer. This is the ratio at which every peer's own target is met."""
    if not peers:
        return None
    shares = [(FP32_TARGETS[name], min(peers.values()) / ms) for name, ms in peers.items()]
    return Target(max(t.required * x for t, x in shares), max((t.aim or 0) * x for t, x in shares))


def cpu_row(name: str, precision: str, ms: float, peers: dict[str, float]) -> Row:
    if precision == "int8":
        return race(name, "ms", ms, {peer: peers[peer] for peer in peers.keys() & {INT8_PEER}}, INT8_TARGET)
    in_fp32 = {peer: time for peer, time in peers.items() if peer in FP32_TARGETS}
    if precision == "fp32":
        return race(name, "ms", ms, in_fp32, _fp32_target(in_fp32))
    return replace(race(name, "ms", ms, in_fp32), note="the peers run fp32")


def _run(context: Context) -> Iterator[Row]:
    fovea = replace(context.fovea, device="cpu")
    for model, workload, runs in _cases(context.suite):
        peers = context.peers.measure(_job(model, workload, runs))
        if peers and "OpenVINO" not in peers:
            context.skip(f"{model.label} in OpenVINO", "the openvino package is not installed")
        for precision in ["fp32", "bf16", "int8"] if _has_bf16() else ["fp32", "int8"]:
            name = f"{model.label}, {workload}, {precision}"
            with context.attempt(name):
                flags = ["--precision", precision, "--runs", runs]
                (report,) = fovea.bench(context.files.checkpoint(model), [workload], *flags)
                yield replace(cpu_row(name, precision, report["encoder_ms"], peers), details=report)


CPU = Section("On the CPU", _needs, _run, rows=ROWS)
