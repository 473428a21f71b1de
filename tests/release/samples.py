"""Finds the stored samples, and asks the build the questions whose answers they hold.

record.py asks a release and stores what it says. The tests ask today's build through the same functions. A
sample holds its own questions, such as flags, so that later releases may add others.
"""

import json
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tests.support.program import (
    BUILD,
    COMMAND_PATIENCE,
    GOLDEN,
    PHOTO,
    TEXT_MODELS,
    embed_one,
    environment,
    fovea,
    info,
    on_cpu,
)
from tests.support.server import WIDE, Server, serving
from tools.reference import checkpoints
from tools.reference.recipes import CLASSIFIERS

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("[0-9]*.*.*"))
MODELS = GOLDEN / "models"
# The smallest golden model, and the smallest that takes pictures of any size.
CLIP, QWEN = MODELS / "clip_vision", MODELS / "qwen2_vl"
HUB_NAME = "org/model"


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def sample_name(path: Path) -> str:
    return str(path.relative_to(HERE))


@contextmanager
def workspace(model: Path) -> Iterator[Path]:
    """An empty folder but for "model", so that what is written there does not name the checkout."""
    with TemporaryDirectory(prefix="fovea-") as folder:
        Path(folder, "model").symlink_to(model)
        yield Path(folder)


@contextmanager
def server_of(model: Path, **settings: object) -> Iterator[Server]:
    with TemporaryDirectory() as folder, serving(Path(folder, "log"), str(model), settings) as server:
        yield server


# ---- Fingerprints ----


def fingerprint(model: Path, flags: str = "") -> str:
    return str(info(*on_cpu(model), *shlex.split(flags))["fingerprint"])


def quantize(model: Path, flags: str, out: Path) -> Path:
    fovea("quantize", "--model", model, *shlex.split(flags), "--out", out)
    return out


def ask_fingerprints(model: Path, cases: Any) -> Any:
    """Fills in the values of three tables:

    loaded     {flags: fingerprint}
    quantized  {flags of `fovea quantize`: {flags with which its checkpoint is loaded: fingerprint}}
    requested  {a server's settings: {a request's fields: fingerprint, or the code of the refusal}}

    Settings and fields are written as KEY=VALUE words.
    """
    quantized, requested = {}, {}
    for writing, loadings in cases["quantized"].items():
        with TemporaryDirectory() as folder:
            checkpoint = quantize(model, writing, Path(folder, "checkpoint"))
            quantized[writing] = {flags: fingerprint(checkpoint, flags) for flags in loadings}
    for settings, requests in cases["requested"].items():
        with server_of(model, **key_values(settings)) as server:
            client = server.client()
            replies = {fields: client.ask(WIDE, op="plan", **key_values(fields)) for fields in requests}
        requested[settings] = {
            fields: reply.header["fingerprint"] if reply.code == "ok" else reply.code
            for fields, reply in replies.items()
        }
    loaded = {flags: fingerprint(model, flags) for flags in cases["loaded"]}
    return {"loaded": loaded, "quantized": quantized, "requested": requested}


def ask_other_fingerprints() -> Any:
    """Those of the parts that `fingerprint` leaves out."""
    with TemporaryDirectory() as folder:
        models = {
            "text_fingerprint": sorted(TEXT_MODELS.iterdir()),
            "classifier_fingerprint": [checkpoints.seeded(name, Path(folder)) for name in CLASSIFIERS],
        }
        return {
            key: {model.name: info(*on_cpu(model), "--text-tower")[key] for model in models[key]}
            for key in models
        }


def key_values(words: str) -> dict[str, Any]:
    pairs = (word.split("=") for word in words.split())
    return {key: json.loads(value) if re.match(r"\d|\[|true", value) else value for key, value in pairs}


# ---- Stored formats ----


def tokens(model: Path) -> Any:
    with TemporaryDirectory() as folder:
        return embed_one(Path(folder), *on_cpu(model), PHOTO, "--output", "tokens")


def add_to_index(
    folder: Path, release: Path, case: Any, stage: str, *more: str, code: int | None = None
) -> str:
    """Adds a stage's inputs to a workspace's files, and runs `fovea embed` on them all. Returns its log."""
    (folder / "files").mkdir(exist_ok=True)
    for name in case[stage]:
        shutil.copy(release / "inputs" / name, folder / "files")
    arguments = [*on_cpu(Path("model")), "files", "--out", "index", *shlex.split(case["flags"]), *more]
    return fovea("embed", *arguments, cwd=folder, code=case["exit_code"] if code is None else code).stderr


def resolved_config(path: Path) -> dict[str, str]:
    command = [str(BUILD / "bin" / "fovea-print-config"), "--config", str(path)]
    text = subprocess.check_output(
        command, text=True, env=environment() | {"HOME": "/home/a"}, timeout=COMMAND_PATIENCE
    )
    return dict(line.split("=", 1) for line in text.splitlines())


def hub_environment(home: Path, url: str) -> dict[str, str]:
    """It has none of the machine's hub or proxy settings."""
    sanitizers = {name: value for name, value in environment().items() if name.endswith("SAN_OPTIONS")}
    return sanitizers | {
        "HOME": str(home),
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_HOME": str(home),
        "HF_ENDPOINT": url,
    }


# ---- The protocol and the program's reports ----

# Fields whose values depend on the machine, the moment or the release. Of these only the types are kept.
VARYING = {
    "model",
    "models",
    "numerics",
    "version",
    "shm_socket",
    "memory",
    "timing_ms",
    "message",
    "queued_patches",
}


def types_of(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: types_of(member) for key, member in value.items()}
    return f"any {'number' if type(value) in (int, float) else type(value).__name__}"


def lasting(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: (types_of if key in VARYING else lasting)(member) for key, member in value.items()}
    return [lasting(element) for element in value] if isinstance(value, list) else value


def ask_protocol() -> Any:
    # These limits would otherwise follow the machine's.
    with server_of(QWEN, queue_bytes="64MiB", max_connections=64) as server:
        client = server.client()
        facts = client.ask(op="info", id="a").header
        items = [{"type": "image"}, {"type": "image"}, {"type": "frames", "count": 2}]
        answers = {
            "info": facts
            | {
                "features": dict.fromkeys(facts["features"], True),
                "fingerprints": [*facts["fingerprints"].values()],
            },
            "embed": client.ask(WIDE, WIDE[:100], WIDE, WIDE, id="b", dtype="bf16", items=items).header,
            "refusal": client.ask(WIDE, fingerprint="0" * 32).header,
            "fovea info --model": info(*on_cpu(QWEN)),
        }
        report = json.loads(
            fovea("load", "--server", server.endpoint, PHOTO, "--requests", 2, "--json").stdout
        )
        del report["endpoints"][server.endpoint]
        metrics = (
            line.split() for line in server.get("/metrics")[1].splitlines() if line.startswith("# TYPE")
        )
    return lasting(answers) | {
        "fovea load": types_of(report),
        "metrics": {name: kind for _, _, name, kind in metrics},
    }
