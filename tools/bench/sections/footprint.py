"""What a server costs before and besides its work: start-up time and memory."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from tests.support.program import ROOT
from tools.bench.context import Context, Files, Needs, Section
from tools.bench.ours import output_of
from tools.bench.results import Row, Target, costs_at_most, race
from tools.bench.workloads import Suite


def _startup_needs(suite: Suite, _: Files) -> Needs:
    return Needs(models=[suite.small_tower], jpegs=suite.unseen_sizes)


def _startup(context: Context) -> Iterator[Row]:
    """A new server for each size, so that each request is the first after ready."""
    model = context.files.checkpoint(context.suite.small_tower)
    starts = []
    for size in context.suite.unseen_sizes:
        with context.fovea.serve(model) as server:
            starts.append(server)
            report = server.load(context.files.jpeg(size), "--concurrency", 1, "--requests", 21, shared=True)
        name, later = f"First request, {size[0]}×{size[1]}", {"later requests": report["latency_ms"]["p50"]}
        yield replace(race(name, "ms", report["cold_ms"], later, costs_at_most(1.2, 1.05)), details=report)
    seconds = [server.ready_s for server in starts]
    yield Row(
        "Process start to ready",
        "s",
        statistics.median(seconds),
        target=Target(2, 1, ceiling=True),
        note="median of " + ", ".join(f"{value:.2f}" for value in seconds),
        details={"log": starts[-1].start_log.splitlines()},
    )


def _device_mb(device: str) -> float:
    """Counts every process, since in a container the driver may not list ours. Nothing else may run."""
    if device != "cuda":
        return 0
    used = output_of("nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits")
    return sum(float(mib) for mib in used.split()) * 2**20 / 1e6


def _memory_needs(suite: Suite, _: Files) -> Needs:
    return Needs(models=[suite.small_tower], jpegs=[*suite.jpeg_sizes, suite.huge_size])


def _memory(context: Context) -> Iterator[Row]:
    suite, device = context.suite, context.fovea.device
    profile = ROOT / "config" / "profiles" / "edge.yaml"
    before = _device_mb(device)
    with context.fovea.serve(context.files.checkpoint(suite.small_tower), "--config", profile) as server:
        ready, host_ready = _device_mb(device) - before, server.host_mb("VmRSS")
        server.load(
            *map(context.files.jpeg, suite.jpeg_sizes), "--requests", 16, "--concurrency", 4, shared=False
        )
        huge = server.load(context.files.jpeg(suite.huge_size), "--requests", 1, shared=False)
        after, host_after, host_peak = (
            _device_mb(device) - before,
            server.host_mb("VmRSS"),
            server.host_mb("VmHWM"),
        )
        details = {"limits": server.info()["limits"], "log": server.start_log.splitlines()}
    photo = f"a {suite.huge_size[0] * suite.huge_size[1] / 1e6:.0f}-megapixel JPEG"
    if device == "cuda":
        yield Row("Device, when ready", "MB", ready)
        yield Row(f"Device, after {photo}", "MB", after, target=Target(2000, ceiling=True))
    yield Row("Host, resident when ready", "MB", host_ready)
    yield Row(f"Host, resident after {photo}", "MB", host_after)
    yield Row("Host, peak resident", "MB", host_peak, note="counts the mapped checkpoint", details=details)
    yield Row(f"Time for {photo}", "ms", huge["latency_ms"]["p50"])


STARTUP = Section("Start-up", _startup_needs, _startup)
MEMORY = Section("Memory, edge profile", _memory_needs, _memory)
