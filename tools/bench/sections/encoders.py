"""Whole encoders, from pixels on the device to embeddings on the device."""

from collections.abc import Iterator
from dataclasses import replace

from tests.support.program import BUILD
from tools.bench.context import Context, Files, Needs, Section
from tools.bench.pool import Job
from tools.bench.results import Row, Skip, Target, costs_at_most, geometric_mean, quotient, race
from tools.bench.workloads import Model, Suite, Workload, block_weights, tower_flops


def _tower_job(model: Model, workload: Workload) -> Job:
    return Job(f"tower {model.label} {workload}", "encoders.tower", (model, workload))


def _tower_needs(suite: Suite, _: Files) -> Needs:
    models = [suite.small_tower, suite.large_tower]
    return Needs([_tower_job(model, work) for model in models for work in suite.tower_workloads], models)


def _tower(context: Context, model: Model, target: Target) -> Iterator[Row]:
    workloads = context.suite.tower_workloads
    reports = context.fovea.bench(context.files.checkpoint(model), workloads)
    rows = []
    for workload, report in zip(workloads, reports, strict=True):
        if report["patches"] != workload.batch * workload.patches:
            raise RuntimeError(f"fovea encoded {report['patches']} patches for {workload}")
        peers = context.peers.measure(_tower_job(model, workload))
        each = (
            Target(1.15, 1.45) if workload == workloads[0] else Target(1.0)
        )  # the first is one small picture
        row = race(f"{model.label}, {workload}", "ms", report["encoder_ms"], peers, each)
        tflops = tower_flops(model, workload) / report["encoder_ms"] / 1e9
        rows.append(replace(row, note=f"{tflops:.0f} TFLOP/s", details=report | {"tflops": tflops}))
        yield rows[-1]
    for peer, bound in ("tuned", target), ("stock", None):
        mean = geometric_mean([quotient(row.peers.get(peer), row.ours) for row in rows])
        yield Row(f"{model.label}, geometric mean", ratio=mean, against=peer, target=bound)


def _towers(context: Context) -> Iterator[Row]:
    suite = context.suite
    for model, target in (suite.small_tower, Target(1.10, 1.3)), (suite.large_tower, Target(1.25, 1.6)):
        with context.attempt(f"the {model.label} tower"):
            yield from _tower(context, model, target)


def _profile_job(suite: Suite, files: Files) -> Job:
    models = [suite.small_tower, suite.large_tower]
    return Job("profile", "profile.towers", (BUILD, files.work, models, suite.tower_workloads))


def _profile_needs(suite: Suite, files: Files) -> Needs:
    return Needs([_profile_job(suite, files)], [suite.small_tower, suite.large_tower])


def _profile(context: Context) -> Iterator[Row]:
    if context.fovea.device != "cuda":
        raise Skip("the profiler sees only a GPU's kernels")
    for name, steps in context.peers.measure(_profile_job(context.suite, context.files)).items():
        yield Row(name, "ms", peers=steps)


def _eight_bits(context: Context, precision: str, model: Model, target: Target) -> Iterator[Row]:
    workloads = context.suite.tower_workloads
    reports = context.fovea.bench(context.files.checkpoint(model), workloads, "--precision", precision)
    ratios = []
    for workload, report in zip(workloads, reports, strict=True):
        ms, peers = report["encoder_ms"], context.peers.measure(_tower_job(model, workload))
        ratios.append(quotient(peers.get("tuned"), ms))
        name = f"{precision}, {model.label}, {workload}"
        yield Row(name, "ms", ms, ratio=ratios[-1], against="tuned", details=peers)
    mean = geometric_mean(ratios)
    yield Row(f"{precision}, {model.label}, geometric mean", ratio=mean, against="tuned", target=target)


def _nvfp4(context: Context, model: Model) -> Iterator[Row]:
    fovea, folder, sizes = context.fovea, context.files.checkpoint(model), context.suite.tower_workloads
    workloads = [sizes[0], max(sizes, key=lambda w: w.batch * w.patches)]
    plain, packed = (fovea.bench(folder, workloads, *flags) for flags in ([], ["--precision", "nvfp4"]))
    targets = [None, costs_at_most(1.15, 1.03)]
    for workload, before, after, target in zip(workloads, plain, packed, targets, strict=True):
        name, ms = f"nvfp4, {model.label}, {workload}", after["encoder_ms"]
        yield Row(name, "ms", ms, ratio=before["encoder_ms"] / ms, against="unquantized", target=target)

    usual = block_weights(model) * (2 if fovea.device == "cuda" else 4) / 1e6
    ours = usual - (fovea.weight_bytes(folder) - fovea.weight_bytes(folder, "--precision", "nvfp4")) / 1e6
    name = f"nvfp4, {model.label}, the blocks' weights"
    yield race(name, "MB", ours, {"unquantized": usual}, costs_at_most(0.3))


def _low_precision(context: Context) -> Iterator[Row]:
    for precision in "int8", "fp8":
        yield from _eight_bits(context, precision, context.suite.small_tower, Target(1.3, 1.6))
        yield from _eight_bits(context, precision, context.suite.large_tower, Target(1.5, 1.9))
    yield from _nvfp4(context, context.suite.small_tower)


def _edge_workloads(suite: Suite) -> list[Workload]:
    return suite.tower_workloads[:3]


def _edge_job(suite: Suite) -> Job:
    return Job("mma.sync tower", "encoders.mma_sync_tower", (suite.small_tower, _edge_workloads(suite)))


def _edge(context: Context) -> Iterator[Row]:
    if context.fovea.device != "cuda":
        raise Skip("only a GPU has these kernels")
    model, workloads = context.suite.small_tower, _edge_workloads(context.suite)
    peers, against = context.peers.measure(_edge_job(context.suite)), "tuned for mma.sync"
    for precision, each, target in ("bf16", Target(1.1), Target(1.2, 1.45)), ("int8", None, Target(1.55, 2)):
        flags = ["--kernels", "sm80", "--precision", precision]
        reports, ratios = context.fovea.bench(context.files.checkpoint(model), workloads, *flags), []
        for workload, report in zip(workloads, reports, strict=True):
            theirs = {against: peers[str(workload)]} if peers else {}
            row = race(f"{precision}, {model.label}, {workload}", "ms", report["encoder_ms"], theirs, each)
            ratios.append(row.ratio)
            yield row
        mean = geometric_mean(ratios)
        yield Row(f"{precision}, {model.label}, geometric mean", ratio=mean, against=against, target=target)


def _encoder_cases(suite: Suite) -> list[tuple[Model, Workload, Target, Job]]:
    cases = [
        (m, w, target, Job(f"encoder {m.label}", "encoders.encoder", (m, w)))
        for m, w, target in suite.encoders
    ]
    return [*cases, (*suite.windowed_tower, Target(1.1, 1.4), _tower_job(*suite.windowed_tower))]


def _encoder_needs(suite: Suite, _: Files) -> Needs:
    cases = _encoder_cases(suite)
    return Needs([job for *_, job in cases], [model for model, *_ in cases])


def _encoders(context: Context) -> Iterator[Row]:
    for model, workload, target, job in _encoder_cases(context.suite):
        with context.attempt(model.label):
            (report,) = context.fovea.bench(context.files.checkpoint(model), [workload])
            row = race(
                f"{model.label}, {workload}", "ms", report["encoder_ms"], context.peers.measure(job), target
            )
            yield replace(row, details=report)


TOWERS = Section("Qwen3-VL towers", _tower_needs, _towers)
PROFILE = Section("Where the time goes", _profile_needs, _profile)
PRECISION = Section("Low precision", _tower_needs, _low_precision)
EDGE = Section(
    "The kernels for edge cards", lambda suite, _: Needs([_edge_job(suite)], [suite.small_tower]), _edge
)
ENCODERS = Section("Other encoders", _encoder_needs, _encoders)
