"""Runs the `fovea` program, and reads what it writes."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from tests.support.server import environment

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("FOVEA_BUILD", "build")
PROGRAM = BUILD / "bin" / "fovea"
GOLDEN = ROOT / "tests" / "golden"
PICTURES = GOLDEN / "pictures"
CLIP = PICTURES / "clip"
PHOTO = PICTURES / "wide.jpg"
QWEN = GOLDEN / "models" / "qwen3_vl"
DINO = GOLDEN / "models" / "dinov2"


def fovea(*arguments: object, code: int = 0, **options: Any) -> "subprocess.CompletedProcess[str]":
    command = [str(word) for word in (PROGRAM, *arguments)]
    options.setdefault("env", environment())
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == code, done.stderr
    assert "Sanitizer" not in done.stderr, done.stderr  # its exit code is that of an ordinary failure
    return done


def start(*arguments: object, **options: Any) -> "subprocess.Popen[str]":
    command = [str(word) for word in (PROGRAM, *arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=environment(), **options)


def embed_one(folder: Path, *arguments: object) -> Any:
    fovea("embed", *arguments, "--out", folder / "x.npy")
    return np.load(folder / "x.npy")


def info(*arguments: object) -> Any:
    return json.loads(fovea("info", "--json", *arguments).stdout)


def on_cpu(model: Path) -> list[object]:
    return ["--model", model, "--device", "cpu"]


def expected(model: Path, picture: Path, output: str) -> Any:
    """What transformers computes."""
    data = (GOLDEN / "expected" / f"{model.name}.safetensors").read_bytes()
    first = 8 + int.from_bytes(data[:8], "little")
    entry = json.loads(data[8:first])[f"{picture.name}/{output}"]
    begin, end = entry["data_offsets"]
    return np.frombuffer(data[first + begin : first + end], "<f4").reshape(entry["shape"])


def relative_error(got: Any, reference: Any) -> float:
    assert got.shape == reference.shape
    return float(np.linalg.norm(got - reference) / np.linalg.norm(reference))


def read_store(folder: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The manifest's header and lines. Each embedded file's line gains its "array"."""
    header, *lines = (json.loads(line) for line in (folder / "manifest.jsonl").read_bytes().splitlines())
    for line in lines:
        if "error" not in line:
            line["array"] = np.load(folder / line["shard"])[line["row"] : line["row"] + line["rows"]]
    return header, lines
