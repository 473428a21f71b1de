"""PyTorch and ONNX Runtime on the CPU in fp32, each at its best of the thread counts worth trying, in ms."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import torch

from tools.bench.peers import lean
from tools.bench.peers.models import build, check_agreement, patches, pictures
from tools.bench.peers.timing import Measure, Work, wall_ms
from tools.bench.workloads import Model, Workload


def _sessions(module: Any, forward: Callable[[Any], Any], example: Any, thread_counts: set[int]) -> list[Any]:
    wrapper = torch.nn.ModuleList([module]).eval()  # so that the exporter sees the weights as parameters
    wrapper.forward = forward
    sessions = []
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "model.onnx")
        torch.onnx.export(wrapper, (example,), path, input_names=["x"], opset_version=20, dynamo=False)
        for threads in thread_counts:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between turns
            sessions.append(onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]))
    return sessions


def both(_device: str, model: Model, workload: Workload, runs: int) -> Measure:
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
    sessions = _sessions(module, forward, example, thread_counts)
    inputs = {"x": example.numpy()}
    check_agreement("ONNX Runtime", torch.from_numpy(sessions[0].run(None, inputs)[0]), expected)

    def measure() -> dict[str, float]:
        pytorch = []
        for threads in thread_counts:
            torch.set_num_threads(threads)
            pytorch += [wall_ms("cpu", way, runs, warm_up=1) for way in ways]
        onnx = [wall_ms("cpu", partial(session.run, None, inputs), runs, warm_up=2) for session in sessions]
        return {"PyTorch": min(pytorch), "ONNX Runtime": min(onnx)}

    return measure
