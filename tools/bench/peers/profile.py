"""Where fovea's own time goes. It runs here because PyTorch's profiler sees every kernel of its process."""

from collections import Counter
from contextlib import closing
from pathlib import Path

from torch.profiler import ProfilerActivity, profile

from tools.bench.peers.timing import Measure
from tools.bench.workloads import Model, Workload
from tools.parity import library
from tools.reference import checkpoints

RUNS = 8
STEPS = {-1: "QKV", 0: "attention", 1: "projection", 2: "MLP up", 3: "MLP down"}  # by distance from attention


def _steps_ms(engine: library.Engine, workload: Workload) -> dict[str, float]:
    """Kernels overlap, so each is charged the time from the end of the one before to its own."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        times = engine.time_encoder(workload.width, workload.height, workload.batch, RUNS)
    kernels = sorted(
        (event.time_range.end, event.name) for event in trace.events() if "_kernel" in event.name
    )
    steps: Counter[str] = Counter()
    for index, (_, name) in enumerate(kernels):
        for distance, step in STEPS.items() if "attention_sm" in name else []:
            steps[step] += kernels[index + distance][0] - kernels[index + distance - 1][0]
    blocks = {step: steps[step] / RUNS / 1e3 for step in STEPS.values()}
    return blocks | {"the rest": sum(times) / RUNS - sum(blocks.values())}


def towers(device: str, build: Path, work: Path, models: list[Model], workloads: list[Workload]) -> Measure:
    def measure() -> dict[str, dict[str, float]]:
        figures: dict[str, dict[str, float]] = {}
        budget = max(workload.batch * workload.patches for workload in workloads)
        for model in models:
            folder = checkpoints.seeded(model.recipe, work)
            engine = library.Engine(
                library.load(build), model=str(folder), device=device, batch_patches=budget
            )
            with closing(engine):
                figures |= {
                    f"{model.label}, {workload}": _steps_ms(engine, workload) for workload in workloads
                }
        return figures

    return measure
