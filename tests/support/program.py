"""Where the build and the inputs are, how to run the `fovea` program, and how to read what it writes."""

import json
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tests.support.waiting import PATIENCE

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("FOVEA_BUILD", "build")
PROGRAM = BUILD / "bin" / "fovea"
SAMPLES = Path(os.environ["FOVEA_SAMPLES"]).resolve() if os.environ.get("FOVEA_SAMPLES") else None

GOLDEN = ROOT / "tests" / "golden"
PICTURES = GOLDEN / "pictures"
CLIP = PICTURES / "clip"
PHOTO = PICTURES / "wide.jpg"
QWEN = GOLDEN / "models" / "qwen3_vl"
DINO = GOLDEN / "models" / "dinov2"
TEXT_MODELS = GOLDEN / "text_models"  # whole checkpoints, with text towers and tokenizers
TEXT_CLIP, TEXT_SIGLIP, TEXT_SIGLIP2 = (TEXT_MODELS / name for name in ("clip", "siglip", "siglip2"))

COMMAND_PATIENCE = 5 * PATIENCE  # a whole command may do much work, and under a sanitizer


def is_bundle() -> bool:
    return not (BUILD / "CMakeCache.txt").exists()


def sanitizers() -> str:
    """The build's value for -fsanitize=, which is empty in a plain build."""
    cache = "" if is_bundle() else (BUILD / "CMakeCache.txt").read_text()
    return "".join(re.findall(r"^FOVEA_SANITIZE:STRING=(.*)", cache, re.MULTILINE))


def environment() -> dict[str, str]:
    """This process's variables, without the user's own settings for fovea."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("FOVEA_")}
    suppressions = f"suppressions={Path(__file__).with_name('tsan.supp')}"
    return kept | {"TSAN_OPTIONS": f"{kept.get('TSAN_OPTIONS', '')} {suppressions}"}


def preloading(library: str, **variables: object) -> list[str]:
    """A wrapper that runs a program with these variables, and with one of this folder's libraries."""
    return [
        "env",
        *(f"{name}={value}" for name, value in variables.items()),
        f"LD_PRELOAD={BUILD}/lib/lib{library}.so",
        f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
    ]


def fovea(
    *arguments: object, code: int | None = 0, wrapper: Sequence[str] = (), **options: Any
) -> "subprocess.CompletedProcess[str]":
    """Runs the program to its end. It must exit with `code`, unless that is None."""
    command = [str(word) for word in (*wrapper, PROGRAM, *arguments)]
    options.setdefault("env", environment())
    done = subprocess.run(command, capture_output=True, text=True, timeout=COMMAND_PATIENCE, **options)
    assert code in (None, done.returncode), done.stderr
    assert "Sanitizer" not in done.stderr, done.stderr  # its exit code is that of an ordinary failure
    return done


@contextmanager
def start(*arguments: object, **options: Any) -> "Iterator[subprocess.Popen[str]]":
    """Runs the program beside the test, and kills it if it outlasts the block."""
    command = [str(word) for word in (PROGRAM, *arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdout=pipe, stderr=pipe, text=True, env=environment(), **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def embed_one(folder: Path, *arguments: object) -> Any:
    fovea("embed", *arguments, "--out", folder / "x.npy")
    return np.load(folder / "x.npy")


def info(*arguments: object) -> Any:
    return json.loads(fovea("info", "--json", *arguments).stdout)


def on_cpu(model: Path) -> list[object]:
    return ["--model", model, "--device", "cpu"]


def golden_array(stem: str, name: str) -> Any:
    data = (GOLDEN / "expected" / f"{stem}.safetensors").read_bytes()
    first = 8 + int.from_bytes(data[:8], "little")
    entry = json.loads(data[8:first])[name]
    begin, end = entry["data_offsets"]
    return np.frombuffer(data[first + begin : first + end], "<f4").reshape(entry["shape"])


def expected(model: Path, picture: Path, output: str) -> Any:
    """What transformers computes. Of a text model, only PHOTO's pooled vector is stored."""
    return golden_array(model.name + "_text" * (model.parent == TEXT_MODELS), f"{picture.name}/{output}")


def expected_texts(model: Path) -> dict[str, Any]:
    """The vectors that transformers computes for some texts, of which the first is "a photo of a cat"."""
    rows = json.loads((GOLDEN / "expected" / f"{model.name}_text.json").read_text())
    vectors = golden_array(f"{model.name}_text", "texts")
    return {row["text"]: vector for row, vector in zip(rows, vectors, strict=False)}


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


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
