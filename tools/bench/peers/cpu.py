"""PyTorch, ONNX Runtime and OpenVINO on the CPU, each at its best thread count, in ms."""

import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from tools.bench.peers import lean
from tools.bench.peers.models import build, check_agreement, patches, pictures
from tools.bench.peers.timing import Measure, Work, wall_ms
from tools.bench.workloads import Model, Workload

Runtime = Callable[[dict[str, Any]], Any]  # from the named inputs to the outputs


def _export(module: Any, forward: Callable[[Any], Any], example: Any, path: Path) -> None:
    wrapper = torch.nn.ModuleList([module]).eval()  # so that the exporter sees the weights as parameters
    wrapper.forward = forward
    torch.onnx.export(wrapper, (example,), str(path), input_names=["x"], opset_version=20, dynamo=False)


def _onnx_runtime(path: Path, threads: int) -> Runtime:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between turns
    return partial(onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run, None)


def _openvino(path: Path, threads: int) -> Runtime:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so that it reports to nobody
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # or it takes bf16 wherever the CPU has it
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": threads == len(os.sched_getaffinity(0)),
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return partial(request.infer, share_inputs=True, share_outputs=True)


def _load(path: Path, thread_counts: set[int]) -> dict[str, list[Runtime]]:
    """ONNX Runtime's int8 is dynamic and by channel. Like ours, it leaves the patch embedding alone."""
    int8 = path.with_suffix(".int8.onnx")
    quantize_dynamic(path, int8, ["MatMul"], per_channel=True, weight_type=QuantType.QInt8)
    loaders = {
        "ONNX Runtime": partial(_onnx_runtime, path),
        "ONNX Runtime int8": partial(_onnx_runtime, int8),
    }
    if importlib.util.find_spec("openvino"):
        loaders["OpenVINO"] = partial(_openvino, path)
    return {name: [load(threads) for threads in thread_counts] for name, load in loaders.items()}


def runtimes(_device: str, model: Model, workload: Workload, runs: int) -> Measure:
    thread_counts = {torch.get_num_threads(), len(os.sched_getaffinity(0))}  # cores, and hardware threads
    torch.set_num_threads(min(2, *thread_counts))  # others are preparing too
    module = build("cpu", model).requires_grad_(False)
    forward: Callable[[Any], list[Any]]
    ways: list[Work]
    if model.family == "qwen3_vl":
        example, grid = patches("cpu", workload)
        forward = lean.qwen3("cpu", module, workload, compiled=False)
        ways = [partial(module, example, grid), partial(forward, example)]
        expected = module(example, grid).pooler_output
    else:
        example = pictures("cpu", workload)
        forward = lambda x: [module(x).last_hidden_state]  # noqa: E731
        ways = [partial(module, example)]
        expected = module(example).last_hidden_state
    with tempfile.TemporaryDirectory() as folder:
        _export(module, forward, example, path := Path(folder) / "model.onnx")
        loaded = _load(path, thread_counts)
    inputs = {"x": example.numpy()}
    for name, (first, *_) in loaded.items():
        if not name.endswith("int8"):  # whose accuracy is not in the race
            check_agreement(name, torch.from_numpy(first(inputs)[0]), expected)

    def measure() -> dict[str, float]:
        pytorch = []
        for threads in thread_counts:
            torch.set_num_threads(threads)
            pytorch += [wall_ms("cpu", way, runs, warm_up=1) for way in ways]
        return {"PyTorch": min(pytorch)} | {
            name: min(wall_ms("cpu", partial(run, inputs), runs, warm_up=2) for run in each)
            for name, each in loaded.items()
        }

    return measure
