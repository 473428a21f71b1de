"""Stores samples of a release, against which every later build is tested.

    FOVEA_BUILD=/path/to/the/release/build python -m tests.release.record

writes tests/release/VERSION/. The build must be a whole one, with its source tree still in place. A stored
release is never written again. A golden model or a format of checkpoints that is newer than every release
gets its samples from

    python -m tests.release.record --new-models

which writes them to tests/release/unreleased/. Delete that folder when the next release is recorded.
"""

import argparse
import json
import re
import shutil
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from tests.release import abi, samples
from tests.release.samples import CLIP, HERE, MODELS, QWEN
from tests.support.mock_hub import Hub
from tests.support.program import fovea, info, on_cpu

# ---- Fingerprints ----

# None of these settings may change a fingerprint, and none of these request fields.
NEUTRAL_FLAGS = (
    "--precision fp32 --kernels scalar --jpeg-decoder libjpeg-turbo --threads 1 --decode-threads 1 "
    "--batch-patches 512 --batch-wait-ms 1 --max-source-pixels 1MP --max-video-seconds 9 "
    "--max-video-frames 99 --max-video-pixels 9MP --decode-bytes 256MiB --staging-bytes 8MiB "
    "--watchdog-ms 1min"
)
NEUTRAL_FIELDS = [
    "output=pooled dtype=f16 normalize=true priority=3 deadline_ms=600000 stream=a parts=true",
    "output=tokens dtype=bf16 fit=crop decode=exact salvage=true",
]
LOADED = [
    "",
    NEUTRAL_FLAGS,
    "--max-sampled-frames 8",
    "--precision fp8",
    "--precision nvfp4",
    "--precision nvfp4 --quantize-activations",
    "--precision fp8 --keep-layers blocks.0.qkv",
    "--precision nvfp4 --keep-layers *.down,*.proj",
    "--precision int8",
    "--precision int8 --keep-layers blocks.0.qkv",
]
QUANTIZED = {
    "--format int8": [""],
    "--format fp8": [""],
    "--format nvfp4": ["", "--quantize-activations"],
    "--format nvfp4 --keep-layers *.down,*.proj": [""],
}
REQUESTED = [
    "",
    *NEUTRAL_FIELDS,
    "fit=stretch",
    "size=[112,224]",
    "decode=fast",
    "min_pixels=1024",
    "min_pixels=5000",
    "min_pixels=60000",
    "max_pixels=1024",  # below a Qwen checkpoint's minimum, which gives way
    "max_pixels=30000",
    "total_pixels=200000",
    "min_pixels=5000 max_pixels=30000 total_pixels=200000 fit=stretch",
]
# The second is a large GPU's default, which a CPU's is not.
SERVERS_OF_ANY_SIZE = ["max_pixels=40000", "max_pixels=16777216"]


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n")


def record_fingerprints(folder: Path, models: Iterable[Path]) -> None:
    for model in models:
        fixed_size = info(*on_cpu(model))["fixed_size"]
        requested = {"": REQUESTED} | dict.fromkeys([] if fixed_size else SERVERS_OF_ANY_SIZE, REQUESTED)
        loaded = [*LOADED, "--set max_pixels=40000"]
        pins = samples.ask_fingerprints(
            model, {"loaded": loaded, "quantized": QUANTIZED, "requested": requested}
        )
        neutral = [
            pins["loaded"][NEUTRAL_FLAGS],
            *(pins["requested"][""][fields] for fields in NEUTRAL_FIELDS),
        ]
        assert set(neutral) == {pins["loaded"][""]}, f"a neutral option changes {model.name}'s fingerprint"
        write_json(folder / "fingerprints" / f"{model.name}.json", pins)


# ---- Stored formats ----

PICTURES = {"started": ["a.jpg", "b.png", "c.png", "damaged.jpg"], "extended": ["d.png"], "exit_code": 3}
CLIPS = {"started": ["a.gif"], "extended": ["b.gif"], "exit_code": 0}
RAW = {"started": ["a.nv12"], "extended": ["b.nv12"], "exit_code": 0}
INDEXES = {
    "default": (CLIP, PICTURES, "--shard-files 2"),
    "stretched": (CLIP, PICTURES, "--fit stretch --dtype int8 --normalize"),
    "tokens": (QWEN, PICTURES, "--output tokens --dtype f16 --min-pixels 5000 --max-pixels 9000"),
    "video": (QWEN, CLIPS, "--type video --fps 2.5 --start 0.2 --end 1.7 --total-pixels 50000"),
    "counted_frames": (CLIP, CLIPS, "--type video --num-frames 3"),
    "raw": (CLIP, RAW, "--format nv12 --size 12x8 --stride 16 --matrix bt709 --range full"),
}


def record_inputs(folder: Path) -> None:
    folder.mkdir()
    random = np.random.default_rng(0)

    def picture(width: int, height: int) -> Image.Image:
        return Image.fromarray(random.integers(4, size=(height, width, 3), dtype=np.uint8) * np.uint8(85))

    for name, size in {"a.jpg": (24, 16), "b.png": (9, 20), "c.png": (12, 12), "d.png": (21, 10)}.items():
        picture(*size).save(folder / name)
    (folder / "damaged.jpg").write_bytes((folder / "a.jpg").read_bytes()[:100])
    for name in "ab":
        first, *rest = (picture(6, 4) for _ in range(10))
        first.save(folder / f"{name}.gif", save_all=True, append_images=rest, duration=200)
        (folder / f"{name}.nv12").write_bytes(random.bytes(16 * 8 * 3 // 2))


def record_indexes(release: Path) -> None:
    record_inputs(release / "inputs")
    for name, (model, files, flags) in INDEXES.items():
        case = {"model": model.name, "flags": flags, **files}
        write_json(release / "indexes" / name / "case.json", case)
        with samples.workspace(model) as folder:
            for stage in ("started", "extended"):
                samples.add_to_index(folder, release, case, stage)
                shutil.copytree(folder / "index", release / "indexes" / name / stage)


CHECKPOINTS = {"int8": "--format int8", "fp8": "--format fp8", "nvfp4": "--format nvfp4 --keep-layers *.proj"}


def record_checkpoints(release: Path, names: Iterable[str]) -> None:
    for name in names:
        flags = CHECKPOINTS[name]
        folder = release / "checkpoints" / name
        folder.mkdir(parents=True)
        checkpoint = samples.quantize(CLIP, flags, folder / "model")
        case = {"model": CLIP.name, "flags": flags, "fingerprint": samples.fingerprint(checkpoint)}
        write_json(folder / "case.json", case)
        np.save(folder / "tokens.npy", samples.tokens(checkpoint))


def record_config(release: Path) -> None:
    (release / "config.yaml").touch()
    defaults = samples.resolved_config(release / "config.yaml")
    shutil.copy(HERE / "every_key.yaml", release / "config.yaml")
    values = samples.resolved_config(release / "config.yaml")
    unset = [key for key, value in values.items() if value == defaults[key]]
    assert not unset, f"every_key.yaml must set {unset} to something other than the default"
    write_json(release / "config.json", values)


def with_language_model(weights: bytes) -> bytes:
    """Adds a tensor that `fovea pull` leaves on the hub, so that it stores a tower of its own making."""
    start = 8 + int.from_bytes(weights[:8], "little")
    size, more = len(weights) - start, 1 << 20
    tensor = {"dtype": "U8", "shape": [more], "data_offsets": [size, size + more]}
    header = json.dumps(json.loads(weights[8:start]) | {"model.language.weight": tensor}).encode()
    return len(header).to_bytes(8, "little") + header + weights[start:] + bytes(more)


def record_cache(release: Path) -> None:
    files = {path.name: path.read_bytes() for path in QWEN.iterdir()}
    files["model.safetensors"] = with_language_model(files["model.safetensors"])
    with closing(Hub()) as hub, TemporaryDirectory() as home:
        hub.publish(files)
        snapshot = fovea(
            "pull", samples.HUB_NAME, env=samples.hub_environment(Path(home), hub.front.url)
        ).stdout
        shutil.copytree(home, release / "cache" / "home", symlinks=True)
    relative = Path(snapshot.strip()).relative_to(home)
    case = {
        "snapshot": str(relative),
        "fingerprint": samples.fingerprint(release / "cache" / "home" / relative),
    }
    write_json(release / "cache" / "case.json", case)


# ---- Flags ----

# A valid value for each placeholder of the help, and for the flags that need another.
VALUES = {
    "N": "2", "R": "2.5", "S": "1.5", "MS": "1.5", "TIME": "1s", "SIZE": "64MiB", "PIXELS": "1MP",
    "BYTES": "64", "WxH": "64x48", "S,S,...": "0,1", "HEX": "0" * 32, "M": "model", "NAME": "name",
    "NAME,...": "*.up,*.down", "FILE": "file", "PATH": "path", "DIR": "folder", "KEY=VALUE": "threads=2",
    "KIND:N": "alloc:9", "ENDPOINT": "ipc://socket", "HOST:PORT": "127.0.0.1:0",
    "COSINE": "0.9", "D": "0.1", "INDEX": "index", "M,...": "model,other", "N,N,...": "0,-1",
    "PATTERN": "*.tmp", "WORDS": "cat", "X,Y,W,H": "0,0,8,8",
    "auto|cpu|cuda[:N]": "auto|cpu|cuda|cuda:1",
    "--min-pixels": "5000", "--max-pixels": "9000", "--total-pixels": "90000",
}  # fmt: skip


def record_flags(release: Path) -> None:
    """Each command's flags, with a value if they take one. A choice appears once for each of its words."""
    commands = {}
    for command in re.findall(r"^  (\w+)  ", fovea("--help").stdout, re.MULTILINE):
        words = []
        for flag, placeholder in re.findall(
            r"^  (--[\w-]+) ?(\S*)", fovea(command, "--help").stdout, re.MULTILINE
        ):
            choices = VALUES.get(flag) or VALUES.get(placeholder, placeholder)
            words += [f"{flag}={choice}" for choice in choices.split("|")] if placeholder else [flag]
        commands[command] = words
    write_json(release / "flags.json", commands)


# ---- The libraries ----


def record_libraries(release: Path) -> None:
    headers = abi.copy_headers(Path(abi.cmake_setting("CMAKE_HOME_DIRECTORY")), release / "headers")
    write_json(
        release / "symbols.json", {name: abi.exported_symbols(name) for name in abi.LIBRARIES.values()}
    )
    (release / "printed").mkdir()
    with samples.server_of(QWEN) as server, TemporaryDirectory() as folder:
        for name in abi.LIBRARIES:
            done = abi.run(abi.build(name, headers, Path(folder)), server.endpoint)
            assert done.returncode == 0, done.stderr
            (release / "printed" / f"{name}.txt").write_text(done.stdout)


def record_release(release: Path) -> None:
    record_fingerprints(release, sorted(MODELS.iterdir()))
    write_json(release / "other_fingerprints.json", samples.ask_other_fingerprints())
    record_indexes(release)
    record_checkpoints(release, CHECKPOINTS)
    record_config(release)
    record_cache(release)
    record_flags(release)
    record_libraries(release)
    write_json(release / "protocol.json", samples.ask_protocol())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--new-models", action="store_true", help="only pin the models and formats that have none"
    )
    if parser.parse_args().new_models:
        pinned = {path.stem for path in HERE.glob("*/fingerprints/*.json")}
        record_fingerprints(
            HERE / "unreleased", (model for model in MODELS.iterdir() if model.name not in pinned)
        )
        stored = {path.name for path in HERE.glob("*/checkpoints/*")}
        record_checkpoints(HERE / "unreleased", CHECKPOINTS.keys() - stored)
        return
    release = HERE / fovea("--version").stdout.split()[1]
    if release.exists():
        parser.error(f"{release} exists, and a release's samples never change")
    with TemporaryDirectory() as folder:  # a failure leaves no half of a release behind
        record_release(Path(folder))
        shutil.copytree(folder, release, symlinks=True)


if __name__ == "__main__":
    main()
